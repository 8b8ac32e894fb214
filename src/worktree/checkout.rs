//! Makes a used worktree hold exactly one commit, with nothing left of its last user.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::disk::{self, Time, blocking};
use super::layer::Layer;
use super::pool::{Submodule, Worktree};
use super::purge::{Stamp, clear};
use super::sharing::{Shared, Sharing};
use crate::files::os_path;
use crate::git::{Git, split_paths};
use crate::model::{Build, Code, Failure, Oid, OrFail, Result, digest_of};
use crate::sandbox::Host;
use crate::toolchain::name_of;

impl Worktree {
    pub async fn check_out(&mut self, commit: &Oid, sharing: Option<&Sharing>, host: &Host) -> Result<()> {
        self.shared = match sharing {
            Some(sharing) => Some(sharing.choose(&self.repo, commit, host).await?),
            None => None,
        };
        if self.refresh(commit, host).await.is_ok() {
            return Ok(());
        }
        // Without its stamp it is built anew, which mends whatever a crash or a command did to it.
        let _ = fs::remove_file(self.folder.join("stamp"));
        self.refresh(commit, host).await
    }

    async fn refresh(&mut self, commit: &Oid, host: &Host) -> Result<()> {
        let settings = self.repo.checkout_settings();
        let placed = self.shared.as_ref().map(Shared::placed).unwrap_or_default();
        let old = match Stamp::take(&self.folder).or_fail(Code::Io, self.folder.display())? {
            Some(old) if old.0.settings == settings && self.has_same_attributes(&old.0.commit, commit).await => {
                Some(old)
            }
            _ => None,
        };
        let (folder, wanted) = (self.folder.clone(), placed.clone());
        let old = blocking("clearing a worktree", move || clear(&folder, old.as_ref(), &wanted).map(|()| old)).await?;
        let (_, refs) =
            tokio::try_join!(self.git().args(["read-tree", "--reset", "-u", commit]).run(), self.users_refs())?;
        self.fill_submodules(commit).await?;
        let submodules: Vec<_> = self.submodule_paths().map(str::to_owned).collect();
        if old.is_some_and(|(old, _)| old.submodules != submodules) {
            return Err(Failure::new(Code::Io, "the worktree holds other submodules"));
        }
        if let Some(shared) = self.shared.clone() {
            self.share(shared, commit, host).await?;
        }
        self.write_git_dir(&refs, host).or_fail(Code::Io, self.git_dir().display())?;
        self.show_head(commit)?;
        let stamp = Stamp { commit: commit.clone(), settings, submodules, placed, inodes: HashMap::new() };
        let folder = self.folder.clone();
        blocking("stamping a worktree", move || stamp.write(&folder)).await
    }

    /// Git doesn't write a file again when only its attributes have changed.
    async fn has_same_attributes(&self, old: &Oid, new: &Oid) -> bool {
        let is_unchanged = |paths: Vec<String>| paths.iter().all(|path| name_of(path) != ".gitattributes");
        old == new || self.repo.changed_paths(old, new).await.is_ok_and(is_unchanged)
    }

    /// Fills submodules from the objects of the user's own checkouts of them.
    async fn fill_submodules(&mut self, commit: &Oid) -> Result<()> {
        self.submodules.clear();
        let mut pending = vec![(String::new(), self.repo.common_dir.clone(), commit.clone())];
        while let Some((prefix, git_dir, commit)) = pending.pop() {
            if !self.tree().join(&prefix).join(".gitmodules").is_file() {
                continue;
            }
            let listed = self
                .repo
                .git_on(&git_dir, &self.tree(), &self.index())
                .args(["ls-tree", "-r", "-z", &commit])
                .bytes()
                .await?;
            for line in split_paths(&listed) {
                let Some((oid, path)) = line.strip_prefix("160000 commit ").and_then(|rest| rest.split_once('\t'))
                else {
                    continue;
                };
                let path = format!("{prefix}{path}");
                let Some(git_dir) = self.repo.submodule_git_dir(&path).await else { continue };
                let submodule = Submodule { path, git_dir };
                self.git_for(&submodule).args(["read-tree", "--reset", "-u", oid]).run().await?;
                pending.push((format!("{}/", submodule.path), submodule.git_dir.clone(), Oid::new(oid)));
                self.submodules.push(submodule);
            }
        }
        Ok(())
    }

    pub(super) fn git_for(&self, submodule: &Submodule) -> Git {
        let index = self.folder.join(format!("index-{}", digest_of(submodule.path.as_bytes())));
        self.repo.git_on(&submodule.git_dir, &self.tree().join(&submodule.path), &index)
    }

    /// The submodules whose files were changed, which no commit of this repository can hold.
    pub async fn changed_submodules(&self) -> Result<Vec<String>> {
        let mut changed = Vec::new();
        for submodule in &self.submodules {
            if !self
                .git_for(submodule)
                .args(["ls-files", "-z", "--modified", "--others", "--exclude-standard"])
                .paths()
                .await?
                .is_empty()
            {
                changed.push(submodule.path.clone());
            }
        }
        Ok(changed)
    }

    async fn share(&self, shared: Shared, commit: &Oid, host: &Host) -> Result<()> {
        let (tree, home) = (self.tree(), self.scratch().join("home"));
        let root = host.visible_root(&tree, &self.repo.root).to_owned();
        // Artefacts hold absolute paths, so where the tree has moved, all that was built from it is stale.
        let differing = match shared.build == Build::Warm && shared.layer.about.origin != root {
            true => None,
            false => self.repo.changed_paths(&shared.layer.about.tree, commit).await.ok(),
        };
        let retimed = blocking("sharing folders with a worktree", move || {
            shared.place(&tree, &home, &root)?;
            retime(&tree, &shared.layer, differing, &shared.in_tree().map(|(part, _)| part.file()).collect())
        });
        if retimed.await? {
            self.git().args(["update-index", "-q", "--refresh"]).ask().await?;
        }
        Ok(())
    }
}

/// Gives each source the time that makes build tools judge the layer's artefacts rightly: the one it
/// had when they were built if it is unchanged, and otherwise one later than all of them.
fn retime(tree: &Path, layer: &Layer, differing: Option<Vec<String>>, shared: &HashSet<PathBuf>) -> io::Result<bool> {
    let differing: Option<HashSet<PathBuf>> = differing.map(|paths| paths.iter().map(|path| os_path(path)).collect());
    let later: Time = disk::now().max(layer.about.made_at + 1);
    let mut retimed = false;
    disk::walk(tree, &mut |path, entry| {
        if shared.contains(path) {
            return Ok(false);
        }
        let about = entry.metadata()?;
        let is_unchanged = differing.as_ref().is_some_and(|differing| !differing.contains(path));
        let wanted = layer.source_time(path).filter(|_| is_unchanged);
        let time = disk::modified(&about);
        if wanted.map_or(time <= layer.about.made_at, |wanted| time != wanted) {
            disk::set_modified(&entry.path(), wanted.unwrap_or(later))?;
            retimed |= !about.is_dir();
        }
        Ok(true)
    })?;
    Ok(retimed)
}
