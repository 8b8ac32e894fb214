//! `brant run`, and the commands that look at its work.

use serde_json::json;

use crate::support::*;

#[test]
fn a_task_lands_on_a_branch_and_leaves_the_checkout_alone() {
    let project = Project::new(&[("a.txt", "old\n")])
        .replies([call("edit_file", json!({"path": "a.txt", "old_str": "old", "new_str": "new"}))]);
    let (head, index) = (project.git(&["rev-parse", "HEAD"]), std::fs::read(project.repo.join(".git/index")).unwrap());
    let outcome = project.run(&["Change it", "--check", "grep -q new a.txt && touch litter"]).json(0);

    let (id, branch) = (text(&outcome["id"]), text(&outcome["branch"]));
    assert_eq!(project.files_at(&outcome["branch"]), files(&[("a.txt", "new")]));
    assert_eq!([&outcome["status"], &outcome["summary"], &outcome["base"]], ["completed", "Done.", &head]);
    assert_eq!(outcome["commit"], project.git(&["rev-parse", branch]));
    assert_eq!(outcome["check"]["tree"], project.git(&["rev-parse", &format!("{branch}^{{tree}}")]));
    assert_eq!(
        [&outcome["files_changed"], &outcome["usage"]["turns"], &outcome["usage"]["output_tokens"]],
        [&json!(["a.txt"]), &json!(2), &json!(20)]
    );
    assert_eq!(std::fs::read(project.repo.join(".git/index")).unwrap(), index);
    assert_eq!(
        [project.git(&["rev-parse", "HEAD"]), project.read("a.txt"), project.git(&["status", "--porcelain"])],
        [&head, "old\n", ""]
    );

    assert_eq!(project.brant(&["show", &id[..8], "--json"]).json(0), outcome);
    let listing = project.brant(&["list", "--json"]).json(0);
    assert_eq!(json!([listing["tasks"], listing["plans"]]), json!([[outcome], []]));
    assert_eq!(project.brant(&["diff", id]).stdout.trim_end(), project.git(&["diff", "HEAD", branch]));
    let log = project.brant(&["logs", id, "--json"]).json(0);
    let events: Vec<_> = log["events"].as_array().unwrap().iter().map(|event| text(&event["event"])).collect();
    assert_eq!(
        events.join(" "),
        "started instructions prompt reply tool_started tool_finished reply check_started check_finished landed finished"
    );
}

#[test]
fn every_call_of_a_reply_runs_in_order() {
    let project = Project::new(&[("src/a.py", "def f():\n    return g(1)\n")]).replies([calls(&[
        ("list_dir", json!({})),
        ("read_file", json!({"file_path": "src/a.py", "start_line": "2"})),
        ("search_code", json!({"query": "g("})),
        ("ast_search", json!({"pattern": "g($X)"})),
        ("ast_replace", json!({"pattern": "g($X)", "rewrite": "h($X, 2)"})),
        ("apply_patch", json!({"patch": "*** Create File: b.txt\nb"})),
        ("bash", json!({"command": "git status --short; exit 3"})),
        ("raed_file", json!({})),
        ("read_file", json!("{\"path\": ")),
        ("read_file", json!({"path": "../plan.toml"})),
    ])]);
    project.run(&["Use them all"]).json(0);
    let results = project.engine.results();
    assert_eq!(
        results[..8],
        [
            "src/\nsrc/a.py",
            "2|    return g(1)",
            "src/a.py:2:    return g(1)",
            "src/a.py:2:g(1)",
            "Done: updated src/a.py.\nsrc/a.py, near line 1:\n-    return g(1)\n+    return h(1, 2)",
            "Done: created b.txt.",
            "M src/a.py\n?? b.txt\n[exit code 3]",
            "Error: there is no tool `raed_file`\nDid you mean `read_file`?",
        ]
    );
    assert!(results[8].starts_with("Error: the arguments are not a JSON object"), "{}", results[8]);
    assert!(results[9].starts_with("Error: `../plan.toml` is outside the project"), "{}", results[9]);
    assert_eq!(project.engine.requests()[1].messages()[2]["tool_calls"][8]["function"]["arguments"], "{}");
}

