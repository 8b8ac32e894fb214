//! The policy against a model of vLLM: batched steps, and a prefix cache that evicts what was used longest ago.

use super::*;
use crate::config::Config;
use crate::model::Usage;

const HEAD: u64 = 1550;
const REPLY: u64 = 112;
const WINDOW: u64 = 32_768;
const STEP: f64 = 0.005;
/// What vLLM itself adds to each step.
const OVERHEAD: f64 = 0.0013;

const LONG: &[u64] = &[16; 12];
const SHORT: &[u64] = &[4; 32];
const MIXED: &[u64] = &[3, 4, 16, 5, 3, 10, 4, 18, 6, 3, 12, 4, 16, 5, 3, 8];

#[derive(Clone, Copy)]
struct Setup {
    turns: &'static [u64],
    seed: u64,
    /// Admit this many conversations, in place of the policy.
    cap: Option<usize>,
    cache: u64,
    reported: Option<u64>,
    reports_hits: bool,
    /// What another client holds all the time.
    foreign: u64,
    tool_seconds: f64,
    engines: usize,
}

const RIG: Setup = Setup {
    turns: LONG,
    seed: 0,
    cap: None,
    cache: 65_536,
    reported: Some(65_536),
    reports_hits: true,
    foreign: 0,
    tool_seconds: 0.22,
    engines: 1,
};

#[derive(Default)]
struct Agent {
    tokens: u64,
    turns_left: u64,
    /// When its tools end.
    ready_at: Option<f64>,
    engine: Option<usize>,
    cached: u64,
    last_used: f64,
    request: Option<Request>,
}

struct Request {
    sent_at: f64,
    first_token: f64,
    hit: Option<u64>,
    to_read: u64,
    to_write: u64,
}

/// One step of one engine. Returns how long it took.
fn step(agents: &mut [Agent], engine: usize, cache: u64, now: f64) -> f64 {
    let mut order: Vec<_> =
        (0..agents.len()).filter(|&at| agents[at].engine == Some(engine) && agents[at].request.is_some()).collect();
    order.sort_by(|&a, &b| {
        agents[a].request.as_ref().unwrap().sent_at.total_cmp(&agents[b].request.as_ref().unwrap().sent_at)
    });
    let (mut pinned, mut sequences, mut read) = (HEAD, 0, 0);
    for at in order {
        let agent = &mut agents[at];
        let (request, size) = (agent.request.as_mut().unwrap(), agent.tokens + REPLY - HEAD);
        if request.hit.is_none() {
            if pinned + size > cache || read >= 2048 {
                break;
            }
            (request.hit, request.to_read, agent.cached) =
                (Some(HEAD + agent.cached), agent.tokens - HEAD - agent.cached, size);
        }
        let chunk = request.to_read.min(2048 - read);
        (pinned, sequences, read, request.to_read, agent.last_used) =
            (pinned + size, sequences + 1, read + chunk, request.to_read - chunk, now);
        request.first_token = if request.to_write == REPLY { now - request.sent_at } else { request.first_token };
        request.to_write -= u64::from(request.to_read == 0);
    }
    let mut held: Vec<_> = agents.iter_mut().filter(|agent| agent.engine == Some(engine)).collect();
    held.sort_by(|a, b| b.last_used.total_cmp(&a.last_used));
    held.into_iter().fold(cache - HEAD, |left, agent| {
        agent.cached = agent.cached.min(left);
        left - agent.cached
    });
    OVERHEAD + STEP * (1.0 + 0.13 * f64::from(sequences.max(1) - 1) + 0.014 * read as f64)
}

