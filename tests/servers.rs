//! Servers other than vLLM: what they refuse, what they tell, and what they keep quiet about.

use std::io::Write;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

/// A server with these answers to GET, and this way to complete.
fn server(
    routes: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    complete: impl Fn(&Request, &mut std::net::TcpStream) + Send + Sync + 'static,
) -> (Project, Server) {
    let server = Server::start(move |request, stream| match routes(&request.path) {
        Some(answer) => respond(stream, 200, "", &answer),
        None if request.path == "/v1/models" => respond(stream, 200, "", MODELS),
        None if request.path.ends_with("completions") => complete(&request, stream),
        None => respond(stream, 404, "", "{}"),
    });
    let project = Project::new(&[]).env("BRANT_ENGINE__URL", &server.url);
    (project.env("BRANT_ENGINE__RESTART_COMMAND", "touch restarted"), server)
}

#[test]
fn what_a_server_refuses_is_left_out_from_then_on() {
    let project = Project::new(&[]).env("BRANT_BUDGET__WORKERS", 1).script(|request| {
        let has = |field: &str| String::from_utf8_lossy(&request.raw).contains(&format!("\"{field}\":"));
        match () {
            () if has("chat_template_kwargs") => http_error(400, "Unrecognized request argument: chat_template_kwargs"),
            () if has("reasoning_effort") => http_error(400, "\"coder:30b\" does not support thinking"),
            () if has("reasoning_content") => http_error(422, "Extra inputs are not permitted"),
            () => steps(request, &[write(request.task(), "")]),
        }
    });
    project.plan("task = [{name = 'a', prompt = 'a'}, {name = 'b', prompt = 'b'}]").json(0);
    assert_eq!(project.engine.requests().len(), 4 + 3);
    assert_eq!(project.run(&["c", "--effort", "low"]).json(1)["error"]["code"], "engine_refused");
}

#[test]
fn each_conversation_has_one_id_for_routers() {
    let project = Project::new(&[]).replies([bash("true")]);
    project.run(&["First"]).json(0);
    project.run(&["Second"]).json(0);
    let ids: Vec<_> = project.engine.requests().iter().map(|request| request.headers["x-session-id"].clone()).collect();
    assert!(ids[0] == ids[1] && ids[1] != ids[2] && ids[2] == ids[3], "{ids:?}");
}

#[test]
fn sglang_is_never_told_that_calls_are_forbidden() {
    let models = json!({"data": [{"id": "m", "owned_by": "sglang", "max_model_len": 99_000}]}).to_string();
    let (project, _server) = server(
        move |path| (path == "/v1/models").then(|| models.clone()),
        |request, stream| {
            let said = say(if request.body["tool_choice"].is_null() { "Free" } else { "Bound" });
            send(stream, request, steps(request, &[bash("true"), said]));
        },
    );
    assert_eq!(project.env("BRANT_BUDGET__TURNS", 1).run(&["Go"]).json(1)["summary"], "Free");
}

#[test]
fn the_window_is_found_where_each_server_tells_it() {
    for (route, answer) in [
        ("/v1/models", json!({"data": [{"id": "m", "meta": {"n_ctx": 50_000, "n_ctx_train": 9}}]})),
        ("/props", json!({"default_generation_settings": {"n_ctx": 50_000}})),
        ("/api/ps", json!({"models": [{"name": "n", "context_length": 9}, {"name": "m", "context_length": 50_000}]})),
        ("/api/v0/models", json!({"data": [{"id": "m", "max_context_length": 9, "loaded_context_length": 50_000}]})),
        ("/model/info", json!({"data": [{"model_name": "m", "model_info": {"max_input_tokens": 50_000}}]})),
    ] {
        let routes = move |path: &str| match path {
            _ if path == route => Some(answer.to_string()),
            "/v1/models" => Some(json!({"data": [{"id": "m"}]}).to_string()),
            _ => None,
        };
        let (project, _server) = server(routes, |_, _| {});
        assert_eq!(project.brant(&["engine", "status", "--json"]).json(0)["engines"][0]["context_tokens"], 50_000);
    }
}

