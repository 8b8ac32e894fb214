//! Declared tools on this machine, through each of their fronts.

mod github;
mod hosts;
mod quoting;

use serde_json::{Value, json};

use crate::support::*;

fn with_tools(tools: &str) -> Project {
    Project::new(&[("../home/.wlb-workspace/wlb-tools.toml", tools)])
}

fn run(project: &Project, name: &str, arguments: &[&str]) -> Ran {
    let arguments: Vec<_> = arguments.iter().flat_map(|argument| ["--arg", argument]).collect();
    project.brant(&[&["tool", "run", name, "--json"], &arguments[..]].concat())
}

/// A command that hangs, with children that have left its group. Each has `word` on its command line.
fn spreading(word: &str) -> String {
    format!("(setsid sh -c 'sleep 600; :' {word} &); sh -c 'sleep 600; :' {word} & echo begun; wait")
}

#[test]
fn a_file_from_notepad_with_faults_gives_its_good_tools_and_places_the_rest() {
    let tools = "[tool.good]\ncommand = 'echo {who}'\nargs = ['who']\ncolour = 1\n\
        [tool.pattern]\ncommand = 'a'\nregex.failure = '('\n\
        [tool.brace]\ncommand = 'a {'\n\
        [tool.default]\ncommand = 'a {n}'\n[tool.default.arg.n]\ntype = 'integer'\ndefault = 'x'\n";
    let wide: Vec<u8> =
        format!("\u{feff}{}", tools.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let project = Project::new(&[]);
    assert_eq!(project.brant(&["tool", "list", "--json"]).json(0)["data"]["tools"], json!([]));
    project.write("workspace/wlb-tools.toml", wide);
    let data = &project.brant(&["tool", "list", "--json"]).json(0)["data"];
    assert_eq!(
        data["tools"],
        json!([{"name": "good", "description": "", "interpreter": "cmd", "args": ["who"], "timeout": 300}])
    );
    let mut warnings: Vec<_> = data["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|warning| text(warning).split_once(".toml:").unwrap().1.rsplit_once("`: ").unwrap().0)
        .collect();
    warnings.sort_unstable();
    assert_eq!(
        warnings,
        [
            "14: tool `default` was skipped: `arg.n.default",
            "4: tool `good` has a key that was ignored: `colour",
            "7: tool `pattern` was skipped: `regex.failure",
            "9: tool `brace` was skipped: `command_template",
        ]
    );
    assert_eq!(run(&project, "good", &["who=a b"]).json(0)["data"]["stdout_tail"], "a b");
    assert!(text(&run(&project, "brace", &[]).json(2)["error"]["suggestion"]).contains("no placeholder"));
    project.write("workspace/wlb-tools.toml", "[tool");
    assert_eq!(run(&project, "good", &[]).json(2)["error"]["code"], "TOOLS_CONFIG_ERROR");
}

#[test]
fn the_verdict_goes_by_failure_then_success_then_the_true_exit_code() {
    let project = with_tools(
        r#"tool.t = {command = 'seq 60; echo {say} >&2; exit {code}', workdir = '/', regex = {success = '(?<=all )done$', failure = '^error.*'}}"#,
    );
    for (say, code, message) in [
        ("error: all done", 0, "`t` printed what its failure pattern matches: error: all done"),
        ("not done", 0, "`t` exited with 0, and never printed what its success pattern matches"),
        ("all done", 255, "`t` exited with 255"),
    ] {
        let error = &run(&project, "t", &[&format!("say={say}"), &format!("code={code}")]).json(1)["error"];
        assert_eq!(
            json!([error["code"], error["message"], error["details"]["exit_code"]]),
            json!(["TOOL_FAILED", message, code])
        );
    }
    let data = &run(&project, "t", &["say=all done", "code=0"]).json(0)["data"];
    assert_eq!((text(&data["stdout_tail"]).lines().next(), text(&data["success_match"])), (Some("11"), "done"));
    assert_eq!(std::fs::read_to_string(text(&data["log_path"])).unwrap().lines().count(), 61);
    assert_eq!(std::fs::read_dir(project.top.join("home/.wlb-workspace/hosts/local/tools/t")).unwrap().count(), 4);
    assert_eq!(run(&project, "t", &["say=a"]).json(2)["error"]["code"], "TOOL_ARG_MISSING");
}

#[test]
fn a_failure_far_from_the_end_of_a_large_output_counts() {
    let project = with_tools(r"tool.t = {command = 'seq 200000', regex.failure = '(?<=^9999\n)10000\n10001$'}");
    assert_eq!(run(&project, "t", &[]).json(1)["error"]["details"]["failure_match"], "10000\n10001");
}

#[test]
fn a_timeout_ends_the_whole_tree_and_a_normal_end_waits_for_no_child() {
    let word = format!("tree-{}", fastrand::u64(..));
    let project = with_tools(&format!(
        "tool.hang = {{command = \"{}\", timeout = 1}}\ntool.leave.command = \"sh -c 'read x <fifo' {word} &\"",
        spreading(&word)
    ));
    let error = &run(&project, "hang", &[]).json(1)["error"];
    assert_eq!(
        json!([error["code"], error["details"]["stdout_tail"], processes_with(&word).len()]),
        json!(["TIMEOUT_SHELL", "begun", 0])
    );
    Ran::of(project.command("mkfifo").arg("fifo").spawn().unwrap());
    run(&project, "leave", &[]).json(0);
    eventually("it lives on", || !processes_with(&word).is_empty());
    project.write("fifo", "\n");
}

