//! Turns what the user sees into a commit, without touching their index.

use std::fs::File;
use std::path::Path;

use super::{Repo, update_index};
use crate::files::os_path;
use crate::model::{Code, Failure, Oid, OrFail, Result};

const LABEL: &str = "brant: snapshot of uncommitted files\n\n\
    Not for merging or pushing. `brant land` puts the work on top of this into the working files.";

/// More than this is a home folder or a data set, not a project's new files.
const MAX_UNTRACKED_FILES: usize = 100_000;

#[derive(Clone, Debug)]
pub struct Base {
    pub commit: Oid,
    /// It holds files that the user has not committed.
    pub is_snapshot: bool,
}

impl Repo {
    /// Whether pushing `commit` would publish a snapshot of uncommitted files.
    pub async fn has_snapshot(&self, commit: &Oid) -> Result<bool> {
        let label = format!("--grep={}", LABEL.lines().next().unwrap_or_default());
        let found = self.git().args(["rev-list", "--max-count=1", "--fixed-strings", &label, commit]).text().await?;
        Ok(!found.trim().is_empty())
    }

    /// `revision`, or without one HEAD plus the uncommitted and untracked files.
    pub async fn base(&self, revision: Option<&str>) -> Result<Base> {
        if let Some(revision) = revision {
            let unknown = || {
                Failure::new(Code::NotFound, format!("`{revision}` names no commit"))
                    .hint("Give a branch, tag or commit of this repository.")
            };
            return Ok(Base { commit: self.find_commit(revision).await?.ok_or_else(unknown)?, is_snapshot: false });
        }
        let head = async {
            let Some(head) = self.find_commit("HEAD").await? else { return Ok(None) };
            Ok(Some((self.tree_of(&head).await?, head)))
        };
        match tokio::try_join!(self.working_tree(), head)? {
            (tree, Some((committed, head))) if tree == committed => Ok(Base { commit: head, is_snapshot: false }),
            (tree, head) => Ok(Base {
                commit: self.commit(&tree, head.map(|(_, head)| head).as_ref(), LABEL).await?,
                is_snapshot: true,
            }),
        }
    }

    /// The tree of the working files that aren't ignored.
    pub async fn working_tree(&self) -> Result<Oid> {
        let folder = tempfile::tempdir_in(&self.state).or_fail(Code::Io, self.state.display())?;
        let index = folder.path().join("index");
        if let Ok(mut users) = File::open(self.git_dir.join("index")) {
            // The copy spares hashing every file. Its time tells git which entries it can't trust.
            let mut copy = || {
                let mut ours = File::create(&index)?;
                std::io::copy(&mut users, &mut ours)?;
                ours.set_modified(users.metadata()?.modified()?)
            };
            copy().or_fail(Code::Io, "the index can't be copied")?;
        }
        let git = || self.git().index(&index);
        let list = |which: &[&str]| git().args(["ls-files", "-z", "--deduplicate"]).args(which).paths();
        let (mut paths, untracked) =
            tokio::try_join!(list(&["--modified"]), list(&["--others", "--exclude-standard"]))?;
        // brant's own record of an optimisation is no uncommitted work of the user's.
        paths.extend(untracked.into_iter().filter(|path| !Path::new(path).ends_with(crate::protocols::lineage::PATH)));
        // A repository inside this one is listed as a folder, and is not part of it.
        paths.retain(|path| !path.ends_with('/'));
        if paths.len() > MAX_UNTRACKED_FILES {
            let message =
                format!("{} has {} uncommitted files, and the limit is 100,000", self.root.display(), paths.len());
            return Err(Failure::new(Code::TooLarge, message)
                .hint("Commit or ignore them, or start from a commit with --base."));
        }
        let is_there = |path: &String| {
            let (path, is_link) = (os_path(path), |folder: &Path| self.root.join(folder).is_symlink());
            let is_submodule = self.root.join(&path).join(".git").exists();
            !path.ancestors().skip(1).any(is_link)
                && self.root.join(path).symlink_metadata().is_ok_and(|about| !about.is_dir() || is_submodule)
        };
        let (present, gone): (Vec<_>, Vec<_>) = paths.into_iter().partition(is_there);
        update_index(git, &present, &gone).await?;
        git().args(["write-tree"]).oid().await
    }
}
