//! Runs commands under the kernel's confinement. docs/sandbox.md has the threat model.
//!
//! All of brant's Linux-specific code, and all of its `unsafe`, is in this module.

mod caches;
mod grants;
mod keeper;
mod landlock;
mod namespaces;
mod output;
mod outside;
mod programs;
mod registries;
mod seccomp;
mod shell;
mod spec;
mod variables;
mod watchdog;

use std::path::{Path, PathBuf};

pub use caches::CACHES;
pub use outside::Outside;
pub use shell::{Command, End, Output, Sandbox};
pub use spec::Spec;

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

    /// Whether commands see a worktree at the path of the user's checkout.
    pub fn keeps_paths(&self) -> bool {
        self.level() == SandboxLevel::Namespaces
    }

    /// The path at which commands see a worktree.
    pub fn visible_root<'a>(&self, tree: &'a Path, checkout: &'a Path) -> &'a Path {
        if self.keeps_paths() { checkout } else { tree }
    }

    /// What a sandbox must be given, if the programs in `folder` are to work in it.
    pub fn installation(&self, folder: &Path) -> Vec<PathBuf> {
        self.grants.installation(folder)
    }

    /// Whether every sandbox can read this path.
    pub fn shows(&self, path: &Path) -> bool {
        let caches = self.grants.caches.iter().map(|(_, folder)| folder);
        self.grants.readable.iter().chain(&self.grants.writable).chain(caches).any(|folder| path.starts_with(folder))
    }

    /// Whether every sandbox has this variable.
    pub fn sets(&self, variable: &str) -> bool {
        self.grants.variables.has(variable)
    }

    pub fn require_free_disk(&self) -> Result<()> {
        self.limits.disk_shortage().map_or(Ok(()), |shortage| Err(Failure::new(Code::DiskFull, shortage)))
    }
}
