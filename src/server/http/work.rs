//! Starting work, following it and steering it.

use std::path::PathBuf;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse;
use futures_util::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::answers::{Accepted, Events};
use super::described::Routes;
use super::extract::{Body, LastEvent, Named, Query, Shared, text_of};
use crate::model::{Code, Event, EventKind, Failure, Live, Result, Status, Work};
use crate::orchestrator::{Cleanup, Cleared, Preview};
use crate::server::views::{self, WorkList};
use crate::server::{Submission, caller};

const MAX_LIMIT: usize = 500;

pub fn routes() -> Routes {
    Routes::default()
        .post("/api/work", submit, "start_work", "Start a task, a plan, an optimisation or a correction")
        .post("/api/preview", preview, "preview_plan", "Check and expand a plan without running it")
        .post("/api/draft", draft, "draft_plan", "Have the model draft a plan")
        .get("/api/work", list, "list_work", "Plans and lone tasks, newest first")
        .get("/api/work/{id}", show, "show_work", "The outcome so far")
        .get("/api/work/{id}/wait", wait, "wait_for_work", "The outcome, once the work has ended")
        .get("/api/work/{id}/events", events, "follow_events", "Each step, and last an `end` event with the outcome")
        .get("/api/work/{id}/live", live, "follow_words", "A task's words as the model writes them")
        .post("/api/work/{id}/steer", steer, "steer_task", "Tell a running worker something")
        .post("/api/work/{id}/cancel", cancel, "cancel_work", "Stop the work, and keep what it has done")
        .post("/api/gc", gc, "clear_old_work", "Delete idle worktrees and the records of old work")
}

async fn submit(
    State(service): Shared,
    headers: HeaderMap,
    Body(mut submission): Body<Submission>,
) -> Result<Accepted> {
    submission.traceparent = submission.traceparent.or_else(|| text_of(&headers, "traceparent").map(str::to_owned));
    Accepted::of(&service, &service.submit(submission).await?).await
}

async fn preview(State(service): Shared, Body(mut submission): Body<Submission>) -> Result<Json<Preview>> {
    let orchestrator = service.for_caller(&mut submission).await?;
    let plan = submission.plan()?.ok_or_else(|| Failure::new(Code::InvalidInput, "`plan` is missing"))?;
    orchestrator.preview(&plan, &submission.options()).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Goal {
    /// What the plan should achieve.
    goal: String,
    /// The repository, or any folder in it.
    cwd: Option<PathBuf>,
}

#[derive(Serialize, JsonSchema)]
struct Draft {
    /// A plan's TOML.
    plan: String,
}

async fn draft(State(service): Shared, Body(Goal { goal, cwd }): Body<Goal>) -> Result<Json<Draft>> {
    let mut submission = Submission { cwd, ..Submission::default() };
    let orchestrator = service.for_caller(&mut submission).await?;
    Ok(Json(Draft { plan: orchestrator.draft(&goal, &submission.options()).await? }))
}

#[derive(Deserialize, JsonSchema)]
struct Filter {
    /// Only the work of this repository.
    cwd: Option<String>,
    /// Only work with this status.
    status: Option<Status>,
    /// How many to pass over.
    offset: Option<usize>,
    /// How many to give: 50 by default, and never more than 500.
    limit: Option<usize>,
}

async fn list(State(service): Shared, Query(filter): Query<Filter>) -> Result<Json<WorkList>> {
    let Filter { cwd, status, offset, limit } = filter;
    let dir = cwd.map(|cwd| caller::folder(Some(&cwd), service.dir(), service.orchestrator.config())).transpose()?;
    let start = offset.unwrap_or(0);
    let range = start..start.saturating_add(limit.unwrap_or(50).clamp(1, MAX_LIMIT));
    views::list(&service.orchestrator, dir.as_deref(), range, status).await.map(Json)
}

async fn show(State(service): Shared, Named(id): Named) -> Result<Json<Work>> {
    service.orchestrator.work(&id).await.map(Json)
}

async fn wait(State(service): Shared, Named(id): Named) -> Result<Json<Work>> {
    service.orchestrator.wait(&id).await.map(Json)
}

async fn events(State(service): Shared, Named(id): Named, LastEvent(seen): LastEvent) -> Result<Events<Event, Work>> {
    let steps = service.orchestrator.events_after(&id, seen, true).await?;
    let steps = steps.map_ok(|event| sse::Event::default().id(event.seq.to_string()).data(json!(event).to_string()));
    let end = async move {
        let work = service.orchestrator.work(&id).await?;
        Ok(sse::Event::default().event("end").data(json!(work).to_string()))
    };
    Ok(Events::new(steps.chain(stream::once(end))))
}

async fn live(State(service): Shared, Named(id): Named) -> Result<Events<Live>> {
    let id = service.orchestrator.resolve(&id).await?;
    let ended = {
        let (service, id) = (service.clone(), id.clone());
        async move { service.orchestrator.wait(&id).await }
    };
    let news = service.orchestrator.live().filter_map(move |live| {
        let is_writing = live.id == id && matches!(live.kind, EventKind::Delta { .. });
        std::future::ready(is_writing.then(|| sse::Event::default().json_data(live)))
    });
    Ok(Events::new(news.take_until(ended)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Steering {
    /// The worker reads this at its next step.
    text: String,
}

async fn steer(
    State(service): Shared,
    Named(id): Named,
    Body(Steering { text }): Body<Steering>,
) -> Result<Json<Work>> {
    service.orchestrator.steer(&id, &text).await?;
    show(State(service), Named(id)).await
}

async fn cancel(State(service): Shared, Named(id): Named) -> Result<Json<Work>> {
    service.orchestrator.cancel_and_settle(&id).await.map(Json)
}

async fn gc(State(service): Shared, Body(cleanup): Body<Cleanup>) -> Result<Json<Cleared>> {
    service.orchestrator.clean(cleanup).await.map(Json)
}
