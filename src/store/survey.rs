//! Finds work, and says how it stands.

use super::journal::{Store, parse};
use super::records::JobRecord;
use super::states::{read_all_tasks, read_plan, read_task};
use crate::model::{Code, Failure, Id, Origin, PlanOutcome, Result, Status, Usage, Work};
use crate::policy::lifecycle::TaskState;

const LIST: &str = "`brant list` shows the ids and names.";

impl Store {
    /// The id that `given` is, or is the start of.
    pub async fn find_id(&self, given: &str) -> Result<Option<Id>> {
        let sql = "SELECT work.id FROM work JOIN jobs ON jobs.id = job_id \
            WHERE work.id >= ?1 AND work.id < ?1 || 'z' AND length(?1) > 2 AND (?2 IS NULL OR request ->> 'tenant' = ?2) \
            LIMIT 2";
        match &self.ids(sql, (given.to_owned(), self.tenant.clone())).await?[..] {
            [_, _] => Err(Failure::new(Code::InvalidInput, format!("several ids start with `{given}`")).hint(LIST)),
            found => Ok(found.first().cloned()),
        }
    }

    /// The latest plan or task with this name, or for `last` the latest job. Without a checkout, only one may have any.
    pub async fn find_named(&self, name: &str, checkout: Option<String>) -> Result<Id> {
        let sql = "SELECT work.id, repo FROM work JOIN jobs ON jobs.id = job_id \
            WHERE (?2 IS NULL OR repo = ?2) AND (?3 IS NULL OR request ->> 'tenant' = ?3) \
            AND CASE WHEN ?1 = 'last' THEN work.id = job_id \
                WHEN task IS NULL THEN request ->> 'name' = ?1 ELSE name = ?1 END \
            ORDER BY jobs.rowid DESC, task IS NULL DESC, work.rowid DESC";
        let values = (name.to_owned(), checkout, self.tenant.clone());
        let found: Vec<(String, String)> = self
            .with(move |connection| connection.prepare_cached(sql)?.query_map(values, |row| row.try_into())?.collect())
            .await?;
        let Some((id, repo)) = found.first() else {
            return Err(Failure::new(Code::NotFound, format!("no task or plan has the id or name `{name}`")).hint(LIST));
        };
        if found.iter().any(|(_, other)| other != repo) {
            let failure = Failure::new(Code::InvalidInput, format!("`{name}` names work in several repositories"));
            return Err(failure.hint("Give its id."));
        }
        Ok(Id::new(id))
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
        let JobRecord { id: job, request, .. } = self.job(id).await?;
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
            let mut plan = PlanOutcome { name: request.name, ..read_plan(&connection, &id)?.outcome() };
            for task in read_all_tasks(&connection, &id)? {
                plan.usage += task.progress().usage;
                match task.is_removed() {
                    false => plan.tasks.push(outcome(task)),
                    true if task.task().is_by_hand() => {}
                    true => plan.removed.push(outcome(task)),
                }
            }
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

    /// Whether a correction of the job has yet to reach its tasks.
    pub async fn has_intents(&self, job: &Id) -> Result<bool> {
        let sql = "SELECT id FROM work WHERE id = ? AND task IS NULL AND json_array_length(outcome, '$.intents') > 0";
        Ok(!self.ids(sql, [job.to_string()]).await?.is_empty())
    }

    /// The jobs of one repository, or of all, oldest first.
    pub async fn jobs(&self, checkout: Option<String>) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM jobs WHERE (?1 IS NULL OR repo = ?1) AND (?2 IS NULL OR request ->> 'tenant' = ?2) \
            ORDER BY rowid";
        self.ids(sql, [checkout, self.tenant.clone()]).await
    }

    /// What the tenant's tasks have read and written.
    pub async fn tokens_spent(&self) -> Result<u64> {
        let sql = "SELECT total((outcome ->> '$.usage.input_tokens') + (outcome ->> '$.usage.output_tokens')) \
            FROM work JOIN jobs ON jobs.id = job_id WHERE task IS NOT NULL AND request ->> 'tenant' = ?";
        let tenant = self.tenant.clone();
        self.with(move |connection| connection.query_row(sql, [tenant], |row| Ok(row.get::<_, f64>(0)? as u64))).await
    }

    /// The jobs that are running, in any process.
    pub async fn live_jobs(&self) -> Result<Vec<Id>> {
        let sql =
            "SELECT id FROM work WHERE id = job_id AND status IN ('queued', 'running', 'stopping') ORDER BY rowid";
        Ok(self.ids(sql, []).await?.into_iter().filter(|job| self.is_alive(job)).collect())
    }

    pub async fn origin(&self, id: &Id) -> Result<Origin> {
        let found = self.origins("id", id).await?.pop();
        found.map(|(_, origin)| origin).ok_or_else(|| Failure::new(Code::NotFound, format!("{id} has been deleted")))
    }

    /// Those of a job and of its tasks.
    pub async fn origins_in(&self, job: &Id) -> Result<Vec<(Id, Origin)>> {
        self.origins("job_id", job).await
    }

    async fn origins(&self, column: &str, id: &Id) -> Result<Vec<(Id, Origin)>> {
        let latest =
            |owner| format!("(SELECT at_ms FROM events WHERE events.{owner} = work.id ORDER BY seq DESC LIMIT 1)");
        let sql = format!(
            "SELECT work.id, coalesce(path, repo), created_ms, coalesce(iif(task IS NULL, {}, {}), created_ms) \
             FROM jobs JOIN work ON work.job_id = jobs.id LEFT JOIN checkouts ON key = repo WHERE work.{column} = ?",
            latest("job_id"),
            latest("work_id"),
        );
        let read = |row: &rusqlite::Row<'_>| {
            let (id, repository, created_ms, updated_ms): (String, String, i64, i64) = row.try_into()?;
            let (created_ms, updated_ms) = (created_ms as u64, updated_ms as u64);
            Ok((Id::new(id), Origin { repository: repository.into(), created_ms, updated_ms }))
        };
        let id = id.clone();
        self.with(move |connection| connection.prepare_cached(&sql)?.query_map([id.as_str()], read)?.collect()).await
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
