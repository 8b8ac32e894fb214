//! The engine actor: it decides whose request goes next and where, and watches the engines' health.
//!
//! The holder of a lease streams its own reply, so no token enters a mailbox. Seats and leases are
//! given back when they are dropped, so a worker that panics or is killed leaks neither.

mod actor;
mod recovery;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ractor::{ActorCell, ActorRef};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use self::actor::Setup;
use self::actor::{EngineActor, Message};
use super::address::{Address, spawn, tell};
use crate::engine::Client;
use crate::model::Result;
use crate::policy::admission::{Ask, SeatId, Served};
use crate::telemetry::spans;

#[derive(Clone)]
pub struct Engine {
    address: Address<Message>,
    setup: Arc<Setup>,
    seats: Arc<AtomicU64>,
}

impl Engine {
    pub async fn start(setup: Setup, supervisor: ActorCell) -> Result<Self> {
        let setup = Arc::new(setup);
        Ok(Self {
            address: Address::new(spawn(EngineActor, setup.clone(), supervisor).await?),
            setup,
            seats: Arc::default(),
        })
    }

    pub fn is(&self, actor: &ActorCell) -> bool {
        self.address.current().get_id() == actor.get_id()
    }

    pub async fn restart(&self, supervisor: ActorCell) -> Result<()> {
        self.address.rebind(spawn(EngineActor, self.setup.clone(), supervisor).await?);
        Ok(())
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// Whether anyone but the root has a handle.
    pub fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.seats) > 1
    }

    pub fn stop(&self) {
        self.address.current().stop(None);
    }

    /// A place in line for one conversation.
    pub fn seat(&self) -> Seat {
        Seat { id: self.seats.fetch_add(1, Ordering::Relaxed), address: self.address.clone() }
    }
}

pub struct Seat {
    id: SeatId,
    address: Address<Message>,
}

impl Seat {
    /// Waits until the request may be sent.
    pub async fn lease(&self, ask: Ask) -> Result<Lease> {
        self.address.ask(|answer| Message::Ask { seat: self.id, ask, answer }).instrument(spans::wait("engine")).await
    }

    /// Gives up its room in the cache, and keeps its place in line.
    pub fn vacate(&self) {
        tell(&self.address.current(), Message::Leave(self.id));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.vacate();
    }
}

/// The right to have one request in flight.
pub struct Lease {
    pub client: Client,
    /// Cancelled when the engine is found to be hung or down.
    pub outage: CancellationToken,
    pub pulse: Arc<Pulse>,
    pub report: Report,
    seat: SeatId,
    actor: ActorRef<Message>,
}

/// What the holder of a lease found.
#[derive(Clone, Copy)]
pub enum Report {
    Nothing,
    Served(Served),
    EngineDown,
}

impl Drop for Lease {
    fn drop(&mut self) {
        tell(&self.actor, Message::Finish { seat: self.seat, report: self.report });
    }
}

/// When a request last got a token.
#[derive(Default)]
pub struct Pulse(std::sync::Mutex<Option<Instant>>);

impl Pulse {
    pub fn beat(&self) {
        *self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner) = Some(Instant::now());
    }

    fn last(&self) -> Option<Instant> {
        *self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
