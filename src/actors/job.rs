//! What the actors of one orchestrator share, and what those of one job do.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use tokio::sync::{Mutex, OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::engine::Engine;
use super::fleet::Bus;
use super::git::Git;
use super::tools::Toolbox;
use crate::config::Config;
use crate::engine::Model;
use crate::extensions::Extensions;
use crate::model::{Code, Failure, Id, OrFail, Result};
use crate::protocols::text::clip;
use crate::sandbox::Host;
use crate::store::{Lock, Request, Store};
use crate::telemetry::spans;
use crate::worktree::Layer;

/// What jobs share: `config` and its `bus` within one configuration, and the rest across all of them.
#[derive(Clone)]
pub struct Services {
    pub config: Config,
    pub store: Store,
    pub tools: Arc<Toolbox>,
    /// The way to cancel each task and plan that this orchestrator is running.
    pub running: Arc<DashMap<Id, CancellationToken>>,
    /// By their size, since each caller's `sandbox.max_commands` is honoured.
    rooms: Arc<DashMap<usize, Rooms>>,
    bus: Arc<OnceCell<Arc<Bus>>>,
}

#[derive(Clone)]
pub(super) struct Rooms {
    pub commands: Arc<Semaphore>,
    /// Bounds the tasks that need no model, as the engine bounds those that do.
    pub scripted_tasks: Arc<Semaphore>,
}

impl Services {
    pub fn new(config: Config, store: Store, tools: Toolbox) -> Self {
        Self {
            config,
            store,
            tools: Arc::new(tools),
            running: Arc::default(),
            rooms: Arc::default(),
            bus: Arc::default(),
        }
    }

    pub fn with_config(&self, config: Config) -> Self {
        let bus = if config.nats == self.config.nats { self.bus.clone() } else { Arc::default() };
        Self { config, bus, ..self.clone() }
    }

    pub(super) fn with_store(self, store: Store) -> Self {
        Self { store, ..self }
    }

    /// The connection to `nats.url`.
    pub async fn bus(&self) -> Result<Arc<Bus>> {
        self.bus.get_or_try_init(|| Box::pin(async { Bus::connect(&self.config).await.map(Arc::new) })).await.cloned()
    }

    pub(super) fn rooms(&self) -> Rooms {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from).max(4);
        let size = Some(self.config.sandbox.max_commands).filter(|most| *most > 0).unwrap_or_else(cores);
        let room = || Arc::new(Semaphore::new(size.min(Semaphore::MAX_PERMITS)));
        self.rooms.entry(size).or_insert_with(|| Rooms { commands: room(), scripted_tasks: room() }).clone()
    }
}

/// A plan or a lone task, while it runs.
pub struct JobContext {
    pub services: Arc<Services>,
    pub id: Id,
    pub request: Request,
    pub host: Arc<Host>,
    pub git: Git,
    /// Absent if no task needs one.
    pub engine: Option<(Engine, Model)>,
    /// Present on a runner, which hands its work in and lands nothing.
    pub(super) coordinators_checkout: Option<PathBuf>,
    pub(super) rooms: Rooms,
    pub(super) extensions: Extensions,
    pub(super) seed: OnceCell<Option<Arc<Layer>>>,
    pub(super) instructions: OnceCell<(String, Option<String>)>,
    /// Setup runs once for all the tasks that wait for it.
    pub(super) setup_turn: Mutex<()>,
}

impl JobContext {
    pub fn new(
        services: Arc<Services>,
        id: Id,
        request: Request,
        host: Arc<Host>,
        git: Git,
        engine: Option<(Engine, Model)>,
    ) -> Self {
        Self {
            coordinators_checkout: None,
            rooms: services.rooms(),
            extensions: Extensions::default(),
            services,
            id,
            request,
            host,
            git,
            engine,
            seed: OnceCell::new(),
            instructions: OnceCell::new(),
            setup_turn: Mutex::new(()),
        }
    }

    pub(super) fn config(&self) -> &Config {
        &self.services.config
    }

    pub(super) fn store(&self) -> &Store {
        &self.services.store
    }

    pub(super) fn is_on_runner(&self) -> bool {
        self.coordinators_checkout.is_some()
    }

    /// Puts a prompt, a command or a result on `span`, if the user has asked for that.
    pub(super) fn trace_content(&self, span: &Span, name: &'static str, text: impl FnOnce() -> String) {
        const MOST_BYTES: usize = 64 << 10;
        if self.config().traces_content() {
            spans::record_text(span, name, clip(&self.config().redact(&text()), MOST_BYTES).into_owned());
        }
    }

    /// Waits for room to run a command.
    pub(super) async fn command_turn(&self, cancel: &CancellationToken) -> Result<(OwnedSemaphorePermit, Lock)> {
        let (permit, mut paused) = (take_turn(&self.rooms.commands, "commands", cancel).await?, None);
        self.host.require_free_disk()?;
        loop {
            if let Some(lock) = self.store().try_command()? {
                return Ok((permit, lock));
            }
            paused.get_or_insert_with(|| spans::wait("measurement"));
            cancel
                .run_until_cancelled(tokio::time::sleep(Duration::from_millis(100)))
                .await
                .ok_or_else(Failure::cancelled)?;
        }
    }
}

pub async fn take_turn(room: &Arc<Semaphore>, queue: &str, cancel: &CancellationToken) -> Result<OwnedSemaphorePermit> {
    if let Ok(permit) = room.clone().try_acquire_owned() {
        return Ok(permit);
    }
    let wait = async { room.clone().acquire_owned().await.or_fail(Code::Crashed, queue) };
    unless_cancelled(cancel, wait.instrument(spans::wait(queue))).await
}

pub fn unless_cancelled<T>(
    cancel: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    let work = Box::pin(work);
    async move { cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Failure::cancelled())) }
}
