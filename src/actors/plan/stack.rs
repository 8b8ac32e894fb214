//! Puts tasks' work on top of a commit, as one new commit for each task.

use crate::actors::git::Git;
use crate::model::{CheckResult, Code, Failure, Oid, Result};
use crate::protocols::text::some_of;

/// A task's finished work.
#[derive(Clone, Debug)]
pub struct Change {
    pub task: usize,
    pub base: Oid,
    pub commit: Oid,
    pub message: String,
    pub files: Vec<String>,
    /// Its own check.
    pub check: Option<CheckResult>,
    pub has_model: bool,
    /// Another task of its group started from this work.
    pub is_built_on: bool,
}

#[derive(Clone, Debug)]
pub struct Stacked {
    pub top: Oid,
    /// Each task, with the commit before its work and the one that holds it.
    pub commits: Vec<(usize, Oid, Oid)>,
}

#[derive(Debug)]
pub struct Conflict {
    pub change: Change,
    /// What it would not merge with.
    pub onto: Oid,
    pub paths: Vec<String>,
}

pub fn conflict_failure(paths: &[String]) -> Failure {
    Failure::new(Code::Conflict, format!("the work conflicts with other tasks' in {}", some_of(paths)))
}

pub async fn stack(git: &Git, onto: Oid, changes: Vec<Change>) -> Result<Result<Stacked, Box<Conflict>>> {
    let merged = git.run("merge", async move |repo| {
        let mut stacked = Stacked { top: onto, commits: Vec::new() };
        for change in changes {
            let merge = repo.merge(&change.base, &stacked.top, &change.commit).await?;
            if !merge.conflicts.is_empty() {
                return Ok(Err(Box::new(Conflict { change, onto: stacked.top, paths: merge.conflicts })));
            }
            let commit = repo.commit(&merge.tree, Some(&stacked.top), &change.message).await?;
            stacked.commits.push((change.task, std::mem::replace(&mut stacked.top, commit.clone()), commit));
        }
        Ok(Ok(stacked))
    });
    merged.await
}
