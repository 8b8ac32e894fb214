//! The coordinator's side: it offers a task until some runner has seen it through.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::bus::{Bus, OFFER_LIFE, OrRetry};
use super::dossier::{self, Absorbed};
use super::lease::{RENEWALS, Watch};
use super::mailbox::{Inbox, send};
use super::offer::Offer;
use super::wire::{Down, PROTOCOL, Report, Up};
use crate::agent::Worker;
use crate::engine::RunnerStatus;
use crate::model::{Code, Failure, Id, NoticeCode, Oid, Result, digest_of, random_hex};
use crate::policy::lifecycle::{Command, Refusal, Ticket, Transition};
use crate::protocols::text::headline;
use crate::store::now_ms;
use crate::telemetry::spans;

/// A task that takes down every runner it meets must stop somewhere.
const MOST_LOSSES: u32 = 5;
/// The longest time between two looks at the lease and the mail, since a nudge from NATS can be lost.
const LOOK_PAUSE: Duration = Duration::from_secs(2);
/// How long a cancelled runner has to send its last changes.
const GRACE: Duration = Duration::from_secs(10);

enum Ending {
    Done(Option<Failure>),
    /// The runner was stopped or has lost its engine, and has handed everything back.
    Returned,
}

/// Has runners do the task, and verifies their work.
pub async fn delegate(worker: &mut Worker) -> Result<()> {
    let (job, mut losses, mut shunned) = (worker.job().clone(), 0, Vec::new());
    let bus = job.services.bus().await?;
    let mut reserved_for = usual_runner(worker).await?;
    loop {
        let mut is_outdated = worker.record.progress.ticket.as_ref().is_some_and(|attempt| attempt.is_outdated);
        let mut delegation = Delegation::open(worker, bus.clone(), reserved_for.take(), shunned.clone()).await?;
        let (ending, mut offer) = (Box::pin(delegation.attend()).await, delegation.offer);
        // The fence: from this write on, nothing under that ticket is read.
        worker.record.progress.ticket = None;
        worker.record.report().await?;
        job.store()
            .command(worker.id(), Command::Retract(NoticeCode::WaitingForRunner))
            .await?
            .map_err(Refusal::failure)?;
        bus.revoke(&offer.ticket).await;
        let runner = worker.record.progress.runner.clone().unwrap_or_default();
        let why = match ending {
            Ok(Ending::Done(None)) => {
                if !is_outdated {
                    worker.verify().await?;
                }
                // The user may have said something after the runner last looked.
                is_outdated |= worker.record.state().has_unread_steering();
                if !is_outdated {
                    return Ok(());
                }
                reserved_for = Some(runner);
                continue;
            }
            Ok(Ending::Done(Some(failure))) if is_the_machines_fault(&failure) => {
                offer.shunned.push(runner.clone());
                if !bus.roster().await.is_ok_and(|roster| offer.obstacle(&roster).is_none()) {
                    return Err(failure.at(format!("the runner {runner}")));
                }
                shunned = offer.shunned;
                format!("the runner {runner} can't do it: {failure}")
            }
            Ok(Ending::Returned) => format!("the runner {runner} gave it back"),
            Err(failure) if failure.code == Code::RunnerFailed && losses + 1 < MOST_LOSSES => {
                losses += 1;
                failure.message
            }
            Ok(Ending::Done(Some(failure))) | Err(failure) => return Err(failure),
        };
        worker.record.step(Transition::Requeue).await?;
        worker.executor.note(format!("{why}; offering the task again")).await?;
    }
}

fn is_the_machines_fault(failure: &Failure) -> bool {
    use Code::*;
    let engine = matches!(failure.code, EngineUnreachable | EngineFailed | UnknownModel);
    engine
        || matches!(
            failure.code,
            DiskFull
                | SandboxFailed
                | JournalFailed
                | GitFailed
                | Io
                | Crashed
                | NotAllowed
                | InvalidConfig
                | RunnerFailed
        )
}

/// The runner whose engine has the task's conversation in its cache.
async fn usual_runner(worker: &Worker) -> Result<Option<String>> {
    let Some(session) = dossier::session_of(worker.job(), worker.record.state()).await? else { return Ok(None) };
    let (members, last_writer) = worker.job().store().members(&session, None).await;
    Ok(members.into_iter().rev().chain(last_writer).find_map(|task| task.progress().runner.clone()))
}

/// One attempt, from its offer to its last report.
struct Delegation<'a> {
    worker: &'a mut Worker,
    bus: Arc<Bus>,
    offer: Offer,
    inbox: Inbox<Up>,
    lease: Watch,
    /// Of the last message that the journal has. Past 0, a runner has the task.
    cursor: u64,
    offered_at: Option<Instant>,
    /// When the runner that the offer is reserved for last answered.
    reserved_at: Instant,
    last_command: i64,
    queued: Option<spans::Lasting>,
    obstacle: Option<String>,
}

