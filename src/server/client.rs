//! Finds the daemon, starts it on demand, and hands it work.

use std::process::Stdio;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::registry::{DRAINING, Entry, LOCK, Program, Registry};
use super::{Submission, caller};
use crate::config::{Config, Environment};
use crate::model::{Code, Failure, Id, OrFail, Result, Status, Work};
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
        let silent = |_| {
            let pid = Registry::of(&orchestrator.config().home)?.entry().map_or(0, |entry| entry.pid);
            Err(Failure::new(Code::DaemonFailed, "the daemon is running and doesn't answer")
                .hint(format!("End it with `kill -9 {pid}`. The next one goes on with its work.")))
        };
        timeout(PATIENCE, found).await.unwrap_or_else(silent)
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
        submission.resolve_names(orchestrator).await?;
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

    /// Stops the daemon, and any older one that is finishing its work. If one ran, it returns how many jobs are left
    /// for the next. It reads no settings, since a mistake in them should not keep a daemon from being stopped.
    pub async fn stop() -> Result<Option<usize>> {
        let orchestrator = Orchestrator::start(Config::defaults(Environment::current().state_folder()?)).await?;
        let (store, daemon) = (orchestrator.store(), Self::find(&orchestrator).await?);
        if daemon.is_none() && store.try_lock(DRAINING)?.is_some() {
            return Ok(None);
        }
        Registry::of(&orchestrator.config().home)?.mark_stopped()?;
        let gone = async {
            drop(store.lock(DRAINING).await?);
            if let Some(daemon) = daemon {
                daemon.post("/api/stop", &()).await?;
                while Self::find(&orchestrator).await?.is_some_and(|found| found.entry.pid == daemon.entry.pid) {
                    sleep(PAUSE).await;
                }
            }
            Ok(Some(store.jobs_with_callers().await?.len()))
        };
        timeout(PATIENCE, gone).await.or_fail(Code::DaemonFailed, "waiting for the daemon to stop")?
    }

    /// If the work is a daemon's and that has died, starts another. Returns whether it did.
    pub(super) async fn revive(orchestrator: &Orchestrator, id: &str) -> Result<bool> {
        let is_orphan =
            orchestrator.work(id).await?.status() == Status::Interrupted && orchestrator.is_pending(id).await?;
        if is_orphan { Self::ensure(orchestrator).await.map(|_| true) } else { Ok(false) }
    }

    /// Waits for work, and replaces a daemon that dies meanwhile. One that the user stopped stays stopped,
    /// and a caller who may write nothing can start none.
    pub async fn wait(orchestrator: &Orchestrator, id: &str) -> Result<Work> {
        loop {
            let work = orchestrator.wait(id).await?;
            if work.status() != Status::Interrupted
                || orchestrator.store().is_read_only().await?
                || Registry::of(&orchestrator.config().home)?.is_stopped()
                || !Self::revive(orchestrator, id).await?
            {
                return orchestrator.work(id).await;
            }
        }
    }

    /// Its port on loopback.
    pub fn port(&self) -> u16 {
        self.entry.port
    }

    /// The live page's address. A browser sends no fragment, so the token stays out of logs.
    pub fn page(&self) -> String {
        self.url(&format!("/#token={}", self.token))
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
