//! Work that the landing queue has turned away goes back to its task, on the new base.

use super::ledger::Ledger;
use super::round::{Reason, Rejection};
use crate::agent::messages::{
    check_failed, earlier_attempt, returned_by_hook, returned_for_check, returned_for_conflict, returned_for_group,
};
use crate::git::{start_ref, task_ref};
use crate::job::{Executor, Record, check_failure, describe_work, hook_failure, try_again};
use crate::model::{Code, Failure, NoticeCode, Oid, Result};
use crate::policy::lifecycle::{Progress, Refusal, TaskState, Transition};
use crate::protocols::text::{self, some_of};

impl Ledger {
    /// Readies a rejected task for another try on the new base, or ends it and says why.
    pub async fn send_back(&mut self, Rejection { task, onto, reason }: Rejection) -> Result<Result<(), Failure>> {
        let executor = Executor { id: self.id(task).clone(), ..self.executor.clone() };
        let (job, id) = (&executor.job, &executor.id);
        let mut record = Record::read(job.store(), id).await?;
        let mut progress = record.progress.clone();
        let own_errors = if let Reason::GroupCheck(_, own) = &reason { Some(own.clone()) } else { None };
        let mut failure = match reason {
            Reason::Conflict(paths) => conflict_failure(&paths),
            Reason::Hook(reason) => {
                progress.news = Some(returned_by_hook(&reason));
                hook_failure(&reason)
            }
            Reason::Findings { failure, news, left } => {
                progress.tell_findings(record.state().task(), left);
                progress.news = Some(news);
                failure
            }
            Reason::Check(mut check) | Reason::GroupCheck(mut check, _) => {
                check.log = executor.copy_log("check", &check.log).await.unwrap_or(check.log);
                progress.news = Some(match own_errors {
                    Some(own) => returned_for_group(&check, &own),
                    None if progress.base.as_ref() == Some(&onto) => check_failed(&check),
                    None => returned_for_check(&check),
                });
                let is_the_bases = self.red().is_some_and(|red| red.command == check.command);
                let failure = if is_the_bases { self.red_base_failure() } else { check_failure(&check) };
                progress.check = Some(check);
                failure
            }
        };
        let mut has_try = record.state().returns() < job.config().budget.returns + progress.free_returns;
        if record.state().task().is_by_hand() {
            has_try = false;
            failure = back_to_its_author(record.state(), failure, self.plan.branch().unwrap_or(&job.request.branch));
        } else if has_try && record.state().task().needs_model() {
            has_try = rebase(&executor, &mut progress, onto).await?;
            let news: Vec<_> = progress.aside.take().into_iter().chain(progress.news.take()).collect();
            progress.news = Some(news.join("\n\n")).filter(|news| !news.is_empty());
        } else if has_try {
            // A command or a rewrite would only do the same again.
            let base = progress.base.as_ref().unwrap_or(&onto);
            let has_moved =
                failure.code != Code::FindingsLeft && !job.git.repo.changed_paths(base, &onto).await?.is_empty();
            has_try = failure.code == Code::Conflict || has_moved;
            progress.news = None;
            progress.had_changes = true;
            job.git.keep([(start_ref(id), onto)]).await?;
        }
        if !has_try && try_again(job, &mut record, &failure, earlier_attempt(&failure, &progress)).await? {
            return Ok(Ok(()));
        }
        let files = progress.commit.clone().or(progress.head.clone()).filter(|_| has_try);
        let transition = match has_try {
            true => Transition::SendBack(Box::new(progress), failure.clone()),
            false => Transition::Reject(progress.check, failure.clone()),
        };
        match record.try_step(transition).await? {
            Err(Refusal::Stopped(_, why)) => return Ok(Err(why)),
            stepped => stepped.map_err(Refusal::failure)?,
        }
        let Some(files) = files else { return Ok(Err(failure)) };
        job.git.keep([(task_ref(id), files)]).await.map(Ok)
    }
}

/// Moves a model's work onto a new base, and adds its conflicts to the news. Returns whether a model can settle those.
async fn rebase(executor: &Executor, progress: &mut Progress, onto: Oid) -> Result<bool> {
    let git = &executor.job.git;
    let change = progress.change().unwrap_or_else(|| (onto.clone(), onto.clone()));
    let (commit, conflicts) = git.rebase(&executor.id, change, onto.clone()).await?;
    let mut unmarked = Vec::new();
    for path in &conflicts {
        match text::decode(&git.repo.read_file(&commit, path).await?.unwrap_or_default()) {
            None => return Ok(false),
            Some((content, _)) if !content.contains("<<<<<<< ") => unmarked.push(path.clone()),
            Some(_) => {}
        }
    }
    if !unmarked.is_empty() {
        let message =
            format!("one task changed what another deleted or renamed, and the worker chose: {}", some_of(&unmarked));
        executor.warn(NoticeCode::UnmarkedConflict, message).await?;
    }
    if !conflicts.is_empty() {
        let news =
            format!("{}\n\n{}", returned_for_conflict(&conflicts, &unmarked), progress.news.take().unwrap_or_default());
        progress.news = Some(news.trim().to_owned());
    }
    progress.conflicts = conflicts;
    progress.base = Some(onto.clone());
    progress.head = Some(onto);
    describe_work(&git.repo, progress, commit).await?;
    progress.had_changes = progress.commit.is_some();
    Ok(true)
}

fn conflict_failure(paths: &[String]) -> Failure {
    Failure::new(Code::Conflict, format!("the work conflicts with other changes in {}", some_of(paths)))
}

/// Only its author can say how a commit should be fitted in.
fn back_to_its_author(task: &TaskState, failure: Failure, branch: &str) -> Failure {
    let (id, progress) = (task.id(), task.progress());
    let commit = progress.commit.as_ref().map(Oid::short).unwrap_or_default();
    failure.at(format!("your commit \"{}\" can't be put back", progress.summary)).hint(format!(
        "Run `git cherry-pick {commit}` on `{branch}` and mend it, switch away, and run `brant settle {id}`. \
         Or leave it out with `brant reject {id}`."
    ))
}
