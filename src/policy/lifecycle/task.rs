//! A task's life.

mod amendments;

use serde::{Deserialize, Serialize};

use super::correction::Amendment;
use super::progress::Progress;
use super::proof::Proof;
use super::rules::{Command, Refusal, Version, add_once, require};
use crate::model::{
    CheckResult, Code, EventKind, Failure, Id, Notice, Oid, Outcome, SandboxLevel, Status, Task, random_hex,
};

const TRY_AGAIN: &str =
    "The task was stopped, and the user has asked you to go on with it. Try another way where you were stuck.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskPhase {
    Queued,
    Working,
    /// It has been stopped, and its worker is saving what it has.
    Stopping,
    /// The work has passed its own review, and waits to land.
    HandedIn,
    /// Its branch is being moved. A stop counts only if that fails.
    Landing,
    Completed,
    /// Without success.
    Ended,
}

#[derive(Clone, Debug)]
pub enum Transition {
    /// A new worker takes it over.
    Assign,
    Start(Box<Progress>),
    Report(Box<Progress>),
    /// The worker has lost its runner, and waits for another.
    Requeue,
    HandIn,
    /// It did not merge or pass, and gets another try.
    SendBack(Box<Progress>, Failure),
    /// What it was built on has changed, so it runs again.
    Redo,
    /// This attempt has failed, and another begins from a clean start. The text is for its worker.
    TryAgain(Failure, String),
    /// Like `SendBack`, with no try left. The check is the one that failed.
    Reject(Option<CheckResult>, Failure),
    BeginLanding(Proof),
    AbortLanding,
    /// The branch holds its work, as `commit` on top of `base`.
    Land {
        branch: String,
        base: Oid,
        commit: Oid,
        check: Option<CheckResult>,
        /// Its place among its plan's landings.
        turn: u32,
    },
    Complete,
    End(Failure),
    /// Puts it back in line. One that had ended gets a new budget.
    Resume {
        sandbox: SandboxLevel,
        trace_id: String,
    },
    /// Its plan or its budget has been edited. It must not be at work.
    Redefine(Box<Task>),
    /// It takes over unfinished work, and with it that work's check.
    InheritCheck(String),
    Amend(Amendment),
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct TaskState {
    /// The journal keeps it in a column of its own.
    #[serde(skip, default = "unread")]
    task: Task,
    id: Id,
    name: String,
    plan_id: Option<Id>,
    /// The name that all stages of its session share.
    session: Option<String>,
    trace_id: String,
    version: u64,
    phase: TaskPhase,
    /// Why it has ended, or is to.
    error: Option<Failure>,
    notices: Vec<Notice>,
    /// Its work has passed review, and need not be paid for again.
    handed_in: bool,
    /// How often it was sent back from the landing queue.
    #[serde(default)]
    returns: u32,
    #[serde(default)]
    last_steer: i64,
    #[serde(default)]
    extra_turns: u32,
    branch: Option<String>,
    applied: bool,
    #[serde(default)]
    is_undone: bool,
    /// It is no part of its plan any more, and is kept to be read.
    #[serde(default)]
    is_removed: bool,
    /// It was rejected, or depends on a task that was. Its plan can complete without it.
    #[serde(default)]
    is_left_out: bool,
    #[serde(default)]
    frees_dependants: bool,
    #[serde(default)]
    is_settled: bool,
    #[serde(flatten)]
    progress: Progress,
}

fn unread() -> Task {
    Task::run("")
}

impl TaskState {
    pub fn new(id: Id, task: Task, plan_id: Option<Id>, sandbox: SandboxLevel, trace_id: &str) -> Self {
        let session =
            task.needs_model().then(|| task.session.clone().unwrap_or_else(|| format!("s-{}", random_hex(12))));
        Self {
            name: task.name.clone(),
            progress: Progress { session_id: session.clone(), sandbox: Some(sandbox), ..Progress::default() },
            task,
            id,
            plan_id,
            session,
            trace_id: trace_id.to_owned(),
            version: 0,
            phase: TaskPhase::Queued,
            error: None,
            notices: Vec::new(),
            handed_in: false,
            returns: 0,
            last_steer: 0,
            extra_turns: 0,
            branch: None,
            applied: false,
            is_undone: false,
            is_removed: false,
            is_left_out: false,
            frees_dependants: false,
            is_settled: false,
        }
    }

