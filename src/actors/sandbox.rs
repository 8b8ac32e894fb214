//! A worker's sandbox actor. It keeps one sandbox running, and starts another when that is stopped.

use std::sync::Arc;

use cap_std::fs::Dir;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef};
use tokio_util::sync::CancellationToken;

use super::address::{Answer, ask, spawn, tell};
use crate::model::{Code, Failure, OrFail, Result};
use crate::sandbox::{Command, Host, Output, Sandbox, Spec};

#[derive(Clone)]
pub struct Shell(ActorRef<Message>);

impl Shell {
    pub async fn start(host: Arc<Host>, supervisor: ActorCell) -> Result<Self> {
        spawn(SandboxActor, host, supervisor).await.map(Self)
    }

    pub fn cell(&self) -> ActorCell {
        self.0.get_cell()
    }

    /// Starts the sandbox ahead of its first use.
    pub fn open(&self, spec: Spec) {
        tell(&self.0, Message::Open(Box::new(spec)));
    }

    pub async fn run(&self, command: Command, cancel: CancellationToken) -> Result<Output> {
        ask(&self.0, |answer| Message::Run(command, cancel, answer)).await?
    }

    /// The worktree as commands see it.
    pub async fn root(&self) -> Result<Dir> {
        ask(&self.0, Message::Root).await?
    }

    /// Returns when every process in the sandbox is gone, and the worktree is free of it.
    pub async fn close(&self) -> Result<()> {
        ask(&self.0, Message::Close).await
    }
}

enum Message {
    Open(Box<Spec>),
    Run(Command, CancellationToken, Answer<Result<Output>>),
    Root(Answer<Result<Dir>>),
    Close(Answer<()>),
}

struct SandboxActor;

struct State {
    host: Arc<Host>,
    spec: Option<Box<Spec>>,
    sandbox: Option<Sandbox>,
    /// Why the last sandbox was stopped between commands. The next command's output says so.
    breach: Option<String>,
}

impl Actor for SandboxActor {
    type Msg = Message;
    type State = State;
    type Arguments = Arc<Host>;

    async fn pre_start(&self, _: ActorRef<Message>, host: Arc<Host>) -> Result<State, ActorProcessingErr> {
        Ok(State { host, spec: None, sandbox: None, breach: None })
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Open(spec) => {
                state.spec = Some(spec);
                // If it fails, the first use tries again and reports that.
                state.sandbox = state.take().await.ok();
            }
            Message::Run(command, cancel, answer) => drop(answer.send(state.run(&command, &cancel).await)),
            Message::Root(answer) => {
                let root = state.take().await.and_then(|sandbox| {
                    state.sandbox.insert(sandbox).root().or_fail(Code::SandboxFailed, "the worktree")
                });
                drop(answer.send(root));
            }
            Message::Close(answer) => {
                state.spec = None;
                if let Some(sandbox) = state.sandbox.take() {
                    sandbox.stop().await;
                }
                let _ = answer.send(());
            }
        }
        Ok(())
    }
}

impl State {
    async fn take(&mut self) -> Result<Sandbox> {
        if let Some(mut sandbox) = self.sandbox.take() {
            if !sandbox.has_died() {
                return Ok(sandbox);
            }
            self.breach = sandbox.stop().await;
        }
        let spec = self.spec.as_ref().ok_or_else(|| Failure::new(Code::SandboxFailed, "the sandbox is closed"))?;
        Sandbox::start(&self.host, spec).await
    }

    async fn run(&mut self, command: &Command, cancel: &CancellationToken) -> Result<Output> {
        let (mut output, sandbox) = self.take().await?.run(command, cancel).await?;
        self.sandbox = sandbox;
        if let Some(breach) = self.breach.take() {
            output
                .text
                .insert_str(0, &format!("[Before this command, your background processes were stopped: {breach}.]\n"));
        }
        Ok(output)
    }
}
