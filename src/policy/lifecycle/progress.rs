//! The part of a task's state that its worker keeps up. Nothing here can start, land or end a task.

use serde::{Deserialize, Serialize};

use crate::model::{CheckResult, Diagnostic, Id, Oid, SandboxLevel, Task, ToolCall, Usage};

const MOST_FREE_RETURNS: u32 = 8;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Progress {
    /// The stage of its session in which it speaks.
    pub session_id: Option<String>,
    pub summary: String,
    pub output: Option<serde_json::Value>,
    pub base: Option<Oid>,
    /// The worker's last own commit, or its base. Absent until it has started.
    pub head: Option<Oid>,
    /// The work so far. Absent if nothing changed.
    pub commit: Option<Oid>,
    pub files_changed: Vec<String>,
    /// The lines that `commit` adds and removes. Absent in records of earlier versions.
    pub lines: Option<(u64, u64)>,
    /// The worker's first answer that came with changes. Later ones tell only of repairs.
    pub description: Option<String>,
    pub check: Option<CheckResult>,
    pub usage: Usage,
    pub sandbox: Option<SandboxLevel>,
    /// The conversation that has been told of this task.
    pub conversation: Option<String>,
    /// What the model must be told before it goes on.
    pub news: Option<String>,
    /// The earlier task of its session whose work it stands on, and which the user didn't have.
    pub follows: Option<Id>,
    /// For a fork that stands on other work of a plan, that plan's task which it came from.
    pub forked_from: Option<Id>,
    /// The task of its session that came before it, less those that were undone.
    pub predecessor: Option<Id>,
    /// Files that were given to the worker with conflict markers.
    pub conflicts: Vec<String>,
    /// What it had used when its budget was last renewed.
    pub spent_before: Usage,
    pub repairs: u32,
    pub scope_repairs: u32,
    pub nudges: u32,
    /// How often it was told that its work weakens the check, and how often its reviewer returned it.
    pub cautions: u32,
    pub reviews: u32,
    /// The tree that its reviewer has approved.
    pub approved: Option<Oid>,
    /// How many attempts came before this one, in all and when its budget was last renewed.
    pub earlier_attempts: u32,
    pub attempts_before: u32,
    /// Its conversation must begin again, for a new attempt.
    pub starts_afresh: bool,
    /// It lands together with other tasks, so its tree may be red through no fault of its own.
    pub is_in_group: bool,
    /// The diffs of its pilots.
    pub examples: Option<String>,
    /// For a sweep, the rounds since its budget was last renewed.
    pub rounds: u32,
    /// For a sweep, how many findings its latest survey had, and the first of them.
    pub left_count: usize,
    pub left: Vec<Diagnostic>,
    /// For a sweep's item, the findings that it was last sent back for, and how often all of them were new.
    pub findings_told: Vec<Diagnostic>,
    pub free_returns: u32,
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
    /// What the user said when they had it tried again.
    pub hints: Vec<String>,
    /// Its place among its plan's landings, from 1. It is 0 if it has never landed, or an earlier version landed it.
    pub turn: u32,
    /// While its branch is rebuilt, it waits for all tasks of earlier stretches. They count from 1.
    pub stretch: u32,
    /// Its `commit` has been on the branch, and lands again with the same message and author.
    pub is_replayed: bool,
    /// The files that it wrote and git ignores, which its model has been told of.
    pub ignored: Vec<String>,
    /// The message that the user gave its commit, which any later one has too.
    pub wording: Option<String>,
    /// Why the branch was rebuilt, for its worker if the work no longer fits.
    pub aside: Option<String>,
    /// The commit that holds its work together with other items'.
    pub squashed_into: Option<Oid>,
    /// For a lone task that is tried again, where its branch was left.
    pub replaces: Option<Oid>,
    /// On a runner, the files as they were after the last tool call.
    pub saved: Option<Oid>,
    /// How many replies its log has, which is the number of its latest turn.
    pub replies: u32,
    /// For a fork, the calls that must still run again to make its files.
    pub replay: Vec<ToolCall>,
    /// The trace in which it last started. A task of a large plan has one to itself.
    pub own_trace: Option<String>,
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

    /// A compiler shows some errors only once others are gone, so a return costs nothing if none of `left` was known.
    pub fn tell_findings(&mut self, task: &Task, left: Vec<Diagnostic>) {
        let first = task.item().filter(|_| self.findings_told.is_empty());
        let known = first.map_or(&self.findings_told, |item| &item.findings);
        let is_all_new = !left.iter().any(|finding| known.contains(finding));
        self.free_returns += u32::from(is_all_new && self.free_returns < MOST_FREE_RETURNS);
        self.findings_told = left;
    }

    /// A new budget, and new tries.
    pub(super) fn renew(&mut self) {
        self.spent_before = self.usage;
        self.active_ms = 0;
        self.repairs = 0;
        self.scope_repairs = 0;
        self.nudges = 0;
        self.cautions = 0;
        self.reviews = 0;
        self.rounds = 0;
        self.free_returns = 0;
    }

    /// Whether `task` has an attempt left after this one.
    pub fn has_attempt_left(&self, task: &Task) -> bool {
        task.needs_model() && self.earlier_attempts - self.attempts_before + 1 < task.attempts.unwrap_or(1)
    }

    /// The engine for this attempt, unless it is the usual one. `last` is the user's for last attempts.
    pub fn engine<'a>(&self, task: &'a Task, last: Option<&'a String>) -> Option<&'a String> {
        let is_last = self.earlier_attempts > self.attempts_before && !self.has_attempt_left(task);
        task.last_engine.as_ref().or(last).filter(|_| is_last).or(task.engine.as_ref())
    }

    /// Another attempt that goes on from the work so far.
    pub(super) fn go_over(&mut self, note: String) {
        self.renew();
        self.earlier_attempts += 1;
        self.news = Some(self.news.take().into_iter().fold(note, |note, unread| format!("{unread}\n\n{note}")));
        self.description = None;
        self.approved = None;
    }

    /// Forgets the work so far. `note` says what failed.
    pub(super) fn start_over(&mut self, note: String) {
        self.renew();
        self.earlier_attempts += 1;
        self.starts_afresh = true;
        self.news = Some(note);
        self.base = None;
        self.head = None;
        self.commit = None;
        self.check = None;
        self.saved = None;
        self.replay.clear();
        self.description = None;
        self.files_changed.clear();
        self.conflicts.clear();
        self.ignored.clear();
        self.findings_told.clear();
        self.had_changes = false;
        self.has_unsaved_work = false;
    }
}
