//! The tool of the `core` toolset that corrects a plan.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::call::Call;
use super::parameters::WorkId;
use super::reply::Reply;
use super::schemas::outcome;
use super::tool::{Hints, Tool};
use crate::model::{Code, Failure, Result};
use crate::server::{Correction, Submission, views};

pub fn tool() -> Tool {
    Tool::new("correct_plan", Hints::DISPATCHES, correct_plan, outcome(json!({})))
}

/// Correct a plan that has ended, on its own branch. retry runs a task again, even a landed one, or for a plan's id all
/// that failed. reject takes a task and its dependants off. settle says that a task is done or not needed. rebase moves
/// the plan to a newer base. fork starts a new task from a `turn` of any task's log. send_trace sends the record of any
/// work to the user's OTLP collector. It returns as dispatch_task does.
#[derive(Deserialize, JsonSchema)]
struct CorrectPlan {
    /// What to do.
    action: Action,
    id: WorkId,
    /// A hint for retry or fork, a reason for reject, or a revision for rebase.
    #[schemars(length(min = 1, max = 16_000))]
    text: Option<String>,
    /// Retry from a clean start.
    #[serde(default)]
    fresh: bool,
    /// The last turn that a fork keeps.
    #[schemars(range(min = 1, max = 1_000_000))]
    turn: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Retry,
    Reject,
    Settle,
    Rebase,
    Fork,
    SendTrace,
}

async fn correct_plan(call: Call, given: CorrectPlan) -> Result<Reply> {
    let CorrectPlan { action, id: WorkId(id), text, fresh, turn } = given;
    let correction = match (action, turn) {
        (Action::Retry, None) => Correction::Retry { ids: vec![id], hint: text, fresh },
        (_, None) | (Action::Fork, _) if fresh => {
            return Err(Failure::new(Code::InvalidInput, "`fresh` goes with retry"));
        }
        (Action::Reject, None) => Correction::Reject { id, reason: text },
        (Action::Settle, None) => Correction::Settle { id },
        (Action::Rebase, None) => Correction::Rebase { id, onto: text },
        (Action::Fork, Some(turn)) => Correction::Fork { id, turn, hint: text },
        (Action::SendTrace, None) => return send_trace(&call, &id).await,
        (Action::Fork, None) | (_, Some(_)) => {
            return Err(Failure::new(Code::InvalidInput, "fork needs `turn`, and no other action takes it"));
        }
    };
    call.run(Submission { correction: Some(correction), ..Submission::default() }).await
}

async fn send_trace(call: &Call, id: &str) -> Result<Reply> {
    let sent = call.configured(None)?.send_trace(&call.orchestrator().resolve(id).await?).await?;
    let work = call.orchestrator().work(&sent.id).await?;
    Ok(Reply::of(call.server.outcome(&work, views::FIRST_PAGE).await?))
}
