//! Whether an engine has room for a conversation that is not in its cache.

use std::collections::BTreeMap;
use std::time::Duration;

use super::cache::Cache;
use super::costs::Costs;
use super::habits::Habits;
use super::request::SeatId;
use super::seat::{Phase, Seat};

pub struct Room<'a> {
    pub cache: &'a Cache,
    pub costs: &'a Costs,
    pub habits: &'a Habits,
    pub seats: &'a BTreeMap<SeatId, Seat>,
    pub now: Duration,
}

impl Room<'_> {
    pub fn takes(&self, newcomer: &Seat) -> bool {
        let size = self.cache.size_of(self.tokens_after_reply(newcomer));
        let held = self.held_by_tenants();
        let held_by = |seat: &Seat| held.get(&seat.ask.tenant).copied().unwrap_or(0);
        // A tenant yields room for as long as it would still have more than the newcomer's tenant.
        let must_yield = |seat: &Seat| held_by(seat) > held_by(newcomer) + size + self.cache.size_of(seat.ask.tokens);
        let worth_keeping =
            |id: SeatId| self.seats.get(&id).filter(|seat| self.is_worth_keeping(seat) && !must_yield(seat));
        let mut kept: Vec<_> =
            self.cache.contents().filter_map(|(id, size)| Some((worth_keeping(id)?, size))).collect();
        if kept.is_empty() {
            return true;
        }
        // The engine evicts by age, and not by worth. Once those conversations are in flight, others will be older.
        if self.cache.evicted_by(size).filter_map(worth_keeping).any(|seat| self.is_worth_waiting_for(seat, size)) {
            return false;
        }
        kept.push((newcomer, size));
        self.cache.allows(kept.len()) && self.peak_size(&kept, newcomer) <= self.cache.room() as f64
    }

    fn held_by_tenants(&self) -> BTreeMap<u64, u64> {
        let mut held = BTreeMap::new();
        for (seat, size) in self.cache.contents().filter_map(|(id, size)| Some((self.seats.get(&id)?, size))) {
            *held.entry(seat.ask.tenant).or_default() += size;
        }
        held
    }

    /// A conversation that runs tools is worth its room if it will be back before that room could repay a reading.
    fn is_worth_keeping(&self, seat: &Seat) -> bool {
        self.time_away(seat).is_none_or(|time| time < self.patience(seat))
    }

    /// Waiting costs a newcomer's room until `seat` is back. Evicting it loses what its own room would have saved.
    fn is_worth_waiting_for(&self, seat: &Seat, newcomers_size: u64) -> bool {
        let time = self.time_away(seat).unwrap_or_default();
        let saved = self.patience(seat).saturating_sub(time).as_secs_f64() * self.cache.size_of(seat.ask.tokens) as f64;
        time.as_secs_f64() * newcomers_size as f64 <= saved
    }

    /// How much longer its tools are likely to run, if they are running.
    fn time_away(&self, seat: &Seat) -> Option<Duration> {
        let Phase::Away { since, errand } = seat.phase else { return None };
        Some(self.habits.time_left(errand, self.now.saturating_sub(since)))
    }

    /// A reading holds up the requests in flight. On an idle GPU it holds up only its own, and costs less.
    fn patience(&self, seat: &Seat) -> Duration {
        let held_up = self.cache.in_flight() as f64 + 1.0;
        self.payback(seat).mul_f64(held_up / (held_up + 1.0))
    }

    /// The most that these conversations will take until the dearest of them has repaid its reading.
    fn peak_size(&self, kept: &[(&Seat, u64)], newcomer: &Seat) -> f64 {
        // A newcomer may be cheap to read, but the one that the engine evicts for it can be any of them.
        let payback = kept.iter().map(|(seat, _)| self.payback(seat)).max().unwrap_or_default();
        // That one will have grown by then, so there is more to repay than its present size.
        let horizon = self.habits.turns_in(payback * 3 / 2, self.costs.request_time());
        // Until a turn has been seen, one is taken to be as large as the prompt's head.
        let growth = self.habits.growth().unwrap_or(newcomer.ask.head_tokens as f64);
        let lives: Vec<_> =
            kept.iter().map(|(seat, size)| (*size as f64, self.turns_held(seat).min(horizon))).collect();
        let size_after = |turns: f64| -> f64 {
            // They are half-way through their present turns, on average.
            let grown = (turns - 0.5).max(0.0) * growth;
            lives.iter().filter(|(_, left)| turns <= *left).map(|(size, _)| size + grown).sum()
        };
        // The sum is at its largest just before one of them ends.
        lives.iter().map(|(_, left)| size_after(*left)).fold(0.0, f64::max)
    }

    /// A hybrid model's state can be evicted as soon as its prompt is read. So what a finished conversation leaves
    /// behind is newer than the states of those in flight, and its room is not safe to use for another turn.
    fn turns_held(&self, seat: &Seat) -> f64 {
        self.habits.turns_left(seat.turns) + if self.cache.is_hybrid() { 1.0 } else { 0.0 }
    }

    /// Part of a hybrid conversation's room is its state, which takes no reading of its own.
    fn payback(&self, seat: &Seat) -> Duration {
        let tokens = self.tokens_after_reply(seat);
        let to_read = tokens.saturating_sub(seat.ask.head_tokens) as f64 / self.cache.size_of(tokens).max(1) as f64;
        self.costs.payback(self.cache.capacity()).mul_f64(to_read.min(1.0))
    }

    fn tokens_after_reply(&self, seat: &Seat) -> u64 {
        seat.ask.tokens + self.costs.reply_tokens()
    }
}
