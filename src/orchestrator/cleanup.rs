//! Clears old records, logs, refs and worktrees. Branches are the user's, and stay.

use std::collections::HashSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::handle::Orchestrator;
use crate::git::{attempt_ref, refs_of, tips_folder};
use crate::model::{Id, Result, Status, Work};
use crate::policy::lifecycle::TaskState;
use crate::worktree::sweep;

const DAY: Duration = Duration::from_secs(86_400);

/// What [`Orchestrator::clean`] may remove.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Cleanup {
    /// Only work that has been idle for this many days. The default is `retention.days`.
    pub older_than_days: Option<u32>,
    /// Work that has not landed too, which is then lost.
    pub unlanded: bool,
}

/// What [`Orchestrator::clean`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Cleared {
    /// The plans and lone tasks that are gone.
    pub removed: Vec<Id>,
    /// Those that were old enough, and stay because some of their work has not landed.
    pub kept: Vec<Id>,
    /// How many worktrees were deleted.
    pub worktrees: usize,
}

impl Orchestrator {
    /// Deletes every idle worktree, and the records, logs and refs of old work.
    pub async fn clean(&self, cleanup: Cleanup) -> Result<Cleared> {
        self.require_host("delete records")?;
        self.clear(cleanup, Duration::ZERO).await
    }

    /// Applies `retention.days`, unless some process has done so in the last day.
    pub async fn apply_retention(&self) -> Result<Cleared> {
        self.require_host("delete records")?;
        let mark = self.config().home.join("cleaned");
        if mark
            .metadata()
            .and_then(|about| about.modified())
            .is_ok_and(|at| at.elapsed().is_ok_and(|since| since < DAY))
        {
            return Ok(Cleared::default());
        }
        let _ = std::fs::write(mark, "");
        self.clear(Cleanup::default(), DAY * self.config().retention.days).await
    }

    async fn clear(&self, cleanup: Cleanup, worktree_age: Duration) -> Result<Cleared> {
        let (mut cleared, mut doomed) = (Cleared::default(), Vec::new());
        for id in self.store().idle_jobs(DAY * cleanup.older_than_days.unwrap_or(self.config().retention.days)).await? {
            let is_safe = |task: &TaskState| {
                let has_nothing = task.progress().commit.is_none() && !task.is_open() && !task.may_have_more_work();
                task.status() == Status::Completed || task.is_applied() || task.is_left_out() || has_nothing
            };
            let is_over = !self.store().is_alive(&id);
            match (is_over, cleanup.unlanded || self.store().tasks_of(&id).await?.iter().all(is_safe)) {
                (true, true) => doomed.push(id),
                (true, false) => cleared.kept.push(id),
                (false, _) => {}
            }
        }
        let all: HashSet<_> = doomed.iter().cloned().collect();
        for id in doomed {
            // A conversation is kept whole for as long as any of its tasks is.
            if self.store().relatives(&id).await?.iter().all(|relative| all.contains(relative))
                && self.remove(&id, cleanup.unlanded).await?
            {
                cleared.removed.push(id);
            }
        }
        self.store().clear_locks();
        Ok(Cleared { worktrees: sweep(&self.config().home, worktree_age).await?, ..cleared })
    }

    pub(super) async fn remove(&self, id: &Id, unlanded: bool) -> Result<bool> {
        let work = self.store().work(id).await?;
        let Some(_lock) = self.store().try_lock(id)? else { return Ok(false) };
        let (tasks, job) = (self.store().all_tasks_of(id).await?, self.job(id).await?);
        let ids: Vec<_> = tasks.iter().map(TaskState::id).filter(|task| *task != id).chain([id]).collect();
        if job.repo.is_dir() {
            let git = self.git_of(&job).await?;
            // Without a repository of the user's, or on a snapshot, `land` is the only way to take the work.
            let needs_record = git.repo.is_private || git.repo.has_snapshot(&job.request.base).await.unwrap_or(false);
            if needs_record && !unlanded && work.change().is_some() && !is_applied(&work) {
                return Ok(false);
            }
            for task in tasks.iter().filter(|task| task.may_have_more_work()) {
                git.recover(task.id()).await?;
            }
            let attempts = |task: &TaskState| {
                (1..=task.progress().earlier_attempts + 1)
                    .map(|attempt| attempt_ref(task.id(), attempt))
                    .collect::<Vec<_>>()
            };
            let tips = git.repo.refs_in(&tips_folder(id)).await?;
            let own = ids.iter().flat_map(|id| refs_of(id));
            git.forget(own.chain(tasks.iter().flat_map(attempts)).chain(tips).collect()).await?;
        }
        for id in ids {
            let _ = std::fs::remove_dir_all(self.store().logs(id));
        }
        self.store().delete(id).await.map(|()| true)
    }
}

fn is_applied(work: &Work) -> bool {
    match work {
        Work::Task(task) => task.applied,
        Work::Plan(plan) => plan.applied,
    }
}
