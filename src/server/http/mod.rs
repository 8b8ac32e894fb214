//! The daemon's HTTP routes, and what guards them. docs/daemon.md lists them.

mod anser;
mod answers;
mod correct;
mod described;
mod engine;
mod extract;
mod metrics;
mod page;
mod review;
mod tools;
mod work;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

pub use self::extract::MAX_BODY_BYTES;

use self::described::Routes;
use self::extract::{Shared, text_of};
use super::mcp;
use super::service::Service;
use crate::model::{Code, Failure, Plan, digest_of};

/// The routes that programs may build on.
fn api() -> Routes {
    work::routes().merge(review::routes()).merge(correct::routes()).merge(engine::routes()).merge(tools::routes())
}

/// The OpenAPI description of the daemon.
pub fn openapi() -> Value {
    api().openapi()
}

pub fn router(service: Arc<Service>) -> Router {
    let guarded = Router::new()
        .merge(api().into_router())
        .merge(anser::routes())
        .merge(page::routes())
        .route("/api/upgrade", post(engine::upgrade))
        .route("/metrics", get(metrics::render))
        .route_service("/mcp", mcp::http_service(service.clone()))
        .fallback(async || {
            Failure::new(Code::NotFound, "there is no such route").hint("docs/daemon.md lists the routes.")
        })
        .layer(from_fn_with_state(service.clone(), require_token));
    Router::new()
        .route("/health", get(health))
        .route("/openapi.json", get(async || Json(openapi())))
        .route("/schemas/plan.json", get(async || Json(Plan::file_schema())))
        .route("/task/{id}/wait", get(anser::wait))
        .merge(page::files())
        .merge(guarded)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(service.clone(), require_local))
        .with_state(service)
}

async fn health() -> Json<Value> {
    Json(json!({"status": "ok", "service": "brant", "version": env!("CARGO_PKG_VERSION"), "pid": std::process::id()}))
}

/// A page of another site can reach loopback, under its own name too once its DNS points there.
async fn require_local(State(service): Shared, request: Request, next: Next) -> Response {
    let host = text_of(request.headers(), header::HOST).unwrap_or_default().to_lowercase();
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(&*host, |(name, _)| name);
    let is_own_page = request.headers().get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"));
    if !matches!(name, "127.0.0.1" | "localhost" | "[::1]") || !is_own_page {
        let failure = Failure::new(Code::Unauthorized, "the request's Host or Origin is not this daemon's");
        return (StatusCode::FORBIDDEN, failure.hint("Use http://127.0.0.1, and send no Origin of another site."))
            .into_response();
    }
    let _in_flight = service.requests.token();
    next.run(request).await
}

async fn require_token(State(service): Shared, request: Request, next: Next) -> Response {
    let bearer = text_of(request.headers(), header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let in_header = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    // For a browser, and for an MCP client that can't set headers.
    let in_query = request.uri().query().unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("token="));
    // Digests are compared, so that the time taken says nothing about the token.
    if in_header.or(in_query).is_none_or(|token| digest_of(token.as_bytes()) != digest_of(service.token.as_bytes())) {
        let failure = Failure::new(Code::Unauthorized, "the daemon's token is missing or wrong");
        return ([(header::WWW_AUTHENTICATE, "Bearer")], failure).into_response();
    }
    service.last_request.send_replace(tokio::time::Instant::now());
    next.run(request).await
}
