//! What is known of one engine's cache. A reported size is only the first guess: hits and misses correct it.

use std::time::Duration;

use crate::model::Usage;
use crate::protocols::metrics::Metrics;

/// How many conversations an engine of unknown size starts with. Each good reply allows one more.
const MODEST_RESIDENTS: usize = 8;
const LEAST_WAIT_FOR_TOOLS: Duration = Duration::from_secs(3);
/// Below this a first token's delay is noise.
const TELLING_DELAY: Duration = Duration::from_millis(250);
/// A shortfall below this costs too little to count as a miss.
const LEAST_MISS: u64 = 1024;
/// Well above any that is reported. It bounds the guess while there are few hits to go by.
const LARGEST_BLOCK: u64 = 4096;
const LARGEST_CACHE: u64 = 1 << 40;
const HITS_BEFORE_PROBING: u64 = 16;

/// What became of a request.
#[derive(Clone, Copy, Debug)]
pub struct Served {
    pub usage: Usage,
    pub first_token: Duration,
}

#[derive(Clone, Copy, Default)]
pub struct Load {
    pub residents: usize,
    pub tokens: u64,
}

#[derive(Default)]
pub struct Room {
    pub is_down: bool,
    /// A conversation is waiting to come in.
    pub is_in_demand: bool,
    capacity: u64,
    reported: Option<u64>,
    /// A cache holds at least one whole window.
    window: u64,
    /// What other clients held at the last two looks. One look can catch a request of brant's own ending.
    foreign: [u64; 2],
    /// The sizes that its share in use has lately implied. A prompt that is half read makes one too large.
    implied: [u64; 4],
    good_replies: usize,
    hits_since_miss: u64,
    /// Replies to go before a miss counts again, since a burst of misses has one cause.
    unsettled: usize,
    has_missed: bool,
    has_hit: bool,
    reports_hits: bool,
    /// What all its hits are multiples of. Hybrid models cache in blocks of up to some thousand tokens.
    block: u64,
    /// The best that it has done on a prompt that it had not seen.
    prefill_per_token: Option<Duration>,
}

impl Room {
    pub fn budget(&self) -> u64 {
        self.capacity.saturating_sub(self.foreign[0].min(self.foreign[1]))
    }

    pub fn allows(&self, residents: usize) -> bool {
        self.reported.is_some() || residents <= MODEST_RESIDENTS + self.good_replies
    }

    /// How long a conversation's room is kept while it runs tools: well past what reading it again would cost.
    pub fn time_worth_waiting(&self, tokens: u64) -> Duration {
        let per_token = self.prefill_per_token.unwrap_or(Duration::from_millis(1));
        per_token.mul_f64(3.0 * tokens as f64).max(LEAST_WAIT_FOR_TOOLS)
    }

    pub fn hold_at_least(&mut self, window: u64) {
        if self.capacity == 0 {
            self.capacity = window.min(LARGEST_CACHE);
        }
        self.window = window;
    }

    pub fn observe(&mut self, metrics: &Metrics, own: Load) {
        if let Some(size) = metrics.cache_tokens.filter(|size| self.reported != Some(*size)) {
            (self.reported, self.capacity) = (Some(size), size.min(LARGEST_CACHE));
        }
        if metrics.running == own.residents as u64 && metrics.cache_in_use > 0.1 {
            self.implied.rotate_right(1);
            self.implied[0] = (own.tokens as f64 / metrics.cache_in_use) as u64;
        }
        let in_use = (metrics.cache_in_use * self.capacity as f64) as u64;
        self.foreign = [
            if metrics.running > own.residents as u64 { in_use.saturating_sub(own.tokens) } else { 0 },
            self.foreign[0],
        ];
    }

    /// `warm` is how much of the prompt the cache should have had, and `load` the most that the residents took meanwhile.
    pub fn learn(&mut self, served: Served, warm: u64, head: u64, load: Load) {
        self.reports_hits |= served.usage.cached_tokens > 0;
        self.block = greatest_common_divisor(self.block, served.usage.cached_tokens);
        let cached = if self.reports_hits { served.usage.cached_tokens } else { warm };
        if let Some(unseen) = served
            .usage
            .input_tokens
            .checked_sub(cached)
            .filter(|unseen| *unseen > 500 && (self.reports_hits || warm == 0))
        {
            let per_token = served.first_token.div_f64(unseen as f64);
            self.prefill_per_token = Some(self.prefill_per_token.map_or(per_token, |best| best.min(per_token)));
        }
        let is_telling = warm > head + self.rounding();
        let missed = is_telling && self.missed(served, warm, head);
        self.has_hit |= is_telling && !missed;
        let is_settled = self.unsettled == 0;
        self.unsettled = self.unsettled.saturating_sub(1);
        // A server without a prefix cache misses always, and nothing is gained by holding back for it.
        if missed && self.has_hit {
            // A miss near the limit says nothing new, and one at a low load may be chance.
            if is_settled && load.tokens < self.budget() / 100 * 97 {
                self.capacity = (load.tokens.clamp(self.capacity / 2, self.capacity) / 100 * 95).max(self.window / 2);
                self.unsettled = load.residents;
            }
            (self.hits_since_miss, self.has_missed) = (0, true);
        } else {
            self.hits_since_miss += u64::from(is_telling);
            self.good_replies += usize::from(self.is_in_demand);
            self.grow();
        }
    }

    /// Quickly while nothing is known, and else as a slow probe of whether the size is too small.
    fn grow(&mut self) {
        let is_unknown = self.reported.is_none() && !self.has_missed;
        // Probing past the true size costs whole conversations, so it goes past the reported one only on evidence.
        let implied = self.implied.into_iter().min().unwrap_or(0) / 100 * 95;
        let ceiling = self.reported.map_or(LARGEST_CACHE, |reported| reported.max(implied).min(LARGEST_CACHE));
        if self.is_in_demand && (is_unknown || self.hits_since_miss > HITS_BEFORE_PROBING) {
            self.capacity = (self.capacity + self.capacity / if is_unknown { 20 } else { 200 }).min(ceiling);
        }
    }

    fn rounding(&self) -> u64 {
        self.block.clamp(LEAST_MISS, LARGEST_BLOCK)
    }

    fn missed(&self, served: Served, warm: u64, head: u64) -> bool {
        if self.reports_hits {
            return served.usage.cached_tokens + self.rounding() < warm;
        }
        // A miss shows as a wait that is long even for the new tokens and half of the old ones.
        let tokens = 2 * served.usage.input_tokens.saturating_sub(warm) + (warm - head) / 2;
        self.prefill_per_token
            .is_some_and(|per_token| served.first_token > per_token.mul_f64(tokens as f64).max(TELLING_DELAY))
    }
}

fn greatest_common_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}
