//! OpenAI-compatible chat completions: the request, and the bodies that aren't streamed.

use bytes::{BufMut, Bytes, BytesMut};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::text;
use crate::model::ToolCall;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    System(String),
    User(String),
    Assistant { reasoning: String, text: String, calls: Vec<ToolCall> },
    Tool { call_id: String, text: String },
}

impl Message {
    pub fn bytes(&self) -> usize {
        match self {
            Self::System(text) | Self::User(text) | Self::Tool { text, .. } => text.len(),
            Self::Assistant { reasoning, text, calls } => {
                reasoning.len()
                    + text.len()
                    + calls.iter().map(|call| call.name.len() + call.arguments.len()).sum::<usize>()
            }
        }
    }
}

/// A guess that serves until the server has counted. Code runs at three to four bytes a token.
pub fn estimate_tokens(bytes: usize) -> u64 {
    (bytes as u64 * 2).div_ceil(7)
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (role, content) = match self {
            Self::System(text) => ("system", text),
            Self::User(text) => ("user", text),
            Self::Assistant { text, .. } => ("assistant", text),
            Self::Tool { text, .. } => ("tool", text),
        };
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("role", role)?;
        map.serialize_entry("content", content)?;
        match self {
            Self::System(_) | Self::User(_) => {}
            Self::Tool { call_id, .. } => map.serialize_entry("tool_call_id", call_id)?,
            Self::Assistant { reasoning, calls, .. } => {
                if !reasoning.is_empty() {
                    // Servers know it under one name or the other. Without it the prefix cache misses.
                    map.serialize_entry("reasoning", reasoning)?;
                    map.serialize_entry("reasoning_content", reasoning)?;
                }
                if !calls.is_empty() {
                    map.serialize_entry("tool_calls", &calls.iter().map(wire_call).collect::<Vec<_>>())?;
                }
            }
        }
        map.end()
    }
}

fn wire_call(call: &ToolCall) -> Value {
    json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}})
}

/// Messages with their JSON, so that a long conversation is neither encoded nor copied again for each request.
#[derive(Default)]
pub struct Transcript {
    messages: Vec<Message>,
    /// The rest of a request, from the start of its last field's value.
    json: Bytes,
}

const END: &[u8] = b"]}";

impl Transcript {
    pub fn push(&mut self, message: Message) {
        let mut json = BytesMut::from(std::mem::take(&mut self.json));
        json.truncate(json.len().saturating_sub(END.len()));
        json.put_u8(if self.messages.is_empty() { b'[' } else { b',' });
        serde_json::to_writer((&mut json).writer(), &message).expect("strings serialise");
        json.extend_from_slice(END);
        self.json = json.freeze();
        self.messages.push(message);
    }

    pub fn truncate(&mut self, length: usize) {
        std::mem::take(self).messages.into_iter().take(length).for_each(|message| self.push(message));
    }
}

impl std::ops::Deref for Transcript {
    type Target = [Message];

    fn deref(&self) -> &[Message] {
        &self.messages
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ToolChoice {
    Free,
    Required,
    /// The tools are still sent, since dropping them would change the prompt's head.
    Forbidden,
}

pub struct Request<'a> {
    pub model: &'a str,
    pub messages: &'a Transcript,
    /// The tools' definitions, as a JSON array.
    pub tools: &'a RawValue,
    pub tool_choice: ToolChoice,
    pub effort: &'a str,
    /// Configured fields, which win over brant's own.
    pub extra: &'a Map<String, Value>,
}

impl Request<'_> {
    /// In parts. There must be a message.
    pub fn to_json(&self) -> Vec<Bytes> {
        #[derive(Serialize)]
        struct Body<'a> {
            model: &'a str,
            #[serde(flatten)]
            options: Map<String, Value>,
            tools: &'a RawValue,
        }
        let body = Body { model: self.model, options: self.options(), tools: self.tools };
        let mut head = serde_json::to_vec(&body).expect("strings and JSON values serialise");
        head.pop();
        head.extend(br#","messages":"#);
        vec![head.into(), self.messages.json.clone()]
    }

    fn options(&self) -> Map<String, Value> {
        let mut options = Map::new();
        options.insert("stream".into(), true.into());
        options.insert("stream_options".into(), json!({"include_usage": true}));
        match self.tool_choice {
            ToolChoice::Free => {}
            ToolChoice::Required => drop(options.insert("tool_choice".into(), "required".into())),
            ToolChoice::Forbidden => drop(options.insert("tool_choice".into(), "none".into())),
        }
        if !self.effort.is_empty() {
            options.insert("reasoning_effort".into(), self.effort.into());
            options.insert("chat_template_kwargs".into(), json!({"reasoning_effort": self.effort}));
        }
        for (key, value) in self.extra {
            match (options.get_mut(key), value) {
                (Some(Value::Object(ours)), Value::Object(theirs)) => ours.extend(theirs.clone()),
                _ => drop(options.insert(key.clone(), value.clone())),
            }
        }
        options
    }
}

/// The reply to `GET /v1/models`.
#[derive(Deserialize)]
pub struct ModelList {
    pub data: Vec<ServedModel>,
}

#[derive(Deserialize)]
pub struct ServedModel {
    pub id: String,
    pub max_model_len: Option<u64>,
}

/// A server's complaint, from an error body or from the middle of a stream.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerError {
    pub message: String,
    /// The prompt doesn't fit the model's window.
    pub overflow: bool,
}

impl ServerError {
    pub fn from_body(body: &[u8]) -> Self {
        let value = serde_json::from_slice(body).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(body)));
        Self::from_value(value.get("error").unwrap_or(&value))
    }

    pub fn from_value(error: &Value) -> Self {
        let field = |name| error.get(name).and_then(Value::as_str);
        let message =
            field("message").or(field("detail")).or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned);
        let overflow = matches!(field("param"), Some("input_tokens" | "input_text"))
            || field("type") == Some("exceed_context_size_error")
            || field("code") == Some("context_length_exceeded")
            || ["maximum context length", "max_tokens must be at least 1"].iter().any(|sign| message.contains(sign));
        Self { message: text::clip(message.trim(), 600).into_owned(), overflow }
    }
}
