//! The model servers, and the daemon itself.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::described::Routes;
use super::extract::{Body, Reply, Shared};
use crate::model::Result;
use crate::server::registry::Program;
use crate::server::views::{self, Engines};

pub fn routes() -> Routes {
    Routes::default()
        .get("/api/engine", show, "show_engines", "How the model servers and runners stand")
        .post("/api/engine/start", start, "start_engines", "Start the model servers")
        .post("/api/engine/stop", stop, "stop_engines", "Stop the model servers")
        .post("/api/stop", stop_daemon, "stop_daemon", "Stop the daemon, and leave its work to be resumed")
}

async fn show(State(service): Shared) -> Result<Json<Engines>> {
    views::engines(&service.orchestrator).await.map(Json)
}

async fn start(State(service): Shared) -> Result<Json<Engines>> {
    service.orchestrator.start_engines().await?;
    show(State(service)).await
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct StopEngines {
    /// Although they are in use.
    force: bool,
}

async fn stop(State(service): Shared, Body(StopEngines { force }): Body<StopEngines>) -> Result<Json<Engines>> {
    service.orchestrator.stop_engines(force).await?;
    show(State(service)).await
}

#[derive(Serialize, JsonSchema)]
struct Stopping {
    /// How many plans and lone tasks the next daemon will go on with.
    unfinished: usize,
}

async fn stop_daemon(State(service): Shared) -> Result<Json<Stopping>> {
    let unfinished = service.orchestrator.store().jobs_with_callers().await?.len();
    service.stop.cancel();
    Ok(Json(Stopping { unfinished }))
}

/// Only brant's own clients call this.
pub async fn upgrade(State(service): Shared, Body(program): Body<Program>) -> Reply {
    let at_once = service.is_on_demand() && program.works().await;
    service.successor.send_replace(Some(program));
    Ok(Json(json!({"at_once": at_once})))
}
