//! Corrections of work that has ended: `retry`, `reject`, `settle` and `rebase`.
//!
//! Each is refused here if it can be known to fail. Otherwise it is written down, and the plan's next run begins with it.

use super::handle::Orchestrator;
use super::resume::{Failures, require_unused};
use crate::agent::messages;
use crate::git::tip_ref;
use crate::job::Job;
use crate::landing::{Draft, Upstream, moved_branch, set_aside};
use crate::model::{Code, Failure, Id, Result, Task};
use crate::policy::lifecycle::{Amendment, Intent, TaskPhase, TaskState, Transition};
use crate::store::Lock;

const MAX_TEXT_BYTES: usize = 64 << 10;

/// How [`Orchestrator::retry`] runs tasks again.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Retry {
    /// What to tell their workers. It stays part of each task.
    pub hint: Option<String>,
    /// Start without the earlier attempt's files and conversation.
    pub fresh: bool,
}

impl Retry {
    /// Goes on from the earlier attempt, with these words for its worker.
    pub fn with_hint(hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), fresh: false }
    }
}

impl Orchestrator {
    /// Runs tasks again inside their plan, landed ones too, and returns the plan's id. A plan's id stands for all of its
    /// tasks that did not complete and were not rejected. A lone task is run again on its own branch.
    ///
    /// This and the other corrections keep the branch's earlier tip on a ref, and never move a branch that is checked out.
    pub async fn retry(&self, ids: &[impl AsRef<str>], Retry { hint, fresh }: Retry) -> Result<Id> {
        let hint = validated("hint", hint)?;
        let (job, lock, tasks) = Box::pin(self.take_tasks(ids)).await?;
        if hint.is_some() && !tasks.iter().any(|task| task.task().needs_model()) && !tasks.is_empty() {
            let failure = Failure::new(Code::InvalidInput, "only a `prompt` task has a worker to read a hint");
            return Err(failure.hint("Edit the task in the plan's file, and run `brant resume ID FILE`."));
        }
        if !job.id.is_plan() {
            return Box::pin(self.retry_alone(job, lock, hint, fresh)).await;
        }
        let needed: Vec<_> = tasks.iter().map(|task| task.task().clone()).collect();
        let intent = Intent::Retry { tasks: ids_of(&tasks), hint, is_fresh: fresh };
        Box::pin(self.intend(job, lock, intent, &needed)).await
    }

    /// Takes a task's work, and what depends on it, off its plan's branch. Returns the plan's id. The plan can complete
    /// without them, and only [`Orchestrator::retry`] or [`Orchestrator::settle`] brings them back.
    pub async fn reject(&self, id: &str, reason: Option<&str>) -> Result<Id> {
        let reason = validated("reason", reason.map(str::to_owned))?;
        let (job, lock, tasks) = Box::pin(self.take_task_of_plan(id, "rejected")).await?;
        Box::pin(self.intend(job, lock, Intent::Reject { tasks, reason }, &[])).await
    }

    /// Says that a task was done by hand or isn't needed, and runs the tasks that waited for it. Returns the plan's id.
    pub async fn settle(&self, id: &str) -> Result<Id> {
        let (job, lock, tasks) = Box::pin(self.take_task_of_plan(id, "settled")).await?;
        Box::pin(self.intend(job, lock, Intent::Settle { tasks }, &[])).await
    }

    /// Moves a plan's work onto `onto`, or onto the tip of the branch that it started from, and returns the plan's id.
    /// Commands, rewrites and sweeps run again. A model's work goes back to its worker only if it no longer fits.
    pub async fn rebase(&self, id: &str, onto: Option<&str>) -> Result<Id> {
        let (job, lock) = self.take_job(&self.resolve(id).await?).await?;
        require_plan(&job, "rebased")?;
        let (repo, plan) = (&job.git.repo, self.store().plan(&job.id).await?);
        let intent = match onto {
            Some(revision) => Intent::Rebase {
                onto: repo.base(Some(revision)).await?.commit,
                upstream: repo.branch_named(revision).await,
            },
            None => {
                let upstream = Upstream::of(repo, &job.request, plan.branch().unwrap_or(&job.request.branch)).await?;
                let Upstream { name, tip } = upstream.ok_or_else(|| {
                    Failure::new(Code::NotFound, "the plan started from no branch, or from one that is gone")
                        .hint("Name the new base with --onto.")
                })?;
                Intent::Rebase { onto: tip, upstream: Some(name) }
            }
        };
        if let Intent::Rebase { onto, upstream } = &intent {
            if upstream
                .as_ref()
                .and_then(|name| name.strip_prefix("refs/heads/"))
                .is_some_and(|name| Some(name) == plan.branch().map(String::as_str))
            {
                let failure = Failure::new(Code::InvalidInput, "a plan can't be rebased onto its own branch");
                return Err(failure.hint("Name the branch that it is to be merged into."));
            }
            repo.require_filters(onto).await?;
        }
        Box::pin(self.intend(job, lock, intent, &[])).await
    }

