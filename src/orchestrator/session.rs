//! A session's work as a whole, for a conversation with a person.

use std::path::Path;

use super::Orchestrator;
use crate::actors::{self, family};
use crate::git;
use crate::model::{Code, Failure, Outcome, Result};
use crate::store::{Step, TaskRecord};

impl Orchestrator {
    /// The task on which [`Orchestrator::land`] takes all of a session's work.
    pub async fn session_tip(&self, dir: &Path, session: &str) -> Result<Option<Outcome>> {
        match self.tip(dir, session).await? {
            // It failed and changed nothing, which is no reason to hold back the work before it.
            Some(tip) if tip.outcome.commit.is_none() && tip.outcome.error.is_some() => {
                let earlier = actors::untaken(self.store(), &tip).await?.0;
                Ok(earlier.into_iter().map(|task| task.outcome).find(|task| task.commit.is_some()))
            }
            tip => Ok(tip.map(|tip| tip.outcome)),
        }
    }

    /// What a session has changed and the user doesn't have yet, as a git diff.
    pub async fn session_diff(&self, dir: &Path, session: &str) -> Result<Vec<u8>> {
        let Some(tip) = self.tip(dir, session).await?.filter(|tip| !tip.outcome.applied) else { return Ok(Vec::new()) };
        match actors::untaken(self.store(), &tip).await?.1 {
            Some((base, commit)) => self.git(dir).await?.repo.diff(&base, &commit).await,
            None => Ok(Vec::new()),
        }
    }

    /// Takes back the session's last task that changed something, from the user's files too if it was applied.
    /// The model is told, and the task's ref keeps its work. Returns that task.
    pub async fn undo(&self, dir: &Path, session: &str) -> Result<Option<Outcome>> {
        let (mut undone, mut next) = (Vec::new(), self.tip(dir, session).await?);
        while let Some(task) = next.take() {
            if !task.outcome.status.is_finished() && self.is_pending(&task.outcome.id).await? {
                return Err(Failure::new(Code::AlreadyRunning, format!("{} is running", task.outcome.id)));
            }
            if let (None, Some(earlier)) = (&task.outcome.commit, &task.progress.predecessor) {
                next = self.store().standing(self.store().task(earlier).await?).await?;
            }
            undone.push(task);
        }
        let Some(last) = undone.last().map(|task| task.outcome.clone()) else { return Ok(None) };
        let Some((base, commit)) = last.base.clone().zip(last.commit.clone()) else { return Ok(None) };
        if last.applied {
            let git = self.git(dir).await?;
            let reverted = git.repo.commit(&git.repo.tree_of(&base).await?, Some(&commit), "Undo").await?;
            actors::apply(self.store(), &git, commit, reverted).await?;
        }
        for mut task in undone {
            (task.progress.is_undone, task.outcome.applied) = (true, false);
            self.store().write(Step::task(&task)).await?;
        }
        Ok(Some(last))
    }

    async fn tip(&self, dir: &Path, session: &str) -> Result<Option<TaskRecord>> {
        let (store, repo) = (self.store(), git::root_of(dir, self.config()).await?);
        let Some(session) = store.session(&repo, family(session)).await? else { return Ok(None) };
        match store.members(&session, None).await.1 {
            Some(last) => store.standing(last).await,
            None => Ok(None),
        }
    }
}
