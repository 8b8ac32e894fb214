//! One task on a runner: an ordinary worker on a journal of its own, whose steps are mirrored to the coordinator.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::cache::Cache;
use super::dossier::session_of;
use super::lease::Lease;
use super::logs::Logs;
use super::mailbox::{Inbox, send};
use super::offer::Offer;
use super::runner::Runner;
use super::transfer;
use super::wire::{Dossier, Down, Report, Up};
use crate::actors::engine::Engine;
use crate::agent::{Assignment, conversation_id};
use crate::engine::{EngineState, EngineStatus, Model};
use crate::git::task_ref;
use crate::job::Access;
use crate::job::Job;
use crate::model::{Code, Failure, Id, Oid, OrFail, Result, Status};
use crate::policy::lifecycle::{Refusal, TaskState, Transition};
use crate::store::{Session, Store, StoredState, known_fields};
use crate::telemetry::spans;

const PAUSE: Duration = Duration::from_secs(1);
const WELCOME_TIME: Duration = Duration::from_secs(10);
/// The first bundle has a repository's whole history.
const DOSSIER_TIME: Duration = Duration::from_secs(1800);

pub struct Visit {
    runner: Arc<Runner>,
    offer: Offer,
    engine: Option<(Engine, Model)>,
    /// Cancelled once the task has its room, or has ended.
    pub begun: CancellationToken,
    cancel: CancellationToken,
    revoked: CancellationToken,
}

/// How much the coordinator has been told.
struct Mirror {
    job: Arc<Job>,
    id: Id,
    last_event: u64,
    /// The base, and the files that were last sent.
    known: [Oid; 2],
}

impl Visit {
    pub fn new(runner: Arc<Runner>, offer: Offer, engine: Option<(Engine, Model)>) -> Self {
        let (begun, cancel, revoked) = (CancellationToken::new(), runner.stop.child_token(), CancellationToken::new());
        Self { runner, offer, engine, begun, cancel, revoked }
    }

    pub async fn run(self, lease: Lease) {
        let (_begun, ticket, bus) = (self.begun.clone().drop_guard(), &self.offer.ticket, &self.runner.bus);
        let keep_lease = async {
            lease.keep(bus).await;
            self.revoked.cancel();
            self.cancel.cancel();
            std::future::pending().await
        };
        let work = async {
            let worked = Box::pin(self.work()).await;
            match worked.clone() {
                // Mail would reach nobody, and any that was sent late is still there.
                Err(failure) if self.revoked.is_cancelled() || failure.code == Code::Cancelled => {
                    bus.revoke(ticket).await
                }
                Err(failure) => {
                    drop(self.post("failed", &Up::Failed { runner: self.runner.name.clone(), failure }).await)
                }
                Ok(_) => {}
            }
            worked
        };
        let worked = tokio::select! {
            worked = work => worked,
            never = keep_lease => never,
            never = self.watch_engine() => match never {},
        };
        (self.runner.tell)(&format!("{ticket}: {}", worked.unwrap_or_else(|failure| failure.message)));
        let _ = tokio::fs::remove_dir_all(self.folder()).await;
    }

    fn folder(&self) -> PathBuf {
        self.runner.folder().join("attempts").join(self.offer.ticket.as_str())
    }