#[test]
fn a_guessed_model_or_window_is_called_that() {
    let (project, _server) = server(
        |path| (path == "/v1/models").then(|| json!({"data": [{"id": "m"}, {"id": "n"}]}).to_string()),
        |request, stream| send(stream, request, say("It is fine.")),
    );
    assert_eq!(codes(&project.run(&["Look"]).json(0)), ["model_assumed", "window_assumed"]);
    assert!(project.brant(&["engine", "status", "--json"]).json(0)["engines"][0]["context_tokens"].is_null());
    let project = project.env("BRANT_ENGINE__MODEL", "n").env("BRANT_ENGINE__CONTEXT_TOKENS", 20_000);
    assert!(codes(&project.run(&["Look"]).json(0)).is_empty());
}

#[test]
fn a_prompt_that_is_cut_in_silence_is_noticed() {
    let run = |window: usize, code| {
        let (project, _server) = server(
            |_| None,
            move |request, stream| {
                let is_compacted = request.contents("user")[0].contains("grew too long");
                let reply = if is_compacted { say("It is fine.") } else { bash("head -c 9000 /dev/urandom | base64") };
                let mut cut = request.clone();
                cut.raw.truncate(window * 4);
                send(stream, &cut, reply);
            },
        );
        project.run(&["Look"]).json(code)
    };
    assert_eq!(run(4096, 1)["error"]["code"], "context_overflow");
    assert_eq!(codes(&run(16_384, 0)), ["prompt_cut"]);
}

#[test]
fn silence_while_a_call_is_written_is_no_hang() {
    let (project, _server) = server(
        |_| None,
        |_, stream| {
            respond(stream, 200, "", &thought("Writing."));
            std::thread::sleep(std::time::Duration::from_secs(3));
            let end = json!({"choices": [{"delta": {"content": "It is fine."}, "finish_reason": "stop"}]});
            let _ = write!(stream, "data: {end}\n\n");
        },
    );
    let project = project.env("BRANT_ENGINE__STALL_SECS", 1).env("BRANT_ENGINE__RETRIES", 0);
    project.run(&["Look"]).json(0);
    assert!(!project.top.join("state/restarted").exists());
}

#[test]
fn a_request_that_a_working_server_has_lost_is_sent_again() {
    let (looks, requests) = (Gate::default(), Gate::default());
    let metrics = move |path: &str| {
        looks.arrive();
        let text = format!("vllm:generation_tokens_total {}\nvllm:num_requests_waiting 0", looks.arrivals());
        (path == "/metrics").then_some(text)
    };
    let (project, _server) = server(metrics, move |request, stream| {
        requests.meet(2);
        send(stream, request, say("It is fine."));
    });
    let project = project.env("BRANT_ENGINE__FIRST_TOKEN_SECS", 3);
    project.run(&["Look"]).json(0);
    assert!(project.brant(&["logs", "last"]).stdout.contains("has lost this request"));
}

#[test]
fn time_in_which_brant_was_stopped_is_not_held_against_the_engine() {
    let stage = Gate::default();
    let held = stage.clone();
    let (project, _server) = server(
        |_| None,
        move |request, stream| {
            held.meet(2);
            send(stream, request, say("It is fine."));
        },
    );
    let project = project.env("BRANT_ENGINE__FIRST_TOKEN_SECS", 3);
    let child = project.spawn(&["run", "Look", "--json"]);
    stage.wait_for(1);
    send_signal(&child, Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(4));
    send_signal(&child, Signal::CONT);
    std::thread::sleep(std::time::Duration::from_millis(200));
    stage.arrive();
    Ran::of(child).json(0);
    assert!(!project.top.join("state/restarted").exists());
}
