//! The connection, and what this process hears of its own writes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use dashmap::DashMap;
use rusqlite::{Connection, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, broadcast, oneshot, watch};

use super::schema;
use crate::model::{Code, EventKind, Failure, Id, Live, OrFail, Result};

/// A listener that falls further behind misses some.
const UNHEARD_EVENTS: usize = 1024;

#[derive(Clone, Debug)]
pub struct Store {
    home: PathBuf,
    /// If present, only this tenant's work can be found.
    pub(super) tenant: Option<String>,
    connection: Arc<Mutex<Connection>>,
    /// Ticks when this process adds an event. Other processes' events are found by looking again.
    added: watch::Sender<()>,
    /// Ticks when this process ends a task or plan.
    ended: watch::Sender<()>,
    /// Ticks when this process sends a command.
    pub(super) commanded: watch::Sender<()>,
    live: broadcast::Sender<Arc<Live>>,
    /// Why jobs of this process stopped, where the journal itself could not be told.
    pub(super) unrecorded: Arc<DashMap<Id, Failure>>,
}

/// One atomic write.
pub(super) struct Transaction<'a> {
    pub sql: rusqlite::Transaction<'a>,
    events: Vec<(Id, EventKind)>,
}

impl Transaction<'_> {
    pub fn record(&mut self, id: &Id, conversation: Option<&str>, event: EventKind) -> rusqlite::Result<()> {
        let sql = "INSERT INTO events (work_id, job_id, conversation, at_ms, body) \
            SELECT id, job_id, ?, ?, ? FROM work WHERE id = ?";
        self.sql.prepare_cached(sql)?.execute(params![conversation, now_ms(), json(&event), id.as_str()])?;
        self.events.push((id.clone(), event));
        Ok(())
    }
}

impl Store {
    pub async fn open(home: &Path) -> Result<Self> {
        let path = home.join("journal.sqlite");
        let connection = tokio::task::spawn_blocking(move || schema::open(&path))
            .await
            .or_fail(Code::Crashed, "opening the journal")??;
        Ok(Self {
            home: home.to_owned(),
            tenant: None,
            connection: Arc::new(Mutex::new(connection)),
            added: watch::Sender::new(()),
            ended: watch::Sender::new(()),
            commanded: watch::Sender::new(()),
            live: broadcast::Sender::new(UNHEARD_EVENTS),
            unrecorded: Arc::default(),
        })
    }

    pub fn seen_by(&self, tenant: &str) -> Self {
        Self { tenant: Some(tenant.to_owned()), ..self.clone() }
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    pub async fn is_read_only(&self) -> Result<bool> {
        self.with(|connection| connection.is_readonly(rusqlite::MAIN_DB)).await
    }

    /// The folder for the logs of a task's or a plan's commands.
    pub fn logs(&self, id: &Id) -> PathBuf {
        self.home.join("logs").join(id.as_str())
    }

    pub(super) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        self.run(Box::new(move |connection| drop(answer.send(work(connection))))).await;
        answered.await.or_fail(Code::Crashed, "the journal")?.map_err(schema::failure)
    }

    /// Not generic, or each query would add a kind of Tokio task to the binary.
    async fn run(&self, work: Box<dyn FnOnce(&mut Connection) + Send>) {
        let mut connection = self.connection.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || work(&mut connection));
    }

    /// The ids in a query's first column.
    pub(super) async fn ids(
        &self,
        sql: &'static str,
        values: impl rusqlite::Params + Send + 'static,
    ) -> Result<Vec<Id>> {
        self.with(move |connection| {
            connection.prepare_cached(sql)?.query_map(values, |row| row.get::<_, String>(0).map(Id::new))?.collect()
        })
        .await
    }

    /// Nothing is written if `work` gives an error of its own.
    pub(super) async fn try_write<T: Send + 'static, E: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> rusqlite::Result<Result<T, E>> + Send + 'static,
    ) -> Result<Result<T, E>> {
        let store = self.clone();
        self.with(move |connection| {
            let sql = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let mut transaction = Transaction { sql, events: Vec::new() };
            let result = work(&mut transaction)?;
            if result.is_ok() {
                transaction.sql.commit()?;
                store.publish(transaction.events);
            }
            Ok(result)
        })
        .await
    }

    pub(super) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.try_write(|transaction| work(transaction).map(Ok)).await?
    }

    fn publish(&self, events: Vec<(Id, EventKind)>) {
        let has_ending = events.iter().any(|(_, event)| matches!(event, EventKind::Finished { .. }));
        events.into_iter().for_each(|(id, event)| self.announce(&id, event));
        self.added.send_replace(());
        if has_ending {
            self.ended.send_replace(());
        }
    }

    /// Wakes those in this process who wait for work, after a change that they can't have heard of.
    pub fn wake_watchers(&self) {
        self.added.send_replace(());
        self.ended.send_replace(());
    }

    /// Keeps why a job stopped, if the journal can't say.
    pub fn keep_unrecorded(&self, job: &Id, failure: Option<Failure>) {
        match failure {
            Some(failure) => drop(self.unrecorded.insert(job.clone(), failure)),
            None => drop(self.unrecorded.remove(job)),
        }
    }

    pub fn listen(&self) -> broadcast::Receiver<Arc<Live>> {
        self.live.subscribe()
    }

    pub fn has_listeners(&self) -> bool {
        self.live.receiver_count() > 0
    }

    /// Tells the listeners in this process, and records nothing.
    pub fn announce(&self, id: &Id, kind: EventKind) {
        let _ = self.live.send(Arc::new(Live { id: id.clone(), kind }));
    }

    pub fn endings(&self) -> watch::Receiver<()> {
        self.ended.subscribe()
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.added.subscribe()
    }
}

pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data with string keys serialises")
}

pub(super) fn parse<T: DeserializeOwned>(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(unreadable)
}

pub(super) fn unreadable(error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, error.into())
}

/// Milliseconds since 1970.
pub fn now_ms() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}
