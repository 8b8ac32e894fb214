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
//! git/      a git directory for commands, which brant never trusts
//! stashed   the commit that has the work which a command has stashed
//! scratch/  the sandbox's home, temp and copy-on-write layers
//! ```

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layer::{Kind, Layer};
use super::sharing::{Method, Shared};
use crate::git::{Git, RefWriter, Repo};
use crate::model::{Build, Code, OrFail, Result};
use crate::sandbox::{Host, Spec};

#[derive(Debug)]
pub struct Worktree {
    pub(super) repo: Arc<Repo>,
    pub(super) folder: PathBuf,
    lock: Arc<File>,
    /// It keeps their layer from being cleared.
    pub(super) shared: Option<Shared>,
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
                    shared: None,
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
        self.shared.as_ref().map(|shared| &shared.layer)
    }

    /// Whether it has any of the project's own cached output.
    pub fn build(&self) -> Build {
        self.shared.as_ref().map_or(Build::Clean, |shared| shared.build)
    }

    /// The paths that it has from its layer.
    pub fn shared_paths(&self) -> impl Iterator<Item = &str> {
        self.shared.iter().flat_map(Shared::in_tree).map(|(part, _)| part.path.as_str())
    }

    pub fn submodule_paths(&self) -> impl Iterator<Item = &str> {
        self.submodules.iter().map(|submodule| submodule.path.as_str())
    }

    /// A sandbox's view of this worktree, writable and offline.
    pub fn spec(&self, host: &Host) -> Spec {
        let roots = |method| self.shared.as_ref().map(|shared| shared.roots(method)).unwrap_or_default();
        let caches = |shared: &Shared| {
            let parts = shared.parts.iter().filter(|(part, _)| part.kind == Kind::Cache);
            parts.map(|(part, _)| (part.path.clone(), shared.layer.source_of(part))).collect()
        };
        Spec {
            tree: self.tree(),
            checkout: self.repo.root.clone(),
            scratch: self.scratch(),
            git_dir: self.git_dir(),
            borrowed: self.borrowed(host),
            readable: roots(Method::Links),
            lowers: roots(Method::Overlay),
            fetched: self.shared.as_ref().map(caches).unwrap_or_default(),
            programs: Vec::new(),
            prefers_programs: false,
            variables: Vec::new(),
            is_setup: false,
            network: false,
            lock: self.lock.clone(),
        }
    }

    /// The user's folders of objects, each with the path at which commands read it.
    pub(super) fn borrowed(&self, host: &Host) -> Vec<(PathBuf, PathBuf)> {
        let own = &self.repo.common_dir;
        let place = |folder: PathBuf| {
            // The user's git directory may lie where the worktree now is. git-lfs looks beside the borrowed objects.
            let inside = folder.strip_prefix(own).ok().filter(|_| host.keeps_paths());
            (folder.clone(), inside.map_or(folder.clone(), |inside| self.folder.join("borrowed").join(inside)))
        };
        self.repo.object_folders().into_iter().chain([own.join("lfs/objects")]).map(place).collect()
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
