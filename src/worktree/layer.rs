//! Snapshots of dependency and build folders, which worktrees share so that builds start warm.
//!
//! A layer is never the user's live folder: a build of theirs would look newer than a worker's edit,
//! and a check would pass on their code. It is a copy that never changes, and it records the sources
//! that its artefacts were built from.
//!
//! ```text
//! about.json   what it holds; its presence says that the layer is whole
//! 0/, 1/, …    its parts, each at its path from the project's root or from the home folder
//! locks/       the lock files that the setup command changed
//! ```

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::Time;
use crate::model::Oid;

#[derive(Debug)]
pub struct Layer {
    pub(super) folder: PathBuf,
    pub(super) about: About,
    /// Shared, so that the layer isn't deleted while it is used.
    pub(super) _lock: File,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct About {
    pub parts: Vec<Part>,
    /// Where the project lay when the artefacts were built.
    pub origin: PathBuf,
    /// The sources of that time, and when each was modified.
    pub tree: Oid,
    pub sources: HashMap<String, Time>,
    /// No artefact is newer.
    pub made_at: Time,
    pub lock_files: Vec<String>,
    pub unreadable: Vec<String>,
    /// What the setup command made of the project's sources.
    pub prepared: Vec<String>,
}

/// A shared folder or file. Cargo's `target` is two parts: other people's crates, and the project's own.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Part {
    /// The name of its folder in the layer.
    pub number: usize,
    pub path: String,
    pub kind: Kind,
    /// The nearest tracked folder above it. It has no place in a tree without that folder.
    pub anchor: PathBuf,
    pub files: usize,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    /// A package cache under the home folder.
    Cache,
    /// Installed packages, and other things that don't come from the project's sources.
    Dependencies,
    /// What cargo built of other people's crates.
    ForeignCrates,
    /// What cargo built of the project's crates. Cargo notices a source that is gone.
    OwnCrates,
    /// A build folder. Its tool notices an edited source, but may use the object of a source that is gone.
    Incremental,
    /// Output that other code imports, such as `dist`. Nothing notices that it is out of date.
    Output,
    /// Output of the setup command.
    Prepared,
}

impl Layer {
    pub fn is(&self, other: &Self) -> bool {
        self.folder == other.folder
    }

    /// The lock files that the setup command changed, and the folder that has them.
    pub fn lock_files(&self) -> (&[String], PathBuf) {
        (&self.about.lock_files, self.folder.join("locks"))
    }

    /// What it lacks, since brant may not read it.
    pub fn unreadable(&self) -> &[String] {
        &self.about.unreadable
    }

    /// What the setup command made of other sources than those of `tree`, and must make again.
    pub fn outdated_for(&self, tree: &Oid) -> &[String] {
        if *tree == self.about.tree { &[] } else { &self.about.prepared }
    }

    pub fn dependencies(&self) -> impl Iterator<Item = &str> {
        self.paths_of(&[Kind::Dependencies])
    }

    pub fn build_folders(&self) -> impl Iterator<Item = &str> {
        self.paths_of(&[Kind::Incremental])
    }

    pub fn imported_output(&self) -> impl Iterator<Item = &str> {
        self.paths_of(&[Kind::Output])
    }

    fn paths_of(&self, kinds: &'static [Kind]) -> impl Iterator<Item = &str> {
        self.about.parts.iter().filter(|part| kinds.contains(&part.kind)).map(|part| part.path.as_str())
    }

    /// The folder under which `part` lies at its path.
    pub(super) fn root_of(&self, part: &Part) -> PathBuf {
        self.folder.join(part.number.to_string())
    }

    pub(super) fn source_of(&self, part: &Part) -> PathBuf {
        self.root_of(part).join(part.file())
    }

    pub(super) fn source_time(&self, path: &Path) -> Option<Time> {
        self.about.sources.get(path.to_str()?).copied()
    }
}

impl Part {
    pub fn file(&self) -> PathBuf {
        crate::files::os_path(&self.path)
    }

    /// Smaller parts are copied, which gives them all the ways of plain files.
    pub fn is_large(&self) -> bool {
        self.files > 1 && (self.files >= 200 || self.bytes >= 8 << 20)
    }
}
