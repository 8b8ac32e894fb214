//! How work stands, in the one shape that the library and the command line share.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Code, Evolution, Failure, Id, Notice, Oid, OrFail};

/// How a task stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// The task's id.
    pub id: Id,
    /// The task's name.
    pub name: String,
    /// Only [`Status::Completed`] is success.
    pub status: Status,
    /// The worker's last words, bounded.
    pub summary: String,
    /// Those words as JSON, if the task has an `output_schema` and they fit it.
    #[serde(default)]
    pub output: Option<serde_json::Value>,
    /// The conversation, for a task that has one.
    pub session_id: Option<String>,
    /// The plan that the task belongs to.
    pub plan_id: Option<Id>,
    /// The commit that the work starts from.
    pub base: Option<Oid>,
    /// The work so far, whatever the status. A ref keeps it. Absent if nothing changed.
    pub commit: Option<Oid>,
    /// The branch that the work has landed on.
    pub branch: Option<String>,
    /// The paths that differ between `base` and `commit`.
    pub files_changed: Vec<String>,
    /// How many lines it adds. Absent in records of earlier versions.
    #[serde(default)]
    pub lines_added: Option<u64>,
    /// How many lines it removes. Absent in records of earlier versions.
    #[serde(default)]
    pub lines_removed: Option<u64>,
    /// Whether the work is in the user's files.
    pub applied: bool,
    /// The last check that ran on the work.
    pub check: Option<CheckResult>,
    /// What the model calls cost.
    pub usage: Usage,
    /// How often it was tried. Resuming goes on with the same attempt.
    #[serde(default)]
    pub attempts: u32,
    /// How its commands were confined.
    pub sandbox: SandboxLevel,
    /// The OpenTelemetry trace that holds its spans.
    pub trace_id: String,
    /// Why it did not complete.
    pub error: Option<Failure>,
    /// What the user should know, though it stopped nothing.
    pub warnings: Vec<String>,
    /// The same warnings, each with a code.
    #[serde(default)]
    pub notices: Vec<Notice>,
}

impl Outcome {
    /// The task's `output` as a `T`.
    pub fn output_as<T: serde::de::DeserializeOwned>(&self) -> super::Result<T> {
        let absent =
            || Failure::new(Code::BadOutput, format!("{} has no output: its status is {}", self.id, self.status));
        T::deserialize(self.output.as_ref().ok_or_else(absent)?).or_fail(Code::BadOutput, "the task's output")
    }
}

/// How a plan stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PlanOutcome {
    /// The plan's id.
    pub id: Id,
    /// The name that it was given.
    #[serde(default)]
    pub name: Option<String>,
    /// [`Status::Completed`] when the tip passes, and every task is completed or was left out by a rejection.
    /// A plan that landed in part is [`Status::Failed`].
    pub status: Status,
    /// The commit that the plan starts from.
    pub base: Oid,
    /// The branch's tip. Absent if nothing has landed.
    pub commit: Option<Oid>,
    /// The branch that the work lands on. Absent until it exists.
    pub branch: Option<String>,
    /// Whether the work is in the user's files.
    pub applied: bool,
    /// The check of the branch's tip.
    pub check: Option<CheckResult>,
    /// The latest run of its goal, if it has one.
    #[serde(default)]
    pub goal: Option<CheckResult>,
    /// The tasks, in the plan's order.
    pub tasks: Vec<Outcome>,
    /// Tasks that an edit or a rebase took out of the plan. They can still be read.
    #[serde(default)]
    pub removed: Vec<Outcome>,
    /// What the model calls of all its tasks cost, the removed ones too.
    #[serde(default)]
    pub usage: Usage,
    /// How its commands were confined.
    pub sandbox: SandboxLevel,
    /// The OpenTelemetry trace that holds its spans.
    pub trace_id: String,
    /// Why it did not complete.
    pub error: Option<Failure>,
    /// What the user should know, though it stopped nothing.
    pub warnings: Vec<String>,
    /// The same warnings, each with a code.
    #[serde(default)]
    pub notices: Vec<Notice>,
    /// Present if the plan is an optimisation.
    #[serde(flatten)]
    pub evolution: Option<Evolution>,
}

/// A task or a plan.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Work {
    /// A task, alone or in a plan.
    Task(Box<Outcome>),
    /// A plan with its tasks.
    Plan(Box<PlanOutcome>),
}

impl Work {
    /// The task's outcome, if this is a task.
    pub fn into_task(self) -> Option<Outcome> {
        if let Self::Task(task) = self { Some(*task) } else { None }
    }

    /// The plan's outcome, if this is a plan.
    pub fn into_plan(self) -> Option<PlanOutcome> {
        if let Self::Plan(plan) = self { Some(*plan) } else { None }
    }

    /// The task itself, or the plan's tasks.
    pub fn tasks(&self) -> &[Outcome] {
        match self {
            Self::Task(task) => std::slice::from_ref(task),
            Self::Plan(plan) => &plan.tasks,
        }
    }

