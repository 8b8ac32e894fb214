//! The live page, in a real browser. page/browser-test.js does the clicking.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use crate::support::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[test]
fn the_page_needs_no_token_and_its_data_does() {
    let project = Project::new(&[]).replies([write("a", "a")]);
    let id = project.run(&["Write a", "--check", "printf '\\033[31mred'"]).json(0)["id"].clone();
    let address = project.brant(&["page", "--json"]).json(0)["url"].clone();
    let daemon = project.daemon();
    assert_eq!(address, format!("{}/#token={}", daemon.url, daemon.token));
    let page = daemon.request("GET", "/").send().unwrap();
    assert!(page.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    for route in ["timeline", "stats", "check-log", "live"] {
        assert_eq!(daemon.request("GET", &format!("/api/work/{}/{route}", text(&id))).send().unwrap().status(), 401);
    }
    assert_eq!(daemon.text(&format!("/api/work/{}/check-log", text(&id))), "red");
    assert_eq!(daemon.get(&format!("/api/work/{}/stats", text(&id)))["usage"]["turns"], 2);
}

#[test]
#[ignore = "needs Chromium, Node.js, and `npm install` in page/"]
fn a_person_watches_steers_lands_and_cancels() {
    let steered = Gate::default();
    let gate = steered.clone();
    let engine = Server::start(move |request, stream| {
        if !request.path.ends_with("completions") {
            return respond(stream, if request.path == "/v1/models" { 200 } else { 404 }, "", MODELS);
        }
        let reply = match (request.task(), request.turn()) {
            ("Write first", 0) => write("first", MARKUP),
            ("Write first", 1) => {
                respond(stream, 200, "", "");
                for beat in (0..2000).take_while(|_| gate.arrivals() == 0) {
                    let _ = stream.write_all(thought(&format!("Half a thought {beat}. ")).as_bytes());
                    std::thread::sleep(std::time::Duration::from_millis(100));
                }
                let end = json!({"choices": [{"delta": {"content": "Done."}, "finish_reason": "stop"}]});
                return drop(stream.write_all(format!("data: {end}\n\ndata: [DONE]\n\n").as_bytes()));
            }
            ("Write first", _) => say(&format!("Goodbye {MARKUP}")),
            ("Wait", _) => Reply::Hang(Gate::default()),
            (_, 0) => write("score", "2"),
            _ => say("Hypothesis: a higher number"),
        };
        send(stream, &request, reply);
    });
    let tools = "[tool.greet]\ninterpreter = 'raw'\ncommand = 'echo hello from the tool'";
    let project = Project::new(&[("score", "1"), ("../home/.wlb-workspace/wlb-tools.toml", tools)]);
    let signals = project.top.join("signals");
    std::fs::create_dir(&signals).unwrap();
    let project = project.env("BRANT_ENGINE__URL", &engine.url).env("BRANT_SANDBOX__READ", json!([signals]));
    project.write("bench.sh", "echo score: $(cat score)");
    project.commit();
    let evolve = [
        "evolve",
        "More",
        "--test-command=sh bench.sh",
        "--metric=score",
        "--generations=1",
        "--population=1",
        "--json",
    ];
    let evolution = project.brant(&evolve).json(0);
    project.brant(&["tool", "run", "greet", "--json"]).json(0);
    let check = json!(format!(
        "printf '\\033[31mthe check is red so far\\n'; until test -e {}/seen; do sleep 0.05; done",
        signals.display()
    ));
    let plan = format!(
        "task = [{{name = 'first', prompt = 'Write first', check = {check}}}, {{name = 'second', run = 'touch second', after = ['first']}}]"
    );
    let plan = Ran::of(project.spawn_plan(plan, &["--detach"])).json(0);
    let waiting = project.run(&["Wait", "--detach"]).json(0);
    let address = project.brant(&["page", "--json"]).json(0);

    let mut browser = project.command("node");
    browser.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/page/browser-test.js"));
    let mut browser =
        browser.args([&address["url"], &plan["id"], &waiting["id"], &evolution["id"]].map(text)).spawn().unwrap();
    for line in BufReader::new(browser.stdout.take().unwrap()).lines() {
        match &*line.unwrap() {
            "steered" => steered.arrive(),
            _ => std::fs::write(signals.join("seen"), "").unwrap(),
        }
    }
    let ran = Ran::of(browser);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert_eq!(project.read("first"), MARKUP);
    assert!(project.brant(&["logs", text(&plan["id"])]).stdout.contains("Say goodbye"));
    assert_eq!(project.brant(&["show", text(&waiting["id"]), "--json"]).json(0)["status"], "cancelled");
}
