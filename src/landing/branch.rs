//! Moves a plan's branch in three steps, so that a crash between any two loses nothing and repeats nothing.

use crate::git::task_ref;
use crate::job::{Job, abandon_task};
use crate::model::{Failure, Result};
use crate::policy::lifecycle::{Landing, PlanState, PlanTransition, Proof, Refusal, TaskState, Version};

/// It is refused if the plan or one of the `judged` tasks has been stopped.
pub async fn land(
    job: &Job,
    plan: &PlanState,
    landing: Landing,
    judged: Vec<Version>,
    proof: Proof,
) -> Result<Result<PlanState, Refusal>> {
    let from = (plan.branch() == Some(&landing.branch)).then(|| plan.branch_tip().clone());
    let begin = PlanTransition::BeginLanding(landing.clone(), judged, proof.clone());
    if let Err(refusal) = job.store().plan_transition(plan.version(), begin).await? {
        return Ok(Err(refusal));
    }
    match job.git.move_branch(landing.branch.clone(), from, proof).await {
        Ok(()) => record(job, plan, &landing).await.map(Ok),
        Err(failure) => settle(job).await.and(Err(failure)),
    }
}

/// Finishes a landing that was cut short, or calls it off if the branch has not moved.
pub async fn settle(job: &Job) -> Result<PlanState> {
    let plan = job.store().plan(&job.id).await?;
    let Some(landing) = plan.landing() else { return Ok(plan) };
    // A correction may move the branch back, to a commit that it holds already.
    match job.git.repo.branch_tip(&landing.branch).await?.filter(|tip| *tip == landing.tip || tip != plan.branch_tip())
    {
        Some(tip) if job.git.repo.is_ancestor(&landing.tip, &tip).await? => record(job, &plan, landing).await,
        _ => job.store().plan_transition(plan.version(), PlanTransition::AbortLanding).await?.map_err(Refusal::failure),
    }
}

async fn record(job: &Job, plan: &PlanState, landing: &Landing) -> Result<PlanState> {
    let landed = landing.tasks.iter().filter(|(_, base, commit)| base != commit).map(|(id, _, commit)| (id, commit));
    let moved = landing.seats.iter().filter(|(_, seat)| seat.parent.is_some()).map(|(id, seat)| (id, &seat.commit));
    job.git.keep(landed.chain(moved).map(|(id, commit)| (task_ref(id), commit.clone())).collect::<Vec<_>>()).await?;
    job.store().plan_transition(plan.version(), PlanTransition::Land).await?.map_err(Refusal::failure)
}

/// Ends a plan that can't go on, and keeps its tasks' work.
pub async fn abandon_plan(job: &Job, failure: Failure) -> Result<()> {
    job.stop_for(failure.clone()).await;
    // If git is at fault, the landing stays for `resume` to settle.
    let _ = settle(job).await;
    let has_begun = |task: &&TaskState| task.progress().head.is_some() || task.progress().ticket.is_some();
    for task in job.store().tasks_of(&job.id).await?.iter().filter(|task| task.is_open()).filter(has_begun) {
        abandon_task(job, task.id(), failure.clone()).await?;
    }
    let plan = job.store().plan(&job.id).await?;
    if plan.is_open() {
        job.store().plan_transition(plan.version(), PlanTransition::End(failure)).await?.map_err(Refusal::failure)?;
    }
    Ok(())
}
