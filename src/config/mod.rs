//! Settings. `config/default.toml` has the defaults; `layers` says how they are overridden.

mod layers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::{Code, Failure, Globs, Result};

/// Every setting, resolved. docs/configuration.md describes each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The model server.
    pub engine: EngineConfig,
    /// Conversations that last over several tasks.
    pub session: SessionConfig,
    /// How commands are confined.
    pub sandbox: SandboxConfig,
    /// What the repository says about itself.
    pub project: ProjectConfig,
    /// How work is merged.
    #[serde(default)]
    pub landing: LandingConfig,
    /// How long old work is kept.
    pub retention: RetentionConfig,
    /// Each task's limits.
    pub budget: BudgetConfig,
    /// Where the journal, logs and worktrees live.
    #[serde(skip)]
    pub home: PathBuf,
    /// The environment from which commands get their allowed variables.
    #[serde(skip)]
    pub env: Environment,
    /// Settings that were passed over, and why.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// The `[engine]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct EngineConfig {
    /// The server's address, with or without `/v1`.
    pub url: String,
    /// The model's name. The default is the first that the server lists.
    pub model: Option<String>,
    /// The model's window. The default is what the server reports.
    pub context_tokens: Option<u64>,
    /// Sent as a bearer token.
    pub api_key: Option<Secret>,
    /// The most requests in flight on one engine.
    pub max_concurrent: usize,
    /// Whether conversations are admitted only while they fit in the engine's cache.
    pub cache_aware: bool,
    /// The most requests in any minute.
    pub requests_per_minute: Option<u64>,
    /// The most tokens, in and out, in any minute.
    pub tokens_per_minute: Option<u64>,
    /// The effort of tasks that set none. Empty sends none.
    pub reasoning_effort: String,
    /// An engine is hung after this long without progress, while no reply has begun.
    pub first_token_secs: u64,
    /// The same, once a reply has begun.
    pub stall_secs: u64,
    /// How often a failed request is sent again.
    pub retries: u32,
    /// More fields for every request.
    #[serde(default)]
    pub extra: serde_json::Map<String, serde_json::Value>,
    /// Starts the server. Like the next two, it runs outside the sandbox.
    pub start_command: Option<String>,
    /// Stops the server.
    pub stop_command: Option<String>,
    /// Restarts the server after a hang or a crash. The default is to stop it and start it.
    pub restart_command: Option<String>,
    /// How long a start may take.
    pub startup_secs: u64,
    /// More servers of the same model.
    #[serde(default)]
    pub replicas: Vec<Replica>,
}

/// One more server of the model, in `engine.replicas`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Replica {
    /// Its address, with or without `/v1`.
    pub url: String,
    /// Starts it.
    pub start_command: Option<String>,
    /// Stops it.
    pub stop_command: Option<String>,
    /// Restarts it.
    pub restart_command: Option<String>,
}

impl EngineConfig {
    /// The main server, then the replicas.
    pub(crate) fn servers(&self) -> impl Iterator<Item = Replica> {
        let Self { url, start_command, stop_command, restart_command, replicas, .. } = self.clone();
        std::iter::once(Replica { url, start_command, stop_command, restart_command }).chain(replicas)
    }
}

/// The `[session]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SessionConfig {
    /// A session rolls to a fresh conversation after this many tasks.
    pub roll_after: usize,
}

/// The `[sandbox]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SandboxConfig {
    /// Which confinement to use.
    pub mode: SandboxMode,
    /// Whether commands may use the network.
    pub network: bool,
    /// More paths that commands may read.
    pub read: Vec<PathBuf>,
    /// More paths that commands may write.
    pub write: Vec<PathBuf>,
    /// More variables that commands inherit.
    pub env: Vec<String>,
    /// The most commands at once. 0 is the number of cores, and at least 4.
    pub max_commands: usize,
    /// The time limit of a model's command, unless it asks for another.
    pub command_timeout_secs: u64,
    /// The most processes in one sandbox.
    pub max_processes: usize,
    /// The most memory in one sandbox. 0 is half of the machine's.
    pub max_memory_mib: u64,
    /// Commands are stopped when less than this is free under `home`.
    pub min_free_disk_mib: u64,
}

/// The value of `sandbox.mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SandboxMode {
    /// Namespaces if they work, else Landlock, else a refusal.
    Auto,
    /// Linux namespaces, through bubblewrap.
    Namespaces,
    /// Landlock and seccomp.
    Landlock,
    /// No confinement.
    None,
}

/// The `[project]` section, the only one that a repository's own file may hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ProjectConfig {
    /// The check of work that names none.
    pub check: Option<String>,
    /// The time limit of a check or of a `run` task.
    pub check_timeout_secs: u64,
    /// The most that a model is shown of a failing command's output.
    pub digest_bytes: usize,
    /// Globs of paths that no task may change.
    pub protect: Vec<String>,
    /// The command that fetches dependencies.
    pub setup: Option<String>,
    /// Ignored folders, at any depth, that every worktree gets a private copy of.
    pub shared: Vec<String>,
}

