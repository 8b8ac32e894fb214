//! The plan actor. It starts each task when those before it have landed, and feeds finished work
//! to the landing queue, one round at a time.
//!
//! It is built from the journal, so the same code starts a plan, resumes one and restarts after a crash.

mod landing;
mod ledger;
mod stack;

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use self::landing::{Reason, Rejection, Round};
use self::ledger::Ledger;
use self::stack::Conflict;
use super::address::{Answer, RestartBudget, spawn, tell};
use super::check::Runner;
use super::worker::Assignment;
use super::{JobContext, Root};
use crate::model::{Code, Failure, Id, Oid, OrFail, Result};
use crate::policy::schedule::Schedule;
use crate::telemetry::spans;

/// A round waits this long after a hand-in for more, while other tasks are at work, but never long.
const GATHER: Duration = Duration::from_millis(400);
const LONGEST_GATHER: Duration = Duration::from_secs(4);
/// So many failures with one cause in a row mean that the rest would fail too.
const IDENTICAL_FAILURES: usize = 5;

pub async fn run(root: Root, job: Arc<JobContext>, cancel: CancellationToken, span: Span) -> Result<()> {
    let runner = Runner { id: job.id.clone(), job, cancel };
    let mut restarts = RestartBudget::default();
    loop {
        let (answer, answered) = oneshot::channel();
        let actor = spawn(PlanActor, (), root.cell()).await?;
        // Its own token stops this incarnation's tasks if it crashes.
        let own = Runner { cancel: runner.cancel.child_token(), ..runner.clone() };
        let stop_tasks = own.cancel.clone().drop_guard();
        tell(&actor, Message::Start(Box::new(Start { root: root.clone(), runner: own, span: span.clone(), answer })));
        let result = answered.await.or_fail(Code::Crashed, "the plan's actor stopped").flatten();
        drop(stop_tasks);
        match result {
            Err(failure) if failure.code == Code::Crashed && restarts.take() => {
                runner.note(format!("{failure}; restarting it")).await?
            }
            Err(failure) => return Ledger::abandon(&runner, failure).await,
            Ok(()) => return Ok(()),
        }
    }
}

/// Ends a plan, or one task, that nothing runs any more.
pub async fn abandon(job: Arc<JobContext>, id: &Id, failure: Failure) -> Result<()> {
    match id.is_plan() {
        true => Ledger::abandon(&Runner { id: id.clone(), job, cancel: CancellationToken::new() }, failure).await,
        false => super::worker::abandon(&job, id, failure).await,
    }
}

struct Start {
    root: Root,
    runner: Runner,
    span: Span,
    answer: Answer<Result<()>>,
}

enum Message {
    Start(Box<Start>),
    /// A task's worker has ended, and the journal says how.
    Worked(usize, Result<()>),
    RoundEnded(Box<Result<Round>>),
    Wake,
}

struct PlanActor;

impl Actor for PlanActor {
    type Msg = Message;
    type State = Option<(Box<Plan>, Answer<Result<()>>)>;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        Ok(None)
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let (step, answer) = match (message, state.take()) {
            (Message::Start(start), _) => {
                let Start { root, runner, span, answer } = *start;
                (
                    Box::pin(Plan::load(myself.clone(), root, runner, span.clone()))
                        .instrument(span)
                        .await
                        .map(|plan| (Box::new(plan), Message::Wake)),
                    answer,
                )
            }
            (message, Some((plan, answer))) => (Ok((plan, message)), answer),
            (_, None) => return Ok(()),
        };
        let step = async {
            let (mut plan, message) = step?;
            let span = plan.span.clone();
            Ok(Box::pin(plan.step(message)).instrument(span).await?.then_some(plan))
        };
        match step.await {
            Ok(Some(plan)) => *state = Some((plan, answer)),
            ended => {
                let _ = answer.send(ended.map(drop));
                myself.stop(None);
            }
        }
        Ok(())
    }
}

struct Plan {
    myself: ActorRef<Message>,
    root: Root,
    runner: Runner,
    span: Span,
    ledger: Ledger,
    schedule: Schedule,
    tip: watch::Sender<Oid>,
    /// Workers, rounds and timers. They end with this actor.
    activities: JoinSet<()>,
    working: usize,
    /// Groups that wait to land, each by one of its members.
    queue: Vec<usize>,
    /// When the first and the last of them came.
    gathering: Option<(Instant, Instant)>,
    /// Tasks that are resolving a conflict, and in which files.
    resolving: Vec<(usize, Vec<String>)>,
    /// Groups that conflict in those files too. Only one could win, so they wait their turn.
    parked: Vec<usize>,
    is_landing: bool,
    /// The latest failure, and how many like it came in a row.
    streak: Option<(Failure, usize)>,
    withdraw: CancellationToken,
}

