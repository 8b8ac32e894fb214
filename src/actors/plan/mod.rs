//! The plan actor. It starts each task when those before it have landed, and feeds finished work
//! to the landing queue, one round at a time.
//!
//! It is built from the journal, so the same code starts a plan, resumes one and restarts after a crash.

mod groups;
mod queue;
mod starting;
mod sweeps;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};

use crate::actors::address::{Answer, RestartBudget, spawn, tell};
use crate::actors::root::Root;
use crate::actors::worker::Order;
use crate::git::Conflict;
use crate::job::{Job, Survey};
use crate::landing::{Ending, Ledger, Opened, Pilots, Rejection, Round, Standing, abandon_plan, correct};
use crate::model::{Code, Failure, Id, Notice, NoticeCode, Oid, OrFail, Result};
use crate::policy::lifecycle::Command;
use crate::policy::schedule::{Schedule, Streak};
use crate::policy::stretches::Stretches;
use crate::protocols::text::some_of;
use crate::telemetry::spans;

pub enum Message {
    /// Someone has cancelled this task, or the whole plan.
    Cancelled(Id),
    /// A task's worker has ended, and the journal says how.
    Worked(usize, Result<()>),
    /// A round has found a culprit, and goes on.
    TurnedAway(Box<Rejection>),
    RoundEnded(Box<Result<Round>>),
    /// A sweep has looked for its findings.
    Surveyed(usize, Box<Result<Surveyed>>),
    Wake,
    #[cfg(test)]
    Crash,
}

pub enum Surveyed {
    Found(Arc<Survey>),
    /// The work that it was to look at doesn't merge.
    Conflict(Conflict),
    Unreadable(Failure),
}

/// Runs a plan until the journal holds its result. Its workers go on while its actor is restarted.
pub async fn run(root: Root, mut job: Arc<Job>, mut mail: mpsc::UnboundedReceiver<Message>) -> Result<()> {
    if let Err(failure) = Box::pin(correct(&mut job)).await {
        spans::record_failure(&Span::current(), &failure);
        return abandon_plan(&job, failure).await;
    }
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
            Ok(Ending::Completed) => return Ok(()),
            // A new actor has a new mailbox, so no verdict on the plan as it was can reach it.
            Ok(Ending::Grown) => {}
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
    answer: Option<Answer<Result<Ending>>>,
}

impl Actor for PlanActor {
    type Msg = Message;
    type State = State;
    type Arguments = Answer<Result<Ending>>;

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        answer: Answer<Result<Ending>>,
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
        if let Some(ended) = Box::pin(step).instrument(self.span.clone()).await.transpose() {
            state.plan = None;
            state.answer.take().map(|answer| answer.send(ended));
            myself.stop(None);
        }
        Ok(())
    }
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
    /// By the places of their own tasks.
    sweeps: BTreeMap<usize, Sweeping>,
    pilots: Pilots,
    stretches: Stretches,
    /// Tasks that wait for their pilots, or for an earlier stretch.
    grounded: Vec<usize>,
    /// The pilots' diffs, by the place of the first of them.
    examples: HashMap<usize, String>,
    /// The journal has tasks that the actor doesn't know.
    has_grown: bool,
}

/// A sweep while it goes on.
#[derive(Default)]
struct Sweeping {
    items: Vec<usize>,
    /// All that it comes after is there.
    has_begun: bool,
    /// Items that have handed in since the last survey.
    unjudged: BTreeSet<usize>,
    survey: Option<AbortOnDropHandle<()>>,
    latest: Option<Arc<Survey>>,
}

