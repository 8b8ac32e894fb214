//! Runs the project's check as work would, and finds by trial what the sandbox keeps from it.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::clues::{Clues, Grant};
use super::handle::{Options, Orchestrator};
use crate::config::Config;
use crate::model::{Code, Failure, Notice, Result, Task, Work};
use crate::protocols::text::{from_bytes, head_and_tail};
use crate::toolchain;
use crate::worktree::{ignored_paths, shared_globs};

/// Each grant may bring the check to the next thing that it lacks.
const ROUNDS: usize = 4;
const SHOWN_BYTES: usize = 1200;
const LOG_BYTES: usize = 256 << 10;

/// What [`Orchestrator::try_check`] found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CheckTrial {
    /// How the check failed with the settings as they are, if it did.
    pub failure: Option<Failure>,
    /// What it lacked in the sandbox.
    pub missing: Vec<String>,
    /// The check passed with these. Without any, the failure's hint says what to try.
    pub settings: Vec<Setting>,
    /// The warnings that work would get.
    pub notices: Vec<Notice>,
}

/// A setting that mends a check.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// Such as `sandbox.read`.
    pub key: &'static str,
    /// Its whole new value.
    pub value: Value,
    /// It gives a model's commands something that may be secret, so only the user should set it.
    pub needs_consent: bool,
}

impl std::fmt::Display for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} = {}", self.key, toml::Value::try_from(&self.value).map_err(|_| std::fmt::Error)?)
    }
}

/// One run of the check.
pub(super) struct Run {
    pub failure: Option<Failure>,
    pub output: String,
    notices: Vec<Notice>,
}

impl Orchestrator {
    /// Runs `check` on the files in `dir` as it would run on finished work. If it fails, it runs again with what its
    /// output asks for: paths, variables and ignored files, or else the network. It never has both, and no model is used.
    pub async fn try_check(&self, dir: &Path, check: &str) -> Result<CheckTrial> {
        self.require_ignored_packages(dir).await?;
        let first = self.run_with(&Options::new(dir), check, &BTreeSet::new()).await?;
        let mut trial =
            CheckTrial { failure: first.failure, missing: Vec::new(), settings: Vec::new(), notices: first.notices };
        let Some(failure) = &mut trial.failure else { return Ok(trial) };
        let (host, repo, config) = (self.host().await?, self.git(dir).await?.repo, self.config());
        let shared = shared_globs(&config.project.shared)?;
        let (given, unshared): (Vec<_>, Vec<_>) =
            ignored_paths(&repo).await?.into_iter().partition(|path| shared.matches(path));
        let has_dependencies = given.iter().any(|path| toolchain::holds_packages(&repo.root.join(path)));
        let clues_in = |output: &str| Clues {
            text: format!("{check}\n{output}"),
            checkout: &repo.root,
            unshared: &unshared,
            has_dependencies,
            config,
            host: &host,
        };
        let clues = clues_in(&first.output);
        let mut grants = self.find_offline_grants(dir, check, &first.output, clues_in).await?;
        let network = BTreeSet::from([Grant::Network]);
        if grants.is_empty()
            && clues.wants_network()
            && self.run_with(&Options::new(dir), check, &network).await?.failure.is_none()
        {
            grants = network;
        }
        if grants.is_empty() {
            let output = given.iter().chain(&unshared).find(|path| clues.is_output(path) && clues.names(path));
            let (missing, advice) = explain(&clues, output, failure.code);
            trial.missing.extend(missing);
            failure.hint = advice;
            // Its log goes with its record.
            failure.message += &format!("\n{}", head_and_tail(first.output.trim(), SHOWN_BYTES));
            return Ok(trial);
        }
        trial.missing = grants.iter().map(Grant::lack).collect();
        trial.settings = settings_for(&grants, config);
        let lines: Vec<_> = trial.settings.iter().map(Setting::to_string).collect();
        failure.hint = format!("It passes with {}.", lines.join(" and "));
        if grants.contains(&Grant::Network) {
            failure.hint += match host.keeps_paths() {
                true => " If it only fetches packages, a project.setup command can do that, and work stays offline.",
                false => {
                    " If it only fetches packages, a project.setup command can do that. Bubblewrap would give it a loopback of its own."
                }
            };
        }
        Ok(trial)
    }

    /// Installed packages that git doesn't ignore would become part of every task's base, and work only at their own path.
    async fn require_ignored_packages(&self, dir: &Path) -> Result<()> {
        let repo = self.git(dir).await?.repo;
        let untracked = repo.git().args([
            "ls-files",
            "-z",
            "--others",
            "--exclude-standard",
            "--directory",
            "--no-empty-directory",
        ]);
        let holds_packages =
            |path: &&String| !path.ends_with("vendor/") && toolchain::holds_packages(&repo.root.join(path));
        match untracked.paths().await?.iter().find(holds_packages) {
            None => Ok(()),
            Some(path) => Err(Failure::new(
                Code::InvalidConfig,
                format!("{path} holds installed packages, and git doesn't ignore it"),
            )
            .hint(format!("Add {path} to .gitignore, or to .git/info/exclude."))),
        }
    }

