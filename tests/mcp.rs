//! The MCP server, as a client sees it.

use serde_json::{Value, json};

use crate::support::*;

/// Its worker writes a file once the gate has had a second arrival.
pub fn gated(gate: &Gate) -> Project {
    let gate = gate.clone();
    Project::new(&[]).env("BRANT_SERVER__SYNC_WINDOW_SECS", 0).script(move |request| {
        if request.turn() == 1 {
            gate.meet(2);
        }
        steps(request, &[write("a", "a\n")])
    })
}

fn assert_plain(schema: &Value) {
    assert!(
        !schema["type"].is_null() && ["$ref", "oneOf", "anyOf", "allOf"].iter().all(|word| schema[word].is_null()),
        "{schema}"
    );
    schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.values())
        .chain(schema.get("items"))
        .for_each(assert_plain);
}

#[test]
fn every_tool_is_described_bounded_and_annotated() {
    let project = Project::new(&[]);
    for tool in project.mcp("core,edit,anser,wlb,evolve").tools() {
        assert!((80..2000).contains(&text(&tool["description"]).len()), "{tool}");
        assert!(
            ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"]
                .iter()
                .all(|hint| tool["annotations"][hint].is_boolean())
        );
        for schema in [&tool["inputSchema"], &tool["outputSchema"]] {
            assert_eq!(schema["type"], "object");
            assert_plain(schema);
        }
        for parameter in tool["inputSchema"]["properties"].as_object().unwrap().values() {
            let is_bounded = ["enum", "pattern", "maxLength", "maximum", "maxItems", "maxProperties"]
                .iter()
                .any(|word| !parameter[word].is_null());
            assert!(
                parameter["description"].is_string() && (is_bounded || parameter["type"] == "boolean"),
                "{parameter}"
            );
        }
    }
    let core = project.mcp("core").tools();
    let bytes: usize =
        core.iter().map(|tool| text(&tool["description"]).len() + tool["inputSchema"].to_string().len()).sum();
    assert!(core.len() == 10 && bytes < 10_000, "{bytes}");
    assert!(!project.top.join("state/daemon/info.json").exists(), "listing tools needs no daemon");
}

#[test]
fn each_revision_is_spoken_and_the_front_ends_with_its_input() {
    let project = Project::new(&[]);
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut client = project.mcp_without_handshake("core");
        assert_eq!(client.initialize(version)["protocolVersion"], version);
        assert_eq!(client.call("list_tasks", json!({}))["work"], json!([]));
        drop(client.child.stdin.take());
        assert!(client.child.wait().unwrap().success());
    }
}

#[test]
fn quick_work_returns_its_outcome_and_can_be_read_and_landed() {
    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    let project = Project::new(&[]).replies([bash("seq 500 > a")]).env("BRANT_SERVER__SYNC_WINDOW_SECS", 120);
    let mut client = project.mcp("core");
    client.meta = json!({"progressToken": "p", "traceparent": format!("00-{TRACE}-b7ad6b7169203331-01")});
    let result = client.result("dispatch_task", json!({"prompt": "Count", "check": "echo fine"}));
    let (outcome, id) = (&result["structuredContent"], &result["structuredContent"]["id"]);
    assert_eq!(&serde_json::from_str::<Value>(text(&result["content"][0]["text"])).unwrap(), outcome);
    assert_eq!(
        json!([outcome["status"], outcome["trace_id"], outcome["wait_command"]]),
        json!(["completed", TRACE, null])
    );
    assert!(client.notifications.iter().any(|note| note["params"]["message"] == "Count: bash seq 500 > a"));

    let first = client.call("read_task", json!({"id": id, "part": "diff"}));
    let rest = client.call("read_task", json!({"id": id, "part": "diff", "offset": first["next_offset"]}));
    assert_eq!(
        format!("{}\n{}\n", text(&first["text"]), text(&rest["text"])),
        project.brant(&["diff", text(id)]).stdout
    );
    assert_eq!(rest["next_offset"], Value::Null);
    assert_eq!(client.call("read_task", json!({"id": id, "part": "check_log"}))["text"], "fine");
    assert_eq!(client.call("list_tasks", json!({"status": "completed"}))["work"][0]["id"], *id);
    assert!(!project.repo.join("a").exists());
    assert_eq!(client.call("land_task", json!({"id": id}))["files_changed"], json!(["a"]));
    assert_eq!(project.read("a").lines().count(), 500);
}

