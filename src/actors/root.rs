//! The root of the tree. It starts the shared actors, restarts them within a budget, and finds or
//! makes the session for each task.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::address::{Answer, RestartBudget, ask, spawn, tell};
use super::engine::{Engine, Setup};
use super::git::{Git, GitActorAddress};
use super::session::{Assign, SessionActor};
use super::worker::{self, Assignment};
use super::{JobContext, Services, evolve, plan};
use crate::engine::{Client, Model, model_of};
use crate::git::Repo;
use crate::model::{Code, Evolve, Failure, OrFail, Result};
use crate::telemetry::spans;

#[derive(Clone)]
pub struct Root(ActorRef<Message>);

/// A repository and a session in it.
type SessionKey = (PathBuf, String);

impl Root {
    pub async fn start() -> Result<Self> {
        let started = Actor::spawn(None, RootActor, ()).await;
        started.map(|(actor, _)| Self(actor)).or_fail(Code::Crashed, "the root actor did not start")
    }

    /// The one actor in front of the configured engine, with the model that it serves.
    pub async fn engine(&self, services: &Services) -> Result<(Engine, Model)> {
        /// A job that has just ended holds its engine for a moment longer.
        const PAUSES: [u64; 3] = [10, 100, 500];
        let clients = Client::all(&services.config)?;
        let (model, mut pauses) = (model_of(&clients).await?, PAUSES.into_iter());
        loop {
            let setup = Setup {
                config: services.config.engine.clone(),
                clients: clients.clone(),
                store: services.store.clone(),
            };
            match (ask(&self.0, |answer| Message::Engine(Box::new(setup), answer)).await?, pauses.next()) {
                (Err(_), Some(pause)) => tokio::time::sleep(std::time::Duration::from_millis(pause)).await,
                (engine, _) => return Ok((engine?, model)),
            }
        }
    }

    pub async fn git(&self, repo: Arc<Repo>) -> Result<Git> {
        let actor = ask(&self.0, |answer| Message::Git(repo.common_dir.clone(), answer)).await??;
        Ok(Git { repo, actor })
    }

    /// Runs a plan that is in the journal, until the journal holds its result.
    pub fn run_plan(
        &self,
        job: Arc<JobContext>,
        cancel: CancellationToken,
        span: Span,
    ) -> impl Future<Output = Result<()>> + use<> {
        plan::run(self.clone(), job, cancel, span)
    }

    /// Like [`Self::run_plan`], for an optimisation.
    pub fn run_evolution(
        &self,
        job: Arc<JobContext>,
        request: Evolve,
        cancel: CancellationToken,
    ) -> impl Future<Output = Result<()>> + use<> {
        evolve::run(self.clone(), job, request, cancel)
    }

    /// Like [`Self::run_plan`], for a lone task.
    pub fn run_task(
        &self,
        job: Arc<JobContext>,
        session: Option<&str>,
        cancel: CancellationToken,
        span: Span,
    ) -> impl Future<Output = Result<()>> + use<> {
        let (id, start, withdraw) =
            (job.id.clone(), watch::channel(job.request.base.clone()).1, CancellationToken::new());
        let worked =
            self.assign(session, Assignment { job: job.clone(), id, start, cancel, withdraw, span: span.clone() });
        async move {
            worked.await?;
            job.store().task(&job.id).await?.outcome.error.inspect(|failure| spans::record_failure(&span, failure));
            Ok(())
        }
    }

    /// Runs a task in its session. It takes its place in line at once, before the future is polled.
    pub(super) fn assign(
        &self,
        session: Option<&str>,
        assignment: Assignment,
    ) -> impl Future<Output = Result<()>> + use<> {
        let key = (assignment.job.git.repo.root.clone(), worker::family(session.unwrap_or(&assignment.id)).to_owned());
        let (root, job, id) = (self.0.clone(), assignment.job.clone(), assignment.id.clone());
        let (answer, answered) = oneshot::channel();
        tell(&root, Message::Assign(key.clone(), Box::new(Assign(assignment, answer))));
        async move {
            let result = answered.await.or_fail(Code::Crashed, "the task's session stopped");
            tell(&root, Message::Served(key));
            match result.flatten() {
                Ok(()) => Ok(()),
                Err(failure) => worker::abandon(&job, &id, failure).await,
            }
        }
    }

    pub(super) fn cell(&self) -> ractor::ActorCell {
        self.0.get_cell()
    }

    /// Ends every actor at once. Their processes die with them.
    pub fn kill(&self) {
        self.0.kill();
    }

    pub async fn stop(&self) {
        let _ = self.0.stop_and_wait(None, None).await;
    }
}

enum Message {
    Engine(Box<Setup>, Answer<Result<Engine>>),
    Git(PathBuf, Answer<Result<GitActorAddress>>),
    Assign(SessionKey, Box<Assign>),
    Served(SessionKey),
}

struct RootActor;

#[derive(Default)]
struct State {
    /// By the address of their main server.
    engines: HashMap<String, Engine>,
    gits: HashMap<PathBuf, GitActorAddress>,
    /// Each session that has tasks, and how many.
    sessions: HashMap<SessionKey, (ActorRef<Assign>, usize)>,
    restarts: RestartBudget,
}

impl State {
    async fn engine(&mut self, setup: Setup, myself: &ActorRef<Message>) -> Result<Engine> {
        let address = setup.clients.first().map(Client::address).unwrap_or_default();
        if let Some(engine) = self.engines.get(&address) {
            match engine.setup().config.differs_in(&setup.config) {
                None => return Ok(engine.clone()),
                Some(key) if engine.is_in_use() => {
                    let message = format!(
                        "running work uses {address} with another engine.{key}, which all of an engine's work must share"
                    );
                    return Err(Failure::new(Code::SettingsDiffer, message));
                }
                Some(_) => engine.stop(),
            }
        }
        let engine = Engine::start(setup, myself.get_cell()).await?;
        self.engines.insert(address, engine.clone());
        Ok(engine)
    }
}

impl Actor for RootActor {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        Ok(State::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Engine(setup, answer) => drop(answer.send(state.engine(*setup, &myself).await)),
            Message::Git(repository, answer) => {
                let git = match state.gits.get(&repository) {
                    Some(git) => Ok(git.clone()),
                    None => GitActorAddress::start(myself.get_cell())
                        .await
                        .inspect(|git| drop(state.gits.insert(repository, git.clone()))),
                };
                let _ = answer.send(git);
            }
            Message::Assign(key, assign) => {
                let (session, tasks) = match state.sessions.remove(&key) {
                    Some(known) => known,
                    None => (spawn(SessionActor, (), myself.get_cell()).await?, 0),
                };
                tell(&session, *assign);
                state.sessions.insert(key, (session, tasks + 1));
            }
            Message::Served(key) => match state.sessions.remove(&key) {
                Some((session, 1)) => session.stop(None),
                Some((session, tasks)) => drop(state.sessions.insert(key, (session, tasks - 1))),
                None => {}
            },
        }
        Ok(())
    }

    /// A plan or a session that crashes is noticed by whoever waits for it.
    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let SupervisionEvent::ActorFailed(actor, _) = event else { return Ok(()) };
        if let Some(engine) = state.engines.values().find(|engine| engine.is(&actor))
            && state.restarts.take()
        {
            engine.restart(myself.get_cell()).await?;
        }
        if let Some(git) = state.gits.values().find(|git| git.is(&actor))
            && state.restarts.take()
        {
            git.restart(myself.get_cell()).await?;
        }
        Ok(())
    }
}
