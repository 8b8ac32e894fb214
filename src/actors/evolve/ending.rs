//! The end of an optimisation: the winner is measured afresh, and lands if its gain holds.

use super::Run;
use crate::actors::{apply, worker};
use crate::model::{Code, EventKind, Failure, Result, Status, Verdict};
use crate::policy::evolve::trial::Trial;
use crate::store::Step;
use crate::telemetry::spans;

impl Run {
    pub(super) async fn land(&mut self) -> Result<()> {
        let (job, base) = (self.runner.job.clone(), self.outcome.base.clone());
        while let Some(commit) = self.outcome.commit.clone().filter(|_| self.evolution.interval.is_none()) {
            self.confirm(&commit).await?;
        }
        let Some(commit) = self.outcome.commit.clone() else {
            return Err(match self.evolution.candidates.is_empty() {
                true => {
                    Failure::new(Code::NotBetter, "the baseline meets the target already").hint("Set a harder target.")
                }
                false => Failure::new(Code::NotBetter, "no candidate was measurably better than the baseline"),
            });
        };
        let (branch, tip) = (job.request.branch.clone(), commit.clone());
        job.git.run("land", async move |repo| repo.make_branch(&branch, &tip).await).await?;
        self.outcome.branch = Some(job.request.branch.clone());
        self.save(Some(EventKind::Landed { branch: job.request.branch.clone(), commit: commit.clone() })).await?;
        if job.request.apply {
            apply(job.store(), &job.git, base, commit).await?;
            self.outcome.applied = true;
        }
        Ok(())
    }

    /// The figure that made it the winner is flattered by that very choice. If its gain doesn't hold, the one before it is next.
    async fn confirm(&mut self, commit: &crate::model::Oid) -> Result<()> {
        self.runner.note("measuring the winner afresh".into()).await?;
        let (holds, trial) = self
            .bench()
            .compare(commit, &self.outcome.base, self.trial(self.evolution.baseline), Trial::confirmation)
            .await?;
        self.evolution.baseline = Some(trial.rival());
        if holds {
            (self.evolution.best, self.evolution.interval) = (Some(trial.candidate()), Some(trial.interval()));
            return self.save(None).await;
        }
        let reason = self.not_better(&trial).at("measured afresh").message;
        if let Some(winner) =
            self.evolution.candidates.iter_mut().rfind(|candidate| candidate.verdict == Verdict::Accepted)
        {
            (winner.verdict, winner.reason) = (Verdict::Neutral, Some(reason));
        }
        let runner_up = self.evolution.accepted().next_back().cloned();
        self.evolution.best = runner_up.as_ref().map_or(self.evolution.baseline, |runner_up| runner_up.fitness);
        self.outcome.check = match &runner_up {
            Some(runner_up) => self.runner.job.store().task(&runner_up.id).await?.outcome.check,
            None => None,
        };
        self.outcome.commit = runner_up.and_then(|runner_up| runner_up.commit);
        self.save(None).await
    }

    /// Ends the tasks that were still open, and then the run.
    pub(super) async fn finish(mut self, failure: Option<Failure>) -> Result<()> {
        let job = self.runner.job.clone();
        let winner = self.evolution.accepted().next_back().filter(|_| self.outcome.branch.is_some());
        let landed = self.evolution.ancestry(winner.map(|winner| &winner.id));
        for candidate in &self.evolution.candidates {
            let mut record = job.store().task(&candidate.id).await?;
            let end = match candidate.verdict {
                _ if landed.contains(&candidate) => {
                    (record.outcome.branch, record.outcome.applied) =
                        (self.outcome.branch.clone(), self.outcome.applied);
                    None
                }
                Verdict::Accepted if winner.is_some() => {
                    Some(Failure::new(Code::NotBetter, "it was a gain, and another line of candidates did better"))
                }
                _ if record.outcome.status.is_finished() => continue,
                Verdict::Neutral | Verdict::Rejected => {
                    Some(Failure::new(Code::NotBetter, candidate.reason.clone().unwrap_or_default()))
                }
                Verdict::Accepted | Verdict::Pending => Some(Failure::cancelled()),
            };
            worker::finish(&job, &mut record, end).await?;
        }
        failure.iter().for_each(|failure| spans::record_failure(&tracing::Span::current(), failure));
        // Only the lineage's warning can come of this, and the last write should carry it.
        self.save(None).await?;
        self.outcome.status = failure.as_ref().map_or(Status::Completed, |failure| Status::after(failure.code));
        self.outcome.error = failure;
        let finished = EventKind::Finished { status: self.outcome.status, error: self.outcome.error.clone() };
        job.store().write(Step::event(self.step(), &finished)).await
    }
}
