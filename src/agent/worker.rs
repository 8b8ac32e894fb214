//! A worker does one task in a workspace of its own, and keeps the work whatever happens.
//!
//! All that it knows is in the journal, so one that starts after a crash goes on where the last stopped.

use std::sync::Arc;

use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::briefing::{Assignment, Briefing, Inheritance, conversation_id};
use super::conversation::Conversation;
use super::messages;
use super::tools::Toolbox;
use super::workspace::{Opening, Workspace};
use crate::actors::ast::Ast;
use crate::actors::git::UNFINISHED;
use crate::actors::sandbox::Shell;
use crate::git::task_ref;
use crate::job::{Executor, Job, Record, check_failure, describe_work, saved_work, try_again};
use crate::landing::apply_task;
use crate::model::{Build, Code, Failure, Id, NoticeCode, Oid, Result, Scope, Task};
use crate::policy::lifecycle::{Refusal, TaskPhase, Transition};
use crate::telemetry::spans;

/// How its actor reaches a worker.
pub struct Signals {
    pub stop: CancellationToken,
    pub news: Notify,
}

pub struct Worker {
    pub executor: Executor,
    pub record: Record,
    pub start: watch::Receiver<Oid>,
    pub signals: Arc<Signals>,
    pub span: Span,
    pub(super) tools: Arc<Toolbox>,
    inheritance: Option<Inheritance>,
    shell: Shell,
    ast: Ast,
    workspace: Option<Workspace>,
}

impl Worker {
    pub fn new(assignment: &Assignment, briefing: Briefing, tools: Arc<Toolbox>, shell: Shell, ast: Ast) -> Self {
        let Assignment { job, id, stop, span, .. } = assignment.clone();
        Self {
            executor: Executor { job, id, cancel: stop.clone() },
            signals: Arc::new(Signals { stop, news: Notify::new() }),
            span,
            record: briefing.record,
            start: briefing.start,
            inheritance: briefing.inheritance,
            tools,
            shell,
            ast,
            workspace: None,
        }
    }

    pub fn job(&self) -> &Arc<Job> {
        &self.executor.job
    }

    pub fn id(&self) -> &Id {
        &self.executor.id
    }

    pub fn task(&self) -> &Task {
        self.record.state().task()
    }

    pub fn is_in_plan(&self) -> bool {
        self.job().id != *self.id()
    }

    /// Whether a landing queue takes its work. An optimisation has none.
    pub(super) fn lands_in_plan(&self) -> bool {
        self.is_in_plan() && self.job().request.evolve.is_none()
    }

    pub fn base(&self) -> Oid {
        self.record.progress.base.clone().unwrap_or_else(|| self.job().request.base.clone())
    }

    pub(super) fn workspace(&mut self) -> Result<&mut Workspace> {
        self.workspace.as_mut().ok_or_else(|| Failure::new(Code::Crashed, "the worker has no workspace"))
    }

    pub(super) fn scope(&self) -> Result<Scope> {
        let task = self.task();
        if task.read_only { Ok(Scope::read_only()) } else { Scope::new(&task.scope, &self.job().request.protect) }
    }

    /// The second time, its own conversation is all that it needs.
    pub(super) async fn inheritance(&mut self) -> Result<Inheritance> {
        if let Some(inheritance) = self.inheritance.take() {
            return Ok(inheritance);
        }
        let id = conversation_id(self.job(), self.record.progress.session_id.as_deref().unwrap_or_default());
        let conversation = Conversation::read(self.job().store(), id, 0).await?;
        Ok(Inheritance { conversation, handoff: None, last_seen: None, was_undone: false })
    }

    /// Opens a workspace on its start, or on the work so far if there is some.
    pub(super) async fn begin(&mut self) -> Result<()> {
        let (head, files) = self.take_up().await?;
        let opening = Opening { head, files, scope: self.scope()?, read_only: self.task().read_only };
        self.workspace =
            Some(Workspace::open(self.executor.clone(), self.shell.clone(), self.ast.clone(), opening).await?);
        Ok(())
    }

    /// Fixes the task's base, and starts the task unless it has been stopped.
    /// Returns its last own commit, and the files on top of that.
    pub async fn take_up(&mut self) -> Result<(Oid, Oid)> {
        let (job, id, start) = (self.job().clone(), self.id().clone(), self.start.borrow().clone());
        let mut progress = self.record.progress.clone();
        let saved = saved_work(&job.git, &id, &progress).await?;
        if std::mem::take(&mut progress.has_unsaved_work) && saved.as_ref().is_some_and(|saved| !saved.is_salvaged) {
            progress.news = Some(messages::WORKTREE_LOST.to_owned());
        }
        let mut files = saved.map_or_else(|| progress.base.insert(start.clone()).clone(), |saved| saved.commit);
        let mut head = progress.head.clone().unwrap_or_else(|| start.clone());
        let is_stale = std::mem::take(&mut progress.is_stale);
        let mut has_moved = false;
        if let Some(old) = progress.base.clone().filter(|old| is_stale && *old != start) {
            // A conflict is left for the landing queue, which can explain it to the model.
            let (rebased, conflicts) = job.git.rebase(&id, (old, files.clone()), start.clone()).await?;
            has_moved = conflicts.is_empty();
            if has_moved {
                head = progress.base.insert(start).clone();
                files = rebased;
            }
        }
        describe_work(&job.git.repo, &mut progress, files.clone()).await?;
        progress.head = Some(head.clone());
        progress.own_trace = spans::traced_as(&self.span);
        self.record.step(Transition::Start(Box::new(progress.clone()))).await?;
        self.record.progress = progress;
        if has_moved {
            job.git.keep([(task_ref(&id), files.clone())]).await?;
        }
        Ok((head, files))
    }

