//! A task's steps by cursor, and the models' words as they are written.
//!
//! A browser opens only six connections to one server. So steps are polled, and one stream serves all of its windows.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::model::{EventKind, Id, Live};
use crate::server::http::extract::{Query, Reply, Shared};

/// Tokens that come within this time are sent together.
const GATHER: Duration = Duration::from_millis(30);
const MAX_GATHERED: usize = 4096;

#[derive(Deserialize)]
pub struct Cursor {
    #[serde(default)]
    after: u64,
}

pub async fn steps(State(service): Shared, Path(id): Path<String>, Query(Cursor { after }): Query<Cursor>) -> Reply {
    let id = service.orchestrator.resolve(&id).await?;
    Ok(Json(json!({"steps": service.orchestrator.store().events(&id, after).await?})))
}

/// What one task's model has added.
#[derive(Default, Serialize)]
struct Words {
    /// The words before these are void: the journal has their reply now, or their attempt has failed.
    is_fresh: bool,
    reasoning: String,
    text: String,
}

pub async fn words(State(service): Shared) -> impl IntoResponse {
    let batches = service.orchestrator.live().ready_chunks(MAX_GATHERED).filter_map(async |batch| {
        tokio::time::sleep(GATHER).await;
        let words = by_task(batch);
        (!words.is_empty()).then(|| Event::default().json_data(words))
    });
    // A browser reports the stream as open only once it has had something.
    let greeting = stream::iter([Ok(Event::default().comment("listening"))]);
    Sse::new(greeting.chain(batches)).keep_alive(KeepAlive::default())
}

fn by_task(batch: Vec<Live>) -> BTreeMap<Id, Words> {
    let mut tasks = BTreeMap::<Id, Words>::new();
    for Live { id, kind } in batch {
        match kind {
            EventKind::Delta { reasoning, text } => {
                let words = tasks.entry(id).or_default();
                words.reasoning += &reasoning;
                words.text += &text;
            }
            EventKind::Reply { .. }
            | EventKind::Compacted { .. }
            | EventKind::Note { .. }
            | EventKind::Finished { .. } => {
                tasks.insert(id, Words { is_fresh: true, ..Words::default() });
            }
            _ => {}
        }
    }
    tasks
}
