//! What the parts of a runner share.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::board::Board;
use super::bus::Bus;
use crate::actors::root::Root;
use crate::engine::EngineStatus;
use crate::job::Services;
use crate::sandbox::Host;

pub struct Runner {
    pub root: Root,
    pub services: Arc<Services>,
    pub host: Arc<Host>,
    pub bus: Arc<Bus>,
    pub name: String,
    pub stop: CancellationToken,
    pub tell: Arc<dyn Fn(&str) + Send + Sync>,
    pub board: Board,
    pub attempts: TaskTracker,
    pub places: Arc<Semaphore>,
    pub engines: watch::Sender<Vec<EngineStatus>>,
}

impl Runner {
    pub fn folder(&self) -> PathBuf {
        self.services.config.home.join("runner")
    }
}