impl<'a> Delegation<'a> {
    /// Goes on with the journal's attempt if there is one, since its runner hasn't waited for a restart.
    async fn open(
        worker: &'a mut Worker,
        bus: Arc<Bus>,
        reserved_for: Option<String>,
        shunned: Vec<String>,
    ) -> Result<Self> {
        let (job, id) = (worker.job().clone(), worker.id().clone());
        // Its reports can't be added to a conversation that has gone on without them.
        if let Some(session) = dossier::session_of(worker.job(), worker.record.state()).await?
            && session.tasks.contains(&id)
            && session.tasks.last() != Some(&id)
        {
            worker.record.progress.ticket = None;
        }
        let fresh = || Ticket { id: Id::new(format!("{id}-{}", random_hex(8))), cursor: 0, is_outdated: false };
        let Ticket { id: ticket, cursor, .. } = worker.record.progress.ticket.get_or_insert_with(fresh).clone();
        worker.record.report().await?;
        if cursor > 0 {
            worker.record.step(Transition::Start(Box::new(worker.record.progress.clone()))).await?;
        }
        let place = [rustix::system::uname().nodename().to_bytes(), job.git.repo.key.as_bytes()].concat();
        let offer = Offer {
            protocol: PROTOCOL,
            ticket,
            since_ms: now_ms(),
            needs_model: worker.task().needs_model(),
            labels: worker.task().labels.clone(),
            reserved_for,
            shunned,
            lease_secs: job.config().nats.lease_secs,
            repository: Id::new(digest_of(&place)),
            uses_sha256: job.request.base.len() == 64,
        };
        Ok(Self {
            inbox: Inbox::open(bus.clone(), &offer.ticket).await?,
            lease: Watch::new(&bus, Duration::from_secs(offer.lease_secs.into())),
            queued: (cursor == 0).then(|| spans::Lasting(spans::wait("runner"))),
            worker,
            bus,
            offer,
            cursor,
            offered_at: None,
            reserved_at: Instant::now(),
            last_command: 0,
            obstacle: None,
        })
    }

    async fn attend(&mut self) -> Result<Ending> {
        let signals = self.worker.signals.clone();
        let (mut stopped_at, mut is_cut_off) = (None, false);
        loop {
            let is_stopped = signals.stop.is_cancelled();
            if is_stopped && (self.cursor == 0 || stopped_at.get_or_insert_with(Instant::now).elapsed() > GRACE) {
                return Err(Failure::cancelled());
            }
            let step = async {
                match self.look().await? {
                    None => self.pass_on_commands(is_stopped).await.map(|()| None),
                    ending => Ok(ending),
                }
            };
            match Box::pin(step).await {
                Ok(Some(Ending::Returned)) if signals.stop.is_cancelled() => return Err(Failure::cancelled()),
                Ok(Some(ending)) => return Ok(ending),
                Ok(None) => is_cut_off = false,
                Err(failure) if failure.code == Code::NatsFailed => {
                    self.lease.forgive();
                    self.offered_at = None;
                    if !std::mem::replace(&mut is_cut_off, true) {
                        self.worker.executor.note(format!("{failure}; waiting for the server")).await?;
                    }
                }
                Err(failure) => return Err(failure),
            }
            tokio::select! {
                _ = self.inbox.wait((self.lease.length / RENEWALS).min(LOOK_PAUSE)) => {}
                () = signals.news.notified() => {}
                () = signals.stop.cancelled(), if !is_stopped => {}
            }
        }
    }

    /// The lease is judged after the mail, since a runner that is done renews nothing.
    async fn look(&mut self) -> Result<Option<Ending>> {
        let has_lapsed = self.lease.has_lapsed(&self.bus, &self.offer.ticket, self.cursor > 0).await?;
        while let Some((cursor, message)) = self.inbox.after(self.cursor).await? {
            match message {
                Up::Hello { runner, known } if self.cursor == 0 => self.brief(cursor, &runner, &known).await?,
                Up::Report(report) if self.cursor > 0 => {
                    if let Some(ending) = self.record(cursor, *report).await? {
                        return Ok(Some(ending));
                    }
                }
                Up::Failed { runner, failure } => {
                    self.worker.record.progress.runner = Some(headline(&runner, 100));
                    return Ok(Some(Ending::Done(Some(failure))));
                }
                _ => return Err(Failure::new(Code::RunnerFailed, format!("{} spoke out of turn", self.runner()))),
            }
        }
        if has_lapsed {
            return Err(Failure::new(Code::RunnerFailed, format!("{} lost its lease", self.runner())));
        }
        if self.cursor == 0 {
            self.advertise().await?;
        }
        Ok(None)
    }