    pub fn step(mut self, version: u64, transition: Transition) -> Result<(Self, Vec<EventKind>), Refusal> {
        use TaskPhase::*;
        require(version == self.version, Refusal::Stale)?;
        let mut events = Vec::new();
        match (self.phase, transition) {
            (Queued | Working, Transition::Assign) => self.hand_over(Queued),
            (Queued | Working, Transition::Start(progress)) => {
                events.extend(progress.base.clone().map(|base| EventKind::Started { base }));
                self.progress = *progress;
                self.phase = Working;
            }
            // What a stopped worker has done is kept too.
            (Queued | Working | Stopping, Transition::Report(progress)) => self.progress = *progress,
            (Ended, Transition::Report(progress)) if !self.handed_in => self.progress = *progress,
            (Queued | Working, Transition::Requeue) => self.phase = Queued,
            (Queued | Working, Transition::InheritCheck(command)) => drop(self.task.check.get_or_insert(command)),
            (Working, Transition::HandIn) => {
                require(!self.has_unread_steering(), Refusal::Unread)?;
                events.extend(self.plan_id.is_some().then_some(EventKind::HandedIn));
                self.progress.is_replayed = false;
                self.handed_in = true;
                self.hand_over(HandedIn);
            }
            (HandedIn, Transition::SendBack(progress, why)) => {
                events.push(EventKind::Note { text: format!("sent back: {why}") });
                self.progress = Progress { is_replayed: false, ..*progress };
                self.returns += 1;
                self.handed_in = false;
                self.hand_over(Queued);
            }
            (HandedIn, Transition::Redo) => {
                self.handed_in = false;
                self.hand_over(Queued);
            }
            (Queued | Working | HandedIn, Transition::TryAgain(why, note)) => {
                require(self.progress.has_attempt_left(&self.task), Refusal::OutOfOrder)?;
                self.progress.start_over(note);
                events.push(EventKind::Note {
                    text: format!("attempt {} failed: {why}", self.progress.earlier_attempts),
                });
                self.returns = 0;
                self.handed_in = false;
                self.hand_over(Queued);
            }
            (HandedIn, Transition::Reject(check, why)) => {
                self.progress.check = check.or(self.progress.check);
                events.push(self.finish(Some(why)));
            }
            (HandedIn | Landing, Transition::BeginLanding(proof)) => {
                let is_its_commit = self.plan_id.is_some() || self.progress.commit.as_ref() == Some(proof.commit());
                require(is_its_commit && proof.covers(self.task.check.as_ref()), Refusal::Unproven)?;
                self.hand_over(Landing);
            }
            (Landing, Transition::AbortLanding) => match self.error.clone() {
                Some(stopped) => events.push(self.finish(Some(stopped))),
                None => self.hand_over(HandedIn),
            },
            (Landing, Transition::Land { branch, base, commit, check, turn }) => {
                events.push(EventKind::Landed { branch: branch.clone(), commit: commit.clone() });
                self.branch = Some(branch);
                self.progress.turn = turn;
                self.progress.squashed_into = None;
                // Otherwise the new base has the work already, and its earlier commit still shows what that was.
                if base != commit {
                    self.progress.base = Some(base);
                    self.progress.commit = Some(commit);
                }
                self.progress.check = check.or(self.progress.check);
            }
            (HandedIn | Landing, Transition::Complete) => {
                require(self.progress.commit.is_none() || self.branch.is_some(), Refusal::Unproven)?;
                events.push(self.finish(None));
            }
            (Stopping, Transition::End(_)) => events.push(self.finish(self.error.clone())),
            (Queued | Working | HandedIn, Transition::End(failure)) => events.push(self.finish(Some(failure))),
            // Only its plan knows whether the branch has moved.
            (Landing, Transition::End(failure)) if self.plan_id.is_none() => events.push(self.finish(Some(failure))),
            (Ended, Transition::End(_)) => {}
            (Ended, Transition::Resume { .. }) if self.awaits_the_user() => return Err(Refusal::OutOfOrder),
            (Queued | Working | Stopping | HandedIn | Ended, Transition::Resume { sandbox, trace_id }) => {
                self.resume(sandbox, trace_id)
            }
            (Landing, Transition::Resume { sandbox, trace_id }) if self.plan_id.is_none() => {
                self.resume(sandbox, trace_id)
            }
            (_, Transition::Redefine(task)) => self.redefine(*task),
            (_, Transition::Amend(amendment)) => events.extend(self.amend(amendment)?),
            (Stopping | Ended, _) => return Err(self.stopped()),
            _ => return Err(Refusal::OutOfOrder),
        }
        Ok((self, events))
    }

