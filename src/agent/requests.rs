//! Gets one reply from the engine, however many attempts that takes. This is the only place that retries.

use std::time::{Duration, Instant};

use bytes::Bytes;
use tracing::{Instrument, Span};

use super::dialogue::Agent;
use crate::actors::engine::{Lease, Report};
use crate::embedding::Account;
use crate::engine::{Fault, Labels};
use crate::job::unless_cancelled;
use crate::model::{Code, EventKind, Failure, Result, Timing, ToolCall, Usage};
use crate::policy::admission::{Ask, Errand, Served};
use crate::policy::loops::rambles_from;
use crate::policy::pace::backoff;
use crate::protocols::arguments::parse_object;
use crate::protocols::attributes;
use crate::protocols::chat::{Request, ToolChoice, estimate_tokens};
use crate::protocols::dialect::Dialect;
use crate::protocols::stream::Reply;
use crate::telemetry::spans;

/// How much a reply grows between looks for a repeated phrase.
const RAMBLE_STRIDE: usize = 1024;
/// The last words are asked for when no time is left, and get this much of their own.
const TIME_FOR_WORDS: Duration = Duration::from_secs(300);

enum Sent {
    Replied(Reply),
    Failed(Fault),
    /// The engine is hung or down, and the next lease waits for it. A request that it had may be the cause.
    Outage {
        was_received: bool,
    },
}

