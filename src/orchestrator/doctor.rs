//! Tries what brant depends on, and says how to mend what doesn't work.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::check_trial::{CheckTrial, Setting};
use super::handle::{Options, Orchestrator};
use crate::model::{Code, Failure, NoticeCode, OrFail, Result, SandboxLevel};
use crate::protocols::text::headline;
use crate::sandbox::{Command, Sandbox};

const COMMAND_TIME: Duration = Duration::from_secs(180);

/// The result of one of [`Orchestrator::diagnose`]'s trials.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was tried, such as `git` or `prefix_cache`.
    pub name: &'static str,
    /// How it went.
    pub status: Health,
    /// What was found.
    pub detail: String,
    /// What to do, unless all is well.
    pub fix: Option<String>,
    /// The settings that were seen to mend it.
    pub settings: Vec<Setting>,
}

/// How a trial went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Health {
    /// It works.
    Ok,
    /// Work will run, but slower or with fewer guarantees.
    Warning,
    /// Work won't run.
    Failed,
}

impl Finding {
    pub(super) fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, status: Health::Ok, detail: detail.into(), fix: None, settings: Vec::new() }
    }

    pub(super) fn warning(name: &'static str, detail: impl Into<String>, fix: &str) -> Self {
        Self { name, status: Health::Warning, detail: detail.into(), fix: Some(fix.to_owned()), settings: Vec::new() }
    }

    pub(super) fn failed(name: &'static str, Failure { message, hint, .. }: Failure) -> Self {
        Self { name, status: Health::Failed, detail: message, fix: Some(hint), settings: Vec::new() }
    }
}

fn check_findings(check: &str, trial: Result<CheckTrial>) -> Vec<Finding> {
    let CheckTrial { failure, missing, settings, mut notices } = match trial {
        Ok(trial) => trial,
        Err(failure) => return vec![Finding::failed("check", failure)],
    };
    let finding = match failure {
        None => Finding::ok("check", format!("`{check}` passes in the sandbox")),
        Some(failure) if missing.is_empty() => Finding::failed("check", failure),
        Some(failure) => {
            let message = format!("in the sandbox `{check}` lacks {}", missing.join(", and "));
            Finding { settings, ..Finding::failed("check", Failure { message, ..failure }) }
        }
    };
    notices.retain(|notice| matches!(notice.code, NoticeCode::NothingShared | NoticeCode::UnreadableFiles));
    let fix = "Correct project.shared or the file's permissions, if the check needs it.";
    std::iter::once(finding)
        .chain(notices.into_iter().map(|notice| Finding::warning("shared", notice.message, fix)))
        .collect()
}

impl Orchestrator {
    /// Tries git, the sandbox, the project's check, the collector and each engine for work in `dir`.
    /// It makes ten short model calls to each engine.
    pub async fn diagnose(&self, dir: &Path) -> Result<Vec<Finding>> {
        let config = self.config();
        let mut findings = Vec::from_iter(
            config.warnings.iter().map(|warning| Finding::warning("settings", warning, "Correct or unset it.")),
        );
        let git = self.try_git(dir).await;
        let sandbox = if git.is_ok() { Some(Box::pin(self.try_sandbox()).await) } else { None };
        findings.push(git.unwrap_or_else(|failure| Finding::failed("git", failure)));
        findings.extend(sandbox.map(|found| found.unwrap_or_else(|failure| Finding::failed("sandbox", failure))));
        let can_run = findings.iter().all(|finding| finding.status != Health::Failed);
        match &config.project.check {
            Some(check) if can_run => {
                findings.extend(check_findings(check, Box::pin(self.try_check(dir, check)).await))
            }
            Some(check) => {
                findings.push(Finding::warning("check", format!("`{check}` was not run"), "Mend the above first."))
            }
            None => findings.push(Finding::warning(
                "check",
                "project.check is not set, so work that names no check lands untested",
                "Run `brant init`, or set it in .brant.toml.",
            )),
        }
        findings.extend(match self.runners().await {
            Ok(None) => None,
            Ok(Some(runners)) if runners.is_empty() => Some(Finding::warning(
                "runners",
                "none is connected, so tasks will wait",
                "Start one with `brant runner`.",
            )),
            Ok(Some(runners)) => Some(Finding::ok("runners", format!("{} connected", runners.len()))),
            Err(failure) => Some(Finding::failed("runners", failure)),
        });
        findings.extend(Box::pin(self.try_collector()).await);
        let own_engine = findings.len();
        for client in self.services.clients()? {
            match client.model().await {
                Ok(model) => Box::pin(self.try_engine(&client, &model, &mut findings)).await,
                Err(failure) => findings.push(Finding::failed("engine", failure)),
            }
        }
        for finding in findings[own_engine..]
            .iter_mut()
            .filter(|finding| config.nats.url.is_some() && finding.status == Health::Failed)
        {
            finding.status = Health::Warning;
            finding.fix =
                finding.fix.take().map(|fix| format!("Nothing, unless this machine is to be a runner. Then: {fix}"));
        }
        Ok(findings)
    }

    async fn try_git(&self, dir: &Path) -> Result<Finding> {
        let version = crate::git::version(dir, self.config()).await?;
        let repo = self.survey(&Options::new(dir)).await?.0.repo;
        Ok(match repo.is_private {
            true => Finding::warning(
                "git",
                format!("git {version}; this folder is no repository"),
                "Run `git init` to get results as branches.",
            ),
            false => Finding::ok("git", format!("git {version}, in {}", repo.root.display())),
        })
    }

    /// Runs a command on an empty project of its own, which costs the same whatever the user's is like.
    async fn try_sandbox(&self) -> Result<Finding> {
        let (host, folder) = (self.host().await?, tempfile::tempdir().or_fail(Code::Io, "a temporary folder")?);
        host.require_free_disk()?;
        let (git, base) = self.survey(&Options::new(folder.path())).await?;
        let trial = async {
            let mut worktree = git.lease().await?;
            worktree.check_out(&base.commit, None, &host).await?;
            let log = git.repo.state.join("log");
            let command = Command::new("touch a && git status", COMMAND_TIME, log);
            let sandbox = Sandbox::start(&host, &worktree.spec(&host)).await?;
            let (output, sandbox) = sandbox.run(&command, &CancellationToken::new()).await?;
            if let Some(sandbox) = sandbox {
                sandbox.stop().await;
            }
            Result::Ok(output)
        };
        let output = trial.await;
        let _ = std::fs::remove_dir_all(&git.repo.state);
        let output = output?;
        if !output.end.is_success() {
            return Err(Failure::new(
                Code::SandboxFailed,
                format!("a command failed inside: {}", headline(&output.text, 200)),
            ));
        }
        Ok(match host.level() {
            SandboxLevel::Namespaces if host.has_overlays() => Finding::ok("sandbox", "namespaces, with overlays"),
            SandboxLevel::Namespaces => {
                Finding::ok("sandbox", "namespaces; build folders are copied, and bubblewrap 0.11 would share them")
            }
            SandboxLevel::Landlock => Finding::warning(
                "sandbox",
                "landlock, which guarantees less than namespaces",
                "Install bubblewrap, allow it user namespaces, and leave sandbox.mode at \"auto\".",
            ),
            SandboxLevel::None => Finding::warning(
                "sandbox",
                "none: the model's commands have all of your rights",
                "Remove sandbox.mode.",
            ),
        })
    }
}
