//! A model that the embedding program reaches in its own way.

use std::pin::Pin;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use serde_json::Value;

use crate::model::{ToolCall, Usage};
use crate::protocols::stream::Reply;

/// Gets replies from a model. brant still decides when each request is sent, tries it again, and traces it.
pub trait ModelClient: Send + Sync + 'static {
    /// Makes one attempt. The stream is dropped if the task is cancelled, or the reply has to be cut off.
    fn complete(&self, request: ModelRequest) -> ReplyParts;
}

/// A reply, in as many parts as it comes in.
pub type ReplyParts = Pin<Box<dyn Stream<Item = Result<ReplyPart, ModelError>> + Send>>;

/// One call of the model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelRequest {
    /// An OpenAI chat completion request, with `model`, `messages` and `tools`.
    pub body: Value,
    /// The same for all requests of one conversation.
    pub conversation: Option<String>,
    /// The W3C trace context of the call's span.
    pub traceparent: Option<String>,
    /// The tenant's key, or else `engine.api_key`.
    pub api_key: Option<String>,
}

/// A piece of a reply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ReplyPart {
    /// More of its thinking.
    Thinking(String),
    /// More of its words.
    Text(String),
    /// One whole tool call.
    Call {
        /// The tool.
        name: String,
        /// Its arguments, an object.
        arguments: Value,
    },
    /// What the call cost. Without this part, brant estimates it.
    Usage {
        /// The whole prompt.
        input_tokens: u64,
        /// How many of those were cached.
        cached_tokens: u64,
        /// The reply, thinking included.
        output_tokens: u64,
    },
    /// The model ran out of tokens. None of the reply's calls will run.
    CutOff,
}

/// Why an attempt failed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ModelError {
    /// It may work next time, and is tried again up to `engine.retries` times.
    Passing {
        /// What happened.
        message: String,
        /// The least time to wait.
        retry_after: Option<Duration>,
    },
    /// The prompt is too long for the model. The conversation is compacted.
    Overflow(String),
    /// It will never work, and the task fails.
    Final(String),
}

/// `go_on` sees the reply as it grows, and can cut it off.
pub(super) async fn gather(
    mut parts: ReplyParts,
    go_on: &mut (dyn FnMut(&Reply) -> bool + Send),
) -> Result<Reply, ModelError> {
    let mut reply = Reply::default();
    while let Some(part) = parts.next().await {
        match part? {
            ReplyPart::Thinking(more) => reply.reasoning.push_str(&more),
            ReplyPart::Text(more) => reply.text.push_str(&more),
            ReplyPart::Call { name, arguments } => {
                reply.calls.push(ToolCall { id: String::new(), name, arguments: arguments.to_string() })
            }
            ReplyPart::Usage { input_tokens, cached_tokens, output_tokens } => {
                // As on the wire, no count is so large that sums of them could overflow.
                let [input_tokens, cached_tokens, output_tokens] =
                    [input_tokens, cached_tokens, output_tokens].map(|count| count.min(u32::MAX.into()));
                reply.usage = Some(Usage { turns: 1, input_tokens, cached_tokens, output_tokens })
            }
            ReplyPart::CutOff => reply.cut_off = true,
        }
        if !go_on(&reply) {
            return Ok(Reply { cut_off: true, ..reply });
        }
    }
    Ok(reply)
}
