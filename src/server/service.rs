//! What a running daemon holds, and how it takes work.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::registry::Program;
use super::{Submission, Toolset, caller};
use crate::config::{Config, Environment};
use crate::model::{Code, Failure, Id, OrFail, Result};
use crate::orchestrator::Orchestrator;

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

    /// The caller's variables if it gave any, and otherwise the daemon's.
    pub fn environment(&self, given: Option<BTreeMap<String, String>>) -> Environment {
        given.map_or_else(|| self.orchestrator.config().env.clone(), |env| env.into_iter().collect())
    }

    /// An orchestrator with the settings of the submission's caller. It makes the submission's folder absolute.
    pub async fn for_caller(&self, submission: &mut Submission) -> Result<Orchestrator> {
        let (own, env) = (self.orchestrator.config(), self.environment(submission.env.take()));
        submission.resolve_names(&self.orchestrator).await?;
        if submission.earlier_work().is_none() {
            submission.cwd =
                Some(caller::folder(submission.cwd.as_ref().and_then(|dir| dir.to_str()), self.dir(), own)?);
        }
        self.orchestrator.with_config(Config::load_with(submission.dir(&self.orchestrator).await?, env)?)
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