    /// Its id.
    pub fn id(&self) -> &Id {
        match self {
            Self::Task(task) => &task.id,
            Self::Plan(plan) => &plan.id,
        }
    }

    /// Its status.
    pub fn status(&self) -> Status {
        match self {
            Self::Task(task) => task.status,
            Self::Plan(plan) => plan.status,
        }
    }

    /// What its model calls cost.
    pub fn usage(&self) -> Usage {
        match self {
            Self::Task(task) => task.usage,
            Self::Plan(plan) => plan.usage,
        }
    }

    /// Why it did not complete.
    pub fn error(&self) -> Option<&Failure> {
        match self {
            Self::Task(task) => task.error.as_ref(),
            Self::Plan(plan) => plan.error.as_ref(),
        }
    }

    /// The last check of a task, or that of a plan's tip.
    pub fn check(&self) -> Option<&CheckResult> {
        match self {
            Self::Task(task) => task.check.as_ref(),
            Self::Plan(plan) => plan.check.as_ref(),
        }
    }

    /// The commits before and after the work, if anything changed.
    pub fn change(&self) -> Option<(&Oid, &Oid)> {
        match self {
            Self::Task(task) => task.base.as_ref().zip(task.commit.as_ref()),
            Self::Plan(plan) => Some((&plan.base, plan.commit.as_ref()?)),
        }
    }
}

/// How much of one file has changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FileStat {
    /// Its path after the change, unless it is deleted.
    pub path: String,
    /// Its path before the change, if it is renamed.
    pub old_path: Option<String>,
    /// Lines added. Absent for a binary file.
    pub added: Option<u64>,
    /// Lines removed. Absent for a binary file.
    pub removed: Option<u64>,
}

/// Where and when work was done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Origin {
    /// The checkout that it works on.
    pub repository: PathBuf,
    /// When it was dispatched, in milliseconds since 1970.
    pub created_ms: u64,
    /// When anything last happened to it.
    pub updated_ms: u64,
}

/// Recorded work, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Listing {
    /// Every task, those of plans included.
    pub tasks: Vec<Outcome>,
    /// Every plan.
    pub plans: Vec<PlanOutcome>,
    /// Where and when each of them was done.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub origins: BTreeMap<Id, Origin>,
}

/// Where work stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Waiting for other tasks, or for room.
    Queued,
    /// At work, or waiting to land.
    Running,
    /// Done, and any change has landed.
    Completed,
    /// A check failed on the work.
    CheckFailed,
    /// The work doesn't merge.
    Conflict,
    /// It used up its turns, tokens or time.
    BudgetExhausted,
    /// It failed for another reason.
    Failed,
    /// Someone cancelled or rejected it.
    Cancelled,
    /// The process that ran it is gone.
    Interrupted,
    /// It did not run, or did not land, because another task failed.
    Skipped,
}

impl Status {
    /// Whether nothing more will happen by itself.
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }

    /// The status as JSON spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Completed => "completed",
            Self::CheckFailed => "check_failed",
            Self::Conflict => "conflict",
            Self::BudgetExhausted => "budget_exhausted",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Interrupted => "interrupted",
            Self::Skipped => "skipped",
        }
    }

    pub(crate) fn after(code: Code) -> Self {
        match code {
            Code::CheckFailed => Self::CheckFailed,
            Code::Conflict => Self::Conflict,
            Code::BudgetExhausted => Self::BudgetExhausted,
            Code::Cancelled | Code::Rejected => Self::Cancelled,
            Code::Interrupted => Self::Interrupted,
            Code::DependencyFailed => Self::Skipped,
            _ => Self::Failed,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One run of a check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CheckResult {
    /// The command.
    pub command: String,
    /// Whether it exited with 0.
    pub passed: bool,
    /// The git tree that it ran on.
    pub tree: Oid,
    /// A bounded account of its failures.
    pub digest: Option<String>,
    /// Its output.
    pub log: PathBuf,
    /// Whether it could use the project's cached build output. Absent in records of earlier versions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
}

impl CheckResult {
    pub(crate) fn is_warm(&self) -> bool {
        self.build == Some(Build::Warm)
    }
}

/// What a check had besides the files of its tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Build {
    /// Only dependencies, as in a fresh clone.
    Clean,
    /// Also output that was built from other versions of the project's own sources.
    Warm,
}

/// What model calls cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Usage {
    /// Model calls.
    pub turns: u32,
    /// Prompt tokens, the cached ones included.
    pub input_tokens: u64,
    /// Prompt tokens that the engine had in its cache.
    pub cached_tokens: u64,
    /// Generated tokens, reasoning included.
    pub output_tokens: u64,
}

impl Usage {
    /// Tokens in and out.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.turns = self.turns.saturating_add(more.turns);
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}

/// How commands are confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SandboxLevel {
    /// Linux namespaces, through bubblewrap.
    Namespaces,
    /// Landlock and seccomp.
    Landlock,
    /// Not at all, because the user asked for that.
    None,
}

impl fmt::Display for SandboxLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
            Self::None => "none",
        })
    }
}
