//! The actor behind [`super::Engine`]: a thin shell around the admission and wedge policies.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::messages::{Lease, Message, Pulse, Report};
use super::recovery;
use crate::actors::address::{Answer, RestartBudget, tell};
use crate::config::EngineConfig;
use crate::engine::Client;
use crate::policy::admission::{Admission, Ask, SeatId};
use crate::policy::wedge;
use crate::protocols::metrics::Metrics;
use crate::store::Store;

/// How often the engines are looked at while there is work.
const TICK: Duration = Duration::from_secs(1);
/// vLLM writes its metrics in the process that streams the replies, so they aren't free.
const METRICS_PAUSE: Duration = Duration::from_secs(3);
/// How long a server that had no metrics is left alone.
const METRICS_RETRY: Duration = Duration::from_secs(20);

pub struct Setup {
    pub config: EngineConfig,
    pub clients: Vec<Client>,
    pub store: Store,
}

pub struct EngineActor;

pub struct State {
    myself: ActorRef<Message>,
    setup: Arc<Setup>,
    admission: Admission,
    waiting: HashMap<SeatId, (Ask, Answer<Lease>)>,
    flights: HashMap<SeatId, Flight>,
    engines: Vec<Health>,
    began: Instant,
    alarm: Option<(Instant, AbortOnDropHandle<()>)>,
}

struct Flight {
    engine: usize,
    prompt_tokens: u64,
    pulse: Arc<Pulse>,
    outage: CancellationToken,
    lost: CancellationToken,
    began: Instant,
}

struct Health {
    /// When it last made progress, or was first given work after having none.
    active_at: Instant,
    /// When it was last seen with a queue, in which a request may rightly be silent.
    queued_at: Instant,
    metrics: Option<Metrics>,
    /// Absent while its metrics are being read.
    measure_at: Option<Instant>,
    measuring: Option<AbortOnDropHandle<()>>,
    outage: CancellationToken,
    recovering: Option<AbortOnDropHandle<()>>,
    restarts: Arc<Mutex<RestartBudget>>,
}

impl Actor for EngineActor {
    type Msg = Message;
    type State = State;
    type Arguments = Arc<Setup>;

    async fn pre_start(&self, myself: ActorRef<Message>, setup: Arc<Setup>) -> Result<State, ActorProcessingErr> {
        let now = Instant::now();
        let health = |_| Health {
            active_at: now,
            queued_at: now,
            metrics: None,
            measure_at: Some(now),
            measuring: None,
            outage: CancellationToken::new(),
            recovering: None,
            restarts: Arc::default(),
        };
        let (admission, engines) =
            (Admission::new(&setup.config, setup.clients.len()), setup.clients.iter().map(health).collect());
        Ok(State {
            myself,
            setup,
            admission,
            waiting: HashMap::new(),
            flights: HashMap::new(),
            engines,
            began: now,
            alarm: None,
        })
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Ask { seat, ask, answer } => {
                state.admission.ask(seat, ask, state.began.elapsed());
                state.waiting.insert(seat, (ask, answer));
            }
            Message::Finish { seat, report } => state.finish(seat, report),
            Message::Leave(seat) => {
                state.admission.leave(seat);
                state.waiting.remove(&seat);
            }
            Message::Measured(engine, metrics) => state.take_metrics(engine, metrics),
            Message::Recovered(engine) => {
                let health = &mut state.engines[engine];
                (health.recovering, health.outage) = (None, CancellationToken::new());
                state.admission.set_up(engine, true);
            }
            #[cfg(test)]
            Message::Crash => panic!("a test asked for a crash"),
            Message::Wake => state.wake(),
        }
        state.admit();
        Ok(())
    }
}

impl State {
    fn finish(&mut self, seat: SeatId, report: Report) {
        let served = if let Report::Served(served) = report { Some(served) } else { None };
        self.admission.finish(seat, served, self.began.elapsed());
        // News from before an outage says nothing about the engine as it is now.
        let Some(flight) = self.flights.remove(&seat).filter(|flight| !flight.outage.is_cancelled()) else { return };
        match report {
            Report::Served(_) => self.engines[flight.engine].active_at = Instant::now(),
            Report::EngineDown => self.begin_outage(flight.engine),
            Report::Nothing => {}
        }
    }

    fn wake(&mut self) {
        let now = Instant::now();
        // While this process was stopped or its machine slept, it could not have heard from any engine.
        if self.alarm.take().is_some_and(|(due, _)| now.saturating_duration_since(due) > TICK) {
            self.engines.iter_mut().for_each(|health| (health.active_at, health.queued_at) = (now, now));
        }
        for engine in 0..self.engines.len() {
            self.look_for_wedge(engine);
            self.look_for_lost_requests(engine);
        }
    }

