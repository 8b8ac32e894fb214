//! What the routes answer with, and how each kind of answer is described.

use std::collections::BTreeSet;
use std::marker::PhantomData;

use axum::http::{StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::{BoxError, Json};
use futures_util::Stream;
use schemars::JsonSchema;
use serde::Serialize;

use super::described::{Describe, Operation};
use crate::model::{Code, Failure, Id, Outcome, PlanOutcome, Result, Work};
use crate::server::caller;
use crate::server::service::Service;

/// Text that a browser must not take for anything else.
pub struct Text(pub Vec<u8>);

impl IntoResponse for Text {
    fn into_response(self) -> Response {
        let headers =
            [(header::CONTENT_TYPE, "text/plain; charset=utf-8"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
        (headers, self.0).into_response()
    }
}

impl Describe for Text {
    fn describe(operation: &mut Operation) {
        operation.answers_text();
    }
}

/// Server-sent events. Each holds a `T`, except that a last one named `end` holds an `End`.
pub struct Events<T, End = ()>(Response, PhantomData<fn(T, End)>);

impl<T, End> Events<T, End> {
    pub fn new<E: Into<BoxError>>(events: impl Stream<Item = Result<Event, E>> + Send + 'static) -> Self {
        Self(Sse::new(events).keep_alive(KeepAlive::default()).into_response(), PhantomData)
    }
}

impl<T, End> IntoResponse for Events<T, End> {
    fn into_response(self) -> Response {
        self.0
    }
}

impl<T: JsonSchema, End: JsonSchema> Describe for Events<T, End> {
    fn describe(operation: &mut Operation) {
        operation.answers_events::<T, End>();
    }
}

/// Work that has just been taken on.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Accepted {
    Task(Waitable<Box<Outcome>>),
    Plan(Waitable<Box<PlanOutcome>>),
}

/// An outcome so far, with a way to wait for the end.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Accepted{T}")]
pub struct Waitable<T> {
    #[serde(flatten)]
    outcome: T,
    /// A shell command that ends when the work does.
    wait_command: String,
}

impl Accepted {
    pub async fn of(service: &Service, id: &Id) -> Result<Self> {
        let wait_command = caller::wait_command(id, Some(service.port), false, service.orchestrator.config());
        Ok(match service.orchestrator.work(id).await? {
            Work::Task(outcome) => Self::Task(Waitable { outcome, wait_command }),
            Work::Plan(outcome) => Self::Plan(Waitable { outcome, wait_command }),
        })
    }
}

impl IntoResponse for Accepted {
    fn into_response(self) -> Response {
        (StatusCode::ACCEPTED, Json(self)).into_response()
    }
}

impl Describe for Accepted {
    fn describe(operation: &mut Operation) {
        operation.answers_json::<Self>(StatusCode::ACCEPTED);
    }
}

/// Why a request was not carried out.
#[derive(Serialize, JsonSchema)]
struct Refusal {
    error: Failure,
}

fn status_of(failure: &Failure) -> StatusCode {
    match failure.code {
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::Unauthorized => StatusCode::UNAUTHORIZED,
        Code::NotAllowed => StatusCode::FORBIDDEN,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::QueueFull => StatusCode::TOO_MANY_REQUESTS,
        code if code.is_bad_input() => StatusCode::BAD_REQUEST,
        _ if failure.retryable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::CONFLICT,
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (status_of(&self), Json(Refusal { error: self })).into_response()
    }
}

impl Describe for Failure {
    fn describe(operation: &mut Operation) {
        let statuses: BTreeSet<_> = Code::ALL.iter().map(|&code| status_of(&Self::new(code, ""))).collect();
        statuses.into_iter().for_each(|status| operation.answers_json::<Refusal>(status));
    }
}
