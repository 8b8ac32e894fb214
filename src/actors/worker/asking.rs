//! One turn with the model: the budget, the window, retries, and replies that can't be used.

use std::time::Instant;

use bytes::Bytes;

use super::agent::Agent;
use super::messages;
use crate::actors::job::unless_cancelled;
use crate::engine::Fault;
use crate::model::{Code, EventKind, Failure, Result, Usage};
use crate::policy::loops::rambles_from;
use crate::policy::pace::backoff;
use crate::protocols::chat::{Request, estimate_tokens};
use crate::protocols::stream::Reply;
use crate::protocols::text_calls::{self, Found};
use crate::telemetry::spans;

const MAX_STRIKES: u32 = 4;
/// Compacting at this share of the window leaves room for the summary and for thinking.
const FULL_PERCENT: u64 = 75;
/// How much a reply grows between looks for a repeated phrase.
const RAMBLE_STRIDE: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Tools {
    Allowed,
    Forbidden,
}

impl Agent<'_> {
    pub async fn ask(&mut self) -> Result<()> {
        if let Some(limit) = self.exhausted_limit() {
            return self.wrap_up(limit).await;
        }
        if self.conversation.has_replies()
            && self.conversation.tokens() * 100 > self.model.context_tokens * FULL_PERCENT
        {
            let notes = self.ask_for_words(messages::NOTES_BEFORE_COMPACTING).await?;
            self.compact(notes).await?;
        }
        self.worker.workspace()?.checkpoint();
        match self.complete(Tools::Allowed).await {
            Ok(reply) => self.take(reply).await,
            Err(failure) if failure.code == Code::ContextOverflow && self.conversation.has_replies() => {
                // The window is smaller than it was thought to be.
                self.model.context_tokens = self.model.context_tokens.min(self.conversation.tokens());
                self.compact(None).await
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
            match text_calls::find(source, |name| self.worker.job().services.tools.has(name)) {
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
        }
    }

    fn exhausted_limit(&self) -> Option<String> {
        let (record, defaults) = (&self.worker.record, &self.worker.job().config().budget);
        let (used, before) = (record.outcome.usage, record.progress.spent_before);
        let (turns, tokens) =
            (record.task.budget.turns.unwrap_or(defaults.turns), record.task.budget.tokens.or(defaults.tokens));
        if used.turns - before.turns >= turns {
            Some(crate::protocols::text::count(turns as usize, "turn"))
        } else if let Some(tokens) = tokens.filter(|tokens| used.total_tokens() - before.total_tokens() >= *tokens) {
            Some(format!("{tokens} tokens"))
        } else {
            self.time_left()
                .is_zero()
                .then(|| format!("{} s", record.task.budget.timeout_secs.unwrap_or(defaults.timeout_secs)))
        }
    }

    async fn wrap_up(&mut self, limit: String) -> Result<()> {
        if let Some(summary) = self.ask_for_words(messages::LAST_WORDS).await? {
            self.set_summary(&summary);
        }
        Err(Failure::new(Code::BudgetExhausted, format!("the task used up its budget of {limit}")))
    }

    /// Asks for text and no calls. The request is a nicety, so only a cancellation is an error.
    async fn ask_for_words(&mut self, request: &str) -> Result<Option<String>> {
        if self.conversation.tokens() + 1000 > self.model.context_tokens {
            return Ok(None);
        }
        // Kept out of the record: after a crash, the words could be taken for the task's final answer.
        self.conversation.messages.push(crate::protocols::chat::Message::User(request.to_owned()));
        let reply = self.complete(Tools::Forbidden).await;
        self.conversation.messages.pop();
        match reply {
            Ok(reply) => Ok(Some(reply.text).filter(|text| !text.trim().is_empty() && !text.contains("<tool_call>"))),
            Err(failure) if failure.code == Code::Cancelled => Err(failure),
            Err(_) => Ok(None),
        }
    }

    async fn compact(&mut self, notes: Option<String>) -> Result<()> {
        let commit = self.worker.workspace()?.save(crate::actors::workspace::UNFINISHED).await?;
        self.worker.keep(commit).await?;
        let (task, limit) = (self.task_message()?, self.result_bytes());
        let text = messages::compacted(
            &task,
            notes.as_deref(),
            &self.worker.record.outcome.files_changed,
            &self.conversation.messages,
            limit,
        );
        self.record(vec![EventKind::Compacted { text }]).await
    }

    /// Gets one reply, however many attempts that takes. This is the only place that retries.
    async fn complete(&mut self, tools: Tools) -> Result<Reply> {
        let (job, cancel) = (self.worker.job().clone(), self.worker.assignment.cancel.clone());
        let config = &job.config().engine;
        let request = Request {
            model: &self.model.name,
            messages: &self.conversation.messages,
            tools: &job.services.tools.definitions,
            may_call_tools: tools == Tools::Allowed,
            effort: self.worker.record.task.effort.as_deref().unwrap_or(&config.reasoning_effort),
            extra: &config.extra,
        };
        let body = Bytes::from(request.to_json());
        for attempt in 0.. {
            let (failure, retry_after) = match unless_cancelled(&cancel, self.attempt(body.clone(), tools)).await? {
                Ok(reply) => return Ok(reply),
                Err(Fault::Passing { failure, retry_after }) if attempt < config.retries => (failure, retry_after),
                Err(fault) => return Err(fault.into_failure()),
            };
            let wait = backoff(attempt, retry_after, fastrand::f64());
            self.worker.runner.note(format!("{failure}; trying again in {:.1} s", wait.as_secs_f64())).await?;
            cancel.run_until_cancelled(tokio::time::sleep(wait)).await;
        }
        unreachable!("the attempts run out first")
    }

    async fn attempt(&mut self, body: Bytes, tools: Tools) -> Result<Result<Reply, Fault>> {
        let (engine, tokens) = (self.worker.job().services.engine.clone(), self.conversation.tokens());
        let mut lease = match self.lease.take() {
            Some(lease) => lease,
            None => self.seat.get_or_insert_with(|| engine.seat()).lease(tokens).await?,
        };
        let span = spans::chat(&self.model.name, self.worker.record.outcome.session_id.as_deref().unwrap_or_default());
        // The last words are asked for when no time is left, and get a little of their own.
        let time = self.time_left().max(if tools == Tools::Forbidden {
            std::time::Duration::from_secs(300)
        } else {
            std::time::Duration::ZERO
        });
        let (sent, mut first_token, mut looked_at) = (Instant::now(), None, 0);
        let mut go_on = |reply: &Reply| {
            let length = reply.reasoning.len() + reply.text.len();
            let is_due = length >= looked_at + RAMBLE_STRIDE;
            looked_at = if is_due { length } else { looked_at };
            let rambles = is_due && [&reply.reasoning, &reply.text].iter().any(|text| rambles_from(text).is_some());
            first_token.get_or_insert_with(Instant::now).elapsed() < time && !rambles
        };
        let mut result = engine.client.complete(body, spans::traceparent(&span), &mut go_on).await;
        if let Some(first_token) = first_token {
            spans::record_first_token(&span, first_token - sent);
            // Before its first token a request may only be queueing in the server.
            self.worker.record.progress.active_ms += first_token.elapsed().as_millis() as u64;
        }
        match &mut result {
            Ok(reply) => {
                let written = reply.reasoning.len()
                    + reply.text.len()
                    + reply.calls.iter().map(|call| call.arguments.len()).sum::<usize>();
                let guess =
                    Usage { turns: 1, input_tokens: tokens, cached_tokens: 0, output_tokens: estimate_tokens(written) };
                let usage = *reply.usage.get_or_insert(guess);
                spans::record_usage(&span, usage);
                self.worker.record.outcome.usage += usage;
                lease.usage = Some(usage);
            }
            Err(Fault::Passing { failure, .. } | Fault::Final(failure)) => spans::record_failure(&span, failure),
        }
        Ok(result)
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
