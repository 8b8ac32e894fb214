//! What reading and writing cost on one engine, as its replies show.

use std::time::Duration;

use super::request::Served;

/// The times of fewer tokens than these are mostly latency.
const TELLING_PROMPT: u64 = 500;
const TELLING_REPLY: u64 = 16;
/// Seconds for a token on a slow GPU. It stands in until a prompt has been long enough to tell.
const ASSUMED_READ: f64 = 0.001;
/// The weight of the latest observation in whatever is learnt.
pub const LEARNING_RATE: f64 = 0.05;

#[derive(Default)]
pub struct Costs {
    /// Seconds for a token, at best: with no queue, and with no other request in the batch.
    best_read: Option<f64>,
    best_write: Option<f64>,
    /// The same of short prompts. It is too high by their latency.
    short_read: Option<f64>,
    reply_tokens: Average,
    writing: Average,
    request: Average,
}

impl Costs {
    /// `read` is how many of the prompt's tokens were not cached.
    pub fn learn(&mut self, Served { usage, first_token, writing, .. }: Served, read: u64) {
        let lower = |best: &mut Option<f64>, time: Duration, tokens: u64| {
            let per_token = time.as_secs_f64() / tokens as f64;
            *best = Some(best.map_or(per_token, |best| best.min(per_token)));
        };
        lower(if read > TELLING_PROMPT { &mut self.best_read } else { &mut self.short_read }, first_token, read.max(1));
        // Some servers send a tool call all at once, when it is whole.
        if usage.output_tokens > TELLING_REPLY && writing > first_token / 10 {
            lower(&mut self.best_write, writing, usage.output_tokens);
        }
        self.reply_tokens.add(usage.output_tokens as f64);
        self.writing.add(writing.as_secs_f64());
        self.request.add((first_token + writing).as_secs_f64());
    }

    /// How long room in the cache must be of use to others to repay reading its owner again.
    ///
    /// A full cache limits the pace of all work. So a hundredth of it, freed for some time, saves a hundredth of that
    /// time, and costs a hundredth of reading the whole cache. The two are equal at the time of that reading.
    pub fn payback(&self, capacity: u64) -> Duration {
        at_most_a_day(self.time_to_read(capacity).as_secs_f64() / self.shared_part())
    }

    /// The part of a step that a larger batch would share. More room does nothing for the rest.
    fn shared_part(&self) -> f64 {
        match (self.best_write, self.reply_tokens.get(), self.writing.get()) {
            (Some(alone), Some(tokens), Some(writing)) => (alone * tokens / writing).min(1.0),
            _ => 1.0,
        }
    }

    pub fn time_to_read(&self, tokens: u64) -> Duration {
        let guess = self.short_read.unwrap_or(ASSUMED_READ).min(ASSUMED_READ);
        at_most_a_day(self.best_read.unwrap_or(guess) * tokens as f64)
    }

    pub fn reply_tokens(&self) -> u64 {
        self.reply_tokens.get().unwrap_or(0.0) as u64
    }

    pub fn request_time(&self) -> f64 {
        self.request.get().unwrap_or(0.0)
    }
}

/// A server can report any size.
fn at_most_a_day(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.min(86_400.0))
}

/// A mean in which old values fade.
#[derive(Default)]
pub struct Average {
    mean: f64,
    count: f64,
}

impl Average {
    pub fn add(&mut self, value: f64) {
        self.count += 1.0;
        self.mean += (value - self.mean) * LEARNING_RATE.max(1.0 / self.count);
    }

    pub fn get(&self) -> Option<f64> {
        (self.count > 0.0).then_some(self.mean)
    }
}
