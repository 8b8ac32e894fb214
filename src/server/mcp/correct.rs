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
use crate::server::{Correction, Submission};

pub fn tool() -> Tool {
    Tool::new("correct_plan", Hints::DISPATCHES, correct_plan, outcome(json!({})))
}

/// Correct a plan that has ended, on its own branch. retry runs a task again, even a landed one, or for a plan's id all
/// that failed. reject takes a task and its dependants off. settle says that a task is done or not needed. rebase moves
/// the plan to a newer base. It returns as dispatch_task does.
#[derive(Deserialize, JsonSchema)]
struct CorrectPlan {
    /// What to do.
    action: Action,
    id: WorkId,
    /// A hint for retry, a reason for reject, or a revision for rebase.
    #[schemars(length(min = 1, max = 16_000))]
    text: Option<String>,
    /// Retry from a clean start.
    #[serde(default)]
    fresh: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Retry,
    Reject,
    Settle,
    Rebase,
}

async fn correct_plan(call: Call, CorrectPlan { action, id: WorkId(id), text, fresh }: CorrectPlan) -> Result<Reply> {
    let correction = match action {
        Action::Retry => Correction::Retry { ids: vec![id], hint: text, fresh },
        _ if fresh => return Err(Failure::new(Code::InvalidInput, "`fresh` goes with retry")),
        Action::Reject => Correction::Reject { id, reason: text },
        Action::Settle => Correction::Settle { id },
        Action::Rebase => Correction::Rebase { id, onto: text },
    };
    call.run(Submission { correction: Some(correction), ..Submission::default() }).await
}
