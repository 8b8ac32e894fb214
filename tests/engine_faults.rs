//! The server fails, hangs, dies and comes back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::support::*;

/// The first requests get `faults`, and the later ones a worker that writes `a`.
fn after_faults(faults: Vec<Reply>) -> Project {
    let served = AtomicUsize::new(0);
    Project::new(&[]).script(move |request| match request.is_warm_up() {
        true => say("OK"),
        false => faults.get(served.fetch_add(1, SeqCst)).cloned().unwrap_or_else(|| steps(request, &[write("a", "a")])),
    })
}

fn notes(project: &Project, outcome: &serde_json::Value) -> Vec<String> {
    let log = project.brant(&["logs", text(&outcome["id"]), "--json"]).json(0);
    log["events"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["event"] == "note")
        .map(|event| text(&event["text"]).to_owned())
        .collect()
}

/// vLLM's routes, with `metrics` as its counters and `is_dead` as its health.
fn vllm(
    metrics: impl Fn() -> String + Send + Sync + 'static,
    is_dead: impl Fn() -> bool + Send + Sync + 'static,
    script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> Server {
    Server::start(move |request, stream| match request.path.as_str() {
        _ if is_dead() => respond(stream, 503, "", "dead"),
        "/v1/models" => respond(stream, 200, "", MODELS),
        "/metrics" => respond(stream, 200, "", &metrics()),
        "/health" => respond(stream, 200, "", ""),
        _ => send(stream, &request, script(&request)),
    })
}

#[test]
fn passing_faults_are_retried_with_the_same_request() {
    let stream = |body: String| Reply::Http { status: 200, headers: "", body };
    let crash = include_str!("fixtures/replies/vllm-0.35.0/error-midstream-engine-crash.body");
    let busy = Reply::Http { status: 429, headers: "Retry-After: 1\r\n", body: String::new() };
    for faults in [
        vec![busy, http_error(503, "full"), Reply::Reset],
        vec![stream(thought("cut")), stream(crash.into()), stream("<html>".into())],
    ] {
        let is_busy = matches!(faults[0], Reply::Http { status: 429, .. });
        let project = after_faults(faults);
        let outcome = project.run(&["Write"]).json(0);
        let requests = project.engine.requests();
        assert!(requests.len() == 5 && requests[..4].iter().all(|request| request.raw == requests[0].raw));
        assert_eq!(
            (notes(&project, &outcome)[0].ends_with("again in 1.0 s"), &outcome["usage"]["turns"]),
            (is_busy, &json!(2))
        );
    }
}

#[test]
fn retries_are_bounded_and_refusals_are_not_retried() {
    for (status, requests, code) in [(500, 2, "engine_failed"), (400, 1, "engine_refused"), (401, 1, "invalid_config")]
    {
        let project = after_faults(vec![http_error(status, "no"); 9]).env("BRANT_ENGINE__RETRIES", 1);
        assert_eq!(
            (text(&project.run(&["Write"]).json(1)["error"]["code"]), project.engine.requests().len()),
            (code, requests)
        );
    }
}

#[test]
fn a_hang_behind_keep_alives_restarts_the_engine_once_for_all_workers() {
    let (project, hung_up) = (Project::new(&[]), Gate::default());
    let (restarts, gate) = (project.top.join("state/restarts"), hung_up.clone());
    let project =
        project.script(move |request| match (restarts.exists(), request.is_warm_up() || request.turn() == 0) {
            (false, false) => Reply::Hang(gate.clone()),
            (false, true) if request.is_warm_up() => http_error(503, "not yet"),
            _ => steps(request, &[bash(&format!("echo once >> {}", request.task()))]),
        });
    let project = project
        .env("BRANT_ENGINE__FIRST_TOKEN_SECS", 3)
        .env("BRANT_ENGINE__RESTART_COMMAND", "echo restarted >> restarts");
    let outcome = project.plan("task = [{name = 'a', prompt = 'a'}, {name = 'b', prompt = 'b'}]").json(0);
    assert_eq!(
        (project.files_at(&outcome["branch"]), project.read("../state/restarts")),
        (files(&[("a", "once"), ("b", "once")]), "restarted\n".into())
    );
    hung_up.wait_for(1);
    assert!(project.engine.requests().iter().any(|request| request.is_warm_up() && request.raw.len() > 16_000));
}

#[test]
fn a_request_in_a_moving_queue_is_no_wedge() {
    let looks = Gate::default();
    let counted = looks.clone();
    let metrics = move || {
        counted.arrive();
        format!("vllm:generation_tokens_total {}\nvllm:num_requests_waiting 1", counted.arrivals())
    };
    // Five looks take longer than the second that the engine is allowed to stand still.
    let server = vllm(
        metrics,
        || false,
        move |_| {
            looks.wait_for(5);
            say("Done.")
        },
    );
    let project = Project::new(&[])
        .env("BRANT_ENGINE__URL", &server.url)
        .env("BRANT_ENGINE__FIRST_TOKEN_SECS", 2)
        .env("BRANT_ENGINE__RESTART_COMMAND", "touch restarted");
    let outcome = project.run(&["Wait"]).json(0);
    assert_eq!((notes(&project, &outcome), project.top.join("state/restarted").exists()), (vec![], false));
}

#[test]
fn without_a_restart_command_work_waits_for_a_dead_engine() {
    let (is_dead, has_died) = (Arc::new(AtomicBool::new(false)), AtomicBool::new(false));
    let (health, crash) = (is_dead.clone(), is_dead.clone());
    let server = vllm(
        String::new,
        move || health.load(SeqCst),
        move |request| {
            if request.turn() == 1 && !has_died.swap(true, SeqCst) {
                crash.store(true, SeqCst);
                return Reply::Reset;
            }
            steps(request, &[bash("echo once >> a")])
        },
    );
    let project = Project::new(&[]).env("BRANT_ENGINE__URL", &server.url).env("BRANT_ENGINE__RETRIES", 1);
    let child = project.spawn(&["run", "Write", "--json"]);
    eventually("it waits", || {
        project.brant(&["list", "--json"]).json(0)["tasks"].get(0).is_some_and(|task| !notes(&project, task).is_empty())
    });
    assert_eq!(project.brant(&["engine", "status", "--json"]).json(1)["engines"][0]["state"], "stopped");
    assert_eq!(project.brant(&["engine", "stop", "--json"]).json(1)["error"]["code"], "engine_busy");
    is_dead.store(false, SeqCst);
    assert_eq!(project.files_at(&Ran::of(child).json(0)["branch"]), files(&[("a", "once")]));
}

#[test]
fn conversations_keep_to_their_engine_and_fail_over() {
    let (both, is_dead) = (Gate::default(), Arc::new(AtomicBool::new(false)));
    let (gate, health) = (both.clone(), is_dead.clone());
    let replica = vllm(
        String::new,
        move || health.load(SeqCst),
        move |request| {
            gate.meet(2);
            is_dead.store(request.turn() == 2, SeqCst);
            if request.turn() == 2 {
                Reply::Reset
            } else {
                bash(&format!("echo replica {} >> {}", request.turn(), request.task()))
            }
        },
    );
    let project = Project::new(&[]).env("BRANT_ENGINE__REPLICAS", format!("[{{url = '{}'}}]", replica.url)).script(
        move |request| {
            both.meet(2);
            if request.turn() == 3 {
                say("Done.")
            } else {
                bash(&format!("echo main {} >> {}", request.turn(), request.task()))
            }
        },
    );
    let outcome = project.plan("task = [{name = 'a', prompt = 'a'}, {name = 'b', prompt = 'b'}]").json(0);
    let mut histories: Vec<_> = project.files_at(&outcome["branch"]).into_values().collect();
    histories.sort();
    assert_eq!(histories, ["main 0\nmain 1\nmain 2", "replica 0\nreplica 1\nmain 2"]);
}

#[test]
fn cancelling_closes_the_stream() {
    let hung_up = Gate::default();
    let project = after_faults(vec![Reply::Hang(hung_up.clone())]);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let orchestrator = brant::Orchestrator::start(project.config()).await.unwrap();
        let id = orchestrator.dispatch(brant::Task::prompt("Hang"), brant::Options::new(&project.repo)).await.unwrap();
        eventually("it asks", || !project.engine.requests().is_empty());
        orchestrator.cancel(&id).await.unwrap();
        hung_up.wait_for(1);
    });
}

