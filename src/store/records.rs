//! What the journal keeps beside outcomes and events: enough to go on after a crash.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::json;
use crate::model::{CheckResult, Evolve, Id, Oid, Outcome, PlanOutcome, Status, Task, Usage};

/// A plan or a lone task: what one process holds and runs.
#[derive(Clone, Debug)]
pub struct Job {
    pub id: Id,
    pub repo: PathBuf,
    pub request: Request,
}

/// What the caller asked of a job as a whole.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Request {
    /// The plan's check. A lone task's is its own.
    pub check: Option<String>,
    pub branch: String,
    pub protect: Vec<String>,
    pub allow_red_base: bool,
    /// Present if the plan is an optimisation, which makes its own tasks.
    pub evolve: Option<Evolve>,
    pub apply: bool,
    /// What the user saw, or the revision that they named.
    pub base: Oid,
    /// The caller chose the base, so a session's earlier work doesn't.
    pub has_fixed_base: bool,
    /// Where in the checkout the caller stood.
    pub subfolder: String,
    /// The `traceparent` of its first run, to which later ones link.
    pub first_span: Option<String>,
}

/// A task or plan as it is first recorded.
pub struct NewWork {
    pub(super) id: Id,
    pub(super) name: String,
    pub(super) task: Option<String>,
    pub(super) outcome: String,
}

impl NewWork {
    pub fn task(task: &Task, outcome: &Outcome) -> Self {
        Self { id: outcome.id.clone(), name: outcome.name.clone(), task: Some(json(task)), outcome: json(outcome) }
    }

    pub fn plan(outcome: &PlanOutcome) -> Self {
        Self { id: outcome.id.clone(), name: "plan".to_owned(), task: None, outcome: json(outcome) }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct TaskRecord {
    pub task: Task,
    pub outcome: Outcome,
    pub progress: Progress,
}

impl TaskRecord {
    /// Puts an unfinished task back in line.
    pub fn requeue(&mut self) -> &Self {
        (self.outcome.status, self.outcome.error) = (Status::Queued, None);
        self
    }

    /// Gives a task that has ended a new budget, and new tries.
    pub fn renew(&mut self) {
        let progress = &mut self.progress;
        progress.is_stale = self.outcome.plan_id.is_some();
        (progress.spent_before, progress.active_ms) = (self.outcome.usage, 0);
        (progress.repairs, progress.scope_repairs, progress.nudges, progress.returns) = (0, 0, 0, 0);
    }
}

/// How far a worker has come.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Progress {
    /// The worker's last own commit, or its base. Absent until it has started.
    pub head: Option<Oid>,
    /// The conversation that has been told of this task.
    pub conversation: Option<String>,
    /// What the model must be told before it goes on.
    pub news: Option<String>,
    /// The earlier task of its session whose work it stands on, and which the user didn't have.
    pub follows: Option<Id>,
    /// The task of its session that came before it, less those that were undone.
    pub predecessor: Option<Id>,
    /// The user has taken its changes back, so its session goes on without them.
    pub is_undone: bool,
    /// Files that were given to the worker with conflict markers.
    pub conflicts: Vec<String>,
    /// What it had used when its budget was last renewed.
    pub spent_before: Usage,
    pub repairs: u32,
    pub scope_repairs: u32,
    pub nudges: u32,
    /// How often it was sent back from the landing queue.
    pub returns: u32,
    /// Time at work, without waiting.
    pub active_ms: u64,
    /// The number of the last steering text that it was given.
    pub steered: i64,
    /// Its worktree may hold changes that its ref lacks.
    pub has_unsaved_work: bool,
    /// It failed and was resumed, and should move to the plan's branch as that is now.
    pub is_stale: bool,
    /// The work is done and has passed its own check.
    pub handed_in: bool,
    /// The runner that last had the task.
    pub runner: Option<String>,
    /// Its latest offer to the runners, until that has ended.
    pub attempt: Option<Attempt>,
    /// On a runner, the files as they were after the last tool call.
    pub saved: Option<Oid>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Attempt {
    pub ticket: Id,
    /// The last of the runner's messages that has been recorded.
    pub cursor: u64,
    /// The plan has been edited since, so the runner's review no longer counts.
    pub is_outdated: bool,
}

/// A conversation that lasts over several tasks.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Session {
    /// The id of its current stage, which names its conversation.
    pub current: String,
    pub stage: u32,
    /// The tasks of this stage, oldest first.
    pub tasks: Vec<Id>,
    /// What this stage was told of the ones before it.
    pub handoff: Option<String>,
    /// The last task of those stages that could change files.
    pub last_writer: Option<Id>,
}

/// A move of a plan's branch, written down before it is made so that a crash can't hide it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Landing {
    pub branch: String,
    pub tip: Oid,
    pub check: Option<CheckResult>,
    /// Each task, with the commit before its work and the one that holds it.
    pub tasks: Vec<(Id, Oid, Oid)>,
}
