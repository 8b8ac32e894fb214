//! Declared tools over HTTP.

use std::convert::Infallible;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::answers::Events;
use super::described::{Describe, Operation, Routes};
use super::extract::{Body, Named, Shared, text_of};
use crate::bridge::{DeclaredTools, ToolCode, ToolEnvelope, ToolProgress};
use crate::model::Result;
use crate::server::declared::current_tools;
use crate::server::service::Service;

/// A reader that falls further behind misses lines. The log has them all.
const UNSENT_EVENTS: usize = 4096;

pub fn routes() -> Routes {
    Routes::default()
        .get("/api/tools", list, "list_tools", "The declared tools")
        .get("/api/tools/{name}", show, "show_tool", "One declared tool, with its arguments")
        .post("/api/tools/{name}/run", run, "run_tool", "Run a declared tool. Ask for events to follow its output")
        .get("/api/tool-runs", runs, "list_tool_runs", "The last 100 runs of declared tools")
}

fn declared(service: &Service) -> Result<DeclaredTools> {
    current_tools(&service.orchestrator, service.dir())
}

async fn list(State(service): Shared) -> Result<ToolEnvelope> {
    Ok(declared(&service)?.list())
}

async fn show(State(service): Shared, Named(name): Named) -> Result<ToolEnvelope> {
    Ok(declared(&service)?.show(&name))
}

#[derive(Serialize, JsonSchema)]
struct ToolRuns {
    /// Newest first. Each has `tool`, `at_ms` and the envelope as `result`.
    runs: Vec<Value>,
}

async fn runs(State(service): Shared) -> Result<Json<ToolRuns>> {
    Ok(Json(ToolRuns { runs: service.orchestrator.store().tool_runs().await? }))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct RunTool {
    /// The tool's arguments, by name.
    args: Map<String, Value>,
}

enum Run {
    Ended(ToolEnvelope),
    Followed(Events<ToolProgress, ToolEnvelope>),
}

/// A client that goes away ends the command.
async fn run(
    State(service): Shared,
    Named(name): Named,
    headers: HeaderMap,
    Body(RunTool { args }): Body<RunTool>,
) -> Result<Run> {
    let tools = declared(&service)?;
    if !text_of(&headers, header::ACCEPT).is_some_and(|accepted| accepted.contains("text/event-stream")) {
        return Ok(Run::Ended(tools.run(&name, args, drop).await));
    }
    let (sender, events) = tokio::sync::mpsc::channel(UNSENT_EVENTS);
    let running = AbortOnDropHandle::new(service.requests.spawn(async move {
        let envelope = tools
            .run(&name, args, |progress| drop(sender.try_send(Event::default().data(json!(progress).to_string()))))
            .await;
        let _ = sender.send(Event::default().event("end").data(json!(envelope).to_string())).await;
    }));
    let events = futures_util::stream::unfold((events, running), async |(mut events, running)| {
        Some((Ok::<_, Infallible>(events.recv().await?), (events, running)))
    });
    Ok(Run::Followed(Events::new(events)))
}

impl IntoResponse for Run {
    fn into_response(self) -> Response {
        match self {
            Self::Ended(envelope) => envelope.into_response(),
            Self::Followed(events) => events.into_response(),
        }
    }
}

impl Describe for Run {
    fn describe(operation: &mut Operation) {
        ToolEnvelope::describe(operation);
        Events::<ToolProgress, ToolEnvelope>::describe(operation);
    }
}

impl Describe for ToolEnvelope {
    fn describe(operation: &mut Operation) {
        for status in [StatusCode::OK, StatusCode::BAD_REQUEST, StatusCode::NOT_FOUND] {
            operation.answers_json::<Self>(status);
        }
    }
}

impl IntoResponse for ToolEnvelope {
    fn into_response(self) -> Response {
        let status = match self.error.as_ref().map(|error| error.code) {
            Some(ToolCode::ToolNotFound) => StatusCode::NOT_FOUND,
            Some(ToolCode::ToolArgMissing | ToolCode::ToolArgInvalid) => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        };
        (status, Json(self)).into_response()
    }
}
