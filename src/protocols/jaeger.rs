//! A timeline in the JSON that Jaeger's UI opens.

use serde_json::{Value, json};

use crate::model::{Phase, PhaseKind, Timeline};

/// Prompts and commands appear only as `detail` gives them.
pub fn document(timeline: &Timeline, detail: impl Fn(&str) -> Option<String>) -> Value {
    let span_id = |index: usize| format!("{:016x}", index + 1);
    let span = |(index, phase): (usize, &Phase)| {
        let parent = |parent| json!({"refType": "CHILD_OF", "traceID": timeline.trace_id, "spanID": span_id(parent)});
        json!({
            "traceID": timeline.trace_id,
            "spanID": span_id(index),
            "operationName": operation(phase),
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

/// The name of the span that covers the same time.
fn operation(phase: &Phase) -> String {
    match phase.kind {
        PhaseKind::Plan => "invoke_workflow".to_owned(),
        PhaseKind::Task => format!("invoke_agent {}", phase.name),
        PhaseKind::Tool => format!("execute_tool {}", phase.name),
        PhaseKind::Queue => "queue_wait".to_owned(),
        kind => kind.as_str().to_owned(),
    }
}

fn tags(phase: &Phase, detail: Option<String>) -> Vec<Value> {
    let tag = |key: &str, kind: &str, value: Value| json!({"key": key, "type": kind, "value": value});
    let mut tags =
        vec![tag(if phase.id.is_plan() { "brant.plan.id" } else { "brant.task.id" }, "string", json!(phase.id))];
    tags.extend(detail.map(|detail| tag("brant.detail", "string", detail.into())));
    tags.extend(phase.is_open.then(|| tag("brant.unfinished", "bool", true.into())));
    if let Some(code) = &phase.error {
        tags.extend([tag("error", "bool", true.into()), tag("error.type", "string", json!(code))]);
    }
    if let Some(usage) = phase.usage {
        tags.extend([
            tag("gen_ai.usage.input_tokens", "int64", usage.input_tokens.into()),
            tag("gen_ai.usage.cache_read.input_tokens", "int64", usage.cached_tokens.into()),
            tag("gen_ai.usage.output_tokens", "int64", usage.output_tokens.into()),
        ]);
    }
    tags
}
