//! Finds and deletes old jobs.

use std::time::Duration;

use super::journal::{Store, now_ms};
use crate::model::{Id, Result};

impl Store {
    /// The jobs to which nothing has happened for `age`.
    pub async fn idle_jobs(&self, age: Duration) -> Result<Vec<Id>> {
        let cutoff = now_ms().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX));
        let sql = "SELECT id FROM jobs WHERE created_ms <= ?1 \
            AND coalesce((SELECT at_ms FROM events WHERE job_id = jobs.id ORDER BY seq DESC LIMIT 1), 0) <= ?1";
        self.ids(sql, [cutoff]).await
    }

    /// The jobs that share a conversation with this one.
    pub async fn relatives(&self, job: &Id) -> Result<Vec<Id>> {
        let sql = "SELECT DISTINCT job_id FROM events WHERE conversation IN (SELECT conversation FROM events WHERE job_id = ?)";
        self.ids(sql, [job.to_string()]).await
    }

    /// Deletes a job with its tasks and events, and the sessions that this leaves without a task.
    pub async fn delete(&self, job: &Id) -> Result<()> {
        let id = job.clone();
        self.write(move |transaction| {
            transaction.sql.execute("DELETE FROM jobs WHERE id = ?", [id.as_str()])?;
            // One that has never had a task holds a name for a task that is queued.
            let sql = "DELETE FROM sessions WHERE json_array_length(state, '$.tasks') > 0 AND NOT EXISTS \
                (SELECT 1 FROM json_each(state, '$.tasks') JOIN work ON work.id = json_each.value)";
            transaction.sql.execute(sql, []).map(drop)
        })
        .await
    }
}
