//! The results of the checks that ran on this machine. A runner's word never gets here.

use rusqlite::{OptionalExtension, params};

use super::journal::{Store, json, parse};
use crate::model::{CheckResult, EventKind, Id, Oid, Result};

impl Store {
    /// Returns the latest run that had the other result on that tree, in the same job or session.
    pub async fn record_verdict(&self, id: &Id, check: CheckResult) -> Result<Option<CheckResult>> {
        let id = id.clone();
        self.write(move |transaction| {
            let sql = "INSERT INTO verdicts (job_id, session, tree, command, passed, result) \
                SELECT job_id, progress ->> 'session', ?, ?, ?, ? FROM work WHERE id = ?";
            let values = params![check.tree.as_str(), check.command, check.passed, json(&check), id.as_str()];
            transaction.sql.prepare_cached(sql)?.execute(values)?;
            let sql = "SELECT old.result FROM verdicts new JOIN verdicts old USING (tree, command) \
                WHERE new.seq = last_insert_rowid() AND old.passed != new.passed \
                AND (old.job_id = new.job_id OR old.session = new.session) ORDER BY old.seq DESC";
            let contrary = transaction.sql.prepare_cached(sql)?.query_row([], |row| parse(row, 0)).optional()?;
            transaction.record(&id, None, EventKind::CheckFinished { check }).map(|()| contrary)
        })
        .await
    }

    pub async fn latest_verdict(&self, job: &Id, tree: &Oid, command: &str) -> Result<Option<CheckResult>> {
        let values = (job.to_string(), tree.to_string(), command.to_owned());
        let sql = "SELECT result FROM verdicts INDEXED BY verdicts_of_tree \
            WHERE job_id = ? AND tree = ? AND command = ? ORDER BY seq DESC";
        self.with(move |connection| connection.prepare_cached(sql)?.query_row(values, |row| parse(row, 0)).optional())
            .await
    }
}