    /// Returns how it ended, in words.
    async fn work(&self) -> Result<String> {
        let Runner { bus, root, services, .. } = &*self.runner;
        let cache = Cache::open(&self.runner, &self.offer).await?;
        let mut inbox = (Inbox::open(bus.clone(), &self.offer.ticket).await?, 0);
        self.post("hello", &Up::Hello { runner: self.runner.name.clone(), known: cache.known().await? }).await?;
        let mut dossier = self
            .cancel
            .run_until_cancelled(Box::pin(self.await_dossier(&mut inbox)))
            .await
            .ok_or_else(Failure::cancelled)??;
        // Its further turns come again with the commands.
        dossier.record.state.progress.remove("extra_turns");
        let task = dossier.record.clone().read().or_fail(Code::RunnerFailed, "the task can't be read")?;
        let (id, session) = (task.id().clone(), task.session().map(str::to_owned));
        (self.runner.tell)(&format!("{}: took {}", self.offer.ticket, task.task().name));

        let span = spans::Lasting(spans::runner(&self.runner.name, &id, dossier.traceparent.as_deref()));
        // An earlier attempt here, whose lease lapsed, may still be ending.
        let _turn = services.store.lock(&id).await?;
        self.persist(|| spans::within(span.0.clone(), cache.take(bus, &id, &dossier))).await?;
        let start = watch::channel(dossier.start.clone()).1;
        let mut mirror = Box::pin(self.open_journal(task, *dossier, &cache)).await?;
        let job = mirror.job.clone();
        let mut changes = job.store().subscribe();
        let mut worked = Box::pin(root.assign(Assignment::new(&job, &id, session.as_deref(), start, span.0.clone())));
        let follow = async {
            loop {
                tokio::select! {
                    biased;
                    ended = &mut worked => break ended,
                    _ = changes.changed() => {}
                }
                if let Err(failure) = Box::pin(self.report(&mut mirror, false)).await {
                    self.cancel.cancel();
                    break worked.await.and(Err(failure));
                }
            }?;
            Box::pin(self.report(&mut mirror, true)).await
        };
        let reported = tokio::select! {
            reported = follow => reported,
            never = Box::pin(self.obey(inbox, job.store(), &id)) => match never {},
        };
        cache.forget(&id).await?;
        let failure = reported.and(job.store().task(&id).await)?.error().cloned();
        Ok(failure
            .inspect(|failure| spans::record_failure(&span.0, failure))
            .map_or("handed in".to_owned(), |failure| failure.message))
    }

    async fn await_dossier(&self, inbox: &mut (Inbox<Down>, u64)) -> Result<Box<Dossier>> {
        let abandoned = || Failure::new(Code::Cancelled, "its coordinator sent no task");
        if timeout(WELCOME_TIME, self.receive(inbox)).await.is_err() {
            self.runner.board.forget(&self.offer.repository);
            return Err(abandoned());
        }
        let mut dossier = Box::pin(timeout(DOSSIER_TIME, self.receive(inbox)));
        let received = match timeout(3 * WELCOME_TIME, &mut dossier).await {
            Ok(received) => received,
            // Its coordinator may have died, and others' tasks shouldn't wait to find out.
            Err(_) => {
                self.begun.cancel();
                dossier.await
            }
        };
        if let Down::Dossier(dossier) = received.map_err(|_| abandoned())?? { Ok(dossier) } else { Err(abandoned()) }
    }

    /// Gives the task back once the engine has been away for as long as a runner may be.
    async fn watch_engine(&self) -> Infallible {
        let (mut engines, patience) =
            (self.runner.engines.subscribe(), Duration::from_secs(self.offer.lease_secs.into()));
        let works = |engines: &Vec<EngineStatus>| engines.iter().any(|engine| engine.state == EngineState::Running);
        while self.offer.needs_model && engines.wait_for(|engines| !works(engines)).await.is_ok() {
            if timeout(patience, engines.wait_for(works)).await.is_err() {
                self.cancel.cancel();
                break;
            }
        }
        std::future::pending().await
    }

    async fn open_journal(&self, task: TaskState, dossier: Dossier, cache: &Cache) -> Result<Mirror> {
        let Dossier {
            job,
            checkout,
            request,
            files,
            session,
            namesakes,
            earlier,
            conversation,
            commands,
            settings,
            logs,
            ..
        } = dossier;
        let (Runner { services, host, .. }, folder) = (&*self.runner, self.folder());
        let unreadable = |error| Failure::new(Code::RunnerFailed, format!("the task can't be read: {error}"));
        let mut config = services.config.clone();
        let [project, budget, rolling] = settings;
        config.project = known_fields(project, &config.project).map_err(unreadable)?;
        config.budget = known_fields(budget, &config.budget).map_err(unreadable)?;
        config.session = known_fields(rolling, &config.session).map_err(unreadable)?;
        config.validate()?;
        std::fs::create_dir_all(&folder).or_fail(Code::Io, folder.display())?;
        let store = Store::open(&folder).await?;
        let services = Arc::new(services.with_config(config).with_store(store.clone()));
        let named = task.progress().engine(task.task(), services.config.budget.last_engine.as_ref());
        let mut engines = self.runner.root.engines(&services, named.cloned().map(Some)).await?;
        let usual = |(engine, model)| (None, Access { engine, model, config: services.config.engine.clone() });
        engines.0.extend(self.engine.clone().map(usual));
        let mut job = Job::new(services, job, request, host.clone(), cache.git.clone(), engines);
        job.coordinators_checkout = Some(checkout);
        job.stop = self.cancel.clone();

        let (id, key, mut progress) = (task.id().clone(), &job.git.repo.key, task.progress().clone());
        progress.sandbox = Some(host.level());
        if let Some(logs) = logs {
            logs.move_to(&store.logs(&id), progress.news.as_mut())?;
        }
        let mut tasks = earlier.into_iter().map(|task| task.read().map_err(unreadable)).collect::<Result<Vec<_>>>()?;
        tasks.push(task.clone());
        let sessions = namesakes.iter().map(|name| (name.as_str(), Session::new(name)));
        for (name, session) in Vec::from_iter(sessions.chain(task.session().zip(session.clone()))) {
            store.save_session(key, name, &session).await?;
        }
        store.create(&job.id, key, &job.request, None, tasks).await?;
        store.transition(task.version(), Transition::Requeue).await?.map_err(Refusal::failure)?;
        let known = [progress.base.clone().unwrap_or_else(|| files.clone()), files];
        let last_event = conversation.len() as u64;
        let name = session.map(|session| conversation_id(&job, &session.current));
        store
            .transition_with(task.version(), Transition::Report(Box::new(progress)), name, conversation)
            .await?
            .map_err(Refusal::failure)?;
        store.copy_commands(&id, commands).await?;
        Ok(Mirror { job: Arc::new(job), id, last_event, known })
    }

