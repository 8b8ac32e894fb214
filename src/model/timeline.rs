//! Where the time of work went, as the journal tells it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Id, Usage};

/// The phases of a task or plan, as a tree.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Timeline {
    /// The OpenTelemetry trace of the work's latest run.
    pub trace_id: String,
    /// The first is the root, and each comes after its parent.
    pub phases: Vec<Phase>,
}

/// A stretch of time that was spent on one thing.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Phase {
    /// The index of the phase that it is a part of.
    pub parent: Option<usize>,
    /// The task or plan that it belongs to.
    pub id: Id,
    /// What it was spent on.
    pub kind: PhaseKind,
    /// The turn that it is a part of. A task's first reply and its calls are turn 1.
    pub turn: Option<u32>,
    /// The name of its task or tool, or else nothing. It never quotes a prompt.
    pub name: String,
    /// Its prompt, command or main argument, on one line.
    pub detail: String,
    /// When it began, in milliseconds since 1970.
    pub start_ms: u64,
    /// When it ended, or was last known to be going on.
    pub end_ms: u64,
    /// Whether it is going on now.
    pub is_open: bool,
    /// Why it failed, as one of the error codes or `tool_error`.
    pub error: Option<String>,
    /// What a model call cost.
    pub usage: Option<Usage>,
    /// The tasks that a task waited for.
    pub after: Vec<Id>,
}

impl Phase {
    /// How long it took.
    pub fn seconds(&self) -> f64 {
        self.end_ms.saturating_sub(self.start_ms) as f64 / 1e3
    }
}

/// What a [`Phase`] was spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PhaseKind {
    /// A whole plan.
    Plan,
    /// A whole task.
    Task,
    /// Waiting to begin, or to be admitted to the engine.
    Queue,
    /// A model call, with its wait and its retries.
    Chat,
    /// Attempts that failed, and waiting for an engine that is down.
    Retry,
    /// The server's own queue, and its reading of the prompt.
    FirstToken,
    /// The model's writing.
    Decode,
    /// Replacing the conversation with notes.
    Compact,
    /// A tool call.
    Tool,
    /// A run of a check.
    Check,
    /// Waiting in the landing queue.
    Landing,
}

impl PhaseKind {
    /// The kind as JSON spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Task => "task",
            Self::Queue => "queue",
            Self::Chat => "chat",
            Self::Retry => "retry",
            Self::FirstToken => "first_token",
            Self::Decode => "decode",
            Self::Compact => "compact",
            Self::Tool => "tool",
            Self::Check => "check",
            Self::Landing => "landing",
        }
    }
}

/// What work has cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Stats {
    /// How many tasks have each status.
    pub tasks: BTreeMap<&'static str, u32>,
    /// All model calls together.
    pub usage: Usage,
    /// The share of prompt tokens that the engine had in its cache.
    pub cache_hit_rate: Option<f64>,
    /// Prompt tokens that weren't cached, for each second before a first token.
    pub prefill_tokens_per_sec: Option<f64>,
    /// How fast one reply was written.
    pub decode_tokens_per_sec: Option<f64>,
    /// Tokens written by all replies, for each second in which any request was in flight.
    pub output_tokens_per_sec: Option<f64>,
    /// The time of each kind of phase, summed over tasks that may have run side by side.
    pub seconds: BTreeMap<PhaseKind, f64>,
}
