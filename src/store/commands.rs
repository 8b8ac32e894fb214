//! What any process can ask of work that another one runs. A command without text is a cancellation.

use rusqlite::params;

use super::Store;
use crate::model::{Id, Result};

impl Store {
    pub async fn send(&self, id: &Id, steering: Option<&str>) -> Result<()> {
        let values = (steering.map(str::to_owned), id.to_string());
        let sql = "INSERT INTO commands (work_id, job_id, steering) SELECT id, job_id, ? FROM work WHERE id = ?";
        self.with(move |connection| connection.execute(sql, values).map(drop)).await
    }

    /// The texts for a task after number `after`, each with its number.
    pub async fn steering(&self, id: &Id, after: i64) -> Result<Vec<(i64, String)>> {
        let id = id.clone();
        let sql =
            "SELECT seq, steering FROM commands WHERE work_id = ? AND seq > ? AND steering IS NOT NULL ORDER BY seq";
        self.with(move |connection| {
            connection.prepare_cached(sql)?.query_map(params![id.as_str(), after], |row| row.try_into())?.collect()
        })
        .await
    }

    pub async fn cancellations(&self, job: &Id) -> Result<Vec<Id>> {
        let job = job.clone();
        let sql = "SELECT DISTINCT work_id FROM commands WHERE job_id = ? AND steering IS NULL";
        self.with(move |connection| {
            connection
                .prepare_cached(sql)?
                .query_map([job.as_str()], |row| row.get::<_, String>(0).map(Id::new))?
                .collect()
        })
        .await
    }

    pub async fn forget_cancellations(&self, job: &Id) -> Result<()> {
        let job = job.clone();
        self.unrecorded.remove(&job);
        self.with(move |connection| {
            connection.execute("DELETE FROM commands WHERE job_id = ? AND steering IS NULL", [job.as_str()]).map(drop)
        })
        .await
    }
}