#[test]
fn slow_work_outlives_its_client_and_wakes_the_wait_command() {
    let gate = Gate::default();
    let project = gated(&gate);
    let handle = project.mcp("core").call("dispatch_task", json!({"prompt": "Write a"}));
    let waiter = project.shell(&handle["wait_command"]);
    gate.wait_for(1);
    project.mcp("core").call("steer_task", json!({"id": handle["id"], "text": "Be brief."}));
    gate.arrive();
    let outcome = Ran::of(waiter).json(0);
    assert_eq!(project.files_at(&outcome["branch"]), files(&[("a", "a")]));
    assert!(project.engine.requests().last().unwrap().last().contains("Be brief."));
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_wait_command_works_without_loopback_or_a_writable_home() {
    let gate = Gate::default();
    let project = gated(&gate);
    let handle = project.mcp("core").call("dispatch_task", json!({"prompt": "Write a"}));
    let confine = |command: &str| {
        let mut confined = project.command("bwrap");
        confined.args(["--ro-bind", "/", "/", "--dev", "/dev", "--unshare-net", "--unshare-pid", "sh", "-c", command]);
        confined.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped()).spawn().unwrap()
    };
    let (_, own) = text(&handle["wait_command"]).split_once(" || ").unwrap();
    let waiter = confine(own);
    gate.wait_for(1);
    let shown = Ran::of(confine(&own.replace(" wait ", " show "))).json(0);
    gate.arrive();
    assert_eq!(json!([shown["status"], Ran::of(waiter).json(0)["status"]]), json!(["running", "completed"]));

    project.daemon().kill();
    project.brant(&["list"]);
    assert!(!project.config().home.join("journal.sqlite-wal").exists());
    assert_eq!(Ran::of(confine(own)).json(0)["status"], "completed");
}

#[test]
fn a_large_plan_is_paged_with_its_failures_first() {
    let project = Project::new(&[]).env("BRANT_SERVER__SYNC_WINDOW_SECS", 120);
    let tasks = (0..70).map(|n| format!("{{name = 't{n}', run = 'true', after = ['bad']}},\n")).collect::<String>();
    project.write("../plan.toml", format!("\u{feff}task = [{tasks} {{name = 'bad', run = 'false'}}]"));
    let mut client = project.mcp("core");
    assert_eq!(client.call("run_plan", json!({"file": "../plan.toml", "dry_run": true}))["task_count"], 71);
    let result = client.result("run_plan", json!({"file": "../plan.toml"}));
    let mut page = result["structuredContent"].clone();
    assert_eq!(json!([result["isError"], page["tasks"][0]["name"]]), json!([true, "bad"]));
    let mut seen = statuses(&page).len();
    while !page["next_offset"].is_null() {
        assert!(page.to_string().len() < 30_000);
        page = client.call("read_task", json!({"id": page["id"], "offset": page["next_offset"]}));
        seen += statuses(&page).len();
    }
    assert_eq!(seen, 71);
    let edited = json!({"resume": page["id"], "plan": "task = [{name = 'bad', run = 'touch a'}]"});
    assert_eq!(statuses(&client.call("run_plan", edited)), ["bad=completed"]);
}

