//! An optimisation: a plan whose tasks are made one generation at a time, and judged by measurement.
//!
//! All of its state is in its outcome, so the same loop starts it and resumes it.

mod bench;
mod ending;

use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::bench::Bench;
use super::check::Runner;
use super::worker::{self, Assignment};
use super::{JobContext, Root};
use crate::files::Files;
use crate::model::{
    Candidate, Code, EventKind, Evolution, Evolve, Failure, Id, Oid, OrFail, Outcome, PlanOutcome, Result, Status,
    Verdict,
};
use crate::policy::evolve::trial::{Trial, mean_and_error};
use crate::policy::evolve::{self as policy, figure};
use crate::store::{NewWork, Step, TaskRecord};
use crate::telemetry::spans;

const TOUCHED_PROTECTED: &str = "a candidate was rejected for changing a protected file; if that is the code to improve, run again with --unprotect";

struct Run {
    root: Root,
    runner: Runner,
    request: Evolve,
    /// Without its tasks and its evolution.
    outcome: PlanOutcome,
    evolution: Evolution,
    saved_at: Instant,
}

pub async fn run(root: Root, job: Arc<JobContext>, request: Evolve, cancel: CancellationToken) -> Result<()> {
    let mut outcome = PlanOutcome { status: Status::Running, error: None, ..job.store().plan(&job.id).await?.0 };
    let (evolution, runner) =
        (outcome.evolution.take().unwrap_or_default(), Runner { id: job.id.clone(), job, cancel });
    let mut run = Run { root, runner, request, outcome, evolution, saved_at: Instant::now() };
    let result = Box::pin(run.evolve()).await;
    run.finish(result.err()).await
}

/// It says nothing about a candidate, and would end the next one too.
fn is_outside_fault(failure: &Failure) -> bool {
    failure.code != Code::Cancelled
        && (failure.retryable || failure.code.is_bad_input() || failure.code == Code::EngineRefused)
}

