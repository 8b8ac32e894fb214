//! The daemon: its life, its guards and its routes.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::mcp::gated;
use crate::support::*;

fn detach(project: &Project) -> Value {
    project.run(&["Write a", "--detach"]).json(0)
}

fn wait(project: &Project, work: &Value) -> Ran {
    project.brant(&["wait", text(&work["id"]), "--json"])
}

#[test]
fn eight_clients_at_once_get_one_daemon_and_one_engine_limit() {
    let gate = Gate::default();
    let held = gate.clone();
    let project = Project::new(&[]).env("BRANT_ENGINE__MAX_CONCURRENT", 2).script(move |_| {
        held.meet(3);
        say("Done.")
    });
    let clients: Vec<_> = (0..8).map(|_| project.spawn(&["run", "Look", "--detach", "--json"])).collect();
    let handles: Vec<_> = clients.into_iter().map(|client| Ran::of(client).json(0)).collect();
    gate.wait_for(2);
    assert!(project.daemon().text("/metrics").contains("\nbrant_jobs_active 8\n"));
    assert_eq!(std::fs::read_to_string(project.top.join("state/daemon/log")).unwrap().lines().count(), 1);
    gate.arrive();
    handles.iter().for_each(|handle| drop(wait(&project, handle).json(0)));
    assert_eq!(project.engine.peak(), 2);
}

#[test]
fn a_task_gets_its_callers_folder_path_and_settings() {
    let gate = Gate::default();
    let first = gated(&gate);
    detach(&first);
    gate.wait_for(1);
    let second = Project::new(&[(".brant.toml", "[project]\ncheck = 'only-here'")]).replies([write("b", "b")]);
    second.write("../bin/only-here", "#!/bin/sh\ntest -e b");
    std::fs::set_permissions(second.top.join("bin/only-here"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}/bin:{}", second.top.display(), std::env::var("PATH").unwrap());
    let second = second.env("BRANT_HOME", first.top.join("state").display()).env("PATH", path);
    let outcome = second.run(&["Write b"]).json(0);
    assert_eq!(
        json!([outcome["check"]["command"], second.files_at(&outcome["branch"])["b"]]),
        json!(["only-here", "b"])
    );

    // Only the daemon knows of the first task's engine, so this refusal shows that it got the work.
    let second = second.env("BRANT_ENGINE__URL", &first.engine.url).env("BRANT_ENGINE__MAX_CONCURRENT", 1);
    let error = &second.run(&["Write b"]).json(2)["error"];
    assert!(error["code"] == "settings_differ" && text(&error["message"]).contains("engine.max_concurrent"), "{error}");
    gate.arrive();
}

#[test]
fn ctrl_c_cancels_work_in_the_daemon_and_sigkill_does_not() {
    let gate = Gate::default();
    let held = gate.clone();
    let project = Project::new(&[]).script(move |_| {
        held.meet(3);
        say("Done.")
    });
    project.serve(&[]);
    let interrupted = project.spawn(&["run", "One", "--json"]);
    gate.wait_for(1);
    send_signal(&interrupted, rustix::process::Signal::INT);
    assert_eq!(Ran::of(interrupted).json(130)["status"], "cancelled");
    let mut killed = project.spawn(&["run", "Two"]);
    gate.wait_for(2);
    drop((killed.kill(), killed.wait()));
    gate.arrive();
    wait(&project, &project.brant(&["list", "--json"]).json(0)["tasks"][1]).json(0);
}

#[test]
fn the_next_daemon_goes_on_with_a_daemons_work_and_no_other_and_waits_survive() {
    let gate = Gate::default();
    let held = gate.clone();
    let project = Project::new(&[]).env("BRANT_BUDGET__TURNS", 7).script(move |request| {
        if request.turn() == 1 {
            held.meet(4);
        }
        steps(request, &[write(request.task(), "x")])
    });
    let mut own = project.spawn(&["run", "own"]);
    gate.wait_for(1);
    drop((own.kill(), own.wait()));
    let plan = "task = [{name = 'kept', prompt = 'kept'}, {name = 'unwanted', prompt = 'unwanted'}]";
    let handle = Ran::of(project.spawn_plan(plan, &["--detach"])).json(0);
    gate.wait_for(3);
    project.brant(&["cancel", text(&handle["tasks"][1]["id"])]);
    let waiters = [project.shell(&handle["wait_command"]), project.spawn(&["wait", text(&handle["id"]), "--json"])];
    project.daemon().kill();

    // The new daemon's own settings would allow no more turns.
    let project = project.env("BRANT_BUDGET__TURNS", 1);
    project.serve(&[]);
    for waiter in waiters {
        let outcome: Value = serde_json::from_str(&Ran::of(waiter).stdout).unwrap();
        let mut statuses = statuses(&outcome);
        statuses.sort();
        assert_eq!(statuses, ["kept=completed", "unwanted=cancelled"]);
    }
    assert_eq!(project.brant(&["list", "--json"]).json(0)["tasks"][0]["status"], "interrupted");
    assert_eq!(
        project.engine.requests().iter().filter(|request| request.task() == "kept" && request.turn() == 0).count(),
        1
    );
}

#[test]
fn stop_keeps_work_for_the_next_daemon_which_a_waiting_client_starts() {
    let gate = Gate::default();
    let project = gated(&gate);
    let handle = detach(&project);
    gate.wait_for(1);
    assert_eq!(project.brant(&["stop", "--json"]).json(0), json!({"stopped": true, "unfinished": 1}));
    eventually("it has stopped", || {
        project.brant(&["show", text(&handle["id"]), "--json"]).json(0)["status"] == "interrupted"
    });
    assert_eq!(
        project.mcp("core").call("wait_task", json!({"id": handle["id"], "timeout_ms": 120_000}))["status"],
        "completed"
    );
}

#[test]
fn it_takes_another_port_and_exits_when_idle() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let project = Project::new(&[]).replies([]).env("BRANT_SERVER__PORT", port).env("BRANT_SERVER__IDLE_SECS", 1);
    let handle = detach(&project);
    assert!(!text(&handle["wait_command"]).contains(&format!(":{port}/")));
    let daemon = project.daemon();
    eventually("it exits", || !daemon.is_alive());
    wait(&project, &handle).json(0);
}

