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
    /// The worktree's own git directory.
    pub git_dir: PathBuf,
    /// The user's folders of git objects, each with the path at which commands read it.
    pub borrowed: Vec<(PathBuf, PathBuf)>,
    /// More paths to read, such as the task's logs.
    pub readable: Vec<PathBuf>,
    /// Folders that lie under the worktree, copy-on-write.
    pub lowers: Vec<PathBuf>,
    /// The package caches that the setup command filled, each by its name under the home folder.
    pub fetched: Vec<(String, PathBuf)>,
    /// The project's own folders of programs, for `PATH`.
    pub programs: Vec<PathBuf>,
    /// They go ahead of the user's. In a command of the user's, a name must mean what it means in their shell.
    pub prefers_programs: bool,
    pub variables: Vec<(&'static str, String)>,
    /// It runs the setup command, which fills package caches and may have been granted credentials.
    pub is_setup: bool,
    pub network: bool,
    /// Stays locked until the sandbox's last process is gone, even if brant is killed.
    pub lock: Arc<File>,
}

impl Spec {
    pub fn home(&self) -> PathBuf {
        self.scratch.join("home")
    }

    /// Where the changes to an overlaid package cache go.
    pub fn upper(&self, cache: &str) -> PathBuf {
        self.scratch.join("upper").join(cache)
    }

    pub(super) fn fetched(&self, cache: &str) -> Option<&Path> {
        self.fetched.iter().find(|(name, _)| name == cache).map(|(_, folder)| folder.as_path())
    }

    /// Whether cargo's packages are in the private home, and not in the user's `CARGO_HOME`.
    pub(super) fn has_own_crates(&self) -> bool {
        self.is_setup || self.fetched.iter().any(|(name, _)| name.starts_with(".cargo/"))
    }

    pub(super) fn temp(&self) -> PathBuf {
        self.scratch.join("tmp")
    }

    /// Holds the pipes that carry commands' output.
    pub(super) fn control(&self) -> PathBuf {
        self.scratch.join("control")
    }
}
