//! Takes up work that was interrupted, cancelled or failed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::Orchestrator;
use super::dispatch::expand;
use crate::actors::{self, Git, JobContext, TRY_AGAIN};
use crate::config::{Config, StoredEnvironment};
use crate::git::Base;
use crate::model::{Code, Evolution, Failure, Id, Outcome, Plan, PlanOutcome, Result, Status, Task};
use crate::policy;
use crate::sandbox::Host;
use crate::store::{Job, Lock, NewWork, Step, TaskRecord};
use crate::telemetry::spans;

/// Someone who only looks holds a job's lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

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
        self.go_on(id, edited, Failures::Retry).await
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
        let (git, host) = tokio::try_join!(self.git(&job.repo), self.host())?;
        let job = JobContext::new(self.services.clone(), job.id, job.request, host, git, None);
        Box::pin(actors::abandon(Arc::new(job), id, failure)).await
    }

    async fn go_on(&self, id: &str, edited: Option<Plan>, failures: Failures) -> Result<Id> {
        let mut job = self.store().job(&self.store().resolve(id).await?).await?;
        let lock = tokio::time::timeout(LOCK_PATIENCE, self.store().lock(&job.id))
            .await
            .map_err(|_| is_running(&job.id))??;
        let (git, host) = tokio::try_join!(self.git(&job.repo), self.host())?;
        let is_edited = edited.is_some();
        match edited {
            Some(plan) if job.id.is_plan() && job.request.evolve.is_none() => {
                self.revise(&mut job, plan, &git, &host).await?
            }
            Some(_) => {
                return Err(Failure::new(Code::InvalidInput, format!("{} has no plan file", job.id))
                    .hint("Resume it without a file."));
            }
            None if self.store().work(&job.id).await?.status() == Status::Completed => return Ok(job.id),
            None if failures == Failures::Keep && !self.store().is_open(&job.id).await? => return Ok(job.id),
            None => {}
        }
        let mut open = self.store().tasks_of(&job.id).await?;
        open.retain(|record| record.outcome.status != Status::Completed);
        let mut to_do: Vec<_> = open
            .iter()
            .filter(|record| !record.progress.handed_in || job.id.is_plan())
            .map(|record| record.task.clone())
            .collect();
        if let Some(evolve) = &job.request.evolve {
            // It decides for itself which candidates go on, and makes more.
            (open, to_do) = (Vec::new(), vec![policy::evolve::task(evolve, &Evolution::default(), None, 0)]);
        }
        let engine = self.engine_for(&to_do).await?;

        let span = match &open[..] {
            [record] if !job.id.is_plan() => spans::task(&job.id, record.task.traced_name(), record.task.action.kind()),
            _ => spans::plan(&job.id),
        };
        job.request.first_span.iter().for_each(|first| spans::link(&span, first));
        let trace_id = spans::trace_id(&span);
        if failures == Failures::Retry {
            self.store().forget_commands(&job.id).await?;
            let caller = self.shared.is_daemon.then(|| StoredEnvironment::of(&self.config().env));
            self.store().set_caller(&job.id, caller.as_ref()).await?;
        }
        for record in
            open.iter_mut().filter(|record| failures == Failures::Retry || !record.outcome.status.is_finished())
        {
            reopen(record);
            // Its scope, its check or what is protected may have changed, so it is reviewed again.
            record.progress.handed_in &= !is_edited;
            record.progress.attempt.iter_mut().for_each(|attempt| attempt.is_outdated |= is_edited);
            (record.outcome.sandbox, record.outcome.trace_id) = (host.level(), trace_id.clone());
            self.store().write(Step::task(record)).await?;
        }
        if job.id.is_plan() {
            let (mut outcome, landing) = self.store().plan(&job.id).await?;
            // An optimisation that ran its course in vain gets as much again.
            if let Some(evolution) = outcome
                .evolution
                .as_mut()
                .filter(|_| outcome.error.as_ref().is_some_and(|failure| failure.code == Code::NotBetter))
            {
                (evolution.resumed_after, evolution.stopped_by, evolution.elapsed_secs) =
                    (evolution.generation(), None, 0.0);
            }
            let outcome =
                PlanOutcome { status: Status::Queued, error: None, sandbox: host.level(), trace_id, ..outcome };
            self.store().write(Step::reopened(&outcome, landing.as_ref())).await?;
        }
        let session = open.first().and_then(|record| record.outcome.session_id.as_deref());
        self.launch(
            JobContext::new(self.services.clone(), job.id.clone(), job.request, host, git, engine),
            session,
            lock,
            span,
        );
        Ok(job.id)
    }

    async fn revise(&self, job: &mut Job, mut plan: Plan, git: &Git, host: &Host) -> Result<()> {
        if plan.branch.take().is_some_and(|branch| branch != job.request.branch) {
            let failure = Failure::new(
                Code::InvalidPlan,
                format!("the plan's branch is `{}`, and can't be changed", job.request.branch),
            );
            return Err(failure.hint("Restore `branch`, or run the file as a new plan."));
        }
        let (tasks, _) =
            expand(&plan, &git.repo, &Base { commit: job.request.base.clone(), is_snapshot: false }).await?;
        let mut known: HashMap<_, _> = self
            .store()
            .tasks_of(&job.id)
            .await?
            .into_iter()
            .map(|record| (record.task.name.clone(), record))
            .collect();
        let mut work = Vec::new();
        for task in &tasks {
            let is_kept = |old: &TaskRecord| task.action == old.task.action || old.outcome.status == Status::Completed;
            let fresh =
                || Outcome { plan_id: Some(job.id.clone()), ..Outcome::queued(Id::for_task(), task, host.level(), "") };
            work.push(NewWork::task(
                task,
                &known.remove(&task.name).filter(is_kept).map_or_else(fresh, |old| old.outcome),
            ));
        }
        for TaskRecord { task, outcome, .. } in
            known.into_values().filter(|old| old.outcome.status == Status::Completed)
        {
            work.push(NewWork::task(&Task { after: Vec::new(), session: None, ..task }, &outcome));
        }
        let project = &self.config().project;
        job.request.check = plan.check.or_else(|| project.check.clone());
        (job.request.protect, job.request.allow_red_base) =
            ([&project.protect[..], &plan.protect].concat(), plan.allow_red_base);
        let before = self.store().tasks_of(&job.id).await?;
        self.store().revise(job, work).await?;
        for mut record in before.into_iter().filter(|record| record.progress.attempt.is_some()) {
            if self.store().task(&record.outcome.id).await.is_err() {
                Box::pin(actors::fleet::call_off(&self.services, &mut record.progress.attempt)).await;
            }
        }
        Ok(())
    }
}

fn is_running(job: &Id) -> Failure {
    Failure::new(Code::AlreadyRunning, format!("{job} is running"))
}

fn reopen(record: &mut TaskRecord) {
    if let Some(failure) = &record.outcome.error {
        if matches!(failure.code, Code::GaveUp | Code::Looping) {
            record.progress.news = Some(TRY_AGAIN.to_owned());
        }
        record.renew();
    }
    record.requeue();
}
