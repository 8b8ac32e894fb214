//! Settings. `config/default.toml` has the defaults; `layers` says how they are overridden.

mod engines;
mod environment;
mod layers;
mod outside;
mod validate;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use engines::NamedEngine;
pub(crate) use environment::StoredEnvironment;
pub use environment::{Environment, Secret};
pub(crate) use layers::REPOSITORY_FILE;
pub use outside::{Extension, ExtensionsConfig, NatsConfig, ServerConfig, ToolHost, ToolsConfig, Transport};

/// Every setting, resolved. docs/configuration.md describes each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The model server.
    pub engine: EngineConfig,
    /// More models, which a task asks for by name.
    #[serde(default)]
    pub engines: BTreeMap<String, NamedEngine>,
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
    /// The daemon and the MCP server.
    pub server: ServerConfig,
    /// Outside MCP servers that workers may use.
    pub extensions: ExtensionsConfig,
    /// Commands that the user has declared.
    pub tools: ToolsConfig,
    /// Runners on other machines.
    pub nats: NatsConfig,
    /// Where the journal, logs and worktrees live.
    #[serde(skip)]
    pub home: PathBuf,
    /// The environment from which commands get their allowed variables.
    #[serde(skip)]
    pub env: Environment,
    /// Settings that were passed over, and why.
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// The folder that it was loaded for.
    #[serde(skip)]
    pub(crate) dir: Option<PathBuf>,
    /// Not even the setup command has the network.
    #[serde(skip)]
    pub(crate) is_offline: bool,
}

impl Config {
    /// The settings for work on one of `engines`.
    pub(crate) fn on_engine(&self, name: &str) -> crate::model::Result<Self> {
        let named = engines::find(&self.engines, name)?.clone();
        let own = &self.engine;
        let engine = EngineConfig {
            url: named.url,
            model: named.model,
            context_tokens: named.context_tokens,
            api_key: named.api_key,
            max_concurrent: named.max_concurrent.unwrap_or(own.max_concurrent),
            reasoning_effort: named.reasoning_effort.unwrap_or_else(|| own.reasoning_effort.clone()),
            extra: named.extra,
            start_command: None,
            stop_command: None,
            restart_command: None,
            replicas: Vec::new(),
            ..own.clone()
        };
        // Another model of the same server shares its queue, and so must share its settings.
        let is_same_server = engine.url == own.url;
        let engine = match is_same_server {
            true => EngineConfig {
                model: engine.model,
                context_tokens: engine.context_tokens,
                reasoning_effort: engine.reasoning_effort,
                extra: engine.extra,
                ..own.clone()
            },
            false => engine,
        };
        let config = Self { engine, ..self.clone() };
        config.validate().map(|()| config).map_err(|failure| failure.at(format!("engines.{name}")))
    }

    /// A prompt, a command or a result as a trace may hold it, if the user has asked for that.
    pub(crate) fn traced(&self, content: impl FnOnce() -> String) -> Option<String> {
        const MOST_BYTES: usize = 64 << 10;
        let asked = self.env.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").unwrap_or_default();
        let is_asked = ["true", "span_only", "span_and_event"].iter().any(|yes| asked.eq_ignore_ascii_case(yes));
        is_asked.then(|| crate::protocols::text::clip(&self.redact(&content()), MOST_BYTES).into_owned())
    }

    /// `text` without the configured secrets, or the values of variables that are named like one.
    pub(crate) fn redact(&self, text: &str) -> String {
        let is_secret = |name: &str| ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.contains(word));
        let variables = self.env.iter().filter(|(name, value)| is_secret(name) && value.len() >= 8);
        let secrets = [&self.engine.api_key, &self.nats.token, &self.nats.password]
            .into_iter()
            .chain(self.engines.values().map(|engine| &engine.api_key))
            .flatten()
            .map(Secret::expose)
            .chain(variables.map(|(_, value)| value));
        secrets
            .filter(|secret| !secret.is_empty())
            .fold(text.to_owned(), |text, secret| text.replace(secret, "<hidden>"))
    }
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
    /// The ports on loopback at which `brant init` looks for a server.
    pub search_ports: Vec<u16>,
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
    /// Whether the effort is other than the default, which suits only some models.
    pub(crate) fn is_effort_chosen(&self) -> bool {
        self.reasoning_effort != "xhigh"
    }

    /// The first setting that `other` has differently, of those that all users of an engine must share.
    pub(crate) fn differs_in(&self, other: &Self) -> Option<&'static str> {
        macro_rules! first_of {
            ($($key:ident),*) => { None$(.or((self.$key != other.$key).then_some(stringify!($key))))* };
        }
        let scheduling = first_of!(max_concurrent, cache_aware, requests_per_minute, tokens_per_minute, replicas);
        let health =
            first_of!(first_token_secs, stall_secs, startup_secs, start_command, stop_command, restart_command);
        scheduling.or(health).or(first_of!(api_key))
    }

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
    /// More paths that only the setup command may read, such as a registry's credentials.
    #[serde(default)]
    pub setup_read: Vec<PathBuf>,
    /// More variables that only the setup command inherits.
    #[serde(default)]
    pub setup_env: Vec<String>,
    /// The git filters that may run, outside the sandbox, on files that a worker wrote.
    #[serde(default)]
    pub git_filters: Vec<String>,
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
    /// Ignored folders and files that every worktree gets a private copy of. A bare name matches at any depth.
    pub shared: Vec<String>,
    /// Whether finished work must pass its check without the project's own cached build output.
    #[serde(default = "yes")]
    pub clean_check: bool,
    /// Whether large shared folders are copied where they can't be overlaid, and not linked package by package.
    #[serde(default)]
    pub copy_shared: bool,
}

fn yes() -> bool {
    true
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
    /// One of `engines`, for the last of a task's several attempts.
    #[serde(default)]
    pub last_engine: Option<String>,
}
