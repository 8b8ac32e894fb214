//! Declared tools over HTTP.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::extract::{Body, Shared, text_of};
use crate::bridge::{DeclaredTools, ToolCode, ToolEnvelope};
use crate::model::Result;
use crate::server::declared::current_tools;
use crate::server::service::Service;

/// A reader that falls further behind misses lines. The log has them all.
const UNSENT_EVENTS: usize = 4096;

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/api/tools", get(async |State(service): Shared| declared(&service).map(|tools| tools.list())))
        .route(
            "/api/tools/{name}",
            get(async |State(service): Shared, Path(name): Path<String>| {
                declared(&service).map(|tools| tools.show(&name))
            }),
        )
        .route("/api/tools/{name}/run", post(run))
        .route(
            "/api/tool-runs",
            get(async |State(service): Shared| {
                service.orchestrator.store().tool_runs().await.map(|runs| Json(json!({"runs": runs})))
            }),
        )
}

fn declared(service: &Service) -> Result<DeclaredTools> {
    current_tools(&service.orchestrator, service.dir())
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Run {
    args: Map<String, Value>,
}

/// A client that goes away ends the command.
async fn run(
    State(service): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
    Body(Run { args }): Body<Run>,
) -> Result<Response> {
    let tools = declared(&service)?;
    if !text_of(&headers, header::ACCEPT).is_some_and(|accepted| accepted.contains("text/event-stream")) {
        return Ok(tools.run(&name, args, drop).await.into_response());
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
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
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
