//! The routes that Anser's callers use.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;

use super::extract::{Reply, Shared};
use crate::model::{Code, Failure, Result, Work};
use crate::server::service::Service;
use crate::server::views;

pub fn routes() -> Router<Arc<Service>> {
    Router::new().route("/tasks", get(list)).route("/task/{id}", get(show)).route("/task/{id}/cancel", post(cancel))
}

/// It needs no token, so it takes only a whole id: the start of one could be guessed.
pub async fn wait(State(service): Shared, Path(id): Path<String>) -> Response {
    let unknown = || Failure::new(Code::NotFound, "no task or plan has this id").hint("Give the whole id.");
    let work = match service.orchestrator.store().find_id(&id).await {
        Ok(Some(whole)) if whole.as_str() == id => service.orchestrator.wait(&id).await,
        Err(failure) if !failure.code.is_bad_input() => Err(failure),
        _ => Err(unknown()),
    };
    answer(&service, work).await
}

async fn show(State(service): Shared, Path(id): Path<String>) -> Response {
    answer(&service, service.orchestrator.work(&id).await).await
}

async fn cancel(State(service): Shared, Path(id): Path<String>) -> Response {
    answer(&service, service.orchestrator.cancel_and_settle(&id).await).await
}

async fn list(State(service): Shared) -> Reply {
    let mut tasks = Vec::new();
    for work in views::recent(&service.orchestrator, None, 0..100, |_| true).await?.0 {
        tasks.push(views::anser(&service.orchestrator, &work).await?);
    }
    Ok(Json(json!({"tasks": tasks})))
}

/// Work that failed is still a 200, or curl would ask again.
async fn answer(service: &Service, work: Result<Work>) -> Response {
    match work {
        Ok(work) => views::anser(&service.orchestrator, &work).await.map(Json).into_response(),
        Err(failure) if failure.code == Code::NotFound => {
            (StatusCode::NOT_FOUND, Json(json!({"found": false, "error": failure}))).into_response()
        }
        Err(failure) => failure.into_response(),
    }
}
