//! A branch's commits, and what has become of a change since it was made.

use super::repo::Repo;
use crate::model::{Oid, Result, Work};
use crate::policy::report::report;
use crate::policy::rework::Commit;

/// How much of a change a tree has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Whole,
    /// The lines are as they were before the change.
    Gone,
    /// They are neither.
    Altered,
}

impl Repo {
    /// The commits along the first parents of `tip` that none of `others` has, oldest first.
    pub async fn history(&self, tip: &Oid, others: &[&Oid]) -> Result<Vec<Commit>> {
        let format = "--format=%H %P%x00%B%x00";
        let listing = self.git().args(["rev-list", "--first-parent", "--reverse", "--no-commit-header", format, tip]);
        let listed = listing.args(others.iter().map(|other| format!("^{other}"))).text().await?;
        let fields: Vec<_> = listed.split('\0').collect();
        let read = |[ids, message]: &[&str; 2]| {
            let mut ids = ids.split_whitespace().map(Oid::new);
            Some(Commit {
                id: ids.next()?,
                parent: ids.next()?,
                merged: ids.next(),
                message: message.trim().to_owned(),
            })
        };
        Ok(fields.as_chunks::<2>().0.iter().filter_map(read).collect())
    }

    /// The latest commit that `commit` shares with any of `others`.
    pub async fn fork_point(&self, commit: &Oid, others: &[Oid]) -> Result<Option<Oid>> {
        if others.is_empty() {
            return Ok(None);
        }
        let (is_found, output) =
            self.git().args(["merge-base", commit]).args(others.iter().map(Oid::as_str)).ask().await?;
        Ok(is_found.then(|| Oid::new(String::from_utf8_lossy(&output).trim())))
    }

    /// How many commits `tip` has that `other` lacks.
    pub async fn count_commits(&self, tip: &Oid, other: &Oid) -> Result<usize> {
        let counted = self.git().args(["rev-list", "--count", tip, &format!("^{other}")]).text().await?;
        Ok(counted.trim().parse().unwrap_or_default())
    }

    /// Whether `tip` has the change from `base` to `commit`.
    pub async fn presence(&self, tip: &Oid, base: &Oid, commit: &Oid) -> Result<Presence> {
        let tree = self.tree_of(tip).await?;
        let applied = self.merge(base, tip, commit).await?;
        if applied.conflicts.is_empty() && applied.tree == tree {
            return Ok(Presence::Whole);
        }
        let undone = self.commit(&Oid::new(format!("{base}^{{tree}}")), Some(commit), "A change, undone").await?;
        let reverted = self.merge(commit, tip, &undone).await?;
        Ok(if reverted.conflicts.is_empty() && reverted.tree == tree { Presence::Gone } else { Presence::Altered })
    }

    /// Whether `copy` makes the change of `original`, and no other.
    pub async fn is_copy(&self, copy: &Commit, original: &Oid) -> Result<bool> {
        let Some(parent) = self.find_commit(&format!("{original}^")).await? else { return Ok(false) };
        Ok(self.merge(&parent, &copy.parent, original).await?.tree == self.tree_of(&copy.id).await?)
    }

    /// The paths in which a merge differs from the one that git would have made alone.
    pub async fn edits_in_merge(&self, merge: &Commit) -> Result<Vec<String>> {
        let Some(merged) = &merge.merged else { return Ok(Vec::new()) };
        let Some(base) = self.fork_point(&merge.parent, std::slice::from_ref(merged)).await? else {
            return Ok(Vec::new());
        };
        self.changed_paths(&self.merge(&base, &merge.parent, merged).await?.tree, &merge.id).await
    }

    /// The description of a pull request for the work.
    pub async fn report(&self, work: &Work) -> Result<String> {
        let Some((base, tip)) = work.change() else { return Ok(report(work, &[], &[])) };
        Ok(report(work, &self.history(tip, &[base]).await?, &self.diff_stat(base, tip).await?))
    }

    /// The refs whose names begin with `folder`.
    pub async fn refs_in(&self, folder: &str) -> Result<Vec<String>> {
        let listed = self.git().args(["for-each-ref", "--format=%(refname)", folder]).text().await?;
        Ok(listed.lines().map(str::to_owned).collect())
    }
}
