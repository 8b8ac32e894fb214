//! Makes a used worktree hold exactly one commit, with nothing left of its last user.
//!
//! Whatever was touched since it was handed out is deleted, by a time that no command can forge,
//! and git writes what is missing. So the cost follows what changed, and not the project's size.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::disk::{self, Time, blocking};
use super::layer::Layer;
use super::pool::{Submodule, Worktree};
use crate::files::os_path;
use crate::git::{Git, split_paths};
use crate::model::{Code, Failure, Oid, OrFail, Result, digest_of};
use crate::sandbox::{Host, Place};

/// A worktree's state when it was handed out. The file's own time says when that was.
#[derive(Default, Deserialize, Serialize)]
struct Stamp {
    /// Each folder's inode, since the files in a renamed folder show no sign of it.
    folders: HashMap<String, u64>,
    /// The layer whose files it holds copies of, and its submodules. It starts afresh if they differ.
    layer: Option<PathBuf>,
    submodules: Vec<String>,
}

impl Worktree {
    pub async fn check_out(&mut self, commit: &Oid, layer: Option<Arc<Layer>>, host: &Host) -> Result<()> {
        self.layer = layer;
        if self.refresh(commit, host).await.is_ok() {
            return Ok(());
        }
        // Without its stamp it is built anew, which mends whatever a crash or a command did to it.
        let _ = fs::remove_file(self.folder.join("stamp"));
        self.refresh(commit, host).await
    }

