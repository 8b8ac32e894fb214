//! What the user's corrections ask of a plan, and what they do to its tasks.

use serde::{Deserialize, Serialize};

use crate::model::{Failure, Id, Oid, Task};

/// A correction that has been asked for. It is written down first, so that it outlives a kill.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    /// Only takes in what the user has done to the branch.
    Follow,
    /// That, and tries again what has failed.
    Resume,
    Retry {
        tasks: Vec<Id>,
        hint: Option<String>,
        is_fresh: bool,
    },
    Reject {
        tasks: Vec<Id>,
        reason: Option<String>,
    },
    Settle {
        tasks: Vec<Id>,
    },
    Rebase {
        onto: Oid,
        /// The branch that `onto` was taken from.
        upstream: Option<String>,
    },
}

impl Intent {
    pub fn targets(&self) -> &[Id] {
        match self {
            Self::Retry { tasks, .. } | Self::Reject { tasks, .. } | Self::Settle { tasks } => tasks,
            Self::Follow | Self::Resume | Self::Rebase { .. } => &[],
        }
    }
}

/// A change to a task that no worker has.
#[derive(Clone, Debug)]
pub enum Amendment {
    /// Its branch is rebuilt, so its completed work waits to land again. The text is for its worker, should that be needed.
    TakeOff(Option<String>),
    /// Another attempt, with a new budget. The note is for its worker.
    Retry { hint: Option<String>, is_fresh: bool, note: String },
    /// Its prompt or command was edited, so it begins again.
    Reword { task: Box<Task>, is_in_group: bool, note: String },
    /// The user doesn't want it. If they have kept work that depends on it, that goes on without it.
    Dismiss { why: Failure, frees_dependants: bool },
    /// It counts as completed, with no work of its own. The text says why.
    Settle(String),
    /// Its work is on the branch, in this place.
    Seat(Seat),
    /// Its place in the rebuilding of the branch.
    Line { stretch: u32, turn: u32 },
    /// The user has given its commit this message.
    Word(String),
    /// It leaves the plan.
    Remove,
}

impl Amendment {
    pub fn ends_the_attempt(&self) -> bool {
        matches!(self, Self::Retry { .. } | Self::Reword { .. } | Self::Settle(_) | Self::Remove)
    }
}

/// Where a branch has a task's work, after its commits were rewritten.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Seat {
    pub branch: String,
    pub commit: Oid,
    /// The commit's parent, if the commit holds no other task's work.
    pub parent: Option<Oid>,
    /// Its place among the landed tasks, if that may have changed.
    pub turn: Option<u32>,
}
