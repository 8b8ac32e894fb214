//! What the routes read from a request.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::described::{Describe, Operation};
use crate::model::{Code, Failure, OrFail, Result};
use crate::server::service::Service;

/// Room for the largest plan, as JSON.
pub const MAX_BODY_BYTES: usize = 20 << 20;

pub type Shared = State<Arc<Service>>;
pub type Reply = Result<Json<Value>>;

pub fn text_of(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// A JSON body whose faults are reported like any other. An empty one counts as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let unread = |error: BytesRejection| match error.status() {
            StatusCode::PAYLOAD_TOO_LARGE => Failure::new(Code::TooLarge, "the body is over the limit of 20 MiB"),
            _ => Failure::new(Code::InvalidInput, error.body_text()),
        };
        let bytes = Bytes::from_request(request, state).await.map_err(unread)?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        // Serde would take the items of an array for the fields.
        if bytes.trim_ascii_start().starts_with(b"[") {
            return Err(Failure::new(Code::InvalidInput, "the body is an array").hint("Send a JSON object."));
        }
        serde_json::from_slice(if bytes.is_empty() { b"{}" } else { bytes })
            .map(Self)
            .or_fail(Code::InvalidInput, "the body")
    }
}

impl<T: JsonSchema> Describe for Body<T> {
    fn describe(operation: &mut Operation) {
        operation.takes_body::<T>();
    }
}

/// Likewise for a query string.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        axum::extract::Query::try_from_uri(&parts.uri)
            .map(|query| Self(query.0))
            .or_fail(Code::InvalidInput, "the query")
    }
}

impl<T: JsonSchema> Describe for Query<T> {
    fn describe(operation: &mut Operation) {
        operation.takes_query::<T>();
    }
}

/// Likewise for the id or name in a path.
pub struct Named(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).or_fail(Code::InvalidInput, "the path")
    }
}

impl Describe for Named {}

/// The `seq` of the last event that the client has, or 0.
pub struct LastEvent(pub u64);

impl<S: Send + Sync> FromRequestParts<S> for LastEvent {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self(text_of(&parts.headers, "last-event-id").and_then(|seq| seq.parse().ok()).unwrap_or(0)))
    }
}

impl Describe for LastEvent {
    fn describe(operation: &mut Operation) {
        operation.takes_header("Last-Event-ID", "Go on after the event that has this `seq`.");
    }
}
