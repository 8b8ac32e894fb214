//! Checks. Each runs on a clean checkout of one commit in a sandbox of its own, so nothing that a worker left behind
//! can sway it, and nothing that it writes can land.

use std::path::PathBuf;

use futures_util::future::try_join_all;

use super::executor::Executor;
use crate::model::{Build, CheckResult, Code, EventKind, Failure, Notice, NoticeCode, Oid, Result};
use crate::policy::condense::{cause_in, tests_passed};
use crate::policy::lifecycle::Proof;
use crate::protocols::attributes;
use crate::protocols::text::{headline, printable, some_of};
use crate::sandbox::Output;
use crate::telemetry::spans;
use crate::toolchain::{self, native, node};
use crate::worktree::{Layer, View, Worktree};

impl Executor {
    /// Runs each of the commands once, unless it has passed on this tree already. The first goes ahead of the rest.
    /// Gives the first that fails in place of the proof. A warm `build` is allowed, and not required.
    pub async fn prove(&self, commit: &Oid, commands: &[&String], build: Build) -> Result<Result<Proof, CheckResult>> {
        const AT_ONCE: usize = 8;
        let tree = self.job.git.repo.tree_of(commit).await?;
        let mut seen = std::collections::HashSet::new();
        let commands: Vec<_> = commands.iter().filter(|command| seen.insert(**command)).collect();
        let (first, rest) = commands.split_at(commands.len().min(1));
        let mut checks = Vec::new();
        for batch in std::iter::once(first).chain(rest.chunks(AT_ONCE)) {
            let verdicts: Vec<_> = batch.iter().map(|command| self.verdict(command, commit, &tree, build)).collect();
            checks.extend(try_join_all(verdicts).await?);
            if checks.iter().any(|check| !check.passed) {
                break;
            }
        }
        Ok(Proof::new(commit.clone(), &tree, checks))
    }

    async fn verdict(&self, command: &str, commit: &Oid, tree: &Oid, build: Build) -> Result<CheckResult> {
        let must_be_clean = self.view_for(build) == View::Check(Build::Clean);
        let is_enough = |known: &CheckResult| known.passed && (known.build == Some(Build::Clean) || !must_be_clean);
        if let Some(known) = self.job.store().latest_verdict(&self.job.id, tree, command).await?.filter(is_enough) {
            return Ok(known);
        }
        match self.check(command, commit, build).await {
            // Manifests that work alone can fail together.
            Err(failure) if failure.code == Code::SetupFailed => Ok(CheckResult {
                command: command.to_owned(),
                passed: false,
                tree: tree.clone(),
                digest: Some(failure.message),
                log: self.logs(),
                build: None,
            }),
            check => check,
        }
    }

    /// What a check sees of the shared folders.
    pub fn view_for(&self, build: Build) -> View {
        match self.job.config().project.clean_check {
            false => View::Everything,
            true if self.job.distrusts_builds() => View::Check(Build::Clean),
            true => View::Check(build),
        }
    }

    pub async fn check(&self, command: &str, commit: &Oid, build: Build) -> Result<CheckResult> {
        let span = spans::check();
        self.job.trace_content(&span, attributes::CHECK_COMMAND, || command.to_owned());
        let check = spans::within(span.clone(), Box::pin(self.run_check(command, commit, build))).await?;
        if !check.passed {
            spans::record_failure(&span, &check_failure(&check));
            self.job.trace_content(&span, attributes::CHECK_DIGEST, || check.digest.clone().unwrap_or_default());
        }
        Ok(check)
    }

    async fn run_check(&self, command: &str, commit: &Oid, build: Build) -> Result<CheckResult> {
        let layer = self.layer_for(commit).await?;
        let _turn = self.job.command_turn(&self.cancel).await?;
        let log = self.new_log("check")?;
        self.record(EventKind::CheckStarted { command: command.to_owned(), log: log.clone() }).await?;
        let view = self.view_for(build);
        let run = async |rebuild: Option<&String>| {
            let text = rebuild.map_or(command.to_owned(), |rebuild| format!("{rebuild} || exit\n{command}"));
            self.run_on_checkout(&text, commit, view, log.clone()).await
        };
        // A build that the check may not need is tried only once the check has failed without it.
        let rebuild = layer.filter(|_| view != View::Everything).and_then(|layer| self.rebuild_for(command, &layer));
        let is_needed = self.job.needs_rebuild.get(command).map(|known| *known);
        let mut rebuilt = rebuild.as_ref().filter(|_| is_needed == Some(true));
        let (mut worktree, mut output) = run(rebuilt).await?;
        if !output.end.is_success() && rebuild.is_some() && is_needed.is_none() {
            drop(worktree);
            rebuilt = rebuild.as_ref();
            (worktree, output) = run(rebuilt).await?;
        }
        let check = CheckResult {
            command: command.to_owned(),
            passed: output.end.is_success(),
            tree: self.job.git.repo.tree_of(commit).await?,
            digest: (!output.end.is_success()).then(|| self.digest(&output, &worktree.tree())),
            log: output.log.unwrap_or_default(),
            build: Some(worktree.build()),
        };
        if check.passed && !check.is_warm() {
            self.job.needs_rebuild.insert(command.to_owned(), rebuilt.is_some());
        }
        if let Some(rebuild) = rebuilt {
            let message = format!("`{command}` needs build output, so `{}` ran before it", headline(rebuild, 60));
            self.job.warn(Notice::new(NoticeCode::BuildAdded, message)).await?;
        }
        self.record_verdict(&check).await.map(|()| check)
    }