    /// The fewest of the grants that the output suggests with which the check passes, if there are any.
    async fn find_offline_grants<'a>(
        &self,
        dir: &Path,
        check: &str,
        output: &str,
        clues_in: impl Fn(&str) -> Clues<'a>,
    ) -> Result<BTreeSet<Grant>> {
        let mut grants = BTreeSet::new();
        let mut output = output.to_owned();
        for _ in 0..ROUNDS {
            let suggested = clues_in(&output).offline_grants();
            if suggested.is_subset(&grants) {
                break;
            }
            grants.extend(suggested);
            let run = self.run_with(&Options::new(dir), check, &grants).await?;
            if run.failure.is_some() {
                output = run.output;
                continue;
            }
            for grant in grants.clone() {
                grants.remove(&grant);
                if grants.is_empty() || self.run_with(&Options::new(dir), check, &grants).await?.failure.is_some() {
                    grants.insert(grant);
                }
            }
            return Ok(grants);
        }
        Ok(BTreeSet::new())
    }

    pub(super) async fn run_with(&self, options: &Options, check: &str, grants: &BTreeSet<Grant>) -> Result<Run> {
        let mut config = self.config().clone();
        // Checks run on this machine, whoever does the work.
        config.nats.url = None;
        // What the user has not granted yet must not leave the machine.
        config.is_offline = !grants.is_empty() && !grants.contains(&Grant::Network);
        config.sandbox.network &= !config.is_offline;
        grants.iter().for_each(|grant| grant.apply_to(&mut config));
        let trial = self.with_config(config)?;
        let task = Task { check: Some(check.to_owned()), ..Task::run("true").named("doctor") };
        let id = Box::pin(trial.dispatch(task, Options { apply: false, ..options.clone() })).await?;
        let Work::Task(outcome) = trial.wait(&id).await? else { unreachable!("a task was dispatched") };
        let log = outcome.check.and_then(|check| std::fs::read(check.log).ok()).map(|bytes| from_bytes(&bytes));
        let output = log.or(outcome.error.as_ref().map(|error| error.message.clone())).unwrap_or_default();
        drop(self.store().lock(&id).await?);
        self.remove(&id, true).await?;
        Ok(Run {
            failure: outcome.error,
            output: head_and_tail(&output, LOG_BYTES).into_owned(),
            notices: outcome.notices,
        })
    }
}

fn settings_for(grants: &BTreeSet<Grant>, config: &Config) -> Vec<Setting> {
    let mut config = config.clone();
    grants.iter().for_each(|grant| grant.apply_to(&mut config));
    let values = json!({"project": config.project, "sandbox": config.sandbox});
    let setting = |key: &'static str| Setting {
        key,
        value: key.split('.').fold(&values, |value, name| &value[name]).clone(),
        needs_consent: grants.iter().any(|grant| grant.key() == key && grant.is_the_users_choice()),
    };
    grants.iter().map(Grant::key).collect::<BTreeSet<_>>().into_iter().map(setting).collect()
}

/// What a check that no grant mended seems to lack, and what to do.
fn explain(clues: &Clues<'_>, output: Option<&String>, code: Code) -> (Option<String>, String) {
    let (missing, advice) = match output {
        _ if code == Code::SetupFailed => {
            (None, "Correct project.setup. It has credentials only by sandbox.setup_read and sandbox.setup_env.")
        }
        _ if clues.wants_tmp() => (
            Some("a /tmp of its own, which Landlock can't give".to_owned()),
            "Have it use $TMPDIR, install bubblewrap, or set sandbox.write = [\"/tmp\"].",
        ),
        _ if clues.wants_terminal() => (
            Some("terminals of its own, which Landlock can't give".to_owned()),
            "Install bubblewrap, or set sandbox.write = [\"/dev/ptmx\", \"/dev/pts\"], which opens your other terminals to commands too.",
        ),
        Some(path) => (
            Some(format!("{path}, which is built from the sources")),
            "A fresh clone doesn't have that either, so put the build in project.check, as in \"make && make test\".",
        ),
        None if clues.wants_network() => (
            Some("packages or a server that it can't reach".to_owned()),
            "Have project.setup fetch the packages. A server on this machine needs sandbox.network = true.",
        ),
        None => (
            None,
            "No path, variable or ignored file that it names mends it. See whether it passes in a fresh clone; \
             if that needs an install first, that command is project.setup.",
        ),
    };
    (missing, advice.to_owned())
}