impl Agent<'_> {
    /// What the server refuses and the user did not ask for is left out, from then on.
    pub async fn complete(&mut self, tool_choice: ToolChoice) -> Result<Reply> {
        let mut dialect = self.engine.dialect();
        loop {
            let body = self.request(tool_choice, &dialect).to_json();
            let failure = match self.send_until_answered(body, tool_choice).await {
                Ok(reply) => {
                    self.engine.remember(&dialect);
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let Some(plainer) = self.request(tool_choice, &dialect).plainer_after(&failure) else {
                return Err(failure);
            };
            self.worker.executor.note(format!("{failure}; sending a plainer request")).await?;
            dialect = plainer;
        }
    }

    fn request<'a>(&'a self, tool_choice: ToolChoice, dialect: &'a Dialect) -> Request<'a> {
        let effort = self.worker.task().effort.as_deref();
        Request {
            model: &self.model.name,
            messages: &self.conversation.messages,
            tools: &self.tools.definitions,
            tool_choice,
            effort: effort.unwrap_or(&self.config.reasoning_effort),
            is_effort_chosen: effort.is_some() || self.config.is_effort_chosen(),
            dialect,
            extra: &self.config.extra,
        }
    }

    async fn send_until_answered(&mut self, body: Vec<Bytes>, tool_choice: ToolChoice) -> Result<Reply> {
        let (config, cancel) = (self.config.clone(), self.worker.signals.stop.clone());
        let (began, mut failures) = (Instant::now(), 0);
        loop {
            self.timing = Timing { retry_ms: milliseconds(began.elapsed()), ..Timing::default() };
            match unless_cancelled(&cancel, self.attempt(body.clone(), tool_choice)).await? {
                Sent::Replied(reply) => return Ok(reply),
                Sent::Failed(Fault::Passing { failure, retry_after }) if failures < config.retries => {
                    let wait = backoff(failures, retry_after, fastrand::f64());
                    self.worker
                        .executor
                        .note(format!("{failure}; trying again in {:.1} s", wait.as_secs_f64()))
                        .await?;
                    failures += 1;
                    cancel.run_until_cancelled(tokio::time::sleep(wait)).instrument(spans::retry_wait(failures)).await;
                }
                Sent::Failed(fault) => return Err(fault.into_failure()),
                Sent::Outage { was_received: true } if failures >= config.retries => {
                    return Err(Failure::new(
                        Code::EngineFailed,
                        "the engine hung or crashed each time that it had this request",
                    ));
                }
                Sent::Outage { was_received } => {
                    self.worker
                        .executor
                        .note("the engine is hung or down; waiting for a working one".to_owned())
                        .await?;
                    failures += u32::from(was_received);
                    let lease = self.seat.lease(self.size()).instrument(spans::outage());
                    self.lease = Some(unless_cancelled(&cancel, lease).await?);
                }
            }
        }
    }

    fn size(&self) -> Ask {
        Ask {
            tokens: self.conversation.tokens(),
            head_tokens: self.conversation.head_tokens(),
            window_tokens: self.model.context_tokens,
            tenant: self.worker.job().services.tenant_number(),
        }
    }

    async fn attempt(&mut self, body: Vec<Bytes>, tool_choice: ToolChoice) -> Result<Sent> {
        let (ask, asked, job) = (self.size(), Instant::now(), self.worker.job().clone());
        let mut lease = match self.lease.take() {
            Some(lease) => lease,
            None => self.seat.lease(ask).await?,
        };
        job.services.account.as_deref().map_or(Ok(()), Account::require_tokens)?;
        let span = spans::chat(&self.model.name, self.worker.record.progress.session_id.as_deref().unwrap_or_default());
        let chat = spans::Lasting(span.clone());
        job.trace_content(&span, attributes::INPUT, || attributes::latest_input(&self.conversation.messages));
        let time =
            self.time_left().max(if tool_choice == ToolChoice::Forbidden { TIME_FOR_WORDS } else { Duration::ZERO });
        let sent = Instant::now();
        let (result, first_token) = self.stream(&lease, body, &span, time).await;
        drop(chat);
        if let Some(first_token) = first_token {
            spans::record_first_token(&span, first_token - sent);
        }
        let fault = match result {
            Some(Ok(mut reply)) => {
                let usage = *reply.usage.insert(reply.usage.unwrap_or_else(|| guess_usage(ask.tokens, &reply)));
                spans::record_reply(&span, usage, &reply.response);
                self.worker.record.progress.usage += usage;
                job.services.account.iter().for_each(|account| account.spend(usage.total_tokens()));
                let output = || attributes::output(&reply.reasoning, &reply.text, &reply.calls, &reply.response);
                job.trace_content(&span, attributes::OUTPUT, output);
                let first_token = first_token.unwrap_or_else(Instant::now);
                [self.timing.queue_ms, self.timing.first_token_ms, self.timing.decode_ms] =
                    [sent - asked, first_token - sent, first_token.elapsed()].map(milliseconds);
                // Before its first token a request may only be queueing in the server.
                self.worker.record.progress.active_ms += self.timing.decode_ms;
                lease.report = Report::Served(Served {
                    usage,
                    first_token: first_token - sent,
                    writing: first_token.elapsed(),
                    errand: errand_of(&reply),
                });
                return Ok(Sent::Replied(reply));
            }
            Some(Err(fault)) => fault,
            None if !lease.outage.is_cancelled() => {
                let failure = Failure::new(Code::EngineFailed, "the engine serves others, and has lost this request");
                Fault::Passing { failure, retry_after: None }
            }
            None => {
                spans::record_failure(&span, &Failure::new(Code::EngineFailed, "the engine is hung or down"));
                return Ok(Sent::Outage {
                    was_received: first_token.is_some() || sent.elapsed() >= self.first_token_time(),
                });
            }
        };
        let (Fault::Passing { failure, .. } | Fault::Final(failure)) = &fault;
        spans::record_failure(&span, failure);
        let was_received = failure.code != Code::EngineUnreachable;
        if matches!(fault, Fault::Passing { .. }) && (!was_received || lease.client.has_died().await) {
            lease.report = Report::EngineDown;
            return Ok(Sent::Outage { was_received });
        }
        Ok(Sent::Failed(fault))
    }

    fn first_token_time(&self) -> Duration {
        Duration::from_secs(self.worker.job().config().engine.first_token_secs)
    }

    /// The result, unless an outage ends the request, and when the first token came.
    /// A reply is cut off when it has run for `time`, or repeats one phrase.
    async fn stream(
        &self,
        lease: &Lease,
        body: Vec<Bytes>,
        span: &Span,
        time: Duration,
    ) -> (Option<Result<Reply, Fault>>, Option<Instant>) {
        let (store, id) = (self.worker.job().store(), self.worker.id());
        let (mut part, mut first_token, mut looked_at, mut told) = (spans::first_token(span), None, 0, (0, 0));
        let mut go_on = |reply: &Reply| {
            lease.pulse.beat();
            let began = *first_token.get_or_insert_with(|| {
                part = spans::decode(span);
                Instant::now()
            });
            let (thought, said) = std::mem::replace(&mut told, (reply.reasoning.len(), reply.text.len()));
            if store.has_listeners() && (thought, said) != told {
                let (reasoning, text) = (reply.reasoning[thought..].to_owned(), reply.text[said..].to_owned());
                store.announce(id, EventKind::Delta { reasoning, text });
            }
            let is_due = told.0 + told.1 >= looked_at + RAMBLE_STRIDE;
            looked_at = if is_due { told.0 + told.1 } else { looked_at };
            let rambles = is_due && [&reply.reasoning, &reply.text].iter().any(|text| rambles_from(text).is_some());
            began.elapsed() < time && !rambles
        };
        let labels = Labels { traceparent: spans::traceparent(span), conversation: Some(&self.conversation.id) };
        let client = self.worker.job().services.own_client(&lease.client);
        let completion = client.complete(body, labels, &mut go_on);
        let result = lease.lost.run_until_cancelled(completion).await;
        drop(part);
        (result, first_token)
    }
}

fn errand_of(reply: &Reply) -> Errand {
    let command = |call: &ToolCall| Some(parse_object(&call.arguments).ok()?.get("command")?.as_str()?.to_owned());
    let commands: Vec<_> = reply.calls.iter().filter(|call| call.name == "bash").filter_map(command).collect();
    Errand::of(&Vec::from_iter(reply.calls.iter().map(|call| call.name.as_str())), &commands)
}

fn milliseconds(time: Duration) -> u64 {
    time.as_millis() as u64
}

fn guess_usage(input_tokens: u64, reply: &Reply) -> Usage {
    let written =
        reply.reasoning.len() + reply.text.len() + reply.calls.iter().map(|call| call.arguments.len()).sum::<usize>();
    Usage { turns: 1, input_tokens, cached_tokens: 0, output_tokens: estimate_tokens(written) }
}
