//! `brant plan`: order, landing and the check that guards the branch.

use serde_json::json;

use crate::support::*;

#[test]
fn three_kinds_of_task_land_in_order_on_one_checked_branch() {
    let project = Project::new(&[("mods/a b/m.py", "old(1)\n"), ("mods/c/m.py", "old(2)\n")])
        .script(|request| steps(request, &[bash(&format!("cd '{}' && cp m.py copy.py", request.task()))]));
    let outcome = project
        .plan(
            r#"
            check = "! grep -r old mods/*/copy.py"
            branch = "refactor/all"
            [[task]]
            name = "rename"
            rewrite = { pattern = "old($X)", to = "new($X)", lang = "python" }
            [[task]]
            name = "copy"
            for_each = "mods/*"
            prompt = "{item}"
            scope = ["{item}/**"]
            check = "test -e {item}/copy.py"
            after = ["rename"]
            [[task]]
            name = "sum"
            run = "cat mods/*/copy.py > all"
            after = ["copy"]
            "#,
        )
        .json(0);
    assert_eq!(
        statuses(&outcome),
        ["rename=completed", "copy:mods/a b=completed", "copy:mods/c=completed", "sum=completed"]
    );
    assert_eq!(project.files_at(&json!("refactor/all"))["all"], "new(1)\nnew(2)");
    assert_eq!(outcome["commit"], project.git(&["rev-parse", "refactor/all"]));
    assert_eq!(outcome["check"]["tree"], project.git(&["rev-parse", "refactor/all^{tree}"]));
    assert_eq!(project.git(&["rev-list", "--count", "main..refactor/all"]), "4");
    assert_eq!(project.brant(&["show", text(&outcome["id"]), "--json"]).json(0), outcome);
}

#[test]
fn tasks_that_pass_alone_and_break_together_do_not_both_land() {
    let both_began = Gate::default();
    let project = Project::new(&[]).script(move |request| {
        if request.turn() == 0 {
            both_began.meet(2);
        }
        steps(request, &[write(request.task(), "x")])
    });
    let outcome = project
        .plan("check = '! test -e a -a -e b'\ntask = [{name = 'a', prompt = 'a'}, {name = 'b', prompt = 'b'}]")
        .json(1);
    let mut ends: Vec<_> = outcome["tasks"].as_array().unwrap().iter().map(|task| text(&task["status"])).collect();
    ends.sort();
    assert_eq!((ends, text(&outcome["status"])), (vec!["check_failed", "completed"], "failed"));
    assert_eq!(project.files_at(&outcome["branch"]).len(), 1);
}

#[test]
fn dependants_of_a_failure_are_skipped_and_the_others_go_on() {
    let project = Project::new(&[("a.py", "x = 1\n")]).script(|request| match request.task() {
        "quit" => call("give_up", json!({"reason": "no such module"})),
        "refused" => http_error(400, "no"),
        _ => say("All done!"),
    });
    let outcome = project
        .plan(
            "check = 'true'
            task = [
                {name = 'broken', run = 'touch half; exit 7'},
                {name = 'child', run = 'touch child', after = ['broken']},
                {name = 'grandchild', run = 'touch grandchild', after = ['child', 'fine']},
                {name = 'quit', prompt = 'quit'},
                {name = 'refused', prompt = 'refused'},
                {name = 'idle', prompt = 'idle'},
                {name = 'may-idle', prompt = 'may idle', allow_empty = true},
                {name = 'no-match', rewrite = {pattern = 'f($A)', to = 'g($A)'}},
                {name = 'fine', run = 'touch fine'},
            ]",
        )
        .json(1);
    assert_eq!(
        statuses(&outcome).join(" "),
        "broken=command_failed child=skipped grandchild=skipped quit=gave_up refused=engine_refused idle=no_changes \
         may-idle=completed no-match=no_changes fine=completed"
    );
    assert_eq!(project.files_at(&outcome["branch"]), files(&[("a.py", "x = 1"), ("fine", "")]));
    assert!(project.files_at(&outcome["tasks"][0]["commit"]).contains_key("half"));
    assert_eq!(project.engine.requests().iter().filter(|request| request.task() == "idle").count(), 2, "one nudge");
}

#[test]
fn a_red_base_stops_the_plan_before_any_model_call_unless_allowed() {
    let project = Project::new(&[]).replies([write("fix", "x")]);
    let plan = "check = 'test -e fix'\ntask = [{name = 'a', prompt = 'Fix it'}]";
    let outcome = project.plan(plan).json(1);
    assert_eq!(
        (text(&outcome["error"]["code"]), statuses(&outcome), project.engine.requests().len()),
        ("base_check_failed", vec!["a=skipped".into()], 0)
    );
    assert_eq!(project.plan(format!("allow_red_base = true\n{plan}")).json(0)["check"]["passed"], true);
}

#[test]
fn protected_paths_are_kept_from_every_task() {
    let project = Project::new(&[("tests/t", "t")]);
    let outcome = project.plan("protect = ['tests/**']\ntask = [{name = 'a', run = 'rm tests/t'}]").json(1);
    assert_eq!((statuses(&outcome), &outcome["branch"]), (vec!["a=out_of_scope".into()], &json!(null)));
}

#[test]
fn a_dry_run_shows_waves_and_overlaps_and_does_nothing() {
    let project = Project::new(&[("src/a/x", ""), ("src/b/x", "")]);
    let plan = "check = 'touch ran'
        task = [
            {name = 'each', for_each = 'src/*', prompt = 'p', scope = ['{item}/**']},
            {name = 'rival', prompt = 'p', scope = ['src/b/x']},
            {name = 'last', run = 'true', after = ['each', 'rival'], scope = ['src/**']},
        ]";
    let preview = Ran::of(project.spawn_plan(plan, &["--dry-run"])).json(0);
    assert_eq!(preview["waves"], json!([["each:src/a", "each:src/b", "rival"], ["last"]]));
    assert_eq!(
        preview["warnings"],
        json!(["`each:src/b` and `rival` can run at once, and their scopes overlap in src/b/x"])
    );
    assert_eq!(project.brant(&["list", "--json"]).json(0), json!({"tasks": [], "plans": []}));
}

#[test]
fn the_example_plans_parse() {
    let plans: Vec<_> = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config/plans")).unwrap().collect();
    assert!(!plans.is_empty());
    for path in plans.into_iter().map(|entry| entry.unwrap().path()) {
        brant::Plan::from_toml(&path.display().to_string(), &std::fs::read(&path).unwrap()).unwrap();
    }
}
