//! One turn with the model: the budget, the window, and replies that can't be used.

use super::dialogue::Agent;
use super::messages;
use super::replies::{self, Complaint};
use crate::model::{Checkpoint, Code, EventKind, Failure, NoticeCode, Result};
use crate::protocols::chat::{Message, ToolChoice};
use crate::protocols::stream::Reply;
use crate::telemetry::spans;

const MAX_STRIKES: u32 = 4;
/// Below this a conversation is compacted again before it has got anywhere.
const LEAST_WINDOW: u64 = 8000;
/// Compacting at this share of the window leaves room for the summary and for thinking.
pub const FULL_PERCENT: u64 = 75;

impl Agent<'_> {
    pub async fn ask(&mut self) -> Result<()> {
        spans::begin_turn(self.worker.record.progress.replies + 1);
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
        self.worker.workspace()?.begin_checkpoint();
        match self.complete(self.tool_choice()).await {
            Ok(reply) => match self.conversation.window_if_cut(reply.usage.unwrap_or_default()) {
                Some(window) => Box::pin(self.take_cut_prompt(window)).await,
                None => self.take(reply).await,
            },
            Err(failure) if failure.code == Code::ContextOverflow && self.conversation.has_replies() => {
                // The window is smaller than it was thought to be.
                self.model.context_tokens = self.model.context_tokens.min(self.conversation.tokens());
                spans::within(spans::compact(), self.compact(None)).await
            }
            Err(failure) => Err(failure),
        }
    }

    /// After a nudge that only a call can answer, the server is asked to enforce one.
    fn tool_choice(&self) -> ToolChoice {
        match self.conversation.messages.last() {
            Some(Message::User(told)) if messages::needs_a_call(told, self.strikes) => ToolChoice::Required,
            _ => ToolChoice::Free,
        }
    }

    /// The reply is of no use, since the task itself is the first thing that such a server drops.
    async fn take_cut_prompt(&mut self, window: u64) -> Result<()> {
        let message = format!("the server cut the prompt without an error, and seems to hold only {window} tokens");
        if window < LEAST_WINDOW {
            let hint = "Give it a window of 16K tokens or more. For Ollama, set OLLAMA_CONTEXT_LENGTH.";
            return Err(Failure::new(Code::ContextOverflow, message).hint(hint));
        }
        self.worker.executor.warn(NoticeCode::PromptCut, format!("{message}; set engine.context_tokens")).await?;
        self.model.context_tokens = self.model.context_tokens.min(window);
        spans::within(spans::compact(), self.compact(None)).await
    }

    /// Records a reply, or what is wrong with it.
    async fn take(&mut self, mut reply: Reply) -> Result<()> {
        let checkpoint = self.worker.workspace()?.checkpoint().await;
        let complaint = match replies::repair(&mut reply, |name| self.tools.has(name), self.strikes > 0) {
            Ok(()) => {
                replies::number_calls(&mut reply.calls, self.conversation.calls_made);
                self.strikes = 0;
                return self.record(vec![self.reply_event(reply, checkpoint)]).await;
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
            advice => vec![self.reply_event(reply, checkpoint), EventKind::Prompt { text: advice.to_owned() }],
        };
        self.record(events).await?;
        if self.strikes >= MAX_STRIKES { Err(Failure::new(code, format!("{what}, again and again"))) } else { Ok(()) }
    }

    fn reply_event(&self, reply: Reply, checkpoint: Option<Checkpoint>) -> EventKind {
        let Reply { reasoning, text, calls, usage, response, .. } = reply;
        // Chat templates put their own line breaks around both, and the cache needs the same tokens back.
        EventKind::Reply {
            reasoning: reasoning.trim_matches('\n').to_owned(),
            text: text.trim().to_owned(),
            calls,
            usage: usage.unwrap_or_default(),
            timing: self.timing,
            response,
            checkpoint,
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
        self.conversation.messages.push(Message::User(request.to_owned()));
        let reply = self.complete(ToolChoice::Forbidden).await;
        self.conversation.messages.truncate(self.conversation.messages.len() - 1);
        match reply {
            Ok(mut reply) => {
                replies::separate_thinking(&mut reply);
                Ok(Some(reply.text).filter(|text| !text.trim().is_empty() && !text.contains("<tool_call>")))
            }
            Err(failure) if failure.code == Code::Cancelled => Err(failure),
            Err(_) => Ok(None),
        }
    }

    async fn compact(&mut self, notes: Option<String>) -> Result<()> {
        let commit = self.worker.workspace()?.save(crate::actors::git::UNFINISHED).await?;
        self.worker.keep(commit).await?;
        let (task, limit) = (self.restated_task().await?, self.result_bytes());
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
