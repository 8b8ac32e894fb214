//! The daemon's life: one for each home, until it is stopped, long idle, or older than its binary.

use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::registry::{DRAINING, Entry, LOCK, Program, Registry};
use super::service::{Role, Service};
use super::{client, http};
use crate::config::Config;
use crate::model::{Code, Failure, Id, Result};
use crate::orchestrator::Orchestrator;
use crate::store::Lock;

const TICK: Duration = Duration::from_millis(500);
const RETENTION_PAUSE: Duration = Duration::from_secs(3600);

/// What the process should do once [`serve`] has returned.
pub enum Ending {
    /// Exit at once. Unfinished work stays as it is, for the next daemon.
    Exit,
    /// Become this newer binary.
    Replace(PathBuf),
}

/// Runs the daemon. `listening` is told the port and the token. `stop` ends it.
pub async fn serve(
    mut config: Config,
    role: Role,
    listening: impl FnOnce(u16, &str),
    stop: impl Future<Output = ()>,
) -> Result<Ending> {
    if matches!(role, Role::OnDemand) {
        // It has no repository of its own in which to look for names.
        config.dir = None;
    }
    let mut builder = Orchestrator::builder(config);
    builder.is_daemon = true;
    let orchestrator = Arc::new(builder.start().await?);
    let (config, program) = (orchestrator.config(), Program::installed()?);
    let (registry, taken) = (Registry::of(&config.home)?, "a daemon is running for this BRANT_HOME already");
    // A client that only looks holds the lock for a moment.
    let lock = timeout(TICK, orchestrator.store().lock(LOCK)).await;
    let lock = lock
        .map_err(|_| Failure::new(Code::AlreadyRunning, taken).hint("Use that one, or end it with `brant stop`."))??;

    let orphans = orchestrator.orphans().await?;
    // Whoever waits for the last daemon's work will try its port again.
    let last_port = registry.entry().map(|entry| entry.port).filter(|_| !orphans.is_empty());
    let (listener, port) = listen(last_port.into_iter().chain([config.server.port, 0]))?;
    let service = Arc::new(Service {
        orchestrator: orchestrator.clone(),
        role,
        port,
        token: registry.renew_token()?,
        requests: TaskTracker::new(),
        starting: TaskTracker::new(),
        last_request: watch::Sender::new(Instant::now()),
        stop: CancellationToken::new(),
        successor: watch::Sender::new(None),
    });
    let [draining, port_is_free] = [(); 2].map(|()| CancellationToken::new());
    let goes_with_listener = port_is_free.clone().drop_guard();
    let listener = listener.tap_io(move |stream| {
        let _ = (&goes_with_listener, stream.set_nodelay(true));
    });
    let server =
        axum::serve(listener, http::router(service.clone())).with_graceful_shutdown(draining.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());
    registry.enter(&Entry { pid: std::process::id(), port, program: program.clone() })?;
    listening(port, &service.token);

    let adopting =
        AbortOnDropHandle::new(tokio::spawn(service.requests.track_future(adopt(orchestrator.clone(), orphans))));
    let retire = async {
        let successor = tokio::select! {
            successor = service.until_done(&program) => successor,
            never = apply_retention(&orchestrator) => match never {},
        };
        let _still_here = orchestrator.store().try_share(DRAINING)?;
        draining.cancel();
        port_is_free.cancelled().await;
        drop((adopting, lock));
        // New work goes to the new binary at once, while this one finishes what it has.
        if let (Some(successor), Role::OnDemand) = (&successor, &service.role) {
            client::spawn(successor, config)?;
        }
        while service.is_busy() && !registry.is_stopped() {
            sleep(TICK / 10).await;
        }
        let _ = timeout(2 * TICK, server).await;
        Ok(successor
            .filter(|_| !service.is_on_demand())
            .map_or(Ending::Exit, |successor| Ending::Replace(successor.path)))
    };
    let ending = tokio::select! {
        ending = retire => ending,
        () = stop => registry.mark_stopped().map(|()| Ending::Exit),
        // The pause lets the answer to the request out.
        () = async { service.stop.cancelled().await; sleep(TICK / 10).await } => registry.mark_stopped().map(|()| Ending::Exit),
    };
    // Dropping it would race with its workers, which could record themselves as failed.
    std::mem::forget(service);
    ending
}

impl Service {
    /// Returns when it should take no more work, with the binary that is to follow it if there is one.
    async fn until_done(&self, own: &Program) -> Option<Program> {
        let (idle_time, mut offers) =
            (Duration::from_secs(self.orchestrator.config().server.idle_secs), self.successor.subscribe());
        loop {
            let _ = timeout(TICK, offers.changed()).await;
            let offered = offers.borrow().clone();
            // A service manager would take the exit of a foreground daemon for the end of its successor too.
            if let Some(newer) =
                offered.into_iter().chain(Program::installed()).find(|program| program.modified > own.modified)
                && (self.is_on_demand() || !self.is_busy())
                && newer.works().await
            {
                return Some(newer);
            }
            if self.is_busy() {
                self.last_request.send_replace(Instant::now());
            } else if self.is_on_demand() && self.last_request.borrow().elapsed() > idle_time {
                return None;
            }
        }
    }
}

fn listen(ports: impl Iterator<Item = u16>) -> Result<(TcpListener, u16)> {
    let bind = |port| {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
        let port = socket.local_addr()?.port();
        std::io::Result::Ok((socket.listen(4096)?, port))
    };
    ports
        .map(bind)
        .find_map(Result::ok)
        .ok_or_else(|| Failure::new(Code::DaemonFailed, "no port on 127.0.0.1 can be opened"))
}

/// Oldest first, which keeps each session in order. An engine that may be starting is waited for.
async fn adopt(orchestrator: Arc<Orchestrator>, mut orphans: Vec<(Id, Option<Lock>)>) {
    let (began, patience) = (Instant::now(), Duration::from_secs(orchestrator.config().engine.startup_secs));
    let mut told = HashSet::new();
    while !orphans.is_empty() {
        for (id, claim) in std::mem::take(&mut orphans) {
            let Err(failure) = Box::pin(orchestrator.adopt(&id)).await else { continue };
            let is_elsewhere = failure.code == Code::AlreadyRunning;
            if !is_elsewhere && (!failure.retryable || began.elapsed() > patience) {
                let cause = Failure::new(Code::Interrupted, format!("the daemon could not go on with this: {failure}"));
                let _ = Box::pin(
                    orchestrator
                        .end_orphan(&id, cause.hint(format!("{} Then `brant resume` takes it up.", failure.hint))),
                )
                .await;
                continue;
            }
            if !is_elsewhere && told.insert(id.clone()) {
                let _ = orchestrator
                    .store()
                    .note(&id, format!("the daemon is waiting to go on with this: {failure}"))
                    .await;
            }
            orphans.push((id, claim));
        }
        sleep(if orphans.is_empty() { Duration::ZERO } else { 2 * TICK }).await;
    }
}

async fn apply_retention(orchestrator: &Orchestrator) -> std::convert::Infallible {
    loop {
        let _ = Box::pin(orchestrator.apply_retention()).await;
        sleep(RETENTION_PAUSE).await;
    }
}
