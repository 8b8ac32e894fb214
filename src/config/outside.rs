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

/// The `[nats]` section. With a `url`, runners do all tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NatsConfig {
    /// The server, or several with commas between them.
    pub url: Option<String>,
    /// A runner that is silent for this long loses its task.
    pub lease_secs: u32,
    /// Starts every subject and stream, so that several teams can share a server.
    pub prefix: String,
    /// This runner's name.
    pub name: Option<String>,
    /// What this runner offers, for tasks that ask for it.
    pub labels: Vec<String>,
    /// Whether this runner gives a coordinator's `project.setup` the network.
    pub setup_network: bool,
    /// A `.creds` file.
    pub credentials: Option<PathBuf>,
    /// The server's token.
    pub token: Option<Secret>,
    /// A user of the server.
    pub user: Option<String>,
    /// That user's password.
    pub password: Option<Secret>,
    /// The certificate that the server's must be signed by.
    pub ca: Option<PathBuf>,
    /// This client's certificate.
    pub cert: Option<PathBuf>,
    /// That certificate's key.
    pub key: Option<PathBuf>,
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

/// The `[tools]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolsConfig {
    /// The file of declared tools.
    pub file: Option<PathBuf>,
    /// The tools that a task may give its worker.
    pub workers: Vec<String>,
    /// The presets that are on.
    pub presets: Vec<String>,
    /// The host of tools that name none.
    pub host: Option<String>,
    /// How to read output that is neither UTF-8 nor UTF-16.
    pub code_page: u16,
    /// The hosts, by name.
    pub hosts: BTreeMap<String, ToolHost>,
}

/// A machine on which declared tools run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolHost {
    /// How it is reached.
    pub transport: Transport,
    /// Its name for ssh. The default is its name here.
    pub address: Option<String>,
    /// Its SSH port.
    pub port: Option<u16>,
    /// The account on it.
    pub user: Option<String>,
    /// The private key's file.
    pub key: Option<PathBuf>,
    /// The file that has its host key.
    pub known_hosts: Option<PathBuf>,
    /// In place of `tools.code_page`.
    pub code_page: Option<u16>,
}

/// How a [`ToolHost`] is reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Transport {
    /// Through the system's OpenSSH client.
    #[default]
    Ssh,
    /// It is this machine.
    Local,
    /// It is the Windows side of this WSL.
    Wsl,
}
