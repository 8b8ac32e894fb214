//! Looks at a server, and starts and stops it with the user's own commands.

use std::fs::OpenOptions;
use std::process::Stdio;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};

use super::{Client, Fault, Labels, QUESTION_TIMEOUT, body};
use crate::model::{Code, Failure, OrFail, Result, random_hex};
use crate::protocols::metrics::Metrics;

/// Some kernels hang on their first large prompt and on no small one.
const WARM_UP_TOKENS: u64 = 8192;
const STOP_TIME: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(500);

/// How one server stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct EngineStatus {
    /// Its address.
    pub url: String,
    /// Whether it works.
    pub state: EngineState,
    /// The model that brant would use.
    pub model: Option<String>,
    /// That model's window, if the server or the settings give it.
    pub context_tokens: Option<u64>,
    /// The size of its cache. This and the next three come from the server's metrics.
    pub cache_tokens: Option<u64>,
    /// The share of the cache that running requests hold.
    pub cache_in_use: Option<f64>,
    /// Requests that it is answering, from any client.
    pub running: Option<u64>,
    /// Requests in its queue.
    pub waiting: Option<u64>,
    /// Why it is stopped.
    pub error: Option<Failure>,
}

/// Whether a server works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EngineState {
    /// It answers.
    Running,
    /// It has requests, and made no progress on them while it was watched.
    Wedged,
    /// It doesn't answer, or doesn't serve the model.
    Stopped,
}

impl Client {
    pub async fn metrics(&self) -> Option<Metrics> {
        if self.is_own() {
            return None;
        }
        let response =
            self.send(self.http.get(format!("{}/metrics", self.root)).timeout(QUESTION_TIMEOUT)).await.ok()?;
        Metrics::parse(&String::from_utf8_lossy(&body(response).await))
    }

    /// Whether the server says that it is dead, or is gone. Its word that it is well means nothing.
    pub async fn has_died(&self) -> bool {
        if self.is_own() {
            return false;
        }
        match self.send(self.http.get(format!("{}/health", self.root)).timeout(QUESTION_TIMEOUT)).await {
            Ok(response) => response.status().is_server_error(),
            Err(_) => true,
        }
    }

    pub async fn status(&self) -> EngineStatus {
        let (model, metrics) = tokio::join!(self.model(), self.metrics());
        let state = match (&model, metrics) {
            (Err(_), _) => EngineState::Stopped,
            (Ok(_), Some(metrics)) if self.stands_still(metrics).await => EngineState::Wedged,
            (Ok(_), _) => EngineState::Running,
        };
        EngineStatus {
            url: self.address(),
            state,
            model: model.as_ref().ok().map(|model| model.name.clone()),
            context_tokens: model.as_ref().ok().and_then(|model| model.known_window()),
            cache_tokens: metrics.and_then(|metrics| metrics.cache_tokens),
            cache_in_use: metrics.map(|metrics| metrics.cache_in_use),
            running: metrics.map(|metrics| metrics.running),
            waiting: metrics.map(|metrics| metrics.waiting),
            error: model.err(),
        }
    }

    async fn stands_still(&self, first: Metrics) -> bool {
        let until = Instant::now() + Duration::from_secs(self.config.stall_secs).min(QUESTION_TIMEOUT);
        while first.running + first.waiting > 0 && self.metrics().await == Some(first) {
            if Instant::now() > until {
                return true;
            }
            sleep(POLL).await;
        }
        false
    }

    /// Has the server read a large prompt and write a token. Any token will do, thinking too.
    pub async fn warm_up(&self, time: Duration) -> Result<()> {
        let attempt = async {
            let model = self.model().await?;
            // The random start keeps the cache from answering for the GPU.
            let words = " a".repeat(WARM_UP_TOKENS.min(model.context_tokens / 4) as usize);
            let message = json!({"role": "user", "content": format!("{}{words}\nSay OK.", random_hex(8))});
            let request = json!({"model": model.name, "messages": [message], "max_tokens": 8, "stream": true});
            match self.complete(vec![request.to_string().into()], Labels::default(), &mut |_| false).await {
                Err(Fault::Passing { failure, .. }) => Err(failure),
                // It is there to refuse, and the workers should hear why.
                Ok(_) | Err(Fault::Final(_)) => Ok(()),
            }
        };
        let silent = || {
            Failure::new(
                Code::EngineFailed,
                format!("the engine at {} wrote no token in {} s", self.address(), time.as_secs()),
            )
        };
        timeout(time, attempt).await.unwrap_or_else(|_| Err(silent()))
    }

