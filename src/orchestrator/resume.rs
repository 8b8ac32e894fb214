//! Takes up work that was interrupted, cancelled or failed.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::dispatch::expand;
use super::handle::Orchestrator;
use crate::config::{Config, StoredEnvironment};
use crate::fleet;
use crate::git::Base;
use crate::job::{Engines, Job, abandon_task};
use crate::landing::{abandon_plan, settle};
use crate::model::{Code, Evolution, Failure, Id, Plan, Result, Status, Task};
use crate::policy;
use crate::policy::lifecycle::{PlanPhase, PlanTransition, Refusal, TaskPhase, TaskState, Transition};
use crate::store::Lock;
use crate::telemetry::spans;

/// Someone who only looks holds a job's lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);
/// Work that has ended, or been cancelled, holds it until all is saved.
const SAVING_PATIENCE: Duration = Duration::from_secs(30);

/// What becomes of the tasks that had ended without success.
#[derive(Clone, Copy, PartialEq)]
enum Failures {
    Retry,
    Keep,
}

impl Orchestrator {
    /// Continues a task or plan from its last finished step, and returns its id. Tasks that failed or
    /// were skipped are tried again with a new budget. A plan's task resumes its whole plan.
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
        let id = store.job(&self.resolve(id).await?).await?.id;
        let patience = if store.work(&id).await?.status().is_finished() { SAVING_PATIENCE } else { LOCK_PATIENCE };
        let lock = tokio::time::timeout(patience, store.lock(&id)).await.map_err(|_| is_running(&id))??;
        let mut job = self.open_job(&id).await?;
        if id.is_plan() {
            settle(&job).await?;
        }
        match edited {
            Some(plan) if id.is_plan() && job.request.evolve.is_none() => self.revise(&mut job, plan).await?,
            Some(_) => {
                return Err(Failure::new(Code::InvalidInput, format!("{id} has no plan file"))
                    .hint("Resume it without a file."));
            }
            None if store.work(&id).await?.status() == Status::Completed => return Ok(id),
            None if failures == Failures::Keep && !store.is_open(&id).await? => return Ok(id),
            None => {}
        }
        let mut open = store.tasks_of(&id).await?;
        open.retain(|task| task.phase() != TaskPhase::Completed);
        let needs_worker = |task: &&TaskState| !task.is_reviewed() || id.is_plan();
        let mut to_do: Vec<_> = open.iter().filter(needs_worker).map(|task| task.task().clone()).collect();
        if let Some(evolve) = &job.request.evolve {
            // It decides for itself which candidates go on, and makes more.
            open.clear();
            to_do = vec![policy::evolve::task(evolve, &Evolution::default(), None, 0)];
        }
        job.engines = self.engine_for(&to_do).await?;

        let span = match &open[..] {
            [task] if !id.is_plan() => spans::task(&id, task.task().traced_name(), task.task().action.kind()),
            _ => spans::plan(&id),
        };
        job.request.first_span.iter().for_each(|first| spans::link(&span, first));
        let (sandbox, trace_id) = (job.host.level(), spans::trace_id(&span));
        if failures == Failures::Retry {
            store.forget_commands(&id).await?;
            let caller = self.shared.is_daemon.then(|| StoredEnvironment::of(&self.config().env));
            store.set_caller(&id, caller.as_ref()).await?;
        }
        for task in open.iter().filter(|task| failures == Failures::Retry || task.error().is_none()) {
            store
                .transition(task.version(), Transition::Resume { sandbox, trace_id: trace_id.clone() })
                .await?
                .map_err(Refusal::failure)?;
        }
        if id.is_plan() {
            let plan = store.plan(&id).await?;
            if failures == Failures::Retry || plan.phase() != PlanPhase::Stopping {
                store
                    .plan_transition(plan.version(), PlanTransition::Resume { sandbox, trace_id })
                    .await?
                    .map_err(Refusal::failure)?;
            }
        }
        self.launch(job, lock, span).await.map(|()| id)
    }

    async fn revise(&self, job: &mut Job, mut plan: Plan) -> Result<()> {
        if plan.branch.take().is_some_and(|branch| branch != job.request.branch) {
            let failure = Failure::new(
                Code::InvalidPlan,
                format!("the plan's branch is `{}`, and can't be changed", job.request.branch),
            );
            return Err(failure.hint("Restore `branch`, or run the file as a new plan."));
        }
        let (tasks, graph) = expand(&plan, &job.git.repo, &Base::committed(job.request.base.clone())).await?;
        let known = self.store().tasks_of(&job.id).await?;
        let mut known: HashMap<_, _> = known.into_iter().map(|task| (task.task().name.clone(), task)).collect();
        let has_landed = |old: &TaskState| old.phase() == TaskPhase::Completed;
        let (mut kept, mut new, mut dropped) = (Vec::new(), Vec::new(), Vec::new());
        let is_same = |old: &TaskState, task: &Task| task.action == old.task().action && task.sweep == old.task().sweep;
        // A sweep with a new prompt keeps the work that is waiting to land.
        let is_reworded = |task: &&Task| {
            known
                .get(&task.name)
                .is_some_and(|old| task.sweep == old.task().sweep && task.needs_model() && !is_same(old, task))
        };
        let reworded: HashSet<_> = tasks.iter().filter(is_reworded).map(|task| task.name.clone()).collect();
        for (place, task) in tasks.into_iter().enumerate() {
            match known.remove(&task.name) {
                Some(old) if is_same(&old, &task) || has_landed(&old) => kept.push((old.version(), task)),
                old => {
                    dropped.extend(old);
                    new.push(
                        TaskState::new(Id::for_task(), task, Some(job.id.clone()), job.host.level(), "")
                            .in_group(graph.group(place).len() > 1),
                    );
                }
            }
        }
        // What the plan added to its tasks stays for as long as they do.
        let mut names: HashSet<_> = kept.iter().map(|(_, task)| task.name.clone()).collect();
        let mut others: Vec<_> = known.into_values().collect();
        others.sort_by_key(|old| old.task().item().is_none());
        for old in others {
            let task = old.task();
            let is_waiting = old.is_reviewed()
                && !has_landed(&old)
                && old.error().is_none_or(|why| matches!(why.code, Code::DependencyFailed | Code::Cancelled));
            let has_sweep = names.contains(task.family()) || (is_waiting && reworded.contains(task.family()));
            let has_roots = task.after.iter().all(|name| names.contains(name)) && (task.item().is_none() || has_sweep);
            if task.added.is_some() && has_roots {
                names.insert(task.name.clone());
                kept.push((old.version(), task.clone()));
                continue;
            }
            match has_landed(&old) {
                true => kept.push((
                    old.version(),
                    Task { after: Vec::new(), session: None, check: None, staged: false, ..old.task().clone() },
                )),
                false => dropped.push(old),
            }
        }
        self.take_terms(plan, &mut job.request);
        for old in dropped {
            // Its ref stays, and must have all of its work.
            if old.may_have_more_work() {
                job.git.recover(old.id()).await?;
            }
            Box::pin(fleet::call_off(&self.services, &mut old.progress().ticket.clone())).await;
        }
        let kept = kept.into_iter().map(|(version, task)| (version, Transition::Redefine(Box::new(task)))).collect();
        self.store().revise(&job.id, &job.request, kept, new).await
    }
}

fn is_running(job: &Id) -> Failure {
    Failure::new(Code::AlreadyRunning, format!("{job} is running"))
}
