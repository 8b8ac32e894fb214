//! The logs of a task's or a plan's commands, a stretch at a time.

use std::io::{Read, Seek, SeekFrom};

use axum::Json;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::json;

use crate::model::{Code, OrFail};
use crate::protocols::text::printable;
use crate::server::http::extract::{Query, Reply, Shared};

const MAX_LISTED: usize = 200;
const STRETCH_BYTES: u64 = 256 << 10;

pub async fn list(State(service): Shared, Path(id): Path<String>) -> Reply {
    let mut logs = service.orchestrator.logs(&id).await?;
    let total = logs.len();
    logs.truncate(MAX_LISTED);
    Ok(Json(json!({"logs": logs, "total": total})))
}

#[derive(Deserialize)]
pub struct Start {
    /// Without it, the log's end is read.
    from: Option<u64>,
}

pub async fn read(
    State(service): Shared,
    Path((id, name)): Path<(String, String)>,
    Query(Start { from }): Query<Start>,
) -> Reply {
    let path = service.orchestrator.log_path(&id, &name).await?;
    let stretch = move || {
        let mut file = std::fs::File::open(&path)?;
        let size = file.metadata()?.len();
        let from = from.unwrap_or(size.saturating_sub(STRETCH_BYTES)).min(size);
        file.seek(SeekFrom::Start(from))?;
        let mut bytes = Vec::new();
        file.take(STRETCH_BYTES.min(size - from)).read_to_end(&mut bytes)?;
        let text = printable(&String::from_utf8_lossy(&bytes));
        let to = from + bytes.len() as u64;
        std::io::Result::Ok(json!({"text": text, "from": from, "to": to, "size": size, "stretch": STRETCH_BYTES}))
    };
    let read = tokio::task::spawn_blocking(stretch).await.or_fail(Code::Crashed, "reading the log")?;
    read.map(Json).or_fail(Code::Io, name)
}
