//! The plan actor. It starts each task when those before it have landed, and feeds finished work
//! to the landing queue, one round at a time.
//!
//! It is built from the journal, so the same code starts a plan, resumes one and restarts after a crash.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};

use super::address::{Answer, RestartBudget, run_beside, spawn, tell};
use super::root::Root;
use super::worker::Order;
use crate::agent::Assignment;
use crate::job::Job;
use crate::landing::{Ending, Ledger, Reason, Rejection, Round, Trial, abandon_plan};
use crate::model::{Code, Failure, Id, Notice, NoticeCode, Oid, OrFail, Result};
use crate::policy::lifecycle::Command;
use crate::policy::schedule::{Schedule, Streak};
use crate::protocols::text::some_of;
use crate::telemetry::spans;

/// A round waits this long after a hand-in for more, while other tasks are at work, but never long.
const GATHER: Duration = Duration::from_millis(400);
const LONGEST_GATHER: Duration = Duration::from_secs(4);

pub enum Message {
    /// Someone has cancelled this task, or the whole plan.
    Cancelled(Id),
    /// A task's worker has ended, and the journal says how.
    Worked(usize, Result<()>),
    RoundEnded(Box<Result<Round>>),
    Wake,
    #[cfg(test)]
    Crash,
}

/// Runs a plan until the journal holds its result. Its workers go on while its actor is restarted.
pub async fn run(root: Root, job: Arc<Job>, mut mail: mpsc::UnboundedReceiver<Message>) -> Result<()> {
    let mut restarts = RestartBudget::default();
    loop {
        let (answer, mut answered) = oneshot::channel();
        let actor =
            spawn(PlanActor { root: root.clone(), job: job.clone(), span: Span::current() }, answer, root.cell())
                .await?;
        let result = loop {
            tokio::select! {
                result = &mut answered => break result.or_fail(Code::Crashed, "the plan's actor stopped").flatten(),
                Some(message) = mail.recv() => tell(&actor, message),
            }
        };
        match result {
            Ok(()) => return Ok(()),
            Err(failure) if failure.code == Code::Crashed && restarts.take() => {
                job.store().note(&job.id, format!("{failure}; restarting it")).await?
            }
            Err(failure) => {
                spans::record_failure(&Span::current(), &failure);
                return abandon_plan(&job, failure).await;
            }
        }
    }
}

struct PlanActor {
    root: Root,
    job: Arc<Job>,
    span: Span,
}

struct State {
    plan: Option<Plan>,
    answer: Option<Answer<Result<()>>>,
}

impl Actor for PlanActor {
    type Msg = Message;
    type State = State;
    type Arguments = Answer<Result<()>>;

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        answer: Answer<Result<()>>,
    ) -> Result<State, ActorProcessingErr> {
        tell(&myself, Message::Wake);
        Ok(State { plan: None, answer: Some(answer) })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let step = async {
            let plan = match &mut state.plan {
                Some(plan) => plan,
                None => state.plan.insert(Plan::load(myself.clone(), self).await?),
            };
            plan.step(message).await
        };
        match Box::pin(step).instrument(self.span.clone()).await {
            Ok(Going::On) => {}
            Ok(Going::Afresh) => {
                state.plan = None;
                tell(&myself, Message::Wake);
            }
            ended => {
                state.answer.take().map(|answer| answer.send(ended.map(drop)));
                myself.stop(None);
            }
        }
        Ok(())
    }
}

enum Going {
    On,
    /// The journal has more tasks than the actor knows.
    Afresh,
    Completed,
}

struct Plan {
    myself: ActorRef<Message>,
    root: Root,
    job: Arc<Job>,
    ledger: Ledger,
    schedule: Schedule,
    places: HashMap<Id, usize>,
    tip: watch::Sender<Oid>,
    working: BTreeMap<usize, AbortOnDropHandle<()>>,
    round: Option<AbortOnDropHandle<()>>,
    alarm: Option<AbortOnDropHandle<()>>,
    /// Groups that wait to land, each by one of its members.
    queue: Vec<usize>,
    /// When the first and the last of them came.
    gathering: Option<(Instant, Instant)>,
    /// Tasks that are resolving a conflict, and in which files.
    resolving: Vec<(usize, Vec<String>)>,
    /// Groups that conflict in those files too. Only one could win, so they wait their turn.
    parked: Vec<usize>,
    /// Groups that wait for a red tip to be mended, and whether each mends part of the failure.
    held: BTreeMap<usize, bool>,
    /// The latest round began when no more work could come.
    is_last_round: bool,
    streak: Streak,
}

