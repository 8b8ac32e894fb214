//! What one engine's prefix cache is thought to hold. Like the engine's, it evicts what was used longest ago.
//!
//! Its reported size is only the first guess. Hits and misses correct it for whatever brant can't see: other clients,
//! a quantised cache, or a second tier in main memory.

use std::collections::VecDeque;
use std::time::Duration;

use super::costs::{Average, Costs, LEARNING_RATE};
use super::request::{Ask, SeatId, Served};
use crate::model::Usage;
use crate::protocols::metrics::Metrics;

/// How many conversations an engine of unknown size starts with. Each good reply allows one more.
const MODEST_CONVERSATIONS: usize = 8;
/// For a hybrid model vLLM keeps a conversation's last two states, each a block for three groups of layers.
/// One more block is partly filled.
const STATE_BLOCKS: u64 = 7;
/// Well above any that is reported. It bounds the guess while there are few hits to go by.
const LARGEST_BLOCK: u64 = 4096;
const LARGEST_CACHE: f64 = 1e12;
const MOST_ENTRIES: usize = 2048;
/// A shortfall below this costs too little to count as a miss.
const LEAST_MISS: u64 = 1024;
/// Below this a first token's delay is noise.
const TELLING_DELAY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Cache {
    /// A conversation is waiting for room.
    pub is_in_demand: bool,
    /// Those in flight, and then the rest, the latest first.
    entries: VecDeque<Entry>,
    capacity: f64,
    reported: Option<u64>,
    is_offloaded: bool,
    window: u64,
    head: u64,
    /// What all its hits are multiples of. Hybrid models cache in blocks of up to some thousand tokens.
    block: u64,
    /// What a conversation takes beside its tokens. It is next to nothing unless the model is hybrid.
    state_tokens: u64,
    good_replies: usize,
    /// The share of hits and misses that it did not foretell.
    surprises: Average,
    has_hit: bool,
    has_missed: bool,
}

struct Entry {
    /// Absent once its conversation has been replaced.
    owner: Option<SeatId>,
    tokens: u64,
    /// Of its latest reply. The next prompt extends that one's, though not every server keeps the reply itself.
    latest: Usage,
    /// While it is in flight: how much the cache had to hold for it to be found.
    flight_depth: Option<u64>,
}

impl Cache {
    pub fn capacity(&self) -> u64 {
        self.capacity as u64
    }

    /// What is left for conversations beside their shared head.
    pub fn room(&self) -> u64 {
        self.capacity().saturating_sub(self.head)
    }

    pub fn size_of(&self, tokens: u64) -> u64 {
        tokens.saturating_sub(self.head) + self.state_tokens
    }

    pub fn is_hybrid(&self) -> bool {
        self.state_tokens >= LEAST_MISS
    }

    pub fn allows(&self, conversations: usize) -> bool {
        self.reported.is_some() || conversations <= MODEST_CONVERSATIONS + self.good_replies
    }

    pub fn in_flight(&self) -> usize {
        self.entries.iter().take_while(|entry| entry.flight_depth.is_some()).count()
    }

    /// The conversations that it holds, and their sizes.
    pub fn contents(&self) -> impl Iterator<Item = (SeatId, u64)> {
        let is_held = |(entry, depth): &(&Entry, u64)| entry.flight_depth.is_some() || *depth <= self.capacity();
        self.depths().take_while(is_held).filter_map(|(entry, _)| Some((entry.owner?, self.size_of(entry.tokens))))
    }

    /// The conversations that it holds now, and would not after taking in this much more.
    pub fn evicted_by(&self, size: u64) -> impl Iterator<Item = SeatId> {
        let at_risk = self.capacity().saturating_sub(size) + 1..=self.capacity();
        let idle = self.depths().skip(self.in_flight());
        idle.filter(move |(_, depth)| at_risk.contains(depth)).filter_map(|(entry, _)| entry.owner)
    }

    pub fn has(&self, id: SeatId) -> bool {
        self.contents().any(|(owner, _)| owner == id)
    }

    /// A conversation is evicted from its end. Its start is still of use, unless the model is hybrid.
    pub fn has_most_of(&self, id: SeatId) -> bool {
        let is_half_held = |(entry, depth): (&Entry, u64)| depth - self.size_of(entry.tokens) / 2 <= self.capacity();
        let found = self.depths().find(|(entry, _)| entry.owner == Some(id));
        !self.is_hybrid() && found.is_some_and(is_half_held)
    }

    pub fn has_seen(&self, id: SeatId) -> bool {
        self.entry(id).is_some()
    }

    /// Each entry, and the size of a cache that would just hold it.
    fn depths(&self) -> impl Iterator<Item = (&Entry, u64)> {
        self.entries.iter().scan(self.head, |depth, entry| {
            *depth = depth.saturating_add(self.size_of(entry.tokens));
            Some((entry, *depth))
        })
    }

