//! A session's supervisor. It runs the session's tasks in order, each with a worker, a sandbox and
//! an AST actor of its own. If one of the three crashes, all are started again, within a budget.

use std::collections::VecDeque;

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};

use super::address::{Answer, RestartBudget, spawn, tell};
use super::ast::Ast;
use super::sandbox::Shell;
use super::worker::{Assignment, Work, WorkerActor};
use crate::model::{Code, EventKind, Failure, Result};
use crate::store::Step;

pub struct SessionActor;

/// The answer comes once the journal holds the task's result, or else says why it doesn't.
pub struct Assign(pub Assignment, pub Answer<Result<()>>);

#[derive(Default)]
pub struct State {
    /// The first is at work.
    queue: VecDeque<Assign>,
    /// The worker, then its helpers.
    team: Vec<ActorCell>,
    restarts: RestartBudget,
}

impl Actor for SessionActor {
    type Msg = Assign;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Assign>, (): ()) -> Result<State, ActorProcessingErr> {
        Ok(State::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<Assign>,
        assign: Assign,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        state.queue.push_back(assign);
        Ok(state.start_team(&myself).await?)
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Assign>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match event {
            SupervisionEvent::ActorTerminated(actor, ..) if state.team.first() == Some(&actor) => {
                state.end_task(Ok(()))
            }
            SupervisionEvent::ActorFailed(actor, cause) if state.team.contains(&actor) => state.recover(cause).await,
            _ => {}
        }
        Ok(state.start_team(&myself).await?)
    }
}

impl State {
    async fn start_team(&mut self, myself: &ActorRef<Assign>) -> Result<()> {
        let Some(Assign(assignment, _)) = self.queue.front().filter(|_| self.team.is_empty()) else { return Ok(()) };
        let shell = Shell::start(assignment.job.host.clone(), myself.get_cell()).await?;
        let ast = Ast::start(myself.get_cell()).await?;
        let worker = spawn(WorkerActor, (), myself.get_cell()).await?;
        self.team = vec![worker.get_cell(), shell.cell(), ast.cell()];
        tell(&worker, Work { assignment: assignment.clone(), shell, ast });
        Ok(())
    }

    fn end_task(&mut self, result: Result<()>) {
        self.team.drain(..).for_each(|actor| actor.kill());
        self.restarts = RestartBudget::default();
        if let Some(Assign(_, answer)) = self.queue.pop_front() {
            let _ = answer.send(result);
        }
    }

    async fn recover(&mut self, cause: ActorProcessingErr) {
        for actor in self.team.drain(..) {
            let _ = actor.kill_and_wait(None).await;
        }
        let Some(Assign(Assignment { job, id, .. }, _)) = self.queue.front() else { return };
        let failure = cause.downcast::<Failure>().map_or_else(
            |panic| Failure::new(Code::Crashed, format!("the worker crashed: {panic}")),
            |failure| *failure,
        );
        if failure.code == Code::Crashed && self.restarts.take() {
            let _ = job
                .store()
                .write(Step::of(id).event(&EventKind::Note { text: format!("{failure}; restarting it") }))
                .await;
            return;
        }
        self.end_task(Err(failure));
    }
}
