//! The git actor: one per repository. It bounds the git work in flight, and sees each operation
//! through even if its caller is cancelled or crashes, so none is left half done.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef};
use tokio::task::JoinSet;

use super::address::{Address, ask, spawn, tell};
use crate::git::Repo;
use crate::model::Result;
use crate::telemetry::spans;

#[derive(Clone)]
pub struct GitActorAddress(Address<Message>);

impl GitActorAddress {
    pub async fn start(supervisor: ActorCell) -> Result<Self> {
        Ok(Self(Address::new(spawn(GitActor, (), supervisor).await?)))
    }

    pub fn is(&self, actor: &ActorCell) -> bool {
        self.0.current().get_id() == actor.get_id()
    }

    pub async fn restart(&self, supervisor: ActorCell) -> Result<()> {
        self.0.rebind(spawn(GitActor, (), supervisor).await?);
        Ok(())
    }
}

#[derive(Clone)]
pub struct Git {
    pub repo: Arc<Repo>,
    pub actor: GitActorAddress,
}

impl Git {
    /// Runs `operation` when there is room. It must not wait for another operation of this actor.
    pub async fn run<T, F>(&self, name: &str, operation: impl FnOnce(Arc<Repo>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let operation = spans::within(spans::git(name), operation(self.repo.clone()));
        ask(&self.actor.0.current(), |answer| Message::Run(Box::pin(async move { drop(answer.send(operation.await)) })))
            .await?
    }
}

enum Message {
    Run(BoxFuture<'static, ()>),
    Done,
}

struct GitActor;

struct State {
    queue: VecDeque<BoxFuture<'static, ()>>,
    running: JoinSet<()>,
    room: usize,
}

/// Reports an operation's end, even if it panics.
struct Running(ActorRef<Message>);

impl Drop for Running {
    fn drop(&mut self) {
        tell(&self.0, Message::Done);
    }
}

impl Actor for GitActor {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(State { queue: VecDeque::new(), running: JoinSet::new(), room: (2 * cores).clamp(4, 16) })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Run(operation) => state.queue.push_back(operation),
            Message::Done => state.room += 1,
        }
        while state.running.try_join_next().is_some() {}
        if state.room > 0
            && let Some(operation) = state.queue.pop_front()
        {
            state.room -= 1;
            let running = Running(myself);
            state.running.spawn(async move {
                operation.await;
                drop(running);
            });
        }
        Ok(())
    }
}