#[test]
fn bad_arguments_are_refused_with_a_code_and_a_hint() {
    let project = Project::new(&[]);
    let mut client = project.mcp("core");
    for (tool, arguments, code) in [
        ("dispatch_task", json!({}), "invalid_input"),
        ("dispatch_task", json!({"prompt": "a", "chek": "true"}), "invalid_input"),
        ("dispatch_task", json!({"prompt": "a", "reasoning_effort": "most"}), "invalid_input"),
        ("dispatch_task", json!({"prompt": "a", "session_id": "a b"}), "invalid_input"),
        ("dispatch_task", json!({"prompt": "a", "cwd": "missing"}), "invalid_input"),
        ("dispatch_task", json!({"prompt": "a", "extensions": ["touch canary"]}), "not_allowed"),
        ("run_plan", json!({"plan": "[[task]]\nname = 'a'"}), "invalid_plan"),
        ("list_tasks", json!({"limit": 101}), "invalid_input"),
        ("wait_task", json!({"id": "t-0123"}), "not_found"),
    ] {
        let error = client.error(tool, arguments);
        assert!(error["code"] == code && error["retryable"] == false && error["hint"].is_string(), "{error}");
    }
    assert_eq!(client.request("tools/call", json!({"name": "apply_patch"}))["error"]["code"], -32602);
    assert!(project.engine.requests().is_empty());
}

#[test]
fn the_tasks_extension_is_backed_by_the_journal() {
    let gate = Gate::default();
    let project = gated(&gate);
    let modern = || {
        let mut client = project.mcp_without_handshake("core");
        client.meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}},
        });
        client
    };
    let dispatch = || {
        modern().request("tools/call", json!({"name": "dispatch_task", "arguments": {"prompt": "a"}}))["result"].clone()
    };
    let (first, mut client) = (dispatch(), modern());
    assert_eq!(json!([first["resultType"], first["status"]]), json!(["task", "working"]));
    gate.wait_for(1);
    client.request("tasks/cancel", json!({"taskId": first["taskId"]}));
    let mut get = |task: &Value| client.request("tasks/get", json!({"taskId": task["taskId"]}))["result"].clone();
    eventually("it is cancelled", || get(&first)["status"] == "cancelled");
    let second = dispatch();
    eventually("it completes", || get(&second)["status"] == "completed");
    assert_eq!(get(&second)["result"]["structuredContent"]["files_changed"], json!(["a"]));
}

#[test]
fn the_edit_tools_keep_to_their_roots() {
    let project = Project::new(&[("a.py", "old(1)\nold(2)\n"), ("../outside/a.py", "old(3)\n")]);
    std::os::unix::fs::symlink("../outside", project.repo.join("link")).unwrap();
    let mut client = project.mcp("edit");
    let found = client.call("ast_search", json!({"pattern": "old($A)", "limit": 1}));
    assert_eq!(json!([found["total"], found["next_offset"]]), json!([2, 1]));
    let rewrite = |cwd: &str| json!({"pattern": "old($A)", "rewrite": "new($A)", "cwd": cwd});
    client.call("ast_replace", rewrite("."));
    for cwd in ["..", "link", "../outside"] {
        assert_eq!(client.error("ast_replace", rewrite(cwd))["code"], "path_refused");
    }
    for path in ["../outside/a.py", "link/a.py", ".git/config"] {
        assert_eq!(
            client.error("apply_patch", json!({"patch": format!("*** Delete File: {path}")}))["code"],
            "path_refused"
        );
    }
    assert_eq!([project.read("a.py"), project.read("link/a.py")], ["new(1)\nnew(2)\n", "old(3)\n"]);

    let roots = format!("['{}/outside']", project.top.display());
    let project = project.env("BRANT_SERVER__ROOTS", roots);
    project.mcp("edit").call("ast_replace", rewrite("link"));
    assert_eq!(project.read("link/a.py"), "new(3)\n");
}