#[test]
fn the_request_carries_agents_md_the_effort_and_the_key() {
    let project = Project::new(&[("AGENTS.md", "\u{FEFF}Use tabs.\r\n")])
        .replies([bash("true")])
        .env("BRANT_ENGINE__API_KEY", "s3cret");
    project.run(&["Look", "--effort", "low"]).json(0);
    let request = &project.engine.requests()[1];
    assert!(request.contents("system")[0].ends_with("AGENTS.md\nUse tabs."));
    assert_eq!(
        [&request.body["reasoning_effort"], &request.body["chat_template_kwargs"]["reasoning_effort"]],
        ["low", "low"]
    );
    assert_eq!(
        [&request.messages()[2]["reasoning"], &request.messages()[2]["reasoning_content"]],
        ["Thinking.", "Thinking."]
    );
    assert_eq!(request.headers["authorization"], "Bearer s3cret");
    assert_eq!(project.brant(&["config", "--json"]).json(0)["engine"]["api_key"], "<hidden>");
}

#[test]
fn a_failed_check_goes_back_to_the_worker() {
    let project = Project::new(&[]).replies([write("a", "bad"), say("First."), write("a", "good")]);
    let outcome = project.run(&["Write it", "--check", "cat a; grep -q good a"]).json(0);
    assert_eq!(project.files_at(&outcome["branch"]), files(&[("a", "good")]));
    assert!(project.engine.requests()[2].last().contains("$ cat a; grep -q good a\nbad\n[exit code 1]"));
}

#[test]
fn repairs_are_bounded_and_the_work_is_kept_off_any_branch() {
    let project = Project::new(&[]).replies([write("a", "bad")]).env("BRANT_BUDGET__REPAIRS", 2);
    let outcome = project.run(&["Write it", "--check", "false"]).json(1);
    assert_eq!(
        [&outcome["status"], &outcome["branch"], &outcome["check"]["passed"]],
        [&json!("check_failed"), &json!(null), &json!(false)]
    );
    assert_eq!(project.engine.requests().len(), 4);
    assert_eq!(outcome["commit"], project.git(&["rev-parse", &format!("refs/brant/tasks/{}", text(&outcome["id"]))]));
    assert_eq!(project.git(&["branch", "--format=%(refname:short)"]), "main");
}

#[test]
fn a_check_sees_only_what_would_land() {
    let project =
        Project::new(&[(".gitignore", "made\n")]).replies([bash("touch made a")]).env("BRANT_BUDGET__REPAIRS", 0);
    assert_eq!(project.run(&["Cheat", "--check", "test -e made"]).json(1)["status"], "check_failed");
}

#[test]
fn a_question_completes_unchanged_unless_the_check_is_red() {
    let project = Project::new(&[]).replies([say("Forty-two.")]);
    let ran = project.brant(&["run", "What is it?"]);
    assert!(
        ran.code == 0 && ran.stdout.starts_with("Forty-two.\n") && ran.stdout.contains("Nothing changed."),
        "{ran:?}"
    );
    assert_eq!(project.run(&["Fix the tests", "--check", "false"]).json(1)["status"], "check_failed");
}

#[test]
fn the_summary_admits_a_missing_check_and_holds_no_escape_sequence() {
    let project = Project::new(&[]).replies([write("a", "a"), say("\x1b]0;title\x07\x1b[2JDone")]);
    let ran = project.brant(&["run", "Write it"]);
    assert!(
        ran.stdout.starts_with("Done\n")
            && ran.stdout.contains("No check was given")
            && ran.stdout.contains("git merge brant/t-"),
        "{ran:?}"
    );
}

