//! What happens to work, step by step. A task's events are also its conversation.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CheckResult, Code, Failure, Id, Oid, Status, Usage};

/// One step, as the journal recorded it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Event {
    /// Its place in the journal. Later events have higher numbers.
    pub seq: u64,
    /// When it happened, in milliseconds since 1970.
    pub at_ms: u64,
    /// The task or plan that it happened to.
    pub id: Id,
    /// That task's name, or `plan`.
    pub name: String,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What an [`Event`] reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The work has begun.
    #[non_exhaustive]
    Started {
        /// The commit that it starts from.
        base: Oid,
    },
    /// A conversation began.
    #[non_exhaustive]
    Instructions {
        /// Its system message.
        text: String,
    },
    /// The conversation so far was replaced by an account of it.
    #[non_exhaustive]
    Compacted {
        /// The account.
        text: String,
    },
    /// The model was told something.
    #[non_exhaustive]
    Prompt {
        /// What it was told.
        text: String,
    },
    /// The model replied.
    #[non_exhaustive]
    Reply {
        /// Its thinking.
        reasoning: String,
        /// Its words.
        text: String,
        /// The tools that it called.
        calls: Vec<ToolCall>,
        /// What this call cost.
        usage: Usage,
        /// Where its time went.
        timing: Timing,
        /// What the server said of it.
        #[serde(default)]
        response: Response,
        /// The files as the model had left them before this reply, if they were saved in time.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        checkpoint: Option<Checkpoint>,
    },
    /// The model wrote a little more. Only [`Live`] has these, and the journal doesn't.
    #[non_exhaustive]
    Delta {
        /// More of its thinking.
        reasoning: String,
        /// More of its words.
        text: String,
    },
    /// A tool began to run.
    #[non_exhaustive]
    ToolStarted {
        /// The call that it answers.
        call_id: String,
        /// The tool's name.
        tool: String,
        /// Its main argument, on one line.
        brief: String,
    },
    /// A tool gave its result.
    #[non_exhaustive]
    ToolFinished {
        /// The call that it answers.
        call_id: String,
        /// Whether it did what was asked.
        ok: bool,
        /// Why a model's call failed. Older records have none.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        code: Option<Code>,
        /// The result, as the model reads it.
        text: String,
    },
    /// A check began to run.
    #[non_exhaustive]
    CheckStarted {
        /// Its command.
        command: String,
        /// The file that its output goes to.
        log: PathBuf,
    },
    /// A check ended.
    #[non_exhaustive]
    CheckFinished {
        /// How it went.
        check: CheckResult,
    },
    /// The task's work is ready, and waits for its turn to land.
    HandedIn,
    /// The work is on its branch.
    #[non_exhaustive]
    Landed {
        /// The branch.
        branch: String,
        /// The commit that holds the work.
        commit: Oid,
    },
    /// Something worth knowing, such as a retry.
    #[non_exhaustive]
    Note {
        /// What there is to know.
        text: String,
    },
    /// The work has ended.
    #[non_exhaustive]
    Finished {
        /// How it ended.
        status: Status,
        /// Why, unless it completed.
        error: Option<Failure>,
    },
}

impl EventKind {
    /// Whether it is a step of a conversation with the model.
    pub fn is_conversation(&self) -> bool {
        matches!(
            self,
            Self::Instructions { .. }
                | Self::Compacted { .. }
                | Self::Prompt { .. }
                | Self::Reply { .. }
                | Self::ToolStarted { .. }
                | Self::ToolFinished { .. }
        )
    }
}

/// What a server says of its reply. Some say none of this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Response {
    /// The model that answered.
    pub model: Option<String>,
    /// Why it stopped, such as `stop`, `tool_calls` or `length`.
    pub finish_reason: Option<String>,
    /// How many of its tokens were thinking.
    pub reasoning_tokens: Option<u64>,
}

/// A worker's files at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Checkpoint {
    /// Its last own commit, or its base.
    pub head: Oid,
    /// `head`, or a commit on top of it with the changes since.
    pub files: Oid,
}

/// Something that is happening now, in this process.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Live {
    /// The task or plan that it is happening to.
    pub id: Id,
    /// What is happening.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// The parts of a model call, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Timing {
    /// Attempts that failed, and the waits after them.
    pub retry_ms: u64,
    /// Waiting to be admitted to the engine.
    pub queue_ms: u64,
    /// From the request to its first token.
    pub first_token_ms: u64,
    /// From there to its last.
    pub decode_ms: u64,
}

/// A model's request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as JSON text.
    pub arguments: String,
}
