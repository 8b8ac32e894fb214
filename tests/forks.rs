//! A new task from one turn of another.

use serde_json::{Value, json};

use crate::support::*;

/// Edits, runs a command, and then goes wrong, unless it has been given the hint.
pub fn straying(request: &Request) -> Reply {
    match request.turn() {
        2 if request.last().contains("Write c") => write("c", "right"),
        _ => steps(request, &[write("a", "1"), bash("echo 2 > b"), bash("rm a; echo wrong > c")]),
    }
}

pub fn mended() -> std::collections::BTreeMap<String, String> {
    files(&[("a", "1"), ("b", "2"), ("c", "right")])
}

fn fork(project: &Project, id: &Value, turn: u32, more: &[&str]) -> Ran {
    project.brant(&[&["fork", text(id), "--turn", &turn.to_string(), "--json"], more].concat())
}

#[test]
fn a_fork_has_the_conversation_and_the_files_of_its_turn() {
    let project = Project::new(&[]).script(straying);
    let first = project.run(&["Go"]).json(0);
    let third_request = project.engine.requests()[2].clone();
    let ran = fork(&project, &first["id"], 2, &["--hint", "Write c"]);
    let forked = ran.json(0);

    let requests = project.engine.requests();
    let (hint, kept) = requests[4].messages().split_last().unwrap();
    assert_eq!(kept, third_request.messages(), "the engine's cache has this prefix");
    assert!(text(&hint["content"]).contains("Write c"));
    assert_eq!(project.files_at(&forked["branch"]), mended());
    assert_eq!(forked["usage"]["turns"], 2, "what it inherited cost it nothing");
    assert!(ran.stderr.contains("write_file c") && !ran.stderr.contains("echo 2"), "{}", ran.stderr);
    assert_eq!(project.brant(&["show", text(&first["id"]), "--json"]).json(0), first);
    let log = project.brant(&["logs", text(&forked["id"])]).stdout;
    assert!(log.contains(&format!("forked from {} after its turn 2", text(&first["id"]))), "{log}");
}

#[test]
fn every_turn_gives_its_own_files_whether_or_not_they_were_saved() {
    for thinking_ms in [0, 400] {
        let project = Project::new(&[]).script(move |request| {
            if request.last().contains("Stop here") {
                return say("Stopped.");
            }
            std::thread::sleep(std::time::Duration::from_millis(thinking_ms));
            steps(
                request,
                &[write("a", "1"), bash("echo 2 >> a"), write("b", "3"), bash("git add -A; git commit -qm b; rm a")],
            )
        });
        let id = project.run(&["Go"]).json(0)["id"].clone();
        let wanted: [&[_]; 4] = [&[("a", "1")], &[("a", "12")], &[("a", "12"), ("b", "3")], &[("b", "3")]];
        for (turn, wanted) in (1..).zip(wanted) {
            let forked = fork(&project, &id, turn, &["--hint", "Stop here"]).json(0);
            assert_eq!(project.files_at(&forked["branch"]), files(wanted), "turn {turn} after {thinking_ms} ms");
        }
    }
}

#[test]
fn a_fork_of_a_plans_task_must_pass_the_plans_check() {
    let project = Project::new(&[]).script(straying).env("BRANT_BUDGET__REPAIRS", 0).env("BRANT_BUDGET__RETURNS", 0);
    let plan = project.plan("check = '! grep -s wrong c'\ntask = [{name = 'stray', prompt = 'Go'}]").json(1);
    assert_eq!(fork(&project, &json!("stray"), 1, &[]).json(1)["status"], "check_failed");
    let forked = fork(&project, &json!("stray"), 2, &["--hint", "Write c"]).json(0);
    project.brant(&["land", text(&forked["id"]), "--json"]).json(0);
    assert_eq!(project.read("c"), "right");
    assert_eq!(project.brant(&["show", text(&plan["id"]), "--json"]).json(0)["status"], "failed");
}