/// The seconds until all are done.
fn simulate(setup: Setup) -> f64 {
    let config = EngineConfig { cache_aware: setup.cap.is_none(), ..Config::defaults("").engine };
    let (mut admission, mut rng) = (Admission::new(&config, setup.engines), fastrand::Rng::with_seed(setup.seed));
    let mut agents: Vec<_> = setup
        .turns
        .iter()
        .map(|turns| Agent { tokens: HEAD + 20, turns_left: turns + 1, ready_at: Some(0.0), ..Agent::default() })
        .collect();
    let (mut now, mut next_look, mut busy_until) = (0.0, 0.0, vec![0.0; setup.engines]);
    while agents.iter().any(|agent| agent.turns_left > 0) {
        assert!(now < 5000.0, "a conversation starves");
        let (clock, mut has_news) = (Duration::from_secs_f64(now), now >= next_look);
        for engine in (0..setup.engines).filter(|_| has_news && setup.reported.is_some()) {
            let flying: Vec<_> = agents
                .iter()
                .filter(|agent| agent.engine == Some(engine) && agent.request.is_some())
                .map(|agent| agent.tokens - HEAD)
                .collect();
            let cache_in_use = (flying.iter().sum::<u64>() + setup.foreign) as f64 / setup.cache as f64;
            let running = flying.len() as u64 + u64::from(setup.foreign > 0);
            admission.observe(
                engine,
                &Metrics { cache_tokens: setup.reported, cache_in_use, running, ..Metrics::default() },
            );
        }
        next_look += f64::from(u8::from(has_news));
        for (id, agent) in
            (0..).zip(&mut agents).filter(|(_, agent)| agent.turns_left > 0).take(setup.cap.unwrap_or(usize::MAX))
        {
            if agent.ready_at.take_if(|at| *at <= now).is_some() {
                admission.ask(id, Ask { tokens: agent.tokens, head_tokens: HEAD, window_tokens: WINDOW }, clock);
                has_news = true;
            }
            if let Some(request) = agent.request.take_if(|request| request.to_write == 0) {
                let cached_tokens = request.hit.filter(|_| setup.reports_hits).unwrap_or(0);
                let usage = Usage { turns: 1, input_tokens: agent.tokens, cached_tokens, output_tokens: REPLY };
                admission.finish(
                    id,
                    Some(Served { usage, first_token: Duration::from_secs_f64(request.first_token) }),
                    clock,
                );
                (agent.tokens, agent.turns_left, has_news) =
                    (agent.tokens + REPLY + rng.u64(1425..1445), agent.turns_left - 1, true);
                agent.ready_at = Some(now + setup.tool_seconds * (0.8 + 0.4 * rng.f64()));
                if agent.turns_left == 0 {
                    admission.leave(id);
                }
            }
        }
        for (id, engine) in if has_news { admission.decide(clock).admitted } else { Vec::new() } {
            let agent = &mut agents[id as usize];
            assert_eq!(*agent.engine.get_or_insert(engine), engine, "a conversation stays on its engine");
            agent.request = Some(Request { sent_at: now, first_token: 0.0, hit: None, to_read: 0, to_write: REPLY });
        }
        for (engine, until) in busy_until.iter_mut().enumerate().filter(|(_, until)| **until <= now) {
            *until = now + step(&mut agents, engine, setup.cache - setup.foreign, now);
        }
        now = busy_until.iter().copied().fold(f64::MAX, f64::min);
    }
    now
}

/// The policy's time over that of the best fixed cap, and over that of admitting all.
fn ratios(setup: Setup) -> (f64, f64) {
    let fixed = [2, 3, 4, 6, 8, 12, 32].map(|cap| simulate(Setup { cap: Some(cap), ..setup }));
    let own = simulate(setup);
    println!("{own:.1} s against {fixed:.1?}");
    (own / fixed.into_iter().fold(f64::MAX, f64::min), own / fixed[6])
}

#[test]
fn it_matches_the_best_fixed_cap_on_every_workload() {
    for (seed, turns) in (0..).zip([LONG, MIXED, SHORT]) {
        let (against_best, against_all) = ratios(Setup { turns, seed, ..RIG });
        assert!(against_best <= 1.05 && (turns != LONG || against_all <= 1.0 / 2.6), "{against_best} {against_all}");
    }
}

#[test]
fn it_copes_with_a_wrong_size_no_metrics_and_other_clients() {
    let setups = [
        Setup { reported: Some(200_000), ..RIG },
        Setup { reported: Some(33_000), ..RIG },
        Setup { reported: None, ..RIG },
        Setup { reported: None, reports_hits: false, ..RIG },
        Setup { foreign: 25_000, ..RIG },
    ];
    for (against_best, against_all) in setups.map(ratios) {
        assert!(against_best <= 1.6 && against_all <= 0.6, "{against_best} {against_all}");
    }
}

#[test]
fn it_fills_the_room_that_long_tool_calls_leave() {
    assert!(ratios(Setup { turns: &[12; 10], tool_seconds: 12.0, ..RIG }).0 <= 1.1);
}

#[test]
fn two_engines_share_the_work() {
    let busy = Setup { turns: &[16; 24], ..RIG };
    let (two, one) = (simulate(Setup { engines: 2, ..busy }), simulate(busy));
    assert!(two < 0.6 * one, "{two} {one}");
}

#[test]
fn a_conversation_larger_than_the_budget_still_goes_and_fails_over() {
    let (mut admission, now) = (Admission::new(&Config::defaults("").engine, 2), Duration::ZERO);
    let huge = Ask { tokens: 90_000, head_tokens: HEAD, window_tokens: WINDOW };
    admission.ask(0, huge, now);
    assert_eq!(admission.decide(now).admitted, [(0, 0)]);
    admission.set_up(0, false);
    admission.ask(0, huge, now);
    admission.ask(1, huge, now);
    assert_eq!(admission.decide(now).admitted, [(0, 1)]);
}
