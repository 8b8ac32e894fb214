//! Reading what work has done, and taking it into the user's files.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answers::Text;
use super::described::Routes;
use super::extract::{Body, Named, Shared};
use crate::config::Config;
use crate::model::{FileStat, Id, Overview, Result, Stats, Timeline};
use crate::orchestrator::SentTrace;

const LOG_TAIL_BYTES: u64 = 256 << 10;

pub fn routes() -> Routes {
    Routes::default()
        .get("/api/work/{id}/overview", overview, "show_overview", "What needs the user")
        .get("/api/work/{id}/report", report, "show_report", "Markdown for a reviewer or a pull request")
        .get("/api/work/{id}/diff", diff, "show_diff", "The change as a patch")
        .get("/api/work/{id}/diff-stat", diff_stat, "show_diff_stat", "How much of each file has changed")
        .get("/api/work/{id}/check-log", check_log, "show_check_log", "The last 256 KiB of the latest check's output")
        .get("/api/work/{id}/timeline", timeline, "show_timeline", "Where the time went")
        .get("/api/work/{id}/stats", stats, "show_stats", "What the work has cost")
        .post("/api/work/{id}/trace", send_trace, "send_trace", "Send the record of the work to an OTLP collector")
        .post("/api/work/{id}/land", land, "land_work", "Put the work into the user's files, uncommitted")
}

async fn overview(State(service): Shared, Named(id): Named) -> Result<Json<Overview>> {
    service.orchestrator.overview(&id).await.map(Json)
}

async fn report(State(service): Shared, Named(id): Named) -> Result<Text> {
    Ok(Text(service.orchestrator.report(&id).await?.into()))
}

async fn diff(State(service): Shared, Named(id): Named) -> Result<Text> {
    service.orchestrator.diff(&id).await.map(Text)
}

#[derive(Serialize, JsonSchema)]
struct DiffStat {
    files: Vec<FileStat>,
}

async fn diff_stat(State(service): Shared, Named(id): Named) -> Result<Json<DiffStat>> {
    Ok(Json(DiffStat { files: service.orchestrator.diff_stat(&id).await? }))
}

async fn check_log(State(service): Shared, Named(id): Named) -> Result<Text> {
    Ok(Text(service.orchestrator.check_log(&id, LOG_TAIL_BYTES).await?.into()))
}

async fn timeline(State(service): Shared, Named(id): Named) -> Result<Json<Timeline>> {
    service.orchestrator.timeline(&id).await.map(Json)
}

async fn stats(State(service): Shared, Named(id): Named) -> Result<Json<Stats>> {
    service.orchestrator.stats_of(&id).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SendTrace {
    /// Variables in place of the daemon's, such as `OTEL_EXPORTER_OTLP_ENDPOINT`.
    env: Option<BTreeMap<String, String>>,
}

async fn send_trace(State(service): Shared, Named(id): Named, Body(given): Body<SendTrace>) -> Result<Json<SentTrace>> {
    let id = service.orchestrator.resolve(&id).await?;
    let repository = service.orchestrator.origin(&id).await?.repository;
    let config = Config::load_with(repository, service.environment(given.env))?;
    service.orchestrator.with_config(config)?.send_trace(&id).await.map(Json)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Land {
    /// Although the work did not complete.
    force: bool,
}

#[derive(Serialize, JsonSchema)]
struct Landed {
    id: Id,
    /// The user's files that had to change.
    files_changed: Vec<String>,
}

async fn land(State(service): Shared, Named(id): Named, Body(Land { force }): Body<Land>) -> Result<Json<Landed>> {
    let id = service.orchestrator.resolve(&id).await?;
    let files_changed = service.orchestrator.land(&id, force).await?;
    Ok(Json(Landed { id, files_changed }))
}