    /// Notes that `commit` holds the work so far.
    pub async fn keep(&mut self, commit: Oid) -> Result<()> {
        describe_work(&self.executor.job.git.repo, &mut self.record.progress, commit).await
    }

    pub fn has_handed_in(&self) -> bool {
        matches!(self.record.state().phase(), TaskPhase::HandedIn | TaskPhase::Landing)
    }

    /// The work has passed its review.
    pub async fn hand_in(&mut self) -> Result<()> {
        self.record.progress.has_unsaved_work = false;
        self.record.report().await?;
        // First, or a crash would leave a claim whose rescue overwrites the task's ref.
        if let Some(mut workspace) = self.workspace.take() {
            workspace.release().await?;
        }
        if !self.lands_in_plan() {
            Box::pin(self.sign()).await?;
        }
        match self.record.try_step(Transition::HandIn).await? {
            Ok(()) | Err(Refusal::Unread) => Ok(()),
            Err(refusal) => Err(refusal.failure()),
        }
    }

    /// For work whose own commits land. A plan makes new ones, and signs those.
    async fn sign(&mut self) -> Result<()> {
        let Some((base, commit)) = self.record.progress.change() else { return Ok(()) };
        let signed = self.job().sign(&base, &commit).await?;
        if signed.is_empty() {
            return Ok(());
        }
        let (commit, progress) = (signed.version_of(&commit), &mut self.record.progress);
        progress.head = progress.head.as_ref().map(|head| signed.version_of(head));
        progress.commit = Some(commit.clone());
        self.job().git.keep([(task_ref(self.id()), commit)]).await?;
        self.record.report().await
    }

    /// A plan lands its tasks, and a coordinator those of its runners.
    pub async fn land_if_alone(mut self) -> Result<()> {
        if self.is_in_plan() || self.job().is_on_runner() {
            return Ok(());
        }
        let ending = self.land().await?;
        self.record.step(ending).await
    }

    /// Returns the transition that ends the task.
    async fn land(&mut self) -> Result<Transition> {
        let job = self.job().clone();
        if let Some((base, commit)) = self.record.progress.change().filter(|_| !self.record.state().has_landed()) {
            let proof = match self.executor.prove(&commit, &Vec::from_iter(&self.task().check), Build::Clean).await? {
                Ok(proof) => proof,
                Err(check) => return Ok(Transition::Reject(Some(check.clone()), check_failure(&check))),
            };
            let check = proof.result_of(self.task().check.as_ref()).cloned();
            self.record.step(Transition::BeginLanding(proof.clone())).await?;
            job.git.move_branch(job.request.branch.clone(), self.record.progress.replaces.clone(), proof).await?;
            self.record
                .step(Transition::Land { branch: job.request.branch.clone(), base, commit, check, turn: 0 })
                .await?;
        }
        if job.request.apply {
            apply_task(job.store(), &job.git, self.record.state().clone()).await?;
        }
        Ok(Transition::Complete)
    }

    /// Returns whether another attempt is to begin.
    pub async fn try_again(&mut self, failure: &Failure) -> Result<bool> {
        let may_go_on = failure.code != Code::Crashed && self.record.progress.has_attempt_left(self.task());
        if !may_go_on || self.save_unfinished().await.is_err() {
            return Ok(false);
        }
        self.workspace = None;
        self.record.report().await?;
        let note = messages::earlier_attempt(failure, &self.record.progress);
        try_again(&self.executor.job, &mut self.record, failure, note).await
    }

    /// An error means that the end could not be recorded, or that a restart may help.
    pub async fn fail(mut self, failure: Failure) -> Result<()> {
        if failure.code == Code::Crashed {
            return Err(failure);
        }
        if let Err(unsaved) = self.save_unfinished().await {
            self.record.progress.has_unsaved_work = true;
            self.executor
                .warn(NoticeCode::UnsavedChanges, format!("the latest changes could not be saved: {unsaved}"))
                .await?;
            if let Ok(Some(commit)) = self.job().git.repo.find_commit(&task_ref(self.id())).await {
                let _ = self.keep(commit).await;
            }
        }
        self.record.report().await?;
        self.record.step(Transition::End(self.job().explain(failure))).await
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
