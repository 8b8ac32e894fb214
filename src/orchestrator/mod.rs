//! The library's front door.

mod cleanup;
mod control;
mod dispatch;
mod doctor;
mod draft;
mod evolve;
mod fleet;
mod preview;
mod resume;
mod session;
mod timeline;
mod watch;

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use cleanup::{Cleanup, Cleared};
pub use doctor::{Finding, Health};
pub use preview::{PlannedTask, Preview};

use crate::actors::{self, Approver, CustomTool, Proposal, Root, Services, Toolbox};
use crate::bridge::DeclaredTools;
use crate::config::Config;
use crate::git::{self, Repo};
use crate::model::{Code, Failure, Listing, Oid, OrFail, Origin, PlanOutcome, Result, Status, Work};
use crate::sandbox::Host;
use crate::store::{Step, Store};

/// How often the journal is read for what other processes write.
const POLL: Duration = Duration::from_millis(200);
/// How long cancelled work has to save itself before it is killed.
const GRACE: Duration = Duration::from_secs(30);

/// Runs tasks and plans, and reads the record of all work under its `home`.
///
/// It needs a Tokio runtime. Dropping it ends its work at once, as `interrupted`;
/// [`Orchestrator::shutdown`] lets the work end as `cancelled`.
pub struct Orchestrator {
    shared: Arc<Shared>,
    services: Arc<Services>,
    host: OnceCell<Arc<Host>>,
}

/// What an orchestrator shares with those made by [`Orchestrator::with_config`].
struct Shared {
    root: Root,
    jobs: TaskTracker,
    cancel_all: CancellationToken,
    dropped: CancellationToken,
    /// Its jobs are for the next daemon to take up, should it stop.
    is_daemon: bool,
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
        git::undo_interrupted(&store)?;
        let services = Arc::new(Services::new(config, store, Toolbox::new(tools, approver)?));
        let [cancel_all, dropped] = [(); 2].map(|()| CancellationToken::new());
        let shared = Shared { root: Root::start().await?, jobs: TaskTracker::new(), cancel_all, dropped, is_daemon };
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

    /// Where and when a task or plan was done.
    pub async fn origin(&self, id: &str) -> Result<Origin> {
        self.store().origin(&self.store().resolve(id).await?).await
    }

    /// How a task or plan stands. Here and in the other methods, the start of an id will do.
    pub async fn work(&self, id: &str) -> Result<Work> {
        self.store().work(&self.store().resolve(id).await?).await
    }

    /// The work of the repository that holds `dir`, or without one all work.
    pub async fn list(&self, dir: Option<&Path>) -> Result<Listing> {
        match dir {
            Some(dir) => self.store().list(Some(&git::root_of(dir, self.config()).await?)).await,
            None => self.store().list(None).await,
        }
    }

    /// What the work has changed so far, as a git diff.
    pub async fn diff(&self, id: &str) -> Result<Vec<u8>> {
        let work = self.work(id).await?;
        let repo = self.git(&self.store().job(work.id()).await?.repo).await?.repo;
        match self.change_of(&work, &repo).await? {
            Some((base, commit)) => repo.diff(&base, &commit).await,
            None => Ok(Vec::new()),
        }
    }

    /// Merges the work's own changes into the user's files, uncommitted, all or nothing. The merge is
    /// not checked again. Only completed work is taken, unless `force`. Returns the paths that changed.
    pub async fn land(&self, id: &str, force: bool) -> Result<Vec<String>> {
        let work = self.work(id).await?;
        let (id, status) = (work.id(), work.status());
        // Work that only failed to be applied is whole, and checked.
        let is_whole = match &work {
            Work::Task(task) => status == Status::Completed || task.branch.is_some(),
            Work::Plan(plan) if plan.evolution.is_some() => plan.branch.is_some(),
            Work::Plan(plan) => plan.tasks.iter().all(|task| task.status == Status::Completed),
        };
        if !status.is_finished() || !(is_whole || force) {
            let hint = if status.is_finished() {
                "Look at it with `brant diff`; --force takes it all the same."
            } else {
                "Wait until it has ended."
            };
            return Err(
                Failure::new(Code::NotCompleted, format!("{id} has not completed: its status is {status}")).hint(hint)
            );
        }
        let (git, store) = (self.git(&self.store().job(id).await?.repo).await?, self.store());
        let change = self.change_of(&work, &git.repo).await?;
        if !id.is_plan() {
            let mut record = store.task(id).await?;
            record.outcome.commit = change.map(|(_, commit)| commit);
            let paths = actors::apply_task(store, &git, &mut record).await?;
            return store.write(Step::task(&record)).await.map(|()| paths);
        }
        let Some((base, commit)) = change else { return Ok(Vec::new()) };
        let paths = actors::apply(store, &git, base, commit).await?;
        let (outcome, _) = store.plan(id).await?;
        store.write(Step::plan(&PlanOutcome { applied: true, ..outcome })).await.map(|()| paths)
    }

    /// The commits before and after the work.
    async fn change_of(&self, work: &Work, repo: &Arc<Repo>) -> Result<Option<(Oid, Oid)>> {
        match work {
            // The outcome is written when a task ends; until then its ref is ahead of it.
            Work::Task(task) if matches!(task.status, Status::Running | Status::Interrupted) => {
                if task.status == Status::Interrupted {
                    crate::worktree::recover(repo, &task.id).await?;
                }
                Ok(task.base.clone().zip(repo.find_commit(&git::task_ref(&task.id)).await?))
            }
            _ => Ok(work.change().map(|(base, commit)| (base.clone(), commit.clone()))),
        }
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
