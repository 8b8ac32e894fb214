//! The part of a task's state that its worker keeps up. Nothing here can start, land or end a task.

use serde::{Deserialize, Serialize};

use crate::model::{CheckResult, Id, Oid, SandboxLevel, Usage};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Progress {
    /// The stage of its session in which it speaks.
    pub session_id: Option<String>,
    pub summary: String,
    pub base: Option<Oid>,
    /// The worker's last own commit, or its base. Absent until it has started.
    pub head: Option<Oid>,
    /// The work so far. Absent if nothing changed.
    pub commit: Option<Oid>,
    pub files_changed: Vec<String>,
    pub check: Option<CheckResult>,
    pub usage: Usage,
    pub sandbox: Option<SandboxLevel>,
    /// The conversation that has been told of this task.
    pub conversation: Option<String>,
    /// What the model must be told before it goes on.
    pub news: Option<String>,
    /// The earlier task of its session whose work it stands on, and which the user didn't have.
    pub follows: Option<Id>,
    /// The task of its session that came before it, less those that were undone.
    pub predecessor: Option<Id>,
    /// Files that were given to the worker with conflict markers.
    pub conflicts: Vec<String>,
    /// What it had used when its budget was last renewed.
    pub spent_before: Usage,
    pub repairs: u32,
    pub scope_repairs: u32,
    pub nudges: u32,
    /// Time at work, without waiting.
    pub active_ms: u64,
    /// The number of the last steering text that it was given.
    pub steered: i64,
    /// It had changes when it was asked to mend them, so ending with none is no success.
    pub had_changes: bool,
    /// Its worktree may hold changes that its ref lacks.
    pub has_unsaved_work: bool,
    /// It failed and was resumed, and should move to the plan's branch as that is now.
    pub is_stale: bool,
    /// The runner that last had the task.
    pub runner: Option<String>,
    /// Its latest offer to the runners, until that has ended.
    #[serde(rename = "attempt")]
    pub ticket: Option<Ticket>,
    /// On a runner, the files as they were after the last tool call.
    pub saved: Option<Oid>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Ticket {
    #[serde(rename = "ticket")]
    pub id: Id,
    /// The last of the runner's messages that has been recorded.
    pub cursor: u64,
    /// The plan has been edited since, so the runner's review no longer counts.
    pub is_outdated: bool,
}

impl Progress {
    /// The commits before and after the work, if anything changed.
    pub fn change(&self) -> Option<(Oid, Oid)> {
        self.base.clone().zip(self.commit.clone())
    }

    /// A new budget, and new tries.
    pub(super) fn renew(&mut self) {
        self.spent_before = self.usage;
        self.active_ms = 0;
        self.repairs = 0;
        self.scope_repairs = 0;
        self.nudges = 0;
    }
}
