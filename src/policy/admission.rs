//! Which conversation may send its next request.

use std::collections::BTreeMap;
use std::time::Duration;

use super::pace::Pace;
use crate::config::EngineConfig;
use crate::model::Usage;

/// A conversation's place in line. Lower is older.
pub type SeatId = u64;

pub struct Admission {
    max_concurrent: usize,
    requests: Pace,
    tokens: Pace,
    /// The size of each request that waits, and of each in flight.
    waiting: BTreeMap<SeatId, u64>,
    flying: BTreeMap<SeatId, u64>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    pub admitted: Vec<SeatId>,
    /// When to decide again, even if nothing happens.
    pub again_at: Option<Duration>,
}

impl Admission {
    pub fn new(config: &EngineConfig) -> Self {
        let (requests, tokens) = (Pace::new(config.requests_per_minute), Pace::new(config.tokens_per_minute));
        Self {
            max_concurrent: config.max_concurrent,
            requests,
            tokens,
            waiting: BTreeMap::new(),
            flying: BTreeMap::new(),
        }
    }

    pub fn ask(&mut self, seat: SeatId, tokens: u64) {
        self.waiting.insert(seat, tokens);
    }

    pub fn finish(&mut self, seat: SeatId, usage: Option<Usage>) {
        if let Some((estimated, usage)) = self.flying.remove(&seat).zip(usage) {
            self.tokens.settle(estimated, usage.total_tokens());
        }
    }

    pub fn leave(&mut self, seat: SeatId) {
        self.waiting.remove(&seat);
    }

    pub fn decide(&mut self, now: Duration) -> Decision {
        let mut decision = Decision::default();
        while self.flying.len() < self.max_concurrent
            && let Some(oldest) = self.waiting.first_entry()
        {
            let ready_at = self.requests.ready_at().max(self.tokens.ready_at());
            if ready_at > now {
                decision.again_at = Some(ready_at);
                break;
            }
            let (seat, tokens) = oldest.remove_entry();
            self.requests.spend(1, now);
            self.tokens.spend(tokens, now);
            self.flying.insert(seat, tokens);
            decision.admitted.push(seat);
        }
        decision
    }
}
