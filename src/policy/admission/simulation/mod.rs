//! The policy against a model of vLLM, beside fixed caps on the conversations in progress.

mod cache;
mod server;
mod workloads;

use self::server::{CONSUMER, H200, HEAD, Machine, Request, Server};
use self::workloads::{Turn, Workload, lifelike, long, mixed, short};
use super::*;
use crate::config::Config;
use crate::model::Usage;

const WINDOW: u64 = 32_768;
const LAST_REPLY: u64 = 30;
const LOOK_SECS: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
struct Setup {
    machine: Machine,
    engines: usize,
    /// Admit this many conversations, in place of the policy.
    cap: Option<usize>,
    /// The cache's size in the metrics, if there are any.
    reported: Option<u64>,
    reports_hits: bool,
}

const MACHINE: Machine =
    Machine { gpu: CONSUMER, cache_tokens: 65_536, hybrid: None, foreign_tokens: 0, offload: None };
const PLAIN: Setup = Setup { machine: MACHINE, engines: 1, cap: None, reported: Some(65_536), reports_hits: true };

struct Agent<'a> {
    turns: &'a [Turn],
    tokens: u64,
    /// How much of it the server has seen.
    known: u64,
    /// When its tools end.
    ready_at: Option<f64>,
    is_done: bool,
}

impl Agent<'_> {
    /// What the engine has not counted yet is judged by its bytes, which overstates plain words.
    fn estimate(&self) -> u64 {
        self.tokens + (self.tokens - self.known.max(HEAD)) * 2 / 5
    }

    fn take_reply(&mut self, request: &Request, now: f64, rng: &mut fastrand::Rng) {
        self.known = request.usage.total_tokens();
        match self.turns.split_off_first() {
            Some(turn) => {
                self.tokens = self.known + turn.added;
                self.ready_at = Some(now + turn.pause_secs + 0.04 * rng.f64());
            }
            None => self.is_done = true,
        }
    }
}

fn served(request: &Request, setup: Setup, now: f64) -> Served {
    let cached_tokens = if setup.reports_hits { request.usage.cached_tokens } else { 0 };
    Served {
        usage: Usage { cached_tokens, ..request.usage },
        first_token: Duration::from_secs_f64(request.first_token_at - request.sent_at),
        writing: Duration::from_secs_f64(now - request.first_token_at),
        errand: Errand::default(),
    }
}

/// The seconds until all are done.
fn simulate(setup: Setup, workload: &Workload) -> f64 {
    let config = EngineConfig { cache_aware: setup.cap.is_none(), ..Config::defaults("").engine };
    let mut admission = Admission::new(&config, setup.engines);
    let mut servers: Vec<_> = (0..setup.engines).map(|_| (Server::new(setup.machine), 0.0)).collect();
    let agent = |turns| Agent { turns, tokens: HEAD + 94, known: 0, ready_at: Some(0.0), is_done: false };
    let mut agents: Vec<_> = workload.iter().map(Vec::as_slice).map(agent).collect();
    let mut rng = fastrand::Rng::with_seed(0);
    let (mut now, mut look_at, mut decide_at) = (0.0, 0.0, 0.0);
    while agents.iter().any(|agent| !agent.is_done) {
        assert!(now < 5000.0, "a conversation starves");
        let clock = Duration::from_secs_f64(now);
        let is_look = now >= look_at;
        if is_look {
            (look_at, decide_at) = (now + LOOK_SECS, now);
        }
        for (engine, (server, busy_until)) in servers.iter_mut().enumerate() {
            if is_look && setup.reported.is_some() {
                admission.observe(engine, &Metrics { cache_tokens: setup.reported, ..server.metrics() });
            }
            for request in if *busy_until <= now { server.take_finished() } else { Vec::new() } {
                admission.finish(request.owner as SeatId, Some(served(&request, setup, now)), clock);
                agents[request.owner].take_reply(&request, now, &mut rng);
                if agents[request.owner].is_done {
                    admission.leave(request.owner as SeatId);
                }
                decide_at = now;
            }
        }
        let started = (0..).zip(&mut agents).filter(|(_, agent)| !agent.is_done).take(setup.cap.unwrap_or(usize::MAX));
        for (id, agent) in started {
            if agent.ready_at.take_if(|at| *at <= now).is_some() {
                admission.ask(
                    id,
                    Ask { tokens: agent.estimate(), head_tokens: HEAD, window_tokens: WINDOW, tenant: 0 },
                    clock,
                );
                decide_at = now;
            }
        }
        if decide_at <= now {
            let Decision { admitted, again_at } = admission.decide(clock);
            decide_at = again_at.map_or(f64::MAX, |at| at.as_secs_f64());
            for (id, engine) in admitted {
                let agent = &agents[id as usize];
                let reply = agent.turns.first().map_or(LAST_REPLY, |turn| turn.written);
                servers[engine].0.send(id as usize, agent.known, agent.tokens, reply, now);
            }
        }
        for (server, busy_until) in servers.iter_mut().filter(|(_, busy_until)| *busy_until <= now) {
            *busy_until = server.step(now);
        }
        now = servers.iter().map(|(_, busy_until)| *busy_until).fold(f64::MAX, f64::min);
    }
    now
}

