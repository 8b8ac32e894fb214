//! The journal: a SQLite file that records all work and every step of it. docs/recovery.md has the format.

mod callers;
mod commands;
mod locks;
mod records;
mod schema;
mod sessions;
mod survey;
mod tool_runs;
mod upkeep;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use dashmap::DashMap;
use rusqlite::{Connection, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, broadcast, watch};

pub use commands::Command;
#[cfg(feature = "nats")]
pub use commands::SentCommand;
pub use locks::Lock;
pub use records::{Attempt, Job, Landing, NewWork, Progress, Request, Session, TaskRecord};

use crate::model::{
    Code, Event, EventKind, Failure, Id, Listing, Live, OrFail, Outcome, PlanOutcome, Result, Status, Task, Work,
};

const EVENTS_PER_READ: u32 = 500;
/// A listener that falls further behind misses some.
const UNHEARD_EVENTS: usize = 1024;

#[derive(Clone, Debug)]
pub struct Store {
    home: PathBuf,
    connection: Arc<Mutex<Connection>>,
    /// Ticks when this process adds an event. Other processes' events are found by looking again.
    added: watch::Sender<()>,
    /// Ticks when this process ends a task or plan.
    ended: watch::Sender<()>,
    live: broadcast::Sender<Arc<Live>>,
    /// Why jobs of this process stopped, where the journal itself could not be told.
    unrecorded: Arc<DashMap<Id, Failure>>,
}

/// One atomic write about one task or plan.
pub struct Step {
    id: Id,
    conversation: Option<String>,
    events: Vec<String>,
    new_tasks: Vec<NewWork>,
    state: Option<(Status, String, String)>,
}

impl Step {
    pub fn of(id: &Id) -> Self {
        Self { id: id.clone(), conversation: None, events: Vec::new(), new_tasks: Vec::new(), state: None }
    }

    pub fn task(record: &TaskRecord) -> Self {
        Self {
            state: Some((record.outcome.status, json(&record.outcome), json(&record.progress))),
            ..Self::of(&record.outcome.id)
        }
    }

    pub fn plan(outcome: &PlanOutcome) -> Self {
        Self { state: Some((outcome.status, json(outcome), "{}".to_owned())), ..Self::of(&outcome.id) }
    }

    pub fn landing(outcome: &PlanOutcome, landing: &Landing) -> Self {
        Self { state: Some((outcome.status, json(outcome), json(landing))), ..Self::of(&outcome.id) }
    }

    /// Changes a plan's outcome, and keeps the landing that it may have been about to make.
    pub fn reopened(outcome: &PlanOutcome, landing: Option<&Landing>) -> Self {
        landing.map_or_else(|| Self::plan(outcome), |landing| Self::landing(outcome, landing))
    }

    pub fn event(mut self, kind: &EventKind) -> Self {
        self.events.push(json(kind));
        self
    }

    /// Gives a plan more tasks.
    pub fn adding(self, new_tasks: Vec<NewWork>) -> Self {
        Self { new_tasks, ..self }
    }

