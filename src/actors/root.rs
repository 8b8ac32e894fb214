//! The root of the tree. It starts the shared actors, restarts them within a budget, and finds or
//! makes the session for each task.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;

use super::address::{Answer, RestartBudget, ask, spawn, tell};
use super::engine::{Engine, Setup};
use super::git::{Git, GitAddress};
use super::session::{self, SessionActor};
use super::worker::Order;
use crate::agent::Assignment;
use crate::agent::tools::Toolbox;
use crate::engine::{Client, Model, model_of};
use crate::git::Repo;
use crate::job::{Access, Engines, Services, abandon_task};
use crate::model::{Code, Failure, Id, OrFail, Result};
use crate::store::Store;

/// A job that has just ended holds its engine for a moment longer.
const RETURN_PATIENCE: Duration = Duration::from_millis(600);

#[derive(Clone)]
pub struct Root {
    actor: ActorRef<Message>,
    pub tools: Arc<Toolbox>,
}

/// A checkout and a session in it. A task that has no session stands for one.
type SessionKey = (String, String);

impl Root {
    pub async fn start(store: Store, tools: Toolbox) -> Result<Self> {
        let tools = Arc::new(tools);
        let started = Actor::spawn(None, RootActor { store, tools: tools.clone() }, ()).await;
        started.map(|(actor, _)| Self { actor, tools }).or_fail(Code::Crashed, "the root actor did not start")
    }

    /// The one actor in front of the configured engine, with the model that it serves.
    pub async fn engine(&self, services: &Services) -> Result<(Engine, Model)> {
        let clients = services.clients()?;
        let model = model_of(&Vec::from_iter(clients.iter().map(|client| services.own_client(client)))).await?;
        loop {
            let setup = Setup {
                config: services.config.engine.clone(),
                clients: clients.clone(),
                store: services.store.clone(),
            };
            match ask(&self.actor, |answer| Message::Engine(Box::new(setup), answer)).await?? {
                Offer::Lent(engine) => return Ok((engine, model)),
                Offer::InOtherUse(engine, failure) => {
                    tokio::time::timeout(RETURN_PATIENCE, engine.all_returned()).await.map_err(|_| failure)?
                }
            }
        }
    }

    /// The engines with these names in `[engines]`, and the usual one for none.
    pub async fn engines(
        &self,
        services: &Services,
        names: impl IntoIterator<Item = Option<String>>,
    ) -> Result<Engines> {
        let mut engines = Engines::default();
        for name in std::collections::BTreeSet::from_iter(names) {
            let config = name.as_ref().map_or(Ok(services.config.clone()), |name| services.config.on_engine(name))?;
            let (engine, model) = self.engine(&services.with_config(config.clone())).await?;
            engines.0.insert(name, Access { engine, model, config: config.engine });
        }
        Ok(engines)
    }

    pub async fn git(&self, repo: Repo) -> Result<Git> {
        let actor = ask(&self.actor, |answer| Message::Git(repo.common_dir.clone(), answer)).await??;
        Ok(Git { repo: Arc::new(repo), actor })
    }

    /// Runs a task in its session, until the journal holds its result or has it as handed in.
    /// It takes its place in line at once, before the future is polled.
    pub fn assign(&self, assignment: Assignment) -> impl Future<Output = Result<()>> + use<> {
        let (job, id) = (assignment.job.clone(), assignment.id.clone());
        let (answer, answered) = oneshot::channel();
        tell(&self.actor, Message::Assign(Box::new(assignment), answer));
        let served = Served(self.actor.clone(), id.clone());
        // It goes on without its sender, which may be a plan's actor that crashes.
        let assigned = job.assignments.clone().spawn(async move {
            let _served = served;
            match answered.await.or_fail(Code::Crashed, "the task's session stopped") {
                Err(failure) if !job.services.dropped.is_cancelled() => abandon_task(&job, &id, failure).await,
                recorded => recorded.flatten(),
            }
        });
        async { assigned.await.or_fail(Code::Crashed, "the task's session stopped")? }
    }

