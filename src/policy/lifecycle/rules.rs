//! What the machines of tasks and of plans have in common.

use crate::model::{Code, Failure, Id, Notice, NoticeCode};

/// Names a task or plan as its owner last saw it. The number rises whenever the work changes hands, so a former
/// owner can't change it any more.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub id: Id,
    pub number: u64,
}

/// What anyone may ask of work, whoever owns it.
#[derive(Clone, Debug)]
pub enum Command {
    /// Ends it for this reason. A worker first saves what it has.
    Stop(Failure),
    /// Like `Stop`, unless a worker has begun.
    Withdraw(Failure),
    /// It depends on a task that was rejected. It must not be at work.
    LeaveOut(Failure),
    /// The user has said something, which the journal keeps under this number.
    Steer(i64),
    /// More turns than its budget has.
    Extend(u32),
    Warn(Notice),
    Retract(NoticeCode),
    /// Its work was put into the user's files, or taken out of them.
    SetApplied(bool),
    /// The user has taken its changes back, so its session goes on without them.
    Undo,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// The work has changed hands since the sender saw it.
    Stale,
    /// The task or plan has been stopped, for this reason.
    Stopped(Id, Failure),
    /// The user has said something that the model has not read.
    Unread,
    /// The proof is of another commit, or lacks a check that applies.
    Unproven,
    OutOfOrder,
}

impl Refusal {
    /// For a sender that has no better answer. Unless the work was stopped, its actor starts again from the journal.
    pub fn failure(self) -> Failure {
        match self {
            Self::Stopped(_, failure) => failure,
            fault => Failure::new(Code::Crashed, format!("the journal refused a change of state: {fault:?}")),
        }
    }
}

pub(super) fn require(condition: bool, refusal: Refusal) -> Result<(), Refusal> {
    if condition { Ok(()) } else { Err(refusal) }
}

pub(super) fn add_once(notices: &mut Vec<Notice>, notice: Notice) {
    if !notices.contains(&notice) {
        notices.push(notice);
    }
}
