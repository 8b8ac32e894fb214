//! The library's front door.

mod cleanup;
mod dispatch;
mod draft;
mod preview;
mod resume;

use std::collections::VecDeque;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::Stream;
use futures_util::future::join_all;
use tokio::sync::{OnceCell, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use cleanup::{Cleanup, Cleared};
pub use preview::{PlannedTask, Preview};

use crate::actors::{self, CustomTool, Root, Services, Toolbox};
use crate::config::Config;
use crate::engine::{Client, EngineStatus};
use crate::git::{self, Repo};
use crate::model::{Code, Event, Failure, Id, Listing, Oid, OrFail, PlanOutcome, Result, Status, Work};
use crate::sandbox::Host;
use crate::store::{Step, Store};

/// How often the journal is read for what other processes write.
const POLL: Duration = Duration::from_millis(200);
const MAX_STEERING_BYTES: usize = 64 << 10;
/// How long cancelled work has to save itself before it is killed.
const GRACE: Duration = Duration::from_secs(30);

/// Runs tasks and plans, and reads the record of all work under its `home`.
///
/// It needs a Tokio runtime. Dropping it ends its work at once, as `interrupted`;
/// [`Orchestrator::shutdown`] lets the work end as `cancelled`.
pub struct Orchestrator {
    root: Root,
    services: Arc<Services>,
    host: OnceCell<Arc<Host>>,
    jobs: TaskTracker,
    cancel_all: CancellationToken,
    dropped: CancellationToken,
}

/// Sets up an [`Orchestrator`].
#[derive(Debug)]
pub struct Builder {
    config: Config,
    tools: Vec<CustomTool>,
}

impl Builder {
    /// Gives every worker one more tool.
    #[must_use]
    pub fn tool(mut self, tool: CustomTool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Opens the journal and starts the shared actors. The engine is not asked anything yet.
    pub async fn start(self) -> Result<Orchestrator> {
        let Self { mut config, tools } = self;
        config.validate()?;
        // The journal holds prompts and source code.
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&config.home);
        let home = made.and_then(|()| config.home.canonicalize()).or_fail(Code::InvalidConfig, config.home.display());
        config.home = home.map_err(|failure| failure.hint("Set BRANT_HOME to a folder that you can write."))?;
        let store = Store::open(&config.home).await?;
        let (root, services) = Root::start(config, store, Toolbox::new(tools)?).await?;
        let [cancel_all, dropped] = [(); 2].map(|()| CancellationToken::new());
        Ok(Orchestrator { root, services, host: OnceCell::new(), jobs: TaskTracker::new(), cancel_all, dropped })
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
        Builder { config, tools: Vec::new() }
    }

    /// How a task or plan stands. Here and in the other methods, the start of an id will do.
    pub async fn work(&self, id: &str) -> Result<Work> {
        self.store().work(&self.store().resolve(id).await?).await
    }

    /// Waits until the work has ended, whichever process runs it. Dropping the future cancels nothing.
    pub async fn wait(&self, id: &str) -> Result<Work> {
        let id = self.store().resolve(id).await?;
        let mut ended = self.store().endings();
        while !self.store().is_over(&id).await? {
            next_change(&mut ended).await;
        }
        self.store().work(&id).await
    }

    /// The events so far of a task, or of a plan and its tasks.
    pub async fn history(&self, id: &str) -> Result<impl Stream<Item = Result<Event>> + Send + Unpin + use<>> {
        Ok(read_events(self.store().clone(), self.store().resolve(id).await?, false))
    }

    /// Like [`Orchestrator::history`], and then each new event until the work has ended.
    pub async fn events(&self, id: &str) -> Result<impl Stream<Item = Result<Event>> + Send + Unpin + use<>> {
        Ok(read_events(self.store().clone(), self.store().resolve(id).await?, true))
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

    /// Asks work to stop, whichever process runs it, and returns at once. What it has done is kept on its ref.
    pub async fn cancel(&self, id: &str) -> Result<()> {
        let id = self.store().resolve(id).await?;
        match self.services.running.get(&id).map(|cancel| cancel.clone()) {
            Some(cancel) => cancel.cancel(),
            None if self.store().is_over(&id).await? => {}
            None => self.store().send(&id, None).await?,
        }
        Ok(())
    }

    /// Gives a `prompt` task's worker more words at its next step, whichever process runs it.
    pub async fn steer(&self, id: &str, text: &str) -> Result<()> {
        let id = self.store().resolve(id).await?;
        if text.trim().is_empty() || text.len() > MAX_STEERING_BYTES {
            return Err(Failure::new(Code::InvalidInput, "the text is empty, or over 64 KiB"));
        }
        let record = if id.is_plan() {
            None
        } else {
            Some(self.store().task(&id).await?).filter(|record| record.task.needs_model())
        };
        let record = record.ok_or_else(|| {
            Failure::new(Code::InvalidInput, format!("{id} has no model to steer")).hint("Name a `prompt` task.")
        })?;
        if record.progress.handed_in || self.store().is_over(&id).await? {
            return Err(Failure::new(Code::NotRunning, format!("the worker of {id} has ended"))
                .hint("Follow up in its session, or resume it."));
        }
        self.store().send(&id, Some(text)).await
    }

    /// How each configured engine stands. One that has requests is watched for up to ten seconds.
    pub async fn engine_status(&self) -> Vec<EngineStatus> {
        join_all(self.services.engine.clients().iter().map(Client::status)).await
    }

    /// Starts the engines that don't run, with their configured commands, and waits until all are warm.
    pub async fn start_engines(&self) -> Result<()> {
        join_all(self.services.engine.clients().iter().map(Client::start)).await.into_iter().collect()
    }

    /// Stops the engines with their configured commands. Unless `force`, it refuses while work runs.
    pub async fn stop_engines(&self, force: bool) -> Result<()> {
        if !force
            && let Some(task) = self
                .store()
                .list(None)
                .await?
                .tasks
                .iter()
                .find(|task| !task.status.is_finished() && task.session_id.is_some())
        {
            return Err(Failure::new(Code::EngineBusy, format!("{} is using the engine", task.id)));
        }
        join_all(self.services.engine.clients().iter().map(Client::stop)).await.into_iter().collect()
    }

    /// Cancels all work, waits until it is saved, and stops the actors.
    pub async fn shutdown(self) {
        self.cancel_all.cancel();
        self.jobs.close();
        // What doesn't end in time is killed below, and its worktree is saved by the next to use it.
        let _ = tokio::time::timeout(GRACE, self.jobs.wait()).await;
        self.root.stop().await;
    }

    fn store(&self) -> &Store {
        &self.services.store
    }

    fn config(&self) -> &Config {
        &self.services.config
    }
}

impl Drop for Orchestrator {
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

async fn next_change(changes: &mut watch::Receiver<()>) {
    let _ = tokio::time::timeout(POLL, changes.changed()).await;
}

/// Reads by cursor, so a slow reader loses nothing and holds up nobody.
fn read_events(store: Store, id: Id, follow: bool) -> impl Stream<Item = Result<Event>> + Send + Unpin {
    let start = (store.subscribe(), store, id, 0, VecDeque::<Event>::new());
    Box::pin(futures_util::stream::try_unfold(start, move |(mut added, store, id, cursor, mut batch)| async move {
        loop {
            if let Some(event) = batch.pop_front() {
                let cursor = event.seq;
                return Ok(Some((event, (added, store, id, cursor, batch))));
            }
            // Asked before the read, so that the last events are never missed.
            let is_last = !follow || store.is_over(&id).await?;
            batch = store.events(&id, cursor).await?.into();
            match (batch.is_empty(), is_last) {
                (true, true) => return Ok(None),
                (true, false) => next_change(&mut added).await,
                (false, _) => {}
            }
        }
    }))
}
