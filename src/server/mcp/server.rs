//! What a client's calls share, and how work is shown to that client.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

use super::Toolset;
use super::reply::Reply;
use crate::model::{Id, Result, Status, Work};
use crate::orchestrator::Orchestrator;
use crate::server::service::Service;
use crate::server::{Daemon, caller, views};

/// One client's server.
#[derive(Clone)]
pub struct Server {
    pub orchestrator: Arc<Orchestrator>,
    /// The daemon that this runs in. Without one, work is handed to a daemon outside.
    pub service: Option<Arc<Service>>,
    /// The folder that it was started in.
    pub dir: Option<PathBuf>,
    pub toolsets: Vec<Toolset>,
    /// The client has named a folder in Windows's way, so its shell is on that side of WSL.
    pub is_windows: Arc<AtomicBool>,
}

impl Server {
    /// The outcome, with a way to wait while it is unfinished.
    pub async fn outcome(&self, work: &Work, tasks: Range<usize>) -> Result<Value> {
        let mut value = views::outcome(work, tasks);
        if !work.status().is_finished() {
            value["wait_command"] = self.wait_command(work.id()).await?.into();
        }
        Ok(value)
    }

    /// The outcome, as an error if the work has ended without success.
    pub async fn verdict(&self, work: &Work) -> Result<Reply> {
        let is_error = work.status().is_finished() && work.status() != Status::Completed;
        Ok(Reply { is_error, ..Reply::of(self.outcome(work, views::FIRST_PAGE).await?) })
    }

    pub async fn wait_command(&self, id: &Id) -> Result<String> {
        let port = match &self.service {
            Some(service) => Some(service.port),
            None => Daemon::ensure(&self.orchestrator).await.ok().map(|daemon| daemon.port()),
        };
        Ok(caller::wait_command(id, port, self.is_windows.load(Relaxed), self.orchestrator.config()))
    }

    /// Returns whether the work's daemon had died, and another was started.
    pub async fn revive(&self, id: &str) -> Result<bool> {
        Ok(self.service.is_none() && Daemon::revive(&self.orchestrator, id).await?)
    }
}
