//! Reviewing and correcting work that has ended.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::json;

use super::extract::{Body, PLAIN_TEXT, Reply, Shared};
use crate::model::Result;
use crate::server::service::Service;
use crate::server::{Correction, Submission};

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/api/work/{id}/overview", get(overview))
        .route("/api/work/{id}/report", get(report))
        .route("/api/work/{id}/retry", post(retry))
        .route("/api/work/{id}/reject", post(reject))
        .route("/api/work/{id}/settle", post(settle))
        .route("/api/work/{id}/rebase", post(rebase))
}

async fn overview(State(service): Shared, Path(id): Path<String>) -> Reply {
    let overview = service.orchestrator.overview(&id).await?;
    Ok(Json(json!(overview)))
}

async fn report(State(service): Shared, Path(id): Path<String>) -> Result<impl IntoResponse> {
    Ok((PLAIN_TEXT, service.orchestrator.report(&id).await?))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Retry {
    hint: Option<String>,
    fresh: bool,
}

async fn retry(State(service): Shared, Path(id): Path<String>, Body(given): Body<Retry>) -> Result<impl IntoResponse> {
    correct(&service, Correction::Retry { ids: vec![id], hint: given.hint, fresh: given.fresh }).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reject {
    reason: Option<String>,
}

async fn reject(
    State(service): Shared,
    Path(id): Path<String>,
    Body(given): Body<Reject>,
) -> Result<impl IntoResponse> {
    correct(&service, Correction::Reject { id, reason: given.reason }).await
}

async fn settle(State(service): Shared, Path(id): Path<String>) -> Result<impl IntoResponse> {
    correct(&service, Correction::Settle { id }).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rebase {
    onto: Option<String>,
}

async fn rebase(
    State(service): Shared,
    Path(id): Path<String>,
    Body(given): Body<Rebase>,
) -> Result<impl IntoResponse> {
    correct(&service, Correction::Rebase { id, onto: given.onto }).await
}

async fn correct(service: &Arc<Service>, correction: Correction) -> Result<impl IntoResponse + use<>> {
    let id = service.submit(Submission { correction: Some(correction), ..Submission::default() }).await?;
    Ok((StatusCode::ACCEPTED, Json(service.accepted(&id).await?)))
}