/// How many times as fast the policy is as the best fixed cap, and as admitting all.
fn leads(setup: Setup, workload: &Workload) -> (f64, f64) {
    let fixed = [2, 3, 4, 6, 8, 12, 32].map(|cap| simulate(Setup { cap: Some(cap), ..setup }, workload));
    let own = simulate(setup, workload);
    println!("{own:.1} s against {fixed:.1?}");
    (fixed.into_iter().fold(f64::MAX, f64::min) / own, fixed[6] / own)
}

fn on_every_machine(workload: &Workload) -> [(f64, f64); 4] {
    let machines = [(CONSUMER, None), (CONSUMER, Some(400)), (H200, None), (H200, Some(400))];
    machines.map(|(gpu, hybrid)| leads(Setup { machine: Machine { gpu, hybrid, ..MACHINE }, ..PLAIN }, workload))
}

#[test]
fn it_matches_the_best_fixed_cap_on_steady_workloads() {
    let [long, mixed, short] = [long(), mixed(), short()].map(|workload| on_every_machine(&workload));
    // A single run varies by a few percent with the jitter of its pauses.
    let over_best = Vec::from_iter([long, mixed, short].as_flattened().iter().map(|(over_best, _)| *over_best));
    assert!(over_best.iter().all(|lead| *lead >= 0.95) && over_best.iter().sum::<f64>() / 12.0 >= 1.05);
    assert!(long[0].1 >= 2.5);
}

#[test]
fn it_leads_where_tools_take_long_and_unevenly() {
    assert!(on_every_machine(&lifelike(1)).iter().all(|(over_best, _)| *over_best >= 1.05));
}

#[test]
fn it_leads_with_a_model_that_thinks_more() {
    let machine = Machine { gpu: H200, hybrid: Some(400), ..MACHINE };
    assert!(leads(Setup { machine, ..PLAIN }, &lifelike(3)).0 >= 1.0);
}

#[test]
fn it_copes_with_a_wrong_size_no_metrics_and_other_clients() {
    let setups = [
        Setup { reported: Some(200_000), ..PLAIN },
        Setup { reported: Some(33_000), ..PLAIN },
        Setup { reported: None, ..PLAIN },
        Setup { reported: None, reports_hits: false, ..PLAIN },
        Setup { machine: Machine { foreign_tokens: 25_000, ..MACHINE }, ..PLAIN },
    ];
    for (over_best, over_all) in setups.map(|setup| leads(setup, &long())) {
        assert!(over_best >= 1.0 / 1.6 && over_all >= 1.0 / 0.6, "{over_best} {over_all}");
    }
}

#[test]
fn it_uses_large_blocks_and_a_second_tier() {
    let large_blocks = Machine { hybrid: Some(1600), cache_tokens: 262_144, ..MACHINE };
    let offloaded = Machine { offload: Some(0.05), ..MACHINE };
    for machine in [large_blocks, offloaded] {
        assert!(leads(Setup { machine, reported: Some(machine.cache_tokens), ..PLAIN }, &lifelike(1)).0 >= 0.95);
    }
}

#[test]
fn it_fills_the_room_that_long_tool_calls_leave() {
    let workload = vec![vec![Turn { written: 112, pause_secs: 12.0, added: 1435 }; 12]; 10];
    assert!(leads(PLAIN, &workload).0 >= 1.0 / 1.1);
}

#[test]
fn it_fills_that_room_before_it_has_seen_a_long_prompt() {
    let workload = vec![vec![Turn { written: 20, pause_secs: 300.0, added: 10 }]; 30];
    assert!(simulate(Setup { reported: None, ..PLAIN }, &workload) < 360.0);
}

#[test]
fn two_engines_share_the_work() {
    let busy = [long(), long()].concat();
    let (two, one) = (simulate(Setup { engines: 2, ..PLAIN }, &busy), simulate(PLAIN, &busy));
    assert!(two < 0.6 * one, "{two} {one}");
}

