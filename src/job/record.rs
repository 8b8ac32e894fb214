//! A task's state in the hands of its owner.

use super::context::Job;
use crate::actors::git::{Git, Saved};
use crate::git::{Repo, attempt_ref, task_ref};
use crate::model::{Code, EventKind, Failure, FileStat, Id, NoticeCode, Oid, Result};
use crate::policy::lifecycle::{Progress, Refusal, TaskPhase, TaskState, Transition};
use crate::store::Store;

pub struct Record {
    store: Store,
    state: TaskState,
    /// The owner changes this as it goes, and reports it with each step.
    pub progress: Progress,
}

impl Record {
    pub async fn read(store: &Store, id: &Id) -> Result<Self> {
        let state = store.task(id).await?;
        Ok(Self { store: store.clone(), progress: state.progress().clone(), state })
    }

    /// As of its last step, with the commands that had come by then.
    pub fn state(&self) -> &TaskState {
        &self.state
    }

    pub async fn step(&mut self, transition: Transition) -> Result<()> {
        self.try_step(transition).await?.map_err(Refusal::failure)
    }

    pub async fn try_step(&mut self, transition: Transition) -> Result<Result<(), Refusal>> {
        let stepped = self.store.transition(self.state.version(), transition).await?;
        Ok(stepped.map(|state| self.state = state))
    }

    pub async fn report(&mut self) -> Result<()> {
        self.report_with(None, Vec::new()).await
    }

    /// Records the progress and these events in one write.
    pub async fn report_with(&mut self, conversation: Option<String>, events: Vec<EventKind>) -> Result<()> {
        let report = Transition::Report(Box::new(self.progress.clone()));
        self.state = self
            .store
            .transition_with(self.state.version(), report, conversation, events)
            .await?
            .map_err(Refusal::failure)?;
        Ok(())
    }
}

/// Notes that `commit` holds the work so far.
pub async fn describe_work(repo: &Repo, progress: &mut Progress, commit: Oid) -> Result<()> {
    let files = match &progress.base {
        Some(base) if *base != commit => repo.diff_stat(base, &commit).await?,
        _ => Vec::new(),
    };
    let sum = |lines: fn(&FileStat) -> Option<u64>| files.iter().filter_map(lines).sum();
    progress.lines = Some((sum(|file| file.added), sum(|file| file.removed)));
    progress.files_changed = files.into_iter().flat_map(|file| file.old_path.into_iter().chain([file.path])).collect();
    progress.files_changed.sort_unstable();
    let commit = (!progress.files_changed.is_empty()).then_some(commit);
    if std::mem::replace(&mut progress.commit, commit) != progress.commit {
        progress.check.take_if(|check| check.passed);
    }
    Ok(())
}

/// The latest files of a task that has begun, after rescuing whatever a dead worker left in a worktree.
pub async fn saved_work(git: &Git, id: &Id, progress: &Progress) -> Result<Option<Saved>> {
    let Some(head) = &progress.head else { return Ok(None) };
    match git.recover(id).await? {
        Some(saved) if git.repo.is_ancestor(head, &saved.commit).await? => Ok(Some(saved)),
        // The task was given a new base, and a crash came before its ref followed.
        _ => Ok(Some(Saved { commit: progress.commit.as_ref().unwrap_or(head).clone(), is_salvaged: false })),
    }
}

/// Sets a failed attempt aside and readies the next, if the task has one left and another try could help.
pub async fn try_again(job: &Job, record: &mut Record, failure: &Failure, note: String) -> Result<bool> {
    use Code::*;
    let is_the_models =
        matches!(failure.code, GaveUp | Looping | BadReplies | BudgetExhausted | ContextOverflow | NoChanges);
    let is_the_works = matches!(
        failure.code,
        CheckFailed | Conflict | OutOfScope | FindingsLeft | GuardRefused | ReviewRefused | HookRefused | BadOutput
    );
    let is_futile = record.state.notices().iter().any(|notice| notice.code == NoticeCode::KeptForRetry);
    if !(is_the_models || is_the_works)
        || is_futile
        || job.is_on_runner()
        || !record.progress.has_attempt_left(record.state.task())
    {
        return Ok(false);
    }
    let (id, number) = (record.state.id().clone(), record.progress.earlier_attempts + 1);
    job.git
        .keep(Vec::from_iter(record.progress.commit.clone().map(|commit| (attempt_ref(&id, number), commit))))
        .await?;
    if record.try_step(Transition::TryAgain(failure.clone(), note)).await?.is_err() {
        return Ok(false);
    }
    record.progress = record.state.progress().clone();
    job.git.forget(vec![task_ref(&id)]).await.map(|()| true)
}

/// Ends a task whose worker can't, and keeps its work.
pub async fn abandon_task(job: &Job, id: &Id, failure: Failure) -> Result<()> {
    let mut record = Record::read(job.store(), id).await?;
    match (record.state.phase(), record.progress.change()) {
        (TaskPhase::Completed | TaskPhase::Ended, _) => return Ok(()),
        (TaskPhase::Landing, _) if *id != job.id => return Ok(()),
        (TaskPhase::Landing, Some((base, commit))) if !record.state.has_landed() => {
            let branch = job.request.branch.clone();
            if job.git.repo.branch_tip(&branch).await.ok().flatten().as_ref() == Some(&commit) {
                record.step(Transition::Land { branch, base, commit, check: None, turn: 0 }).await?;
            }
        }
        (TaskPhase::Landing | TaskPhase::HandedIn, _) => {}
        (TaskPhase::Queued | TaskPhase::Working | TaskPhase::Stopping, _) => {
            if failure.code != Code::Interrupted {
                Box::pin(crate::fleet::call_off(&job.services, &mut record.progress.ticket)).await;
            }
            match saved_work(&job.git, id, &record.progress).await {
                Ok(Some(saved)) => describe_work(&job.git.repo, &mut record.progress, saved.commit).await?,
                Ok(None) => {}
                Err(_) => record.progress.has_unsaved_work = true,
            }
            record.report().await?;
        }
    }
    record.step(Transition::End(failure)).await
}
