//! What any process can ask of work that another one runs.

use rusqlite::params;

use super::Store;
use crate::model::{Id, Result};

pub enum Command<'a> {
    Cancel,
    Steer(&'a str),
    /// More turns than the task's budget has.
    Extend(u32),
}

/// Its number, kind and body.
pub type SentCommand = (i64, String, Option<String>);

impl Store {
    /// What a runner's worker must hear of. A cancellation travels by itself.
    pub async fn commands_after(&self, id: &Id, after: i64) -> Result<Vec<SentCommand>> {
        let (sql, values) = (
            "SELECT seq, kind, body FROM commands WHERE work_id = ? AND seq > ? AND kind != 'cancel' ORDER BY seq",
            (id.to_string(), after),
        );
        self.with(move |connection| connection.prepare_cached(sql)?.query_map(values, |row| row.try_into())?.collect())
            .await
    }

    /// They keep their numbers, by which a worker knows what it has read.
    pub async fn copy_commands(&self, id: &Id, commands: Vec<SentCommand>) -> Result<()> {
        let (sql, id) =
            ("INSERT OR IGNORE INTO commands SELECT ?, id, job_id, ?, ? FROM work WHERE id = ?", id.clone());
        self.with(move |connection| {
            commands.iter().try_for_each(|(seq, kind, body)| {
                connection.execute(sql, params![seq, kind, body, id.as_str()]).map(drop)
            })
        })
        .await
    }

    pub async fn send(&self, id: &Id, command: Command<'_>) -> Result<()> {
        let (kind, body) = match command {
            Command::Cancel => ("cancel", None),
            Command::Steer(text) => ("steer", Some(text.to_owned())),
            Command::Extend(turns) => ("extend", Some(turns.to_string())),
        };
        let values = (kind, body, id.to_string());
        let sql = "INSERT INTO commands (work_id, job_id, kind, body) SELECT id, job_id, ?, ? FROM work WHERE id = ?";
        self.with(move |connection| connection.execute(sql, values).map(drop)).await
    }

    /// The texts for a task after number `after`, each with its number.
    pub async fn steering(&self, id: &Id, after: i64) -> Result<Vec<(i64, String)>> {
        let id = id.clone();
        let sql = "SELECT seq, body FROM commands WHERE work_id = ? AND seq > ? AND kind = 'steer' ORDER BY seq";
        self.with(move |connection| {
            connection.prepare_cached(sql)?.query_map(params![id.as_str(), after], |row| row.try_into())?.collect()
        })
        .await
    }

    pub async fn extra_turns(&self, id: &Id) -> Result<u32> {
        let id = id.clone();
        let sql = "SELECT min(coalesce(sum(body), 0), 1 << 31) FROM commands WHERE work_id = ? AND kind = 'extend'";
        self.with(move |connection| connection.query_row(sql, [id.as_str()], |row| row.get(0))).await
    }

    pub async fn cancellations(&self, job: &Id) -> Result<Vec<Id>> {
        self.ids("SELECT DISTINCT work_id FROM commands WHERE job_id = ? AND kind = 'cancel'", [job.to_string()]).await
    }

    /// Forgets what held only for a job's last run.
    pub async fn forget_commands(&self, job: &Id) -> Result<()> {
        let (sql, job) = ("DELETE FROM commands WHERE job_id = ? AND kind != 'steer'", job.clone());
        self.with(move |connection| connection.execute(sql, [job.as_str()]).map(drop)).await
    }
}