    fn entry(&self, id: SeatId) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.owner == Some(id))
    }

    /// A cache holds at least one whole window.
    pub fn expect(&mut self, ask: Ask) {
        self.window = ask.window_tokens;
        self.head = ask.head_tokens;
        if self.capacity == 0.0 {
            self.resize(ask.window_tokens as f64);
        }
    }

    pub fn observe(&mut self, metrics: &Metrics) {
        self.is_offloaded = metrics.is_offloaded;
        self.state_tokens = STATE_BLOCKS * metrics.block_tokens.min(LARGEST_BLOCK);
        if let Some(size) = metrics.cache_tokens.filter(|size| self.reported != Some(*size)) {
            self.reported = Some(size);
            self.resize(size as f64);
        }
    }

    /// A request that will reach about this many tokens is sent.
    pub fn hold(&mut self, id: SeatId, tokens: u64) {
        let found = self.depths().enumerate().find(|(_, (entry, _))| entry.owner == Some(id));
        let (place, depth) = found.map(|(place, (_, depth))| (place, depth)).unzip();
        let latest = place.and_then(|place| self.entries.remove(place)).map(|old| old.latest).unwrap_or_default();
        self.entries.push_front(Entry { owner: Some(id), tokens, latest, flight_depth: depth.or(Some(0)) });
    }

    /// Its request has ended, if it had one.
    pub fn release(&mut self, id: SeatId, usage: Option<Usage>) {
        let place = self.entries.iter().position(|entry| entry.owner == Some(id) && entry.flight_depth.is_some());
        let Some(mut entry) = place.and_then(|place| self.entries.remove(place)) else { return };
        entry.flight_depth = None;
        if let Some(usage) = usage {
            entry.tokens = usage.total_tokens();
            entry.latest = usage;
        }
        self.entries.insert(self.in_flight(), entry);
    }

    /// What a conversation leaves behind takes room until it is evicted.
    pub fn disown(&mut self, id: SeatId) {
        self.release(id, None);
        self.entries.iter_mut().for_each(|entry| entry.owner = entry.owner.filter(|owner| *owner != id));
    }

    /// Drops the oldest entries, as far as they are evicted and their conversations have ended.
    /// A daemon on a vast cache would otherwise remember every conversation that it ever had.
    pub fn forget_evicted(&mut self, has_ended: impl Fn(SeatId) -> bool) {
        let matters = |(entry, depth): &(&Entry, u64)| {
            *depth <= self.capacity() || entry.owner.is_some_and(|owner| !has_ended(owner))
        };
        let last = self.depths().enumerate().filter(|(_, entry)| matters(entry)).last();
        self.entries.truncate(last.map_or(0, |(place, _)| place + 1).min(MOST_ENTRIES.max(self.in_flight())));
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }

    /// How much of a prompt the engine read. One that doesn't say has read at least what was new.
    pub fn tokens_read(&self, id: SeatId, usage: Usage) -> u64 {
        let reports_hits = self.block > 0 || usage.cached_tokens > 0;
        let known = self.entry(id).map_or(0, |entry| entry.latest.total_tokens()).max(self.head);
        usage.input_tokens.saturating_sub(if reports_hits { usage.cached_tokens } else { known })
    }

    /// Moves the capacity towards the depth of each hit or miss that it would not have foretold.
    pub fn learn(&mut self, id: SeatId, served: Served, costs: &Costs) {
        self.block = greatest_common_divisor(self.block, served.usage.cached_tokens);
        let Some(&Entry { latest, flight_depth: Some(depth), .. }) = self.entry(id) else { return };
        // Delays are poor evidence, and count only where there is nothing else.
        let can_tell = self.block > 0 || self.reported.is_none();
        let is_telling = can_tell && latest.input_tokens > self.head + self.rounding();
        let is_miss = is_telling && self.is_miss(served, latest.input_tokens, costs);
        self.has_hit |= is_telling && !is_miss;
        // A server without a prefix cache misses always, and nothing is gained by holding back for it.
        let is_eviction = is_miss && self.has_hit;
        self.has_missed |= is_eviction;
        let is_surprise = if depth <= self.capacity() { is_eviction } else { is_telling && !is_miss };
        if is_telling {
            self.surprises.add(f64::from(is_surprise));
        }
        if is_surprise {
            // The limit lies somewhere beyond that depth. The guess leans high, since one that is too low holds
            // conversations back until it comes true. The more often it is wrong, the further it moves.
            let target = depth as f64 * if is_miss { 0.95 } else { 1.25 };
            let rate = self.surprises.get().unwrap_or(0.0).clamp(LEARNING_RATE, 0.5);
            let least = self.capacity.min(self.window as f64 / 2.0);
            self.resize((self.capacity + (target - self.capacity) * rate).max(least));
        } else if self.is_in_demand && !is_eviction {
            let was_near_the_limit = depth + self.size_of(latest.total_tokens()) > self.capacity();
            self.probe(was_near_the_limit);
        }
    }

    /// Quickly while no limit is known. Otherwise slowly, in case other clients have left or the report is too low.
    fn probe(&mut self, was_near_the_limit: bool) {
        self.good_replies += 1;
        let limit = self.reported.filter(|_| !self.is_offloaded);
        let rate = if limit.is_none() && !self.has_missed { LEARNING_RATE } else { LEARNING_RATE / 10.0 };
        let may_be_larger = was_near_the_limit && self.has_hit && !self.has_missed;
        let most = limit.filter(|_| !may_be_larger).map_or(f64::INFINITY, |limit| self.capacity.max(limit as f64));
        self.resize((self.capacity * (1.0 + rate)).min(most));
    }

    fn resize(&mut self, capacity: f64) {
        self.capacity = capacity.min(LARGEST_CACHE);
    }

    fn rounding(&self) -> u64 {
        self.block.clamp(LEAST_MISS, LARGEST_BLOCK)
    }

    /// `known` is how much of the prompt the engine had read before.
    fn is_miss(&self, served: Served, known: u64, costs: &Costs) -> bool {
        if self.block > 0 {
            return served.usage.cached_tokens + self.rounding() < known;
        }
        // Without `cached_tokens`, a miss shows as a wait that is long even for the new tokens and half of the old ones.
        let tokens = 2 * served.usage.input_tokens.saturating_sub(known) + (known - self.head) / 2;
        served.first_token > costs.time_to_read(tokens).max(TELLING_DELAY)
    }
}

fn greatest_common_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}