    async fn report(&self, mirror: &mut Mirror, is_last: bool) -> Result<()> {
        let (job, ticket) = (mirror.job.clone(), &self.offer.ticket);
        let (events, record) = job.store().changes(&mirror.id, mirror.last_event).await?;
        if record.status() != Status::Queued {
            self.begun.cancel();
        }
        if events.is_empty() && !is_last {
            return Ok(());
        }
        let session = session_of(&job, &record).await?;
        let files = if is_last {
            job.git.repo.find_commit(&task_ref(&mirror.id)).await?
        } else {
            record.progress().saved.clone()
        };
        let bundle = match files.clone().filter(|files| *files != mirror.known[1]) {
            Some(files) => {
                let (tips, known) = ([files.clone()], mirror.known.clone());
                mirror.known[1] = files;
                self.persist(|| transfer::pack(&self.runner.bus, ticket, &job.git, &tips, &known)).await?
            }
            None => None,
        };
        mirror.last_event += events.len() as u64;
        let logs = is_last.then(|| Logs::latest(&job.store().logs(&mirror.id)));
        let report = Report { events, state: StoredState::of_task(&record), session, files, bundle, logs };
        self.post(
            &if is_last { "last".to_owned() } else { mirror.last_event.to_string() },
            &Up::Report(Box::new(report)),
        )
        .await
    }

    async fn obey(&self, mut inbox: (Inbox<Down>, u64), store: &Store, id: &Id) -> Infallible {
        loop {
            match self.receive(&mut inbox).await {
                Ok(Down::Commands(commands)) => drop(store.copy_commands(id, commands).await),
                Ok(Down::Cancel) => self.cancel.cancel(),
                Ok(Down::Welcome | Down::Dossier(_)) => {}
                Err(_) => sleep(PAUSE).await,
            }
        }
    }

    async fn receive(&self, (inbox, cursor): &mut (Inbox<Down>, u64)) -> Result<Down> {
        loop {
            match inbox.after(*cursor).await {
                Ok(Some((next, message))) => {
                    *cursor = next;
                    inbox.discard_last().await;
                    return Ok(message);
                }
                Err(failure) if failure.code != Code::NatsFailed => return Err(failure),
                _ => drop(inbox.wait(2 * PAUSE).await),
            }
        }
    }

    async fn post(&self, name: &str, message: &Up) -> Result<()> {
        self.persist(|| send(&self.runner.bus, &self.offer.ticket, name, message)).await
    }

    /// Tries until the server is back, or the task is another runner's.
    async fn persist<T, F: Future<Output = Result<T>>>(&self, operation: impl Fn() -> F) -> Result<T> {
        while !self.revoked.is_cancelled() {
            match Box::pin(operation()).await {
                Err(failure) if failure.code == Code::NatsFailed => sleep(PAUSE).await,
                done => return done,
            }
        }
        Err(Failure::new(Code::Cancelled, "the coordinator has taken the task back"))
    }
}
