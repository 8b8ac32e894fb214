//! The end of an optimisation: the winner is measured afresh, and lands if its gain holds.

use std::sync::Arc;

use super::run::Run;
use crate::actors::root::Root;
use crate::job::{Job, check_failure};
use crate::landing::{abandon_plan, apply_plan, land};
use crate::model::{Build, Code, Evolve, Failure, Result, Verdict};
use crate::policy::evolve::trial::Trial;
use crate::policy::lifecycle::{Command, Landing, PlanTransition, Refusal};
use crate::telemetry::spans;

/// Runs an optimisation until the journal holds its result.
pub async fn run(root: Root, job: Arc<Job>, request: Evolve) -> Result<()> {
    let optimised = async {
        let mut run = Run::open(root, &job, request).await?;
        let landed = async {
            run.evolve().await?;
            run.land().await
        };
        let landed = landed.await;
        run.end_candidates().await?;
        run.save().await.and(landed)?;
        run.step(PlanTransition::Complete).await
    };
    let Err(failure) = Box::pin(optimised).await else { return Ok(()) };
    spans::record_failure(&tracing::Span::current(), &failure);
    abandon_plan(&job, failure).await
}

impl Run {
    async fn land(&mut self) -> Result<()> {
        let job = self.executor.job.clone();
        while self.best.0 != *self.base() && self.evolution.interval.is_none() {
            self.confirm().await?;
        }
        let Some(winner) = self.evolution.accepted().next_back() else {
            return Err(match self.evolution.candidates.is_empty() {
                true => {
                    Failure::new(Code::NotBetter, "the baseline meets the target already").hint("Set a harder target.")
                }
                false => Failure::new(Code::NotBetter, "no candidate was measurably better than the baseline"),
            });
        };
        let proven = self.executor.prove(&self.best.0, &Vec::from_iter(&self.request.check), Build::Clean).await?;
        let proof = proven.map_err(|check| check_failure(&check))?;
        if self.plan.branch().is_none() {
            let (mut tasks, mut judged) = (Vec::new(), Vec::new());
            for candidate in self.evolution.ancestry(Some(&winner.id)) {
                let task = self.revive(&candidate.id).await?;
                tasks.extend(task.progress().change().map(|(base, commit)| (candidate.id.clone(), base, commit)));
                judged.push(task.version());
            }
            let check = proof.result_of(self.request.check.as_ref()).cloned();
            let landing = Landing {
                branch: job.request.branch.clone(),
                tip: self.best.0.clone(),
                check,
                tasks,
                unchanged: Vec::new(),
                seats: Vec::new(),
            };
            self.plan = land(&job, &self.plan, landing, judged, proof.clone()).await?.map_err(Refusal::failure)?;
        }
        self.step(PlanTransition::Confirm(proof)).await?;
        if job.request.apply {
            apply_plan(job.store(), &job.git, &job.id).await?;
        }
        Ok(())
    }

    /// The figure that made it the winner is flattered by that very choice. If its gain doesn't hold, the one before it is next.
    async fn confirm(&mut self) -> Result<()> {
        self.executor.note("measuring the winner afresh".into()).await?;
        let trial = self.trial(self.evolution.baseline);
        let (holds, trial) = self.bench().compare(&self.best.0, self.base(), trial, Trial::confirmation).await?;
        self.evolution.baseline = Some(trial.rival());
        if holds {
            self.evolution.best = Some(trial.candidate());
            self.evolution.interval = Some(trial.interval());
            return self.save().await;
        }
        let reason = self.not_better(&trial).at("measured afresh").message;
        if let Some(winner) =
            self.evolution.candidates.iter_mut().rfind(|candidate| candidate.verdict == Verdict::Accepted)
        {
            winner.verdict = Verdict::Neutral;
            winner.reason = Some(reason);
        }
        let runner_up = self.evolution.accepted().next_back().cloned();
        self.evolution.best = runner_up.as_ref().map_or(self.evolution.baseline, |runner_up| runner_up.fitness);
        self.best.1 = match &runner_up {
            Some(runner_up) => self.executor.job.store().task(&runner_up.id).await?.progress().check.clone(),
            None => None,
        };
        self.best.0 = runner_up.and_then(|runner_up| runner_up.commit).unwrap_or_else(|| self.base().clone());
        self.save().await
    }

    /// Those that have landed or ended refuse this.
    async fn end_candidates(&self) -> Result<()> {
        for candidate in &self.evolution.candidates {
            let why = match candidate.verdict {
                Verdict::Accepted if self.plan.branch().is_some() => {
                    Failure::new(Code::NotBetter, "it was a gain, and another line of candidates did better")
                }
                Verdict::Neutral | Verdict::Rejected => {
                    Failure::new(Code::NotBetter, candidate.reason.clone().unwrap_or_default())
                }
                Verdict::Accepted | Verdict::Pending => Failure::cancelled(),
            };
            let _has_ended = self.executor.job.store().command(&candidate.id, Command::Stop(why)).await?;
        }
        Ok(())
    }
}
