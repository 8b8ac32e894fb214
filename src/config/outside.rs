//! The settings for what faces other programs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Secret;

/// The `[server]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerConfig {
    /// The daemon's port on loopback. If it is taken, or 0, any free one is used.
    pub port: u16,
    /// How long an MCP call waits for its work before it returns a handle.
    pub sync_window_secs: f64,
    /// A daemon that was started on demand exits after this long without work or requests.
    pub idle_secs: u64,
    /// The most unfinished plans and lone tasks.
    pub max_jobs: usize,
    /// The folders that the `edit` tools may change, in place of the one that the server was started in.
    pub roots: Vec<PathBuf>,
}

/// The `[extensions]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ExtensionsConfig {
    /// Whether a task may start any command line, and not only the servers here.
    pub allow_any: bool,
    /// How long a server may take to start, downloads included.
    pub startup_secs: u64,
    /// How long one call may take.
    pub timeout_secs: u64,
    /// The servers, by name.
    pub servers: BTreeMap<String, Extension>,
}

/// An outside MCP server. It has a `command` or a `url`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Extension {
    /// Starts it on stdio. It is split at spaces outside double quotes, with no shell.
    pub command: Option<String>,
    /// More variables for the command.
    pub env: BTreeMap<String, Secret>,
    /// Its streamable HTTP endpoint.
    pub url: Option<String>,
    /// Sent to the endpoint as a bearer token.
    pub token: Option<Secret>,
    /// Turns a preset off.
    pub disabled: bool,
}
