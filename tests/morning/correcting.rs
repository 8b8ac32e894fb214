//! `retry`, `reject` and `settle`.

use super::*;

const CHAIN: &str = r#"
check = "! test -e broken"
task = [
    { name = "a", prompt = "«echo one > a»" },
    { name = "copy", run = "cat a >> copy", after = ["a"] },
    { name = "b", prompt = "«echo two > b»", after = ["a"] },
    { name = "c", prompt = "«echo three > c»" },
]"#;

#[test]
fn a_landed_task_is_retried_and_only_what_was_made_from_it_runs_again() {
    let project = project(&[]);
    let first = project.plan(CHAIN).json(0);
    let calls = model_calls(&project);
    let plan = act(&project, &["retry", "a", "--hint", "«cat c >> a»"], 0);
    assert_eq!(model_calls(&project) - calls, 2);
    let expected = files(&[("a", "one\nthree"), ("b", "two"), ("c", "three"), ("copy", "one\nthree")]);
    assert_eq!(project.files_at(&plan["branch"]), expected);
    assert_eq!(subjects(&project, &plan).len(), 4, "each task has one commit");
    let earlier = format!("refs/brant/attempts/{}-1", text(&task(&plan, "a")["id"]));
    assert_eq!(project.git(&["rev-parse", &earlier]), task(&first, "a")["commit"]);

    let plan = act(&project, &["retry", "a", "--fresh", "--hint", "«echo anew >> a»"], 0);
    assert_eq!(project.files_at(&plan["branch"])["copy"], "anew");
    assert_eq!(project.engine.requests().last().unwrap().turn(), 1, "a fresh attempt has no earlier replies");
    assert_eq!(json!([task(&plan, "a")["attempts"], task(&plan, "a")["usage"]["turns"]]), json!([3, 6]));
    assert!(project.brant(&["logs", "a"]).stdout.contains("echo one > a"));
}

#[test]
fn a_retry_runs_only_the_named_task_and_those_that_waited_for_it() {
    let project = project(&[]);
    let plan = r#"task = [
        { name = "a", prompt = "«give up»", check = "test -s a" },
        { name = "b", run = "cp a b", after = ["a"] },
        { name = "c", prompt = "«give up»" },
    ]"#;
    project.plan(plan).json(1);
    let refused = act(&project, &["retry", "b"], 2);
    assert_eq!(refused["error"]["message"], "`b` can't land without `a`, which is failed");
    assert_eq!(act(&project, &["retry", "b", "--hint", "x"], 2)["error"]["code"], "invalid_input");
    let plan = act(&project, &["retry", "a", "--hint", "«echo 1 > a»"], 1);
    assert_eq!(statuses(&plan), ["a=completed", "b=completed", "c=gave_up"]);
    assert_eq!(json!([task(&plan, "c")["usage"]["turns"], task(&plan, "a")["check"]["passed"]]), json!([1, true]));
    let plan = act(&project, &["retry", "last", "--hint", "«echo 2 > c»"], 0);
    assert_eq!(project.files_at(&plan["branch"]), files(&[("a", "1"), ("b", "1"), ("c", "2")]));
}

#[test]
fn a_rejected_task_stays_out_until_it_is_retried_and_costs_no_model_call() {
    let project = project(&[]);
    project.plan(CHAIN).json(0);
    let calls = model_calls(&project);
    let offline = |arguments: &[&str]| {
        let mut command = project.command(env!("CARGO_BIN_EXE_brant"));
        Ran::of(
            command.args(arguments).arg("--json").env("BRANT_ENGINE__URL", "http://127.0.0.1:1/v1").spawn().unwrap(),
        )
    };
    let plan = offline(&["reject", "a", "--reason", "Wrong idea"]).json(0);
    assert_eq!(statuses(&plan), ["a=cancelled", "copy=skipped", "b=skipped", "c=completed"]);
    assert_eq!(json!([plan["status"], task(&plan, "a")["error"]["code"]]), json!(["completed", "rejected"]));
    assert_eq!(codes(&plan), ["tasks_left_out"]);
    project.write("../edited.toml", CHAIN);
    let plan = act(&project, &["resume", "last", "../edited.toml"], 0);
    assert_eq!(project.files_at(&plan["branch"]), files(&[("c", "three")]));
    assert!(project.brant(&["diff", "a"]).stdout.contains("+one"));
    assert_eq!(model_calls(&project), calls);

    let plan = act(&project, &["retry", "a", "--hint", "«echo right > a»"], 0);
    assert!(project.engine.requests()[calls..].iter().any(|request| request.last().contains("Wrong idea")));
    assert_eq!(
        project.files_at(&plan["branch"]),
        files(&[("a", "right"), ("b", "two"), ("c", "three"), ("copy", "right")])
    );
    assert_eq!(json!([model_calls(&project) - calls, codes(&plan)]), json!([2, []]));
}