    async fn record_verdict(&self, check: &CheckResult) -> Result<()> {
        let command = &check.command;
        let Some(contrary) = self.job.store().record_verdict(&self.id, check.clone()).await? else { return Ok(()) };
        if contrary.is_warm() == check.is_warm() {
            let message = format!("the check `{command}` is flaky: it has both failed and passed on the same tree");
            return self.warn(NoticeCode::FlakyCheck, message).await;
        }
        self.job.distrust_builds();
        let message = format!("`{command}` gave another result on cached build output, so later checks ran without it");
        self.job.warn(Notice::new(NoticeCode::StaleBuild, message)).await
    }

    /// The command that makes the output which the user's own run of `check` may have used.
    fn rebuild_for(&self, check: &str, layer: &Layer) -> Option<String> {
        let checkout = &self.job.git.repo.root;
        let native = layer.build_folders().find_map(|folder| native::rebuild_command(checkout, folder, check));
        let has_output = layer.imported_output().chain(layer.build_folders()).next().is_some();
        native.or_else(|| node::build_command(checkout, check).filter(|_| has_output))
    }

    async fn run_on_checkout(&self, text: &str, commit: &Oid, view: View, log: PathBuf) -> Result<(Worktree, Output)> {
        let worktree = self.check_out_for(commit, view).await?;
        let output = self.run_once(self.command(text, log), self.spec(&worktree)?).await?;
        Ok((worktree, output))
    }

    /// A checkout in which nothing that setup made of other sources stands in for those of `commit`.
    pub async fn check_out_for(&self, commit: &Oid, view: View) -> Result<Worktree> {
        let (layer, tree) = (self.layer_for(commit).await?, self.job.git.repo.tree_of(commit).await?);
        let outdated = layer.as_ref().map(|layer| layer.outdated_for(&tree).to_vec()).unwrap_or_default();
        let repeated =
            self.job.config().project.setup.as_ref().filter(|_| !outdated.is_empty() && view != View::Everything);
        let Some(setup) = repeated else { return self.check_out(commit, layer, view).await };
        let may_be_packages = outdated.iter().any(|path| !toolchain::is_named_as_output(path.as_ref()));
        let advice = if may_be_packages { "; name in project.shared what only holds dependencies" } else { "" };
        let message =
            format!("setup makes {} from the sources, so it ran again before each check{advice}", some_of(&outdated));
        self.job.warn(Notice::new(NoticeCode::BuildAdded, message)).await?;
        let worktree = self.check_out(commit, layer, View::Repeat).await?;
        self.run_setup(setup, &worktree).await.map(|()| worktree)
    }
}

/// A warning if the check passes fewer tests than it did, to judge by its logs.
pub fn fewer_tests(before: &CheckResult, after: &CheckResult) -> Option<Notice> {
    let passed = |check: &CheckResult| {
        std::fs::read(&check.log).ok().map(|log| tests_passed(&printable(&String::from_utf8_lossy(&log))))
    };
    let (before, now) = (passed(before)??, passed(after)?.unwrap_or(0));
    let command = headline(&after.command, 80);
    let message = format!("`{command}` passed {before} tests before the work, and passes {now} after it");
    (now < before).then(|| Notice::new(NoticeCode::FewerTests, message))
}

pub fn check_failure(check: &CheckResult) -> Failure {
    let cause = headline(cause_in(check.digest.as_deref().unwrap_or_default()), 200);
    Failure::new(Code::CheckFailed, format!("the check `{}` failed: {cause}", headline(&check.command, 200)))
        .hint(format!("The log is {}. The work is kept: `brant diff` shows it.", check.log.display()))
}