#[test]
fn a_newer_binary_takes_over_while_the_old_one_finishes_its_work() {
    let gate = Gate::default();
    let project = gated(&gate);
    let (handle, newer) = (detach(&project), project.top.join("newer"));
    let old = project.daemon();
    gate.wait_for(1);
    // By another process, since a file that this one has open for writing can't be run.
    assert_eq!(Ran::of(project.command("cp").arg(env!("CARGO_BIN_EXE_brant")).arg(&newer).spawn().unwrap()).code, 0);
    let plan = "task = [{name = 'a', run = 'touch b'}]";
    project.write("../plan.toml", plan);
    Ran::of(project.command(&newer).args(["plan", "../plan.toml", "--json"]).spawn().unwrap()).json(0);
    assert!(old.is_alive() && project.daemon().pid != old.pid);
    gate.arrive();
    wait(&project, &handle).json(0);
    eventually("the old one exits", || !old.is_alive());
    assert_eq!(project.engine.requests().len(), 2);

    let second = project.daemon();
    assert_eq!(Ran::of(project.command("touch").arg(&newer).spawn().unwrap()).code, 0);
    eventually("it sees that its own file is newer", || project.daemon().pid != second.pid && !second.is_alive());
}

#[test]
fn a_thousand_waiters_all_wake() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.current.max(Some(4096)).min(limit.maximum), ..limit }).unwrap();
    let gate = Gate::default();
    let project = gated(&gate);
    let (handle, daemon) = (detach(&project), project.daemon());
    let connect = |_| {
        let mut stream = std::net::TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap();
        write!(
            stream,
            "GET /task/{}/wait HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n",
            text(&handle["id"])
        )
        .unwrap();
        stream
    };
    let waiters: Vec<_> = (0..1000).map(connect).collect();
    eventually("all are waiting", || daemon.text("/metrics").contains("\nbrant_requests_in_flight 1001\n"));
    gate.arrive();
    for mut waiter in waiters {
        let mut answer = String::new();
        waiter.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 200") && answer.contains(r#""status":"completed""#), "{answer}");
    }
}

