//! Acts on running work, and on the engines.

use futures_util::future::join_all;

use super::Orchestrator;
use crate::engine::{Client, EngineStatus};
use crate::model::{Code, Failure, Id, Result, Work};
use crate::store::Command;

const MAX_STEERING_BYTES: usize = 64 << 10;

impl Orchestrator {
    /// Asks work to stop, whichever process runs it, and returns at once. What it has done is kept on its ref.
    pub async fn cancel(&self, id: &str) -> Result<()> {
        let id = self.store().resolve(id).await?;
        if self.store().is_open(&id).await? {
            self.store().send(&id, Command::Cancel).await?;
            // No daemon should take up a job that nobody wants.
            self.store().set_caller(&id, None).await?;
            // Its repository may be gone, and then it stays `interrupted`.
            let _ = self.end_orphan(&id, Failure::cancelled()).await;
        }
        self.services.running.get(&id).inspect(|cancel| cancel.cancel());
        Ok(())
    }

    /// Like [`Orchestrator::cancel`], and gives the work a few seconds to end before it says how it stands.
    pub async fn cancel_and_settle(&self, id: &str) -> Result<Work> {
        /// A task that waits for others is cancelled only when its turn comes.
        const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);
        self.cancel(id).await?;
        let _ = tokio::time::timeout(PATIENCE, self.wait(id)).await;
        self.work(id).await
    }

    /// Gives a `prompt` task's worker more words at its next step, whichever process runs it.
    pub async fn steer(&self, id: &str, text: &str) -> Result<()> {
        if text.trim().is_empty() || text.len() > MAX_STEERING_BYTES {
            return Err(Failure::new(Code::InvalidInput, "the text is empty, or over 64 KiB"));
        }
        self.store().send(&self.at_work(id).await?, Command::Steer(text)).await
    }

    /// Gives a running `prompt` task more turns than its budget has.
    pub async fn extend(&self, id: &str, turns: u32) -> Result<()> {
        self.store().send(&self.at_work(id).await?, Command::Extend(turns)).await
    }

    /// The full id of a task whose model has yet to finish.
    async fn at_work(&self, id: &str) -> Result<Id> {
        let id = self.store().resolve(id).await?;
        let record = if id.is_plan() {
            None
        } else {
            Some(self.store().task(&id).await?).filter(|record| record.task.needs_model())
        };
        let record = record.ok_or_else(|| {
            Failure::new(Code::InvalidInput, format!("{id} has no model to steer")).hint("Name a `prompt` task.")
        })?;
        if record.progress.handed_in || !self.is_pending(&id).await? {
            return Err(Failure::new(Code::NotRunning, format!("the worker of {id} has ended"))
                .hint("Follow up in its session, or resume it."));
        }
        Ok(id)
    }

    /// How each configured engine stands. One that has requests is watched for up to ten seconds.
    pub async fn engine_status(&self) -> Result<Vec<EngineStatus>> {
        Ok(join_all(Client::all(self.config())?.iter().map(Client::status)).await)
    }

    /// Starts the engines that don't run, with their configured commands, and waits until all are warm.
    pub async fn start_engines(&self) -> Result<()> {
        join_all(Client::all(self.config())?.iter().map(Client::start)).await.into_iter().collect()
    }

    /// Stops the engines with their configured commands. Unless `force`, it refuses while work runs.
    pub async fn stop_engines(&self, force: bool) -> Result<()> {
        for job in self.store().live_jobs().await?.iter().filter(|_| !force) {
            let work = self.store().work(job).await?;
            if let Some(task) = work.tasks().iter().find(|task| !task.status.is_finished() && task.session_id.is_some())
            {
                return Err(Failure::new(Code::EngineBusy, format!("{} is using the engine", task.id)));
            }
        }
        join_all(Client::all(self.config())?.iter().map(Client::stop)).await.into_iter().collect()
    }
}
