//! How actors are reached, and how often they may be restarted.

use std::collections::VecDeque;
use std::time::Duration;

use ractor::{Actor, ActorCell, ActorRef, Message, MessagingErr};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use futures_util::FutureExt;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::model::{Code, Failure, OrFail, Result};

const RESTART_PATIENCE: Duration = Duration::from_secs(5);

/// Where an actor's answer goes.
pub type Answer<T> = oneshot::Sender<T>;

/// Sends a message that carries an [`Answer`], and waits for it.
pub async fn ask<M: Message, T>(actor: &ActorRef<M>, message: impl FnOnce(Answer<T>) -> M) -> Result<T> {
    let (answer, answered) = oneshot::channel();
    // A message that can't be delivered is dropped, and its answer with it.
    tell(actor, message(answer));
    answered.await.map_err(|_| Failure::new(Code::Crashed, "an actor stopped before it answered"))
}

/// Sends a message that means nothing once the actor is gone.
pub fn tell<M: Message>(actor: &ActorRef<M>, message: M) {
    let _ = actor.send_message(message);
}

/// Runs `activity` beside the actor, and sends it the result. A panic is a result too, or the actor would wait for ever.
pub fn run_beside<M: Message, T>(
    actor: &ActorRef<M>,
    activity: impl Future<Output = Result<T>> + Send + 'static,
    message: impl FnOnce(Result<T>) -> M + Send + 'static,
) -> AbortOnDropHandle<()> {
    let actor = actor.clone();
    let crashed = |panic: Box<dyn std::any::Any + Send>| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Failure::new(Code::Crashed, format!("a part of brant crashed: {}", text.unwrap_or("it panicked"))))
    };
    let activity = std::panic::AssertUnwindSafe(Box::pin(activity)).catch_unwind();
    let run = async move { tell(&actor, message(activity.await.unwrap_or_else(crashed))) };
    AbortOnDropHandle::new(tokio::spawn(run.boxed().in_current_span()))
}

pub async fn spawn<A: Actor>(actor: A, arguments: A::Arguments, supervisor: ActorCell) -> Result<ActorRef<A::Msg>> {
    // Unnamed, since names are process-wide and a program may have several orchestrators.
    let spawned = Actor::spawn_linked(None, actor, arguments, supervisor).await;
    spawned.map(|(actor, _)| actor).or_fail(Code::Crashed, "an actor did not start")
}

/// A shared actor, whichever of its incarnations is alive.
pub struct Address<M>(watch::Sender<ActorRef<M>>);

impl<M> Clone for Address<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Message> Address<M> {
    pub fn new(actor: ActorRef<M>) -> Self {
        Self(watch::Sender::new(actor))
    }

    pub fn current(&self) -> ActorRef<M> {
        self.0.borrow().clone()
    }

    pub fn rebind(&self, actor: ActorRef<M>) {
        self.0.send_replace(actor);
    }

    /// Sends a message that can't be sent twice. If the actor is between two incarnations, it waits for the next.
    pub async fn send(&self, mut message: M) {
        let mut incarnations = self.0.subscribe();
        loop {
            let sent = incarnations.borrow_and_update().send_message(message);
            let Err(MessagingErr::SendErr(unsent)) = sent else { return };
            if tokio::time::timeout(RESTART_PATIENCE, incarnations.changed()).await.is_err() {
                return;
            }
            message = unsent;
        }
    }

    /// Like [`ask`], and asks the next incarnation if this one dies first.
    pub async fn ask<T>(&self, message: impl Fn(Answer<T>) -> M) -> Result<T> {
        let mut incarnations = self.0.subscribe();
        loop {
            let actor = incarnations.borrow_and_update().clone();
            let answer = ask(&actor, &message).await;
            if answer.is_ok() || tokio::time::timeout(RESTART_PATIENCE, incarnations.changed()).await.is_err() {
                return answer;
            }
        }
    }
}

/// Allows a few restarts in any hour, so that a fault that recurs ends in an error.
#[derive(Default)]
pub struct RestartBudget(VecDeque<Instant>);

impl RestartBudget {
    pub fn take(&mut self) -> bool {
        const RESTARTS: usize = 3;
        self.0.retain(|restart| restart.elapsed() < Duration::from_secs(3600));
        let is_allowed = self.0.len() < RESTARTS;
        self.0.extend(is_allowed.then(Instant::now));
        is_allowed
    }
}
