//! The operations of the command line.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::json;

use super::extract::{Body, PLAIN_TEXT, Query, Reply, Shared, text_of};
use crate::model::{Code, EventKind, Failure, Result, Status, Work};
use crate::orchestrator::Cleanup;
use crate::server::registry::Program;
use crate::server::service::Service;
use crate::server::{Submission, caller, views};

const MAX_LIMIT: usize = 500;
const LOG_TAIL_BYTES: u64 = 256 << 10;

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/api/work", get(list).post(submit))
        .route("/api/work/{id}", get(show))
        .route("/api/work/{id}/wait", get(wait))
        .route("/api/work/{id}/events", get(events))
        .route("/api/work/{id}/live", get(live))
        .route("/api/work/{id}/diff", get(diff))
        .route("/api/work/{id}/diff-stat", get(diff_stat))
        .route("/api/work/{id}/check-log", get(check_log))
        .route("/api/work/{id}/timeline", get(timeline))
        .route("/api/work/{id}/stats", get(stats))
        .route("/api/work/{id}/steer", post(steer))
        .route("/api/work/{id}/cancel", post(cancel))
        .route("/api/work/{id}/land", post(land))
        .route("/api/preview", post(preview))
        .route("/api/draft", post(draft))
        .route("/api/gc", post(gc))
        .route("/api/engine", get(engine))
        .route("/api/engine/start", post(start_engine))
        .route("/api/engine/stop", post(stop_engine))
        .route("/api/stop", post(stop))
        .route("/api/upgrade", post(upgrade))
}

async fn submit(
    State(service): Shared,
    headers: HeaderMap,
    Body(mut submission): Body<Submission>,
) -> Result<impl IntoResponse> {
    submission.traceparent = submission.traceparent.or_else(|| text_of(&headers, "traceparent").map(str::to_owned));
    let id = service.submit(submission).await?;
    Ok((StatusCode::ACCEPTED, Json(service.accepted(&id).await?)))
}

