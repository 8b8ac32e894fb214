//! OpenAI-compatible chat completions: the request, and the bodies that aren't streamed.

use bytes::{BufMut, Bytes, BytesMut};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::dialect::{Dialect, Part};
use super::text;
use crate::model::{Code, Failure, ToolCall};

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

    fn without_thinking(&self) -> Self {
        let mut plain = Self::default();
        for mut message in self.messages.iter().cloned() {
            if let Message::Assistant { reasoning, .. } = &mut message {
                reasoning.clear();
            }
            plain.push(message);
        }
        plain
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
    /// The user asked for that effort, so it is sent whatever the dialect.
    pub is_effort_chosen: bool,
    pub dialect: &'a Dialect,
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
        let messages = if self.dialect.has(Part::Thinking) { self.messages } else { &self.messages.without_thinking() };
        vec![head.into(), messages.json.clone()]
    }

    /// The dialect to send it in next, if the failure may be down to a part that it can do without.
    pub fn plainer_after(&self, failure: &Failure) -> Option<Dialect> {
        // A server that can't enforce a call may fail over it, and not refuse.
        let may_be_the_call = failure.code == Code::EngineFailed && self.tool_choice == ToolChoice::Required;
        (failure.code == Code::EngineRefused || may_be_the_call)
            .then(|| self.dialect.after_refusal(&self.optional_parts(), &failure.message))?
    }

    fn optional_parts(&self) -> Vec<Part> {
        let has_thought =
            |message: &Message| matches!(message, Message::Assistant { reasoning, .. } if !reasoning.is_empty());
        let parts = [
            (Part::Effort, !self.is_effort_chosen && !self.effort.is_empty()),
            (Part::TemplateOptions, true),
            (Part::StreamOptions, true),
            (Part::Thinking, self.messages.iter().any(has_thought)),
            (Part::RequiredCall, self.tool_choice == ToolChoice::Required),
            (Part::ForbiddenCall, self.tool_choice == ToolChoice::Forbidden),
        ];
        parts.into_iter().filter(|&(part, is_due)| is_due && self.dialect.has(part)).map(|(part, _)| part).collect()
    }

    fn options(&self) -> Map<String, Value> {
        let mut options = Map::new();
        options.insert("stream".into(), true.into());
        if self.dialect.has(Part::StreamOptions) {
            options.insert("stream_options".into(), json!({"include_usage": true}));
        }
        let tool_choice = match self.tool_choice {
            ToolChoice::Free => None,
            ToolChoice::Required => self.dialect.has(Part::RequiredCall).then_some("required"),
            ToolChoice::Forbidden => self.dialect.has(Part::ForbiddenCall).then_some("none"),
        };
        options.extend(tool_choice.map(|choice| ("tool_choice".into(), choice.into())));
        // Without this Qwen3.5 and 3.6 drop their earlier thinking at each user message, and the cache misses.
        let mut for_template = json!({"preserve_thinking": true});
        if !self.effort.is_empty() && (self.is_effort_chosen || self.dialect.has(Part::Effort)) {
            options.insert("reasoning_effort".into(), self.effort.into());
            for_template["reasoning_effort"] = self.effort.into();
        }
        if self.dialect.has(Part::TemplateOptions) {
            options.insert("chat_template_kwargs".into(), for_template);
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

/// From vLLM, SGLang, llama.cpp, Ollama, LM Studio and LiteLLM.
const OVERFLOW_SIGNS: &[&str] = &[
    "maximum context length",
    "max_tokens must be at least 1",
    "longer than the model's context length",
    "exceeds the maximum allowed length",
    "exceeds the available context",
    "longer than the context length",
    "greater than the context length",
    "with a larger context length",
    "Cannot truncate prompt",
    "ContextWindowExceeded",
];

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
            || OVERFLOW_SIGNS.iter().any(|sign| message.contains(sign));
        Self { message: text::clip(message.trim(), 600).into_owned(), overflow }
    }
}
