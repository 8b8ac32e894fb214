//! brant's refs, and the only code that writes any.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::command::Git;
use super::repo::Repo;
use crate::model::{Code, Failure, Id, Oid, Result};
use crate::policy::lifecycle::Proof;

const TASKS: &str = "refs/brant/tasks/";

/// Keeps a task's work, whatever becomes of the task.
pub fn task_ref(id: &Id) -> String {
    format!("{TASKS}{id}")
}

/// Keeps the commit from which a plan or a lone task was dispatched.
pub fn base_ref(job: &Id) -> String {
    format!("refs/brant/bases/{job}")
}

/// Keeps the commit that a task is about to start from, or that a plan is checking.
pub fn start_ref(id: &Id) -> String {
    format!("refs/brant/starts/{id}")
}

/// The last commit that was rescued from the worktree of a dead worker.
pub fn salvage_ref(id: &Id) -> String {
    format!("refs/brant/salvaged/{id}")
}

/// Keeps the work of an earlier attempt. They count from 1.
pub fn attempt_ref(id: &Id, attempt: u32) -> String {
    format!("refs/brant/attempts/{id}-{attempt}")
}

/// Keeps a commit that a plan's branch was at before a correction.
pub fn tip_ref(plan: &Id, tip: &Oid) -> String {
    format!("{}{}", tips_folder(plan), tip.short())
}

pub fn tips_folder(plan: &Id) -> String {
    format!("refs/brant/tips/{plan}/")
}

pub fn refs_of(id: &Id) -> [String; 4] {
    [task_ref(id), base_ref(id), start_ref(id), salvage_ref(id)]
}

/// Only the git actor makes one.
pub struct RefWriter(pub Arc<Repo>);

impl RefWriter {
    pub async fn set(&self, refs: impl IntoIterator<Item = (String, &Oid)>) -> Result<()> {
        // Git refuses a batch that names a ref twice.
        let refs = BTreeMap::from_iter(refs);
        // The log of a task's ref keeps the files of its earlier turns, for a fork.
        let is_logged = refs.keys().any(|name| name.starts_with(TASKS));
        let commands = refs.iter().map(|(name, commit)| format!("update {name} {commit}\n")).collect();
        batch(self.update_ref().args(is_logged.then_some("--create-reflog")), commands).await
    }

    pub async fn delete(&self, names: &[String]) -> Result<()> {
        batch(self.update_ref(), names.iter().map(|name| format!("delete {name}\n")).collect()).await
    }

    /// Moves a branch only if it is still at `from` (absent: doesn't exist) and nobody has it checked out.
    /// It may be there already, if a crash came before that was recorded.
    pub async fn move_branch(&self, branch: &str, from: Option<&Oid>, proof: &Proof) -> Result<()> {
        let name = format!("refs/heads/{branch}");
        let why = if self.0.is_checked_out(branch).await? {
            "is checked out"
        } else {
            // One that the user has deleted is made again.
            let is_there = from.is_some() && self.0.branch_tip(branch).await?.is_some();
            let from = from.filter(|_| is_there);
            let arguments = ["-m", "brant: land", &name, proof.commit(), from.map_or("", Oid::as_str)];
            match self.update_ref().args(arguments).run().await {
                Err(failure) if failure.message.contains("cannot lock ref") => "was changed by someone else",
                moved => return moved,
            }
        };
        if self.0.branch_tip(branch).await?.as_ref() == Some(proof.commit()) {
            return Ok(());
        }
        Err(Failure::new(Code::BranchInUse, format!("the branch `{branch}` {why}")))
    }

    fn update_ref(&self) -> Git {
        self.0.git().unstoppable().args(["update-ref"])
    }
}

async fn batch(update_ref: Git, commands: String) -> Result<()> {
    update_ref.args(["--no-deref", "--stdin"]).input(commands).run().await
}
