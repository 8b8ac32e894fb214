//! Every span that brant makes, named by OpenTelemetry's GenAI conventions where they apply.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue, StringValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use serde_json::Value;
use tracing::{Span, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::collector::Collector;
use crate::model::{Failure, Id, Notice, Response, Result, Usage, random_hex};
use crate::protocols::attributes::{self, Attribute, SESSION, TASK, TURN};

const TRACEPARENT: &str = "traceparent";
/// Jaeger's UI slows down past some ten thousand spans, and a task has about a hundred.
pub const MOST_TASKS_IN_A_TRACE: usize = 100;

/// A span that means something only as a part of work. Alone, as for `brant land`, it would be a trace of its own.
macro_rules! part {
    ($($fields:tt)*) => {
        if Span::current().is_none() { Span::none() } else { placed(info_span!($($fields)*)) }
    };
}

/// Where a task stands. It travels in the context of the task's span, so that each part can name it.
struct Place {
    task: Id,
    session: OnceLock<String>,
    /// 0 for a task without a model.
    turn: AtomicU32,
}

fn placed(span: Span) -> Span {
    if let Some(place) = Span::current().context().get::<Arc<Place>>() {
        let turn = place.turn.load(Ordering::Relaxed);
        span.set_attribute(TASK, place.task.to_string());
        record(&span, (turn > 0).then(|| (TURN, turn.into())));
        record(&span, place.session.get().map(|session| (SESSION, session.as_str().into())));
    }
    span
}

/// What the span of a plan, a task or a landing goes under.
pub struct Parent {
    context: Context,
    /// The span that it would have been under, had it no trace of its own.
    link: Option<SpanContext>,
}

impl Parent {
    pub fn current() -> Self {
        let context = Span::current().context();
        Self { context: if context.has_active_span() { context } else { Context::current() }, link: None }
    }

    /// The current span, which is that of a plan with this many tasks. Each part of a large plan is a trace of its own.
    pub fn plan_of(tasks: usize) -> Self {
        let plan = Self::current();
        if tasks <= MOST_TASKS_IN_A_TRACE {
            return plan;
        }
        let apart = Self { context: Context::new(), link: Some(plan.context.span().span_context().clone()) };
        apart.sending_to(plan.context.get::<Collector>().cloned())
    }

    /// Under a W3C `traceparent`. One that doesn't parse is ignored, as the standard asks.
    pub fn joining(self, traceparent: Option<&str>) -> Self {
        Self { context: extract(&self.context, traceparent.unwrap_or_default()), ..self }
    }

    /// With another collector than the process's own.
    pub fn sending_to(self, collector: Option<Collector>) -> Self {
        Self { context: collector.into_iter().fold(self.context, |context, it| context.with_value(it)), ..self }
    }

    fn for_task(self, task: &Id) -> Self {
        let place = Place { task: task.clone(), session: OnceLock::new(), turn: AtomicU32::new(0) };
        Self { context: self.context.with_value(Arc::new(place)), ..self }
    }

    fn adopt(self, span: Span) -> Span {
        // It fails only where no subscriber takes spans.
        let _ = span.set_parent(self.context);
        self.link.into_iter().for_each(|link| span.add_link(link));
        span
    }
}

/// A span that lasts until it is dropped. Others end when they were last left.
pub struct Lasting(pub Span);

impl Drop for Lasting {
    fn drop(&mut self) {
        self.0.in_scope(|| ());
    }
}

pub fn plan(parent: Parent, id: &Id) -> Span {
    parent.adopt(info_span!("invoke_workflow", gen_ai.operation.name = "invoke_workflow", brant.plan.id = id.as_str()))
}

pub fn task(parent: Parent, id: &Id, plan: Option<&Id>, name: &str, kind: &str) -> Span {
    parent.for_task(id).adopt(info_span!(
        "invoke_agent",
        otel.name = format!("invoke_agent {name}"),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.id = id.as_str(),
        gen_ai.agent.name = name,
        brant.task.id = id.as_str(),
        brant.task.kind = kind,
        brant.plan.id = plan.map(Id::as_str),
    ))
}

/// A task's time on one runner.
pub fn runner(name: &str, task: &Id, traceparent: Option<&str>) -> Span {
    let parent = Parent { context: Context::new(), link: None };
    parent.joining(traceparent).for_task(task).adopt(info_span!(
        parent: None,
        "runner",
        otel.name = format!("runner {name}"),
        brant.runner = name,
        brant.task.id = task.as_str(),
    ))
}

/// Tells a task's span, and its later parts, of the task's session.
pub fn record_session(task: &Span, session: Option<&str>) {
    let context = task.context();
    let Some(place) = context.get::<Arc<Place>>() else { return };
    if let Some(session) = session.filter(|session| place.session.set((*session).to_owned()).is_ok()) {
        task.set_attribute(SESSION, session.to_owned());
    }
}

/// The current task's spans belong to this turn from now on.
pub fn begin_turn(turn: u32) {
    if let Some(place) = Span::current().context().get::<Arc<Place>>() {
        place.turn.store(turn, Ordering::Relaxed);
    }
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
pub fn land(parent: Parent, plan: &Id) -> Span {
    parent.adopt(info_span!("land", brant.plan.id = plan.as_str()))
}

/// The target of brant's `tracing` events. They are for a program's log, and may quote its files.
pub const LOG: &str = "brant::log";

pub fn log_warning(id: &Id, notice: &Notice) {
    tracing::warn!(target: LOG, id = id.as_str(), code = ?notice.code, "{}", notice.message);
}

pub fn record_reply(span: &Span, usage: Usage, response: &Response) {
    let Usage { input_tokens, cached_tokens, output_tokens, .. } = usage;
    tracing::info!(target: LOG, parent: span, input_tokens, cached_tokens, output_tokens, "the model replied");
    record(span, attributes::of_usage(usage));
    record(span, attributes::of_response(response));
}

pub fn record(span: &Span, attributes: impl IntoIterator<Item = Attribute>) {
    for KeyValue { key, value, .. } in attributes.into_iter().map(key_value) {
        span.set_attribute(key, value);
    }
}

pub(super) fn key_value((key, value): Attribute) -> KeyValue {
    let text = |value: Value| StringValue::from(if let Value::String(text) = value { text } else { value.to_string() });
    match value {
        Value::Bool(flag) => KeyValue::new(key, flag),
        Value::Number(number) => KeyValue::new(key, number.as_i64().unwrap_or(i64::MAX)),
        Value::Array(items) => {
            KeyValue::new(key, opentelemetry::Value::Array(Vec::from_iter(items.into_iter().map(text)).into()))
        }
        other => KeyValue::new(key, text(other)),
    }
}

pub fn record_first_token(span: &Span, after: std::time::Duration) {
    span.set_attribute("gen_ai.response.time_to_first_chunk", after.as_secs_f64());
}

/// Notes on the current span how its command ended.
pub fn record_exit(code: i32) {
    Span::current().set_attribute("process.exit.code", i64::from(code));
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

/// Links `span` to one of another trace.
pub fn link(span: &Span, traceparent: &str) {
    span.add_link(extract(&Context::new(), traceparent).span().span_context().clone());
}

fn extract(context: &Context, traceparent: &str) -> Context {
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    TraceContextPropagator::new().extract_with_context(context, &carrier)
}

pub fn traceparent(span: &Span) -> Option<String> {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
    carrier.remove(TRACEPARENT)
}

/// The id of the span's trace, or a fresh one where nothing is traced.
pub fn trace_id(span: &Span) -> String {
    traced_as(span).unwrap_or_else(|| random_hex(32))
}

pub fn traced_as(span: &Span) -> Option<String> {
    let context = span.context().span().span_context().clone();
    context.is_valid().then(|| context.trace_id().to_string())
}
