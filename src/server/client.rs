//! Finds the daemon, starts it on demand, and hands it work.

use std::process::Stdio;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::registry::{Entry, LOCK, Program, Registry};
use super::{Submission, caller};
use crate::config::Config;
use crate::model::{Code, Failure, Id, OrFail, Result};
use crate::orchestrator::Orchestrator;

const PAUSE: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(30);

/// A running daemon.
pub struct Daemon {
    entry: Entry,
    token: String,
    http: reqwest::Client,
}

impl Daemon {
    /// The daemon of the orchestrator's home, if one runs.
    pub async fn find(orchestrator: &Orchestrator) -> Result<Option<Self>> {
        let found = async {
            while orchestrator.store().is_held(LOCK) {
                match Self::greet(&Registry::of(&orchestrator.config().home)?).await {
                    Some(daemon) => return Ok(Some(daemon)),
                    None => sleep(PAUSE).await,
                }
            }
            Ok(None)
        };
        timeout(PATIENCE, found)
            .await
            .unwrap_or_else(|_| Err(Failure::new(Code::DaemonFailed, "the daemon is running and doesn't answer")))
    }

    /// The entry may be a dead daemon's, and its port another program's by now.
    async fn greet(registry: &Registry) -> Option<Self> {
        let daemon = Self {
            entry: registry.entry()?,
            token: registry.token()?,
            http: crate::engine::http_client("http:").ok()?,
        };
        let health = daemon
            .http
            .get(daemon.url("/health"))
            .header("connection", "close")
            .timeout(Duration::from_secs(5))
            .send()
            .await
            .ok()?;
        (health.json::<Value>().await.ok()?["pid"] == daemon.entry.pid).then_some(daemon)
    }

    /// Like [`Self::find`], and starts one if none runs or if this binary is newer than its own.
    pub async fn ensure(orchestrator: &Orchestrator) -> Result<Self> {
        let (_turn, program) = (orchestrator.store().lock("starting the daemon").await?, Program::installed());
        let (daemon, program) = match (Self::find(orchestrator).await?, program) {
            (Some(daemon), Ok(program)) if program.modified > daemon.entry.program.modified => (Some(daemon), program),
            (Some(daemon), _) => return Ok(daemon),
            (None, program) => (None, program?),
        };
        let old = daemon.as_ref().map(|daemon| daemon.entry.pid);
        let mut child = match daemon {
            // Either way, the daemon starts its successor itself.
            Some(daemon)
                if daemon.post("/api/upgrade", &program).await.is_ok_and(|reply| reply["at_once"] == false) =>
            {
                return Ok(daemon);
            }
            Some(_) => None,
            None => Some(spawn(&program, orchestrator.config())?),
        };
        let started = async {
            loop {
                let has_failed = child.as_mut().is_some_and(|child| !matches!(child.try_wait(), Ok(None)));
                match Self::find(orchestrator).await? {
                    Some(daemon) if Some(daemon.entry.pid) != old => return Ok(Some(daemon)),
                    None if has_failed => return Ok(None),
                    _ => sleep(PAUSE).await,
                }
            }
        };
        let log = Registry::of(&orchestrator.config().home)?.log();
        let failed =
            || Failure::new(Code::DaemonFailed, "the daemon did not start").hint(format!("Read {}.", log.display()));
        timeout(PATIENCE, started).await.unwrap_or(Ok(None))?.ok_or_else(failed)
    }

    /// Hands work to the daemon, which is started if need be, with this process's settings.
    pub async fn submit(orchestrator: &Orchestrator, mut submission: Submission) -> Result<(Id, Self)> {
        submission.env =
            Some(orchestrator.config().env.iter().map(|(name, value)| (name.into(), value.into())).collect());
        submission.cwd = submission.cwd.map(std::path::absolute).transpose().or_fail(Code::NotFound, "the folder")?;
        let mut tries_left = 3;
        loop {
            let daemon = Self::ensure(orchestrator).await?;
            match daemon.send("/api/work", &submission).await {
                // It stopped listening just now, so it never saw the request.
                Err(error) if error.is_connect() && tries_left > 0 => tries_left -= 1,
                sent => return Ok((Id::new(read(sent).await?["id"].as_str().unwrap_or_default()), daemon)),
            }
        }
    }

    /// Stops it, and returns how many jobs it leaves for the next one.
    pub async fn stop(self, orchestrator: &Orchestrator) -> Result<u64> {
        let reply = self.post("/api/stop", &()).await?;
        let gone = async {
            while Self::find(orchestrator).await?.is_some_and(|daemon| daemon.entry.pid == self.entry.pid) {
                sleep(PAUSE).await;
            }
            Ok(reply["unfinished"].as_u64().unwrap_or_default())
        };
        timeout(PATIENCE, gone).await.or_fail(Code::DaemonFailed, "waiting for the daemon to stop")?
    }

    /// Its port on loopback.
    pub fn port(&self) -> u16 {
        self.entry.port
    }

    /// A shell command that blocks until the work has ended, and prints its outcome.
    pub fn wait_command(&self, id: &Id, config: &Config) -> String {
        caller::wait_command(id, Some(self.port()), false, config)
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.entry.port)
    }

    async fn send(&self, path: &str, body: &impl Serialize) -> reqwest::Result<reqwest::Response> {
        self.http.post(self.url(path)).bearer_auth(&self.token).header("connection", "close").json(body).send().await
    }

    async fn post(&self, path: &str, body: &impl Serialize) -> Result<Value> {
        read(self.send(path, body).await).await
    }
}

async fn read(sent: reqwest::Result<reqwest::Response>) -> Result<Value> {
    let response = sent.or_fail(Code::DaemonFailed, "asking the daemon")?;
    let is_success = response.status().is_success();
    let mut body: Value = response.json().await.or_fail(Code::DaemonFailed, "the daemon's answer")?;
    if is_success {
        Ok(body)
    } else {
        Err(serde_json::from_value(body["error"].take()).or_fail(Code::DaemonFailed, "the daemon's answer")?)
    }
}

pub(super) fn spawn(program: &Program, config: &Config) -> Result<tokio::process::Child> {
    let log = Registry::of(&config.home)?.log();
    let start = || {
        let mut command = tokio::process::Command::new(&program.path);
        command.args(["serve", "--on-demand"]).current_dir(&config.home);
        command
            .env_clear()
            .envs(config.env.iter().filter(|(name, _)| *name != "TRACEPARENT"))
            .env("BRANT_HOME", &config.home);
        let log = std::fs::OpenOptions::new().create(true).append(true).open(&log)?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn()
    };
    start().or_fail(Code::DaemonFailed, format!("starting {}", program.path.display()))
}
