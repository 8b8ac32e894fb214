//! How workers reach the engine actor.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ractor::ActorCell;
use tokio::sync::watch;
use tracing::Instrument;

use super::actor::{EngineActor, Setup};
use super::messages::{Lease, Message};
use crate::actors::address::{Address, spawn, tell};
use crate::model::Result;
use crate::policy::admission::{Ask, SeatId};
use crate::protocols::dialect::Dialect;
use crate::telemetry::spans;

#[derive(Clone)]
pub struct Engine {
    address: Address<Message>,
    setup: Arc<Setup>,
    seats: Arc<AtomicU64>,
    /// What its servers have refused so far.
    dialect: watch::Sender<Dialect>,
    /// Every handle but the root's has a receiver.
    users: watch::Sender<()>,
    _user: Option<watch::Receiver<()>>,
}

impl Engine {
    pub async fn start(setup: Setup, supervisor: ActorCell) -> Result<Self> {
        let setup = Arc::new(setup);
        Ok(Self {
            address: Address::new(spawn(EngineActor, setup.clone(), supervisor).await?),
            setup,
            seats: Arc::default(),
            dialect: watch::Sender::default(),
            users: watch::Sender::new(()),
            _user: None,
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

    pub fn lend(&self) -> Self {
        Self { _user: Some(self.users.subscribe()), ..self.clone() }
    }

    pub fn is_lent(&self) -> bool {
        !self.users.is_closed()
    }

    pub async fn all_returned(&self) {
        self.users.closed().await;
    }

    #[cfg(test)]
    pub fn crash(&self) {
        tell(&self.address.current(), Message::Crash);
    }

    pub fn stop(&self) {
        self.address.current().stop(None);
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect.borrow().clone()
    }

    pub fn remember(&self, dialect: &Dialect) {
        self.dialect.send_modify(|known| known.learn(dialect));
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
