//! What a person needs to know of work before they take it.

use schemars::JsonSchema;
use serde::Serialize;

use super::findings::Diagnostic;
use super::ids::Id;
use super::outcome::Origin;

/// How work stands beside its repository as that is now.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Overview {
    /// The name of the plan that it is, or belongs to.
    pub plan_name: Option<String>,
    /// Where and when it was done.
    pub origin: Origin,
    /// What has become of its branch.
    pub branch_state: BranchState,
    /// What needs the user, the most urgent first.
    pub needs: Vec<Need>,
    /// How far each of its sweeps has come.
    pub sweeps: Vec<SweepReport>,
}

/// What has become of the branch that work lands on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BranchState {
    /// Nothing has landed, or the repository can't be read.
    Absent,
    /// It is as brant left it.
    Intact,
    /// The branch that the work started from has all of it.
    Merged,
    /// The user has moved it, and brant has not checked that.
    Changed,
    /// The user has deleted it.
    Deleted,
    /// It has yet to follow a correction.
    Outdated,
}

/// Something that waits for the user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Need {
    /// What it is about.
    pub kind: NeedKind,
    /// What is the matter.
    pub text: String,
    /// The tasks that it concerns.
    pub tasks: Vec<Id>,
    /// A command that deals with it. `…` stands for the user's own words.
    pub command: Option<String>,
}

/// What a [`Need`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NeedKind {
    /// The branch is not as brant left it.
    Branch,
    /// Tasks failed for one cause, or the plan itself did.
    Failure,
    /// Work landed with a guard's warning, or an edit has not run.
    Warning,
    /// The goal is not met.
    Goal,
    /// The branch that the work started from has moved on.
    Upstream,
}

/// How far a sweep has come.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SweepReport {
    /// Its task's id.
    pub id: Id,
    /// Its task's name.
    pub name: String,
    /// What finds its findings, in words.
    pub source: String,
    /// Its rounds so far.
    pub rounds: Vec<SweepRound>,
    /// How many findings there were when it last looked.
    pub left_count: usize,
    /// The first 200 of those.
    pub left: Vec<Remaining>,
}

/// One round of a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SweepRound {
    /// From 1.
    pub round: u32,
    /// How many tasks it made.
    pub tasks: usize,
    /// How many findings they were given.
    pub findings: usize,
}

/// A finding that is left.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Remaining {
    /// Its file.
    pub path: String,
    /// Its line, if the tool gave one.
    pub line: Option<usize>,
    /// The first line of what the tool said.
    pub message: String,
}

impl Remaining {
    pub(crate) fn of(finding: &Diagnostic) -> Self {
        Self { path: finding.path.clone(), line: finding.line, message: finding.message.clone() }
    }
}