/// The `[landing]` section.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LandingConfig {
    /// A git merge driver's command, for every file that both sides changed. It runs outside the sandbox.
    pub merge_driver: Option<String>,
}

/// The `[retention]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RetentionConfig {
    /// Landed work's records, and idle worktrees, are cleared after this long.
    pub days: u32,
}

/// The `[budget]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct BudgetConfig {
    /// Model calls.
    pub turns: u32,
    /// Tokens, in and out, over all calls.
    pub tokens: Option<u64>,
    /// Seconds of work. Waiting doesn't count.
    pub timeout_secs: u64,
    /// How often a failed check goes back to the worker.
    pub repairs: u32,
    /// How often a conflict, or a check that fails only after merging, goes back to the task.
    pub returns: u32,
    /// The most tasks of one plan at work or waiting for the engine.
    pub workers: usize,
}

/// Text that is never shown or stored: it prints and serialises as `<hidden>`.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("<hidden>")
    }
}

impl Serialize for Secret {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str("<hidden>")
    }
}

/// Environment variables. Their values stay out of debug output.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// This process's variables, less any that aren't Unicode.
    pub fn current() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// A variable's value, unless it is unset or empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Sets a variable.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.insert(name.into(), value.into());
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The folder that an XDG variable names, or its default under the home folder.
    pub(crate) fn folder(&self, variable: &str, in_home: &str) -> Option<PathBuf> {
        let named = self.get(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        named.or_else(|| Some(Path::new(self.get("HOME")?).join(in_home)))
    }
}

impl FromIterator<(String, String)> for Environment {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self(variables.into_iter().collect())
    }
}

impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Config {
    /// Refuses values that have the right type and still can't work.
    pub(crate) fn validate(&self) -> Result<()> {
        let Self { engine, session, sandbox, project, budget, .. } = self;
        let invalid = |message: String| Failure::new(Code::InvalidConfig, message);
        let counts = [
            ("engine.max_concurrent", Some(engine.max_concurrent as u64)),
            ("engine.context_tokens", engine.context_tokens),
            ("engine.requests_per_minute", engine.requests_per_minute),
            ("engine.tokens_per_minute", engine.tokens_per_minute),
            ("engine.first_token_secs", Some(engine.first_token_secs)),
            ("engine.startup_secs", Some(engine.startup_secs)),
            ("engine.stall_secs", Some(engine.stall_secs)),
            ("sandbox.command_timeout_secs", Some(sandbox.command_timeout_secs)),
            ("sandbox.max_processes", Some(sandbox.max_processes as u64)),
            ("project.check_timeout_secs", Some(project.check_timeout_secs)),
            ("budget.turns", Some(budget.turns.into())),
            ("budget.workers", Some(budget.workers as u64)),
            ("session.roll_after", Some(session.roll_after as u64)),
            ("budget.tokens", budget.tokens),
            ("budget.timeout_secs", Some(budget.timeout_secs)),
        ];
        if let Some((key, _)) = counts.iter().find(|(_, value)| *value == Some(0)) {
            return Err(invalid(format!("{key} can't be 0")).hint("Set it to 1 or more, or leave it out."));
        }
        let is_http = |url: &str| reqwest::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        if let Some(server) = engine.servers().find(|server| !is_http(&server.url)) {
            let message = format!("the engine's URL `{}` is not an HTTP address", server.url);
            return Err(invalid(message).hint("Write it like http://127.0.0.1:8000/v1."));
        }
        if engine.api_key.as_ref().is_some_and(|key| !key.expose().bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(invalid("engine.api_key holds a space, a line break or a character outside ASCII".into()));
        }
        if let Some(key) = ["model", "messages", "tools", "stream"].iter().find(|key| engine.extra.contains_key(**key))
        {
            return Err(
                invalid(format!("engine.extra can't set `{key}`")).hint("Remove it: brant sends that field itself.")
            );
        }
        if let Some(path) =
            sandbox.read.iter().chain(&sandbox.write).find(|path| !path.is_absolute() && !path.starts_with("~"))
        {
            return Err(
                invalid(format!("the sandbox path `{}` is relative", path.display())).hint("Start it with / or ~/.")
            );
        }
        if project.digest_bytes < 256 {
            return Err(
                invalid("project.digest_bytes is too small to say anything".into()).hint("Set it to 256 or more.")
            );
        }
        if project.check.as_ref().is_some_and(|check| check.trim().is_empty()) {
            return Err(invalid("project.check is empty, so it could never fail".into())
                .hint("Give a command, or leave it out."));
        }
        Globs::new(&project.protect).and(Globs::new(&project.shared)).map(drop)
    }
}
