//! What the user's corrections do to a task. Its usage, its events and its count of attempts only ever grow.

use super::{TaskPhase, TaskState};
use crate::model::{Code, EventKind, Failure, Notice, NoticeCode, Task, random_hex};
use crate::policy::lifecycle::correction::{Amendment, Seat};
use crate::policy::lifecycle::rules::{Refusal, add_once};

impl TaskState {
    pub(super) fn amend(&mut self, amendment: Amendment) -> Result<Option<EventKind>, Refusal> {
        use TaskPhase::*;
        let note = |text: String| Some(EventKind::Note { text });
        Ok(match (self.phase, amendment) {
            (Landing, _) => return Err(Refusal::OutOfOrder),
            (Completed, Amendment::TakeOff(aside)) => {
                self.take_off(aside);
                None
            }
            (_, Amendment::Seat(seat)) => self.seat(seat),
            (_, Amendment::Word(message)) => {
                self.progress.wording = Some(message);
                None
            }
            (_, Amendment::Remove) => self.remove(),
            (Completed, _) | (_, Amendment::TakeOff(_)) => return Err(Refusal::OutOfOrder),
            (_, Amendment::Retry { hint, is_fresh, note: news }) => {
                let text = hint.as_ref().map_or("trying again".to_owned(), |hint| format!("trying again: {hint}"));
                self.progress.hints.extend(hint);
                self.retry(is_fresh, news);
                note(text)
            }
            (_, Amendment::Reword { task, is_in_group, note: news }) => {
                self.reword(*task, news);
                self.progress.is_in_group = is_in_group;
                note("the task was edited, and begins again".to_owned())
            }
            (_, Amendment::Dismiss { why, frees_dependants }) => {
                self.is_left_out = true;
                self.frees_dependants = frees_dependants;
                self.warn_if_applied();
                Some(self.finish(Some(why)))
            }
            (_, Amendment::Settle(why)) => {
                if self.progress.base.is_some() {
                    self.progress.start_over(String::new());
                }
                self.forget_verdict();
                self.is_settled = true;
                add_once(&mut self.notices, Notice::new(NoticeCode::Settled, why));
                Some(self.finish(None))
            }
            (_, Amendment::Line { stretch, turn }) => {
                self.progress.stretch = stretch;
                self.progress.turn = turn;
                None
            }
        })
    }

    fn take_off(&mut self, aside: Option<String>) {
        let progress = &mut self.progress;
        if self.plan_id.is_some() {
            // Landing has made one commit of the worker's own.
            progress.head.clone_from(&progress.base);
        } else if self.branch.is_some() {
            progress.replaces.clone_from(&progress.commit);
        }
        progress.is_replayed = progress.commit.is_some();
        progress.aside = aside;
        progress.renew();
        self.branch = None;
        self.is_settled = false;
        self.returns = 0;
        self.handed_in = true;
        self.hand_over(TaskPhase::HandedIn);
    }

    fn seat(&mut self, Seat { branch, commit, parent, turn }: Seat) -> Option<EventKind> {
        let progress = &mut self.progress;
        progress.turn = turn.unwrap_or(progress.turn);
        progress.squashed_into = parent.is_none().then(|| commit.clone());
        if parent.is_some() {
            progress.base = parent;
            progress.commit = Some(commit);
        }
        self.branch = Some(branch);
        self.handed_in = true;
        self.is_left_out = false;
        self.frees_dependants = false;
        (self.phase != TaskPhase::Completed).then(|| self.finish(None))
    }

    fn remove(&mut self) -> Option<EventKind> {
        self.is_removed = true;
        let why = Failure::new(Code::Rejected, "it was removed from the plan").hint("Put it back in the plan's file.");
        self.is_open().then(|| self.finish(Some(why)))
    }

    fn retry(&mut self, is_fresh: bool, note: String) {
        let progress = &mut self.progress;
        let had_changes = progress.commit.is_some();
        if progress.base.is_none() {
            progress.renew();
        } else if is_fresh || !self.task.has_worker() {
            progress.start_over(note);
        } else {
            progress.go_over(note);
            progress.is_stale = self.plan_id.is_some();
        }
        // A command that finds nothing left to change has not failed. A lone task's branch would keep the earlier work.
        progress.had_changes = (had_changes && !self.task.needs_model()) || progress.replaces.is_some();
        progress.attempts_before = progress.earlier_attempts;
        self.forget_verdict();
        self.hand_over(TaskPhase::Queued);
    }

    fn reword(&mut self, task: Task, note: String) {
        let generated = self.session.take().filter(|_| self.task.session.is_none());
        let session = task.session.clone().or(generated).unwrap_or_else(|| format!("s-{}", random_hex(12)));
        self.session = task.needs_model().then_some(session);
        self.progress.session_id.clone_from(&self.session);
        self.task = task;
        self.retry(true, note);
        // Other tasks of a named session still need its conversation.
        self.progress.starts_afresh &= self.task.session.is_none();
        self.progress.conversation = None;
        self.progress.had_changes = false;
        self.progress.hints.clear();
        self.progress.wording = None;
    }

    fn forget_verdict(&mut self) {
        self.warn_if_applied();
        self.notices.retain(|notice| !notice.code.ends_with_the_attempt());
        self.progress.is_replayed = false;
        self.progress.ticket = None;
        self.error = None;
        self.is_left_out = false;
        self.frees_dependants = false;
        self.handed_in = false;
        self.returns = 0;
        self.extra_turns = 0;
    }

    fn warn_if_applied(&mut self) {
        if std::mem::take(&mut self.applied) {
            let message = "its earlier work was put into your files, and brant has not taken it out of them";
            add_once(&mut self.notices, Notice::new(NoticeCode::StillApplied, message));
        }
    }
}