#[test]
fn rejecting_the_only_task_moves_the_branch_back_to_its_base() {
    let project = project(&[]);
    let branch = project.plan("task = [{ name = 'a', run = 'touch a' }]").json(0)["branch"].clone();
    act(&project, &["reject", "a"], 0);
    assert_eq!(project.git(&["rev-parse", text(&branch)]), project.git(&["rev-parse", "main"]));
}

#[test]
fn work_that_stood_on_a_rejected_change_goes_back_to_its_worker() {
    let project = project(&[("list", "start\n")]).env("BRANT_BUDGET__WORKERS", 1);
    project.plan(r#"task = [{ name = "a", prompt = "«echo a >> list»" }]"#).json(0);
    project.write(
        "../edited.toml",
        r#"task = [{ name = "a", prompt = "«echo a >> list»" }, { name = "b", prompt = "«echo b >> list»" }]"#,
    );
    act(&project, &["resume", "last", "../edited.toml"], 0);
    let plan = act(&project, &["reject", "a", "--reason", "Not wanted"], 0);
    assert_eq!(statuses(&plan), ["a=cancelled", "b=completed"]);
    let requests = project.engine.requests();
    let told = requests[requests.len() - 2].last();
    assert!(
        told.contains("conflicts in: list") && told.contains("(a). Do without it, and don't bring it back"),
        "{told}"
    );
}

#[test]
fn the_branch_stays_where_it_is_if_it_would_be_red_without_the_rejected_task() {
    let project = project(&[]);
    let first =
        project.plan("check = 'test -e a'\nallow_red_base = true\ntask = [{ name = 'a', run = 'touch a' }]").json(0);
    let plan = act(&project, &["reject", "a"], 1);
    assert_eq!(project.git(&["rev-parse", text(&first["branch"])]), first["commit"]);
    assert_eq!(json!([plan["error"]["code"], plan["branch"]]), json!(["base_check_failed", null]));
    assert!(!project.brant(&["show", "last"]).stdout.contains("git merge"));
    assert_eq!(act(&project, &["retry", "a"], 0)["branch"], first["branch"]);
}

#[test]
fn no_correction_moves_a_branch_that_is_checked_out_or_merged() {
    let project = project(&[]);
    let plan = project.plan(CHAIN).json(0);
    commit(&project, "later", "", "Later");
    let calls = model_calls(&project);
    project.git(&["worktree", "add", "--quiet", "../other", text(&plan["branch"])]);
    for correction in [&["retry", "c", "--hint", "x"][..], &["reject", "c"], &["rebase", "last"]] {
        assert_eq!(act(&project, correction, 2)["error"]["code"], "branch_in_use");
    }
    project.git(&["worktree", "remove", "../other"]);
    project.git(&["merge", "--quiet", text(&plan["branch"])]);
    assert!(text(&act(&project, &["reject", "c"], 2)["error"]["hint"]).contains("git revert"));
    let now = act(&project, &["show", "last"], 0);
    assert_eq!(
        json!([now["status"], now["commit"], model_calls(&project)]),
        json!(["completed", plan["commit"], calls])
    );
}

#[test]
fn a_rejected_item_is_waived_by_its_sweep() {
    let project = project(&[("src/a", "old\n"), ("src/b", "old\n"), ("src/c", "old\n")]);
    let plan = r#"
        [[task]]
        name = "sweep"
        for_each = { command = "! grep -rn old src" }
        prompt = "«test {item} = src/c || sed -i s/old/new/ {item}»"
        [[task]]
        name = "last-step"
        run = "touch done"
        after = ["sweep"]"#;
    project.plan(plan).json(1);
    let sweeps = &act(&project, &["show", "last", "--needs"], 0)["sweeps"];
    assert_eq!(
        json!([sweeps[0]["rounds"], sweeps[0]["left"][0]["path"]]),
        json!([[{"round": 1, "tasks": 3, "findings": 3}], "src/c"])
    );
    assert_eq!(act(&project, &["reject", "sweep:src/c"], 0)["status"], "completed");
    let plan = act(&project, &["retry", "sweep:src/a", "--hint", "«echo newer > src/a»"], 0);
    let expected = files(&[("done", ""), ("src/a", "newer"), ("src/b", "new"), ("src/c", "old")]);
    assert_eq!(project.files_at(&plan["branch"]), expected);
}

#[test]
fn a_lone_task_is_retried_on_its_own_branch() {
    let project = project(&[]);
    let first = project.run(&["«echo one > a»"]).json(0);
    let second = act(&project, &["retry", "last", "--hint", "«echo two >> a»"], 0);
    assert_eq!(json!([second["id"], second["branch"], second["attempts"]]), json!([first["id"], first["branch"], 2]));
    assert_eq!(project.files_at(&second["branch"]), files(&[("a", "one\ntwo")]));
    assert_eq!(act(&project, &["reject", "last"], 2)["error"]["code"], "invalid_input");
}

#[test]
fn an_edit_erases_nothing_and_is_never_ignored_in_silence() {
    let project = project(&[]);
    let plan = r#"task = [{ name = "a", prompt = "«echo 1 > a»" }, { name = "b", prompt = "«give up»" }, { name = "c", prompt = "«give up»" }]"#;
    let first = project.plan(plan).json(1);
    project.write(
        "../edited.toml",
        r#"task = [{ name = "a", prompt = "«echo 2 > a»" }, { name = "b", prompt = "«echo 3 > b»" }]"#,
    );
    let plan = act(&project, &["resume", "last", "../edited.toml"], 0);
    assert_eq!(json!([codes(&plan), codes(task(&plan, "a"))]), json!([["edit_not_run"], ["edit_not_run"]]));
    assert_eq!(json!([task(&plan, "b")["id"], task(&plan, "b")["attempts"]]), json!([task(&first, "b")["id"], 2]));
    assert_eq!(json!([plan["removed"][0]["name"], plan["usage"]["turns"]]), json!(["c", model_calls(&project)]));
    assert_eq!(act(&project, &["stats", "last"], 0)["usage"], plan["usage"]);
    assert!(["b", "c"].iter().all(|name| project.brant(&["logs", name]).stdout.contains("I don't see how")));

    let plan = act(&project, &["retry", "a"], 0);
    assert_eq!(
        json!([project.files_at(&plan["branch"])["a"], codes(&plan), codes(task(&plan, "a"))]),
        json!(["2", [], []])
    );
}

#[test]
fn the_daemon_and_a_lead_agent_correct_a_plan_too() {
    let project = project(&[]);
    let id = project.plan(CHAIN).json(0)["id"].clone();
    act(&project, &["retry", "c", "--hint", "«echo detached > c»", "--detach"], 0);
    assert_eq!(act(&project, &["wait", "c"], 0)["attempts"], 2);
    act(&project, &["wait", "last"], 0);
    let mut lead = project.mcp("core");
    let rejected = lead.call("correct_plan", json!({"action": "reject", "id": "b", "text": "No"}));
    assert_eq!(rejected["id"], id);
    let report = lead.call("read_task", json!({"id": "last", "part": "report"}));
    let over_http = project.daemon().text(&format!("/api/work/{}/report", text(&id)));
    assert_eq!(text(&report["text"]), over_http.trim_end());
    assert!(over_http.contains("- `b`: No"), "{over_http}");
}
