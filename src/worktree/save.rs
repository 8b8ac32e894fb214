//! Saves a worktree's files as a git tree, while commands may still be running in it.

use std::fs;
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::disk::{self, blocking};
use super::pool::{Worktree, pool};
use crate::files::os_path;
use crate::git::{RefWriter, salvage_ref, task_ref, update_index};
use crate::model::{Code, Failure, Id, Oid, OrFail, Result};

/// Running any Python leaves these, and many small projects don't ignore them.
const LITTER: &[&str] = &["__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/"];

/// The message of a commit that holds all that a dead worker left.
const SALVAGED: &str = "Unfinished work, saved after an interruption";

/// The task whose work is in a worktree, and what is needed to save it for that task.
#[derive(Deserialize, Serialize)]
struct Owner {
    id: Id,
    /// The commit that the work builds on.
    head: Oid,
    excludes: Vec<String>,
}

/// Saves what a dead worker of this task left in a worktree.
pub async fn recover(refs: &RefWriter, id: &Id) -> Result<()> {
    let repo = &refs.0;
    for folder in fs::read_dir(pool(repo)).into_iter().flatten().flatten().map(|entry| entry.path()) {
        // Its keeper holds the lock until the last of its commands is dead.
        while read_owner(&folder).is_some_and(|owner| owner.id == *id) {
            match Worktree::try_lease(repo, folder.clone())? {
                Some(worktree) => worktree.salvage(refs).await?,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }
    Ok(())
}

fn read_owner(folder: &Path) -> Option<Owner> {
    serde_json::from_slice(&fs::read(folder.join("owner")).ok()?).ok()
}

impl Worktree {
    /// Marks the files as a task's work on top of `head`, so that nobody reuses them unsaved.
    pub fn claim(&self, id: &Id, head: &Oid) -> Result<()> {
        let owner = Owner { id: id.clone(), head: head.clone(), excludes: self.excludes() };
        let (draft, file) = (self.folder.join("owner.new"), self.folder.join("owner"));
        let write = || fs::write(&draft, serde_json::to_vec(&owner)?).and_then(|()| fs::rename(&draft, &file));
        write().or_fail(Code::Io, file.display())
    }

    /// Says that all of the work is on its ref.
    pub fn disclaim(&self) -> Result<()> {
        disk::remove(&self.folder.join("owner")).or_fail(Code::Io, self.folder.display())
    }

    pub(super) async fn salvage(&self, refs: &RefWriter) -> Result<()> {
        let Some(owner) = read_owner(&self.folder) else { return Ok(()) };
        if self.tree().is_dir() && self.index().is_file() {
            let tree = self.with_stashed(self.save_without(&owner.excludes).await?, &owner.head).await?;
            let commit = self.repo.commit(&tree, Some(&owner.head), SALVAGED).await?;
            refs.set([(task_ref(&owner.id), &commit), (salvage_ref(&owner.id), &commit)]).await?;
        }
        self.disclaim()
    }

    /// Patterns for what is in the worktree and is not the worker's work.
    pub(super) fn excludes(&self) -> Vec<String> {
        let escape = |path: &str| {
            path.chars().flat_map(|c| "*?[\\ ".contains(c).then_some('\\').into_iter().chain([c])).collect::<String>()
        };
        let shared = self.shared_paths().map(|path| format!("/{}", escape(path)));
        LITTER.iter().map(|pattern| (*pattern).to_owned()).chain(shared).collect()
    }

    /// The tree of the files that aren't ignored.
    pub async fn save(&self) -> Result<Oid> {
        self.save_without(&self.excludes()).await
    }

    /// Notes the commit that has the work which a command may be about to stash.
    pub fn expect_stash(&self, saved: &Oid) -> Result<()> {
        fs::write(self.folder.join("stashed"), saved.as_str()).or_fail(Code::Io, self.folder.display())
    }

    /// `tree` with the work that is in a stash, if there is any and it merges. A stash ends with its worktree.
    pub async fn with_stashed(&self, tree: Oid, head: &Oid) -> Result<Oid> {
        let Some(stashed) = fs::read_to_string(self.folder.join("stashed")).ok().filter(|_| self.has_stash()) else {
            return Ok(tree);
        };
        let merged = self.repo.merge(head, &tree, &Oid::new(stashed)).await.ok();
        Ok(merged.filter(|merge| merge.conflicts.is_empty()).map_or(tree, |merge| merge.tree))
    }

    async fn save_without(&self, excludes: &[String]) -> Result<Oid> {
        if !self.tree().is_dir() {
            return Err(Failure::new(Code::Io, format!("the worktree {} was deleted", self.tree().display()))
                .hint("Its last saved state is kept."));
        }
        let mut paths = self.changed_paths(excludes).await?;
        paths.retain(|path| !self.submodule_paths().any(|submodule| submodule == path));
        if !paths.is_empty() {
            // Git would follow a folder that a command swaps for a link at the right moment, and
            // save a file from outside. So it reads hard links, which cap-std makes.
            let (tree, stage) = (self.tree(), self.folder.join("stage"));
            let (present, gone) = blocking("saving a worktree", move || link_files(&tree, &stage, paths)).await?;
            update_index(|| self.git_in(&self.folder.join("stage")), &present, &gone).await?;
        }
        self.git().args(["write-tree"]).oid().await
    }

    /// Not `git add`, which runs git inside any repository that a command has planted.
    async fn changed_paths(&self, excludes: &[String]) -> Result<Vec<String>> {
        const ROUNDS: u64 = 8;
        for round in 1..=ROUNDS {
            let listing =
                self.git().args(["ls-files", "-z", "--modified", "--others", "--exclude-standard", "--deduplicate"]);
            let listing = listing.args(excludes.iter().map(|pattern| format!("--exclude={pattern}"))).paths();
            let listed =
                tokio::time::timeout(Duration::from_secs(2 * round * round), listing).await.ok().transpose()?;
            let nested: Vec<_> = listed.iter().flatten().filter(|path| path.ends_with('/')).cloned().collect();
            match listed {
                Some(paths) if nested.is_empty() => return Ok(paths),
                _ => {
                    let tree = self.tree();
                    blocking("saving a worktree", move || remove_obstacles(&tree, &nested)).await?;
                }
            }
        }
        Err(Failure::new(Code::GitFailed, "git can't list the worktree's files"))
    }
}

/// Git lists nothing inside a nested repository, and waits for ever on an ignore file that is a pipe.
fn remove_obstacles(tree: &Path, nested: &[String]) -> io::Result<()> {
    let dir = Dir::open_ambient_dir(tree, cap_std::ambient_authority())?;
    for git_dir in nested.iter().map(|folder| os_path(folder).join(".git")) {
        dir.remove_file(&git_dir).or_else(|_| dir.remove_dir_all(&git_dir))?;
    }
    disk::walk(tree, &mut |path, entry| {
        let is_trap = entry.file_type()?.is_fifo() && entry.file_name().as_encoded_bytes().starts_with(b".git");
        if is_trap { dir.remove_file(path).map(|()| false) } else { Ok(nested.is_empty()) }
    })
}

/// Returns the paths that it linked, and those that are no file any more.
fn link_files(tree: &Path, stage: &Path, paths: Vec<String>) -> io::Result<(Vec<String>, Vec<String>)> {
    disk::remove(stage)?;
    fs::create_dir(stage)?;
    let [from, to] = [tree, stage].map(|folder| Dir::open_ambient_dir(folder, cap_std::ambient_authority()));
    let (from, to) = (from?, to?);
    let (mut present, mut gone) = (Vec::new(), Vec::new());
    for name in paths {
        let path = os_path(&name);
        let is_file = |dir: &Dir| {
            let is_linked = path
                .ancestors()
                .skip(1)
                .any(|folder| dir.symlink_metadata(folder).is_ok_and(|about| about.is_symlink()));
            !is_linked && dir.symlink_metadata(&path).is_ok_and(|about| about.is_file() || about.is_symlink())
        };
        let link =
            || to.create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| from.hard_link(&path, &to, &path));
        match is_file(&from).then(link) {
            Some(Err(error)) if error.kind() == io::ErrorKind::StorageFull => return Err(error),
            Some(Err(error)) if is_file(&from) && error.raw_os_error() == Some(libc::EPERM) => return Err(error),
            // Other errors come from a command that is changing the path at this moment.
            Some(Ok(())) if is_file(&to) => {
                let about = stage.join(&path).symlink_metadata()?;
                if about.is_file() && about.permissions().mode() & 0o400 == 0 {
                    fs::set_permissions(
                        stage.join(&path),
                        fs::Permissions::from_mode(about.permissions().mode() | 0o400),
                    )?;
                }
                present.push(name);
            }
            _ => gone.push(name),
        }
    }
    Ok((present, gone))
}