    /// Makes the events part of a conversation.
    pub fn within(self, conversation: &str) -> Self {
        Self { conversation: Some(conversation.to_owned()), ..self }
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
            connection: Arc::new(Mutex::new(connection)),
            added: watch::Sender::new(()),
            ended: watch::Sender::new(()),
            live: broadcast::Sender::new(UNHEARD_EVENTS),
            unrecorded: Arc::default(),
        })
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The folder for the logs of a task's or a plan's commands.
    pub fn logs(&self, id: &Id) -> PathBuf {
        self.home.join("logs").join(id.as_str())
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut connection = self.connection.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || work(&mut connection))
            .await
            .or_fail(Code::Crashed, "the journal")?
            .map_err(schema::failure)
    }

    /// The ids in a query's first column.
    async fn ids(&self, sql: &'static str, values: impl rusqlite::Params + Send + 'static) -> Result<Vec<Id>> {
        self.with(move |connection| {
            connection.prepare_cached(sql)?.query_map(values, |row| row.get::<_, String>(0).map(Id::new))?.collect()
        })
        .await
    }

    /// Records a lone task, or a plan and then its tasks.
    pub async fn create(&self, job: &Job, work: Vec<NewWork>) -> Result<()> {
        let (id, repo, request) = (job.id.clone(), job.repo.to_string_lossy().into_owned(), json(&job.request));
        self.with(move |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute(
                "INSERT INTO jobs (id, repo, request, created_ms) VALUES (?, ?, ?, ?)",
                params![id.as_str(), repo, request, now_ms()],
            )?;
            work.iter().try_for_each(|work| insert(&transaction, &id, work))?;
            transaction.commit()
        })
        .await
    }

    /// Makes `tasks` the tasks of a plan, and drops its others.
    pub async fn revise(&self, job: &Job, tasks: Vec<NewWork>) -> Result<()> {
        let (id, request, kept) =
            (job.id.clone(), json(&job.request), json(&tasks.iter().map(|task| &task.id).collect::<Vec<_>>()));
        self.with(move |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute("UPDATE jobs SET request = ? WHERE id = ?", [&request, id.as_str()])?;
            transaction.execute(
                "DELETE FROM work WHERE job_id = ? AND task IS NOT NULL AND id NOT IN (SELECT value FROM json_each(?))",
                [id.as_str(), &kept],
            )?;
            tasks.iter().try_for_each(|task| insert(&transaction, &id, task))?;
            transaction.commit()
        })
        .await
    }

    pub async fn redefine(&self, id: &Id, task: &Task) -> Result<()> {
        let values = (json(task), id.to_string());
        self.with(move |connection| connection.execute("UPDATE work SET task = ? WHERE id = ?", values).map(drop)).await
    }

    pub async fn write(&self, step: Step) -> Result<()> {
        let is_ending = step.state.as_ref().is_some_and(|(status, ..)| status.is_finished());
        let (id, heard) = (step.id.clone(), if self.has_listeners() { step.events.clone() } else { Vec::new() });
        self.with(move |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let id = step.id.as_str();
            if let Some((status, outcome, progress)) = step.state {
                let sql = "UPDATE work SET status = ?, outcome = ?, progress = ? WHERE id = ?";
                transaction.prepare_cached(sql)?.execute(params![status.as_str(), outcome, progress, id])?;
            }
            step.new_tasks.iter().try_for_each(|task| insert(&transaction, &step.id, task))?;
            for event in step.events {
                let sql = "INSERT INTO events (work_id, job_id, conversation, at_ms, body) SELECT id, job_id, ?, ?, ? FROM work WHERE id = ?";
                transaction.prepare_cached(sql)?.execute(params![step.conversation, now_ms(), event, id])?;
            }
            transaction.commit()
        })
        .await?;
        heard.iter().filter_map(|event| serde_json::from_str(event).ok()).for_each(|kind| self.announce(&id, kind));
        self.added.send_replace(());
        if is_ending {
            self.ended.send_replace(());
        }
        Ok(())
    }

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
    pub async fn job(&self, id: &Id) -> Result<Job> {
        let id = id.clone();
        let sql = "SELECT jobs.id, repo, request FROM jobs JOIN work ON work.job_id = jobs.id WHERE work.id = ?";
        let read = |row: &rusqlite::Row<'_>| {
            Ok(Job {
                id: Id::new(row.get::<_, String>(0)?),
                repo: row.get::<_, String>(1)?.into(),
                request: parse(row, 2)?,
            })
        };
        self.with(move |connection| connection.prepare_cached(sql)?.query_row([id.as_str()], read)).await
    }

    pub async fn task(&self, id: &Id) -> Result<TaskRecord> {
        let id = id.clone();
        let sql = "SELECT task, outcome, progress FROM work WHERE id = ?";
        self.with(move |connection| connection.prepare_cached(sql)?.query_row([id.as_str()], read_task)).await
    }

    pub async fn tasks_of(&self, plan: &Id) -> Result<Vec<TaskRecord>> {
        let plan = plan.clone();
        let sql = "SELECT task, outcome, progress FROM work WHERE job_id = ? AND task IS NOT NULL ORDER BY rowid";
        self.with(move |connection| connection.prepare_cached(sql)?.query_map([plan.as_str()], read_task)?.collect())
            .await
    }

    /// A plan without its tasks, and the landing that it was about to make.
    pub async fn plan(&self, id: &Id) -> Result<(PlanOutcome, Option<Landing>)> {
        let id = id.clone();
        let sql = "SELECT outcome, progress FROM work WHERE id = ?";
        self.with(move |connection| {
            connection.prepare_cached(sql)?.query_row([id.as_str()], |row| Ok((parse(row, 0)?, parse(row, 1).ok())))
        })
        .await
    }

    /// How work stands. Unfinished work that no process holds is `interrupted`.
    pub async fn work(&self, id: &Id) -> Result<Work> {
        // The lock is looked at first: work that ends in between then shows as it ended.
        let job = self.job(id).await?.id;
        let is_held = self.is_alive(&job);
        let own = id.clone();
        let sql =
            "SELECT task IS NULL, outcome FROM work WHERE id = ?1 OR (job_id = ?1 AND task IS NOT NULL) ORDER BY rowid";
        let mut listing =
            self.with(move |connection| read_listing(connection.prepare_cached(sql)?.query([own.as_str()])?)).await?;
        if !is_held {
            let gone = || Failure::new(Code::Interrupted, "the process that ran this work is gone");
            mark_interrupted(&mut listing, &self.unrecorded.get(&job).map_or_else(gone, |cause| cause.clone()));
        }
        match (listing.plans.pop(), listing.tasks) {
            (Some(plan), tasks) => Ok(Work::Plan(Box::new(PlanOutcome { tasks, ..plan }))),
            (None, mut tasks) => tasks
                .pop()
                .map(|task| Work::Task(Box::new(task)))
                .ok_or_else(|| Failure::new(Code::NotFound, format!("{id} is gone"))),
        }
    }

    /// Whether the journal has the work as unfinished, whether or not a process runs it.
    pub async fn is_open(&self, id: &Id) -> Result<bool> {
        let (sql, id) = ("SELECT status IN ('queued', 'running') FROM work WHERE id = ?", id.clone());
        self.with(move |connection| connection.prepare_cached(sql)?.query_row([id.as_str()], |row| row.get(0))).await
    }

    /// The next events of a task, or of a plan and its tasks.
    pub async fn events(&self, id: &Id, after: u64) -> Result<Vec<Event>> {
        let id = id.clone();
        self.with(move |connection| {
            let column = if id.is_plan() { "job_id" } else { "work_id" };
            let sql = format!(
                "SELECT seq, at_ms, work_id, name, body FROM events JOIN work ON work.id = work_id \
                 WHERE events.{column} = ? AND seq > ? ORDER BY seq LIMIT {EVENTS_PER_READ}"
            );
            let read = |row: &rusqlite::Row<'_>| {
                let (seq, at_ms) = (row.get::<_, i64>(0)? as u64, row.get::<_, i64>(1)? as u64);
                Ok(Event { seq, at_ms, id: Id::new(row.get::<_, String>(2)?), name: row.get(3)?, kind: parse(row, 4)? })
            };
            connection.prepare_cached(&sql)?.query_map(params![id.as_str(), after as i64], read)?.collect()
        })
        .await
    }

    /// A task's events after the first `seen` of this journal, and its state as of the last of them.
    pub async fn changes(&self, id: &Id, seen: u64) -> Result<(Vec<EventKind>, TaskRecord)> {
        let id = id.clone();
        self.with(move |connection| {
            let mut events =
                connection.prepare_cached("SELECT body FROM events WHERE work_id = ? AND seq > ? ORDER BY seq")?;
            let events =
                events.query_map(params![id.as_str(), seen as i64], |row| parse(row, 0))?.collect::<Result<_, _>>()?;
            let sql = "SELECT task, outcome, progress FROM work WHERE id = ?";
            Ok((events, connection.prepare_cached(sql)?.query_row([id.as_str()], read_task)?))
        })
        .await
    }

    /// Frees a job's lock and wakes those who wait for it. It keeps why the job stopped, if the journal can't say.
    pub fn job_ended(&self, job: &Id, lock: Lock, unrecorded: Option<Failure>) {
        match unrecorded {
            Some(failure) => drop(self.unrecorded.insert(job.clone(), failure)),
            None => drop(self.unrecorded.remove(job)),
        }
        drop(lock);
        self.added.send_replace(());
        self.ended.send_replace(());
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

/// Adds a task or plan. One that is there already keeps its state, and gets the new definition.
fn insert(connection: &Connection, job: &Id, NewWork { id, name, task, outcome }: &NewWork) -> rusqlite::Result<()> {
    let sql = "INSERT INTO work (id, job_id, name, task, status, outcome, progress) VALUES (?, ?, ?, ?, 'queued', ?, '{}') \
        ON CONFLICT DO UPDATE SET task = excluded.task";
    connection.prepare_cached(sql)?.execute(params![id.as_str(), job.as_str(), name, task, outcome]).map(drop)
}

fn read_task(row: &rusqlite::Row<'_>) -> rusqlite::Result<TaskRecord> {
    Ok(TaskRecord { task: parse(row, 0)?, outcome: parse(row, 1)?, progress: parse(row, 2)? })
}

fn read_listing(mut rows: rusqlite::Rows<'_>) -> rusqlite::Result<Listing> {
    let mut listing = Listing::default();
    while let Some(row) = rows.next()? {
        if row.get(0)? { listing.plans.push(parse(row, 1)?) } else { listing.tasks.push(parse::<Outcome>(row, 1)?) }
    }
    Ok(listing)
}

fn mark_interrupted(listing: &mut Listing, cause: &Failure) {
    let tasks = listing.tasks.iter_mut().map(|task| (&mut task.status, &mut task.error));
    let plans = listing.plans.iter_mut().map(|plan| (&mut plan.status, &mut plan.error));
    for (status, error) in tasks.chain(plans).filter(|(status, _)| !status.is_finished()) {
        (*status, *error) = (Status::Interrupted, Some(cause.clone()));
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data with string keys serialises")
}

fn parse<T: DeserializeOwned>(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into()))
}

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