    fn take_metrics(&mut self, engine: usize, metrics: Option<Metrics>) {
        let (health, now) = (&mut self.engines[engine], Instant::now());
        let patience = Duration::from_secs(self.setup.config.stall_secs.min(self.setup.config.first_token_secs));
        let pause = if metrics.or(health.metrics).is_some() { METRICS_PAUSE.min(patience / 4) } else { METRICS_RETRY };
        health.measure_at = Some(now + pause);
        let Some(metrics) = metrics else { return };
        if metrics.waiting > 0 {
            health.queued_at = now;
        }
        // While one long prompt is read, only the cache's use moves.
        if health
            .metrics
            .replace(metrics)
            .is_some_and(|old| old.tokens_done != metrics.tokens_done || old.cache_in_use < metrics.cache_in_use)
        {
            health.active_at = now;
        }
        self.admission.observe(engine, &metrics);
    }

    fn look_for_wedge(&mut self, engine: usize) {
        let flights: Vec<_> =
            self.flights.values().filter(|flight| flight.engine == engine && !flight.outage.is_cancelled()).collect();
        let active_at =
            flights.iter().filter_map(|flight| flight.pulse.last()).fold(self.engines[engine].active_at, Instant::max);
        let describe = |flight: &&Flight| wedge::Flight {
            prompt_tokens: flight.prompt_tokens,
            has_begun_to_reply: flight.pulse.last().is_some(),
        };
        if !flights.is_empty()
            && active_at.elapsed()
                > wedge::patience(
                    &flights.iter().map(describe).collect::<Vec<_>>(),
                    self.engines[engine].metrics.is_some(),
                    &self.setup.config,
                )
        {
            self.begin_outage(engine);
        }
    }

    /// Only the metrics can tell that a silent request is in no queue, and that the engine has worked since.
    fn look_for_lost_requests(&self, engine: usize) {
        let (health, patience) = (&self.engines[engine], Duration::from_secs(self.setup.config.first_token_secs));
        let is_silent = |flight: &&Flight| flight.engine == engine && flight.pulse.last().is_none();
        for flight in self.flights.values().filter(is_silent).filter(|_| health.metrics.is_some()) {
            if health.active_at.saturating_duration_since(flight.began.max(health.queued_at)) > patience {
                flight.lost.cancel();
            }
        }
    }

    fn begin_outage(&mut self, engine: usize) {
        let (health, setup) = (&self.engines[engine], self.setup.clone());
        health.outage.cancel();
        self.admission.set_up(engine, false);
        let restarts = health.restarts.clone();
        let recovered = async move {
            recovery::recover(&setup.clients[engine], &setup.store, &mut *restarts.lock().await).await;
            Message::Recovered(engine)
        };
        self.engines[engine].recovering = Some(self.send_when_done(recovered));
    }

    fn admit(&mut self) {
        let now = Instant::now();
        let decision = self.admission.decide(now - self.began);
        for (seat, engine) in decision.admitted {
            let Some((ask, answer)) = self.waiting.remove(&seat) else { continue };
            if !self.flights.values().any(|flight| flight.engine == engine) {
                self.engines[engine].active_at = now;
            }
            let (pulse, outage) = (Arc::<Pulse>::default(), self.engines[engine].outage.clone());
            let lost = outage.child_token();
            self.flights.insert(
                seat,
                Flight {
                    engine,
                    prompt_tokens: ask.tokens,
                    pulse: pulse.clone(),
                    outage: outage.clone(),
                    lost: lost.clone(),
                    began: now,
                },
            );
            let client = self.setup.clients[engine].clone();
            // A lease that nobody takes is dropped, and so comes back.
            drop(answer.send(Lease {
                client,
                outage,
                lost,
                pulse,
                report: Report::Nothing,
                seat,
                actor: self.myself.clone(),
            }));
        }
        if self.admission.is_idle() {
            return;
        }
        for engine in 0..self.engines.len() {
            if self.engines[engine].measure_at.take_if(|at| *at <= now).is_some() {
                let client = self.setup.clients[engine].clone();
                self.engines[engine].measuring =
                    Some(self.send_when_done(async move { Message::Measured(engine, client.metrics().await) }));
            }
        }
        let due = now + decision.again_at.map_or(TICK, |at| at.saturating_sub(now - self.began).min(TICK));
        if self.alarm.as_ref().is_none_or(|(set_for, _)| due < *set_for) {
            let wake = async move {
                tokio::time::sleep_until(due).await;
                Message::Wake
            };
            self.alarm = Some((due, self.send_when_done(wake)));
        }
    }

    fn send_when_done(&self, activity: impl Future<Output = Message> + Send + 'static) -> AbortOnDropHandle<()> {
        let myself = self.myself.clone();
        AbortOnDropHandle::new(tokio::spawn(async move { tell(&myself, activity.await) }))
    }
}
