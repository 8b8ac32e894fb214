//! `rebase`, and corrections that are killed.

use super::*;

#[test]
fn code_that_arrived_meanwhile_is_migrated_and_no_model_is_paid_twice() {
    let project = project(&[("src/a", "old\n"), ("docs/x", ""), ("docs/gone", ""), ("log", "")]);
    let plan = r#"
        [[task]]
        name = "once"
        run = "ls src >> log"
        [[task]]
        name = "docs"
        for_each = "docs/*"
        run = "test -e {item} && echo seen >> {item}"
        [[task]]
        name = "sweep"
        for_each = { command = "! grep -rn old src" }
        prompt = "«sed -i s/old/new/ {item}»"
        [[task]]
        name = "count"
        run = "cat src/* docs/* > all"
        after = ["sweep", "docs"]"#;
    project.plan(plan).json(0);
    project.write("docs/y", "");
    project.git(&["rm", "--quiet", "docs/gone"]);
    commit(&project, "src/b", "old\n", "Upstream");
    let calls = model_calls(&project);
    let plan = act(&project, &["rebase", "last"], 0);
    let expected = [
        ("all", "new\nnew\nseen\nseen"),
        ("docs/x", "seen"),
        ("docs/y", "seen"),
        ("log", "a\nb"),
        ("src/a", "new"),
        ("src/b", "new"),
    ];
    assert_eq!(project.files_at(&plan["branch"]), files(&expected));
    assert_eq!(json!([model_calls(&project) - calls, plan["base"]]), json!([2, project.git(&["rev-parse", "main"])]));
    assert_eq!(act(&project, &["rebase", "last"], 0)["commit"], plan["commit"], "nothing moves on the same base");
}

#[test]
fn a_staged_group_is_rebased_as_one_and_its_sweep_finds_the_new_callers() {
    let project = project(&[("api", "old\n"), ("src/a", "old\n")]);
    let plan = r#"
        check = "! grep -rnvf api src"
        [[task]]
        name = "api"
        run = "echo new > api"
        staged = true
        [[task]]
        name = "callers"
        for_each = { command = "! grep -rnvf api src" }
        prompt = "«sed -i s/old/new/ {item}»"
        after = ["api"]"#;
    project.plan(plan).json(0);
    commit(&project, "src/b", "old\n", "Upstream");
    let calls = model_calls(&project);
    let plan = act(&project, &["rebase", "last"], 0);
    assert_eq!(project.files_at(&plan["branch"]), files(&[("api", "new"), ("src/a", "new"), ("src/b", "new")]));
    assert_eq!(model_calls(&project) - calls, 2);
}