async fn preview(State(service): Shared, Body(mut submission): Body<Submission>) -> Reply {
    let orchestrator = service.for_caller(&mut submission).await?;
    let plan = submission.plan()?.ok_or_else(|| Failure::new(Code::InvalidInput, "`plan` is missing"))?;
    Ok(Json(json!(orchestrator.preview(&plan, &submission.options()).await?)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Goal {
    goal: String,
    cwd: Option<std::path::PathBuf>,
}

async fn draft(State(service): Shared, Body(Goal { goal, cwd }): Body<Goal>) -> Reply {
    let mut submission = Submission { cwd, ..Submission::default() };
    let orchestrator = service.for_caller(&mut submission).await?;
    Ok(Json(json!({"plan": orchestrator.draft(&goal, &submission.options()).await?})))
}

#[derive(Deserialize)]
struct Filter {
    cwd: Option<String>,
    status: Option<Status>,
    offset: Option<usize>,
    limit: Option<usize>,
}

async fn list(State(service): Shared, Query(Filter { cwd, status, offset, limit }): Query<Filter>) -> Reply {
    let dir = cwd.map(|cwd| caller::folder(Some(&cwd), service.dir(), service.orchestrator.config())).transpose()?;
    let start = offset.unwrap_or(0);
    let range = start..start.saturating_add(limit.unwrap_or(50).clamp(1, MAX_LIMIT));
    let is_wanted = |work: &Work| status.is_none_or(|status| work.status() == status);
    let (work, next) = views::recent(&service.orchestrator, dir.as_deref(), range, is_wanted).await?;
    Ok(Json(json!({"work": views::rows(&service.orchestrator, &work).await?, "next_offset": next})))
}

async fn show(State(service): Shared, Path(id): Path<String>) -> Reply {
    Ok(Json(json!(service.orchestrator.work(&id).await?)))
}

async fn wait(State(service): Shared, Path(id): Path<String>) -> Reply {
    Ok(Json(json!(service.orchestrator.wait(&id).await?)))
}

/// Each step, and last an `end` event with the outcome.
async fn events(State(service): Shared, Path(id): Path<String>, headers: HeaderMap) -> Result<impl IntoResponse> {
    let seen = text_of(&headers, "last-event-id").and_then(|seq| seq.parse().ok()).unwrap_or(0);
    let steps = service.orchestrator.events_after(&id, seen, true).await?;
    let steps = steps.map_ok(|event| Event::default().id(event.seq.to_string()).data(json!(event).to_string()));
    let end = async move {
        service.orchestrator.work(&id).await.map(|work| Event::default().event("end").data(json!(work).to_string()))
    };
    Ok(Sse::new(steps.chain(stream::once(end))).keep_alive(KeepAlive::default()))
}

/// A task's words as the model writes them.
async fn live(State(service): Shared, Path(id): Path<String>) -> Result<impl IntoResponse> {
    let id = service.orchestrator.resolve(&id).await?;
    let ended = {
        let (service, id) = (service.clone(), id.clone());
        async move { service.orchestrator.wait(&id).await }
    };
    let news = service.orchestrator.live().filter_map(move |live| {
        let is_writing = live.id == id && matches!(live.kind, EventKind::Delta { .. });
        std::future::ready(is_writing.then(|| Event::default().json_data(live)))
    });
    Ok(Sse::new(news.take_until(ended)).keep_alive(KeepAlive::default()))
}

async fn diff(State(service): Shared, Path(id): Path<String>) -> Result<impl IntoResponse> {
    Ok((PLAIN_TEXT, service.orchestrator.diff(&id).await?))
}

async fn diff_stat(State(service): Shared, Path(id): Path<String>) -> Reply {
    Ok(Json(json!({"files": service.orchestrator.diff_stat(&id).await?})))
}

async fn check_log(State(service): Shared, Path(id): Path<String>) -> Result<impl IntoResponse> {
    Ok((PLAIN_TEXT, service.orchestrator.check_log(&id, LOG_TAIL_BYTES).await?))
}

async fn timeline(State(service): Shared, Path(id): Path<String>) -> Reply {
    Ok(Json(json!(service.orchestrator.timeline(&id).await?)))
}

async fn stats(State(service): Shared, Path(id): Path<String>) -> Reply {
    Ok(Json(json!(service.orchestrator.stats_of(&id).await?)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Steering {
    text: String,
}

async fn steer(State(service): Shared, Path(id): Path<String>, Body(Steering { text }): Body<Steering>) -> Reply {
    service.orchestrator.steer(&id, &text).await?;
    show(State(service), Path(id)).await
}

async fn cancel(State(service): Shared, Path(id): Path<String>) -> Reply {
    Ok(Json(json!(service.orchestrator.cancel_and_settle(&id).await?)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Force {
    #[serde(default)]
    force: bool,
}

async fn land(State(service): Shared, Path(id): Path<String>, Body(Force { force }): Body<Force>) -> Reply {
    let files = service.orchestrator.land(&id, force).await?;
    Ok(Json(json!({"id": service.orchestrator.work(&id).await?.id(), "files_changed": files})))
}

async fn gc(State(service): Shared, Body(cleanup): Body<Cleanup>) -> Reply {
    Ok(Json(json!(service.orchestrator.clean(cleanup).await?)))
}

async fn engine(State(service): Shared) -> Reply {
    views::engines(&service.orchestrator).await.map(Json)
}

async fn start_engine(State(service): Shared) -> Reply {
    service.orchestrator.start_engines().await?;
    engine(State(service)).await
}

async fn stop_engine(State(service): Shared, Body(Force { force }): Body<Force>) -> Reply {
    service.orchestrator.stop_engines(force).await?;
    engine(State(service)).await
}

async fn stop(State(service): Shared) -> Reply {
    let unfinished = service.orchestrator.store().jobs_with_callers().await?.len();
    service.stop.cancel();
    Ok(Json(json!({"unfinished": unfinished})))
}

async fn upgrade(State(service): Shared, Body(program): Body<Program>) -> Reply {
    let at_once = service.is_on_demand() && program.works().await;
    service.successor.send_replace(Some(program));
    Ok(Json(json!({"at_once": at_once})))
}
