//! Spans for work that has happened already, from its timeline.

use std::collections::HashMap;

use opentelemetry::trace::TraceId;
use opentelemetry_proto::tonic::trace::v1::span::{Link, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use opentelemetry_proto::transform::common::tonic::Attributes;

use super::spans::{MOST_TASKS_IN_A_TRACE, key_value};
use crate::model::{Id, Phase, PhaseKind, Timeline, Work, digest_of};
use crate::protocols::attributes::{self, Attribute};

/// `details` has more attributes for some phases, by their place in the timeline.
pub fn spans(work: &Work, timeline: &Timeline, mut details: HashMap<usize, Vec<Attribute>>) -> Vec<Span> {
    let own_traces = own_traces(work, timeline);
    let mut spans = Vec::<Span>::new();
    let mut counts = HashMap::<&Id, usize>::new();
    for (place, phase) in timeline.phases.iter().enumerate() {
        // The same each time, so that a collector can tell what it has had before.
        let number = counts.entry(&phase.id).and_modify(|count| *count += 1).or_default();
        let span_id = bytes_of(&digest_of(format!("{} {number}", phase.id).as_bytes()))[..8].to_vec();
        let trace_id = bytes_of(own_traces.get(&phase.id).unwrap_or(&timeline.trace_id));
        let mut span = Span { trace_id, span_id, ..span_of(phase, details.remove(&place).unwrap_or_default()) };
        match phase.parent.map(|parent| &spans[parent]) {
            Some(parent) if parent.trace_id == span.trace_id => span.parent_span_id = parent.span_id.clone(),
            Some(Span { trace_id, span_id, .. }) => {
                span.links.push(Link { trace_id: trace_id.clone(), span_id: span_id.clone(), ..Link::default() });
            }
            None => {}
        }
        spans.push(span);
    }
    spans
}

/// For each task of a plan that is too large for one trace.
fn own_traces(work: &Work, timeline: &Timeline) -> HashMap<Id, String> {
    let tasks = if work.tasks().len() > MOST_TASKS_IN_A_TRACE { work.tasks() } else { &[] };
    let own_trace = |id: &Id, recorded: &String| match *recorded == timeline.trace_id {
        true => digest_of(id.as_bytes()),
        false => recorded.clone(),
    };
    tasks.iter().map(|task| (task.id.clone(), own_trace(&task.id, &task.trace_id))).collect()
}

fn span_of(phase: &Phase, details: Vec<Attribute>) -> Span {
    let all = attributes::of_phase(phase).into_iter().chain(details).chain([("brant.replayed", true.into())]);
    let failed = |code: &String| Status { code: StatusCode::Error.into(), message: code.clone() };
    Span {
        name: attributes::operation(phase),
        kind: if phase.kind == PhaseKind::Chat { SpanKind::Client } else { SpanKind::Internal }.into(),
        start_time_unix_nano: phase.start_ms.saturating_mul(1_000_000),
        end_time_unix_nano: phase.end_ms.saturating_mul(1_000_000),
        attributes: Attributes::from(all.map(key_value)).0,
        status: phase.error.as_ref().map(failed),
        ..Span::default()
    }
}

fn bytes_of(trace_id: &str) -> Vec<u8> {
    TraceId::from_hex(trace_id).unwrap_or(TraceId::INVALID).to_bytes().to_vec()
}
