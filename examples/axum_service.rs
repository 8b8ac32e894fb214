//! A web service that embeds brant, with each task's spans under those of its request.
//!
//! `BRANT_ENGINE__URL=http://127.0.0.1:8000/v1 cargo run --example axum_service -- path/to/repository`
//!
//! It has no authentication, so it takes only a prompt, and listens only on loopback.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use brant::{Config, Failure, Id, Options, Orchestrator, Task, Work};
use opentelemetry::trace::TracerProvider;
use tracing::Instrument;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

struct Service {
    orchestrator: Orchestrator,
    options: Options,
}

#[derive(serde::Deserialize)]
struct Request {
    prompt: String,
}

type Reply<T> = Result<Json<T>, (StatusCode, Json<Failure>)>;

fn reply<T>(result: brant::Result<T>) -> Reply<T> {
    result.map(Json).map_err(|failure| {
        let status = if failure.code.is_bad_input() { StatusCode::BAD_REQUEST } else { StatusCode::BAD_GATEWAY };
        (status, Json(failure))
    })
}

async fn create(State(service): State<Arc<Service>>, Json(request): Json<Request>) -> Reply<Id> {
    let dispatch = service.orchestrator.dispatch(Task::prompt(request.prompt), service.options.clone());
    reply(dispatch.instrument(tracing::info_span!("POST /tasks")).await)
}

async fn wait(State(service): State<Arc<Service>>, Path(id): Path<String>) -> Reply<Work> {
    reply(service.orchestrator.wait(&id).await)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Add your exporter to this provider.
    let provider = opentelemetry_sdk::trace::SdkTracerProvider::builder().build();
    let no_actors = Targets::new().with_default(LevelFilter::INFO).with_target("ractor", LevelFilter::OFF);
    let spans = tracing_opentelemetry::layer().with_tracer(provider.tracer("service")).with_filter(no_actors);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(spans))?;

    let repository = std::env::args().nth(1).unwrap_or_else(|| ".".to_owned());
    let orchestrator = Orchestrator::start(Config::load(&repository)?).await?;
    let service = Arc::new(Service { orchestrator, options: Options::new(repository) });
    let routes = Router::new().route("/tasks", post(create)).route("/tasks/{id}", get(wait)).with_state(service);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("curl http://{}/tasks --json '{{\"prompt\": \"Fix the typos\"}}'", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}
