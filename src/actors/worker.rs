//! The worker actor. It does one task, and passes on what it is told meanwhile.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio_util::task::AbortOnDropHandle;

use super::address::run_beside;
use crate::agent::{self, Signals, Worker};
use crate::fleet;
use crate::model::{Action, Result};

/// News for a task's worker. The journal has it already, so a worker that starts later needs none.
#[derive(Clone, Copy)]
pub enum Order {
    Stop,
    /// The user has said something, or given more turns.
    Listen,
}

pub enum Message {
    Order(Order),
    Done(Result<()>),
}

pub struct WorkerActor;

pub struct State {
    signals: Arc<Signals>,
    _work: AbortOnDropHandle<()>,
}

impl Actor for WorkerActor {
    type Msg = Message;
    type State = State;
    type Arguments = Box<Worker>;

    async fn pre_start(&self, myself: ActorRef<Message>, worker: Box<Worker>) -> Result<State, ActorProcessingErr> {
        let signals = worker.signals.clone();
        Ok(State { signals, _work: worker.span.clone().in_scope(|| run_beside(&myself, work(worker), Message::Done)) })
    }

    /// It stops when the journal holds the result, and fails if it doesn't.
    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Order(Order::Stop) => state.signals.stop.cancel(),
            Message::Order(Order::Listen) => state.signals.news.notify_one(),
            Message::Done(recorded) => recorded.map(|()| myself.stop(None))?,
        }
        Ok(())
    }
}

async fn work(mut worker: Box<Worker>) -> Result<()> {
    while !worker.has_handed_in() {
        let worked = match worker.task().action.clone() {
            _ if worker.job().has_runners() => Box::pin(fleet::delegate(&mut worker)).await,
            Action::Prompt(prompt) => {
                let prompt = agent::messages::with_hints(&prompt, &worker.record.progress.hints);
                agent::work(&mut worker, &prompt).await
            }
            Action::Rewrite(rewrite) => worker.rewrite(rewrite).await,
            Action::Run(command) => worker.run_command(&command).await,
        };
        // A hand-in is refused if the user has just said something, and then the work goes on.
        let handed_in = match worked {
            Ok(()) => worker.hand_in().await,
            failed => failed,
        };
        if let Err(failure) = handed_in
            && !Box::pin(worker.try_again(&failure)).await?
        {
            return worker.fail(failure).await;
        }
    }
    Box::pin(worker.land_if_alone()).await
}
