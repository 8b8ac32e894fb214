//! What the engine actor is told, and what it hands out.

use std::sync::Arc;

use ractor::ActorRef;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::actors::address::{Answer, tell};
use crate::engine::Client;
use crate::policy::admission::{Ask, SeatId, Served};
use crate::protocols::metrics::Metrics;

pub enum Message {
    Ask {
        seat: SeatId,
        ask: Ask,
        answer: Answer<Lease>,
    },
    Finish {
        seat: SeatId,
        report: Report,
    },
    Leave(SeatId),
    Measured(usize, Option<Metrics>),
    Recovered(usize),
    Wake,
    #[cfg(test)]
    Crash,
}

/// The right to have one request in flight.
pub struct Lease {
    pub client: Client,
    /// Cancelled when the engine is found to be hung or down.
    pub outage: CancellationToken,
    /// Cancelled then too, and when the engine works on and has lost this request.
    pub lost: CancellationToken,
    pub pulse: Arc<Pulse>,
    pub report: Report,
    pub(super) seat: SeatId,
    pub(super) actor: ActorRef<Message>,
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

    pub(super) fn last(&self) -> Option<Instant> {
        *self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
