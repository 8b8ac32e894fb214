//! Checks and the setup command. Each runs on a clean checkout of one commit in a sandbox of its
//! own, so nothing that a worker left behind can sway it, and nothing that it writes can land.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio_util::sync::CancellationToken;

use super::context::{Job, unless_cancelled};
use crate::actors::git::Checkout;
use crate::model::{CheckResult, Code, EventKind, Failure, Id, Notice, NoticeCode, Oid, OrFail, Result};
use crate::policy::condense::condense;
use crate::policy::lifecycle::Proof;
use crate::protocols::text::headline;
use crate::sandbox::{Command, End, Output, Sandbox};
use crate::telemetry::spans;
use crate::worktree::{Layer, Layers, Worktree};

/// A task or plan on whose behalf commands run.
#[derive(Clone)]
pub struct Executor {
    pub job: Arc<Job>,
    pub id: Id,
    pub cancel: CancellationToken,
}

enum Purpose {
    /// With its log, which is named ahead so that it can be followed.
    Check(PathBuf),
    Setup,
}

impl Executor {
    pub fn of(job: &Arc<Job>) -> Self {
        Self { job: job.clone(), id: job.id.clone(), cancel: job.stop.clone() }
    }

    /// Runs each of the commands once, unless it has passed on this tree already. The first goes ahead of the rest.
    /// Gives the first that fails in place of the proof.
    pub async fn prove(&self, commit: &Oid, commands: &[&String]) -> Result<Result<Proof, CheckResult>> {
        const AT_ONCE: usize = 8;
        let tree = self.job.git.repo.tree_of(commit).await?;
        let mut seen = std::collections::HashSet::new();
        let commands: Vec<_> = commands.iter().filter(|command| seen.insert(**command)).collect();
        let (first, rest) = commands.split_at(commands.len().min(1));
        let mut checks = Vec::new();
        for batch in std::iter::once(first).chain(rest.chunks(AT_ONCE)) {
            let verdicts: Vec<_> = batch.iter().map(|command| self.verdict(command, commit, &tree)).collect();
            checks.extend(try_join_all(verdicts).await?);
            if checks.iter().any(|check| !check.passed) {
                break;
            }
        }
        Ok(Proof::new(commit.clone(), &tree, checks))
    }

    async fn verdict(&self, command: &str, commit: &Oid, tree: &Oid) -> Result<CheckResult> {
        if let Some(known) =
            self.job.store().latest_verdict(&self.job.id, tree, command).await?.filter(|known| known.passed)
        {
            return Ok(known);
        }
        match self.check(command, commit).await {
            // Manifests that work alone can fail together.
            Err(failure) if failure.code == Code::SetupFailed => Ok(CheckResult {
                command: command.to_owned(),
                passed: false,
                tree: tree.clone(),
                digest: Some(failure.message),
                log: self.logs(),
            }),
            check => check,
        }
    }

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
        if self.job.store().record_verdict(&self.id, check.clone()).await? {
            let message = format!("the check `{command}` is flaky: it has both failed and passed on the same tree");
            self.warn(NoticeCode::FlakyCheck, message).await?;
        }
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
        let checkout = Checkout { files: commit.clone(), head: commit.clone(), layer, host: self.job.host.clone() };
        self.job.git.check_out(self.job.git.lease().await?, checkout).await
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
        let output = ended(output)?;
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
        let number = fastrand::u32(..1 << 28);
        Ok(self.logs().join(format!("{name}-{number}.log")))
    }

    pub async fn record(&self, event: EventKind) -> Result<()> {
        self.job.store().record(&self.id, event).await
    }

    pub async fn note(&self, text: String) -> Result<()> {
        self.record(EventKind::Note { text }).await
    }

    pub async fn warn(&self, code: NoticeCode, message: impl Into<String>) -> Result<()> {
        self.job.store().warn(&self.id, [Notice::new(code, message)]).await
    }

    /// Gives this task a log of another's, since a worker can read only its own.
    pub async fn copy_log(&self, name: &str, log: &Path) -> Option<PathBuf> {
        let copy = self.new_log(name).ok()?;
        (std::fs::hard_link(log, &copy).is_ok() || tokio::fs::copy(log, &copy).await.is_ok()).then_some(copy)
    }
}

/// Puts a command's exit code on the current span. One that was cancelled has no result.
pub fn ended(output: Output) -> Result<Output> {
    match output.end {
        End::Cancelled => return Err(Failure::cancelled()),
        End::Exited(code) => spans::record_exit(code),
        _ => {}
    }
    Ok(output)
}

pub fn check_failure(check: &CheckResult) -> Failure {
    let cause = headline(check.digest.as_deref().unwrap_or_default(), 200);
    Failure::new(Code::CheckFailed, format!("the check `{}` failed: {cause}", headline(&check.command, 200)))
        .hint(format!("The log is {}. The work is kept: `brant diff` shows it.", check.log.display()))
}
