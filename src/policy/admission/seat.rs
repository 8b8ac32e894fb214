//! One conversation, as admission sees it.

use std::time::Duration;

use super::request::{Ask, Errand, Served};

pub struct Seat {
    pub phase: Phase,
    /// Its latest request.
    pub ask: Ask,
    /// Where its latest request went, unless that engine has failed.
    pub engine: Option<usize>,
    pub turns: u64,
    /// Its latest prompt by the engine's count. The `ask` is an estimate, and may be above that of the next one.
    pub counted_tokens: u64,
    /// How many have been let in from behind it, while it has waited for room.
    pub times_passed: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Waiting,
    Flying,
    /// Running tools.
    Away {
        since: Duration,
        errand: Errand,
    },
}

impl Seat {
    pub fn new(ask: Ask, engine: Option<usize>) -> Self {
        Self { phase: Phase::Waiting, ask, engine, turns: 0, counted_tokens: 0, times_passed: 0 }
    }

    pub fn wait(&mut self, ask: Ask) {
        self.phase = Phase::Waiting;
        self.ask = ask;
    }

    pub fn admit(&mut self, engine: usize) {
        self.phase = Phase::Flying;
        self.engine = Some(engine);
        self.times_passed = 0;
    }

    pub fn go_away(&mut self, served: Option<Served>, now: Duration) {
        self.phase = Phase::Away { since: now, errand: served.map(|served| served.errand).unwrap_or_default() };
        if let Some(served) = served {
            self.turns += 1;
            self.counted_tokens = served.usage.input_tokens;
        }
    }
}