impl Run {
    async fn evolve(&mut self) -> Result<()> {
        self.save(Some(EventKind::Started { base: self.outcome.base.clone() })).await?;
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
            let tasks = self.runner.job.store().tasks_of(&self.runner.id).await?;
            let counted = tasks.iter().skip((self.evolution.resumed_after * self.request.population) as usize);
            match policy::reason_to_stop(
                &self.request,
                &self.evolution,
                counted.map(|task| task.outcome.usage.total_tokens()).sum(),
            ) {
                Some(reason) => self.evolution.stopped_by = Some(reason),
                None => self.breed().await?,
            }
        }
        self.land().await
    }

    fn bench(&self) -> Bench<'_> {
        Bench { runner: &self.runner, request: &self.request }
    }

    async fn measure_baseline(&mut self) -> Result<()> {
        if let Some(command) = &self.request.check {
            let check = self.outcome.check.insert(self.runner.check(command, &self.outcome.base).await?);
            if !check.passed {
                let failure =
                    Failure::new(Code::BaseCheckFailed, format!("the check `{command}` fails before any change"));
                return Err(failure.hint(format!("Make it pass first. Its log is {}.", check.log.display())));
            }
        }
        let values = self.bench().baseline(&self.outcome.base).await.map_err(|failure| failure.at("the baseline"))?;
        let (mean, error) = mean_and_error(values.into_iter());
        (self.evolution.baseline, self.evolution.best, self.evolution.is_noisy) = (Some(mean), Some(mean), error > 0.0);
        self.save(Some(EventKind::Note { text: format!("the baseline's {} is {}", self.request.metric, figure(mean)) }))
            .await
    }

    /// Records the next generation.
    async fn breed(&mut self) -> Result<()> {
        let (job, mut work, mut born) = (self.runner.job.clone(), Vec::new(), Vec::new());
        for slot in 0..self.request.population {
            let parent = policy::parent(&self.evolution, slot);
            let task = policy::task(&self.request, &self.evolution, parent, slot);
            let outcome = Outcome {
                plan_id: Some(job.id.clone()),
                ..Outcome::queued(Id::for_task(), &task, job.host.level(), &self.outcome.trace_id)
            };
            work.push(NewWork::task(&task, &outcome));
            born.push(Candidate {
                id: outcome.id,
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
        self.evolution.candidates.extend(born);
        job.store().write(self.step().adding(work)).await
    }

    /// Has the workers of all pending candidates make their changes, at once.
    async fn work(&self) -> Result<()> {
        let job = &self.runner.job;
        let work = async |candidate: &Candidate| {
            let mut record = job.store().task(&candidate.id).await?;
            let was_cut_short = record.outcome.status == Status::Cancelled
                || record.outcome.error.as_ref().is_some_and(is_outside_fault);
            if was_cut_short && !job.store().cancellations(&job.id).await?.contains(&candidate.id) {
                job.store().write(Step::task(record.requeue())).await?;
            }
            if record.outcome.status.is_finished() {
                return Ok(record.outcome.error);
            }
            let (cancel, span) =
                (self.runner.cancel.child_token(), spans::task(&candidate.id, &record.task.name, "prompt"));
            job.services.running.insert(candidate.id.clone(), cancel.clone());
            let start = watch::channel(self.commit_of(candidate.parent.as_ref())).1;
            let assignment = Assignment {
                job: job.clone(),
                id: candidate.id.clone(),
                start,
                cancel,
                withdraw: CancellationToken::new(),
                span: span.clone(),
            };
            let worked = self.root.assign(record.outcome.session_id.as_deref(), assignment).await;
            job.services.running.remove(&candidate.id);
            worked?;
            Result::Ok(
                job.store()
                    .task(&candidate.id)
                    .await?
                    .outcome
                    .error
                    .inspect(|failure| spans::record_failure(&span, failure)),
            )
        };
        let failures = try_join_all(
            self.evolution.candidates.iter().filter(|candidate| candidate.verdict == Verdict::Pending).map(work),
        )
        .await?;
        match failures.first() {
            _ if self.runner.cancel.is_cancelled() => Err(Failure::cancelled()),
            Some(Some(first)) if failures.iter().all(|failure| failure.as_ref().is_some_and(is_outside_fault)) => {
                Err(first.clone())
            }
            _ => Ok(()),
        }
    }

    async fn judge(&mut self, place: usize) -> Result<()> {
        let job = self.runner.job.clone();
        let mut record = job.store().task(&self.evolution.candidates[place].id).await?;
        if job.store().cancellations(&job.id).await?.contains(&record.outcome.id) {
            record.outcome.error.get_or_insert_with(Failure::cancelled);
        }
        let (fitness, failure) = match (record.outcome.error.clone(), &record.outcome.commit) {
            (None, Some(commit)) => self.measure(commit).await?,
            (failure, _) => {
                (None, failure.or_else(|| Some(Failure::new(Code::NoChanges, "the worker changed nothing"))))
            }
        };
        if failure.as_ref().is_some_and(|failure| failure.code == Code::OutOfScope)
            && !self.outcome.warnings.iter().any(|warning| warning == TOUCHED_PROTECTED)
        {
            self.outcome.warnings.push(TOUCHED_PROTECTED.to_owned());
        }
        let TaskRecord { task, outcome, .. } = &record;
        let candidate = &mut self.evolution.candidates[place];
        candidate.verdict = match &failure {
            None => Verdict::Accepted,
            Some(failure) if failure.code == Code::NotBetter => Verdict::Neutral,
            Some(_) => Verdict::Rejected,
        };
        (candidate.fitness, candidate.reason) = (fitness, failure.as_ref().map(|failure| failure.message.clone()));
        (candidate.commit, candidate.files_changed) = (outcome.commit.clone(), outcome.files_changed.clone());
        candidate.hypothesis = self.request.hypothesis.clone().unwrap_or_else(|| policy::hypothesis(&outcome.summary));
        let note = failure
            .is_none()
            .then(|| format!("{} is the best so far, at {}", task.name, figure(fitness.unwrap_or_default())));
        if failure.is_none() {
            (self.evolution.best, self.outcome.commit, self.outcome.check) =
                (fitness, outcome.commit.clone(), outcome.check.clone());
        }
        self.save(note.map(|text| EventKind::Note { text })).await?;
        // An accepted one waits for the end, when it is known whether it lands.
        if failure.is_some() && !record.outcome.status.is_finished() {
            worker::finish(&job, &mut record, failure).await?;
        }
        Ok(())
    }

    /// A commit's figure, and what is wrong with it unless it beats the best so far.
    async fn measure(&self, commit: &Oid) -> Result<(Option<f64>, Option<Failure>)> {
        let rival = self.outcome.commit.as_ref().unwrap_or(&self.outcome.base);
        match self.bench().compare(commit, rival, self.trial(self.evolution.best), Trial::verdict).await {
            Ok((is_better, trial)) => Ok((Some(trial.candidate()), (!is_better).then(|| self.not_better(&trial)))),
            Err(failure) if matches!(failure.code, Code::Unmeasurable | Code::SetupFailed) => Ok((None, Some(failure))),
            Err(failure) => Err(failure),
        }
    }

    fn trial(&self, rivals_value: Option<f64>) -> Trial {
        Trial::new(self.request.lower_is_better, rivals_value.filter(|_| !self.evolution.is_noisy))
    }

    fn not_better(&self, trial: &Trial) -> Failure {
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
            .unwrap_or_else(|| self.outcome.base.clone())
    }

    fn step(&mut self) -> Step {
        self.evolution.elapsed_secs += std::mem::replace(&mut self.saved_at, Instant::now()).elapsed().as_secs_f64();
        Step::plan(&PlanOutcome { evolution: Some(self.evolution.clone()), ..self.outcome.clone() })
    }

    /// The journal is the record, so a lineage that can't be written is only a warning.
    async fn save(&mut self, event: Option<EventKind>) -> Result<()> {
        let (job, evolution) = (self.runner.job.clone(), self.evolution.clone());
        let write = move || {
            let now = humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string();
            let files = Files::open(job.git.repo.root.join(&job.request.subfolder))?;
            files.update_lineage(|lineage| lineage.record(&job.id, &job.request.base, &evolution, &now))
        };
        if self.evolution.baseline.is_some()
            && let Err(failure) =
                tokio::task::spawn_blocking(write).await.or_fail(Code::Crashed, "writing the lineage")?
            && !self.outcome.warnings.contains(&failure.message)
        {
            self.outcome.warnings.push(failure.message);
        }
        let step = event.iter().fold(self.step(), Step::event);
        self.runner.job.store().write(step).await
    }
}