#[test]
fn work_lands_again_in_its_old_order_so_a_settled_conflict_does_not_come_back() {
    let project = project(&[("list", "start\n")]);
    let earlier = r#"{ name = "x", run = "touch x" }, { name = "b", prompt = "«echo b >> list»", after = ["x"] }"#;
    project.plan(format!("task = [{earlier}]")).json(0);
    project.write("../edited.toml", format!(r#"task = [{{ name = "a", prompt = "«echo a >> list»" }}, {earlier}]"#));
    act(&project, &["resume", "last", "../edited.toml"], 0);
    commit(&project, "other", "", "Upstream");
    let calls = model_calls(&project);
    let plan = act(&project, &["rebase", "last"], 0);
    assert_eq!(
        json!([project.files_at(&plan["branch"])["list"], model_calls(&project)]),
        json!(["start\nb\na", calls])
    );
}

#[test]
fn a_red_base_is_refused_and_changes_nothing() {
    let project = project(&[]);
    let first = project.plan("check = '! test -e broken'\ntask = [{ name = 'a', run = 'touch a' }]").json(0);
    commit(&project, "broken", "", "Break it");
    let plan = act(&project, &["rebase", "last"], 1);
    assert_eq!(
        json!([plan["error"]["code"], plan["commit"], plan["tasks"]]),
        json!(["base_check_failed", first["commit"], first["tasks"]])
    );
    assert_eq!(act(&project, &["rebase", "last", "--onto", "nowhere"], 2)["error"]["code"], "not_found");
    assert_eq!(act(&project, &["resume", "last"], 0)["commit"], first["commit"]);
}

#[test]
fn work_that_was_squashed_into_the_new_base_is_not_made_twice() {
    let project = project(&[("log", "")]);
    let plan = project
        .plan(r#"task = [{ name = "a", run = "echo a >> log" }, { name = "b", prompt = "«echo b > b»" }]"#)
        .json(0);
    project.git(&["merge", "--quiet", "--squash", text(&plan["branch"])]);
    project.commit();
    let plan = act(&project, &["rebase", "last"], 0);
    assert_eq!(project.git(&["rev-parse", text(&plan["branch"])]), project.git(&["rev-parse", "main"]));
}

#[test]
fn work_on_a_snapshot_becomes_fit_to_merge_and_the_hint_of_a_failed_land_works() {
    let project = project(&[("list", "start\n")]);
    project.write("draft", "uncommitted");
    let plan = project.plan(r#"task = [{ name = "a", prompt = "«echo a >> list»" }]"#).json(0);
    assert_eq!(codes(&plan), ["snapshot_base"]);
    project.write("list", "start\nmine\n");
    let hint = act(&project, &["land", "last"], 1)["error"]["hint"].clone();
    assert!(
        text(&hint).contains(&format!("commit them, run `brant rebase {} --onto HEAD`", text(&plan["id"]))),
        "{hint}"
    );
    project.commit();
    assert_eq!(codes(&act(&project, &["rebase", "last", "--onto", "HEAD"], 0)), [""; 0]);
    act(&project, &["land", "last"], 0);
    assert_eq!(project.read("list"), "start\nmine\na\n");
}

/// The check counts its runs, and hangs in the one that the test names.
#[test]
fn a_correction_that_is_killed_in_any_check_is_finished_by_resume() {
    let check =
        "echo >> ~/gate/runs; test $(wc -l < ~/gate/runs) != $(cat ~/gate/fatal) || { touch ~/gate/hung; sleep 600; }";
    let plan = format!(
        r#"check = '{check}'
        task = [
            {{ name = "a", run = "echo a >> log" }},
            {{ name = "b", prompt = "«echo b > b»", after = ["a"] }},
            {{ name = "c", prompt = "«echo c > c»" }},
        ]"#
    );
    let rebased = [("b", "b"), ("c", "c"), ("hand", ""), ("log", "a"), ("upstream", "")];
    let rejected = [("b", "b"), ("hand", ""), ("log", "a")];
    for (correction, expected) in [(["rebase", "last"], &rebased[..]), (["reject", "c"], &rejected[..])] {
        for fatal in 1.. {
            let project = project(&[]).env("BRANT_SANDBOX__WRITE", "['~/gate']");
            project.write("../home/gate/fatal", "0");
            let first = project.plan(&plan).json(0);
            on_branch(&project, &first, || commit(&project, "hand", "", "By hand"));
            commit(&project, "upstream", "", "Upstream");
            let calls = model_calls(&project);
            project.write("../home/gate/runs", "");
            project.write("../home/gate/fatal", fatal.to_string());
            let mut child = project.spawn(&correction);
            let has_hung = || project.top.join("home/gate/hung").exists();
            eventually("it hangs or ends", || has_hung() || child.try_wait().unwrap().is_some());
            drop((child.kill(), child.wait()));
            let shown = project.brant(&["show", "last"]).stdout;
            let is_partial = !project.git(&["ls-tree", "--name-only", text(&first["branch"])]).contains("hand");
            assert!(!is_partial || (shown.contains("half rebuilt") && !shown.contains("git merge")), "{shown}");
            let plan = act(&project, &["resume", "last"], 0);
            assert_eq!(project.files_at(&plan["branch"]), files(expected), "{correction:?} in check {fatal}");
            assert_eq!(json!([branches(&project).len(), model_calls(&project)]), json!([2, calls]));
            if !has_hung() {
                assert!(fatal > 2, "{correction:?} ran too few checks to be tried");
                break;
            }
        }
    }
}
