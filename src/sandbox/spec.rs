//! What a caller asks of one sandbox.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// One sandbox's view of the file system.
#[derive(Clone, Debug)]
pub struct Spec {
    /// The worktree.
    pub tree: PathBuf,
    /// The user's checkout, which the worktree stands in for.
    pub checkout: PathBuf,
    /// Holds the private home and temp.
    pub scratch: PathBuf,
    /// The worktree's own git directory, which borrows `objects`.
    pub git_dir: PathBuf,
    pub objects: Vec<PathBuf>,
    /// More folders to read, such as the task's logs.
    pub readable: Vec<PathBuf>,
    pub overlays: Vec<Overlay>,
    /// The private home has package caches of its own, in place of the user's.
    pub own_caches: bool,
    pub read_only: bool,
    pub network: bool,
    /// Stays locked until the sandbox's last process is gone, even if brant is killed.
    pub lock: Arc<File>,
}

/// A folder that is shared copy-on-write.
#[derive(Clone, Debug)]
pub struct Overlay {
    pub place: Place,
    /// Bottom first.
    pub lowers: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Tree(String),
    Home(String),
}

impl Place {
    /// Its path in a folder that has a `tree` and a `home`.
    pub fn under(&self, folder: &Path) -> PathBuf {
        match self {
            Self::Tree(path) => folder.join("tree").join(path),
            Self::Home(path) => folder.join("home").join(path),
        }
    }
}

impl Spec {
    pub fn home(&self) -> PathBuf {
        self.scratch.join("home")
    }

    /// Where an overlay's changes go.
    pub fn upper(&self, place: &Place) -> PathBuf {
        place.under(&self.scratch.join("upper"))
    }

    pub(super) fn temp(&self) -> PathBuf {
        self.scratch.join("tmp")
    }

    /// Holds the pipes that carry commands' output.
    pub(super) fn control(&self) -> PathBuf {
        self.scratch.join("control")
    }
}
