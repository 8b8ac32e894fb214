//! Which conversation may send its next request, and to which engine.
//!
//! Conversations that share an engine evict each other from its prefix cache unless they fit in it
//! together. So each engine has residents, whose whole conversations fit. When they outgrow it the
//! youngest is paused. Others come in oldest first, once there is room for them to grow as well.

mod room;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

pub use room::Served;

use self::room::{Load, Room};
use super::pace::Pace;
use crate::config::EngineConfig;
use crate::protocols::metrics::Metrics;

/// How many turns ahead a newcomer must fit. Further would leave the GPU idle; nearer would pause it at once.
const HORIZON_TURNS: u64 = 5;
/// One that was paused comes back sooner, while the cache still holds some of it.
const RETURN_HORIZON_TURNS: u64 = 3;
/// The same two, once it is known when conversations end, so that the room which they will free is counted.
const INFORMED_HORIZON_TURNS: u64 = 4;
const INFORMED_RETURN_HORIZON_TURNS: u64 = 1;
/// How many finished conversations predict the length of the next.
const LENGTHS_KEPT: usize = 9;

/// A conversation's place in line. Lower is older.
pub type SeatId = u64;

/// What a conversation says of its next request.
#[derive(Clone, Copy, Debug)]
pub struct Ask {
    pub tokens: u64,
    /// The start that it shares with the others, which the cache holds once.
    pub head_tokens: u64,
    pub window_tokens: u64,
}

#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    /// Each seat that may send now, and its engine.
    pub admitted: Vec<(SeatId, usize)>,
    /// When a rate limit will allow more.
    pub again_at: Option<Duration>,
}

pub struct Admission {
    max_concurrent: usize,
    is_cache_aware: bool,
    requests: Pace,
    tokens: Pace,
    rooms: Vec<Room>,
    seats: BTreeMap<SeatId, Seat>,
    /// The tokens that one turn adds to a conversation, on average.
    growth: Option<u64>,
    /// How many turns the latest finished conversations had.
    lengths: VecDeque<u64>,
}

struct Seat {
    phase: Phase,
    engine: Option<usize>,
    is_resident: bool,
    tokens: u64,
    head_tokens: u64,
    /// How much of it the cache should hold.
    warm_tokens: u64,
    /// The most that its engine's residents have taken since its last reply.
    peak_load: Load,
    last_asked_tokens: u64,
    turns: u64,
    /// Since when it could have come back, but for residents that were running tools.
    held_since: Option<Duration>,
    /// How long its last two turns' tools took.
    absences: [Duration; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Waiting,
    Flying,
    /// Running tools, since this time.
    Away(Duration),
}

impl Seat {
    fn own_tokens(&self) -> u64 {
        self.tokens.saturating_sub(self.head_tokens)
    }

