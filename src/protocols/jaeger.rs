//! A timeline in the JSON that Jaeger's UI opens.

use serde_json::{Value, json};

use super::attributes::{self, Attribute};
use crate::model::{Phase, Timeline};

/// Prompts and commands appear only as `detail` gives them.
pub fn document(timeline: &Timeline, detail: impl Fn(&str) -> Option<String>) -> Value {
    let span_id = |index: usize| format!("{:016x}", index + 1);
    let span = |(index, phase): (usize, &Phase)| {
        let parent = |parent| json!({"refType": "CHILD_OF", "traceID": timeline.trace_id, "spanID": span_id(parent)});
        json!({
            "traceID": timeline.trace_id,
            "spanID": span_id(index),
            "operationName": attributes::operation(phase),
            "references": Vec::from_iter(phase.parent.map(parent)),
            "startTime": phase.start_ms * 1000,
            // Jaeger can't draw a span of no length.
            "duration": (phase.end_ms.saturating_sub(phase.start_ms) * 1000).max(1),
            "tags": tags(phase, detail(&phase.detail).filter(|detail| !detail.is_empty())),
            "logs": [],
            "processID": "p1",
        })
    };
    let spans: Vec<_> = timeline.phases.iter().enumerate().map(span).collect();
    let processes = json!({"p1": {"serviceName": "brant", "tags": []}});
    json!({"data": [{"traceID": timeline.trace_id, "spans": spans, "processes": processes}]})
}

fn tags(phase: &Phase, detail: Option<String>) -> Vec<Value> {
    let tag = |(key, value): Attribute| {
        let kind = match value {
            Value::Bool(_) => "bool",
            Value::Number(_) => "int64",
            _ => "string",
        };
        json!({"key": key, "type": kind, "value": value})
    };
    let mut attributes = attributes::of_phase(phase);
    attributes.extend(detail.map(|detail| ("brant.detail", detail.into())));
    attributes.extend(phase.error.is_some().then(|| ("error", true.into())));
    attributes.into_iter().map(tag).collect()
}
