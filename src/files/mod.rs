//! A directory's files, reached only through cap-std: reading, searching and atomic edits.

mod edit;
mod entry;
mod ignores;
mod install;
mod lineage;
mod near_names;
mod patch;
mod paths;
mod read;
mod search;
mod structural;
mod transaction;
mod walk;

use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

pub(crate) use entry::Entry;
pub(crate) use install::{Installation, Swaps, saved_meanwhile};
pub(crate) use paths::os_path;
pub(crate) use read::Page;
pub(crate) use search::TextQuery;

use crate::model::{Code, OrFail, Result, Scope};

/// The largest file that is read or edited.
pub(crate) const MAX_FILE_BYTES: u64 = 64 << 20;

/// A directory, and the edits that can be made in it. No path leads out of it.
///
/// Every edit is all or nothing, and leaves the bytes that it doesn't mean as they were.
#[derive(Debug)]
pub struct Files {
    dir: Dir,
    /// The absolute path by which callers know the directory.
    root: PathBuf,
    scope: Scope,
    /// The `.gitignore` rules of the folders above it.
    outer_ignores: Vec<ignore::gitignore::Gitignore>,
}

impl Files {
    /// Opens a directory.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let dir = dir.as_ref();
        let root = dir.canonicalize().or_fail(Code::NotFound, dir.display())?;
        let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority()).or_fail(Code::NotFound, dir.display())?;
        Ok(Self { dir, outer_ignores: ignores::outer_ignores(&root), root, scope: Scope::default() })
    }

    /// A directory that is open already, and that callers know as `root`.
    pub(crate) fn within(dir: Dir, root: PathBuf, scope: Scope) -> Self {
        Self { dir, root, scope, outer_ignores: Vec::new() }
    }
}

/// How an edit is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct EditOptions {
    /// Report the same result, and write nothing.
    pub dry_run: bool,
    /// Pass the syntax gate, and the other refusals of what looks like a slip.
    pub force: bool,
}

impl EditOptions {
    /// Sets [`EditOptions::dry_run`].
    #[must_use]
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Sets [`EditOptions::force`].
    #[must_use]
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }
}

/// What an edit changed, or in a dry run would change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EditReport {
    /// The files, by path.
    pub files: Vec<FileChange>,
    /// The change as a unified diff, for reading.
    pub diff: String,
    /// How many places a search and replace changed.
    pub matches: Option<usize>,
    /// Whether nothing was written.
    pub dry_run: bool,
    /// What the caller should know, though it stopped nothing.
    pub warnings: Vec<String>,
}

/// One file in an [`EditReport`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileChange {
    /// The path, from the directory.
    pub path: String,
    /// What happened to it.
    #[serde(flatten)]
    pub change: Change,
}

/// What happened to a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// It is new.
    Created,
    /// Its content or mode changed.
    Updated,
    /// It is gone.
    Deleted,
    /// It was moved, and perhaps changed.
    Renamed {
        /// Its old path.
        from: String,
    },
}

impl std::fmt::Display for FileChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.change {
            Change::Created => write!(f, "created {}", self.path),
            Change::Updated => write!(f, "updated {}", self.path),
            Change::Deleted => write!(f, "deleted {}", self.path),
            Change::Renamed { from } => write!(f, "renamed {from} to {}", self.path),
        }
    }
}
