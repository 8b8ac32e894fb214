//! The engine actor: it decides whose request goes next, and hands out leases.
//!
//! The holder of a lease streams its own reply, so no token enters a mailbox. Seats and leases are
//! given back when they are dropped, so a worker that panics or is killed leaks neither.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::address::{Address, Answer, spawn, tell};
use crate::config::EngineConfig;
use crate::engine::Client;
use crate::model::{Result, Usage};
use crate::policy::admission::{Admission, SeatId};
use crate::telemetry::spans;

#[derive(Clone)]
pub struct Engine {
    address: Address<Message>,
    config: EngineConfig,
    pub client: Client,
    seats: Arc<AtomicU64>,
}

impl Engine {
    pub async fn start(config: &EngineConfig, supervisor: ActorCell) -> Result<Self> {
        let client = Client::new(config)?;
        let address = Address::new(spawn(EngineActor, config.clone(), supervisor).await?);
        Ok(Self { address, config: config.clone(), client, seats: Arc::default() })
    }

    pub fn is(&self, actor: &ActorCell) -> bool {
        self.address.current().get_id() == actor.get_id()
    }

    pub async fn restart(&self, supervisor: ActorCell) -> Result<()> {
        self.address.rebind(spawn(EngineActor, self.config.clone(), supervisor).await?);
        Ok(())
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
    /// Waits until a request of about `tokens` may be sent.
    pub async fn lease(&self, tokens: u64) -> Result<Lease> {
        self.address
            .ask(|answer| Message::Ask { seat: self.id, tokens, answer })
            .instrument(spans::wait("engine"))
            .await
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        tell(&self.address.current(), Message::Leave(self.id));
    }
}

/// The right to have one request in flight.
pub struct Lease {
    seat: SeatId,
    actor: ActorRef<Message>,
    /// What the request turned out to cost.
    pub usage: Option<Usage>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        tell(&self.actor, Message::Finish { seat: self.seat, usage: self.usage });
    }
}

enum Message {
    Ask { seat: SeatId, tokens: u64, answer: Answer<Lease> },
    Finish { seat: SeatId, usage: Option<Usage> },
    Leave(SeatId),
    Wake,
}

struct EngineActor;

struct State {
    admission: Admission,
    waiting: HashMap<SeatId, Answer<Lease>>,
    began: Instant,
    alarm: Option<AbortOnDropHandle<()>>,
}

impl Actor for EngineActor {
    type Msg = Message;
    type State = State;
    type Arguments = EngineConfig;

    async fn pre_start(&self, _: ActorRef<Message>, config: EngineConfig) -> Result<State, ActorProcessingErr> {
        Ok(State { admission: Admission::new(&config), waiting: HashMap::new(), began: Instant::now(), alarm: None })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Ask { seat, tokens, answer } => {
                state.admission.ask(seat, tokens);
                state.waiting.insert(seat, answer);
            }
            Message::Finish { seat, usage } => state.admission.finish(seat, usage),
            Message::Leave(seat) => {
                state.admission.leave(seat);
                state.waiting.remove(&seat);
            }
            Message::Wake => {}
        }
        let now = state.began.elapsed();
        let decision = state.admission.decide(now);
        for seat in decision.admitted {
            let lease = Lease { seat, actor: myself.clone(), usage: None };
            // A lease that nobody takes is dropped, and so comes back.
            drop(state.waiting.remove(&seat).map(|answer| answer.send(lease)));
        }
        state.alarm = decision.again_at.map(|at| alarm(myself, at.saturating_sub(now)));
        Ok(())
    }
}

fn alarm(actor: ActorRef<Message>, after: Duration) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::time::sleep(after).await;
        tell(&actor, Message::Wake);
    }))
}