    /// `needed` are the tasks that are sure to need their engine.
    async fn intend(&self, mut job: Job, lock: Lock, intent: Intent, needed: &[Task]) -> Result<Id> {
        let plan = self.store().plan(&job.id).await?;
        let moved = moved_branch(&job.git.repo, &job.id, &plan).await?.map(|(branch, _)| branch);
        let is_idle = match Draft::of(&job, &plan, &intent).await {
            Ok(rework) => {
                let goes_on =
                    rework.steps.iter().flat_map(|(_, steps)| steps).any(|it| matches!(it, Transition::Resume { .. }));
                let has_open = self.store().tasks_of(&job.id).await?.iter().any(TaskState::is_open);
                !goes_on && !has_open && rework.tip == *plan.branch_tip()
            }
            // It may be otherwise once the user's changes are known.
            Err(_) if moved.is_some() => false,
            Err(failure) => return Err(failure),
        };
        if !is_idle {
            if let Some(branch) = moved.as_ref().or(plan.branch()) {
                require_unused(&job, branch).await?;
            }
            job.engines = self.engine_for(needed).await?;
        }
        if !is_idle || !plan.intents().is_empty() {
            self.add_spare_engines(&mut job).await?;
        }
        self.restart(job, lock, Failures::Retry, Some(intent)).await
    }

    async fn retry_alone(&self, mut job: Job, lock: Lock, hint: Option<String>, is_fresh: bool) -> Result<Id> {
        let task = self.store().task(&job.id).await?;
        job.engines = self.engine_for(std::slice::from_ref(task.task())).await?;
        let is_completed = task.phase() == TaskPhase::Completed;
        if hint.is_none() && !is_fresh && !is_completed {
            return self.restart(job, lock, Failures::Retry, None).await;
        }
        let (repo, branch) = (&job.git.repo, &job.request.branch);
        require_unused(&job, branch).await?;
        let left_at =
            if task.has_landed() { task.progress().commit.as_ref() } else { task.progress().replaces.as_ref() };
        if let Some(tip) = repo.branch_tip(branch).await? {
            if Some(&tip) != left_at {
                let failure = Failure::new(
                    Code::BranchInUse,
                    format!("you have changed `{branch}`, and a retry would replace it"),
                );
                return Err(failure.hint(format!("Start a new task there with `brant run --base {branch}`.")));
            }
            job.git.keep([(tip_ref(&job.id, &tip), tip)]).await?;
        }
        let note = messages::retried(task.error(), hint.as_deref(), is_fresh);
        let amendments = is_completed.then_some(Amendment::TakeOff(None)).into_iter();
        let steps: Vec<_> =
            amendments.chain([Amendment::Retry { hint, is_fresh, note }]).map(Transition::Amend).collect();
        let outdated = set_aside(&job, &task, &steps).await?;
        self.store().transitions(&job.id, steps).await?;
        job.git.forget(Vec::from_iter(outdated)).await?;
        self.restart(job, lock, Failures::Retry, None).await
    }

    /// The one job that `ids` belong to, and the tasks that they stand for.
    async fn take_tasks(&self, ids: &[impl AsRef<str>]) -> Result<(Job, Lock, Vec<TaskState>)> {
        let mut named = Vec::new();
        for id in ids {
            named.push(self.resolve(id.as_ref()).await?);
        }
        let first = named.first().ok_or_else(|| Failure::new(Code::InvalidInput, "no task is named"))?;
        let (job, lock) = self.take_job(first).await?;
        if job.request.evolve.is_some() {
            let failure =
                Failure::new(Code::InvalidInput, format!("{} is an optimisation, which chooses its own tasks", job.id));
            return Err(failure.hint(format!("`brant resume {}` tries more candidates.", job.id)));
        }
        let mut tasks = self.store().tasks_of(&job.id).await?;
        if let Some(stranger) = named.iter().find(|id| **id != job.id && tasks.iter().all(|task| task.id() != *id)) {
            let failure = Failure::new(Code::InvalidInput, format!("{stranger} is no task of {}", job.id));
            return Err(
                failure.hint("Correct one plan at a time. A task that was removed comes back with the plan's file.")
            );
        }
        let means_all = job.id.is_plan() && named.contains(&job.id);
        let is_due = |task: &TaskState| task.phase() != TaskPhase::Completed && !task.is_left_out();
        tasks.retain(|task| named.contains(task.id()) || (means_all && is_due(task)));
        Ok((job, lock, tasks))
    }

    async fn take_task_of_plan(&self, id: &str, verb: &str) -> Result<(Job, Lock, Vec<Id>)> {
        let id = self.resolve(id).await?;
        if id.is_plan() {
            let failure = Failure::new(Code::InvalidInput, format!("{id} is a plan, and only a task can be {verb}"));
            return Err(failure.hint(format!("`brant show {id}` lists its tasks.")));
        }
        let (job, lock, tasks) = self.take_tasks(&[id.as_str()]).await?;
        require_plan(&job, verb).map(|()| (job, lock, ids_of(&tasks)))
    }
}

fn require_plan(job: &Job, verb: &str) -> Result<()> {
    if job.id.is_plan() && job.request.evolve.is_none() {
        return Ok(());
    }
    let message = format!("{} is no plan of tasks, so it can't be {verb}", job.id);
    Err(Failure::new(Code::InvalidInput, message)
        .hint(format!("Its work is alone on `{}`, which is yours to rebase or delete.", job.request.branch)))
}

pub(super) fn validated(name: &str, text: Option<String>) -> Result<Option<String>> {
    if text.as_ref().is_some_and(|text| text.len() > MAX_TEXT_BYTES) {
        return Err(Failure::new(Code::TooLarge, format!("the {name} is over 64 KiB"))
            .hint("Put the material in a file, and name the file."));
    }
    Ok(text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()))
}

fn ids_of(tasks: &[TaskState]) -> Vec<Id> {
    tasks.iter().map(|task| task.id().clone()).collect()
}
