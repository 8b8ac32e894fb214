//! Evidence that a commit may land.

use crate::model::{CheckResult, Oid};

/// A commit, and checks that all passed on its tree. No branch moves without one.
#[derive(Clone, Debug)]
pub struct Proof {
    commit: Oid,
    checks: Vec<CheckResult>,
}

impl Proof {
    /// Gives back the first check that failed, or that ran on another tree than the commit's.
    pub fn new(commit: Oid, tree: &Oid, checks: Vec<CheckResult>) -> Result<Self, CheckResult> {
        match checks.iter().find(|check| !check.passed || check.tree != *tree) {
            Some(useless) => Err(useless.clone()),
            None => Ok(Self { commit, checks }),
        }
    }

    /// The same checks, for another commit.
    pub fn for_commit(self, commit: Oid, tree: &Oid) -> Result<Self, CheckResult> {
        Self::new(commit, tree, self.checks)
    }

    pub fn commit(&self) -> &Oid {
        &self.commit
    }

    pub fn result_of(&self, command: Option<&String>) -> Option<&CheckResult> {
        self.checks.iter().find(|check| Some(&check.command) == command)
    }

    /// Where there is no check, there is nothing to prove.
    pub fn covers(&self, command: Option<&String>) -> bool {
        command.is_none() || self.result_of(command).is_some()
    }
}
