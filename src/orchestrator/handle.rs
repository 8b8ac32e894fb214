//! The orchestrator itself: how it starts, what it holds, and how it ends.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::actors::git::Git;
use crate::actors::root::Root;
use crate::agent::tools::{Approver, CustomTool, Proposal, Toolbox};
use crate::bridge::DeclaredTools;
use crate::config::Config;
use crate::git::{self, Location, Repo};
use crate::job::Services;
use crate::model::{Code, Failure, Id, OrFail, Result};
use crate::sandbox::Host;
use crate::store::{JobRecord, Store};

/// How often the journal is read for what other processes write.
pub(super) const POLL: Duration = Duration::from_millis(200);
/// How long cancelled work has to save itself before it is killed.
const GRACE: Duration = Duration::from_secs(30);

/// Runs tasks and plans, and reads the record of all work under its `home`.
///
/// It needs a Tokio runtime. Dropping it ends its work at once, as `interrupted`;
/// [`Orchestrator::shutdown`] lets the work end as `cancelled`.
pub struct Orchestrator {
    pub(super) shared: Arc<Shared>,
    pub(super) services: Arc<Services>,
    host: OnceCell<Arc<Host>>,
}

/// What an orchestrator shares with those made by [`Orchestrator::with_config`].
pub(super) struct Shared {
    pub root: Root,
    pub jobs: TaskTracker,
    pub cancel_all: CancellationToken,
    dropped: CancellationToken,
    #[cfg(test)]
    pub plans: dashmap::DashMap<Id, tokio::sync::mpsc::UnboundedSender<crate::actors::plan::Message>>,
    /// Its jobs are for the next daemon to take up, should it stop.
    pub is_daemon: bool,
}

/// Sets up an [`Orchestrator`].
#[derive(Debug)]
pub struct Builder {
    config: Config,
    tools: Vec<CustomTool>,
    approver: Option<Approver>,
    pub(crate) is_daemon: bool,
}

impl Builder {
    /// Gives every worker one more tool.
    #[must_use]
    pub fn tool(mut self, tool: CustomTool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Has `judge` see each of a model's tool calls before it runs. The model reads a refusal's reason.
    /// The wait, for a person too, doesn't count against the task's time.
    #[must_use]
    pub fn approve<F>(mut self, judge: impl Fn(Proposal) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        self.approver = Some(Approver::new(judge));
        self
    }

    /// Opens the journal and starts the shared actors. The engine is not asked anything yet.
    pub async fn start(self) -> Result<Orchestrator> {
        let Self { mut config, tools, approver, is_daemon } = self;
        config.validate()?;
        // The journal holds prompts and source code.
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&config.home);
        let home = made.and_then(|()| config.home.canonicalize()).or_fail(Code::InvalidConfig, config.home.display());
        config.home = home.map_err(|failure| failure.hint("Set BRANT_HOME to a folder that you can write."))?;
        let store = Store::open(&config.home).await?;
        git::undo_interrupted(&store).await?;
        let root = Root::start(store.clone(), Toolbox::new(tools, approver)?).await?;
        let services = Arc::new(Services::new(config, store));
        let dropped = services.dropped.clone();
        let shared = Shared {
            root,
            jobs: TaskTracker::new(),
            cancel_all: CancellationToken::new(),
            dropped,
            #[cfg(test)]
            plans: Default::default(),
            is_daemon,
        };
        Ok(Orchestrator { shared: Arc::new(shared), services, host: OnceCell::new() })
    }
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
}

impl Options {
    /// Work on the repository that holds `dir`, with the result on a branch.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), base: None, apply: false, traceparent: None }
    }
}

impl Orchestrator {
    /// Starts one with the built-in tools.
    pub async fn start(config: Config) -> Result<Self> {
        Self::builder(config).start().await
    }

    /// Sets one up.
    pub fn builder(config: Config) -> Builder {
        Builder { config, tools: Vec::new(), approver: None, is_daemon: false }
    }

    /// Another handle on the same actors and journal, for work with other settings, such as another
    /// repository's. Work ends only when the last handle is dropped, or when any is shut down.
    pub fn with_config(&self, mut config: Config) -> Result<Self> {
        config.validate()?;
        config.home.clone_from(&self.config().home);
        Ok(Self {
            shared: self.shared.clone(),
            services: Arc::new(self.services.with_config(config)),
            host: OnceCell::new(),
        })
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
        // A daemon that was started on demand has no repository of its own.
        let dir = config.dir.as_deref().filter(|dir| !dir.starts_with(&config.home));
        git::resolve(given, dir, self.store(), &config.env).await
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
    pub async fn shutdown(self) {
        self.shared.cancel_all.cancel();
        self.shared.jobs.close();
        // What doesn't end in time is killed below, and its worktree is saved by the next to use it.
        let _ = tokio::time::timeout(GRACE, self.shared.jobs.wait()).await;
        self.shared.root.stop().await;
    }

    /// How many plans and lone tasks it is running.
    pub fn active(&self) -> usize {
        self.shared.jobs.len()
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