    pub fn obey(mut self, command: Command) -> Result<(Self, Vec<EventKind>), Refusal> {
        use TaskPhase::*;
        let mut events = Vec::new();
        match (self.phase, command) {
            (Queued, Command::Stop(why) | Command::Withdraw(why)) | (HandedIn, Command::Stop(why)) => {
                // The version stays, so that a worker which was on its way learns the reason.
                let version = self.version;
                events.push(self.finish(Some(why)));
                self.version = version;
            }
            (Working, Command::Stop(why)) => {
                self.phase = Stopping;
                self.error = Some(why);
            }
            (Landing, Command::Stop(why)) => self.error = Some(why),
            (Queued | Working | Stopping | HandedIn | Ended, Command::LeaveOut(why)) if !self.is_left_out => {
                self.is_left_out = true;
                events.push(self.finish(Some(why)));
            }
            (Queued | Working, Command::Steer(number)) if self.task.needs_model() => self.last_steer = number,
            (Queued | Working, Command::Extend(turns)) => self.extra_turns = self.extra_turns.saturating_add(turns),
            (_, Command::Warn(notice)) => add_once(&mut self.notices, notice),
            (_, Command::Retract(code)) => self.notices.retain(|notice| notice.code != code),
            (_, Command::SetApplied(applied)) => self.applied = applied,
            (_, Command::Undo) => {
                self.is_undone = true;
                self.applied = false;
            }
            (
                _,
                Command::Stop(_) | Command::Withdraw(_) | Command::LeaveOut(_) | Command::Steer(_) | Command::Extend(_),
            ) => {
                return Err(Refusal::OutOfOrder);
            }
        }
        Ok((self, events))
    }

    fn hand_over(&mut self, phase: TaskPhase) {
        self.phase = phase;
        self.version += 1;
    }

    fn finish(&mut self, failure: Option<Failure>) -> EventKind {
        self.hand_over(if failure.is_some() { TaskPhase::Ended } else { TaskPhase::Completed });
        self.error = failure;
        EventKind::Finished { status: self.status(), error: self.error.clone() }
    }

    fn resume(&mut self, sandbox: SandboxLevel, trace_id: String) {
        if let Some(failure) = self.error.take() {
            if matches!(failure.code, Code::GaveUp | Code::Looping) {
                self.progress.news = Some(TRY_AGAIN.to_owned());
            }
            self.progress.renew();
            self.progress.attempts_before = self.progress.earlier_attempts;
            self.progress.is_stale = self.plan_id.is_some();
            self.returns = 0;
            self.extra_turns = 0;
        }
        self.notices.retain(|notice| !notice.code.ends_with_the_run());
        self.is_left_out = false;
        self.progress.sandbox = Some(sandbox);
        self.progress.own_trace = None;
        self.trace_id = trace_id;
        // What was put into the user's files by force is about to be outdated.
        self.applied &= self.handed_in;
        self.hand_over(if self.handed_in { TaskPhase::HandedIn } else { TaskPhase::Queued });
    }

    /// Its scope, its check or what is protected may have changed, so unlanded work is reviewed again.
    /// Adding `allow_empty` is how the user accepts work that was undone.
    fn redefine(&mut self, task: Task) {
        self.progress.had_changes &= self.task.allow_empty || !task.allow_empty;
        if task.action != self.task.action {
            self.progress.conversation = None;
        }
        self.task = task;
        if self.phase != TaskPhase::Completed {
            self.handed_in = false;
            self.progress.ticket.iter_mut().for_each(|ticket| ticket.is_outdated = true);
            self.hand_over(if self.phase == TaskPhase::HandedIn { TaskPhase::Queued } else { self.phase });
        }
    }

    fn stopped(&self) -> Refusal {
        Refusal::Stopped(self.id.clone(), self.error.clone().unwrap_or_else(Failure::cancelled))
    }

    /// For the journal, which stores a task apart from its state and knows the names of sessions.
    pub fn with_task(self, task: Task) -> Self {
        Self { task, ..self }
    }

    pub fn in_session(self, session: String) -> Self {
        Self { session: Some(session), ..self }
    }

    /// For a new task that lands together with others, or doesn't.
    pub fn in_group(mut self, is_in_group: bool) -> Self {
        self.progress.is_in_group = is_in_group;
        self
    }