    async fn refresh(&mut self, commit: &Oid, host: &Host) -> Result<()> {
        let copied = self
            .layer
            .as_ref()
            .filter(|layer| !host.has_overlays() || layer.has_files())
            .map(|layer| layer.folder.clone());
        let (folder, layer) = (self.folder.clone(), copied.clone());
        let old = blocking("clearing a worktree", move || clear(&folder, layer.as_deref())).await?;
        self.git().args(["read-tree", "--reset", "-u", commit]).run().await?;
        self.fill_submodules(commit).await?;
        let submodules: Vec<_> = self.submodule_paths().map(str::to_owned).collect();
        if old.is_some_and(|old| old.submodules != submodules) {
            return Err(Failure::new(Code::Io, "the worktree holds other submodules"));
        }
        self.shared = Vec::new();
        if let Some(layer) = self.layer.clone() {
            self.add_layer(&layer, commit, host).await?;
        }
        self.write_git_dir().or_fail(Code::Io, self.git_dir().display())?;
        self.show_head(commit)?;
        let folder = self.folder.clone();
        blocking("stamping a worktree", move || stamp(&folder, Stamp { layer: copied, submodules, ..Stamp::default() }))
            .await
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

    async fn add_layer(&mut self, layer: &Arc<Layer>, commit: &Oid, host: &Host) -> Result<()> {
        let tracked = self.git().args(["ls-files", "-z", "--"]).args(layer.tree_paths()).paths().await?;
        let has_room = |place: &&Place| match place {
            Place::Home(_) => true,
            Place::Tree(path) => {
                let is_folder =
                    |above: &Path| self.tree().join(above).symlink_metadata().is_ok_and(|about| about.is_dir());
                !tracked.iter().any(|file| Path::new(file).starts_with(path))
                    && Path::new(path).ancestors().skip(1).all(is_folder)
            }
        };
        self.shared = layer.places().iter().filter(has_room).cloned().collect();
        // Artefacts hold absolute paths, so where the tree has moved, all that was built from it is stale.
        let visible = host.visible_root(&self.tree(), &self.repo.root).to_owned();
        let differing =
            if layer.origin() == visible { self.repo.changed_paths(layer.tree(), commit).await.ok() } else { None };

        let (tree, layer, overlays) = (self.tree(), layer.clone(), host.has_overlays());
        let places: Vec<_> = self.shared.iter().map(|place| (place.clone(), self.real_path(place))).collect();
        let retimed = blocking("sharing folders with a worktree", move || {
            for (place, path) in &places {
                layer.provide(place, path, &visible, overlays)?;
            }
            retime(&tree, &layer, differing, &places.into_iter().map(|(_, path)| path).collect())
        });
        if retimed.await? {
            self.git().args(["update-index", "-q", "--refresh"]).ask().await?;
        }
        Ok(())
    }

    fn write_git_dir(&self) -> io::Result<()> {
        let (git_dir, repo) = (self.git_dir(), &self.repo);
        ["objects/info", "refs", "info"].iter().try_for_each(|folder| fs::create_dir_all(git_dir.join(folder)))?;
        // Not the user's own configuration, whose remotes may hold credentials.
        let format = repo.setting("extensions.objectformat").unwrap_or("sha1");
        let endings = repo.setting("core.autocrlf").unwrap_or("false");
        let config = format!(
            "[core]\nrepositoryformatversion = 1\nautocrlf = {endings}\n[extensions]\nobjectformat = {format}\n"
        );
        let excludes = fs::read_to_string(repo.common_dir.join("info/exclude")).unwrap_or_default();
        fs::write(git_dir.join("config"), config)?;
        fs::write(git_dir.join("info/exclude"), format!("{excludes}\n{}\n", self.excludes().join("\n")))?;
        fs::write(git_dir.join("objects/info/alternates"), format!("{}\n", repo.common_dir.join("objects").display()))?;
        disk::remove(&git_dir.join("shallow"))?;
        disk::unless_gone(fs::copy(repo.common_dir.join("shallow"), git_dir.join("shallow")))?;
        disk::remove(&self.tree().join(".git"))?;
        fs::write(self.tree().join(".git"), format!("gitdir: {}\n", git_dir.display()))
    }

    /// Makes `head`, whose tree was the last to be checked out or saved, the worker's HEAD.
    pub fn show_head(&self, head: &Oid) -> Result<()> {
        let index = self.git_dir().join("index");
        // Git replaces an index and never rewrites it, so a link is a copy that costs nothing.
        let linked = disk::remove(&index).and_then(|()| fs::hard_link(self.index(), &index));
        linked
            .and_then(|()| fs::write(self.git_dir().join("HEAD"), format!("{head}\n")))
            .or_fail(Code::Io, self.git_dir().display())
    }

    /// Makes an earlier commit the worker's HEAD, so that what is checked out shows as its changes.
    pub async fn show_earlier_head(&self, head: &Oid) -> Result<()> {
        self.show_head(head)?;
        self.git().index(&self.git_dir().join("index")).args(["read-tree", "--reset", head]).run().await
    }
}

/// Deletes all that was touched since the stamp, and returns the stamp. Without one, it deletes everything.
fn clear(folder: &Path, layer: Option<&Path>) -> io::Result<Option<Stamp>> {
    let (tree, stamp_file) = (folder.join("tree"), folder.join("stamp"));
    let read = || {
        Some((
            serde_json::from_slice::<Stamp>(&fs::read(&stamp_file).ok()?).ok()?,
            disk::changed(&stamp_file.metadata().ok()?),
        ))
    };
    let found = read().filter(|(stamp, time)| stamp.layer.as_deref() == layer && *time <= disk::now() && tree.is_dir());
    disk::remove(&stamp_file)?;
    disk::remove(&folder.join("scratch"))?;
    let Some((stamp, handed_out)) = found else {
        for entry in fs::read_dir(folder)? {
            entry.and_then(|entry| if entry.file_name() == "lock" { Ok(()) } else { disk::remove(&entry.path()) })?;
        }
        return fs::create_dir(tree).map(|()| None);
    };
    disk::unlock(&tree)?;
    purge(&tree, Path::new(""), &stamp, handed_out).map(|()| Some(stamp))
}

fn purge(tree: &Path, folder: &Path, stamp: &Stamp, handed_out: Time) -> io::Result<()> {
    let mut known = Vec::new();
    for entry in fs::read_dir(tree.join(folder))? {
        let entry = entry?;
        let (about, path) = (entry.metadata()?, || folder.join(entry.file_name()));
        if about.is_dir() && stamp.folders.get(&*path().to_string_lossy()) == Some(&entry.ino()) {
            if about.mode() & 0o700 != 0o700 {
                disk::unlock(&entry.path())?;
            }
            known.push(path());
        } else if about.is_dir() || disk::changed(&about) >= handed_out {
            disk::remove(&entry.path())?;
        }
    }
    known.par_iter().try_for_each(|folder| purge(tree, folder, stamp, handed_out))
}

fn stamp(folder: &Path, mut stamp: Stamp) -> io::Result<()> {
    disk::walk(&folder.join("tree"), &mut |path, entry| {
        let is_folder = entry.file_type()?.is_dir();
        if is_folder {
            stamp.folders.insert(path.to_string_lossy().into_owned(), entry.ino());
        }
        Ok(is_folder)
    })?;
    fs::write(folder.join("stamp"), serde_json::to_vec(&stamp)?)
}

/// Gives each source the time that makes build tools judge the layer's artefacts rightly: the one it
/// had when they were built if it is unchanged, and otherwise one later than all of them.
fn retime(tree: &Path, layer: &Layer, differing: Option<Vec<String>>, shared: &HashSet<PathBuf>) -> io::Result<bool> {
    let differing: Option<HashSet<PathBuf>> = differing.map(|paths| paths.iter().map(|path| os_path(path)).collect());
    let later: Time = disk::now().max(layer.made_at() + 1);
    let mut retimed = false;
    disk::walk(tree, &mut |path, entry| {
        if shared.contains(&entry.path()) {
            return Ok(false);
        }
        let about = entry.metadata()?;
        let is_unchanged = differing.as_ref().is_some_and(|differing| !differing.contains(path));
        let wanted = layer.source_time(path).filter(|_| is_unchanged);
        let time = disk::modified(&about);
        if wanted.map_or(time <= layer.made_at(), |wanted| time != wanted) {
            disk::set_modified(&entry.path(), wanted.unwrap_or(later))?;
            retimed |= !about.is_dir();
        }
        Ok(true)
    })?;
    Ok(retimed)
}
