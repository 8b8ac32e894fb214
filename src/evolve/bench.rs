//! Measures commits, each in a clean checkout and a sandbox of its own, while brant runs nothing else.

use std::time::Duration;

use crate::job::Executor;
use crate::job::unless_cancelled;
use crate::model::{Build, Code, Evolve, Failure, Oid, Result};
use crate::policy::evolve::trial::Trial;
use crate::protocols::figure::Metric;
use crate::sandbox::{Command, End, Sandbox};
use crate::store::Lock;
use crate::telemetry::spans;
use crate::worktree::Worktree;

const BASELINE_RUNS: usize = 3;

pub struct Bench<'a> {
    pub executor: &'a Executor,
    pub request: &'a Evolve,
}

/// A commit that is ready to be run. It keeps its build from one run to the next.
struct Subject {
    sandbox: Option<Sandbox>,
    worktree: Worktree,
}

impl Bench<'_> {
    pub async fn baseline(&self, commit: &Oid) -> Result<Vec<f64>> {
        spans::within(spans::measure(), async {
            let (mut subject, _quiet, mut values) = (self.prepare(commit).await?, self.quiet().await?, Vec::new());
            for _ in 0..BASELINE_RUNS {
                values.push(self.run(&mut subject).await?);
            }
            subject.stop().await;
            Ok(values)
        })
        .await
    }

    /// Runs the two in turn until `decide` can tell whether the candidate is better.
    pub async fn compare(
        &self,
        candidate: &Oid,
        rival: &Oid,
        mut trial: Trial,
        decide: fn(&Trial) -> Option<bool>,
    ) -> Result<(bool, Trial)> {
        spans::within(spans::measure(), async {
            let (mut own, mut other) = tokio::try_join!(self.prepare(candidate), self.prepare(rival))?;
            let _quiet = self.quiet().await?;
            let is_better = loop {
                if let Some(is_better) = decide(&trial) {
                    break is_better;
                }
                // They take turns to go first, since whatever ran last has warmed the caches.
                let pair = if trial.pairs.len().is_multiple_of(2) {
                    (self.run(&mut own).await?, self.run_rival(&mut other).await?)
                } else {
                    let rivals = self.run_rival(&mut other).await?;
                    (self.run(&mut own).await?, rivals)
                };
                trial.pairs.push(pair);
            };
            tokio::join!(own.stop(), other.stop());
            Ok((is_better, trial))
        })
        .await
    }

    /// It has worked before, so its failure is no verdict on the candidate.
    async fn run_rival(&self, rival: &mut Subject) -> Result<f64> {
        let mut tries_left = 2;
        loop {
            match self.run(rival).await {
                Err(failure) if failure.code == Code::Unmeasurable && tries_left == 0 => {
                    return Err(Failure {
                        code: Code::CommandFailed,
                        ..failure.at("code that was measured before keeps failing")
                    });
                }
                Err(failure) if failure.code == Code::Unmeasurable => tries_left -= 1,
                result => return result,
            }
        }
    }

    async fn quiet(&self) -> Result<[Lock; 2]> {
        spans::within(
            spans::wait("quiet"),
            unless_cancelled(&self.executor.cancel, self.executor.job.store().pause_commands()),
        )
        .await
    }

    async fn prepare(&self, commit: &Oid) -> Result<Subject> {
        let (job, executor) = (&self.executor.job, &self.executor);
        let worktree = executor.check_out_for(commit, executor.view_for(Build::Clean)).await?;
        let spec = executor.spec(&worktree)?;
        Ok(Subject { sandbox: Some(Sandbox::start(&job.host, &spec).await?), worktree })
    }

    async fn run(&self, subject: &mut Subject) -> Result<f64> {
        let (Evolve { test_command, metric, metric_regex, .. }, job) = (self.request, &self.executor.job);
        let timeout = Duration::from_secs(job.config().project.check_timeout_secs);
        let command = Command::new(test_command, timeout, self.executor.new_log("measure")?);
        let unmeasured = |why: String| {
            Failure::new(Code::Unmeasurable, format!("`{test_command}` gave no figure: {why}"))
                .hint(format!("It runs at the repository's root, and its output is in {}.", command.log.display()))
        };
        let sandbox = subject.sandbox.take().ok_or_else(|| unmeasured("it ended its own sandbox".into()))?;
        let (output, sandbox) = sandbox.run(&command, &self.executor.cancel).await?;
        subject.sandbox = sandbox;
        match output.end {
            End::Cancelled => Err(Failure::cancelled()),
            End::Exited(0) => Metric::new(metric, metric_regex.as_deref())?.read(&output.text).map_err(unmeasured),
            _ => job
                .host
                .require_free_disk()
                .and(Err(unmeasured(self.executor.digest(&output, &subject.worktree.tree())))),
        }
    }
}

impl Subject {
    async fn stop(self) {
        if let Some(sandbox) = self.sandbox {
            sandbox.stop().await;
        }
    }
}