    /// For a new task whose work exists already.
    pub fn with_work(self, progress: Progress) -> Self {
        let progress = Progress { is_replayed: true, sandbox: self.progress.sandbox, ..progress };
        Self { phase: TaskPhase::HandedIn, handed_in: true, progress, ..self }
    }

    /// For a new task that takes up where another was.
    pub fn going_on_from(self, progress: Progress) -> Self {
        let Progress { session_id, sandbox, .. } = self.progress.clone();
        Self { progress: Progress { session_id, sandbox, ..progress }, ..self }
    }

    pub fn outcome(self) -> Outcome {
        let lines = if self.progress.commit.is_some() { self.progress.lines } else { Some((0, 0)) };
        Outcome {
            lines_added: lines.map(|(added, _)| added),
            lines_removed: lines.map(|(_, removed)| removed),
            status: self.status(),
            error: self.error().cloned(),
            attempts: self.progress.earlier_attempts + u32::from(self.progress.base.is_some()),
            warnings: Notice::messages(&self.notices),
            notices: self.notices,
            id: self.id,
            name: self.name,
            plan_id: self.plan_id,
            branch: self.branch,
            applied: self.applied,
            trace_id: self.progress.own_trace.unwrap_or(self.trace_id),
            summary: self.progress.summary,
            output: self.progress.output,
            session_id: self.progress.session_id,
            base: self.progress.base,
            commit: self.progress.commit,
            files_changed: self.progress.files_changed,
            check: self.progress.check,
            usage: self.progress.usage,
            sandbox: self.progress.sandbox.unwrap_or(SandboxLevel::None),
        }
    }

    pub fn status(&self) -> Status {
        match self.phase {
            TaskPhase::Queued => Status::Queued,
            TaskPhase::Working | TaskPhase::HandedIn | TaskPhase::Landing => Status::Running,
            TaskPhase::Completed => Status::Completed,
            TaskPhase::Stopping | TaskPhase::Ended => {
                self.error().map_or(Status::Failed, |why| Status::after(why.code))
            }
        }
    }

    pub fn error(&self) -> Option<&Failure> {
        self.error.as_ref().filter(|_| self.phase != TaskPhase::Landing)
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.phase, TaskPhase::Completed | TaskPhase::Ended)
    }

    /// Whether its ref or a worktree may be ahead of its `commit`.
    pub fn may_have_more_work(&self) -> bool {
        self.progress.head.is_some() && !self.handed_in && (self.is_open() || self.progress.has_unsaved_work)
    }

    pub fn has_unread_steering(&self) -> bool {
        self.last_steer > self.progress.steered
    }

    pub fn version(&self) -> Version {
        Version { id: self.id.clone(), number: self.version }
    }

    pub fn id(&self) -> &Id {
        &self.id
    }

    pub fn task(&self) -> &Task {
        &self.task
    }

    pub fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    pub fn phase(&self) -> TaskPhase {
        self.phase
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    pub fn returns(&self) -> u32 {
        self.returns
    }

    pub fn extra_turns(&self) -> u32 {
        self.extra_turns
    }

    pub fn is_reviewed(&self) -> bool {
        self.handed_in
    }

    pub fn has_landed(&self) -> bool {
        self.branch.is_some()
    }

    pub fn is_applied(&self) -> bool {
        self.applied
    }

    /// Only `retry` or `settle` moves it on.
    pub fn awaits_the_user(&self) -> bool {
        self.is_removed || self.has_failed_with(Code::Rejected) || self.has_failed_with(Code::BranchChanged)
    }

    pub fn has_failed_with(&self, code: Code) -> bool {
        self.error().is_some_and(|failure| failure.code == code)
    }

    /// The commit of its branch that holds its work, or that last did.
    pub fn holder(&self) -> Option<&Oid> {
        self.progress.squashed_into.as_ref().or(self.progress.commit.as_ref())
    }

    /// Of a task whose plan is not running.
    pub fn was_cut_off_in_a_rebuild(&self) -> bool {
        self.progress.stretch > 0 && (self.is_open() || self.has_failed_with(Code::Cancelled))
    }

    pub fn is_left_out(&self) -> bool {
        self.is_left_out
    }

    pub fn frees_dependants(&self) -> bool {
        self.frees_dependants
    }

    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    pub fn is_removed(&self) -> bool {
        self.is_removed
    }

    pub fn is_undone(&self) -> bool {
        self.is_undone
    }
}
