//! What any process can ask of work. The state changes at once, and a row tells the process that runs the work.

use rusqlite::params;
use tokio::sync::watch;

use super::journal::Store;
use crate::model::{Failure, Id, Notice, Result};
use crate::policy::lifecycle::{Command, Refusal};

const CANCEL: &str = "cancel";
const STEER: &str = "steer";
const EXTEND: &str = "extend";

/// A command as runners get it: its number, kind and body.
pub type SentCommand = (i64, String, Option<String>);

pub struct Sent {
    pub number: i64,
    pub to: Id,
    pub is_cancel: bool,
}

impl Store {
    /// For commands that the work's owner need not hear of.
    pub async fn command(&self, id: &Id, command: Command) -> Result<Result<(), Refusal>> {
        let id = id.clone();
        self.try_write(move |transaction| transaction.obey(&id, command)).await
    }

    pub async fn warn(&self, id: &Id, notices: impl IntoIterator<Item = Notice>) -> Result<()> {
        for notice in notices {
            crate::telemetry::spans::log_warning(id, &notice);
            self.command(id, Command::Warn(notice)).await?.map_err(Refusal::failure)?;
        }
        Ok(())
    }

    pub async fn cancel(&self, id: &Id) -> Result<Result<(), Refusal>> {
        self.send(id, None, CANCEL.into(), None).await
    }

    pub async fn steer(&self, id: &Id, text: &str) -> Result<Result<(), Refusal>> {
        self.send(id, None, STEER.into(), Some(text.to_owned())).await
    }

    pub async fn extend(&self, id: &Id, turns: u32) -> Result<Result<(), Refusal>> {
        self.send(id, None, EXTEND.into(), Some(turns.to_string())).await
    }

    /// On a runner. Commands keep their numbers, by which a worker knows what it has read.
    pub async fn copy_commands(&self, id: &Id, commands: Vec<SentCommand>) -> Result<()> {
        for (number, kind, body) in commands {
            let _too_late = self.send(id, Some(number), kind, body).await?;
        }
        Ok(())
    }

    async fn send(
        &self,
        id: &Id,
        number: Option<i64>,
        kind: String,
        body: Option<String>,
    ) -> Result<Result<(), Refusal>> {
        let id = id.clone();
        let sent = self.try_write(move |transaction| {
            let sql = "INSERT OR IGNORE INTO commands SELECT ?, id, job_id, ?, ? FROM work WHERE id = ?";
            if transaction.sql.execute(sql, params![number, kind, body, id.as_str()])? == 0 {
                return Ok(Ok(()));
            }
            let command = match kind.as_str() {
                CANCEL => Command::Stop(Failure::cancelled()),
                STEER => Command::Steer(transaction.sql.last_insert_rowid()),
                EXTEND => Command::Extend(body.and_then(|turns| turns.parse().ok()).unwrap_or_default()),
                _ => return Ok(Err(Refusal::OutOfOrder)),
            };
            transaction.obey(&id, command)
        });
        sent.await.inspect(|_| self.commanded.send_replace(()))
    }

    pub fn sendings(&self) -> watch::Receiver<()> {
        self.commanded.subscribe()
    }

    /// What was sent to a job and its tasks.
    pub async fn sent_after(&self, job: &Id, after: i64) -> Result<Vec<Sent>> {
        let values = (job.to_string(), after);
        let sql = "SELECT seq, work_id, kind = 'cancel' FROM commands WHERE job_id = ? AND seq > ? ORDER BY seq";
        let read = |row: &rusqlite::Row<'_>| {
            Ok(Sent { number: row.get(0)?, to: Id::new(row.get::<_, String>(1)?), is_cancel: row.get(2)? })
        };
        self.with(move |connection| connection.prepare_cached(sql)?.query_map(values, read)?.collect()).await
    }

    /// What a task's model must hear of.
    pub async fn commands_after(&self, id: &Id, after: i64) -> Result<Vec<SentCommand>> {
        let values = (id.to_string(), after);
        let sql =
            "SELECT seq, kind, body FROM commands WHERE work_id = ? AND seq > ? AND kind != 'cancel' ORDER BY seq";
        self.with(move |connection| connection.prepare_cached(sql)?.query_map(values, |row| row.try_into())?.collect())
            .await
    }

    /// The texts for a task after number `after`, each with its number.
    pub async fn steering(&self, id: &Id, after: i64) -> Result<Vec<(i64, String)>> {
        let texts = self.commands_after(id, after).await?.into_iter().filter(|(_, kind, _)| kind == STEER);
        Ok(texts.map(|(number, _, text)| (number, text.unwrap_or_default())).collect())
    }

    /// Forgets what held only for a job's last run.
    pub async fn forget_commands(&self, job: &Id) -> Result<()> {
        let (sql, job) = ("DELETE FROM commands WHERE job_id = ? AND kind != 'steer'", job.clone());
        self.with(move |connection| connection.execute(sql, [job.as_str()]).map(drop)).await
    }
}
