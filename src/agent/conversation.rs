//! A conversation, built only from journal events, so that it is the same after a restart and
//! each request extends the one before it byte for byte.

use std::collections::VecDeque;

use serde_json::Value;

use crate::model::{EventKind, Result, ToolCall, Usage};
use crate::protocols::arguments::parse_object;
use crate::protocols::chat::{Message, Transcript, estimate_tokens};
use crate::store::Store;

pub struct Conversation {
    /// Its name in the journal.
    pub id: String,
    pub messages: Transcript,
    /// The calls of the last reply that have no result yet.
    pub unanswered: VecDeque<ToolCall>,
    /// The first of them was started.
    pub is_mid_call: bool,
    /// What the server last counted, and the bytes added since.
    counted_tokens: u64,
    /// Of those, the last prompt's.
    prompt_tokens: u64,
    uncounted_bytes: usize,
    tool_bytes: usize,
    pub calls_made: usize,
}

pub enum Next {
    Ask,
    Run(ToolCall),
    /// The model has given this answer, and thinks that it is done.
    Review(String),
}

impl Conversation {
    pub async fn read(store: &Store, id: String, tool_bytes: usize) -> Result<Self> {
        let events = store.conversation(&id).await?;
        let (messages, unanswered) = (Transcript::default(), VecDeque::new());
        let mut conversation = Self {
            id,
            messages,
            unanswered,
            is_mid_call: false,
            counted_tokens: 0,
            prompt_tokens: 0,
            uncounted_bytes: tool_bytes,
            tool_bytes,
            calls_made: 0,
        };
        events.into_iter().for_each(|event| conversation.apply(event));
        Ok(conversation)
    }

    /// For a task that has more tools than the usual ones.
    pub fn count_tools(&mut self, tool_bytes: usize) {
        if self.counted_tokens == 0 {
            self.uncounted_bytes += tool_bytes.saturating_sub(self.tool_bytes);
        }
        self.tool_bytes = tool_bytes;
    }

    pub fn next(&self) -> Next {
        match (self.unanswered.front(), self.messages.last()) {
            (Some(call), _) => Next::Run(call.clone()),
            (None, Some(Message::Assistant { text, .. })) => Next::Review(text.clone()),
            (None, _) => Next::Ask,
        }
    }

    /// The size of the next request.
    pub fn tokens(&self) -> u64 {
        self.counted_tokens + estimate_tokens(self.uncounted_bytes)
    }

    /// The size of the tools and the system message, which all workers share.
    pub fn head_tokens(&self) -> u64 {
        estimate_tokens(self.tool_bytes + self.messages.first().map_or(0, Message::bytes))
    }

    /// The most that the server has been seen to read, if a prompt that grew by a tool's result counted as no longer.
    pub fn window_if_cut(&self, usage: Usage) -> Option<u64> {
        // No window is smaller, so a lower count is no real one.
        const SMALLEST_WINDOW: u64 = 2000;
        // Before a user's message, a chat template may drop the earlier thinking.
        let has_grown = matches!(self.messages.last(), Some(Message::Tool { .. }));
        (has_grown && self.prompt_tokens >= SMALLEST_WINDOW && (1..=self.prompt_tokens).contains(&usage.input_tokens))
            .then_some(self.prompt_tokens)
    }

    pub fn has_replies(&self) -> bool {
        self.messages.iter().any(|message| matches!(message, Message::Assistant { .. }))
    }

    pub fn apply(&mut self, event: EventKind) {
        match event {
            EventKind::Instructions { text } => self.push(Message::System(text)),
            EventKind::Prompt { text } => self.push(Message::User(text)),
            EventKind::Compacted { text } => {
                self.messages.truncate(1);
                self.unanswered.clear();
                self.is_mid_call = false;
                (self.counted_tokens, self.uncounted_bytes) =
                    (0, self.tool_bytes + self.messages.iter().map(Message::bytes).sum::<usize>());
                self.push(Message::User(text));
            }
            EventKind::Reply { reasoning, text, calls, usage, .. } => {
                self.calls_made += calls.len();
                self.push(Message::Assistant { reasoning, text, calls: calls.iter().map(replayable).collect() });
                self.unanswered = calls.into();
                self.prompt_tokens = usage.input_tokens;
                (self.counted_tokens, self.uncounted_bytes) = (usage.total_tokens(), 0);
            }
            EventKind::ToolStarted { .. } => self.is_mid_call = true,
            EventKind::ToolFinished { call_id, text, .. } => {
                self.unanswered.pop_front();
                self.is_mid_call = false;
                self.push(Message::Tool { call_id, text });
            }
            EventKind::Started { .. }
            | EventKind::CheckStarted { .. }
            | EventKind::CheckFinished { .. }
            | EventKind::Delta { .. }
            | EventKind::HandedIn
            | EventKind::Landed { .. }
            | EventKind::Note { .. }
            | EventKind::Finished { .. } => {}
        }
    }

    fn push(&mut self, message: Message) {
        self.uncounted_bytes += message.bytes();
        self.messages.push(message);
    }
}

/// Servers refuse a whole conversation for one call whose arguments are not a JSON object.
fn replayable(call: &ToolCall) -> ToolCall {
    let arguments = match parse_object(&call.arguments) {
        Ok(_) if call.arguments.trim_start().starts_with('{') => call.arguments.clone(),
        object => Value::Object(object.unwrap_or_default()).to_string(),
    };
    ToolCall {
        id: call.id.clone(),
        name: if call.name.is_empty() { "unnamed".into() } else { call.name.clone() },
        arguments,
    }
}
