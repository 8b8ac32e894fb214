//! What the journal keeps of jobs and sessions.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::format::{read_evolve, read_tasks};
use crate::model::{Evolve, Guards, Id, Oid, Task};

/// A plan or a lone task: what one process holds and runs.
#[derive(Clone, Debug)]
pub struct JobRecord {
    pub id: Id,
    /// Where its checkout was last seen.
    pub repo: PathBuf,
    pub request: Request,
}

/// What the caller asked of a job as a whole.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Request {
    #[serde(default)]
    pub name: Option<String>,
    /// The plan's check. A lone task's is its own.
    pub check: Option<String>,
    #[serde(default)]
    pub goal: Option<String>,
    #[serde(default)]
    pub guards: Option<Guards>,
    pub branch: String,
    pub protect: Vec<String>,
    pub allow_red_base: bool,
    /// Present if the plan is an optimisation, which makes its own tasks.
    #[serde(default, deserialize_with = "read_evolve")]
    pub evolve: Option<Evolve>,
    pub apply: bool,
    /// What the user saw, or the revision that they named.
    pub base: Oid,
    /// The branch or remote branch that the base was taken from, by its full name.
    #[serde(default)]
    pub upstream: Option<String>,
    /// The plan's tasks that are repeated for a glob, which may match other files on a new base.
    #[serde(default, deserialize_with = "read_tasks")]
    pub templates: Vec<Task>,
    /// The caller chose the base, so a session's earlier work doesn't.
    pub has_fixed_base: bool,
    /// Where in the checkout the caller stood.
    pub subfolder: String,
    /// The `traceparent` of its first run, to which later ones link.
    pub first_span: Option<String>,
    /// More words for its workers' system message.
    #[serde(default)]
    pub instructions: Option<String>,
    #[serde(default)]
    pub tenant: Option<String>,
    /// The embedding program's hooks that it began under.
    #[serde(default)]
    pub hooks: Vec<String>,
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
    /// What the user said to the tasks of those stages, oldest first.
    #[serde(default)]
    pub steering: Vec<String>,
}

impl Session {
    pub fn new(name: &str) -> Self {
        Self {
            current: name.to_owned(),
            stage: 1,
            tasks: Vec::new(),
            handoff: None,
            last_writer: None,
            steering: Vec::new(),
        }
    }
}
