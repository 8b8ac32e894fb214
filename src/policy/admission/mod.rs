//! Which conversation may send its next request, and to which engine.
//!
//! A conversation that is still in its engine's cache goes on at once. Any other has to be read, and takes room from
//! those that are there. It comes in when it fits beside the conversations that are worth keeping: those that will be
//! back sooner than their room would repay reading them again. `room.rs` decides that.

mod cache;
mod costs;
mod habits;
mod request;
mod room;
mod seat;

use std::collections::BTreeMap;
use std::time::Duration;

pub use request::{Ask, Errand, SeatId, Served};

use self::cache::Cache;
use self::costs::Costs;
use self::habits::Habits;
use self::room::Room;
use self::seat::{Phase, Seat};
use super::pace::Pace;
use crate::config::EngineConfig;
use crate::protocols::metrics::Metrics;

/// Each turn moves a conversation back in line, so that long ones don't begin last and then end alone.
/// It is passed by a limited number of later ones, so none starves.
const PLACES_PER_TURN: u64 = 3;
/// Smaller conversations fill the room that the first in line is too large for, but only so many, so that none starves.
const MOST_PASSES: usize = 6;

#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    /// Each seat that may send now, and its engine.
    pub admitted: Vec<(SeatId, usize)>,
    /// When time alone may change the decision.
    pub again_at: Option<Duration>,
}

pub struct Admission {
    max_concurrent: usize,
    is_cache_aware: bool,
    requests: Pace,
    tokens: Pace,
    engines: Vec<Engine>,
    seats: BTreeMap<SeatId, Seat>,
    habits: Habits,
    /// When each tenant last sent a request.
    served_at: BTreeMap<u64, Duration>,
}

#[derive(Default)]
struct Engine {
    is_down: bool,
    /// When its latest request ended.
    finished_at: Duration,
    cache: Cache,
    costs: Costs,
}

