//! Runs commands under the kernel's confinement. docs/sandbox.md has the threat model.
//!
//! All of brant's Linux-specific code, and all of its `unsafe`, is in this module.

mod grants;
mod keeper;
mod landlock;
mod namespaces;
mod output;
mod outside;
mod seccomp;
mod shell;
mod watchdog;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use grants::PACKAGE_CACHES;
pub use outside::Outside;
pub use shell::{Command, End, Output, Sandbox};

use self::grants::Grants;
use self::watchdog::Limits;
use crate::config::{Config, SandboxMode};
use crate::model::{Code, Failure, Result, SandboxLevel};

/// What this machine can confine with, and what every sandbox on it may see.
#[derive(Debug)]
pub struct Host {
    mechanism: Mechanism,
    grants: Grants,
    limits: Limits,
}

#[derive(Debug)]
enum Mechanism {
    Namespaces(namespaces::Bubblewrap),
    Landlock(landlock::Abi),
    None,
}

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

    fn temp(&self) -> PathBuf {
        self.scratch.join("tmp")
    }

    /// Holds the pipes that carry commands' output.
    fn control(&self) -> PathBuf {
        self.scratch.join("control")
    }
}

impl Host {
    /// Tries the mechanisms that `sandbox.mode` allows. It never settles for none unasked.
    pub async fn detect(config: &Config) -> Result<Self> {
        let unavailable = |why: String| {
            Failure::new(Code::SandboxUnavailable, format!("commands can't be confined: {why}")).hint(
                "Install bubblewrap and allow it user namespaces, or use Linux 6.2 or later with Landlock on. \
                 sandbox.mode = \"none\" runs the model's commands with all of your rights.",
            )
        };
        let mechanism = match config.sandbox.mode {
            SandboxMode::None => Mechanism::None,
            SandboxMode::Landlock => Mechanism::Landlock(landlock::probe(config).map_err(unavailable)?),
            SandboxMode::Namespaces => Mechanism::Namespaces(namespaces::probe(config).await.map_err(unavailable)?),
            SandboxMode::Auto => match namespaces::probe(config).await {
                Ok(bubblewrap) => Mechanism::Namespaces(bubblewrap),
                Err(first) => Mechanism::Landlock(
                    landlock::probe(config).map_err(|second| unavailable(format!("{first}, and {second}")))?,
                ),
            },
        };
        Ok(Self { mechanism, grants: Grants::new(config), limits: Limits::new(config) })
    }

    pub fn level(&self) -> SandboxLevel {
        match self.mechanism {
            Mechanism::Namespaces(_) => SandboxLevel::Namespaces,
            Mechanism::Landlock(_) => SandboxLevel::Landlock,
            Mechanism::None => SandboxLevel::None,
        }
    }

    pub fn has_overlays(&self) -> bool {
        matches!(&self.mechanism, Mechanism::Namespaces(bubblewrap) if bubblewrap.has_overlays)
    }

    /// The path at which commands see a worktree.
    pub fn visible_root<'a>(&self, tree: &'a Path, checkout: &'a Path) -> &'a Path {
        if self.level() == SandboxLevel::Namespaces { checkout } else { tree }
    }

    pub fn require_free_disk(&self) -> Result<()> {
        self.limits.disk_shortage().map_or(Ok(()), |shortage| Err(Failure::new(Code::DiskFull, shortage)))
    }
}
