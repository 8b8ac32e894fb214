//! Finds work, and says how it stands.

use super::journal::{Store, parse};
use super::records::JobRecord;
use super::states::{read_plan, read_task, read_tasks};
use crate::model::{Code, Failure, Id, Origin, PlanOutcome, Result, Status, Usage, Work};
use crate::policy::lifecycle::TaskState;

impl Store {
    /// The id that `given` is, or is the start of.
    pub async fn resolve(&self, given: &str) -> Result<Id> {
        let prefix = given.to_owned();
        let sql = "SELECT id FROM work WHERE id >= ?1 AND id < ?1 || 'z' AND length(?1) > 2 LIMIT 2";
        let found: Vec<String> = self
            .with(move |connection| connection.prepare_cached(sql)?.query_map([prefix], |row| row.get(0))?.collect())
            .await?;
        let hint = "`brant list` shows the ids.";
        match &found[..] {
            [id] => Ok(Id::new(id)),
            [] => Err(Failure::new(Code::NotFound, format!("no task or plan has the id `{given}`")).hint(hint)),
            _ => Err(Failure::new(Code::InvalidInput, format!("several ids start with `{given}`")).hint(hint)),
        }
    }

    /// The job that a task or plan belongs to.
    pub async fn job(&self, id: &Id) -> Result<JobRecord> {
        let id = id.clone();
        let sql = "SELECT jobs.id, coalesce(path, repo), request FROM jobs JOIN work ON work.job_id = jobs.id \
            LEFT JOIN checkouts ON key = repo WHERE work.id = ?";
        let read = |row: &rusqlite::Row<'_>| {
            let id = Id::new(row.get::<_, String>(0)?);
            Ok(JobRecord { id, repo: row.get::<_, String>(1)?.into(), request: parse(row, 2)? })
        };
        self.with(move |connection| connection.prepare_cached(sql)?.query_row([id.as_str()], read)).await
    }

    /// How work stands. Unfinished work that no process holds is `interrupted`.
    pub async fn work(&self, id: &Id) -> Result<Work> {
        // The lock is looked at first: work that ends in between then shows as it ended.
        let job = self.job(id).await?.id;
        let gone = || Failure::new(Code::Interrupted, "the process that ran this work is gone");
        let cause = (!self.is_alive(&job)).then(|| self.unrecorded.get(&job).map_or_else(gone, |cause| cause.clone()));
        let mark = move |status: &mut Status, error: &mut Option<Failure>| {
            if cause.is_some() && !status.is_finished() {
                *status = Status::Interrupted;
                error.clone_from(&cause);
            }
        };
        let id = id.clone();
        self.with(move |connection| {
            let connection = connection.transaction()?;
            let outcome = |task: TaskState| {
                let mut outcome = task.outcome();
                mark(&mut outcome.status, &mut outcome.error);
                outcome
            };
            if !id.is_plan() {
                return Ok(Work::Task(Box::new(outcome(read_task(&connection, &id)?))));
            }
            let tasks = read_tasks(&connection, &id)?.into_iter().map(outcome).collect();
            let mut plan = PlanOutcome { tasks, ..read_plan(&connection, &id)?.outcome() };
            mark(&mut plan.status, &mut plan.error);
            Ok(Work::Plan(Box::new(plan)))
        })
        .await
    }

    /// Whether the journal has the work as unfinished, whether or not a process runs it.
    pub async fn is_open(&self, id: &Id) -> Result<bool> {
        let (sql, id) = ("SELECT status IN ('queued', 'running', 'stopping') FROM work WHERE id = ?", id.clone());
        self.with(move |connection| connection.prepare_cached(sql)?.query_row([id.as_str()], |row| row.get(0))).await
    }

    /// The jobs of one repository, or of all, oldest first.
    pub async fn jobs(&self, checkout: Option<String>) -> Result<Vec<Id>> {
        self.ids("SELECT id FROM jobs WHERE ?1 IS NULL OR repo = ?1 ORDER BY rowid", [checkout]).await
    }

    /// The jobs that are running, in any process.
    pub async fn live_jobs(&self) -> Result<Vec<Id>> {
        let sql =
            "SELECT id FROM work WHERE id = job_id AND status IN ('queued', 'running', 'stopping') ORDER BY rowid";
        Ok(self.ids(sql, []).await?.into_iter().filter(|job| self.is_alive(job)).collect())
    }

    pub async fn origin(&self, id: &Id) -> Result<Origin> {
        let (column, id) = (if id.is_plan() { "job_id" } else { "work_id" }, id.clone());
        let sql = format!(
            "SELECT coalesce(path, repo), created_ms, coalesce((SELECT at_ms FROM events WHERE {column} = ?1 ORDER BY seq DESC LIMIT 1), created_ms) \
             FROM jobs JOIN work ON work.job_id = jobs.id LEFT JOIN checkouts ON key = repo WHERE work.id = ?1"
        );
        let read = |row: &rusqlite::Row<'_>| {
            let (repository, created_ms, updated_ms): (String, i64, i64) = row.try_into()?;
            Ok(Origin { repository: repository.into(), created_ms: created_ms as u64, updated_ms: updated_ms as u64 })
        };
        self.with(move |connection| connection.prepare_cached(&sql)?.query_row([id.as_str()], read)).await
    }

    /// How many tasks have each status, and what all of them cost.
    pub async fn totals(&self) -> Result<(Vec<(String, u32)>, Usage)> {
        self.with(|connection| {
            let sql = "SELECT outcome ->> 'status', count(*) FROM work WHERE task IS NOT NULL GROUP BY 1";
            let statuses =
                connection.prepare_cached(sql)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
            let sum = |field: &str| {
                let sql = "SELECT total(outcome ->> ('$.usage.' || ?)) FROM work";
                connection.prepare_cached(sql)?.query_row([field], |row| row.get::<_, f64>(0)).map(|sum| sum as u64)
            };
            let usage = Usage {
                turns: sum("turns")? as u32,
                input_tokens: sum("input_tokens")?,
                cached_tokens: sum("cached_tokens")?,
                output_tokens: sum("output_tokens")?,
            };
            Ok((statuses, usage))
        })
        .await
    }
}
