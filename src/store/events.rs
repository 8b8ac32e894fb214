//! The steps of work, in order.

use rusqlite::params;

use super::journal::{Store, parse};
use super::states::read_task;
use crate::model::{Event, EventKind, Id, Result};
use crate::policy::forks::Step;
use crate::policy::lifecycle::TaskState;

const EVENTS_PER_READ: u32 = 500;

impl Store {
    /// Adds an event that changes no state.
    pub async fn record(&self, id: &Id, event: EventKind) -> Result<()> {
        let id = id.clone();
        self.write(move |transaction| transaction.record(&id, None, event)).await
    }

    pub async fn note(&self, id: &Id, text: String) -> Result<()> {
        self.record(id, EventKind::Note { text }).await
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

    /// All of a task's events, each with the conversation that it is a part of.
    pub async fn steps_of(&self, id: &Id) -> Result<Vec<Step>> {
        let id = id.clone();
        let read = |row: &rusqlite::Row<'_>| {
            Ok(Step { seq: row.get::<_, i64>(0)? as u64, conversation: row.get(1)?, event: parse(row, 2)? })
        };
        let sql = "SELECT seq, conversation, body FROM events WHERE work_id = ? ORDER BY seq";
        self.with(move |connection| connection.prepare_cached(sql)?.query_map([id.as_str()], read)?.collect()).await
    }

    /// A task's events after the first `seen` of this journal, and its state as of the last of them.
    pub async fn changes(&self, id: &Id, seen: u64) -> Result<(Vec<EventKind>, TaskState)> {
        let id = id.clone();
        self.with(move |connection| {
            let mut events =
                connection.prepare_cached("SELECT body FROM events WHERE work_id = ? AND seq > ? ORDER BY seq")?;
            let events =
                events.query_map(params![id.as_str(), seen as i64], |row| parse(row, 0))?.collect::<Result<_, _>>()?;
            Ok((events, read_task(connection, &id)?))
        })
        .await
    }
}
