//! A new user's first commands.

use serde_json::{Value, json};

use crate::support::*;

fn port_of(url: &str) -> u16 {
    url.trim_end_matches("/v1").rsplit(':').next().unwrap().parse().unwrap()
}

#[test]
fn init_finds_the_engine_and_the_check_and_overwrites_nothing() {
    let stranger = Server::start(|request, stream| {
        let status = if request.headers.contains_key("authorization") { 401 } else { 200 };
        respond(stream, status, "", "<html>")
    });
    let project = Project::new(&[("package.json", "\u{feff}{\"scripts\": {\"test\": \"jest\"}}")]);
    let (url, ports) = (project.engine.url.clone(), json!([port_of(&stranger.url), port_of(&project.engine.url)]));
    let project = project.env("BRANT_ENGINE__URL", "").env("BRANT_ENGINE__SEARCH_PORTS", ports);
    let dry = project.brant(&["init", "--dry-run", "--json"]).json(0);
    assert_eq!((text(&dry["engine"]["url"]), text(&dry["check"])), (&*url, "npm test"));
    assert_eq!(project.git(&["status", "--short"]), "");

    assert!(project.brant(&["init"]).stdout.contains("claude mcp add brant -- brant mcp"));
    let config = project.brant(&["config", "--json"]).json(0);
    assert_eq!((text(&config["engine"]["url"]), text(&config["project"]["check"])), (&*url, "npm test"));
    project.write(".brant.toml", "# Mine\n");
    assert!(project.brant(&["init"]).stdout.contains("It needs:\n    check = \"npm test\""));
    assert_eq!(project.read(".brant.toml"), "# Mine\n");

    let elsewhere = project.top.join("elsewhere");
    let project = project.env("BRANT_ENGINE__API_KEY", "secret").env("XDG_CONFIG_HOME", elsewhere.display());
    let project = project.env("BRANT_ENGINE__SEARCH_PORTS", json!([port_of(&stranger.url)]));
    assert_eq!(project.brant(&["init", "--dry-run", "--json"]).json(0)["engine"], Value::Null);
}

#[test]
fn doctor_names_the_missing_flag() {
    let finding = |reply: Reply, code, name: &str| {
        let report = Project::new(&[]).replies([reply]).brant(&["doctor", "--json"]).json(code);
        let found = report["findings"].as_array().unwrap().iter().find(|finding| finding["name"] == name).unwrap();
        format!("{}: {}", text(&found["status"]), found["fix"].as_str().unwrap_or_default())
    };
    let good = || call("read_file", json!({"path": "hello.txt"}));
    for name in ["git", "tool_calls", "prefix_cache"] {
        assert_eq!(finding(good(), 0, name), "ok: ");
    }
    let refusal =
        http_error(400, "\"auto\" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set");
    assert!(finding(refusal, 1, "tool_calls").starts_with("failed: Start vLLM with --enable-auto-tool-choice"));
    assert!(finding(say("<tool_call>{}</tool_call>"), 0, "tool_calls").contains("--tool-call-parser"));
    assert!(finding(say("Hm.</think>No."), 1, "reasoning").contains("--reasoning-parser"));
}

#[test]
fn doctor_says_what_would_make_the_engine_faster() {
    let findings = |is_serial: bool, metrics: &'static str| {
        let (turn, together) = (std::sync::Mutex::new(()), Gate::default());
        let server = Server::start(move |request, stream| match request.path.as_str() {
            "/v1/models" => respond(stream, 200, "", MODELS),
            "/metrics" => respond(stream, 200, "", metrics),
            _ if request.is_warm_up() => {
                let _turn = is_serial.then(|| turn.lock().unwrap());
                respond(stream, 200, "", &thought("1"));
                together.meet(if is_serial { 1 } else { 8 });
                std::thread::sleep(std::time::Duration::from_millis(400));
                let end = json!({"choices": [{"delta": {}, "finish_reason": "length"}]});
                std::io::Write::write_all(stream, format!("data: {end}\n\ndata: [DONE]\n\n").as_bytes()).unwrap();
            }
            _ => send(stream, &request, call("read_file", json!({"path": "hello.txt"}))),
        });
        let report = Project::new(&[]).env("BRANT_ENGINE__URL", &server.url).brant(&["doctor", "--json"]).json(0);
        ["batching", "room"].map(|name| {
            let found = report["findings"].as_array().unwrap().iter().find(|finding| finding["name"] == name);
            found.unwrap()["fix"].as_str().unwrap_or_default().to_owned()
        })
    };
    let [batching, room] = findings(true, "vllm:cache_config_info{kv_cache_size_tokens=\"300000\"} 1");
    assert!(batching.contains("--max-num-seqs") && room.contains("--kv-offloading-size"), "{batching} {room}");
    let offloaded = "sglang:max_total_num_tokens 300000\nsglang:hicache_host_total_tokens 900000";
    assert_eq!(findings(false, offloaded), ["", ""]);
}

#[test]
fn doctor_goes_on_past_an_engine_that_is_not_there() {
    let stranger = Server::start(|_, stream| respond(stream, 404, "", ""));
    let ran =
        Project::new(&[]).env("BRANT_ENGINE__URL", &stranger.url).env("BRANT_SANDBOX__MODE", "none").brant(&["doctor"]);
    assert_eq!(ran.code, 1);
    for line in ["ok      git", "warning sandbox", "warning check", "failed  engine"] {
        assert!(ran.stdout.contains(line), "{}", ran.stdout);
    }
}

#[test]
fn completions_know_the_commands() {
    let project = Project::new(&[]);
    assert!(project.brant(&["completions", "zsh"]).stdout.contains("doctor"));
    assert_eq!(project.brant(&["completions", "--json"]).json(2)["error"]["code"], "invalid_input");
}
