//! Tasks that come from what a compiler, a linter or a search reports.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::Oid;

/// Where a task's findings come from, and how they are shared out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Sweep {
    /// What finds them.
    pub source: Source,
    /// `dir` makes one task for each folder, and a glob one for each match. The default is one for each file.
    pub group: Option<String>,
}

impl Sweep {
    /// With one task for each file.
    pub fn new(source: Source) -> Self {
        Self { source, group: None }
    }
}

/// What finds the places that a [`Sweep`] works on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// A command whose output names files.
    Command(String),
    /// An ast-grep pattern. The sweep is done when it matches nowhere.
    Pattern {
        /// Code in which `$NAME` stands for a node and `$$$NAME` for a list.
        pattern: String,
        /// The language. Without it, each file's extension decides.
        lang: Option<String>,
    },
}

impl Source {
    pub(crate) fn command(&self) -> Option<&str> {
        if let Self::Command(command) = self { Some(command) } else { None }
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Command(command) => write!(f, "`{command}`"),
            Self::Pattern { pattern, .. } => write!(f, "the search for `{pattern}`"),
        }
    }
}

/// One finding: a file of the repository, perhaps with a line and a message.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Diagnostic {
    pub path: String,
    pub line: Option<usize>,
    pub message: String,
    /// Such a finding says nothing of where its cause lies.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_failed_test: bool,
}

impl Diagnostic {
    pub fn new(path: impl Into<String>, line: Option<usize>, message: impl Into<String>) -> Self {
        Self { path: path.into(), line, message: message.into(), is_failed_test: false }
    }

    /// With only the first line of its message.
    pub fn brief(&self) -> Self {
        Self { message: self.message.lines().next().unwrap_or_default().into(), ..self.clone() }
    }

    /// What stays the same while the code around it is edited.
    pub fn identity(&self) -> (&str, String) {
        let heading = self.message.lines().next().unwrap_or_default();
        (&self.path, heading.replace(|c: char| c.is_ascii_digit(), ""))
    }
}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.path)?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))?;
        if self.message.is_empty() { Ok(()) } else { write!(f, ": {}", self.message) }
    }
}

/// One task's share of a sweep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// The file or folder that stands for `{item}`.
    pub path: String,
    /// From 1.
    pub round: u32,
    pub source: Source,
    /// The commit on which they were found.
    pub base: Oid,
    /// Each has only the first line of its message.
    pub findings: Vec<Diagnostic>,
    /// The command failed when it reported them, so its success ends the sweep whatever else it prints.
    pub was_failure: bool,
}