impl Admission {
    pub fn new(config: &EngineConfig, engines: usize) -> Self {
        Self {
            max_concurrent: config.max_concurrent,
            is_cache_aware: config.cache_aware,
            requests: Pace::new(config.requests_per_minute),
            tokens: Pace::new(config.tokens_per_minute),
            engines: (0..engines).map(|_| Engine::default()).collect(),
            seats: BTreeMap::new(),
            habits: Habits::default(),
            served_at: BTreeMap::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.seats.is_empty()
    }

    pub fn ask(&mut self, id: SeatId, ask: Ask, now: Duration) {
        self.engines.iter_mut().for_each(|engine| engine.cache.expect(ask));
        // One that left for its check may be back.
        let home = || self.engines.iter().position(|engine| engine.cache.has_seen(id));
        let seat = self.seats.entry(id).or_insert_with(|| Seat::new(ask, home()));
        let growth = ask.tokens.checked_sub(seat.counted_tokens);
        match (growth, seat.phase, seat.engine) {
            (Some(1..), Phase::Away { since, errand }, _) => self.habits.note_pause(errand, now.saturating_sub(since)),
            // It was compacted, and starts anew.
            (None, _, Some(engine)) => self.engines[engine].cache.disown(id),
            _ => {}
        }
        seat.wait(ask);
    }

    pub fn finish(&mut self, id: SeatId, served: Option<Served>, now: Duration) {
        let Some(seat) = self.seats.get_mut(&id).filter(|seat| seat.phase == Phase::Flying) else { return };
        let growth = served.and_then(|served| served.usage.input_tokens.checked_sub(seat.counted_tokens));
        if let Some(growth) = growth.filter(|_| seat.turns > 0) {
            self.habits.note_growth(growth);
        }
        seat.go_away(served, now);
        let Some(Engine { cache, costs, finished_at, .. }) = seat.engine.map(|engine| &mut self.engines[engine]) else {
            return;
        };
        *finished_at = now;
        if let Some(served) = served {
            self.tokens.settle(seat.ask.tokens, served.usage.total_tokens());
            costs.learn(served, cache.tokens_read(id, served.usage));
            cache.learn(id, served, costs);
        }
        cache.release(id, served.map(|served| served.usage));
    }

    pub fn leave(&mut self, id: SeatId) {
        let Some(seat) = self.seats.remove(&id) else { return };
        self.habits.note_end(seat.turns);
        for engine in &mut self.engines {
            engine.cache.release(id, None);
            engine.cache.forget_evicted(|owner| !self.seats.contains_key(&owner));
        }
    }

    pub fn observe(&mut self, engine: usize, metrics: &Metrics) {
        self.engines[engine].cache.observe(metrics);
    }

    /// An engine that goes down loses its cache, so its conversations are free to go anywhere.
    pub fn set_up(&mut self, engine: usize, is_up: bool) {
        self.engines[engine].is_down = !is_up;
        if !is_up {
            self.engines[engine].cache.clear();
            self.seats.values_mut().for_each(|seat| seat.engine = seat.engine.filter(|own| *own != engine));
        }
    }

    pub fn decide(&mut self, now: Duration) -> Decision {
        let mut decision = Decision::default();
        self.engines.iter_mut().for_each(|engine| engine.cache.is_in_demand = false);
        let mut turned_away = Vec::new();
        for id in self.line() {
            let ready_at = self.requests.ready_at().max(self.tokens.ready_at());
            if ready_at > now {
                decision.again_at = Some(ready_at);
                return decision;
            }
            let needs_room = self.is_cache_aware && !self.is_cached(id);
            if needs_room && !self.may_pass(&turned_away) {
                continue;
            }
            let Some(engine) = self.place(id, needs_room, now) else {
                turned_away.extend(needs_room.then_some(id));
                continue;
            };
            for passed in turned_away.iter().filter(|_| needs_room) {
                self.seats.entry(*passed).and_modify(|seat| seat.times_passed += 1);
            }
            let Some(seat) = self.seats.get_mut(&id) else { continue };
            if let Some(former) = seat.engine.filter(|former| *former != engine) {
                self.engines[former].cache.disown(id);
            }
            seat.admit(engine);
            self.served_at.insert(seat.ask.tenant, now);
            self.requests.spend(1, now);
            self.tokens.spend(seat.ask.tokens, now);
            let Engine { cache, costs, .. } = &mut self.engines[engine];
            cache.hold(id, seat.ask.tokens + costs.reply_tokens());
            decision.admitted.push((id, engine));
        }
        decision.again_at = self.next_look(now);
        decision
    }

    /// Those that wait. Tenants take turns, from the one with the fewest in flight, and each has its cached ones first.
    fn line(&self) -> Vec<SeatId> {
        let waiting = self.seats.iter().filter(|(_, seat)| seat.phase == Phase::Waiting);
        let mut line: Vec<_> = waiting.map(|(id, _)| *id).collect();
        if self.is_cache_aware {
            let place = |id: SeatId| id + self.seats[&id].turns * PLACES_PER_TURN;
            let is_being_evicted = |id: SeatId| self.engines.iter().any(|engine| engine.cache.has_most_of(id));
            line.sort_by_cached_key(|&id| (!self.is_cached(id), !is_being_evicted(id), place(id)));
        }
        let mut ahead = BTreeMap::<u64, usize>::new();
        for seat in self.seats.values().filter(|seat| seat.phase == Phase::Flying) {
            *ahead.entry(seat.ask.tenant).or_default() += 1;
        }
        let mut turn_of = |id: SeatId| {
            let tenant = self.seats[&id].ask.tenant;
            let place = ahead.entry(tenant).or_default();
            *place += 1;
            (*place, self.served_at.get(&tenant))
        };
        let mut turns: Vec<_> = line.into_iter().map(|id| (turn_of(id), id)).collect();
        turns.sort_unstable();
        turns.into_iter().map(|(_, id)| id).collect()
    }

    fn is_cached(&self, id: SeatId) -> bool {
        self.seats[&id].engine.is_some_and(|engine| self.engines[engine].cache.has(id))
    }

    fn may_pass(&self, turned_away: &[SeatId]) -> bool {
        turned_away.len() <= MOST_PASSES && turned_away.iter().all(|id| self.seats[id].times_passed < MOST_PASSES)
    }

    /// The engine that takes this seat's request now: its own if possible, or the one with the fewest conversations.
    fn place(&mut self, id: SeatId, needs_room: bool, now: Duration) -> Option<usize> {
        let own = self.seats[&id].engine;
        let is_open = |&place: &usize| {
            let Engine { is_down, cache, .. } = &self.engines[place];
            // One that has to be read again can be read anywhere.
            let may_go_there = needs_room || own.is_none_or(|own| own == place);
            may_go_there && !is_down && cache.in_flight() < self.max_concurrent
        };
        let open = Vec::from_iter((0..self.engines.len()).filter(is_open));
        let conversations = |engine: usize| self.seats.values().filter(|seat| seat.engine == Some(engine)).count();
        let fitting = open.iter().copied().filter(|&engine| !needs_room || self.fits(id, engine, now));
        let chosen = fitting.min_by_key(|&engine| (own != Some(engine), conversations(engine)));
        if chosen.is_none() {
            open.into_iter().for_each(|engine| self.engines[engine].cache.is_in_demand = true);
        }
        chosen
    }

    fn fits(&self, newcomer: SeatId, engine: usize, now: Duration) -> bool {
        let (Engine { cache, costs, finished_at, .. }, newcomer) = (&self.engines[engine], &self.seats[&newcomer]);
        // It evicts about its own size. An engine that has idled for as long as reading that takes has time to spare.
        let damage = costs.time_to_read(cache.size_of(newcomer.ask.tokens));
        let has_time_to_spare = cache.in_flight() == 0 && now.saturating_sub(*finished_at) > damage;
        has_time_to_spare || Room { cache, costs, habits: &self.habits, seats: &self.seats, now }.takes(newcomer)
    }

    /// A conversation that stays away stops being worth keeping, and no message says when.
    fn next_look(&self, now: Duration) -> Option<Duration> {
        let full = self.engines.iter().filter(|engine| engine.cache.is_in_demand);
        let payback = full.map(|engine| engine.costs.payback(engine.cache.capacity())).min()?;
        Some(now + (payback / 10).max(Duration::from_millis(50)))
    }
}

#[cfg(test)]
mod simulation;
