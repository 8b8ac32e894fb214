//! Conversations, and the sessions that they belong to.

use std::path::Path;

use rusqlite::OptionalExtension;

use super::{Session, Store, TaskRecord, json, parse};
use crate::model::{EventKind, Id, Result};

impl Store {
    pub async fn conversation(&self, conversation: &str) -> Result<Vec<EventKind>> {
        let conversation = conversation.to_owned();
        let sql = "SELECT body FROM events WHERE conversation = ? ORDER BY seq";
        self.with(move |connection| {
            connection.prepare_cached(sql)?.query_map([conversation], |row| parse(row, 0))?.collect()
        })
        .await
    }

    pub async fn session(&self, repo: &Path, name: &str) -> Result<Option<Session>> {
        let key = (repo.to_string_lossy().into_owned(), name.to_owned());
        let sql = "SELECT state FROM sessions WHERE repo = ? AND name = ?";
        self.with(move |connection| connection.prepare_cached(sql)?.query_row(key, |row| parse(row, 0)).optional())
            .await
    }

    pub async fn save_session(&self, repo: &Path, name: &str, session: &Session) -> Result<()> {
        let values = (repo.to_string_lossy().into_owned(), name.to_owned(), json(session));
        let sql = "INSERT OR REPLACE INTO sessions (repo, name, state) VALUES (?, ?, ?)";
        self.with(move |connection| connection.prepare_cached(sql)?.execute(values).map(drop)).await
    }

    /// The tasks of the session's stage but for one, and the session's last task that could change files.
    pub async fn members(&self, session: &Session, but: Option<&Id>) -> (Vec<TaskRecord>, Option<TaskRecord>) {
        let mut tasks = Vec::new();
        for id in session.tasks.iter().filter(|id| Some(*id) != but) {
            tasks.extend(self.task(id).await.ok());
        }
        // One that only read, or never began, says nothing about where the session's work is.
        let mut writer = tasks.iter().rfind(|task| task.outcome.base.is_some() && !task.task.read_only).cloned();
        if let (None, Some(earlier)) = (&writer, &session.last_writer) {
            writer = self.task(earlier).await.ok();
        }
        (tasks, writer)
    }

    /// The task itself, or if that was undone, the last one before it that wasn't.
    pub async fn standing(&self, mut task: TaskRecord) -> Result<Option<TaskRecord>> {
        while task.progress.is_undone {
            let Some(earlier) = &task.progress.predecessor else { return Ok(None) };
            task = self.task(earlier).await?;
        }
        Ok(Some(task))
    }
}
