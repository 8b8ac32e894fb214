//! A streamed chat completion, put back together.
//!
//! Servers differ in what they send late or never, so every field is optional, and a call's parts
//! are merged as they come.

use futures_util::{Stream, StreamExt};
use serde::Deserialize;
use serde_json::Value;
use sse_stream::SseStream;

use super::chat::ServerError;
use super::text::clip;
use crate::model::{Response, ToolCall, Usage};

/// No model writes this much in one reply; a server that does is broken.
const MAX_REPLY_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub reasoning: String,
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The model ran out of tokens, so its text and its calls may lack their ends.
    pub cut_off: bool,
    pub usage: Option<Usage>,
    pub response: Response,
}

#[derive(Debug, PartialEq)]
pub enum StreamError {
    /// The server reported a failure after it had begun to answer.
    Server(ServerError),
    /// The stream ended early, or made no sense.
    Broken(String),
}

/// Reads a reply from the body of a response.
pub struct ReplyStream {
    events: std::pin::Pin<Box<dyn Stream<Item = Result<sse_stream::Sse, sse_stream::Error>> + Send>>,
    reply: Reply,
    /// The server's index of each call in `reply`.
    indexes: Vec<Option<u64>>,
    finished: bool,
    received: usize,
}

impl ReplyStream {
    pub fn new<E>(body: impl Stream<Item = Result<bytes::Bytes, E>> + Send + 'static) -> Self
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let events = Box::pin(SseStream::from_bytes_stream(body));
        Self { events, reply: Reply::default(), indexes: Vec::new(), finished: false, received: 0 }
    }

    /// Waits for more tokens, and says whether any came: `false` is the end. Keep-alives and empty
    /// deltas don't count, since a hung engine sends them too.
    pub async fn advance(&mut self) -> Result<bool, StreamError> {
        let before = self.received;
        while let Some(event) = self.events.next().await {
            let data = match event {
                Ok(event) => event.data.unwrap_or_default(),
                Err(_) if self.finished => break,
                Err(error) => return Err(StreamError::Broken(format!("the stream broke: {error}"))),
            };
            match data.trim() {
                "" => {}
                "[DONE]" => break,
                chunk => self.take(chunk)?,
            }
            if self.received > MAX_REPLY_BYTES {
                return Err(StreamError::Broken("the reply grew past 32 MiB".into()));
            }
            if self.received > before {
                return Ok(true);
            }
        }
        if self.finished { Ok(false) } else { Err(StreamError::Broken("the stream ended before the reply did".into())) }
    }

    pub fn so_far(&self) -> &Reply {
        &self.reply
    }

    pub fn into_reply(self) -> Reply {
        self.reply
    }

    fn take(&mut self, data: &str) -> Result<(), StreamError> {
        let chunk: Chunk = serde_json::from_str(data).map_err(|error| {
            StreamError::Broken(format!("the stream holds something that is no completion chunk: {error}"))
        })?;
        if let Some(error) = chunk.error {
            return Err(StreamError::Server(ServerError::from_value(&error)));
        }
        if let Some(usage) = chunk.usage {
            self.reply.usage = Some(read_usage(&usage));
            // The second is SGLang's.
            let counts = [&usage["completion_tokens_details"]["reasoning_tokens"], &usage["reasoning_tokens"]];
            self.reply.response.reasoning_tokens = counts.into_iter().find_map(Value::as_u64);
        }
        if self.reply.response.model.is_none() {
            self.reply.response.model = chunk.model.as_str().filter(|name| !name.is_empty()).map(label);
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        let delta = choice.delta.unwrap_or_default();
        let reasoning = delta.reasoning.filter(|text| !text.is_empty()).or(delta.reasoning_content);
        for (part, whole) in [(reasoning, &mut self.reply.reasoning), (delta.content, &mut self.reply.text)] {
            let part = part.unwrap_or_default();
            self.received += part.len();
            whole.push_str(&part);
        }
        for call in delta.tool_calls.into_iter().flatten() {
            self.take_call(call);
        }
        match choice.finish_reason.as_deref() {
            None | Some("") => {}
            Some(reason @ ("abort" | "error")) => {
                return Err(StreamError::Broken(format!("the server ended the reply with `{reason}`")));
            }
            Some(reason) => {
                self.finished = true;
                self.reply.response.finish_reason = Some(label(reason));
                self.reply.cut_off = matches!(reason, "length" | "content_filter" | "repetition");
            }
        }
        Ok(())
    }

    fn take_call(&mut self, delta: CallDelta) {
        let id = delta.id.unwrap_or_default();
        let function = delta.function.unwrap_or_default();
        let name = function.name.unwrap_or_default();
        let arguments = match function.arguments {
            Value::Null => String::new(),
            Value::String(text) => text,
            whole => whole.to_string(),
        };
        let place = self.call_continued_by(delta.index, &id, &name).unwrap_or_else(|| {
            self.reply.calls.push(ToolCall::default());
            self.indexes.push(None);
            self.indexes.len() - 1
        });
        self.indexes[place] = delta.index.or(self.indexes[place]);
        self.received += name.len() + arguments.len();
        let call = &mut self.reply.calls[place];
        if call.id.is_empty() {
            call.id = id;
        }
        if call.name != name {
            call.name.push_str(&name);
        }
        call.arguments.push_str(&arguments);
    }

    fn call_continued_by(&self, index: Option<u64>, id: &str, name: &str) -> Option<usize> {
        let calls = &self.reply.calls;
        let same_id = || calls.iter().rposition(|call| !id.is_empty() && call.id == id);
        let last = calls.len().checked_sub(1)?;
        let place = match index {
            Some(_) => self
                .indexes
                .iter()
                .rposition(|known| *known == index)
                .or(self.indexes[last].is_none().then_some(last))?,
            None => same_id().unwrap_or(last),
        };
        let call = &calls[place];
        let new_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
        // Some servers give every call index 0 and no id: a name after whole arguments starts the next.
        let new_name = !name.is_empty()
            && !call.name.is_empty()
            && (id.is_empty() || call.id != id)
            && serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
        (!new_id && !new_name).then_some(place)
    }
}

#[derive(Deserialize)]
struct Chunk {
    #[serde(default)]
    model: Value,
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Delta {
    content: Option<String>,
    reasoning: Option<String>,
    reasoning_content: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    #[serde(default)]
    arguments: Value,
}

fn label(text: &str) -> String {
    clip(text, 200).into_owned()
}

/// The counts are only informative, so an odd one, such as -1, is no reason to lose the reply.
fn read_usage(wire: &Value) -> Usage {
    let tokens = |count: &Value| u64::from(count.as_f64().unwrap_or(0.0) as u32);
    Usage {
        turns: 1,
        input_tokens: tokens(&wire["prompt_tokens"]),
        cached_tokens: tokens(&wire["prompt_tokens_details"]["cached_tokens"]),
        output_tokens: tokens(&wire["completion_tokens"]),
    }
}

#[cfg(test)]
mod tests;
