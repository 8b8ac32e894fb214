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
        Self { phase: Phase::Waiting, ask, engine, turns: 0 }
    }

    pub fn wait(&mut self, ask: Ask) {
        self.phase = Phase::Waiting;
        self.ask = ask;
    }

    pub fn admit(&mut self, engine: usize) {
        self.phase = Phase::Flying;
        self.engine = Some(engine);
    }

    pub fn go_away(&mut self, served: Option<Served>, now: Duration) {
        self.phase = Phase::Away { since: now, errand: served.map(|served| served.errand).unwrap_or_default() };
        self.turns += u64::from(served.is_some());
    }
}
