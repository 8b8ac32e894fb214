//! A pool of reusable worktrees, outside the user's checkout.
//!
//! They borrow the user's objects and are not registered with the user's repository, so there is
//! no lock to race on and nothing to prune. Each has this layout:
//!
//! ```text
//! lock      held by whoever uses it, and by its sandbox's keeper
//! owner     the task whose unsaved work it may hold
//! stamp     what it looked like when it was handed out
//! index     brant's own index of it
//! tree/     the files
//! git/      a git directory for the worker to read; brant writes it and never reads it
//! scratch/  the sandbox's home, temp and copy-on-write layers
//! ```

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layer::Layer;
use crate::git::{Git, RefWriter, Repo};
use crate::model::{Code, OrFail, Result};
use crate::sandbox::{Host, Overlay, Place, Spec};

#[derive(Debug)]
pub struct Worktree {
    pub(super) repo: Arc<Repo>,
    pub(super) folder: PathBuf,
    lock: Arc<File>,
    /// The layer whose folders it has, and so keeps from being cleared.
    pub(super) layer: Option<Arc<Layer>>,
    /// Those of the layer's folders that have a place in this commit.
    pub(super) shared: Vec<Place>,
    pub(super) submodules: Vec<Submodule>,
}

#[derive(Debug)]
pub(super) struct Submodule {
    pub path: String,
    pub git_dir: PathBuf,
}

impl Worktree {
    /// The first worktree that nobody holds. Work that a dead process left in it is saved first.
    pub async fn lease(refs: &RefWriter) -> Result<Self> {
        let repo = &refs.0;
        for number in 0.. {
            let Some(worktree) = Self::try_lease(repo, pool(repo).join(number.to_string()))? else { continue };
            // One whose work can't be saved stays as it is, for its task to find.
            if worktree.salvage(refs).await.is_ok() {
                return Ok(worktree);
            }
        }
        unreachable!("there is always a higher number")
    }

    pub(super) fn try_lease(repo: &Arc<Repo>, folder: PathBuf) -> Result<Option<Self>> {
        let lock = std::fs::create_dir_all(&folder)
            .and_then(|()| File::create(folder.join("lock")))
            .or_fail(Code::Io, folder.display())?;
        match lock.try_lock() {
            Ok(()) => {
                // Whoever made it is dead, or it would hold our lock.
                let _ = std::fs::remove_file(folder.join("index.lock"));
                Ok(Some(Self {
                    repo: repo.clone(),
                    folder,
                    lock: Arc::new(lock),
                    layer: None,
                    shared: Vec::new(),
                    submodules: Vec::new(),
                }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).or_fail(Code::Io, folder.display()),
        }
    }

    pub fn tree(&self) -> PathBuf {
        self.folder.join("tree")
    }

    pub fn layer(&self) -> Option<&Arc<Layer>> {
        self.layer.as_ref()
    }

    pub fn submodule_paths(&self) -> impl Iterator<Item = &str> {
        self.submodules.iter().map(|submodule| submodule.path.as_str())
    }

    /// A sandbox's view of this worktree, writable and offline.
    pub fn spec(&self, host: &Host) -> Spec {
        let layer = self.layer.as_ref().filter(|_| host.has_overlays());
        let overlay = |place: &Place| Some(Overlay { place: place.clone(), lowers: layer?.stack(place) });
        Spec {
            tree: self.tree(),
            checkout: self.repo.root.clone(),
            scratch: self.scratch(),
            git_dir: self.git_dir(),
            objects: self.repo.object_folders(),
            readable: Vec::new(),
            overlays: self.shared.iter().filter_map(overlay).collect(),
            own_caches: self.shared.iter().any(|place| matches!(place, Place::Home(_))),
            read_only: false,
            network: false,
            lock: self.lock.clone(),
        }
    }

    pub(super) fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    pub(super) fn git_dir(&self) -> PathBuf {
        self.folder.join("git")
    }

    pub(super) fn index(&self) -> PathBuf {
        self.folder.join("index")
    }

    /// Where a shared folder lies when it is a plain copy.
    pub(super) fn real_path(&self, place: &Place) -> PathBuf {
        match place {
            Place::Tree(_) => place.under(&self.folder),
            Place::Home(_) => place.under(&self.scratch()),
        }
    }

    pub(super) fn git(&self) -> Git {
        self.git_in(&self.tree())
    }

    pub(super) fn git_in(&self, tree: &Path) -> Git {
        self.repo.git_on(&self.repo.common_dir, tree, &self.index())
    }
}

pub(super) fn pool(repo: &Repo) -> PathBuf {
    repo.state.join("worktrees")
}