    pub fn startup_time(&self) -> Duration {
        Duration::from_secs(self.config.startup_secs)
    }

    pub fn can_restart(&self) -> bool {
        self.server.restart_command.is_some()
            || (self.server.start_command.is_some() && self.server.stop_command.is_some())
    }

    pub async fn restart(&self) -> Result<()> {
        if let Some(command) = &self.server.restart_command {
            return self.bring_up(command).await;
        }
        // After a crash there is nothing to stop, and the command may say so by failing.
        let _ = self.stop().await;
        self.start().await
    }

    /// Starts the server unless it runs, and returns when it is warm.
    pub async fn start(&self) -> Result<()> {
        match (self.model().await, self.server.start_command.as_ref().or(self.server.restart_command.as_ref())) {
            (Err(failure), Some(command)) if failure.retryable => self.bring_up(command).await,
            (Err(failure), None) if failure.retryable => Err(no_command("start_command")),
            (model, _) => model.map(drop).and(self.warm_up(self.startup_time()).await),
        }
    }

    pub async fn stop(&self) -> Result<()> {
        let command = self.server.stop_command.as_ref().ok_or_else(|| no_command("stop_command"))?;
        let stopped = async {
            self.succeeded(command, &mut self.spawn(command)?).await?;
            while self.model().await.is_ok() {
                sleep(POLL).await;
            }
            Ok(())
        };
        timeout(STOP_TIME, stopped)
            .await
            .unwrap_or_else(|_| Err(self.command_failure(command, "did not stop the engine in 120 s")))
    }

    /// The command may return at once, as `systemctl` does, or be the server itself.
    async fn bring_up(&self, command: &str) -> Result<()> {
        let mut child = self.spawn(command)?;
        let failed = async {
            self.succeeded(command, &mut child).await?;
            std::future::pending().await
        };
        let warm = async {
            // The pause also lets a restart take the old server down first.
            loop {
                sleep(POLL).await;
                if self.warm_up(self.startup_time()).await.is_ok() {
                    return Ok(());
                }
            }
        };
        let late =
            |_| self.command_failure(command, &format!("gave no working engine in {} s", self.config.startup_secs));
        timeout(self.startup_time(), async {
            tokio::select! { result = failed => result, result = warm => result }
        })
        .await
        .map_err(late)?
    }

    /// In a process group of its own, so that the server outlives brant and its Ctrl-C.
    fn spawn(&self, command: &str) -> Result<Child> {
        let start = || {
            let log = OpenOptions::new().create(true).append(true).open(&self.log)?;
            let mut shell = Command::new("/bin/sh");
            shell
                .args(["-c", command])
                .env_clear()
                .envs(self.env.iter())
                .current_dir(self.log.parent().unwrap_or(&self.log))
                .process_group(0);
            shell.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()
        };
        start().or_fail(Code::Io, format!("`{command}` can't be run"))
    }

    async fn succeeded(&self, command: &str, child: &mut Child) -> Result<()> {
        let status = child.wait().await.or_fail(Code::Io, command)?;
        if status.success() { Ok(()) } else { Err(self.command_failure(command, &format!("failed ({status})"))) }
    }

    fn command_failure(&self, command: &str, what: &str) -> Failure {
        Failure::new(Code::EngineFailed, format!("`{command}` {what}"))
            .hint(format!("Its output is in {}.", self.log.display()))
    }
}

fn no_command(key: &str) -> Failure {
    Failure::new(Code::InvalidConfig, format!("engine.{key} is not set"))
        .hint("Set it in ~/.config/brant/config.toml; docs/engine.md has an example.")
}
