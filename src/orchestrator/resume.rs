//! Takes up work that was interrupted, cancelled or failed.

use std::time::Duration;

use super::handle::Orchestrator;
use crate::config::{Config, StoredEnvironment};
use crate::job::{Engines, Job, abandon_task};
use crate::landing::{abandon_plan, moved_branch, settle};
use crate::model::{Code, Evolution, Failure, Id, Plan, Result, Status};
use crate::policy;
use crate::policy::lifecycle::{Intent, PlanPhase, PlanTransition, Refusal, TaskPhase, TaskState, Transition};
use crate::store::Lock;
use crate::telemetry::spans;

/// Someone who only looks holds a job's lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);
/// Work that has ended, or been cancelled, holds it until all is saved.
const SAVING_PATIENCE: Duration = Duration::from_secs(30);

/// What becomes of the tasks that had ended without success.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Failures {
    Retry,
    Keep,
}

impl Orchestrator {
    /// Continues a task or plan from its last finished step, and returns its id. Tasks that failed or
    /// were skipped are tried again with a new budget, and rejected ones are not. A plan's task resumes its whole plan.
    /// What the user has done to a plan's branch is built on, if the check passes on it.
    ///
    /// With `edited`, that becomes the plan. Tasks that have landed are kept by name, and so is the
    /// progress of those whose prompt, command or rewrite is unchanged.
    pub async fn resume(&self, id: &str, edited: Option<Plan>) -> Result<Id> {
        Box::pin(self.go_on(id, edited, Failures::Retry)).await
    }

    /// The jobs that the last daemon left, each with the lock that tells waiters to go on waiting.
    pub(crate) async fn orphans(&self) -> Result<Vec<(Id, Option<Lock>)>> {
        let jobs = self.store().jobs_with_callers().await?;
        Ok(jobs.into_iter().map(|id| (id.clone(), self.store().claim(&id))).collect())
    }

    /// Goes on with another daemon's job, with its caller's settings, unless it has ended or is no daemon's any more.
    pub(crate) async fn adopt(&self, id: &Id) -> Result<()> {
        let (Some(caller), true) = (self.store().caller(id).await?, self.store().is_open(id).await?) else {
            return Ok(());
        };
        if self.store().is_held(id) {
            return Err(is_running(id));
        }
        let config = Config::load_with(self.store().job(id).await?.repo, caller.restore(&self.config().env)?)?;
        self.with_config(config)?.go_on(id, None, Failures::Keep).await.map(drop)
    }

    /// Ends unfinished work that no process runs, and keeps what it has done.
    pub(crate) async fn end_orphan(&self, id: &Id, failure: Failure) -> Result<()> {
        let job = self.store().job(id).await?;
        let Some(_lock) = self.store().try_lock(&job.id)? else { return Ok(()) };
        self.store().set_caller(id, None).await?;
        if !self.store().is_open(id).await? {
            return Ok(());
        }
        let job = self.open_job(&job.id).await?;
        match id.is_plan() {
            true => Box::pin(abandon_plan(&job, failure)).await,
            false => Box::pin(abandon_task(&job, id, failure)).await,
        }
    }

    /// Without an engine.
    async fn open_job(&self, id: &Id) -> Result<Job> {
        let job = self.job(id).await?;
        let (git, host) = tokio::try_join!(self.git_of(&job), self.host())?;
        Ok(Job::new(self.services.clone(), job.id, job.request, host, git, Engines::default()))
    }

    async fn go_on(&self, id: &str, edited: Option<Plan>, failures: Failures) -> Result<Id> {
        let store = self.store();
        let (mut job, lock) = self.take_job(&self.resolve(id).await?).await?;
        let id = job.id.clone();
        let mut moved = None;
        if id.is_plan() {
            moved = moved_branch(&job.git.repo, &id, &store.plan(&id).await?).await?;
        }
        let is_completed = store.work(&id).await?.status() == Status::Completed;
        if let Some((branch, _)) =
            moved.as_ref().filter(|_| failures == Failures::Retry && (!is_completed || edited.is_some()))
        {
            require_unused(&job, branch).await?;
        }
        match edited {
            Some(plan) if id.is_plan() && job.request.evolve.is_none() => self.revise(&mut job, plan).await?,
            Some(_) => {
                return Err(Failure::new(Code::InvalidInput, format!("{id} has no plan file"))
                    .hint("Resume it without a file."));
            }
            None if is_completed && moved.is_none() => return Ok(id),
            None if failures == Failures::Keep && !store.is_open(&id).await? => return Ok(id),
            None => {}
        }
        let mut open = store.tasks_of(&id).await?;
        open.retain(|task| task.phase() != TaskPhase::Completed && !task.is_left_out() && !task.awaits_the_user());
        let needs_worker = |task: &&TaskState| !task.is_reviewed() || id.is_plan();
        let mut to_do: Vec<_> = open.iter().filter(needs_worker).map(|task| task.task().clone()).collect();
        if let Some(evolve) = &job.request.evolve {
            // It makes more candidates.
            to_do = vec![policy::evolve::task(evolve, &Evolution::default(), None, 0)];
        }
        job.engines = self.engine_for(&to_do).await?;
        if id.is_plan() && store.has_intents(&id).await? {
            self.add_spare_engines(&mut job).await?;
        }
        // Failures stay as they are until it is known what the user has done to the branch.
        let intent = moved.map(|_| if failures == Failures::Retry { Intent::Resume } else { Intent::Follow });
        self.restart(job, lock, failures, intent).await
    }

