//! MCP's tasks extension. An MCP task is a task or plan in the journal, so it outlives any server.

use std::time::{Duration, UNIX_EPOCH};

use rmcp::model::{CallToolResponse, CreateTaskResult, DetailedTask, Task, TaskPayload, TaskStatus};

use super::server::Server;
use crate::model::{Id, Result, Status};

const POLL_MS: u64 = 5000;

pub(super) async fn create(server: &Server, id: &Id) -> Result<CallToolResponse> {
    let message = format!("Running. To sleep until it ends: {}", server.wait_command(id).await?);
    Ok(CallToolResponse::Task(CreateTaskResult::new(task(server, id).await?.with_status_message(message))))
}

pub(super) async fn get(server: &Server, id: &str) -> Result<DetailedTask> {
    server.revive(id).await?;
    let is_pending = server.orchestrator.is_pending(id).await?;
    let work = server.orchestrator.work(id).await?;
    let payload = match work.status() {
        _ if is_pending => TaskPayload::Working,
        Status::Cancelled => TaskPayload::Cancelled,
        // To MCP, work that failed is a call that completed with an error.
        _ => {
            let result = serde_json::json!(server.verdict(&work).await?.into_result());
            TaskPayload::Completed { result: result.as_object().cloned().unwrap_or_default() }
        }
    };
    Ok(DetailedTask::new(task(server, work.id()).await?.with_status_message(work.status().as_str()), payload))
}

async fn task(server: &Server, id: &Id) -> Result<Task> {
    let origin = server.orchestrator.origin(id).await?;
    let time = |ms| humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(ms)).to_string();
    Ok(Task::new(id.as_str(), TaskStatus::Working, time(origin.created_ms), time(origin.updated_ms))
        .with_poll_interval_ms(POLL_MS))
}
