//! The worker: it does one task in a workspace of its own, and keeps the work whatever happens.
//!
//! All that it knows is in the journal, so one that starts after a crash goes on where the last stopped.

mod agent;
mod asking;
mod attempts;
mod conversation;
mod equipment;
mod messages;
mod review;
mod scripted;
mod sessions;

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

pub use messages::{TRY_AGAIN, commit_message, returned_for_check, returned_for_conflict};
#[cfg(feature = "nats")]
pub use sessions::conversation_id;
pub use sessions::family;

use super::JobContext;
use super::apply::apply_task;
use super::ast::Ast;
use super::check::Runner;
use super::sandbox::Shell;
use super::workspace::{Opening, UNFINISHED, Workspace};
use crate::git::task_ref;
use crate::model::{Action, Code, EventKind, Failure, Id, Oid, Result, Scope, Status};
use crate::store::{Step, TaskRecord};
use crate::telemetry::spans;
use crate::worktree::{SALVAGED, recover};

/// A task for a session to run.
#[derive(Clone)]
pub struct Assignment {
    pub job: Arc<JobContext>,
    pub id: Id,
    /// The commit to start from. It is read when the work begins, which may be much later.
    pub start: watch::Receiver<Oid>,
    pub cancel: CancellationToken,
    /// Calls the task off if it has not begun.
    pub withdraw: CancellationToken,
    pub span: Span,
}

impl Assignment {
    fn runner(&self) -> Runner {
        Runner { job: self.job.clone(), id: self.id.clone(), cancel: self.cancel.clone() }
    }

    fn is_in_plan(&self) -> bool {
        self.job.id != self.id
    }
}

pub struct WorkerActor;

/// The one message that a worker gets. It stops when the journal holds the result.
pub struct Work {
    pub assignment: Assignment,
    pub shell: Shell,
    pub ast: Ast,
}

impl Actor for WorkerActor {
    type Msg = Work;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Work>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(&self, myself: ActorRef<Work>, work: Work, (): &mut ()) -> Result<(), ActorProcessingErr> {
        let span = work.assignment.span.clone();
        Box::pin(Worker::run(work)).instrument(span).await?;
        myself.stop(None);
        Ok(())
    }
}

pub struct Worker {
    pub assignment: Assignment,
    pub runner: Runner,
    pub record: TaskRecord,
    shell: Shell,
    ast: Ast,
    workspace: Option<Workspace>,
    /// Keeps the session's other tasks waiting, in any process, until this one's result is recorded.
    session_turn: Option<crate::store::Lock>,
}

impl Worker {
    /// An error means that the result could not be recorded, or that a restart may help.
    async fn run(Work { assignment, shell, ast }: Work) -> Result<()> {
        let mut record = assignment.job.store().task(&assignment.id).await?;
        // The worker of a plan actor that crashed may have written its cancellation late.
        record.outcome.error = None;
        let mut worker =
            Self { runner: assignment.runner(), assignment, record, shell, ast, workspace: None, session_turn: None };
        let result = match worker.record.task.action.clone() {
            _ if worker.record.progress.handed_in => Ok(()),
            _ if worker.job().config().nats.url.is_some() && !worker.job().is_on_runner() => {
                Box::pin(super::fleet::delegate(&mut worker)).await
            }
            Action::Prompt(prompt) => agent::work(&mut worker, &prompt).await,
            Action::Rewrite(rewrite) => worker.rewrite(rewrite).await,
            Action::Run(command) => worker.run_command(&command).await,
        };
        match result {
            Ok(()) => worker.hand_in().await,
            Err(failure) if failure.code == Code::Crashed => Err(failure),
            Err(failure) => worker.fail(failure).await,
        }
    }

    pub fn job(&self) -> &Arc<JobContext> {
        &self.assignment.job
    }

    fn workspace(&mut self) -> Result<&mut Workspace> {
        self.workspace.as_mut().ok_or_else(|| Failure::new(Code::Crashed, "the worker has no workspace"))
    }

    pub fn base(&self) -> Oid {
        self.record.outcome.base.clone().unwrap_or_else(|| self.job().request.base.clone())
    }

