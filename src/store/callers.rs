//! Who asked the daemon for a job, so that the next daemon can go on with it.

use super::journal::{Store, json, parse};
use crate::config::StoredEnvironment;
use crate::model::{Id, Result};

impl Store {
    pub async fn set_caller(&self, job: &Id, caller: Option<&StoredEnvironment>) -> Result<()> {
        let values = (caller.map(json), job.to_string());
        self.with(move |connection| connection.execute("UPDATE jobs SET caller = ? WHERE id = ?", values).map(drop))
            .await
    }

    pub async fn caller(&self, job: &Id) -> Result<Option<StoredEnvironment>> {
        let (sql, job) = ("SELECT coalesce(caller, 'null') FROM jobs WHERE id = ?", job.clone());
        self.with(move |connection| connection.prepare_cached(sql)?.query_row([job.as_str()], |row| parse(row, 0)))
            .await
    }

    /// The unfinished jobs that a daemon took, oldest first.
    pub async fn jobs_with_callers(&self) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM jobs JOIN work USING (id) \
            WHERE caller IS NOT NULL AND status IN ('queued', 'running') ORDER BY jobs.rowid";
        self.ids(sql, []).await
    }
}