#[test]
fn the_engine_is_started_stopped_and_found_wedged() {
    let project = Project::new(&[]);
    let running = project.top.join("state/running");
    let metrics = || "vllm:num_requests_running 1\nvllm:cache_config_info{kv_cache_size_tokens=\"4096\"} 1".to_owned();
    let server = vllm(metrics, move || !running.exists(), |_| say("OK"));
    let project = project.env("BRANT_ENGINE__URL", &server.url).env("BRANT_ENGINE__STALL_SECS", 1);
    assert_eq!(
        project.brant(&["engine", "start", "--json"]).json(2)["error"]["message"],
        "engine.start_command is not set"
    );
    let project = project.env("BRANT_ENGINE__START_COMMAND", "exit 3");
    assert_eq!(
        project.brant(&["engine", "start", "--json"]).json(1)["error"]["message"],
        "`exit 3` failed (exit status: 3)"
    );
    let project =
        project.env("BRANT_ENGINE__START_COMMAND", "touch running").env("BRANT_ENGINE__STOP_COMMAND", "rm running");
    let engine = &project.brant(&["engine", "start", "--json"]).json(1)["engines"][0];
    assert_eq!([&engine["state"], &engine["cache_tokens"]], [&json!("wedged"), &json!(4096)]);
    assert_eq!(project.brant(&["engine", "stop", "--json"]).json(0)["engines"][0]["state"], "stopped");
}

#[test]
fn the_shipped_configurations_load() {
    for config in [include_str!("../config/qwen3.8-27b.toml"), include_str!("../config/qwen3.8-27b-stock.toml")] {
        let project = Project::new(&[]);
        project.write("../home/.config/brant/config.toml", config);
        assert_eq!(project.config().engine.model.as_deref(), Some("qwen3.8-27b"));
    }
}
