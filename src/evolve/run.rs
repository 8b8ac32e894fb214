//! The generations of an optimisation.

use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio::sync::watch;
use tokio::time::Instant;

use super::bench::Bench;
use crate::actors::root::Root;
use crate::agent::Assignment;
use crate::files::Files;
use crate::job::{Executor, Job};
use crate::landing::settle;
use crate::model::{
    Build, Candidate, CheckResult, Code, Evolution, Evolve, Failure, Id, NoticeCode, Oid, OrFail, Result, Status,
    Verdict,
};
use crate::policy::evolve::trial::{Trial, mean_and_error};
use crate::policy::evolve::{self as policy, figure};
use crate::policy::lifecycle::{Command, PlanState, PlanTransition, Refusal, TaskState, Transition};
use crate::telemetry::spans;

const TOUCHED_PROTECTED: &str = "a candidate was rejected for changing a protected file; if that is the code to improve, run again with --unprotect";

pub struct Run {
    root: Root,
    pub executor: Executor,
    pub request: Evolve,
    pub plan: PlanState,
    pub evolution: Evolution,
    /// The best commit so far, or the base, and its check.
    pub best: (Oid, Option<CheckResult>),
    saved_at: Instant,
}

/// It says nothing about a candidate, and would end the next one too.
fn is_outside_fault(failure: &Failure) -> bool {
    failure.code != Code::Cancelled
        && (failure.retryable || failure.code.is_bad_input() || failure.code == Code::EngineRefused)
}

impl Run {
    pub async fn open(root: Root, job: &Arc<Job>, request: Evolve) -> Result<Self> {
        let plan = job
            .store()
            .plan_transition(settle(job).await?.version(), PlanTransition::Start)
            .await?
            .map_err(Refusal::failure)?;
        Ok(Self {
            root,
            executor: Executor::of(job),
            request,
            evolution: plan.evolution().cloned().unwrap_or_default(),
            best: (plan.tip().clone(), plan.check().cloned()),
            plan,
            saved_at: Instant::now(),
        })
    }

    pub fn base(&self) -> &Oid {
        &self.executor.job.request.base
    }

    pub async fn evolve(&mut self) -> Result<()> {
        if self.evolution.baseline.is_none() {
            self.measure_baseline().await?;
        }
        while self.evolution.stopped_by.is_none() {
            self.work().await?;
            for place in 0..self.evolution.candidates.len() {
                if self.evolution.candidates[place].verdict == Verdict::Pending {
                    self.judge(place).await?;
                }
            }
            let tasks = self.executor.job.store().tasks_of(&self.executor.id).await?;
            let counted = tasks.iter().skip((self.evolution.resumed_after * self.request.population) as usize);
            match policy::reason_to_stop(
                &self.request,
                &self.evolution,
                counted.map(|task| task.progress().usage.total_tokens()).sum(),
            ) {
                Some(reason) => self.evolution.stopped_by = Some(reason),
                None => self.breed().await?,
            }
        }
        Ok(())
    }

