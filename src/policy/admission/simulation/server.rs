//! A model of vLLM's steps: every running request writes a token, and prompts are read in what is left of a batch.

use std::collections::VecDeque;

use super::cache::Cache;
use crate::model::Usage;
use crate::protocols::metrics::Metrics;

/// The start that all conversations share. It is taken to stay in the cache.
pub const HEAD: u64 = 1552;
const STEP_SECS: f64 = 0.005;
/// What vLLM itself adds to each step.
const OVERHEAD_SECS: f64 = 0.0011;
/// What it takes to parse a request and each of its tokens, before the scheduler sees it.
const INTAKE_SECS: (f64, f64) = (0.04, 4e-6);
const BATCH_TOKENS: u64 = 2048;
const MOST_RUNNING: usize = 32;

/// What each adds to a step, in steps.
#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    pub sequence: f64,
    pub context_token: f64,
    pub prompt_token: f64,
    /// A prompt's token and one before it.
    pub prompt_pair: f64,
}

pub const CONSUMER: Gpu = Gpu { sequence: 0.13, context_token: 0.0, prompt_token: 0.014, prompt_pair: 0.0 };
/// A token here stands for four.
pub const H200: Gpu = Gpu { sequence: 0.0061, context_token: 4.4e-6, prompt_token: 0.0058, prompt_pair: 3.9e-7 };

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub gpu: Gpu,
    pub cache_tokens: u64,
    /// The block of a hybrid model.
    pub hybrid: Option<u64>,
    /// What another client holds all the time.
    pub foreign_tokens: u64,
    /// What is evicted is kept in main memory, and comes back at this share of the cost of reading it.
    pub offload: Option<f64>,
}

pub struct Request {
    pub owner: usize,
    pub usage: Usage,
    pub sent_at: f64,
    pub first_token_at: f64,
    /// How much of the prompt the server has seen before.
    known: u64,
    /// Its tokens that have been read or written.
    done: u64,
}

pub struct Server {
    machine: Machine,
    block: u64,
    cache: Cache,
    queue: VecDeque<Request>,
    running: Vec<Request>,
}

impl Server {
    pub fn new(machine: Machine) -> Self {
        let block = machine.hybrid.unwrap_or(16);
        let blocks = (machine.cache_tokens - machine.foreign_tokens) / block - HEAD / block - 1;
        Self {
            machine,
            block,
            cache: Cache::new(blocks, machine.hybrid.is_some()),
            queue: VecDeque::new(),
            running: Vec::new(),
        }
    }

    pub fn send(&mut self, owner: usize, known: u64, prompt: u64, reply: u64, now: f64) {
        let usage = Usage { turns: 1, input_tokens: prompt, cached_tokens: 0, output_tokens: reply };
        self.queue.push_back(Request { owner, usage, sent_at: now, first_token_at: now, known, done: 0 });
    }

    pub fn metrics(&self) -> Metrics {
        Metrics { block_tokens: self.block, is_offloaded: self.machine.offload.is_some(), ..Metrics::default() }
    }

    pub fn take_finished(&mut self) -> Vec<Request> {
        let finished = Vec::from_iter(self.running.extract_if(.., |it| it.done >= it.usage.total_tokens()));
        for request in &finished {
            self.cache.finish(request.owner, self.blocks_of(request));
        }
        finished
    }

    /// Returns when the step ends.
    pub fn step(&mut self, now: f64) -> f64 {
        let mut steps = self.start_waiting(now);
        if self.running.is_empty() {
            return now + STEP_SECS;
        }
        let (gpu, mut room) = (self.machine.gpu, BATCH_TOKENS);
        steps += 1.0 + gpu.sequence * (self.running.len() - 1) as f64;
        let mut begun = Vec::new();
        for request in &mut self.running {
            let unread = request.usage.input_tokens.saturating_sub(request.done);
            let read = unread.min(room);
            room -= read;
            steps += gpu.context_token * request.done as f64;
            steps += read as f64 * (gpu.prompt_token + gpu.prompt_pair * (request.done + read / 2) as f64);
            request.done += read + u64::from(read == unread);
            if read == unread && read > 0 {
                self.cache.keep_state(request.owner, request.usage.input_tokens / self.block - HEAD / self.block);
                begun.push(request);
            }
        }
        let end = now + OVERHEAD_SECS + STEP_SECS * steps;
        begun.into_iter().for_each(|request| request.first_token_at = end);
        end
    }

    /// Returns the steps that it takes to fetch what was offloaded.
    fn start_waiting(&mut self, now: f64) -> f64 {
        let mut steps = 0.0;
        let unread = |request: &Request| request.usage.input_tokens.saturating_sub(request.done);
        while self.running.len() < MOST_RUNNING
            && self.running.iter().map(unread).sum::<u64>() < BATCH_TOKENS
            && let Some(next) = self.queue.front()
            && next.sent_at + INTAKE_SECS.0 + INTAKE_SECS.1 * next.usage.input_tokens as f64 <= now
            && let Some(hit) = self.cache.start(next.owner, self.blocks_of(next))
            && let Some(mut request) = self.queue.pop_front()
        {
            request.done = (HEAD / self.block + hit) * self.block;
            if let Some(share) = self.machine.offload {
                let fetched = (request.known / self.block * self.block).saturating_sub(request.done);
                steps += share * self.machine.gpu.prompt_token * fetched as f64;
                request.done += fetched;
            }
            request.usage.cached_tokens = request.done;
            self.running.push(request);
        }
        steps
    }

    fn blocks_of(&self, request: &Request) -> u64 {
        request.usage.total_tokens() / self.block - HEAD / self.block + 1
    }
}
