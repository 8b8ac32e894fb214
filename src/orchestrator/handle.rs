//! The orchestrator itself: what it holds, and how it ends.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::actors::git::Git;
use crate::actors::root::Root;
use crate::bridge::DeclaredTools;
use crate::config::Config;
use crate::embedding::CustomTool;
use crate::git::{self, Location, Repo};
use crate::job::Services;
use crate::model::{Code, Failure, Id, Result};
use crate::sandbox::Host;
use crate::store::{JobRecord, Store};

/// How often the journal is read for what other processes write.
pub(super) const POLL: Duration = Duration::from_millis(200);
/// How long cancelled work has to save itself before it is killed.
const GRACE: Duration = Duration::from_secs(30);

/// Runs tasks and plans, and reads the record of all work under its `home`.
///
/// It needs a Tokio runtime, and is cheap to clone. Dropping the last handle ends the work at once, as `interrupted`;
/// [`Orchestrator::shutdown`] lets the work end as `cancelled`.
#[derive(Clone)]
pub struct Orchestrator {
    pub(super) shared: Arc<Shared>,
    pub(super) services: Arc<Services>,
    /// The work that its shutdown ends: a tenant's own, or else all.
    pub(super) reach: Reach,
    host: Arc<OnceCell<Arc<Host>>>,
}

#[derive(Clone, Default)]
pub(super) struct Reach {
    pub jobs: TaskTracker,
    pub cancel: CancellationToken,
}

/// What an orchestrator shares with those made by [`Orchestrator::with_config`].
pub(super) struct Shared {
    pub root: Root,
    pub all: Reach,
    /// Each tenant's number, and the tokens that it has spent.
    pub tenants: tokio::sync::Mutex<std::collections::HashMap<String, (u64, Arc<AtomicU64>)>>,
    dropped: CancellationToken,
    #[cfg(test)]
    pub plans: dashmap::DashMap<Id, tokio::sync::mpsc::UnboundedSender<crate::actors::plan::Message>>,
    /// Its jobs are for the next daemon to take up, should it stop.
    pub is_daemon: bool,
}

/// Where work is done, and what becomes of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The repository, or any folder in it.
    pub dir: PathBuf,
    /// The revision to start from. Without one, it is HEAD plus the uncommitted files.
    pub base: Option<String>,
    /// Also put completed work into the working files.
    pub apply: bool,
    /// A W3C trace context to join. Without one, the work's spans go under the current span.
    pub traceparent: Option<String>,
    /// More words for the system message of this work's workers. A session keeps the message that it began with.
    pub instructions: Option<String>,
}

impl Options {
    /// Work on the repository that holds `dir`, with the result on a branch.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), base: None, apply: false, traceparent: None, instructions: None }
    }
}

impl Orchestrator {
    pub(super) fn new(root: Root, services: Services, is_daemon: bool) -> Self {
        let shared = Shared {
            root,
            all: Reach::default(),
            tenants: Default::default(),
            dropped: services.dropped.clone(),
            #[cfg(test)]
            plans: Default::default(),
            is_daemon,
        };
        Self { reach: shared.all.clone(), shared: Arc::new(shared), services: Arc::new(services), host: Arc::default() }
    }

    /// Another handle, whose work has these tools too. Resume that work through such a handle as well.
    pub fn with_tools(&self, tools: impl IntoIterator<Item = CustomTool>) -> Result<Self> {
        let mut services = Services::clone(&self.services);
        services.tools.extend(tools);
        self.shared.root.tools.with(&[], services.tools.clone())?;
        Ok(self.with_services(services))
    }

    pub(super) fn with_services(&self, services: Services) -> Self {
        Self { services: Arc::new(services), ..self.clone() }
    }

    /// Another handle on the same actors and journal, for work with other settings, such as another
    /// repository's. Work ends only when the last handle is dropped, or when any is shut down.
    pub fn with_config(&self, mut config: Config) -> Result<Self> {
        config.validate()?;
        config.home.clone_from(&self.config().home);
        Ok(Self { host: Arc::default(), ..self.with_services(self.services.with_config(config)) })
    }

    /// The user's declared tools, for a caller in `dir`.
    pub fn declared_tools(&self, dir: impl Into<PathBuf>) -> DeclaredTools {
        let dir = dir.into();
        DeclaredTools::new(self.config().clone(), self.store().clone(), std::path::absolute(&dir).unwrap_or(dir))
    }

    pub(super) async fn host(&self) -> Result<Arc<Host>> {
        self.host.get_or_try_init(async || Host::detect(self.config()).await.map(Arc::new)).await.cloned()
    }

    pub(super) async fn git(&self, dir: &Path) -> Result<Git> {
        self.shared.root.git(Repo::open(dir, self.config(), self.store()).await?).await
    }

    /// The journal's name for the checkout that holds `dir`.
    pub(crate) async fn checkout(&self, dir: Option<&Path>) -> Result<Option<String>> {
        let Some(dir) = dir else { return Ok(None) };
        let key = Location::of(dir, &self.config().env).await?.key(self.store(), &self.config().env).await?;
        // It may have been moved since it was last seen.
        git::undo_interrupted(self.store()).await.map(|()| Some(key))
    }

    /// The id that `given` stands for. Every method that takes an id takes the same: an id, its start, the name of a
    /// plan or task, or `last`. A name means the latest in the repository whose settings were loaded.
    pub async fn resolve(&self, given: &str) -> Result<Id> {
        let config = self.config();
        git::resolve(given, config.dir.as_deref(), self.store(), &config.env).await
    }

    /// If its checkout is gone, the one whose settings were loaded may be the same under a new name.
    pub(super) async fn job(&self, id: &Id) -> Result<JobRecord> {
        let job = self.store().job(id).await?;
        if job.repo.is_dir() || self.checkout(self.config().dir.as_deref()).await.is_err() {
            return Ok(job);
        }
        self.store().job(id).await
    }

    pub(super) async fn git_of(&self, job: &JobRecord) -> Result<Git> {
        if !job.repo.is_dir() {
            let message = format!("the repository of {} is no longer at {}", job.id, job.repo.display());
            return Err(Failure::new(Code::NotFound, message).hint("Run this in the folder where it is now."));
        }
        self.git(&job.repo).await
    }

    /// Cancels all work, waits until it is saved, and stops the actors.
    /// A tenant's handle cancels only the work that it and its clones started, and stops nothing else.
    pub async fn shutdown(self) {
        self.reach.cancel.cancel();
        self.reach.jobs.close();
        // What doesn't end in time is killed with the actors, and its worktree is saved by the next to use it.
        let _ = tokio::time::timeout(GRACE, self.reach.jobs.wait()).await;
        if self.services.account.is_none() {
            self.shared.root.stop().await;
        }
    }

    /// How many plans and lone tasks it is running.
    pub fn active(&self) -> usize {
        self.reach.jobs.len()
    }

    pub(crate) fn store(&self) -> &Store {
        &self.services.store
    }

    /// The settings that it works with.
    pub fn config(&self) -> &Config {
        &self.services.config
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.dropped.cancel();
        self.root.kill();
    }
}

impl std::fmt::Debug for Orchestrator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Orchestrator").field("home", &self.config().home).finish_non_exhaustive()
    }
}
