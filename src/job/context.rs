//! What the actors of one orchestrator share, and what those of one job do.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use dashmap::{DashMap, DashSet};
use tokio::sync::{Mutex, OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{Instrument, Span};

use super::engines::Engines;
use super::outside::Pythons;
use crate::actors::git::Git;
use crate::config::Config;
use crate::embedding::{Account, CustomTool, Hooks, Tenant};
use crate::engine::{Client, Transport};
use crate::extensions::Extensions;
use crate::fleet::Bus;
use crate::model::{Code, Failure, Id, Notice, OrFail, Result};
use crate::sandbox::Host;
use crate::store::{Lock, Request, Store};
use crate::telemetry::spans;
use crate::worktree::Layer;

/// What jobs share: `config` and its `bus` within one configuration, and the rest across all of them.
#[derive(Clone)]
pub struct Services {
    pub config: Config,
    pub store: Store,
    /// The jobs that this orchestrator is running.
    pub running: Arc<DashSet<Id>>,
    /// Cancelled when the orchestrator is gone, and nothing more may be recorded.
    pub dropped: CancellationToken,
    pub hooks: Arc<Hooks>,
    pub transport: Transport,
    /// Those of one handle, beside the orchestrator's own.
    pub tools: Vec<CustomTool>,
    pub account: Option<Arc<Account>>,
    /// By their tenant and their size, since each caller's `sandbox.max_commands` is honoured.
    rooms: Arc<DashMap<(u64, usize), Rooms>>,
    bus: Arc<OnceCell<Arc<Bus>>>,
}

#[derive(Clone)]
pub struct Rooms {
    pub commands: Arc<Semaphore>,
    /// Bounds the tasks that need no model, as the engine bounds those that do.
    pub scripted_tasks: Arc<Semaphore>,
}

impl Services {
    pub fn new(config: Config, store: Store) -> Self {
        Self {
            config,
            store,
            dropped: CancellationToken::new(),
            running: Arc::default(),
            hooks: Arc::default(),
            transport: Transport::default(),
            tools: Vec::new(),
            account: None,
            rooms: Arc::default(),
            bus: Arc::default(),
        }
    }

    pub fn with_config(&self, config: Config) -> Self {
        let bus = if config.nats == self.config.nats { self.bus.clone() } else { Arc::default() };
        Self { config, bus, ..self.clone() }
    }

    pub fn with_store(self, store: Store) -> Self {
        Self { store, ..self }
    }

    pub fn tenant(&self) -> Option<&Tenant> {
        self.account.as_ref().map(|account| &account.tenant)
    }

    pub fn tenant_number(&self) -> u64 {
        self.account.as_ref().map_or(0, |account| account.number)
    }

    /// One for each configured server, with the orchestrator's own key.
    pub fn clients(&self) -> Result<Vec<Client>> {
        Client::all(&self.config, &self.transport)
    }

    /// The same server, as this tenant reaches it.
    pub fn own_client(&self, client: &Client) -> Client {
        self.tenant()
            .and_then(|tenant| tenant.api_key.clone())
            .map_or_else(|| client.clone(), |key| client.with_key(key))
    }

    /// The connection to `nats.url`.
    pub async fn bus(&self) -> Result<Arc<Bus>> {
        self.bus.get_or_try_init(|| Box::pin(async { Bus::connect(&self.config).await.map(Arc::new) })).await.cloned()
    }

    pub fn rooms(&self) -> Rooms {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from).max(4);
        let size = Some(self.config.sandbox.max_commands).filter(|most| *most > 0).unwrap_or_else(cores);
        let room = || Arc::new(Semaphore::new(size.min(Semaphore::MAX_PERMITS)));
        self.rooms
            .entry((self.tenant_number(), size))
            .or_insert_with(|| Rooms { commands: room(), scripted_tasks: room() })
            .clone()
    }
}