impl Plan {
    async fn load(myself: ActorRef<Message>, PlanActor { root, job, .. }: &PlanActor) -> Result<Self> {
        let (ledger, schedule, ended) = Ledger::open(job).await?;
        let mut plan = Self {
            myself,
            root: root.clone(),
            job: job.clone(),
            places: (0..ledger.entries.len()).map(|task| (ledger.id(task).clone(), task)).collect(),
            tip: watch::Sender::new(ledger.tip().clone()),
            ledger,
            schedule,
            working: BTreeMap::new(),
            round: None,
            alarm: None,
            queue: Vec::new(),
            gathering: None,
            resolving: Vec::new(),
            parked: Vec::new(),
            held: BTreeMap::new(),
            is_last_round: false,
            streak: Streak::default(),
        };
        for task in ended {
            plan.lose(task).await?;
        }
        Ok(plan)
    }

    async fn step(&mut self, message: Message) -> Result<Going> {
        match message {
            _ if self.job.stop.is_cancelled() => return Err(Failure::cancelled()),
            Message::Cancelled(id) => match self.places.get(&id).copied() {
                Some(task) if !self.working.contains_key(&task) && self.ledger.collect(task).await?.is_err() => {
                    self.lose(task).await?
                }
                _ => {}
            },
            Message::Worked(task, recorded) => {
                self.working.remove(&task);
                recorded?;
                self.take_result(task).await?;
            }
            Message::RoundEnded(round) => {
                self.round = None;
                self.take_round((*round)?).await?;
            }
            Message::Wake => {}
            #[cfg(test)]
            Message::Crash => panic!("a test asked for a crash"),
        }
        self.start_tasks().await?;
        self.start_round();
        if !self.working.is_empty() || self.round.is_some() || !self.queue.is_empty() {
            return Ok(Going::On);
        }
        match Box::pin(self.close()).await {
            Ok(Ending::Completed) => Ok(Going::Completed),
            Ok(Ending::Grown) => Ok(Going::Afresh),
            Err(failure) => self.ledger.warn_if_unapplied().await.and(Err(failure)),
        }
    }

    async fn close(&mut self) -> Result<Ending> {
        if self.schedule.has_lost_any() {
            self.ledger.confirm_part().await?;
        }
        let unfinished = self.ledger.entries.iter().enumerate().filter(|(task, _)| !self.schedule.has_landed(*task));
        let names: Vec<_> = unfinished.map(|(_, entry)| &entry.name).collect();
        match self.streak.cause() {
            _ if names.is_empty() => self.ledger.complete_plan(&self.schedule.graph).await,
            Some(cause) => {
                let message = format!("the plan was stopped, since task after task failed alike: {cause}");
                Err(Failure::new(Code::TasksFailed, message).hint(&cause.hint))
            }
            None => {
                let message = format!(
                    "{} of {} tasks did not complete: {}",
                    names.len(),
                    self.ledger.entries.len(),
                    some_of(&names)
                );
                Err(Failure::new(Code::TasksFailed, message)
                    .hint(format!("`brant show {}` gives each task's reason.", self.job.id)))
            }
        }
    }

    async fn start_tasks(&mut self) -> Result<()> {
        while self.working.len() < self.job.config().budget.workers
            && self.streak.cause().is_none()
            && let Some(task) = self.schedule.start_next()
        {
            // The branch's tip, with the unlanded work on top that the task builds on.
            let start = match self.ledger.entries[task].restart_from.take() {
                Some(start) => watch::channel(start).1,
                None => match self.ledger.stack_for(task, &self.schedule.graph.builds_on(task)).await? {
                    None => self.tip.subscribe(),
                    Some(Ok(stacked)) => watch::channel(stacked.top).1,
                    Some(Err(conflict)) => {
                        self.schedule.send_back(task);
                        self.send_back(conflict.into()).await?;
                        continue;
                    }
                },
            };
            let entry = &mut self.ledger.entries[task];
            let id = &entry.version.id;
            let span =
                entry.span.get_or_insert_with(|| spans::Lasting(spans::task(id, &entry.name, entry.kind))).0.clone();
            let worked = self.root.assign(Assignment::new(&self.job, id, entry.session.as_deref(), start, span));
            self.working
                .insert(task, run_beside(&self.myself, worked, move |recorded| Message::Worked(task, recorded)));
        }
        Ok(())
    }