    /// Waits for something that the task needs before it can begin.
    pub async fn queue_for<T>(&self, wait: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.assignment.cancel.cancelled() => Err(Failure::cancelled()),
            () = self.assignment.withdraw.cancelled() => Err(Failure::new(Code::DependencyFailed, "the plan was stopped before this task began")),
            result = wait => result,
        }
    }

    /// Opens a workspace on `base`, or on the work so far if there is some.
    async fn begin(&mut self, base: Oid) -> Result<()> {
        let (head, files) = self.settle_on(base).await?;
        self.record.outcome.status = Status::Running;
        let opening = Opening { head, files, scope: self.scope()?, read_only: self.record.task.read_only };
        self.workspace =
            Some(Workspace::open(self.runner.clone(), self.shell.clone(), self.ast.clone(), opening).await?);
        self.job().store().write(Step::task(&self.record).event(&EventKind::Started { base: self.base() })).await
    }

    fn scope(&self) -> Result<Scope> {
        let task = &self.record.task;
        if task.read_only { Ok(Scope::read_only()) } else { Scope::new(&task.scope, &self.job().request.protect) }
    }

    /// Fixes the task's base. Returns its last own commit, and the files on top of that.
    pub async fn settle_on(&mut self, base: Oid) -> Result<(Oid, Oid)> {
        let (job, id) = (self.job().clone(), self.assignment.id.clone());
        let TaskRecord { outcome, progress, .. } = &mut self.record;
        let (mut head, mut files) = match &progress.head {
            Some(head) => (head.clone(), saved_work(&job, &id).await?.unwrap_or_else(|| head.clone())),
            None => (base.clone(), outcome.base.insert(base.clone()).clone()),
        };
        if std::mem::take(&mut progress.has_unsaved_work)
            && job.git.repo.messages(&head, &files).await?.last().is_none_or(|message| message != SALVAGED)
        {
            progress.news = Some(messages::WORKTREE_LOST.to_owned());
        }
        let is_stale = std::mem::take(&mut progress.is_stale);
        if let Some(old) = outcome.base.as_ref().filter(|old| is_stale && **old != base) {
            // A conflict is left for the landing queue, which can explain it to the model.
            let merge = job.git.repo.merge(old, &base, &files).await?;
            if merge.conflicts.is_empty() {
                files = job.git.repo.commit(&merge.tree, Some(&base), UNFINISHED).await?;
                job.git.repo.set_ref(&task_ref(&id), &files).await?;
                head = outcome.base.insert(base).clone();
            }
        }
        progress.head = Some(head.clone());
        Ok((head, files))
    }

    /// Notes that `commit` holds the work so far.
    pub async fn keep(&mut self, commit: Oid) -> Result<()> {
        let job = self.job().clone();
        note_work(&job, &mut self.record, commit).await
    }

    /// The work has passed its own check. A plan lands it; a lone task lands itself.
    async fn hand_in(mut self) -> Result<()> {
        self.record.outcome.status = Status::Running;
        (self.record.progress.handed_in, self.record.progress.has_unsaved_work) = (true, false);
        let step = self
            .assignment
            .is_in_plan()
            .then_some(EventKind::HandedIn)
            .iter()
            .fold(Step::task(&self.record), Step::event);
        self.job().store().write(step).await?;
        match &mut self.workspace {
            Some(workspace) => workspace.release().await?,
            // A crash right after that write left the worktree claimed.
            None => recover(&self.assignment.job.git.repo, &self.assignment.id).await?,
        }
        if self.assignment.is_in_plan() || self.job().is_on_runner() {
            return Ok(());
        }
        let landed = self.land().await;
        let job = self.job().clone();
        finish(&job, &mut self.record, landed.err()).await
    }

    async fn land(&mut self) -> Result<()> {
        let job = self.job().clone();
        if let Some(commit) = self.record.outcome.commit.clone() {
            let (branch, tip) = (job.request.branch.clone(), commit.clone());
            job.git.run("land", async move |repo| repo.make_branch(&branch, &tip).await).await?;
            self.record.outcome.branch = Some(job.request.branch.clone());
            self.runner.record(EventKind::Landed { branch: job.request.branch.clone(), commit }).await?;
        }
        if job.request.apply {
            apply_task(job.store(), &job.git, &mut self.record).await?;
        }
        Ok(())
    }

    async fn fail(mut self, failure: Failure) -> Result<()> {
        if let Err(unsaved) = self.save_unfinished().await {
            self.record.outcome.warn(format!("the latest changes could not be saved: {unsaved}"));
            if let Some(commit) = self.job().git.repo.find_commit(&task_ref(&self.assignment.id)).await.ok().flatten() {
                let _ = self.keep(commit).await;
            }
        }
        let job = self.job().clone();
        finish(&job, &mut self.record, Some(failure)).await
    }

    async fn save_unfinished(&mut self) -> Result<()> {
        let Some(workspace) = &mut self.workspace else { return Ok(()) };
        let saved = if workspace.stop().await? { Some(workspace.save(UNFINISHED).await?) } else { None };
        workspace.release().await?;
        self.record.progress.has_unsaved_work = false;
        match saved {
            Some(commit) => self.keep(commit).await,
            None => Ok(()),
        }
    }
}

/// The task's last saved commit, after rescuing whatever a dead worker left in a worktree.
async fn saved_work(job: &JobContext, id: &Id) -> Result<Option<Oid>> {
    spans::within(spans::git("recover"), recover(&job.git.repo, id)).await?;
    job.git.repo.find_commit(&task_ref(id)).await
}

async fn note_work(job: &JobContext, record: &mut TaskRecord, commit: Oid) -> Result<()> {
    let outcome = &mut record.outcome;
    outcome.files_changed = match &outcome.base {
        Some(base) if *base != commit => job.git.repo.changed_paths(base, &commit).await?,
        _ => Vec::new(),
    };
    outcome.commit = (!outcome.files_changed.is_empty()).then_some(commit);
    Ok(())
}

/// Records the end of a task.
pub async fn finish(job: &JobContext, record: &mut TaskRecord, failure: Option<Failure>) -> Result<()> {
    match failure {
        Some(failure) => record.outcome.fail(failure),
        None => (record.outcome.status, record.outcome.error) = (Status::Completed, None),
    }
    let finished = EventKind::Finished { status: record.outcome.status, error: record.outcome.error.clone() };
    job.store().write(Step::task(record).event(&finished)).await
}

/// Ends a task whose worker can't, and keeps its work.
pub async fn abandon(job: &JobContext, id: &Id, failure: Failure) -> Result<()> {
    let mut record = job.store().task(id).await?;
    if record.outcome.status.is_finished() {
        return Ok(());
    }
    if failure.code != Code::Interrupted {
        Box::pin(super::fleet::call_off(&job.services, &mut record.progress.attempt)).await;
    }
    if record.progress.head.is_some()
        && let Ok(Some(commit)) = saved_work(job, id).await
    {
        note_work(job, &mut record, commit).await?;
    }
    finish(job, &mut record, Some(failure)).await
}