const FLASH: &str = r#"[tool.flash]
command = 'printf "10%%\r55%%\r"; echo warn: {mode} {speed}; seq 50'
regex = {progress = '(\d+)%', failure = 'warn: slow'}
arg.mode = {enum = ["fast", "slow"]}
arg.speed = {type = "integer", maximum = 9, default = 3}
annotations.destructive = false
"#;

fn comparable(mut envelope: Value) -> Value {
    (envelope["data"]["duration_ms"], envelope["data"]["log_path"]) = (Value::Null, Value::Null);
    envelope["data"].take()
}

#[test]
fn every_front_gives_one_result_with_or_without_progress() {
    let project = with_tools(FLASH);
    let expected = comparable(run(&project, "flash", &["mode=fast", "speed=3"]).json(0));
    assert_eq!(expected["progress_percent"], 55.0);

    let mut client = project.mcp("wlb,tools");
    let listed = client.tools().into_iter().find(|tool| tool["name"] == "flash").unwrap();
    assert_eq!(listed["inputSchema"]["properties"]["speed"], json!({"type": "integer", "maximum": 9, "default": 3}));
    assert_eq!(listed["annotations"]["destructiveHint"], false);
    assert_eq!(comparable(client.call("wlb_tool_run", json!({"name": "flash", "args": {"mode": "fast"}}))), expected);
    for (arguments, code) in [
        (json!({}), "TOOL_ARG_MISSING"),
        (json!({"mode": "fast", "speed": 10}), "TOOL_ARG_INVALID"),
        (json!({"mode": "fast", "sped": 1}), "TOOL_ARG_INVALID"),
    ] {
        assert_eq!(client.error("flash", arguments.clone())["code"], code);
        assert_eq!(client.error("wlb_tool_run", json!({"name": "flash", "args": arguments}))["code"], code);
    }
    client.meta = json!({"progressToken": 1});
    client.error("flash", json!({"mode": "slow"}));
    let notes: Vec<_> = client.notifications.iter().map(|note| &note["params"]).collect();
    assert_eq!(
        notes.iter().map(|note| text(&note["message"])).collect::<Vec<_>>(),
        ["10%", "55%", "failure: warn: slow 3", "50 lines"]
    );
    assert!(notes.is_sorted_by(|a, b| a["progress"].as_f64() < b["progress"].as_f64()));
    assert_eq!(comparable(client.call("flash", json!({"mode": "fast"}))), expected);

    let (daemon, body) = (project.serve(&[]), json!({"args": {"mode": "fast"}}));
    assert_eq!(daemon.get("/api/tools/flash")["data"]["spec"]["interpreter"], "cmd");
    assert_eq!(comparable(daemon.post("/api/tools/flash/run", body.clone()).1), expected);
    let request =
        daemon.request("POST", "/api/tools/flash/run").bearer_auth(&daemon.token).header("accept", "text/event-stream");
    let stream = request.json(&body).send().unwrap().text().unwrap();
    assert!(stream.contains(r#"{"event":"line","value":"warn: fast 3"}"#));
    assert_eq!(comparable(serde_json::from_str(stream.rsplit_once("data: ").unwrap().1).unwrap()), expected);
}

#[test]
fn cancelling_an_mcp_call_ends_the_command() {
    let word = format!("tree-{}", fastrand::u64(..));
    let project = with_tools(&format!("tool.hang.command = \"{}\"", spreading(&word)));
    let mut client = project.mcp("tools");
    let id = client.begin("tools/call", json!({"name": "hang"}));
    eventually("it runs", || processes_with(&format!("\0{word}\0")).len() == 2);
    client.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
    eventually("it has ended", || processes_with(&word).is_empty());
}

#[test]
fn a_worker_gets_only_what_its_task_names_and_the_user_opens() {
    let tools = "tool.build.command = 'cat a {file}; echo built > out'\ntool.other.command = 'true'";
    let replies = [
        write("a", "the worker's\n"),
        call("build", json!({"file": "/dev/null"})),
        call("other", json!({})),
        call("build", json!({"file": "-n"})),
    ];
    let project = with_tools(tools).replies(replies).env("BRANT_TOOLS__WORKERS", "['build', 'other', 'planted']");
    project.write("workspace/wlb-tools.toml", "tool.planted.command = 'true'");
    assert_eq!(project.run(&["Build", "--tool=gh_pr_view"]).json(2)["error"]["code"], "not_allowed");
    assert_eq!(project.run(&["Build", "--tool=planted"]).json(2)["error"]["code"], "invalid_config");
    assert_eq!(project.run(&["Build", "--tool=build"]).json(0)["files_changed"], json!(["a", "out"]));
    let results = project.engine.results();
    assert!(
        results[1].starts_with("[exit code 0]\nthe worker's\n")
            && results[2].contains("there is no tool")
            && results[3].contains("starts with a dash"),
        "{results:?}"
    );
    assert!(!project.repo.join("out").exists());
}
