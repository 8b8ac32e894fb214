//! Spans' names and attributes, by OpenTelemetry's GenAI conventions where they apply.
//!
//! Live spans, replayed ones and the file for Jaeger's UI all take them from here.

use serde_json::{Value, json};

use super::chat::Message;
use crate::model::{Phase, PhaseKind, Response, ToolCall, Usage};

pub type Attribute = (&'static str, Value);

pub const PLAN: &str = "brant.plan.id";
pub const TASK: &str = "brant.task.id";
pub const TURN: &str = "brant.turn";
pub const SESSION: &str = "session.id";
pub const UNFINISHED: &str = "brant.unfinished";

// These hold content, which is sent only on request.
pub const INPUT: &str = "gen_ai.input.messages";
pub const OUTPUT: &str = "gen_ai.output.messages";
pub const ARGUMENTS: &str = "gen_ai.tool.call.arguments";
pub const RESULT: &str = "gen_ai.tool.call.result";
pub const CHECK_COMMAND: &str = "brant.check.command";
pub const CHECK_DIGEST: &str = "brant.check.digest";

/// The name of the span that covers the same time.
pub fn operation(phase: &Phase) -> String {
    match phase.kind {
        PhaseKind::Plan => "invoke_workflow".to_owned(),
        PhaseKind::Task => format!("invoke_agent {}", phase.name),
        PhaseKind::Tool => format!("execute_tool {}", phase.name),
        PhaseKind::Queue => "queue_wait".to_owned(),
        kind => kind.as_str().to_owned(),
    }
}

pub fn of_phase(phase: &Phase) -> Vec<Attribute> {
    const OPERATION: &str = "gen_ai.operation.name";
    let mut attributes = vec![(if phase.id.is_plan() { PLAN } else { TASK }, json!(phase.id))];
    attributes.extend(match phase.kind {
        PhaseKind::Plan => vec![(OPERATION, json!("invoke_workflow"))],
        PhaseKind::Task => vec![
            (OPERATION, json!("invoke_agent")),
            ("gen_ai.agent.id", json!(phase.id)),
            ("gen_ai.agent.name", json!(phase.name)),
        ],
        PhaseKind::Chat => vec![(OPERATION, json!("chat"))],
        PhaseKind::Tool => vec![(OPERATION, json!("execute_tool")), ("gen_ai.tool.name", json!(phase.name))],
        _ => Vec::new(),
    });
    attributes.extend(phase.turn.map(|turn| (TURN, json!(turn))));
    attributes.extend(phase.is_open.then(|| (UNFINISHED, json!(true))));
    attributes.extend(phase.error.as_ref().map(|code| ("error.type", json!(code))));
    attributes.extend(phase.usage.into_iter().flat_map(of_usage));
    attributes
}

pub fn of_usage(usage: Usage) -> [Attribute; 3] {
    [
        ("gen_ai.usage.input_tokens", json!(usage.input_tokens)),
        ("gen_ai.usage.cache_read.input_tokens", json!(usage.cached_tokens)),
        ("gen_ai.usage.output_tokens", json!(usage.output_tokens)),
    ]
}

/// Only what the server said.
pub fn of_response(Response { model, finish_reason, reasoning_tokens }: &Response) -> Vec<Attribute> {
    let said = [
        model.as_ref().map(|model| ("gen_ai.response.model", json!(model))),
        finish_reason.as_ref().map(|reason| ("gen_ai.response.finish_reasons", json!([reason]))),
        reasoning_tokens.map(|tokens| ("gen_ai.usage.reasoning.output_tokens", json!(tokens))),
    ];
    said.into_iter().flatten().collect()
}

/// The messages since the model last spoke. Earlier spans have the rest.
pub fn latest_input(messages: &[Message]) -> String {
    let describe = |message: &Message| match message {
        Message::System(text) => Some(json!({"role": "system", "parts": [{"type": "text", "content": text}]})),
        Message::User(text) => Some(json!({"role": "user", "parts": [{"type": "text", "content": text}]})),
        Message::Tool { call_id, text } => {
            Some(json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": text}]}))
        }
        Message::Assistant { .. } => None,
    };
    let mut latest: Vec<_> = messages.iter().rev().map_while(describe).collect();
    latest.reverse();
    json!(latest).to_string()
}

pub fn output(reasoning: &str, text: &str, calls: &[ToolCall], response: &Response) -> String {
    let words = [("reasoning", reasoning), ("text", text)].into_iter().filter(|(_, words)| !words.is_empty());
    let words = words.map(|(kind, words)| json!({"type": kind, "content": words}));
    let call =
        |call: &ToolCall| json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments});
    let parts: Vec<_> = words.chain(calls.iter().map(call)).collect();
    let finish_reason = response.finish_reason.as_deref().unwrap_or_default();
    json!([{"role": "assistant", "parts": parts, "finish_reason": finish_reason}]).to_string()
}
