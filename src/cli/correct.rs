//! The commands that correct a plan.

use brant::server::{Correction, Submission};
use brant::{BranchState, Code, Result, Status};

use super::args::{Detach, Landing};
use super::context::{Context, Exit};
use super::work::{start, submission};

pub async fn run(context: &Context, correction: Correction, Detach { detach }: Detach) -> Result<Exit> {
    let submission = Submission { correction: Some(correction), ..submission(context, &Landing::default()) };
    Box::pin(start(context, submission, detach)).await
}

/// It has succeeded if the branch is green without the task, although other tasks may have failed before.
pub async fn reject(context: &Context, id: &str, reason: Option<String>, detach: Detach) -> Result<Exit> {
    let id = context.orchestrator().await?.resolve(id).await?;
    let exit = run(context, Correction::Reject { id: id.to_string(), reason }, detach).await?;
    if exit != Exit::Unsuccessful {
        return Ok(exit);
    }
    let orchestrator = context.orchestrator().await?;
    let task = orchestrator.work(&id).await?;
    let is_rejected = task.error().is_some_and(|failure| failure.code == Code::Rejected);
    let plan = orchestrator.work(task.tasks()[0].plan_id.as_ref().unwrap_or(&id)).await?;
    let has_run_through = !matches!(plan.status(), Status::Cancelled | Status::Interrupted);
    let is_rebuilt =
        !matches!(orchestrator.overview(&id).await?.branch_state, BranchState::Outdated | BranchState::Changed);
    let is_green = plan.check().is_none_or(|check| check.passed);
    Ok(if is_rejected && has_run_through && is_rebuilt && is_green { Exit::Success } else { exit })
}