    async fn take_result(&mut self, task: usize) -> Result<()> {
        match self.ledger.collect(task).await? {
            Err(failure) => self.fail(task, failure).await?,
            Ok(()) if self.schedule.is_lost(task) => {
                let failure = Failure::new(Code::DependencyFailed, "a task that had to land with this one failed");
                self.stop(task, Command::Stop, failure.hint("Its work is kept, and `brant resume` reuses it.")).await?;
            }
            Ok(()) => {
                self.streak.succeed();
                if self.schedule.hand_in(task) {
                    self.queue.push(task);
                    let now = Instant::now();
                    self.gathering = Some((self.gathering.map_or(now, |(first, _)| first), now));
                }
            }
        }
        Ok(())
    }

    /// Returns whether the task was stopped.
    async fn stop(&mut self, task: usize, command: fn(Failure) -> Command, why: Failure) -> Result<bool> {
        let is_stopped = self.ledger.command(task, command(why.clone())).await?;
        if is_stopped && self.working.contains_key(&task) {
            self.root.order(self.ledger.id(task), Order::Stop);
        } else if is_stopped {
            self.ledger.close(task, Some(&why));
        }
        Ok(is_stopped)
    }

    async fn fail(&mut self, task: usize, failure: Failure) -> Result<()> {
        self.ledger.close(task, Some(&failure));
        if self.streak.fail(&failure) {
            for other in Vec::from_iter(self.working.keys().copied()) {
                self.stop(other, Command::Withdraw, Failure::never_began()).await?;
            }
        }
        self.lose(task).await
    }

    /// Gives up on all that need a task which has ended. Workers of its group go on if a retry can reuse their work.
    async fn lose(&mut self, task: usize) -> Result<()> {
        if self.schedule.is_lost(task) {
            return Ok(());
        }
        let name = self.ledger.entries[task].name.clone();
        let cause =
            Failure::new(Code::DependencyFailed, format!("it can't land without `{name}`, which did not complete"));
        for lost in self.schedule.lose(task) {
            self.stop(lost, Command::Stop, cause.clone()).await?;
        }
        let at_work = self.schedule.graph.group(task).iter().filter(|other| self.working.contains_key(other));
        for other in Vec::from_iter(at_work.copied()) {
            // A command or a rewrite runs again whenever the plan is edited.
            let is_reusable =
                self.ledger.entries[other].session.is_some() && !self.schedule.graph.builds_on(other).contains(&task);
            if !self.stop(other, if is_reusable { Command::Withdraw } else { Command::Stop }, cause.clone()).await?
                && is_reusable
            {
                let message = format!(
                    "`{name}` failed, so this can't land now; it was left to finish, since `brant resume` reuses its work"
                );
                self.job.store().note(self.ledger.id(other), message.clone()).await?;
                self.ledger.command(other, Command::Warn(Notice::new(NoticeCode::KeptForRetry, message))).await?;
            }
        }
        Ok(())
    }

