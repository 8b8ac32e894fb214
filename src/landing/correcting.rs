//! Carries out a plan's intents, before its actor starts.

use std::sync::Arc;

use super::draft::Draft;
use super::following::follow;
use crate::fleet;
use crate::git::{attempt_ref, base_ref, start_ref, task_ref, tip_ref};
use crate::job::{Executor, Job, check_failure, saved_work};
use crate::model::{Build, Code, Failure, Notice, NoticeCode, Oid, Result};
use crate::policy::lifecycle::{Amendment, Command, Intent, PlanState, PlanTransition, Rework, TaskState, Transition};
use crate::protocols::text::some_of;
use crate::store::Request;

/// Replaces `job` whenever its base changes.
pub async fn correct(job: &mut Arc<Job>) -> Result<()> {
    while let Some(intent) = job.store().plan(&job.id).await?.intents().first() {
        let followed = Box::pin(follow(job)).await?;
        take_request(job, followed).await?;
        let corrected = Box::pin(carry_out(job, intent)).await?;
        take_request(job, corrected).await?;
    }
    require_clarity(job).await
}

async fn take_request(job: &mut Arc<Job>, request: Request) -> Result<()> {
    if request.base != job.request.base && !job.git.repo.has_snapshot(&request.base).await? {
        let tip = job.store().plan(&job.id).await?.tip().clone();
        if !job.git.repo.has_snapshot(&tip).await? {
            drop(job.store().command(&job.id, Command::Retract(NoticeCode::SnapshotBase)).await?);
        }
    }
    *job = Arc::new(job.with_request(request));
    Ok(())
}

async fn carry_out(job: &Arc<Job>, intent: &Intent) -> Result<Request> {
    let store = job.store();
    let plan = store.plan(&job.id).await?;
    let rework = Draft::of(job, &plan, intent).await?;
    let mut request = Request { base: rework.base.clone(), ..job.request.clone() };
    if let Intent::Rebase { onto, upstream } = intent {
        require_green(job, onto).await?;
        request.upstream = upstream.clone().or(request.upstream);
    }
    let mut refs = vec![(base_ref(&job.id), rework.base.clone()), (start_ref(&job.id), rework.tip.clone())];
    let earlier = plan.branch_tip();
    if let Some(branch) = plan.branch() {
        refs.push((tip_ref(&job.id, earlier), earlier.clone()));
        if rework.tip != *earlier {
            let text = format!("rebuilding {branch}; its earlier tip is kept on {}", tip_ref(&job.id, earlier));
            store.note(&job.id, text).await?;
        }
    }
    refs.extend(rework.born.iter().filter_map(|task| Some((task_ref(task.id()), task.progress().commit.clone()?))));
    job.git.keep(refs).await?;
    warn_of_dropped_merges(job, &plan, &rework.tip).await?;
    let outdated = set_aside_for(job, &rework).await?;
    store.replan(&job.id, &request, vec![PlanTransition::Correct(Box::new(rework))]).await?;
    job.git.forget(outdated).await.map(|()| request)
}

/// A merge of the upstream is not put back, though the user may have mended things in it.
async fn warn_of_dropped_merges(job: &Job, plan: &PlanState, foundation: &Oid) -> Result<()> {
    let repo = &job.git.repo;
    for commit in repo.history(plan.tip(), &[plan.base(), foundation]).await? {
        let Some(merged) = &commit.merged else { continue };
        if !repo.is_ancestor(merged, foundation).await? {
            continue;
        }
        let paths = repo.edits_in_merge(&commit).await?;
        if !paths.is_empty() {
            let (merge, paths) = (commit.id.short(), some_of(&paths));
            let message = format!(
                "your merge {merge} had changes of its own in {paths}, which the rebuilt branch lacks; \
                 `git show --remerge-diff {merge}` shows them"
            );
            job.warn(Notice::new(NoticeCode::MergeDropped, message)).await?;
        }
    }
    Ok(())
}

async fn require_green(job: &Arc<Job>, onto: &Oid) -> Result<()> {
    let check = job.request.check.as_ref().filter(|_| !job.request.allow_red_base);
    let Err(check) = Executor::of(job).prove(onto, &Vec::from_iter(check), Build::Clean).await? else { return Ok(()) };
    let failure = Failure::new(Code::BaseCheckFailed, check_failure(&check).message);
    let hint = format!(
        "The log is {}. Rebase onto a commit where it passes, or leave the plan where it is with `brant resume {}`.",
        check.log.display(),
        job.id
    );
    Err(failure.at(format!("nothing was moved, since on {} without the plan's work", onto.short())).hint(hint))
}

async fn set_aside_for(job: &Job, rework: &Rework) -> Result<Vec<String>> {
    let mut outdated = Vec::new();
    for (id, steps) in rework.steps.iter().filter(|(id, _)| rework.born.iter().all(|born| born.id() != id)) {
        if steps.iter().any(|step| matches!(step, Transition::Amend(amendment) if amendment.ends_the_attempt())) {
            outdated.extend(set_aside(job, &job.store().task(id).await?, steps).await?);
        }
    }
    Ok(outdated)
}

/// Keeps the work of an attempt that `steps` end. Returns the ref to forget afterwards, if the next starts without it.
pub async fn set_aside(job: &Job, task: &TaskState, steps: &[Transition]) -> Result<Option<String>> {
    let progress = task.progress();
    let mut work = progress.commit.clone();
    if task.may_have_more_work() {
        work = saved_work(&job.git, task.id(), progress).await?.map(|saved| saved.commit).or(work);
    }
    Box::pin(fleet::call_off(&job.services, &mut progress.ticket.clone())).await;
    let kept = work.map(|work| (attempt_ref(task.id(), progress.earlier_attempts + 1), work));
    job.git.keep(Vec::from_iter(kept)).await?;
    let starts_clean = |step: &Transition| {
        matches!(
            step,
            Transition::Amend(
                Amendment::Retry { is_fresh: true, .. } | Amendment::Reword { .. } | Amendment::Settle(_)
            )
        )
    };
    Ok(steps.iter().any(starts_clean).then(|| task_ref(task.id())))
}

/// No model is called while it is in doubt what the branch should hold.
async fn require_clarity(job: &Job) -> Result<()> {
    let tasks = job.store().tasks_of(&job.id).await?;
    let unclear: Vec<_> = tasks.iter().filter(|task| task.has_failed_with(Code::BranchChanged)).collect();
    let Some(first) = unclear.first().and_then(|task| task.error()) else { return Ok(()) };
    let names: Vec<_> = unclear.iter().map(|task| &task.task().name).collect();
    let message =
        format!("you changed the branch, and brant can't tell whether you want the work of {}", some_of(&names));
    Err(Failure::new(Code::BranchChanged, message).hint(&first.hint))
}
