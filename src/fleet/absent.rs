//! What stands in for the fleet in a build without the `nats` feature.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::actors::root::Root;
use crate::agent::Worker;
use crate::config::Config;
use crate::engine::RunnerStatus;
use crate::job::Services;
use crate::model::{Code, Failure, Result};
use crate::policy::lifecycle::Ticket;
use crate::sandbox::Host;

pub enum Bus {}

fn absent<T>() -> Result<T> {
    Err(Failure::new(Code::InvalidConfig, "nats.url is set, and this build of brant has no NATS client")
        .hint("Build it with the `nats` feature, or unset nats.url."))
}

impl Bus {
    pub async fn connect(_: &Config) -> Result<Self> {
        absent()
    }

    pub async fn roster(&self) -> Result<Vec<RunnerStatus>> {
        match *self {}
    }
}

pub async fn delegate(_: &mut Worker) -> Result<()> {
    absent()
}

pub async fn call_off(_: &Services, _: &mut Option<Ticket>) {}

pub async fn serve(
    _: Root,
    _: Arc<Services>,
    _: Arc<Host>,
    _: CancellationToken,
    _: Arc<dyn Fn(&str) + Send + Sync>,
) -> Result<()> {
    absent()
}
