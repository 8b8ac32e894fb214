//! Turns what the user sees into a commit, without touching their index.

use std::fs::File;
use std::path::Path;

use super::{Git, Repo, update_index};
use crate::config::REPOSITORY_FILE;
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
    /// Uncommitted files that it lacks, since they can't be read.
    pub unreadable: Vec<String>,
    /// A folder of installed packages that it has, since git doesn't ignore it.
    pub packages: Option<String>,
}

impl Base {
    pub fn committed(commit: Oid) -> Self {
        Self { commit, is_snapshot: false, unreadable: Vec::new(), packages: None }
    }
}

/// A copy of the user's index, which brant may change.
pub struct Index(tempfile::TempDir);

impl Repo {
    /// Whether pushing `commit` would publish a snapshot of uncommitted files.
    pub async fn has_snapshot(&self, commit: &Oid) -> Result<bool> {
        let label = format!("--grep={}", LABEL.lines().next().unwrap_or_default());
        let found = self.git().args(["rev-list", "--max-count=1", "--fixed-strings", &label, commit]).text().await?;
        Ok(!found.trim().is_empty())
    }

    /// What the user had changed and not committed, as a diff. It is empty unless `base` is a snapshot.
    pub async fn uncommitted_in(&self, base: &Oid) -> Result<String> {
        let Some(head) = self.find_commit(&format!("{base}^")).await? else { return Ok(String::new()) };
        if self.messages(&head, base).await? != [LABEL] {
            return Ok(String::new());
        }
        self.git().args(["diff-tree", "-p", "-M", &head, base]).text().await
    }

    /// `revision`, or without one HEAD plus the uncommitted and untracked files.
    pub async fn base(&self, revision: Option<&str>) -> Result<Base> {
        if let Some(revision) = revision {
            let unknown = || {
                Failure::new(Code::NotFound, format!("`{revision}` names no commit"))
                    .hint("Give a branch, tag or commit of this repository.")
            };
            return Ok(Base::committed(self.find_commit(revision).await?.ok_or_else(unknown)?));
        }
        let head = async {
            let Some(head) = self.find_commit("HEAD").await? else { return Ok(None) };
            Ok(Some((self.tree_of(&head).await?, head)))
        };
        let index = self.copy_index()?;
        let ((tree, unreadable), head) = tokio::try_join!(self.scan_readable(&index), head)?;
        let changed = match &head {
            Some((committed, _)) if tree != *committed => self.changed_paths(committed, &tree).await?,
            _ => Vec::new(),
        };
        // The settings that `brant init` has just written are no reason for a branch that can't be merged.
        if let Some((_, head)) = head.as_ref().filter(|_| changed.is_empty() || changed == [REPOSITORY_FILE]) {
            return Ok(Base { unreadable, ..Base::committed(head.clone()) });
        }
        let installed = |path: &String| {
            Some(path.strip_suffix("/pyvenv.cfg").or(path.strip_suffix("/.package-lock.json"))?.to_owned())
        };
        let packages = changed.iter().find_map(installed);
        let commit = self.commit(&tree, head.map(|(_, head)| head).as_ref(), LABEL).await?;
        Ok(Base { commit, is_snapshot: true, unreadable, packages })
    }

    /// The tree of the working files that aren't ignored.
    pub async fn working_tree(&self) -> Result<Oid> {
        self.scan(&self.copy_index()?).await
    }

    /// The copy spares hashing every file.
    pub(super) fn copy_index(&self) -> Result<Index> {
        let folder = tempfile::tempdir_in(&self.state).or_fail(Code::Io, self.state.display())?;
        if let Ok(mut users) = File::open(self.git_dir.join("index")) {
            let mut copy = || {
                let mut ours = File::create(folder.path().join("index"))?;
                std::io::copy(&mut users, &mut ours)?;
                // Its time tells git which entries it can't trust.
                ours.set_modified(users.metadata()?.modified()?)
            };
            copy().or_fail(Code::Io, "the index can't be copied")?;
        }
        Ok(Index(folder))
    }

    pub(super) fn on(&self, index: &Index) -> Git {
        self.git().index(&index.0.path().join("index")).setting("core.ignoreStat", "false")
    }

    /// Has git look at the files that the user told it to pass over. Those that a sparse checkout lacks stay hidden.
    pub(super) async fn reveal_hidden_edits(&self, index: &Index) -> Result<()> {
        let (mut assumed, mut skipped) = (Vec::new(), Vec::new());
        for line in self.on(index).args(["ls-files", "-z", "-v"]).paths().await? {
            let Some((tag, path)) = line.split_once(' ') else { continue };
            if matches!(tag, "h" | "s") {
                assumed.push(path.to_owned());
            }
            if matches!(tag, "S" | "s") && self.root.join(os_path(path)).symlink_metadata().is_ok() {
                skipped.push(path.to_owned());
            }
        }
        for (flag, paths) in [("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)] {
            if !paths.is_empty() {
                self.on(index).args(["update-index", flag, "-z", "--stdin"]).input_paths(&paths).run().await?;
            }
        }
        Ok(())
    }

    /// Brings `index` up to date with the working files that aren't ignored, and returns their tree.
    pub(super) async fn scan(&self, index: &Index) -> Result<Oid> {
        self.scan_readable(index).await.map(|(tree, _)| tree)
    }

    /// Also returns the files that it passed over, since they can't be read.
    async fn scan_readable(&self, index: &Index) -> Result<(Oid, Vec<String>)> {
        let git = || self.on(index);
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
        let is_unreadable = |path: &String| {
            let path = self.root.join(os_path(path));
            !path.is_symlink()
                && rustix::fs::access(&path, rustix::fs::Access::READ_OK) == Err(rustix::io::Errno::ACCESS)
        };
        let (unreadable, present): (Vec<_>, Vec<_>) = present.into_iter().partition(is_unreadable);
        update_index(git, &present, &gone).await?;
        Ok((git().args(["write-tree"]).oid().await?, unreadable))
    }
}