    pub fn order(&self, task: &Id, order: Order) {
        tell(&self.actor, Message::Order(task.clone(), order));
    }

    pub(super) fn cell(&self) -> ractor::ActorCell {
        self.actor.get_cell()
    }

    /// Ends every actor at once. Their processes die with them.
    pub fn kill(&self) {
        self.actor.kill();
    }

    pub async fn stop(&self) {
        let _ = self.actor.stop_and_wait(None, None).await;
    }
}

enum Message {
    Engine(Box<Setup>, Answer<Result<Offer>>),
    Git(PathBuf, Answer<Result<GitAddress>>),
    Assign(Box<Assignment>, Answer<Result<()>>),
    Order(Id, Order),
    Served(Id),
}

enum Offer {
    Lent(Engine),
    InOtherUse(Engine, Failure),
}

/// Reports that an assignment is over.
struct Served(ActorRef<Message>, Id);

impl Drop for Served {
    fn drop(&mut self) {
        tell(&self.0, Message::Served(self.1.clone()));
    }
}

struct RootActor {
    store: Store,
    tools: Arc<Toolbox>,
}

#[derive(Default)]
struct State {
    /// By the address of their main server.
    engines: HashMap<String, Engine>,
    gits: HashMap<PathBuf, GitAddress>,
    /// Each session that has assignments, and how many.
    sessions: HashMap<SessionKey, (ActorRef<session::Message>, usize)>,
    /// The session of each of a task's assignments. A plan that restarts makes a second.
    assigned: HashMap<Id, Vec<SessionKey>>,
    restarts: RestartBudget,
}

impl State {
    async fn engine(&mut self, setup: Setup, myself: &ActorRef<Message>) -> Result<Offer> {
        let address = setup.clients.first().map(Client::address).unwrap_or_default();
        if let Some(engine) = self.engines.get(&address) {
            match engine.setup().config.differs_in(&setup.config) {
                None => return Ok(Offer::Lent(engine.lend())),
                Some(key) if engine.is_lent() => {
                    let message = format!(
                        "running work uses {address} with another engine.{key}, which all of an engine's work must share"
                    );
                    return Ok(Offer::InOtherUse(engine.clone(), Failure::new(Code::SettingsDiffer, message)));
                }
                Some(_) => engine.stop(),
            }
        }
        let engine = Engine::start(setup, myself.get_cell()).await?;
        self.engines.insert(address, engine.clone());
        Ok(Offer::Lent(engine.lend()))
    }

    fn release(&mut self, task: Id) -> Option<()> {
        let mut keys = self.assigned.remove(&task)?;
        let key = keys.pop()?;
        self.assigned.extend((!keys.is_empty()).then_some((task, keys)));
        match self.sessions.remove(&key)? {
            (session, 1) => session.stop(None),
            (session, count) => drop(self.sessions.insert(key, (session, count - 1))),
        }
        Some(())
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
                    None => GitAddress::start(self.store.clone(), myself.get_cell())
                        .await
                        .inspect(|git| drop(state.gits.insert(repository, git.clone()))),
                };
                let _ = answer.send(git);
            }
            Message::Assign(assignment, answer) => {
                let name = assignment.session.clone().unwrap_or_else(|| assignment.id.to_string());
                let key = (assignment.job.git.repo.key.clone(), name);
                let (session, count) = match state.sessions.remove(&key) {
                    Some(known) => known,
                    None => (spawn(SessionActor(self.tools.clone()), (), myself.get_cell()).await?, 0),
                };
                state.assigned.entry(assignment.id.clone()).or_default().push(key.clone());
                tell(&session, session::Message::Assign(assignment, answer));
                state.sessions.insert(key, (session, count + 1));
            }
            Message::Order(task, order) => {
                if let Some((session, _)) = state.assigned.get(&task).and_then(|keys| state.sessions.get(&keys[0])) {
                    tell(session, session::Message::Order(task, order));
                }
            }
            Message::Served(task) => drop(state.release(task)),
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
