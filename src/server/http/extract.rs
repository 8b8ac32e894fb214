//! What the routes read from a request.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{Code, Failure, OrFail, Result};
use crate::server::service::Service;

pub const PLAIN_TEXT: [(header::HeaderName, &str); 2] =
    [(header::CONTENT_TYPE, "text/plain; charset=utf-8"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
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
        serde_json::from_slice(if bytes.is_empty() { b"{}" } else { bytes })
            .map(Self)
            .or_fail(Code::InvalidInput, "the body")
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