    fn start_round(&mut self) {
        let resolving = self.resolving.len();
        self.resolving.retain(|(task, _)| self.schedule.is_open(*task));
        self.queue.retain(|task| self.schedule.is_open(*task));
        self.held.retain(|task, _| self.schedule.is_ready_to_land(*task));
        let is_stalled = self.working.is_empty() && self.round.is_none() && self.queue.is_empty();
        if is_stalled {
            self.resolving.clear();
        }
        if is_stalled || self.resolving.len() < resolving {
            self.queue.extend(self.parked.drain(..).filter(|task| self.schedule.is_open(*task)));
        }
        let may_release = is_stalled || self.ledger.red().is_none();
        if self.round.is_some() || (self.queue.is_empty() && (self.held.is_empty() || !may_release)) {
            return;
        }
        let is_worth_waiting = !self.working.is_empty() && self.job.request.check.is_some();
        let due = self
            .gathering
            .filter(|_| is_worth_waiting)
            .map(|(first, last)| (last + GATHER).min(first + LONGEST_GATHER));
        if let Some(due) = due.filter(|due| *due > Instant::now()) {
            let wait = async move {
                tokio::time::sleep_until(due).await;
                Ok(())
            };
            self.alarm = Some(run_beside(&self.myself, wait, |_| Message::Wake));
            return;
        }
        self.gathering = None;
        self.is_last_round = self.working.is_empty() && self.parked.is_empty();
        // A plan's only group is the one that has to mend a red base.
        let graph = &self.schedule.graph;
        let mut waiting: BTreeMap<_, _> =
            std::mem::take(&mut self.held).into_iter().map(|(task, mends)| (task, Some(mends))).collect();
        waiting.extend(self.queue.drain(..).map(|task| (task, (graph.groups.len() == 1).then_some(true))));
        let trial = Trial {
            executor: self.ledger.executor.clone(),
            tip: self.ledger.tip().clone(),
            // In the plan's order, so that the result doesn't depend on who was quickest.
            units: waiting.into_iter().map(|(task, mends)| self.ledger.unit(task, graph, mends)).collect(),
            red: self.ledger.red().cloned(),
            is_last: self.is_last_round,
            may_blame: !self.schedule.has_lost_any(),
        };
        let round = spans::within(spans::land(), trial.judge());
        self.round = Some(run_beside(&self.myself, round, |round| Message::RoundEnded(Box::new(round))));
    }

    async fn take_round(&mut self, Round { empty, accepted, rejected, deferred, held }: Round) -> Result<()> {
        let has_news = !empty.is_empty() || !rejected.is_empty();
        self.queue.extend(deferred);
        for task in self.members(&empty) {
            match self.ledger.complete(task).await? {
                true => self.landed(task),
                false => self.lose(task).await?,
            }
        }
        if let Some((units, stacked, proof)) = accepted {
            let members = self.members(&units);
            let stopped = match units.iter().find(|&&task| self.schedule.is_lost(task)) {
                Some(&task) => Some(task),
                None => self.ledger.land(&members, stacked, proof).await?.err(),
            };
            if let Some(task) = stopped {
                // What was checked holds work that is no longer wanted, so all of it is judged again.
                self.queue.extend(units.into_iter().chain(rejected.iter().map(|rejection| rejection.task)));
                return self.lose(task).await;
            }
            self.tip.send_replace(self.ledger.tip().clone());
            members.into_iter().for_each(|task| self.landed(task));
        }
        if self.is_last_round && !has_news {
            for task in self.members(&Vec::from_iter(held.iter().map(|(task, _)| *task))) {
                self.stop(task, Command::Stop, self.ledger.red_base_failure()).await?;
            }
            for (task, _) in &held {
                self.lose(*task).await?;
            }
        }
        self.held.extend(held);
        for rejection in rejected {
            self.reject(rejection).await?;
        }
        Ok(())
    }

    fn members(&self, units: &[usize]) -> Vec<usize> {
        units
            .iter()
            .flat_map(|&task| self.schedule.graph.group(task))
            .copied()
            .filter(|&task| self.schedule.is_open(task))
            .collect()
    }

    fn landed(&mut self, task: usize) {
        self.ledger.close(task, None);
        self.schedule.land(task);
    }

    async fn reject(&mut self, rejection: Rejection) -> Result<()> {
        let (task, graph) = (rejection.task, &self.schedule.graph);
        if self.schedule.is_lost(task) {
            return Ok(());
        }
        self.resolving.retain(|(other, _)| graph.group_of[*other] != graph.group_of[task]);
        if let Reason::Conflict(paths) = &rejection.reason {
            if self.resolving.iter().any(|(_, taken)| taken.iter().any(|path| paths.contains(path))) {
                self.parked.push(task);
                return Ok(());
            }
            self.resolving.push((task, paths.clone()));
        }
        self.send_back(rejection).await
    }

    async fn send_back(&mut self, rejection: Rejection) -> Result<()> {
        let task = rejection.task;
        self.ledger.entries[task].restart_from =
            (self.schedule.graph.group(task).len() > 1).then(|| rejection.onto.clone());
        match self.ledger.send_back(rejection).await? {
            Ok(()) => {
                self.schedule.send_back(task);
                Ok(())
            }
            Err(failure) => self.fail(task, failure).await,
        }
    }
}
