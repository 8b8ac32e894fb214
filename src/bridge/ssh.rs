//! The system's OpenSSH client, with one shared connection for each host.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use super::{ToolCode, ToolError};
use crate::config::{Config, Environment, ToolHost};
use crate::model::digest_of;
use crate::protocols::text::{clip, printable};

const OPTIONS: [&str; 8] = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "UpdateHostKeys=no",
    "ConnectTimeout=15",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=3",
    "RequestTTY=no",
    "LogLevel=ERROR",
];
const PATIENCE: Duration = Duration::from_secs(45);

pub struct Ssh {
    /// Holds the connections' sockets. ssh runs in it, since a socket's whole path must be short.
    pub folder: PathBuf,
    options: Vec<String>,
    address: String,
    env: Environment,
}

impl Ssh {
    pub fn new(name: &str, host: &ToolHost, config: &Config) -> Result<Self, ToolError> {
        let unusable = |why: String| ToolError::new(ToolCode::ToolsConfigError, why);
        let (folder, address) = (config.home.join("ssh"), host.address.clone().unwrap_or_else(|| name.to_owned()));
        std::fs::create_dir_all(&folder).map_err(|error| unusable(format!("{}: {error}", folder.display())))?;
        let absolute = |path: &PathBuf| std::path::absolute(config.env.expand(path)).unwrap_or_default();
        let (key, known_hosts) = (host.key.as_ref().map(absolute), host.known_hosts.as_ref().map(absolute));
        let quoted = |path: &Path| {
            format!("\"{}\"", path.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
        };
        let mut options: Vec<_> = OPTIONS.map(str::to_owned).into();
        options.extend(host.port.map(|port| format!("Port={port}")));
        options.extend(host.user.as_ref().map(|user| format!("User={}", quoted(user.as_ref()))));
        options.extend(
            key.iter().flat_map(|key| [format!("IdentityFile={}", quoted(key)), "IdentitiesOnly=yes".to_owned()]),
        );
        options.extend(known_hosts.as_ref().map(|file| format!("UserKnownHostsFile={}", quoted(file))));
        // A connection is reused only for as long as the key and the known hosts stay as they were.
        let stamps = [key, known_hosts]
            .map(|file| file.and_then(|file| file.metadata().and_then(|about| about.modified()).ok()));
        options.push(format!("ControlPath={}", digest_of(format!("{address} {options:?} {stamps:?}").as_bytes())));
        Ok(Self { folder, options, address, env: config.env.clone() })
    }

    /// The client's words for a command that is killed with brant, and so must not become the shared connection.
    pub fn words(&self, command: &str) -> Vec<String> {
        self.words_with(&["ControlMaster=no"], command)
    }

    fn words_with(&self, more: &[&str], command: &str) -> Vec<String> {
        let options =
            self.options.iter().map(String::as_str).chain(more.iter().copied()).flat_map(|option| ["-o", option]);
        ["ssh"].into_iter().chain(options).chain(["--", &self.address, command]).map(str::to_owned).collect()
    }

    /// What a harmless command prints. It opens the shared connection, so its errors are those of connecting.
    pub async fn ask(&self, command: &str) -> Result<String, ToolError> {
        let mut ssh = tokio::process::Command::new("ssh");
        ssh.args(&self.words_with(&["ControlMaster=auto", "ControlPersist=60"], command)[1..])
            .current_dir(&self.folder);
        ssh.env_clear().envs(self.env.iter()).stdin(Stdio::null()).kill_on_drop(true);
        let output = match tokio::time::timeout(PATIENCE, ssh.output()).await {
            Ok(Ok(output)) => output,
            Ok(Err(error)) => {
                return Err(ToolError::new(ToolCode::ToolsConfigError, format!("ssh can't be run: {error}"))
                    .suggest("Install the OpenSSH client."));
            }
            Err(_) => {
                return Err(ToolError::new(
                    ToolCode::TimeoutConnect,
                    format!("{} gave no answer in {} s", self.address, PATIENCE.as_secs()),
                ));
            }
        };
        if output.status.code() != Some(255) {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let said = printable(&String::from_utf8_lossy(&output.stderr));
        let signs = [
            ("Host key verification failed", ToolCode::SshHostkeyRejected),
            ("Permission denied", ToolCode::SshAuthFailed),
            ("authentication failures", ToolCode::SshAuthFailed),
            ("timed out", ToolCode::TimeoutConnect),
        ];
        let code = signs
            .into_iter()
            .find(|(sign, _)| said.contains(sign))
            .map_or(ToolCode::SshHostUnreachable, |(_, code)| code);
        let lines: Vec<_> = said.lines().collect();
        Err(ToolError::new(
            code,
            format!("ssh to {} failed: {}", self.address, clip(&lines[lines.len().saturating_sub(2)..].join(" "), 500)),
        ))
    }
}
