//! A runner: it claims offers while it has room for them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::board::Board;
use super::bus::OrRetry;
use super::lease::Lease;
use super::offer::Offer;
use super::runner::Runner;
use super::visit::Visit;
use super::wire::PROTOCOL;
use crate::actors::engine::Engine;
use crate::actors::root::Root;
use crate::engine::{Client, Model, RunnerStatus, all_failed};
use crate::job::Services;
use crate::model::{Code, Failure, OrFail, Result, digest_of};
use crate::policy::admission::Ask;
use crate::protocols::chat::estimate_tokens;
use crate::sandbox::Host;

const PAUSE: Duration = Duration::from_secs(2);
/// How long a runner that is stopped tries to hand its tasks back.
const GRACE: Duration = Duration::from_secs(20);

/// Takes tasks until `stop`, and then hands back those that it has.
pub async fn serve(
    root: Root,
    services: Arc<Services>,
    host: Arc<Host>,
    stop: CancellationToken,
    tell: Arc<dyn Fn(&str) + Send + Sync>,
) -> Result<()> {
    let config = &services.config;
    let _only_one = services.store.try_lock("runner")?.ok_or_else(|| {
        Failure::new(Code::AlreadyRunning, "a runner is using this BRANT_HOME already")
            .hint("Give each runner a home of its own.")
    })?;
    let usual_name = || {
        let home = digest_of(config.home.as_os_str().as_encoded_bytes());
        format!("{}-{}", rustix::system::uname().nodename().to_string_lossy(), &home[..4])
    };
    let clients = services.clients()?;
    let (bus, name) = (services.bus().await?, config.nats.name.clone().unwrap_or_else(usual_name));
    if bus.roster().await?.iter().any(|runner| runner.name == name) {
        return Err(Failure::new(Code::InvalidConfig, format!("a runner named `{name}` is connected already"))
            .hint("Give each its own --name, or none."));
    }
    let runner = Arc::new(Runner {
        bus,
        name,
        places: Arc::new(Semaphore::new(config.budget.workers.min(Semaphore::MAX_PERMITS))),
        engines: watch::Sender::default(),
        board: Board::default(),
        attempts: TaskTracker::new(),
        services: services.clone(),
        root,
        host,
        stop,
        tell,
    });
    // What a killed runner had not reported has been done again elsewhere by now.
    let _ = std::fs::remove_dir_all(runner.folder().join("attempts"));
    runner.look_at_engines(&clients).await;
    let watch_engines = async {
        loop {
            sleep(PAUSE).await;
            runner.look_at_engines(&clients).await;
        }
    };
    let ended = tokio::select! {
        () = runner.stop.cancelled() => Ok(()),
        failed = Box::pin(runner.answer_roll_calls()) => failed,
        never = Box::pin(runner.board.follow(&runner.bus)) => match never {},
        never = Box::pin(runner.take_tasks(true)) => match never {},
        never = Box::pin(runner.take_tasks(false)) => match never {},
        never = Box::pin(watch_engines) => never,
    };
    runner.stop.cancel();
    runner.attempts.close();
    let _ = tokio::time::timeout(GRACE, runner.attempts.wait()).await;
    ended
}

impl Runner {
    async fn look_at_engines(&self, clients: &[Client]) {
        let engines = join_all(clients.iter().map(Client::status)).await;
        match (all_failed(&engines), all_failed(&self.engines.send_replace(engines.clone()))) {
            (Some(failure), None) => (self.tell)(&format!("{failure}; taking only tasks that need no model")),
            (None, Some(_)) => (self.tell)("the engine works again"),
            _ => {}
        }
    }

    async fn answer_roll_calls(&self) -> Result<()> {
        let mut calls = self.bus.client.subscribe(self.bus.roll_call()).await.or_retry()?;
        self.bus.client.flush().await.or_retry()?;
        (self.tell)(&format!("joined as {}; sandbox: {}", self.name, self.host.level()));
        while let Some(call) = calls.next().await {
            let status = RunnerStatus {
                name: self.name.clone(),
                labels: self.services.config.nats.labels.clone(),
                sandbox: self.host.level(),
                tasks: self.attempts.len(),
                engines: self.engines.borrow().clone(),
                protocol: PROTOCOL,
            };
            if let Some(inbox) = call.reply {
                let _ = self.bus.client.publish(inbox, serde_json::json!(status).to_string().into()).await;
            }
        }
        Err(Failure::new(Code::NatsFailed, "NATS has closed the connection"))
    }

    /// One at a time, each after the last has begun, so that no task waits here while another runner is free.
    async fn take_tasks(self: &Arc<Self>, needs_model: bool) -> Infallible {
        let fits = |offer: &Offer| {
            offer.needs_model == needs_model
                && offer.suits(&self.name, &self.services.config.nats.labels)
                && offer.reserved_for.as_ref().is_none_or(|name| *name == self.name)
        };
        let take_one = async || {
            let place = self.places.clone().acquire_owned().await.or_fail(Code::Crashed, "the runner")?;
            let engine = self.wait_for_room(needs_model).await?;
            while let Some(offer) = self.board.take(fits) {
                let Some(lease) = Lease::claim(&self.bus, &offer).await? else { continue };
                let attempt = Visit::new(self.clone(), offer, engine);
                let begun = attempt.begun.clone();
                self.attempts.spawn(async move {
                    Box::pin(attempt.run(lease)).await;
                    drop(place);
                });
                begun.cancelled().await;
                break;
            }
            Ok::<_, Failure>(())
        };
        let mut last_failure = None;
        loop {
            self.board.wait_for(fits).await;
            let failure = take_one().await.err();
            if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
                (self.tell)(&format!("a task is waiting, and can't be taken: {failure}"));
            }
            last_failure = failure;
            if last_failure.is_some() {
                sleep(PAUSE).await;
            }
        }
    }

    /// Stands in line as a new task would, and steps aside when its turn comes.
    async fn wait_for_room(&self, needs_model: bool) -> Result<Option<(Engine, Model)>> {
        self.host.require_free_disk()?;
        if !needs_model {
            return self
                .services
                .rooms()
                .scripted_tasks
                .acquire()
                .await
                .or_fail(Code::Crashed, "the runner")
                .map(|_| None);
        }
        let (engine, model) = self.root.engine(&self.services).await?;
        let tokens = estimate_tokens(self.root.tools.definitions.get().len());
        engine
            .seat()
            .lease(Ask { tokens, head_tokens: tokens, window_tokens: model.context_tokens, tenant: 0 })
            .await?;
        Ok(Some((engine, model)))
    }
}
