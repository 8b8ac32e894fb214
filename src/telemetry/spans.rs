//! Every span that brant makes, named by OpenTelemetry's GenAI conventions where they apply.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Status, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::{Span, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::model::{Failure, Id, Notice, Result, Usage, random_hex};

const TRACEPARENT: &str = "traceparent";

/// A span that means something only as a part of work. Alone, as for `brant land`, it would be a trace of its own.
macro_rules! part {
    ($($fields:tt)*) => {
        if Span::current().is_none() { Span::none() } else { info_span!($($fields)*) }
    };
}

/// A span that lasts until it is dropped. Others end when they were last left.
pub struct Lasting(pub Span);

impl Drop for Lasting {
    fn drop(&mut self) {
        self.0.in_scope(|| ());
    }
}

pub fn plan(id: &Id) -> Span {
    info_span!("invoke_workflow", gen_ai.operation.name = "invoke_workflow", brant.plan.id = id.as_str())
}

pub fn task(id: &Id, name: &str, kind: &str) -> Span {
    info_span!(
        "invoke_agent",
        otel.name = format!("invoke_agent {name}"),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = name,
        brant.task.id = id.as_str(),
        brant.task.kind = kind,
    )
}

/// A task's time on one runner.
pub fn runner(name: &str) -> Span {
    info_span!(parent: None, "runner", otel.name = format!("runner {name}"), brant.runner = name)
}

/// Time spent waiting for room in `queue`.
pub fn wait(queue: &str) -> Span {
    part!("queue_wait", otel.name = format!("queue_wait {queue}"), brant.queue = queue)
}

pub fn chat(model: &str, conversation: &str) -> Span {
    part!(
        "chat",
        otel.name = format!("chat {model}"),
        otel.kind = "client",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = "vllm",
        gen_ai.request.model = model,
        gen_ai.conversation.id = conversation,
    )
}

/// The server's own queue, and its reading of the prompt.
pub fn first_token(chat: &Span) -> Span {
    chat.in_scope(|| part!("first_token"))
}

pub fn decode(chat: &Span) -> Span {
    chat.in_scope(|| part!("decode"))
}

pub fn retry_wait(failures: u32) -> Span {
    part!("retry_wait", brant.retry = i64::from(failures))
}

/// Waiting for an engine that is hung or down, or for another.
pub fn outage() -> Span {
    part!("engine_outage")
}

pub fn compact() -> Span {
    part!("compact")
}

pub fn roll(stage: u32) -> Span {
    part!("roll_session", brant.session.stage = i64::from(stage))
}

pub fn tool(name: &str, call_id: &str) -> Span {
    part!(
        "execute_tool",
        otel.name = format!("execute_tool {name}"),
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = name,
        gen_ai.tool.call.id = call_id,
    )
}

pub fn git(operation: &str) -> Span {
    part!("git", otel.name = format!("git {operation}"))
}

pub fn check() -> Span {
    part!("check")
}

/// The runs that measure one commit, or compare two.
pub fn measure() -> Span {
    part!("measure")
}

pub fn setup() -> Span {
    part!("setup")
}

/// One round of the landing queue.
pub fn land() -> Span {
    part!("land")
}

/// The target of brant's `tracing` events. They are for a program's log, and may quote its files.
pub const LOG: &str = "brant::log";

pub fn log_warning(id: &Id, notice: &Notice) {
    tracing::warn!(target: LOG, id = id.as_str(), code = ?notice.code, "{}", notice.message);
}

pub fn record_usage(span: &Span, usage: Usage) {
    let Usage { input_tokens, cached_tokens, output_tokens, .. } = usage;
    tracing::info!(target: LOG, parent: span, input_tokens, cached_tokens, output_tokens, "the model replied");
    let counts = [
        ("gen_ai.usage.input_tokens", usage.input_tokens),
        ("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens),
        ("gen_ai.usage.output_tokens", usage.output_tokens),
    ];
    for (name, tokens) in counts {
        span.set_attribute(name, i64::try_from(tokens).unwrap_or(i64::MAX));
    }
}

pub fn record_first_token(span: &Span, after: std::time::Duration) {
    span.set_attribute("gen_ai.response.time_to_first_chunk", after.as_secs_f64());
}

/// Notes on the current span how its command ended.
pub fn record_exit(code: i32) {
    Span::current().set_attribute("process.exit.code", i64::from(code));
}

pub fn record_text(span: &Span, name: &'static str, text: String) {
    span.set_attribute(name, text);
}

/// Marks `span` as failed. Only the code is recorded, since a message can quote files.
pub fn record_failure(span: &Span, failure: &Failure) {
    span.set_attribute("error.type", failure.code.as_str());
    span.set_status(Status::error(failure.code.as_str()));
}

/// Runs `work` inside `span`, and marks the span if the work fails.
pub fn within<T>(span: Span, work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    // Boxed, since futures that hold each other by value soon outgrow a thread's stack.
    let work = Box::pin(tracing::Instrument::instrument(work, span.clone()));
    async move { work.await.inspect_err(|failure| record_failure(&span, failure)) }
}

/// Puts `span` under a W3C `traceparent`. One that doesn't parse is ignored, as the standard asks.
pub fn join(span: &Span, traceparent: &str) {
    if let Some(parent) = context_of(traceparent) {
        // It fails only where no subscriber takes spans.
        let _ = span.set_parent(parent);
    }
}

/// Links `span` to one of another trace.
pub fn link(span: &Span, traceparent: &str) {
    if let Some(other) = context_of(traceparent) {
        span.add_link(other.span().span_context().clone());
    }
}

fn context_of(traceparent: &str) -> Option<opentelemetry::Context> {
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    let context = TraceContextPropagator::new().extract_with_context(&opentelemetry::Context::new(), &carrier);
    context.span().span_context().is_valid().then_some(context)
}

pub fn traceparent(span: &Span) -> Option<String> {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
    carrier.remove(TRACEPARENT)
}

/// The id of the span's trace, or a fresh one where nothing is traced.
pub fn trace_id(span: &Span) -> String {
    let context = span.context().span().span_context().clone();
    if context.is_valid() { context.trace_id().to_string() } else { random_hex(32) }
}
