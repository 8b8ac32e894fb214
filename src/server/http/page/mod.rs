//! The live page: its files, and the routes that only it uses. Each of those gives one screenful, however large the work.

mod diff;
mod files;
mod logs;
mod summary;
mod table;
mod timeline;
mod transcript;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

pub use self::files::files;

use crate::server::service::Service;

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/api/page/words", get(transcript::words))
        .route("/api/page/{id}/summary", get(summary::show))
        // A filter may name thousands of tasks, which no address has room for.
        .route("/api/page/{id}/tasks", post(table::show))
        .route("/api/page/{id}/timeline", post(timeline::show))
        .route("/api/page/{id}/steps", get(transcript::steps))
        .route("/api/page/{id}/files", get(diff::files))
        .route("/api/page/{id}/hunks", post(diff::hunks))
        .route("/api/page/{id}/logs", get(logs::list))
        .route("/api/page/{id}/logs/{name}", get(logs::read))
}