    pub fn bench(&self) -> Bench<'_> {
        Bench { executor: &self.executor, request: &self.request }
    }

    async fn measure_baseline(&mut self) -> Result<()> {
        if let Some(command) = &self.request.check {
            let check =
                self.best.1.insert(self.executor.check(command, &self.executor.job.request.base, Build::Clean).await?);
            if !check.passed {
                let failure =
                    Failure::new(Code::BaseCheckFailed, format!("the check `{command}` fails before any change"));
                return Err(failure.hint(format!("Make it pass first. Its log is {}.", check.log.display())));
            }
        }
        let values = self.bench().baseline(self.base()).await.map_err(|failure| failure.at("the baseline"))?;
        let (mean, error) = mean_and_error(values.into_iter());
        (self.evolution.baseline, self.evolution.best, self.evolution.is_noisy) = (Some(mean), Some(mean), error > 0.0);
        self.save().await?;
        self.executor.note(format!("the baseline's {} is {}", self.request.metric, figure(mean))).await
    }

    /// Records the next generation.
    async fn breed(&mut self) -> Result<()> {
        let (job, mut work, mut born) = (self.executor.job.clone(), Vec::new(), Vec::new());
        for slot in 0..self.request.population {
            let parent = policy::parent(&self.evolution, slot);
            let task = policy::task(&self.request, &self.evolution, parent, slot);
            let id = Id::for_task();
            work.push(TaskState::new(id.clone(), task, Some(job.id.clone()), job.host.level(), self.plan.trace_id()));
            born.push(Candidate {
                id,
                generation: self.evolution.generation() + 1,
                parent: parent.map(|parent| parent.id.clone()),
                hypothesis: self.request.hypothesis.clone().unwrap_or_default(),
                verdict: Verdict::Pending,
                fitness: None,
                reason: None,
                commit: None,
                files_changed: Vec::new(),
            });
        }
        let known = self.evolution.candidates.len();
        self.evolution.candidates.extend(born);
        self.record(work).await.inspect_err(|_| self.evolution.candidates.truncate(known))
    }

    /// Takes up a candidate that was cut short by something else than its own fault or a cancellation of its own.
    pub async fn revive(&self, id: &Id) -> Result<TaskState> {
        let job = &self.executor.job;
        let task = job.store().task(id).await?;
        let was_cut_short = task.status() == Status::Cancelled || task.error().is_some_and(is_outside_fault);
        let is_unwanted = async || {
            Result::Ok(
                job.store()
                    .sent_after(&job.id, 0)
                    .await?
                    .iter()
                    .any(|sent| sent.is_cancel && (sent.to == *id || sent.to == job.id)),
            )
        };
        if !was_cut_short || is_unwanted().await? {
            return Ok(task);
        }
        let resume = Transition::Resume { sandbox: job.host.level(), trace_id: self.plan.trace_id().to_owned() };
        job.store().transition(task.version(), resume).await?.map_err(Refusal::failure)
    }

    /// Has the workers of all pending candidates make their changes, at once.
    async fn work(&self) -> Result<()> {
        let job = &self.executor.job;
        let work = async |candidate: &Candidate| {
            let task = self.revive(&candidate.id).await?;
            if !task.is_open() {
                return Ok(task.error().cloned());
            }
            let span = spans::task(spans::Parent::current(), &candidate.id, Some(&job.id), &task.task().name, "prompt");
            let start = watch::channel(self.commit_of(candidate.parent.as_ref())).1;
            self.root.assign(Assignment::new(job, &candidate.id, task.session(), start, span.clone())).await?;
            let failure = job.store().task(&candidate.id).await?.error().cloned();
            Result::Ok(failure.inspect(|failure| spans::record_failure(&span, failure)))
        };
        let failures = try_join_all(
            self.evolution.candidates.iter().filter(|candidate| candidate.verdict == Verdict::Pending).map(work),
        )
        .await?;
        match failures.first() {
            _ if self.executor.cancel.is_cancelled() => Err(Failure::cancelled()),
            Some(Some(first)) if failures.iter().all(|failure| failure.as_ref().is_some_and(is_outside_fault)) => {
                Err(first.clone())
            }
            _ => Ok(()),
        }
    }

    async fn judge(&mut self, place: usize) -> Result<()> {
        let job = self.executor.job.clone();
        let task = job.store().task(&self.evolution.candidates[place].id).await?;
        let outcome = task.progress();
        let (fitness, failure) = match (task.error().cloned(), &outcome.commit) {
            (None, Some(commit)) => self.measure(commit).await?,
            (failure, _) => {
                (None, failure.or_else(|| Some(Failure::new(Code::NoChanges, "the worker changed nothing"))))
            }
        };
        // It may have been cancelled while it was measured.
        let failure = job.store().task(task.id()).await?.error().cloned().or(failure);
        if failure.as_ref().is_some_and(|failure| failure.code == Code::OutOfScope) {
            self.executor.warn(NoticeCode::ProtectedChanged, TOUCHED_PROTECTED).await?;
        }
        let candidate = &mut self.evolution.candidates[place];
        candidate.verdict = match &failure {
            None => Verdict::Accepted,
            Some(failure) if failure.code == Code::NotBetter => Verdict::Neutral,
            Some(_) => Verdict::Rejected,
        };
        (candidate.fitness, candidate.reason) = (fitness, failure.as_ref().map(|failure| failure.message.clone()));
        (candidate.commit, candidate.files_changed) = (outcome.commit.clone(), outcome.files_changed.clone());
        candidate.hypothesis = self.request.hypothesis.clone().unwrap_or_else(|| policy::hypothesis(&outcome.summary));
        if let Some(failure) = failure {
            self.save().await?;
            return job.store().command(task.id(), Command::Stop(failure)).await.map(drop);
        }
        // An accepted one waits for the end, when it is known whether it lands.
        self.evolution.best = fitness;
        self.best = (self.commit_of(Some(task.id())), outcome.check.clone());
        self.save().await?;
        self.executor
            .note(format!("{} is the best so far, at {}", task.task().name, figure(fitness.unwrap_or_default())))
            .await
    }

    /// A commit's figure, and what is wrong with it unless it beats the best so far.
    async fn measure(&self, commit: &Oid) -> Result<(Option<f64>, Option<Failure>)> {
        match self.bench().compare(commit, &self.best.0, self.trial(self.evolution.best), Trial::verdict).await {
            Ok((is_better, trial)) => Ok((Some(trial.candidate()), (!is_better).then(|| self.not_better(&trial)))),
            Err(failure) if matches!(failure.code, Code::Unmeasurable | Code::SetupFailed) => Ok((None, Some(failure))),
            Err(failure) => Err(failure),
        }
    }

    pub fn trial(&self, rivals_value: Option<f64>) -> Trial {
        Trial::new(self.request.lower_is_better, rivals_value.filter(|_| !self.evolution.is_noisy))
    }

    pub fn not_better(&self, trial: &Trial) -> Failure {
        let (own, rivals) = (trial.candidate(), trial.rival());
        let verdict =
            if self.request.gain(own, rivals) > 0.0 { "which is within the noise" } else { "which is no gain" };
        Failure::new(
            Code::NotBetter,
            format!("{} was {} against {}, {verdict}", self.request.metric, figure(own), figure(rivals)),
        )
    }

    fn commit_of(&self, id: Option<&Id>) -> Oid {
        self.evolution
            .ancestry(id)
            .first()
            .and_then(|candidate| candidate.commit.clone())
            .unwrap_or_else(|| self.base().clone())
    }

    async fn record(&mut self, born: Vec<TaskState>) -> Result<()> {
        self.evolution.elapsed_secs += std::mem::replace(&mut self.saved_at, Instant::now()).elapsed().as_secs_f64();
        self.step(PlanTransition::Evolve { evolution: Box::new(self.evolution.clone()), best: self.best.clone(), born })
            .await
    }

    pub async fn step(&mut self, transition: PlanTransition) -> Result<()> {
        self.plan = self
            .executor
            .job
            .store()
            .plan_transition(self.plan.version(), transition)
            .await?
            .map_err(Refusal::failure)?;
        Ok(())
    }

    /// The journal is the record, so a lineage that can't be written is only a warning.
    pub async fn save(&mut self) -> Result<()> {
        let (job, evolution) = (self.executor.job.clone(), self.evolution.clone());
        let write = move || {
            let now = humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string();
            let files = Files::open(job.git.repo.root.join(&job.request.subfolder))?;
            files.update_lineage(|lineage| lineage.record(&job.id, &job.request.base, &evolution, &now))
        };
        if self.evolution.baseline.is_some()
            && let Err(failure) =
                tokio::task::spawn_blocking(write).await.or_fail(Code::Crashed, "writing the lineage")?
        {
            self.executor.warn(NoticeCode::LineageUnwritten, failure.message).await?;
        }
        self.record(Vec::new()).await
    }
}