/// A plan or a lone task, while it runs.
pub struct Job {
    pub services: Arc<Services>,
    pub id: Id,
    pub request: Request,
    pub host: Arc<Host>,
    pub git: Git,
    pub engines: Engines,
    /// Present on a runner, which hands its work in and lands nothing.
    pub coordinators_checkout: Option<String>,
    /// Stops all of its commands and workers.
    pub stop: CancellationToken,
    stopped_by: OnceLock<Failure>,
    /// Has a member for each task that a session has been given.
    pub assignments: TaskTracker,
    pub rooms: Rooms,
    pub extensions: Extensions,
    pub seed: OnceCell<Option<Arc<Layer>>>,
    pub instructions: OnceCell<(String, Option<String>)>,
    /// Setup runs once for all the tasks that wait for it.
    pub setup_turn: Mutex<()>,
    /// For each check that has passed on a clean build, whether the project's build had to run first.
    pub needs_rebuild: DashMap<String, bool>,
    /// Set once the user's key has failed to sign, so that nobody waits for it again.
    pub unsigned: OnceLock<Notice>,
    distrusts_builds: AtomicBool,
    pythons: OnceLock<Pythons>,
}

impl Job {
    pub fn new(services: Arc<Services>, id: Id, request: Request, host: Arc<Host>, git: Git, engines: Engines) -> Self {
        Self {
            coordinators_checkout: None,
            stop: CancellationToken::new(),
            stopped_by: OnceLock::new(),
            assignments: TaskTracker::new(),
            rooms: services.rooms(),
            extensions: Extensions::default(),
            services,
            id,
            request,
            host,
            git,
            engines,
            seed: OnceCell::new(),
            instructions: OnceCell::new(),
            setup_turn: Mutex::new(()),
            needs_rebuild: DashMap::new(),
            unsigned: OnceLock::new(),
            distrusts_builds: AtomicBool::new(false),
            pythons: OnceLock::new(),
        }
    }

    /// The same job on other terms, for before any of its work has begun.
    pub fn with_request(&self, request: Request) -> Self {
        let Self { services, id, host, git, engines, .. } = self;
        let job = Self::new(services.clone(), id.clone(), request, host.clone(), git.clone(), engines.clone());
        Self { stop: self.stop.clone(), ..job }
    }

    pub fn config(&self) -> &Config {
        &self.services.config
    }

    pub fn store(&self) -> &Store {
        &self.services.store
    }

    /// Warns of something that concerns all of its tasks.
    pub async fn warn(&self, notice: Notice) -> Result<()> {
        self.store().warn(&self.id, [notice]).await
    }

    /// Makes all of its later checks clean, since cached build output has swayed one.
    pub fn distrust_builds(&self) {
        self.distrusts_builds.store(true, Ordering::Relaxed);
    }

    pub fn distrusts_builds(&self) -> bool {
        self.distrusts_builds.load(Ordering::Relaxed)
    }

    /// The seed must have been made.
    pub(super) fn pythons(&self) -> &Pythons {
        let seed = self.seed.get().and_then(Option::as_deref);
        self.pythons.get_or_init(|| Pythons::find(&self.git.repo.root, seed, &self.config().env, &self.host))
    }

    pub fn is_on_runner(&self) -> bool {
        self.coordinators_checkout.is_some()
    }

    pub fn has_runners(&self) -> bool {
        self.config().nats.url.is_some() && !self.is_on_runner()
    }

    /// Stops its workers, and waits until they have saved their work.
    pub async fn stop_for(&self, cause: Failure) {
        self.stopped_by.get_or_init(|| cause);
        self.stop.cancel();
        self.assignments.close();
        self.assignments.wait().await;
    }

    /// Why the job was stopped, in place of the mere cancellation that its parts see.
    pub fn explain(&self, failure: Failure) -> Failure {
        self.stopped_by.get().filter(|_| failure.code == Code::Cancelled).cloned().unwrap_or(failure)
    }

    /// Puts a prompt, a command or a result on `span`, if the user has asked for that.
    pub fn trace_content(&self, span: &Span, name: &'static str, text: impl FnOnce() -> String) {
        spans::record(span, self.config().traced(text).map(|text| (name, text.into())));
    }

    /// Waits for room to run a command.
    pub async fn command_turn(&self, cancel: &CancellationToken) -> Result<(OwnedSemaphorePermit, Lock)> {
        let permit = take_turn(&self.rooms.commands, "commands", cancel).await?;
        self.host.require_free_disk()?;
        loop {
            if let Some(lock) = self.store().try_command()? {
                return Ok((permit, lock));
            }
            unless_cancelled(cancel, self.store().wait_out_pause().instrument(spans::wait("measurement"))).await?;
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
