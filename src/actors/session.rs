//! A session's supervisor. It runs the session's tasks in order: it takes the session's lock, rolls the session if that
//! is due, and starts a worker with a sandbox and an AST actor. If one of the three crashes, all start again.

use std::collections::VecDeque;
use std::sync::Arc;

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio_util::task::AbortOnDropHandle;

use super::address::{Answer, RestartBudget, run_beside, spawn, tell};
use super::ast::Ast;
use super::sandbox::Shell;
use super::worker::{self, Order, WorkerActor};
use crate::agent::tools::Toolbox;
use crate::agent::{Assignment, Briefing, Worker, brief, conversation_id};
use crate::job::{abandon_task, unless_cancelled};
use crate::model::{Code, Failure, Id, Result};
use crate::store::Lock;

pub struct SessionActor(pub Arc<Toolbox>);

pub enum Message {
    /// The answer comes once the journal holds the task's result, or else says why it doesn't.
    Assign(Box<Assignment>, Answer<Result<()>>),
    Order(Id, Order),
    /// The first task has its turn, and a briefing unless nothing is left for a worker to do.
    Prepared(Result<Option<(Option<Lock>, Box<Briefing>)>>),
    Ended(Result<()>),
}

enum Stage {
    Idle,
    /// The task is being briefed, or ended without a worker.
    Busy {
        _activity: AbortOnDropHandle<()>,
    },
    Working {
        worker: ActorRef<worker::Message>,
        helpers: [ActorCell; 2],
    },
}

pub struct State {
    myself: ActorRef<Message>,
    /// The stage is that of the first.
    queue: VecDeque<(Box<Assignment>, Answer<Result<()>>)>,
    stage: Stage,
    /// Keeps the session's tasks in other processes waiting, until this one's result is recorded.
    turn: Option<Lock>,
    restarts: RestartBudget,
}

impl Actor for SessionActor {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        Ok(State { myself, queue: VecDeque::new(), stage: Stage::Idle, turn: None, restarts: RestartBudget::default() })
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Assign(assignment, answer) => state.queue.push_back((assignment, answer)),
            Message::Order(task, order) => state.pass_on(&task, order),
            Message::Prepared(Ok(Some((turn, briefing)))) => {
                state.turn = state.turn.take().or(turn);
                state.start_worker(briefing, self.0.clone()).await?;
            }
            Message::Prepared(Ok(None)) => state.end_task(Ok(())),
            Message::Prepared(Err(failure)) => state.recover(failure).await,
            Message::Ended(recorded) => state.end_task(recorded),
        }
        state.prepare_next(&self.0);
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let team = state.team();
        match event {
            SupervisionEvent::ActorTerminated(actor, ..) if team.first() == Some(&actor) => state.end_task(Ok(())),
            SupervisionEvent::ActorFailed(actor, cause) if team.contains(&actor) => {
                let crashed = |panic| Failure::new(Code::Crashed, format!("the worker crashed: {panic}"));
                state.recover(cause.downcast::<Failure>().map_or_else(crashed, |failure| *failure)).await;
            }
            _ => {}
        }
        state.prepare_next(&self.0);
        Ok(())
    }
}

impl State {
    /// The worker, then its helpers.
    fn team(&self) -> Vec<ActorCell> {
        let Stage::Working { worker, helpers } = &self.stage else { return Vec::new() };
        [&[worker.get_cell()][..], helpers].concat()
    }

    fn prepare_next(&mut self, tools: &Toolbox) {
        let (Stage::Idle, Some((assignment, _))) = (&self.stage, self.queue.front()) else { return };
        let prepare = prepare((**assignment).clone(), self.turn.is_some(), tools.definitions.get().len());
        self.stage = Stage::Busy {
            _activity: assignment.span.in_scope(|| run_beside(&self.myself, prepare, Message::Prepared)),
        };
    }

    async fn start_worker(&mut self, briefing: Box<Briefing>, tools: Arc<Toolbox>) -> Result<()> {
        let Some((assignment, _)) = self.queue.front() else { return Ok(()) };
        let shell = Shell::start(assignment.job.host.clone(), self.myself.get_cell()).await?;
        let ast = Ast::start(self.myself.get_cell()).await?;
        let helpers = [shell.cell(), ast.cell()];
        let worker = Box::new(Worker::new(assignment, *briefing, tools, shell, ast));
        self.stage = Stage::Working { worker: spawn(WorkerActor, worker, self.myself.get_cell()).await?, helpers };
        Ok(())
    }

    fn pass_on(&mut self, task: &Id, order: Order) {
        let is_first = self.queue.front().is_some_and(|(assignment, _)| assignment.id == *task);
        match (&self.stage, order) {
            (Stage::Working { worker, .. }, _) if is_first => tell(worker, worker::Message::Order(order)),
            (_, Order::Stop) if is_first => self.queue[0].0.stop.cancel(),
            // It had not begun, so the command has ended it already.
            (_, Order::Stop) => {
                let place = self.queue.iter().position(|(assignment, _)| assignment.id == *task);
                place.and_then(|place| self.queue.remove(place)).map(|(_, answer)| answer.send(Ok(())));
            }
            (_, Order::Listen) => {}
        }
    }

    fn end_task(&mut self, recorded: Result<()>) {
        self.team().iter().for_each(ActorCell::kill);
        self.stage = Stage::Idle;
        self.turn = None;
        self.restarts = RestartBudget::default();
        if let Some((_, answer)) = self.queue.pop_front() {
            let _ = answer.send(recorded);
        }
    }

    async fn recover(&mut self, failure: Failure) {
        for actor in self.team() {
            let _ = actor.kill_and_wait(None).await;
        }
        self.stage = Stage::Idle;
        let Some((assignment, _)) = self.queue.front() else { return };
        let (job, id) = (assignment.job.clone(), assignment.id.clone());
        if failure.code == Code::Crashed && self.restarts.take() {
            let _ = job.store().note(&id, format!("{failure}; restarting it")).await;
        } else {
            let abandon = async move { abandon_task(&job, &id, job.explain(failure)).await };
            self.stage = Stage::Busy { _activity: run_beside(&self.myself, abandon, Message::Ended) };
        }
    }
}

async fn prepare(
    assignment: Assignment,
    has_turn: bool,
    tool_bytes: usize,
) -> Result<Option<(Option<Lock>, Box<Briefing>)>> {
    let Assignment { job, session, stop, .. } = &assignment;
    let turn = match session.as_ref().filter(|_| !has_turn) {
        Some(session) => Some(unless_cancelled(stop, job.store().lock(&conversation_id(job, session))).await?),
        None => None,
    };
    Ok(Box::pin(brief(&assignment, tool_bytes)).await?.map(|briefing| (turn, Box::new(briefing))))
}