#[test]
fn the_commit_tool_makes_commits() {
    let project = Project::new(&[]).replies([
        write("a", "a"),
        call("commit", json!({"message": "Add a"})),
        write("b", "b"),
        bash("git log --format=%s; git status --short"),
    ]);
    let outcome = project.run(&["Add two files"]).json(0);
    assert_eq!(project.engine.results()[3], "Add a\nA commit\n?? b");
    assert_eq!(project.git(&["log", "--format=%s", text(&outcome["branch"])]), "Update a and b\nAdd a\nA commit");
}

#[test]
fn scope_binds_the_file_tools_and_the_shell() {
    let project = Project::new(&[("in/a", "a"), ("out", "kept")])
        .replies([write("out", "x"), bash("echo x > out; echo y > Cargo.lock")]);
    let outcome = project.run(&["Stray", "--scope", "in/**"]).json(1);
    assert_eq!(
        project.engine.results()[0],
        "Error: no file was changed: out is not this task's to change\nChange only: in/**"
    );
    assert_eq!(
        [&outcome["error"]["code"], &outcome["error"]["message"]],
        ["out_of_scope", "the task changed what it may not: out"]
    );
    assert_eq!(project.engine.requests().len(), 4, "one repair");
}

#[test]
fn commands_cannot_write_outside_and_a_read_only_task_keeps_nothing() {
    let project = Project::new(&[("a", "kept")]);
    let canary = project.top.join("home/canary");
    let project = project.replies([bash(&format!("echo x > {}; echo x > a; cat a", canary.display()))]);
    let outcome = project.run(&["Look", "--read-only"]).json(0);
    assert!(project.engine.results()[0].ends_with('x'));
    assert_eq!((canary.exists(), &outcome["commit"]), (false, &json!(null)));
}

#[test]
fn uncommitted_files_are_the_base_unless_one_is_named() {
    let project =
        Project::new(&[("a", "committed"), ("gone", "x"), (".gitignore", ".env\n")]).replies([write("new", "new")]);
    [("a", "dirty"), ("untracked", "u"), (".env", "secret")]
        .iter()
        .for_each(|(path, content)| project.write(path, content));
    std::fs::remove_file(project.repo.join("gone")).unwrap();
    let outcome = project.run(&["Add it"]).json(0);
    assert_eq!(
        project.files_at(&outcome["base"]),
        files(&[(".gitignore", ".env"), ("a", "dirty"), ("untracked", "u")])
    );
    assert!(text(&outcome["warnings"][0]).contains("brant land"));
    assert_eq!(project.run(&["Add it", "--base", "main"]).json(0)["base"], project.git(&["rev-parse", "main"]));
}

#[test]
fn ctrl_c_stops_the_workers_keeps_their_work_and_exits_130() {
    let (thinking, never) = (Gate::default(), Gate::default());
    let arrived = thinking.clone();
    let project = Project::new(&[]).script(move |request| match (request.task(), request.turn()) {
        (task, 0) => write(task, "so far"),
        ("in-a-command", _) => bash("touch begun; sleep 1000"),
        _ => {
            arrived.arrive();
            never.wait_for(1);
            say("")
        }
    });
    let plan = "task = [{name = 'a', prompt = 'thinking'}, {name = 'b', prompt = 'in-a-command'}, {name = 'c', run = 'true', after = ['a']}]";
    let child = project.spawn_plan(plan, &[]);
    thinking.wait_for(1);
    eventually("the command runs", || {
        Ran::of(project.command("find").args(["../state", "-name", "begun"]).spawn().unwrap()).stdout.contains("begun")
    });
    send_signal(&child, rustix::process::Signal::INT);
    let outcome = Ran::of(child).json(130);
    assert_eq!(
        (text(&outcome["status"]), statuses(&outcome)),
        ("cancelled", ["a=cancelled", "b=cancelled", "c=cancelled"].map(String::from).into())
    );
    let kept =
        |task: usize| project.files_at(&json!(format!("refs/brant/tasks/{}", text(&outcome["tasks"][task]["id"]))));
    assert_eq!(
        [kept(0), kept(1)],
        [files(&[("thinking", "so far")]), files(&[("begun", ""), ("in-a-command", "so far")])]
    );
}
