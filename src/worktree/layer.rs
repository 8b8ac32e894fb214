//! Snapshots of dependency and build folders, which worktrees share so that builds start warm.
//!
//! A layer is never the user's live folder: a build of theirs would look newer than a worker's edit,
//! and a check would pass on their code. It is a copy that never changes, and it records the sources
//! that its artefacts were built from.
//!
//! ```text
//! about.json   what it holds; its presence says that the layer is whole
//! 0/           the folders, under tree/ and home/
//! 1/           what the setup command changed in them, as an overlay's upper half
//! locks/       the lock files that the setup command changed
//! ```

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::{self, Time};
use crate::model::Oid;
use crate::sandbox::Place;

#[derive(Debug)]
pub struct Layer {
    pub(super) folder: PathBuf,
    pub(super) about: About,
    /// Shared, so that the layer isn't deleted while it is used.
    pub(super) _lock: File,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct About {
    pub(super) places: Vec<Place>,
    /// Where the project lay when the artefacts were built.
    pub(super) origin: PathBuf,
    /// The sources of that time, and when each was modified.
    pub(super) tree: Oid,
    pub(super) sources: HashMap<String, Time>,
    /// No artefact is newer.
    pub(super) made_at: Time,
    pub(super) lock_files: Vec<String>,
}

impl Layer {
    pub fn is(&self, other: &Self) -> bool {
        self.folder == other.folder
    }

    pub(super) fn places(&self) -> &[Place] {
        &self.about.places
    }

    pub(super) fn tree_paths(&self) -> impl Iterator<Item = &str> {
        // Git lists every file when it is given no path.
        self.places()
            .iter()
            .filter_map(|place| if let Place::Tree(path) = place { Some(path.as_str()) } else { None })
            .chain([".git"])
    }

    pub(super) fn origin(&self) -> &Path {
        &self.about.origin
    }

    pub(super) fn tree(&self) -> &Oid {
        &self.about.tree
    }

    pub(super) fn made_at(&self) -> Time {
        self.about.made_at
    }

    pub(super) fn source_time(&self, path: &Path) -> Option<Time> {
        self.about.sources.get(path.to_str()?).copied()
    }

    /// The lock files that the setup command changed, and the folder that has them.
    pub fn lock_files(&self) -> (&[String], PathBuf) {
        (&self.about.lock_files, self.folder.join("locks"))
    }

    /// Whether it has plain files, which are copied even where folders are overlaid.
    pub(super) fn has_files(&self) -> bool {
        self.places().iter().any(|place| self.stack(place).is_empty())
    }

    /// The folders that make up `place`, bottom first.
    pub(super) fn stack(&self, place: &Place) -> Vec<PathBuf> {
        let levels = ["0", "1"].map(|level| place.under(&self.folder.join(level)));
        levels.into_iter().filter(|path| path.symlink_metadata().is_ok_and(|about| about.is_dir())).collect()
    }

    /// Readies `path` to show `place`: as a mount point, or else as a copy that works at `root`.
    pub(super) fn provide(&self, place: &Place, path: &Path, root: &Path, overlays: bool) -> io::Result<()> {
        let source = place.under(&self.folder.join("0"));
        if self.stack(place).is_empty() {
            return disk::remove(path).and_then(|()| disk::copy_entry(&source, path, &source.symlink_metadata()?));
        }
        fs::create_dir_all(path)?;
        if overlays {
            return Ok(());
        }
        let is_venv = source.join("pyvenv.cfg").exists();
        // Whatever was touched has been deleted, so what is still there is right.
        disk::walk(&source, &mut |inside, entry| {
            let target = path.join(inside);
            match (target.symlink_metadata().is_ok(), entry.metadata()?) {
                (true, _) => {}
                (false, about) if about.is_dir() => fs::create_dir(target)?,
                (false, about)
                    if self.origin() != root && (about.is_symlink() || is_venv && names_its_place(inside, &about)) =>
                {
                    relocate(&entry.path(), &target, self.origin(), root)?;
                }
                (false, about) => disk::copy_entry(&entry.path(), &target, &about)?,
            }
            Ok(true)
        })
    }
}

/// A virtual environment's scripts and editable installs hold the project's absolute path.
fn names_its_place(inside: &Path, about: &fs::Metadata) -> bool {
    let name = inside.file_name().unwrap_or_default().to_string_lossy();
    let is_finder = name.ends_with(".py") && (name.starts_with("__editable__") || name.starts_with("_editable"));
    about.len() < 1 << 20
        && (inside.starts_with("bin") || name.ends_with(".pth") || name.ends_with(".egg-link") || is_finder)
}

fn relocate(from: &Path, to: &Path, old_root: &Path, new_root: &Path) -> io::Result<()> {
    if let Ok(target) = from.read_link() {
        return std::os::unix::fs::symlink(
            target.strip_prefix(old_root).map_or(target.clone(), |inside| new_root.join(inside)),
            to,
        );
    }
    let (old_root, new_root) = (old_root.to_string_lossy(), new_root.to_string_lossy());
    match fs::read_to_string(from) {
        Ok(text) if text.contains(&*old_root) => {
            fs::write(to, text.replace(&*old_root, &new_root))?;
            fs::set_permissions(to, from.metadata()?.permissions())
        }
        _ => disk::copy_entry(from, to, &from.metadata()?),
    }
}