impl Plan {
    async fn load(myself: ActorRef<Message>, PlanActor { root, job, .. }: &PlanActor) -> Result<Self> {
        let Opened { ledger, schedule, stretches, ended } = Ledger::open(job).await?;
        let mut plan = Self {
            myself,
            root: root.clone(),
            job: job.clone(),
            places: (0..ledger.entries.len()).map(|task| (ledger.id(task).clone(), task)).collect(),
            tip: watch::Sender::new(ledger.tip().clone()),
            sweeps: Self::find_sweeps(&ledger),
            pilots: Pilots::of(&ledger),
            grounded: Vec::new(),
            examples: HashMap::new(),
            has_grown: false,
            ledger,
            schedule,
            stretches,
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

    /// Nothing while the plan goes on.
    async fn step(&mut self, message: Message) -> Result<Option<Ending>> {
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
            Message::TurnedAway(rejection) => self.reject(*rejection).await?,
            Message::RoundEnded(round) => {
                self.round = None;
                self.take_round((*round)?).await?;
            }
            Message::Surveyed(sweep, surveyed) => Box::pin(self.take_survey(sweep, (*surveyed)?)).await?,
            Message::Wake => {}
            #[cfg(test)]
            Message::Crash => panic!("a test asked for a crash"),
        }
        if self.has_grown {
            return Ok(Some(Ending::Grown));
        }
        self.start_tasks().await?;
        self.start_surveys()?;
        self.start_round();
        if !self.is_idle() || self.round.is_some() || !self.queue.is_empty() {
            return Ok(None);
        }
        match Box::pin(self.close()).await {
            Ok(ending) => Ok(Some(ending)),
            Err(failure) => self.ledger.warn_if_unapplied().await.and(Err(failure)),
        }
    }

    /// Whether no more work is on its way to the landing queue.
    fn is_idle(&self) -> bool {
        self.working.is_empty() && self.sweeps.values().all(|sweep| sweep.survey.is_none())
    }

    async fn close(&mut self) -> Result<Ending> {
        self.ledger.tidy_branch(&self.schedule.graph).await?;
        self.ledger.warn_of_left_out().await?;
        let is_unfinished = |&task: &usize| !self.schedule.has_landed(task) && !self.ledger.entries[task].is_left_out();
        let mut unfinished: Vec<_> = (0..self.ledger.entries.len()).filter(is_unfinished).collect();
        if !unfinished.is_empty() {
            self.ledger.confirm_part().await?;
        }
        let mut errors = HashMap::new();
        for state in self.job.store().tasks_of(&self.job.id).await?.iter().filter(|_| !unfinished.is_empty()) {
            errors.extend(self.places.get(state.id()).zip(state.error().cloned()));
        }
        // The causes come before what was skipped for them, and a sweep's own failure says what is left.
        unfinished.sort_by_key(|task| errors.get(task).is_none_or(|error| error.code == Code::DependencyFailed));
        let mut of_sweeps = self.sweeps.keys().filter_map(|sweep| errors.get(sweep));
        if let Some(error) =
            of_sweeps.find(|error| !matches!(error.code, Code::DependencyFailed | Code::Cancelled | Code::Rejected))
        {
            return Err(error.clone());
        }
        let names: Vec<_> = unfinished.iter().map(|&task| &self.ledger.entries[task].task.name).collect();
        match self.streak.cause() {
            _ if names.is_empty() && self.ledger.is_rebuilding() => Err(self.ledger.red_base_failure()),
            _ if names.is_empty() => {
                self.look_again().await?;
                self.ledger.complete_plan(&self.schedule.graph).await
            }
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

    async fn take_result(&mut self, task: usize) -> Result<()> {
        match self.ledger.collect(task).await? {
            Err(failure) => self.fail(task, failure).await?,
            Ok(()) if self.schedule.is_lost(task) => {
                let failure = Failure::new(Code::DependencyFailed, "a task that had to land with this one failed");
                self.stop(task, Command::Stop, failure.hint("Its work is kept, and `brant resume` reuses it.")).await?;
            }
            Ok(()) => {
                self.streak.succeed();
                let is_ready = self.schedule.hand_in(task);
                if !self.await_survey(task) && is_ready {
                    self.enqueue(task);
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

    /// Tasks are rejected only while nothing is at work.
    async fn leave_out(&mut self, rejected: usize, name: &str) -> Result<()> {
        let cause = Failure::new(Code::DependencyFailed, format!("it can't land without `{name}`, which was rejected"))
            .hint(format!("`brant settle {}` lets it go on without that task.", self.ledger.id(rejected)));
        let mut pending = self.schedule.lose(rejected);
        while let Some(task) = pending.pop() {
            if self.ledger.command(task, Command::LeaveOut(cause.clone())).await? {
                self.ledger.entries[task].standing = Standing::LeftOut;
            }
            // Nothing would judge the items of a sweep that is left out.
            for &item in self.sweeps.get(&task).iter().flat_map(|sweep| &sweep.items) {
                if self.schedule.is_open(item) {
                    pending.extend(self.schedule.lose(item).into_iter().chain([item]));
                }
            }
        }
        Ok(())
    }

    /// Gives up on all that need a task which has ended. Workers of its group go on if a retry can reuse their work.
    async fn lose(&mut self, task: usize) -> Result<()> {
        if self.schedule.is_lost(task) {
            return Ok(());
        }
        let name = self.ledger.entries[task].task.name.clone();
        if self.ledger.entries[task].standing == Standing::Rejected {
            return self.leave_out(task, &name).await;
        }
        let cause =
            Failure::new(Code::DependencyFailed, format!("it can't land without `{name}`, which did not complete"));
        // Nothing would judge the items of a sweep that has ended.
        for item in self.sweeps.get(&task).map(|sweep| sweep.items.clone()).unwrap_or_default() {
            if self.schedule.is_open(item) && self.schedule.graph.group(item).len() == 1 {
                self.stop(item, Command::Stop, cause.clone()).await?;
                self.schedule.lose(item);
            }
        }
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
}
