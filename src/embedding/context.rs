//! What a custom tool is handed. It asks the worker for each thing, so it reaches nothing once its call has ended.

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::files::Files;
use crate::model::{Code, Failure, Id, Result};

/// The task on whose behalf a [`CustomTool`](super::CustomTool) runs. It works until that call has ended.
#[derive(Clone, Debug)]
pub struct ToolContext {
    task: Id,
    tenant: Option<String>,
    cancel: CancellationToken,
    errands: mpsc::UnboundedSender<Errand>,
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CommandOutput {
    /// Absent if it was stopped, as for its time or its memory.
    pub exit_code: Option<i32>,
    /// Its standard output and error, together.
    pub text: String,
}

pub enum Errand {
    Run(String, oneshot::Sender<Result<CommandOutput>>),
    UseFiles(Box<dyn FnOnce(Result<Files>) + Send>),
}

impl ToolContext {
    pub(crate) fn new(
        task: Id,
        tenant: Option<String>,
        cancel: CancellationToken,
    ) -> (Self, mpsc::UnboundedReceiver<Errand>) {
        let (errands, received) = mpsc::unbounded_channel();
        (Self { task, tenant, cancel, errands }, received)
    }

    /// The task whose model made the call.
    pub fn task(&self) -> &Id {
        &self.task
    }

    /// The name of that task's [`Tenant`](super::Tenant), if it has one.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// Runs a shell command in the task's sandbox, at the root of its worktree.
    pub async fn run(&self, command: impl Into<String>) -> Result<CommandOutput> {
        self.ask(|answer| Errand::Run(command.into(), answer)).await
    }

    /// Reads or edits the task's files, on a thread that may block. Edits are held to the task's scope.
    pub async fn files<T: Send + 'static>(&self, work: impl FnOnce(&Files) -> Result<T> + Send + 'static) -> Result<T> {
        self.ask(|answer| Errand::UseFiles(Box::new(|files| drop(answer.send(files.and_then(|files| work(&files)))))))
            .await
    }

    /// Returns when the task is cancelled, or the call has ended. It is for work that the tool has spawned:
    /// the tool's own future is dropped then.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    async fn ask<T>(&self, errand: impl FnOnce(oneshot::Sender<Result<T>>) -> Errand) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let _ = self.errands.send(errand(answer));
        let too_late = |_| Failure::new(Code::NotRunning, "the tool's call has ended").hint("Finish within the call.");
        answered.await.map_err(too_late)?
    }
}
