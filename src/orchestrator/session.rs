//! A session's work as a whole, for a conversation with a person.

use std::path::Path;

use super::handle::Orchestrator;
use crate::git::start_ref;
use crate::landing::untaken;
use crate::model::{Code, Failure, Outcome, Result};
use crate::policy::lifecycle::{Command, Refusal, TaskState};

impl Orchestrator {
    /// The task on which [`Orchestrator::land`] takes all of a session's work.
    pub async fn session_tip(&self, dir: &Path, session: &str) -> Result<Option<Outcome>> {
        match self.tip(dir, session).await? {
            // It failed and changed nothing, which is no reason to hold back the work before it.
            Some(tip) if tip.progress().commit.is_none() && tip.error().is_some() => {
                let earlier = untaken(self.store(), &tip).await?.0;
                Ok(earlier.into_iter().map(TaskState::outcome).find(|task| task.commit.is_some()))
            }
            tip => Ok(tip.map(TaskState::outcome)),
        }
    }

    /// What a session has changed and the user doesn't have yet, as a git diff.
    pub async fn session_diff(&self, dir: &Path, session: &str) -> Result<Vec<u8>> {
        let Some(tip) = self.tip(dir, session).await?.filter(|tip| !tip.is_applied()) else { return Ok(Vec::new()) };
        let commit = tip.progress().commit.clone().or(tip.progress().base.clone());
        match untaken(self.store(), &tip).await?.1.zip(commit) {
            Some((base, commit)) => self.git(dir).await?.repo.diff(&base, &commit).await,
            None => Ok(Vec::new()),
        }
    }

    /// Takes back the session's last task that changed something, from the user's files too if it was applied.
    /// The model is told, and the task's ref keeps its work. Returns that task.
    pub async fn undo(&self, dir: &Path, session: &str) -> Result<Option<Outcome>> {
        let (mut undone, mut next) = (Vec::new(), self.tip(dir, session).await?);
        while let Some(task) = next.take() {
            if task.is_open() && self.is_pending(task.id()).await? {
                return Err(Failure::new(Code::AlreadyRunning, format!("{} is running", task.id())));
            }
            if let (None, Some(earlier)) = (&task.progress().commit, &task.progress().predecessor) {
                next = self.store().standing(self.store().task(earlier).await?).await?;
            }
            undone.push(task);
        }
        let Some(last) = undone.last().map(|task| task.clone().outcome()) else { return Ok(None) };
        let Some((base, commit)) = last.base.clone().zip(last.commit.clone()) else { return Ok(None) };
        if last.applied {
            let git = self.git(dir).await?;
            let reverted = git.repo.commit(&git.repo.tree_of(&base).await?, Some(&commit), "Undo").await?;
            git.keep([(start_ref(&last.id), reverted.clone())]).await?;
            git.apply(vec![(commit, reverted)]).await?;
        }
        for task in undone {
            self.store().command(task.id(), Command::Undo).await?.map_err(Refusal::failure)?;
        }
        Ok(Some(last))
    }

    async fn tip(&self, dir: &Path, session: &str) -> Result<Option<TaskState>> {
        let (store, repo) = (self.store(), self.checkout(Some(dir)).await?.unwrap_or_default());
        self.require_own_session(&repo, session).await?;
        let Some(session) = store.session(&repo, session).await? else { return Ok(None) };
        match store.members(&session, None).await.1 {
            Some(last) => store.standing(last).await,
            None => Ok(None),
        }
    }
}