impl Plan {
    async fn load(myself: ActorRef<Message>, root: Root, runner: Runner, span: Span) -> Result<Self> {
        let (ledger, schedule) = Ledger::open(runner.clone()).await?;
        let tip = watch::Sender::new(ledger.tip().clone());
        let (activities, withdraw) = (JoinSet::new(), CancellationToken::new());
        Ok(Self {
            myself,
            root,
            runner,
            span,
            ledger,
            schedule,
            tip,
            activities,
            working: 0,
            queue: Vec::new(),
            gathering: None,
            resolving: Vec::new(),
            parked: Vec::new(),
            is_landing: false,
            streak: None,
            withdraw,
        })
    }

    /// Returns whether there is more to do.
    async fn step(&mut self, message: Message) -> Result<bool> {
        while self.activities.try_join_next().is_some() {}
        match message {
            Message::Worked(task, recorded) => {
                self.working -= 1;
                recorded?;
                self.take_result(task).await?;
            }
            Message::RoundEnded(round) => {
                self.is_landing = false;
                match *round {
                    Err(failure) if failure.code == Code::Cancelled => {}
                    round => self.take_round(round?).await?,
                }
            }
            Message::Start(_) | Message::Wake => {}
        }
        if !self.runner.cancel.is_cancelled() {
            self.start_tasks().await?;
            self.start_round();
        }
        if self.working > 0 || self.is_landing || (!self.queue.is_empty() && !self.runner.cancel.is_cancelled()) {
            return Ok(true);
        }
        let stopped_by = self.streak.take().filter(|_| self.withdraw.is_cancelled()).map(|(failure, _)| failure);
        if let Some(failure) = self.ledger.close(&self.schedule, stopped_by).await? {
            spans::record_failure(&self.span, &failure);
        }
        Ok(false)
    }

