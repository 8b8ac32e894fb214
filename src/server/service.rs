//! What a running daemon holds, and how it takes work.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::registry::Program;
use super::{Submission, Toolset, caller};
use crate::config::Config;
use crate::model::{Code, Failure, Id, OrFail, Result};
use crate::orchestrator::Orchestrator;

/// The variables that say where spans go, which is one place for a whole process.
const COLLECTOR: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"];

/// Who started a daemon.
pub enum Role {
    /// The user, in this folder, with these toolsets at `/mcp`.
    Foreground(PathBuf, Vec<Toolset>),
    /// A client that needed one. It has no folder of its own, and exits when long idle.
    OnDemand,
}

/// What the daemon's routes and tools share.
pub struct Service {
    pub orchestrator: Arc<Orchestrator>,
    pub role: Role,
    pub port: u16,
    pub token: String,
    /// Has a member for each request or submission in flight.
    pub requests: TaskTracker,
    /// Has a member for each submission that is not a job yet.
    pub starting: TaskTracker,
    pub last_request: watch::Sender<Instant>,
    pub stop: CancellationToken,
    /// A newer binary that a client has.
    pub successor: watch::Sender<Option<Program>>,
}

impl Service {
    pub fn is_on_demand(&self) -> bool {
        matches!(self.role, Role::OnDemand)
    }

    pub fn dir(&self) -> Option<&std::path::Path> {
        if let Role::Foreground(dir, _) = &self.role { Some(dir) } else { None }
    }

    pub fn is_busy(&self) -> bool {
        self.orchestrator.active() > 0 || !self.requests.is_empty()
    }

    /// An orchestrator with the settings of the submission's caller. It makes the submission's folder absolute.
    pub async fn for_caller(&self, submission: &mut Submission) -> Result<Orchestrator> {
        let own = self.orchestrator.config();
        let env = submission.env.take().map_or_else(|| own.env.clone(), |env| env.into_iter().collect());
        if let Some(name) =
            COLLECTOR.iter().find(|name| env.get(name).is_some_and(|url| own.env.get(name) != Some(url)))
        {
            let failure = Failure::new(Code::SettingsDiffer, format!("the daemon was started with another {name}"));
            return Err(failure
                .hint("Run `brant stop`, so that the next daemon gets yours; its work goes on there. Or unset it."));
        }
        submission.resolve_names(&self.orchestrator).await?;
        if submission.earlier_work().is_none() {
            submission.cwd =
                Some(caller::folder(submission.cwd.as_ref().and_then(|dir| dir.to_str()), self.dir(), own)?);
        }
        self.orchestrator.with_config(Config::load_with(submission.dir(&self.orchestrator).await?, env)?)
    }

    /// The outcome of work that was just submitted, with a way to wait for it.
    pub async fn accepted(&self, id: &Id) -> Result<Value> {
        let mut outcome = json!(self.orchestrator.work(id).await?);
        outcome["wait_command"] = caller::wait_command(id, Some(self.port), false, self.orchestrator.config()).into();
        Ok(outcome)
    }

    /// Sees the submission through even if its client goes away.
    pub async fn submit(self: &Arc<Self>, mut submission: Submission) -> Result<Id> {
        let service = self.clone();
        let start = async move {
            let most = service.orchestrator.config().server.max_jobs;
            let _place = service.starting.token();
            if service.orchestrator.active() + service.starting.len() > most {
                return Err(Failure::new(
                    Code::QueueFull,
                    format!("the daemon has {most} unfinished plans and tasks, which is its limit"),
                ));
            }
            let orchestrator = service.for_caller(&mut submission).await?;
            submission.start(&orchestrator).await
        };
        self.requests.spawn(Box::pin(start)).await.or_fail(Code::Crashed, "starting the work")?
    }
}
