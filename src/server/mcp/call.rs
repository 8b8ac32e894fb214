//! One call of a tool: its arguments, its caller, and the waiting that several tools share.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::TryStreamExt;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::{RequestContext, RoleServer};
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::parameters::Cwd;
use super::reply::Reply;
use super::server::Server;
use crate::config::Config;
use crate::model::{Failure, Id, Result, Work};
use crate::orchestrator::Orchestrator;
use crate::protocols::windows_path::is_windows_path;
use crate::server::{Daemon, Submission, caller};

pub struct Call {
    pub(super) server: Server,
    pub name: String,
    pub arguments: Value,
    context: RequestContext<RoleServer>,
    began: Instant,
}

impl Call {
    pub(super) fn new(
        server: Server,
        name: String,
        arguments: Map<String, Value>,
        context: RequestContext<RoleServer>,
    ) -> Self {
        Self { server, name, arguments: arguments.into(), context, began: Instant::now() }
    }

    pub fn orchestrator(&self) -> &Orchestrator {
        &self.server.orchestrator
    }

    pub fn dir(&self, cwd: Option<&Cwd>) -> Result<PathBuf> {
        let given = cwd.map(|cwd| cwd.0.as_str());
        given.inspect(|path| self.server.is_windows.store(is_windows_path(path), Relaxed));
        caller::folder(given, self.server.dir.as_deref(), self.orchestrator().config())
    }

    /// An orchestrator with the settings as they are now, for the caller's folder if there is one.
    pub fn configured(&self, cwd: Option<&Cwd>) -> Result<Orchestrator> {
        let own = self.orchestrator().config();
        let dir = self.dir(cwd).unwrap_or_else(|_| own.home.clone());
        self.orchestrator().with_config(Config::load_with(dir, own.env.clone())?)
    }

    pub async fn submit(&self, mut submission: Submission) -> Result<Id> {
        submission.traceparent = self.context.meta.get_traceparent().map(str::to_owned);
        match &self.server.service {
            Some(service) => service.submit(submission).await,
            None => Daemon::submit(self.orchestrator(), submission).await.map(|(id, _)| id),
        }
    }

    pub fn sync_window(&self) -> Duration {
        Duration::from_secs_f64(self.orchestrator().config().server.sync_window_secs)
    }

    /// The work once it has ended, or as it stands when the call is `window` old or is cancelled.
    pub async fn wait(&self, id: &str, window: Duration) -> Result<Work> {
        self.server.revive(id).await?;
        let waited = async {
            let mut steps = 0;
            loop {
                self.follow(id, &mut steps).await?;
                if !self.server.revive(id).await? {
                    return Result::Ok(());
                }
            }
        };
        self.context
            .ct
            .run_until_cancelled(tokio::time::timeout_at(self.began + window, waited))
            .await
            .and_then(Result::ok)
            .transpose()?;
        self.orchestrator().work(id).await
    }

    /// Waits for the end, and reports each new step if the client asks for that.
    async fn follow(&self, id: &str, steps: &mut u32) -> Result<()> {
        if self.context.meta.get_progress_token().is_none() {
            return self.orchestrator().wait(id).await.map(drop);
        }
        let since = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(self.began.elapsed());
        let mut events = self.orchestrator().events(id).await?;
        while let Some(event) = events.try_next().await? {
            if let Some(line) = event.kind.headline().filter(|_| u128::from(event.at_ms) >= since.as_millis()) {
                *steps += 1;
                self.progress((*steps).into(), None, format!("{}: {line}", event.name)).await;
            }
        }
        Ok(())
    }

    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.context.ct.run_until_cancelled(work).await.ok_or_else(Failure::cancelled)
    }

    /// Tells the client, if it asked to be told.
    pub async fn progress(&self, done: f64, total: Option<f64>, message: String) {
        if let Some(token) = self.context.meta.get_progress_token() {
            let mut note = ProgressNotificationParam::new(token, done);
            (note.total, note.message) = (total, Some(message));
            // A client that has gone needs no news.
            let _ = self.context.peer.notify_progress(note).await;
        }
    }

    /// Starts work, and waits out the sync window.
    pub async fn run(&self, submission: Submission) -> Result<Reply> {
        let work = self.wait(&self.submit(submission).await?, self.sync_window()).await?;
        let unfinished = Some(work.id().clone()).filter(|_| !work.status().is_finished());
        Ok(Reply { unfinished, ..self.server.verdict(&work).await? })
    }
}