    fn lives_in(&self, engine: usize) -> bool {
        self.is_resident && self.engine == Some(engine)
    }
}

impl Admission {
    pub fn new(config: &EngineConfig, engines: usize) -> Self {
        Self {
            max_concurrent: config.max_concurrent,
            is_cache_aware: config.cache_aware,
            requests: Pace::new(config.requests_per_minute),
            tokens: Pace::new(config.tokens_per_minute),
            rooms: (0..engines).map(|_| Room::default()).collect(),
            seats: BTreeMap::new(),
            growth: None,
            lengths: VecDeque::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.seats.is_empty()
    }

    pub fn ask(&mut self, id: SeatId, Ask { tokens, head_tokens, window_tokens }: Ask, now: Duration) {
        self.rooms.iter_mut().for_each(|room| room.hold_at_least(window_tokens));
        let new = || Seat {
            phase: Phase::Waiting,
            engine: None,
            is_resident: false,
            tokens,
            head_tokens,
            warm_tokens: 0,
            peak_load: Load::default(),
            last_asked_tokens: tokens,
            turns: 0,
            held_since: None,
            absences: Default::default(),
        };
        let seat = self.seats.entry(id).or_insert_with(new);
        if let Phase::Away(since) = seat.phase {
            seat.absences = [now.saturating_sub(since), seat.absences[0]];
        }
        match tokens.checked_sub(seat.last_asked_tokens) {
            Some(0) => {}
            Some(grown) => self.growth = Some(self.growth.map_or(grown, |growth| (7 * growth + grown) / 8)),
            // It was compacted, and starts anew.
            None => seat.warm_tokens = 0,
        }
        (seat.phase, seat.tokens, seat.last_asked_tokens) = (Phase::Waiting, tokens, tokens);
    }

    pub fn finish(&mut self, id: SeatId, served: Option<Served>, now: Duration) {
        let Some(engine) = self.seats.get(&id).filter(|seat| seat.phase == Phase::Flying).and_then(|seat| seat.engine)
        else {
            return;
        };
        let Some(seat) = self.seats.get_mut(&id) else { return };
        seat.phase = Phase::Away(now);
        if let Some(served) = served {
            self.tokens.settle(seat.tokens, served.usage.total_tokens());
            self.rooms[engine].learn(served, seat.warm_tokens, seat.head_tokens, std::mem::take(&mut seat.peak_load));
            (seat.tokens, seat.warm_tokens, seat.turns) =
                (served.usage.total_tokens(), served.usage.input_tokens, seat.turns + 1);
        }
    }

    pub fn leave(&mut self, id: SeatId) {
        if let Some(seat) = self.seats.remove(&id).filter(|seat| seat.turns > 0) {
            self.lengths.push_front(seat.turns);
            self.lengths.truncate(LENGTHS_KEPT);
        }
    }

    pub fn observe(&mut self, engine: usize, metrics: &Metrics) {
        let flying = self.load(engine, |seat| seat.phase == Phase::Flying);
        self.rooms[engine].observe(metrics, flying);
    }

    /// An engine that goes down loses its cache, so its conversations are free to go anywhere.
    pub fn set_up(&mut self, engine: usize, is_up: bool) {
        self.rooms[engine].is_down = !is_up;
        for seat in self.seats.values_mut().filter(|seat| !is_up && seat.engine == Some(engine)) {
            (seat.engine, seat.is_resident, seat.warm_tokens) = (None, false, 0);
        }
    }

    pub fn decide(&mut self, now: Duration) -> Decision {
        (0..self.rooms.len()).for_each(|engine| self.make_room(engine, now));
        let mut flying: Vec<_> = (0..self.rooms.len())
            .map(|engine| self.load(engine, |seat| seat.phase == Phase::Flying).residents)
            .collect();
        let mut is_open: Vec<_> = self.rooms.iter().map(|room| !room.is_down).collect();
        let waiting: Vec<_> =
            self.seats.iter().filter(|(_, seat)| seat.phase == Phase::Waiting).map(|(id, _)| *id).collect();
        let mut decision = Decision::default();
        for id in waiting {
            let ready_at = self.requests.ready_at().max(self.tokens.ready_at());
            if ready_at > now {
                decision.again_at = Some(ready_at);
                break;
            }
            let Some(engine) = self.place(id, &flying, &mut is_open) else { continue };
            if self.holds_back(id, engine, now) {
                is_open[engine] = false;
                continue;
            }
            let Some(seat) = self.seats.get_mut(&id) else { continue };
            (seat.phase, seat.engine, seat.is_resident, seat.held_since) = (Phase::Flying, Some(engine), true, None);
            self.requests.spend(1, now);
            self.tokens.spend(seat.tokens, now);
            flying[engine] += 1;
            decision.admitted.push((id, engine));
        }
        for engine in 0..self.rooms.len() {
            let load = self.load(engine, |_| true);
            for seat in
                self.seats.values_mut().filter(|seat| seat.lives_in(engine) && seat.peak_load.tokens < load.tokens)
            {
                seat.peak_load = load;
            }
        }
        decision
    }

    /// The engine that takes this seat's request now. One that turns it away takes no younger newcomer either.
    fn place(&mut self, id: SeatId, flying: &[usize], is_open: &mut [bool]) -> Option<usize> {
        let seat = &self.seats[&id];
        let has_slot = |engine: &usize| flying[*engine] < self.max_concurrent;
        if seat.is_resident {
            return seat.engine.filter(has_slot);
        }
        let choices = (0..self.rooms.len())
            .filter(|engine| is_open[*engine] && seat.engine.is_none_or(|own| own == *engine))
            .filter(has_slot);
        let (fitting, full): (Vec<_>, Vec<_>) = choices.partition(|&engine| self.fits(id, engine));
        let emptiest = fitting
            .into_iter()
            .min_by_key(|&engine| self.load(engine, |_| true).tokens * 1000 / self.rooms[engine].budget().max(1));
        for engine in full.into_iter().filter(|_| emptiest.is_none()) {
            is_open[engine] = false;
            self.rooms[engine].is_in_demand = true;
        }
        emptiest
    }

    /// The cache evicts what was used longest ago, so a large prompt would push out a resident that is
    /// running tools before a conversation that has just ended. It waits, for a while, until all are in flight.
    fn holds_back(&mut self, id: SeatId, engine: usize, now: Duration) -> bool {
        let is_exposed =
            self.is_cache_aware && self.seats.values().any(|seat| seat.lives_in(engine) && seat.phase != Phase::Flying);
        let is_large =
            |seat: &&mut Seat| !seat.is_resident && self.growth.is_some_and(|growth| seat.own_tokens() > 2 * growth);
        self.seats.get_mut(&id).filter(is_large).is_some_and(|seat| {
            is_exposed
                && now - *seat.held_since.get_or_insert(now) < self.rooms[engine].time_worth_waiting(seat.own_tokens())
        })
    }

    /// Pauses the youngest residents until the rest fit, and those that stay away so long that the room is better used.
    fn make_room(&mut self, engine: usize, now: Duration) {
        let room = &mut self.rooms[engine];
        room.is_in_demand = false;
        // What a resident may have added by the time it can next be paused. Most have sent this turn's already.
        let margin = self.growth.unwrap_or(0) / 4;
        let mut used = None;
        for seat in self.seats.values_mut().filter(|seat| self.is_cache_aware && seat.lives_in(engine)) {
            let with_it = used.unwrap_or(seat.head_tokens) + seat.own_tokens() + margin;
            let is_gone = matches!(seat.phase, Phase::Away(since) if now.saturating_sub(since).max(seat.absences[0].min(seat.absences[1])) > room.time_worth_waiting(seat.own_tokens()));
            if is_gone || (used.is_some() && with_it > room.budget() && seat.phase != Phase::Flying) {
                (seat.is_resident, seat.warm_tokens) = (false, 0);
            } else {
                used = Some(with_it);
            }
        }
    }

    /// Whether the residents and this seat would fit for the next few turns, less those that should end by then.
    fn fits(&self, id: SeatId, engine: usize) -> bool {
        let (room, newcomer) = (&self.rooms[engine], &self.seats[&id]);
        let residents: Vec<_> = self.seats.values().filter(|seat| seat.lives_in(engine)).collect();
        if !self.is_cache_aware || residents.is_empty() {
            return true;
        }
        // Until a turn has been seen, one is taken to be as large as the prompt's head.
        let growth = self.growth.unwrap_or(newcomer.head_tokens);
        let seats: Vec<_> = residents
            .iter()
            .copied()
            .chain([newcomer])
            .map(|seat| (seat.own_tokens(), self.turns_left(seat)))
            .collect();
        let size_after = |turns: u64| {
            seats.iter().filter(|(_, left)| turns <= *left).map(|(tokens, _)| tokens + turns * growth).sum::<u64>()
        };
        let horizon = match (self.lengths.is_empty(), newcomer.turns) {
            (true, 0) => HORIZON_TURNS,
            (true, _) => RETURN_HORIZON_TURNS,
            (false, 0) => INFORMED_HORIZON_TURNS,
            (false, _) => INFORMED_RETURN_HORIZON_TURNS,
        };
        room.allows(seats.len()) && (0..=horizon).all(|turns| newcomer.head_tokens + size_after(turns) <= room.budget())
    }

    /// By the middle one of the finished conversations that got as far as this one has.
    fn turns_left(&self, seat: &Seat) -> u64 {
        let mut longer: Vec<_> = self.lengths.iter().copied().filter(|length| *length > seat.turns).collect();
        longer.sort_unstable();
        longer.get(longer.len() / 2).map_or(u64::MAX, |length| length - seat.turns)
    }

    /// What some of an engine's residents take of its cache.
    fn load(&self, engine: usize, counts: impl Fn(&Seat) -> bool) -> Load {
        let residents = || self.seats.values().filter(|seat| seat.lives_in(engine) && counts(seat));
        let head_tokens = residents().map(|seat| seat.head_tokens).max().unwrap_or(0);
        Load { residents: residents().count(), tokens: head_tokens + residents().map(Seat::own_tokens).sum::<u64>() }
    }
}

#[cfg(test)]
mod simulation;