    /// The job that `id` belongs to, with its lock, and with no landing half done.
    pub(super) async fn take_job(&self, id: &Id) -> Result<(Job, Lock)> {
        let store = self.store();
        let record = store.job(id).await?;
        self.require_same_terms(&record)?;
        let id = record.id;
        let patience = if store.work(&id).await?.status().is_finished() { SAVING_PATIENCE } else { LOCK_PATIENCE };
        let lock = tokio::time::timeout(patience, store.lock(&id)).await.map_err(|_| is_running(&id))??;
        let job = self.open_job(&id).await?;
        if id.is_plan() {
            settle(&job).await?;
        }
        Ok((job, lock))
    }

    /// Any task may have to go back to its worker in a correction. One that finds no engine fails, and can be resumed.
    pub(super) async fn add_spare_engines(&self, job: &mut Job) -> Result<()> {
        let tasks: Vec<_> = self.store().tasks_of(&job.id).await?.iter().map(|task| task.task().clone()).collect();
        job.engines.0.extend(self.engine_for(&tasks).await.unwrap_or_default().0);
        Ok(())
    }

    /// Puts a job back in line, and launches it. With an intent, that decides what becomes of its failures.
    pub(super) async fn restart(&self, job: Job, lock: Lock, failures: Failures, intent: Option<Intent>) -> Result<Id> {
        let (store, id) = (self.store(), job.id.clone());
        let mut tasks = store.tasks_of(&id).await?;
        let span = match &tasks[..] {
            [task] if !id.is_plan() => self.span_of_task(&id, task.task(), None),
            _ => spans::plan(self.parent_span(None), &id),
        };
        job.request.first_span.iter().for_each(|first| spans::link(&span, first));
        let (sandbox, trace_id) = (job.host.level(), spans::trace_id(&span));
        if failures == Failures::Retry {
            store.forget_commands(&id).await?;
            let caller = self.shared.is_daemon.then(|| StoredEnvironment::of(&self.config().env));
            store.set_caller(&id, caller.as_ref()).await?;
        }
        let retries = failures == Failures::Retry && intent.is_none();
        let goes_on =
            |task: &TaskState| if task.error().is_some() { retries && !task.awaits_the_user() } else { task.is_open() };
        // An optimisation decides for itself which candidates go on.
        tasks.retain(|task| goes_on(task) && job.request.evolve.is_none());
        for task in tasks {
            let resume = Transition::Resume { sandbox, trace_id: trace_id.clone() };
            store.transition(task.version(), resume).await?.map_err(Refusal::failure)?;
        }
        if id.is_plan() && (failures == Failures::Retry || store.plan(&id).await?.phase() != PlanPhase::Stopping) {
            let steps =
                [PlanTransition::Resume { sandbox, trace_id }].into_iter().chain(intent.map(PlanTransition::Intend));
            store.replan(&id, &job.request, steps.collect()).await?;
        }
        self.launch(job, lock, span).await.map(|()| id)
    }
}

/// Refuses before any work is done, since that work could not land.
pub(super) async fn require_unused(job: &Job, branch: &str) -> Result<()> {
    if !job.git.repo.is_checked_out(branch).await? {
        return Ok(());
    }
    Err(Failure::new(Code::BranchInUse, format!("`{branch}` is checked out, and brant never moves such a branch"))
        .hint("Commit your changes, leave it with `git switch -` or `git switch --detach`, and run this again."))
}

fn is_running(job: &Id) -> Failure {
    Failure::new(Code::AlreadyRunning, format!("{job} is running"))
}