    fn send_when_done(&mut self, activity: impl Future<Output = Message> + Send + 'static) {
        /// Passes a panic on to the actor, which would otherwise wait for ever.
        struct Link(ActorRef<Message>);
        impl Drop for Link {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    self.0.kill();
                }
            }
        }
        let link = Link(self.myself.clone());
        self.activities.spawn(
            async move {
                let link = link;
                tell(&link.0, activity.await);
            }
            .in_current_span(),
        );
    }

    async fn start_tasks(&mut self) -> Result<()> {
        while self.working < self.runner.job.config().budget.workers
            && !self.withdraw.is_cancelled()
            && let Some(task) = self.schedule.start_next()
        {
            let start = match self.start_of(task).await? {
                Ok(start) => start,
                Err(conflict) => {
                    self.schedule.send_back(task);
                    self.send_back(Rejection {
                        change: conflict.change,
                        onto: conflict.onto,
                        reason: Reason::Conflict(conflict.paths),
                    })
                    .await?;
                    continue;
                }
            };
            let (job, entry) = (self.runner.job.clone(), self.ledger.entry(task));
            let cancel = self.runner.cancel.child_token();
            job.services.running.insert(entry.id.clone(), cancel.clone());
            let span = entry
                .span
                .get_or_insert_with(|| spans::Lasting(spans::task(&entry.id, &entry.name, entry.kind)))
                .0
                .clone();
            let assignment =
                Assignment { job, id: entry.id.clone(), start, cancel, withdraw: self.withdraw.clone(), span };
            let worked = self.root.assign(entry.session.as_deref(), assignment);
            self.working += 1;
            self.send_when_done(async move { Message::Worked(task, worked.await) });
        }
        Ok(())
    }

    /// The branch's tip, with the unlanded work on top that the task builds on.
    async fn start_of(&mut self, task: usize) -> Result<Result<watch::Receiver<Oid>, Box<Conflict>>> {
        if let Some(start) = self.ledger.entry(task).restart_from.take() {
            return Ok(Ok(watch::channel(start).1));
        }
        let changes: Vec<_> = self
            .schedule
            .graph
            .builds_on(task)
            .into_iter()
            .filter_map(|other| self.ledger.change(other, &self.schedule))
            .collect();
        if changes.is_empty() {
            return Ok(Ok(self.tip.subscribe()));
        }
        Ok(stack::stack(&self.runner.job.git, self.ledger.tip().clone(), changes)
            .await?
            .map(|stacked| watch::channel(stacked.top).1))
    }

    async fn take_result(&mut self, task: usize) -> Result<()> {
        match self.ledger.collect(task).await? {
            Err(failure) => {
                self.count_failure(&failure);
                self.fail(task, None).await
            }
            Ok(()) if self.schedule.is_lost(task) => {
                self.ledger
                    .end(
                        task,
                        Some(Failure::new(Code::DependencyFailed, "a task that had to land with this one failed")),
                    )
                    .await
            }
            Ok(()) => {
                self.streak = self.streak.take().filter(|_| self.withdraw.is_cancelled());
                if self.schedule.hand_in(task) {
                    self.queue.push(task);
                    let now = Instant::now();
                    self.gathering = Some((self.gathering.map_or(now, |(first, _)| first), now));
                }
                Ok(())
            }
        }
    }

    fn count_failure(&mut self, failure: &Failure) {
        // These say something about one task, however alike they read.
        let is_own =
            matches!(failure.code, Code::Cancelled | Code::DependencyFailed | Code::NoChanges | Code::BudgetExhausted);
        if is_own || self.withdraw.is_cancelled() {
            return;
        }
        let count = self
            .streak
            .take()
            .filter(|(last, _)| (last.code, &last.message) == (failure.code, &failure.message))
            .map_or(1, |(_, count)| count + 1);
        self.streak = Some((failure.clone(), count));
        if count >= IDENTICAL_FAILURES {
            self.withdraw.cancel();
        }
    }

    /// Gives up on a task and on all that need it. Without a failure, its worker has recorded one.
    async fn fail(&mut self, task: usize, failure: Option<Failure>) -> Result<()> {
        if failure.is_some() {
            self.ledger.end(task, failure).await?;
        }
        let cause = match self.runner.cancel.is_cancelled() {
            true => Failure::cancelled(),
            false => Failure::new(
                Code::DependencyFailed,
                format!("it can't land without `{}`, which did not complete", self.ledger.entry(task).name),
            ),
        };
        for lost in self.schedule.lose(task) {
            self.ledger.end(lost, Some(cause.clone())).await?;
        }
        Ok(())
    }

    fn start_round(&mut self) {
        let resolving = self.resolving.len();
        self.resolving.retain(|(task, _)| !self.schedule.has_landed(*task) && !self.schedule.is_lost(*task));
        let is_stalled = self.working == 0 && !self.is_landing && self.queue.is_empty();
        if is_stalled {
            self.resolving.clear();
        }
        if is_stalled || self.resolving.len() < resolving {
            self.queue.append(&mut self.parked);
        }
        if self.is_landing || self.queue.is_empty() {
            return;
        }
        let is_worth_waiting = self.working > 0 && self.runner.job.request.check.is_some();
        let due = self
            .gathering
            .filter(|_| is_worth_waiting)
            .map(|(first, last)| (last + GATHER).min(first + LONGEST_GATHER));
        if let Some(due) = due.filter(|due| *due > Instant::now()) {
            return self.send_when_done(async move {
                tokio::time::sleep_until(due).await;
                Message::Wake
            });
        }
        (self.is_landing, self.gathering) = (true, None);
        let mut queue = std::mem::take(&mut self.queue);
        // The plan's order, so that the result doesn't depend on who was quickest.
        queue.sort_unstable();
        let unit = |task: usize| landing::Unit {
            member: task,
            changes: self
                .schedule
                .graph
                .group(task)
                .iter()
                .filter_map(|&member| self.ledger.change(member, &self.schedule))
                .collect(),
        };
        let round =
            landing::judge(self.runner.clone(), self.ledger.tip().clone(), queue.into_iter().map(unit).collect());
        self.send_when_done(async move { Message::RoundEnded(Box::new(spans::within(spans::land(), round).await)) });
    }

    async fn take_round(&mut self, round: Round) -> Result<()> {
        let Round { accepted, stacked, check, rejected, deferred, warnings } = round;
        let members: Vec<_> = accepted.iter().flat_map(|&task| self.schedule.graph.group(task)).copied().collect();
        let members: Vec<_> = members.into_iter().filter(|&task| !self.schedule.has_landed(task)).collect();
        // What was checked holds the work of a task that is no longer wanted.
        if let Some(&task) =
            members.iter().find(|&&task| self.ledger.is_cancelled(task) && !self.runner.cancel.is_cancelled())
        {
            self.fail(task, Some(Failure::cancelled())).await?;
            let judged =
                accepted.into_iter().chain(deferred).chain(rejected.iter().map(|rejection| rejection.change.task));
            self.queue.extend(judged.filter(|&other| !self.schedule.is_lost(other)));
            return Ok(());
        }
        self.ledger.land(&members, stacked, check, warnings).await?;
        self.tip.send_replace(self.ledger.tip().clone());
        members.into_iter().for_each(|task| self.schedule.land(task));
        self.queue.extend(deferred);
        for rejection in rejected {
            self.reject(rejection).await?;
        }
        Ok(())
    }

    async fn reject(&mut self, rejection: Rejection) -> Result<()> {
        let task = rejection.change.task;
        if self.ledger.is_cancelled(task) {
            return self.fail(task, Some(Failure::cancelled())).await;
        }
        self.resolving.retain(|(other, _)| self.schedule.graph.group_of[*other] != self.schedule.graph.group_of[task]);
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
        let task = rejection.change.task;
        self.ledger.entry(task).restart_from =
            (self.schedule.graph.group(task).len() > 1).then(|| rejection.onto.clone());
        match self.ledger.send_back(rejection).await? {
            Ok(()) => {
                self.schedule.send_back(task);
                Ok(())
            }
            Err(failure) => {
                self.count_failure(&failure);
                self.fail(task, Some(failure)).await
            }
        }
    }
}