#[test]
fn requests_need_the_token_and_a_local_host_and_origin() {
    let project = Project::new(&[]);
    let daemon = project.serve(&[]);
    let status = |request: reqwest::blocking::RequestBuilder| request.send().unwrap().status().as_u16();
    for (method, path) in [
        ("GET", "/tasks"),
        ("GET", "/task/t-1"),
        ("POST", "/task/t-1/cancel"),
        ("GET", "/metrics"),
        ("POST", "/mcp"),
        ("POST", "/api/work"),
        ("POST", "/api/stop"),
        ("GET", "/unknown"),
    ] {
        assert_eq!(status(daemon.request(method, path)), 401, "{path}");
        assert_eq!(status(daemon.request(method, path).bearer_auth("0".repeat(32))), 401, "{path}");
    }
    assert_eq!(status(daemon.request("GET", "/health")), 200);
    for (name, value) in [
        ("host", "example.test"),
        ("host", "localhost.example.test:80"),
        ("origin", "http://example.test"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
    ] {
        for path in ["/health", "/tasks", "/mcp"] {
            assert_eq!(
                status(daemon.request("GET", path).bearer_auth(&daemon.token).header(name, value)),
                403,
                "{value} {path}"
            );
        }
    }
    assert_eq!(status(daemon.request("GET", "/tasks").bearer_auth(&daemon.token).header("origin", &daemon.url)), 200);
    assert_eq!(project.top.join("state/daemon/token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(project.brant(&["serve", "--json"]).json(1)["error"]["code"], "already_running");
}

#[test]
fn http_has_the_commands_and_refuses_what_is_too_much() {
    let gate = Gate::default();
    let project = gated(&gate).env("BRANT_SERVER__MAX_JOBS", 1);
    let daemon = project.serve(&[]);
    let code = |body: Value| {
        let (status, reply) = daemon.post("/api/work", body);
        format!("{status} {}", text(&reply["error"]["code"]))
    };
    assert_eq!(code(json!({"task": {"prompt": "a", "chek": "true"}})), "400 invalid_input");
    assert_eq!(code(json!({"plan": "#".repeat(20 << 20)})), "413 too_large");
    let (status, handle) = daemon.post("/api/work", json!({"task": {"prompt": "Write a", "check": "test -e a"}}));
    assert_eq!((status, code(json!({"task": {"run": "true"}}))), (202, "429 queue_full".into()));
    gate.arrive();

    let path = |end: &str| format!("/api/work/{}/{end}", text(&handle["id"]));
    let stream = daemon.text(&path("events"));
    let data = |stream: &str| {
        stream
            .lines()
            .filter_map(|line| line.strip_prefix("data: "))
            .map(|data| serde_json::from_str(data).unwrap())
            .collect::<Vec<Value>>()
    };
    let mut events = data(&stream);
    assert_eq!(events.pop().unwrap(), daemon.get(&path("wait")));
    assert_eq!(json!(events), project.brant(&["logs", text(&handle["id"]), "--json"]).json(0)["events"]);
    let resumed = daemon
        .request("GET", &path("events"))
        .bearer_auth(&daemon.token)
        .header("last-event-id", events[2]["seq"].to_string());
    assert_eq!(data(&resumed.send().unwrap().text().unwrap())[0], events[3]);
    assert!(daemon.text(&path("diff")).ends_with("+a\n"));
    assert_eq!(daemon.post(&path("land"), json!({})).1["files_changed"], json!(["a"]));
    assert_eq!(daemon.get("/api/work")["work"][0]["status"], "completed");
    assert!(daemon.text("/metrics").contains("\nbrant_tasks{status=\"completed\"} 1\n"));
}

#[test]
fn work_that_no_daemon_runs_can_be_cancelled_or_says_why_it_cannot_go_on() {
    let project = Project::new(&[])
        .script(|request| steps(request, &[write("a", "a"), Reply::Hang(Gate::default())]))
        .env("BRANT_ENGINE__API_KEY", "hush");
    let [unwanted, keyed] = [(); 2].map(|()| detach(&project));
    eventually("both hang", || project.engine.requests().len() == 4);
    project.daemon().kill();
    let cancelled = project.brant(&["cancel", text(&unwanted["id"]), "--json"]).json(0);
    assert_eq!(json!([cancelled["status"], cancelled["files_changed"]]), json!(["cancelled", ["a"]]));
    let project = project.env("BRANT_ENGINE__API_KEY", "");
    project.serve(&[]);
    let outcome = wait(&project, &keyed).json(1);
    assert!(
        outcome["status"] == "interrupted" && text(&outcome["error"]["message"]).contains("BRANT_ENGINE__API_KEY"),
        "{outcome}"
    );
    project.write("../home/.config/brant/config.toml", "[misspelt");
    assert_eq!(project.brant(&["stop", "--json"]).json(0)["stopped"], true);
}

#[test]
fn stop_ends_a_daemon_that_is_still_finishing_its_work() {
    let project = Project::new(&[]).replies([Reply::Hang(Gate::default())]);
    detach(&project);
    let (old, newer) = (project.daemon(), project.top.join("newer"));
    Ran::of(project.command("cp").arg(env!("CARGO_BIN_EXE_brant")).arg(&newer).spawn().unwrap());
    Ran::of(project.command(&newer).args(["run", "More", "--detach", "--json"]).spawn().unwrap()).json(0);
    assert_eq!(project.brant(&["stop", "--json"]).json(0)["unfinished"], 2);
    eventually("the old one exits", || !old.is_alive());
}
