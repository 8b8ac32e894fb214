//! Checks and the setup command. Each runs on a clean checkout of one commit in a sandbox of its
//! own, so nothing that a worker left behind can sway it, and nothing that it writes can land.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::JobContext;
use super::job::unless_cancelled;
use crate::model::{CheckResult, Code, EventKind, Failure, Id, Oid, OrFail, Result, random_hex};
use crate::policy::condense::condense;
use crate::protocols::text::headline;
use crate::sandbox::{Command, End, Output, Sandbox};
use crate::store::Step;
use crate::telemetry::spans;
use crate::worktree::{Layer, Layers, Worktree};

/// A task or plan on whose behalf commands run.
#[derive(Clone)]
pub struct Runner {
    pub job: Arc<JobContext>,
    pub id: Id,
    pub cancel: CancellationToken,
}

enum Purpose {
    /// With its log, which is named ahead so that it can be followed.
    Check(PathBuf),
    Setup,
}

impl Runner {
    pub async fn check(&self, command: &str, commit: &Oid) -> Result<CheckResult> {
        let span = spans::check();
        self.job.trace_content(&span, "brant.check.command", || command.to_owned());
        let check = spans::within(span.clone(), self.run_check(command, commit)).await?;
        if !check.passed {
            spans::record_failure(&span, &check_failure(&check));
            self.job.trace_content(&span, "brant.check.digest", || check.digest.clone().unwrap_or_default());
        }
        Ok(check)
    }

    async fn run_check(&self, command: &str, commit: &Oid) -> Result<CheckResult> {
        let layer = self.layer_for(commit).await?;
        let _turn = self.job.command_turn(&self.cancel).await?;
        let log = self.new_log("check")?;
        self.record(EventKind::CheckStarted { command: command.to_owned(), log: log.clone() }).await?;
        let (worktree, output) = self.run_clean(command, commit, layer, Purpose::Check(log)).await?;
        let check = CheckResult {
            command: command.to_owned(),
            passed: output.end.is_success(),
            tree: self.job.git.repo.tree_of(commit).await?,
            digest: (!output.end.is_success()).then(|| self.digest(&output, &worktree.tree())),
            log: output.log.unwrap_or_default(),
        };
        self.record(EventKind::CheckFinished { check: check.clone() }).await?;
        Ok(check)
    }

    /// The dependency and build folders for `commit`, after the setup command if there is one.
    pub async fn layer_for(&self, commit: &Oid) -> Result<Option<Arc<Layer>>> {
        let layers = Layers(self.job.git.repo.clone());
        let seed = async || {
            let make = || spans::within(spans::git("seed"), layers.seed(&self.job.config().project.shared));
            unless_cancelled(&self.cancel, self.job.seed.get_or_try_init(make)).await.cloned()
        };
        let Some(command) = &self.job.config().project.setup else { return seed().await };
        let name = layers.setup_name(command, commit, &self.job.host).await?;
        if let Some(layer) = layers.find(&name) {
            return Ok(Some(layer));
        }
        let _only_one = unless_cancelled(&self.cancel, async { Ok(self.job.setup_turn.lock().await) }).await?;
        if let Some(layer) = layers.find(&name) {
            return Ok(Some(layer));
        }
        let setup = async {
            let (seed, _turn) = (seed().await?, self.job.command_turn(&self.cancel).await?);
            self.note(format!("setup: {command}")).await?;
            let (worktree, output) = self.run_clean(command, commit, seed, Purpose::Setup).await?;
            if !output.end.is_success() {
                let failure = Failure::new(
                    Code::SetupFailed,
                    format!("the setup command `{command}` failed:\n{}", self.digest(&output, &worktree.tree())),
                );
                let fix = match self.setup_has_network() {
                    true => "Correct the manifest or project.setup.",
                    false => "It had no network, which nats.setup_network = true on the runner would give it.",
                };
                return Err(failure.hint(format!("{fix} The log is {}.", output.log.unwrap_or_default().display())));
            }
            layers.keep_setup(&name, &worktree, commit, &self.job.host).await.map(Some)
        };
        spans::within(spans::setup(), setup).await
    }

    /// On a runner the command comes in a message, and no message may open the sandbox.
    fn setup_has_network(&self) -> bool {
        let config = self.job.config();
        !self.job.is_on_runner() || config.nats.setup_network || config.sandbox.network
    }

    pub async fn clean_checkout(&self, commit: &Oid, layer: Option<Arc<Layer>>) -> Result<Worktree> {
        let (host, commit) = (self.job.host.clone(), commit.clone());
        let checkout = self.job.git.run("checkout", async move |repo| {
            let mut worktree = Worktree::lease(&repo).await?;
            worktree.check_out(&commit, layer, &host).await.map(|()| worktree)
        });
        checkout.await
    }

    async fn run_clean(
        &self,
        text: &str,
        commit: &Oid,
        layer: Option<Arc<Layer>>,
        purpose: Purpose,
    ) -> Result<(Worktree, Output)> {
        let worktree = self.clean_checkout(commit, layer).await?;
        let (mut spec, config) = (worktree.spec(&self.job.host), self.job.config());
        let log = match purpose {
            Purpose::Check(log) => {
                spec.network = config.sandbox.network;
                log
            }
            Purpose::Setup => {
                (spec.network, spec.own_caches) = (self.setup_has_network(), true);
                self.new_log("setup")?
            }
        };
        let command = Command {
            text: text.to_owned(),
            timeout: Duration::from_secs(config.project.check_timeout_secs),
            log,
            log_after: 0,
        };
        let (output, sandbox) = Sandbox::start(&self.job.host, &spec).await?.run(&command, &self.cancel).await?;
        if let Some(sandbox) = sandbox {
            sandbox.stop().await;
        }
        if output.end == End::Cancelled {
            return Err(Failure::cancelled());
        }
        if let End::Exited(code) = output.end {
            spans::record_exit(code);
        }
        // A full disk is no verdict on the work.
        if !output.end.is_success() {
            self.job.host.require_free_disk()?;
        }
        Ok((worktree, output))
    }

    /// A failed command's output in short, ending with how it ended.
    pub fn digest(&self, output: &Output, tree: &Path) -> String {
        let (root, end) = (self.job.host.visible_root(tree, &self.job.git.repo.root), format!("[{}]", output.end));
        let digest = condense(
            &output.text,
            &root.to_string_lossy(),
            self.job.config().project.digest_bytes.saturating_sub(end.len() + 1),
        );
        format!("{digest}\n{end}").trim_start().to_owned()
    }

    pub fn logs(&self) -> PathBuf {
        self.job.store().logs(&self.id)
    }

    pub fn new_log(&self, name: &str) -> Result<PathBuf> {
        std::fs::create_dir_all(self.logs()).or_fail(Code::Io, self.logs().display())?;
        // Digits only, so that two runs of a command can be seen to be alike.
        let number = u64::from_str_radix(&random_hex(7), 16).unwrap_or_default();
        Ok(self.logs().join(format!("{name}-{number}.log")))
    }

    pub async fn record(&self, event: EventKind) -> Result<()> {
        self.job.store().write(Step::of(&self.id).event(&event)).await
    }

    pub async fn note(&self, text: String) -> Result<()> {
        self.record(EventKind::Note { text }).await
    }
}

pub fn check_failure(check: &CheckResult) -> Failure {
    let cause = headline(check.digest.as_deref().unwrap_or_default(), 200);
    Failure::new(Code::CheckFailed, format!("the check `{}` failed: {cause}", headline(&check.command, 200)))
        .hint(format!("The log is {}. The work is kept: `brant diff` shows it.", check.log.display()))
}
