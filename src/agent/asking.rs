//! One turn with the model: the budget, the window, and replies that can't be used.

use super::dialogue::Agent;
use super::messages;
use super::requests::Tools;
use crate::model::{Code, EventKind, Failure, Result};
use crate::policy::loops::rambles_from;
use crate::protocols::stream::Reply;
use crate::protocols::text_calls::{self, Found};
use crate::telemetry::spans;

const MAX_STRIKES: u32 = 4;
/// Compacting at this share of the window leaves room for the summary and for thinking.
pub const FULL_PERCENT: u64 = 75;

impl Agent<'_> {
    pub async fn ask(&mut self) -> Result<()> {
        self.worker.record.state().error().cloned().map_or(Ok(()), Err)?;
        if let Some(limit) = self.exhausted_limit() {
            return self.wrap_up(limit).await;
        }
        if self.conversation.has_replies()
            && self.conversation.tokens() * 100 > self.model.context_tokens * FULL_PERCENT
        {
            let compact = async {
                let notes = self.ask_for_words(messages::NOTES_BEFORE_COMPACTING).await?;
                self.compact(notes).await
            };
            spans::within(spans::compact(), compact).await?;
        }
        self.worker.workspace()?.checkpoint();
        match self.complete(Tools::Allowed).await {
            Ok(reply) => self.take(reply).await,
            Err(failure) if failure.code == Code::ContextOverflow && self.conversation.has_replies() => {
                // The window is smaller than it was thought to be.
                self.model.context_tokens = self.model.context_tokens.min(self.conversation.tokens());
                spans::within(spans::compact(), self.compact(None)).await
            }
            Err(failure) => Err(failure),
        }
    }

    /// Records a reply, or what is wrong with it.
    async fn take(&mut self, mut reply: Reply) -> Result<()> {
        let complaint = match self.repair(&mut reply) {
            Ok(()) => {
                self.strikes = 0;
                return self.record(vec![self.reply_event(reply)]).await;
            }
            Err(complaint) => complaint,
        };
        // Repetition costs minutes each time, so it gets one warning.
        self.strikes += if complaint == Complaint::Rambling { MAX_STRIKES / 2 } else { 1 };
        let (code, what, advice) = complaint.explain();
        reply.calls.clear();
        let events = match advice {
            // An empty reply is usually chance, and the same request is the cheapest next try.
            _ if complaint == Complaint::Empty && self.strikes == 1 => {
                vec![EventKind::Note { text: format!("{what}; asking again") }]
            }
            advice => vec![self.reply_event(reply), EventKind::Prompt { text: advice.to_owned() }],
        };
        self.record(events).await?;
        if self.strikes >= MAX_STRIKES { Err(Failure::new(code, format!("{what}, again and again"))) } else { Ok(()) }
    }

    /// Recovers calls that came as text, and gives every call an id of its own.
    fn repair(&self, reply: &mut Reply) -> Result<(), Complaint> {
        for text in [&mut reply.reasoning, &mut reply.text] {
            if let Some(start) = rambles_from(text) {
                text.truncate(start);
                return Err(Complaint::Rambling);
            }
        }
        if reply.cut_off {
            return Err(Complaint::CutOff);
        }
        // A server without a reasoning parser leaves the thinking in the text.
        if reply.reasoning.is_empty()
            && let Some(rest) = reply.text.trim_start().strip_prefix("<think>")
        {
            let (thinking, said) = rest.split_once("</think>").unwrap_or((rest, ""));
            (reply.reasoning, reply.text) = (thinking.to_owned(), said.to_owned());
        }
        if reply.calls.is_empty() {
            let is_silent = reply.text.trim().is_empty();
            let source = if is_silent { &mut reply.reasoning } else { &mut reply.text };
            match text_calls::find(source, |name| self.tools.has(name)) {
                Found::Calls(before, calls) => (*source, reply.calls) = (before, calls),
                Found::Broken => return Err(Complaint::BrokenCall),
                Found::Nothing if is_silent => return Err(Complaint::Empty),
                Found::Nothing => {}
            }
        }
        let mut seen = std::collections::HashSet::new();
        for (call, number) in reply.calls.iter_mut().zip(self.conversation.calls_made..) {
            if call.id.is_empty() || !seen.insert(call.id.clone()) {
                call.id = format!("call_brant_{number}");
            }
        }
        Ok(())
    }

    fn reply_event(&self, Reply { reasoning, text, calls, usage, .. }: Reply) -> EventKind {
        // Chat templates put their own line breaks around both, and the cache needs the same tokens back.
        EventKind::Reply {
            reasoning: reasoning.trim_matches('\n').to_owned(),
            text: text.trim().to_owned(),
            calls,
            usage: usage.unwrap_or_default(),
            timing: self.timing,
        }
    }

    fn exhausted_limit(&self) -> Option<String> {
        let (own, defaults) = (self.worker.task().budget, &self.worker.job().config().budget);
        let (used, before) = (self.worker.record.progress.usage, self.worker.record.progress.spent_before);
        let turns = own.turns.unwrap_or(defaults.turns).saturating_add(self.worker.record.state().extra_turns());
        let taken = used.turns.saturating_sub(before.turns);
        let spent = used.total_tokens().saturating_sub(before.total_tokens());
        if taken >= turns {
            Some(crate::protocols::text::count(taken as usize, "turn"))
        } else if let Some(tokens) = own.tokens.or(defaults.tokens).filter(|tokens| spent >= *tokens) {
            Some(format!("{tokens} tokens"))
        } else {
            self.time_left().is_zero().then(|| format!("{} s", own.timeout_secs.unwrap_or(defaults.timeout_secs)))
        }
    }

    async fn wrap_up(&mut self, limit: String) -> Result<()> {
        if let Some(summary) = self.ask_for_words(messages::LAST_WORDS).await? {
            self.set_summary(&summary);
        }
        Err(Failure::new(Code::BudgetExhausted, format!("the task used up its budget of {limit}")))
    }

    /// Asks for text and no calls. The request is a nicety, so only a cancellation is an error.
    pub async fn ask_for_words(&mut self, request: &str) -> Result<Option<String>> {
        if self.conversation.tokens() + 1000 > self.model.context_tokens {
            return Ok(None);
        }
        // Kept out of the record: after a crash, the words could be taken for the task's final answer.
        self.conversation.messages.push(crate::protocols::chat::Message::User(request.to_owned()));
        let reply = self.complete(Tools::Forbidden).await;
        self.conversation.messages.truncate(self.conversation.messages.len() - 1);
        match reply {
            Ok(reply) => Ok(Some(reply.text).filter(|text| !text.trim().is_empty() && !text.contains("<tool_call>"))),
            Err(failure) if failure.code == Code::Cancelled => Err(failure),
            Err(_) => Ok(None),
        }
    }

    async fn compact(&mut self, notes: Option<String>) -> Result<()> {
        let commit = self.worker.workspace()?.save(crate::actors::git::UNFINISHED).await?;
        self.worker.keep(commit).await?;
        let (task, limit) = (self.task_message()?, self.result_bytes());
        let text = messages::compacted(
            &task,
            notes.as_deref(),
            &self.worker.record.progress.files_changed,
            &self.conversation.messages,
            limit,
        );
        self.record(vec![EventKind::Compacted { text }]).await
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Complaint {
    Empty,
    CutOff,
    BrokenCall,
    Rambling,
}

impl Complaint {
    /// The code and the words for the user, and the advice for the model.
    fn explain(self) -> (Code, &'static str, &'static str) {
        match self {
            Self::Empty => (Code::BadReplies, "the model's reply was empty", messages::EMPTY_REPLY),
            Self::CutOff => (Code::BadReplies, "the model's reply was cut off", messages::CUT_OFF),
            Self::BrokenCall => (Code::BadReplies, "the model's tool call could not be read", messages::BROKEN_CALL),
            Self::Rambling => (Code::Looping, "the model repeated one phrase", messages::RAMBLING),
        }
    }
}