#[test]
fn a_caller_written_for_anser_works() {
    let gate = Gate::default();
    let project = gated(&gate).env("QWEN_REASONING_EFFORT", "low").env("WSL_DISTRO_NAME", "Ubuntu");
    project.write("skills/tidy/SKILL.md", "Keep it tidy.");
    let cwd = format!(r"\\wsl$\Ubuntu{}", project.repo.display().to_string().replace('/', r"\"));
    let arguments = json!({"prompt": "Write a", "cwd": cwd, "session_id": "s", "skills": ["tidy", "none"], "timeout_ms": 1, "newer": 1});
    let mut client = project.mcp("anser");
    let result = client.result("qwen_coworker", arguments);
    let (handle, daemon) = (&result["structuredContent"], project.daemon());
    assert!(
        text(&result["content"][0]["text"])
            .starts_with("### Qwen Task Dispatched (Background Execution)\n- **Task ID**"),
        "{result}"
    );
    assert!(text(&handle["wait_command"]).starts_with("curl.exe "));
    gate.wait_for(1);
    assert_eq!(client.error("qwen_server", json!({"action": "stop"}))["code"], "engine_busy");
    gate.arrive();

    let wait = |id: &str| daemon.request("GET", &format!("/task/{id}/wait")).send().unwrap();
    let done: Value = wait(text(&handle["taskId"])).json().unwrap();
    let fields = ["found", "sessionId", "status", "done", "isError"].map(|name| &done[name]);
    assert_eq!(json!(fields), json!([true, "s", "completed", true, false]));
    assert!(text(&done["result"]["text"]).starts_with("Done.") && project.read("a") == "a\n");
    assert_eq!(["t-0", &text(&handle["taskId"])[..12]].map(|id| wait(id).status().as_u16()), [404, 404]);
    assert_eq!(daemon.get("/tasks")["tasks"][0]["id"], handle["taskId"]);
    assert_eq!(client.call("qwen_server", json!({"action": "status"}))["state"], "running");
    assert_eq!(client.call("qwen_task", json!({"action": "stats"}))["statuses"], json!({"completed": 1}));
    let first = &project.engine.requests()[0];
    assert!(first.body["reasoning_effort"] == "low" && first.last().contains("Keep it tidy."));
}

#[test]
fn extend_lease_gives_turns_to_a_running_task_and_to_one_that_ran_out() {
    let gate = Gate::default();
    let held = gate.clone();
    let project = Project::new(&[]).env("BRANT_SERVER__SYNC_WINDOW_SECS", 0).env("BRANT_BUDGET__TURNS", 1).script(
        move |request| {
            held.meet(2);
            steps(request, &[write("a", "1"), write("a", "2"), write("a", "3"), write("a", "4")])
        },
    );
    let mut client = project.mcp("anser");
    let id = client.call("qwen_coworker", json!({"prompt": "Count"}))["taskId"].clone();
    let mut extend =
        |turns: u32| client.call("qwen_task", json!({"action": "extend_lease", "task_id": id, "turns": turns}));
    let wait = || {
        project
            .daemon()
            .request("GET", &format!("/task/{}/wait", text(&id)))
            .send()
            .unwrap()
            .error_for_status()
            .unwrap()
            .json::<Value>()
            .unwrap()
    };
    extend(2);
    gate.arrive();
    let ran_out = wait();
    assert!(ran_out["isError"] == true && project.files_at(&ran_out["commit"])["a"] == "3", "{ran_out}");
    extend(2);
    assert!(wait()["isError"] == false && project.read("a") == "4");
}

#[test]
#[ignore = "needs the Python MCP SDK"]
fn the_python_sdk_drives_both_transports() {
    let project =
        Project::new(&[("m.py", "old(1)\n")]).env("BRANT_SERVER__SYNC_WINDOW_SECS", 0).script(|request| match request
            .task()
        {
            "Hang" => Reply::Hang(Gate::default()),
            _ => steps(request, &[bash("date +%N > a")]),
        });
    let daemon = project.serve(&["--toolset=core,edit,anser"]);
    let url = format!("{}/mcp?token={}", daemon.url, daemon.token);
    let ran = Ran::of(
        project
            .command(python_program("python"))
            .args([&test_program("sdk_client.py"), env!("CARGO_BIN_EXE_brant"), &url])
            .spawn()
            .unwrap(),
    );
    assert_eq!(
        ran.stdout.lines().collect::<Vec<_>>(),
        ["stdio 2025-11-25", "stdio 2026-07-28", "http 2025-11-25", "http 2026-07-28"],
        "{}",
        ran.stderr
    );
}
