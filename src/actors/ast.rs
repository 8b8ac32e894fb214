//! A worker's AST actor. It parses, searches and edits off the async threads, one request at a time.
//! A parser that panics takes down only this worker's actors, which are then restarted.

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef};

use super::address::{ask, spawn};
use crate::files::Files;
use crate::model::Result;

#[derive(Clone)]
pub struct Ast(ActorRef<Request>);

struct Request(Box<dyn FnOnce() + Send>);

impl Ast {
    pub async fn start(supervisor: ActorCell) -> Result<Self> {
        spawn(AstActor, (), supervisor).await.map(Self)
    }

    pub fn cell(&self) -> ActorCell {
        self.0.get_cell()
    }

    pub async fn run<T: Send + 'static>(
        &self,
        files: Files,
        work: impl FnOnce(&Files) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        ask(&self.0, |answer| Request(Box::new(move || drop(answer.send(work(&files)))))).await?
    }
}

struct AstActor;

impl Actor for AstActor {
    type Msg = Request;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Request>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Request>,
        Request(work): Request,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        Ok(tokio::task::spawn_blocking(work).await?)
    }
}