    fn runner(&self) -> String {
        let name = self.worker.record.progress.runner.as_ref().filter(|_| self.cursor > 0);
        name.map_or("a runner".to_owned(), |name| format!("the runner {name}"))
    }

    async fn advertise(&mut self) -> Result<()> {
        // Most offers are taken before anyone needs to ask why they aren't.
        if self.offered_at.is_some() {
            let roster = self.bus.roster().await?;
            self.review_reservation(&roster);
            self.explain(self.offer.obstacle(&roster)).await?;
        }
        if self.offered_at.is_none_or(|at| at.elapsed() > OFFER_LIFE / 3) {
            let offer = serde_json::json!(self.offer).to_string();
            self.bus.offers.put(self.offer.ticket.as_str(), offer.into()).await.or_retry()?;
            self.offered_at = Some(Instant::now());
        }
        Ok(())
    }

    fn review_reservation(&mut self, roster: &[RunnerStatus]) {
        let Some(name) = &self.offer.reserved_for else { return };
        match roster.iter().find(|runner| runner.name == *name) {
            Some(runner) if self.offer.obstacle(std::slice::from_ref(runner)).is_none() => {
                self.reserved_at = Instant::now()
            }
            None if self.reserved_at.elapsed() < self.lease.length => {}
            _ => (self.offer.reserved_for, self.offered_at) = (None, None),
        }
    }

    async fn explain(&mut self, obstacle: Option<String>) -> Result<()> {
        if std::mem::replace(&mut self.obstacle, obstacle) == self.obstacle {
            return Ok(());
        }
        let executor = &self.worker.executor;
        executor
            .job
            .store()
            .command(&executor.id, Command::Retract(NoticeCode::WaitingForRunner))
            .await?
            .map_err(Refusal::failure)?;
        let Some(reason) = self.obstacle.as_ref().map(|why| format!("it is queued because {why}")) else {
            return Ok(());
        };
        executor.warn(NoticeCode::WaitingForRunner, &reason).await?;
        executor.note(reason).await
    }

    async fn brief(&mut self, cursor: u64, runner: &str, known: &[Oid]) -> Result<()> {
        let (bus, ticket, runner) = (self.bus.clone(), self.offer.ticket.clone(), headline(runner, 100));
        send(&bus, &ticket, "welcome", &Down::Welcome).await?;
        bus.offers.delete(ticket.as_str()).await.or_retry()?;
        self.queued = None;
        self.explain(None).await?;
        self.worker.record.progress.runner = Some(runner.clone());
        let dossier = Box::pin(dossier::compile(self.worker, &bus, &ticket, known)).await?;

        send(&bus, &ticket, "dossier", &Down::Dossier(Box::new(dossier))).await?;
        self.advance(cursor);
        self.worker.record.report().await?;
        self.worker.executor.note(format!("the runner {runner} took the task")).await
    }

    /// One write has a report's effects and its cursor, so none is taken twice.
    async fn record(&mut self, cursor: u64, mut report: Report) -> Result<Option<Ending>> {
        let (logs, bundle) = (report.logs.take(), report.bundle.clone());
        let Absorbed { conversation, events, mut failure } =
            Box::pin(dossier::absorb(self.worker, &self.bus, report)).await?;
        self.advance(cursor);
        if let Some(logs) = &logs {
            logs.move_to(&self.worker.executor.logs(), failure.as_mut().map(|failure| &mut failure.hint))?;
            self.worker.record.progress.ticket = None;
        }
        self.worker.record.report_with(conversation, events).await?;
        self.inbox.discard_last().await;
        if let Some(bundle) = bundle {
            self.bus.discard(&bundle).await;
        }
        let is_returned = failure.as_ref().is_some_and(|failure| failure.code == Code::Cancelled);
        Ok(logs.map(|_| if is_returned { Ending::Returned } else { Ending::Done(failure) }))
    }

    fn advance(&mut self, cursor: u64) {
        self.cursor = cursor;
        self.worker.record.progress.ticket.iter_mut().for_each(|attempt| attempt.cursor = cursor);
    }

    async fn pass_on_commands(&mut self, is_cancelled: bool) -> Result<()> {
        if self.cursor == 0 {
            return Ok(());
        }
        let commands = self.worker.job().store().commands_after(self.worker.id(), self.last_command).await?;
        if let Some(&(last, ..)) = commands.last() {
            send(&self.bus, &self.offer.ticket, &last.to_string(), &Down::Commands(commands)).await?;
            self.last_command = last;
        }
        if is_cancelled { send(&self.bus, &self.offer.ticket, "cancel", &Down::Cancel).await } else { Ok(()) }
    }
}