#[test]
fn a_conversation_larger_than_the_budget_still_goes_and_fails_over() {
    let (mut admission, now) = (Admission::new(&Config::defaults("").engine, 2), Duration::ZERO);
    let huge = Ask { tokens: 90_000, head_tokens: HEAD, window_tokens: WINDOW, tenant: 0 };
    admission.ask(0, huge, now);
    assert_eq!(admission.decide(now).admitted, [(0, 0)]);
    admission.set_up(0, false);
    admission.ask(0, huge, now);
    admission.ask(1, huge, now);
    assert_eq!(admission.decide(now).admitted, [(0, 1)]);
}

#[test]
fn a_conversation_that_was_overestimated_keeps_its_room() {
    let (mut admission, now) = (Admission::new(&Config::defaults("").engine, 1), Duration::ZERO);
    admission.observe(0, &Metrics { cache_tokens: Some(30_000), ..Metrics::default() });
    let ask = |tokens| Ask { tokens, head_tokens: 0, window_tokens: WINDOW, tenant: 0 };
    admission.ask(1, ask(20_000), now);
    assert_eq!(admission.decide(now).admitted, [(1, 0)]);
    admission.ask(0, ask(20_000), now);
    let usage = Usage { turns: 1, input_tokens: 15_000, cached_tokens: 0, output_tokens: 100 };
    let second = Duration::from_secs(1);
    admission.finish(1, Some(Served { usage, first_token: second, writing: second, errand: Errand::default() }), now);
    admission.ask(1, ask(15_200), now);
    assert_eq!(admission.decide(now).admitted, [(1, 0)]);
}

#[test]
fn a_small_newcomer_leaves_room_for_a_growing_hybrid_conversation() {
    let is_admitted = |cache_tokens, usual_turns: Option<u64>| {
        let (mut admission, now) = (Admission::new(&Config::defaults("").engine, 1), Duration::ZERO);
        admission.observe(0, &Metrics { cache_tokens: Some(cache_tokens), block_tokens: 400, ..Metrics::default() });
        admission.habits.note_end(usual_turns.unwrap_or(0));
        let ask = |tokens| Ask { tokens, head_tokens: 0, window_tokens: 16_000, tenant: 0 };
        for (input_tokens, cached_tokens, seconds) in [(9_000, 0, 3), (12_000, 8_800, 1)] {
            admission.ask(0, ask(input_tokens), now);
            admission.decide(now);
            let usage = Usage { turns: 1, input_tokens, cached_tokens, output_tokens: 100 };
            let (first_token, writing) = (Duration::from_secs(seconds), Duration::from_secs(1));
            admission.finish(0, Some(Served { usage, first_token, writing, errand: Errand::default() }), now);
        }
        admission.ask(0, ask(15_000), now);
        admission.ask(1, ask(100), now);
        admission.decide(now).admitted.contains(&(1, 0))
    };
    // Together they take 21,000 now, 24,000 when the large one ends, and 30,000 a turn later.
    assert!(!is_admitted(27_000, Some(3)));
    assert!(is_admitted(32_000, Some(3)));
    assert!(!is_admitted(32_000, None));
}

#[test]
fn small_conversations_pass_one_that_is_too_large_but_not_for_ever() {
    let (mut admission, now) = (Admission::new(&Config::defaults("").engine, 1), Duration::ZERO);
    admission.observe(0, &Metrics { cache_tokens: Some(30_000), ..Metrics::default() });
    let mut is_admitted = |id, tokens| {
        admission.ask(id, Ask { tokens, head_tokens: 0, window_tokens: WINDOW, tenant: 0 }, now);
        admission.decide(now).admitted == [(id, 0)]
    };
    assert!(is_admitted(0, 20_000) && !is_admitted(1, 20_000));
    assert_eq!((2..20).filter(|id| is_admitted(*id, 100)).count(), MOST_PASSES);
}

#[test]
fn a_tenant_that_comes_late_gets_its_share_of_a_full_cache() {
    let mut admission = Admission::new(&Config::defaults("").engine, 1);
    admission.observe(0, &Metrics { cache_tokens: Some(100_000), ..Metrics::default() });
    let mut admitted_of = |tenant, seats: std::ops::Range<SeatId>| {
        let ask = Ask { tokens: 10_000, head_tokens: 0, window_tokens: WINDOW, tenant };
        seats.for_each(|id| admission.ask(id, ask, Duration::ZERO));
        admission.decide(Duration::ZERO).admitted.len()
    };
    assert_eq!([admitted_of(1, 0..50), admitted_of(1, 50..60), admitted_of(2, 60..99)], [10, 0, 8]);
}