#[test]
fn a_running_task_can_be_forked_over_http_and_mcp() {
    let project = Project::new(&[]).script(|request| match request.turn() {
        2 if !request.last().contains("Write c") => Reply::Hang(Gate::default()),
        _ => straying(request),
    });
    let id = project.run(&["Go", "--detach"]).json(0)["id"].clone();
    eventually("its third turn has begun", || project.engine.requests().len() == 3);
    let daemon = project.daemon();
    let (status, accepted) =
        daemon.post(&format!("/api/work/{}/fork", text(&id)), json!({"turn": 2, "hint": "Write c"}));
    assert_eq!(status, 202, "{accepted}");
    let over_mcp =
        project.mcp("core").call("correct_plan", json!({"action": "fork", "id": id, "turn": 2, "text": "Write c"}));
    for fork in [accepted, over_mcp] {
        assert_eq!(project.files_at(&daemon.get(&format!("/api/work/{}/wait", text(&fork["id"])))["branch"]), mended());
    }
    assert_eq!(daemon.post(&format!("/api/work/{}/cancel", text(&id)), json!({})).1["status"], "cancelled");
}

#[test]
fn what_has_no_such_turn_is_refused_with_the_way_on() {
    let project = Project::new(&[]).replies([write("a", "1")]);
    let plan = project.plan("task = [{name = 'model', prompt = 'Go'}, {name = 'command', run = 'touch b'}]").json(0);
    for (id, turn, hint) in [
        (&json!("model"), 3, "Its turns are 1 to 2"),
        (&json!("command"), 1, "brant retry"),
        (&plan["id"], 1, "lists its tasks"),
    ] {
        let error = &fork(&project, id, turn, &[]).json(2)["error"];
        assert!(text(&error["hint"]).contains(hint), "{error}");
    }
}

/// Writes `<task>1`, and then `<task>2` unless it is told to stop.
fn two_files(request: &Request) -> Reply {
    if request.last().contains("Stop here") {
        return say("Stopped.");
    }
    let task = request.contents("user").last().unwrap().lines().next().unwrap().to_owned();
    let results = request.messages().iter().rev().take_while(|message| message["role"] != "user");
    match results.filter(|message| message["role"] == "tool").count() {
        done @ (0 | 1) => write(&format!("{task}{}", done + 1), "x"),
        _ => say("Done."),
    }
}

fn landed(project: &Project) -> String {
    project.brant(&["land", "last", "--json"]).json(0);
    project.git(&["ls-files", "--others"]).replace('\n', " ")
}

#[test]
fn landing_a_fork_brings_the_earlier_work_of_its_session() {
    let project = Project::new(&[]).script(two_files);
    project.run(&["a", "--session", "talk"]).json(0);
    let second = project.run(&["b", "--session", "talk"]).json(0);
    fork(&project, &second["id"], 1, &["--hint", "Stop here"]).json(0);
    assert_eq!(landed(&project), "a1 a2 b1");
}

#[test]
fn landing_a_fork_of_a_fork_brings_the_tasks_that_the_original_comes_after() {
    for staged in [false, true] {
        let project = Project::new(&[]).script(two_files);
        let tasks = "{name = 'b', prompt = 'b', after = ['a']}, {name = 'other', run = 'touch other'}";
        project.plan(format!("task = [{{name = 'a', prompt = 'a', staged = {staged}}}, {tasks}]")).json(0);
        let first = fork(&project, &json!("b"), 1, &["--hint", "Stop here"]).json(0);
        let second = fork(&project, &first["id"], 2, &["--hint", "Stop here"]).json(0);
        assert!(codes(&second).contains(&"builds_on_plan"), "{second}");
        assert_eq!(landed(&project), "a1 a2 b1");
    }
}

#[test]
fn a_fork_replaces_landed_work_in_its_plan_only_after_a_rejection() {
    let project = Project::new(&[]).script(two_files);
    let plan = project.plan("task = [{name = 'a', prompt = 'a'}, {name = 'other', run = 'touch other'}]").json(0);
    let forked = fork(&project, &json!("a"), 1, &["--hint", "Stop here"]).json(0);
    let refusal = project.brant(&["settle", "a", "--json"]).json(2);
    assert!(text(&refusal["error"]["hint"]).contains("brant reject"), "{refusal}");
    project.brant(&["reject", "a", "--json"]).json(0);
    project.git(&["switch", text(&plan["branch"])]);
    project.git(&["cherry-pick", text(&forked["commit"])]);
    project.git(&["switch", "-"]);
    let settled = project.brant(&["settle", "a", "--json"]).json(0);
    assert_eq!(project.files_at(&settled["branch"]), files(&[("a1", "x"), ("other", "")]));
}
