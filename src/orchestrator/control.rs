//! Acts on running work, and on the engines.

use futures_util::future::join_all;

use super::handle::Orchestrator;
use crate::engine::{Client, EngineStatus};
use crate::model::{Code, Failure, Id, Result, Work};
use crate::policy::lifecycle::{Refusal, Transition};

const MAX_STEERING_BYTES: usize = 64 << 10;

impl Orchestrator {
    /// Cancels work, whichever process runs it, and returns at once. From then on it neither starts nor lands, unless
    /// its branch was being moved already. What it has done is kept on its ref by the time that `wait` returns.
    pub async fn cancel(&self, id: &str) -> Result<()> {
        let id = self.resolve(id).await?;
        if self.store().is_open(&id).await? {
            let _is_stopping_already = self.store().cancel(&id).await?;
            // No daemon should take up a job that nobody wants.
            self.store().set_caller(&id, None).await?;
            // Its repository may be gone, and then its last changes stay in their worktree.
            let _ = self.end_orphan(&id, Failure::cancelled()).await;
        }
        Ok(())
    }

    /// Like [`Orchestrator::cancel`], and gives the work a few seconds to end before it says how it stands.
    pub async fn cancel_and_settle(&self, id: &str) -> Result<Work> {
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
        let id = self.at_work(id).await?;
        self.store().steer(&id, text).await?.map_err(|_| has_ended(&id))
    }

    /// Gives a running `prompt` task more turns than its budget has.
    pub async fn extend(&self, id: &str, turns: u32) -> Result<()> {
        let id = self.at_work(id).await?;
        self.store().extend(&id, turns).await?.map_err(|_| has_ended(&id))
    }

    /// The full id of a task whose model has yet to finish.
    async fn at_work(&self, id: &str) -> Result<Id> {
        let id = self.resolve(id).await?;
        if id.is_plan() || !self.store().task(&id).await?.task().needs_model() {
            return Err(
                Failure::new(Code::InvalidInput, format!("{id} has no model to steer")).hint("Name a `prompt` task.")
            );
        }
        if self.is_pending(&id).await? { Ok(id) } else { Err(has_ended(&id)) }
    }

    /// Gives a task that has ended another budget of turns, for when it is resumed.
    pub(crate) async fn set_turns(&self, id: &Id, turns: u32) -> Result<()> {
        let state = self.store().task(id).await?;
        let mut task = state.task().clone();
        task.budget.turns = Some(turns);
        self.store()
            .transition(state.version(), Transition::Redefine(Box::new(task)))
            .await?
            .map(drop)
            .map_err(Refusal::failure)
    }

    /// How each configured engine stands. One that has requests is watched for up to ten seconds.
    pub async fn engine_status(&self) -> Result<Vec<EngineStatus>> {
        Ok(join_all(self.services.clients()?.iter().map(Client::status)).await)
    }

    /// Starts the engines that don't run, with their configured commands, and waits until all are warm.
    pub async fn start_engines(&self) -> Result<()> {
        self.require_host("start the engines")?;
        join_all(self.services.clients()?.iter().map(Client::start)).await.into_iter().collect()
    }

    /// Stops the engines with their configured commands. Unless `force`, it refuses while work runs.
    pub async fn stop_engines(&self, force: bool) -> Result<()> {
        self.require_host("stop the engines")?;
        for job in self.store().live_jobs().await?.iter().filter(|_| !force) {
            let work = self.store().work(job).await?;
            if let Some(task) = work.tasks().iter().find(|task| !task.status.is_finished() && task.session_id.is_some())
            {
                return Err(Failure::new(Code::EngineBusy, format!("{} is using the engine", task.id)));
            }
        }
        join_all(self.services.clients()?.iter().map(Client::stop)).await.into_iter().collect()
    }
}

fn has_ended(id: &Id) -> Failure {
    Failure::new(Code::NotRunning, format!("the worker of {id} has ended"))
        .hint("Follow up in its session, or resume it.")
}
