//! Conversations, and the sessions that they belong to.

use rusqlite::{Connection, OptionalExtension};

use super::journal::{Store, json, parse};
use super::records::Session;
use crate::model::{EventKind, Id, Result};
use crate::policy::lifecycle::TaskState;
use crate::policy::sessions::split_stage;

impl Store {
    pub async fn conversation(&self, conversation: &str) -> Result<Vec<EventKind>> {
        self.conversation_until(conversation, i64::MAX as u64).await
    }

    pub async fn conversation_until(&self, conversation: &str, last_seq: u64) -> Result<Vec<EventKind>> {
        let values = (conversation.to_owned(), last_seq as i64);
        let sql = "SELECT body FROM events WHERE conversation = ? AND seq <= ? ORDER BY seq";
        self.with(move |connection| connection.prepare_cached(sql)?.query_map(values, |row| parse(row, 0))?.collect())
            .await
    }

    /// The session with this name, or else the one that has had a stage of that name.
    pub async fn session(&self, checkout: &str, name: &str) -> Result<Option<Session>> {
        let (checkout, name) = (checkout.to_owned(), name.to_owned());
        self.with(move |connection| Ok(find(connection, &checkout, &name)?.map(|(_, session)| session))).await
    }

    /// The names of other sessions that look like stages of this one.
    pub async fn namesakes(&self, checkout: &str, name: &str) -> Result<Vec<String>> {
        let values = (checkout.to_owned(), format!("{name}_stage"));
        let sql = "SELECT name FROM sessions WHERE repo = ?1 AND name > ?2 AND name < ?2 || ':'";
        self.with(move |connection| connection.prepare_cached(sql)?.query_map(values, |row| row.get(0))?.collect())
            .await
    }

    pub async fn save_session(&self, checkout: &str, name: &str, session: &Session) -> Result<()> {
        let values = (checkout.to_owned(), name.to_owned(), json(session));
        let sql = "INSERT OR REPLACE INTO sessions (repo, name, state) VALUES (?, ?, ?)";
        self.with(move |connection| connection.prepare_cached(sql)?.execute(values).map(drop)).await
    }

    /// The tasks of the session's stage but for one, and the session's last task that could change files.
    pub async fn members(&self, session: &Session, but: Option<&Id>) -> (Vec<TaskState>, Option<TaskState>) {
        let mut tasks = Vec::new();
        for id in session.tasks.iter().filter(|id| Some(*id) != but) {
            tasks.extend(self.task(id).await.ok());
        }
        // One that only read, or never began, says nothing about where the session's work is.
        let mut writer = tasks.iter().rfind(|task| task.progress().base.is_some() && !task.task().read_only).cloned();
        if let (None, Some(earlier)) = (&writer, &session.last_writer) {
            writer = self.task(earlier).await.ok();
        }
        (tasks, writer)
    }

    /// The task itself, or if that was undone, the last one before it that wasn't.
    pub async fn standing(&self, mut task: TaskState) -> Result<Option<TaskState>> {
        while task.is_undone() {
            let Some(earlier) = &task.progress().predecessor else { return Ok(None) };
            task = self.task(earlier).await?;
        }
        Ok(Some(task))
    }
}

/// The session that a new task of `job` means by `name`. A new name is taken at once, so that no stage gets it.
pub(super) fn name_session(connection: &Connection, job: &Id, name: &str) -> rusqlite::Result<String> {
    if split_stage(name).is_none() {
        return Ok(name.to_owned());
    }
    let checkout: String =
        connection.query_row("SELECT repo FROM jobs WHERE id = ?", [job.as_str()], |row| row.get(0))?;
    if let Some((own_name, _)) = find(connection, &checkout, name)? {
        return Ok(own_name);
    }
    connection.execute("INSERT INTO sessions VALUES (?, ?, ?)", [&checkout, name, &json(&Session::new(name))])?;
    Ok(name.to_owned())
}

fn find(connection: &Connection, checkout: &str, name: &str) -> rusqlite::Result<Option<(String, Session)>> {
    let named = |name: &str| {
        let mut query = connection.prepare_cached("SELECT name, state FROM sessions WHERE repo = ? AND name = ?")?;
        query.query_row([checkout, name], |row| Ok((row.get(0)?, parse::<Session>(row, 1)?))).optional()
    };
    match (named(name)?, split_stage(name)) {
        (None, Some((first, stage))) => Ok(named(first)?.filter(|(_, session)| session.stage >= stage)),
        (found, _) => Ok(found),
    }
}
