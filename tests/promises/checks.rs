//! What `completed` means.

use super::*;

#[test]
fn own_checks_hold_on_the_merged_tree() {
    let project = with_gate(&[("lib", "")]);
    let check = "test -e lib || ! test -e user";
    let outcome = project.plan(format!(
        "task = [
            {{name = 'a', run = 'touch ~/gate/a; {}; rm lib', check = '{check}'}},
            {{name = 'b', run = 'touch ~/gate/b; {}; touch user', check = '{check}'}},
        ]",
        after("b"),
        after("a")
    ));
    let outcome = outcome.json(1);
    let files = project.files_at(&outcome["branch"]);
    assert!(files.contains_key("lib") || !files.contains_key("user"), "{outcome:#}");
}

#[test]
fn a_check_that_tasks_share_runs_once_on_their_merged_tree() {
    let project = with_gate(&[]);
    let task = |name| format!("{{name = '{name}', run = 'touch {name}', after = ['first'], check = 'true'}}");
    let tasks = ["a", "b", "c", "d"].map(task).join(", ");
    let outcome =
        project.plan(format!("task = [{{name = 'first', run = 'touch first', staged = true}}, {tasks}]")).json(0);
    let log = act(&project, "logs", &outcome).json(0);
    let is_the_plans = |event: &&Value| event["event"] == "check_started" && event["id"] == outcome["id"];
    assert_eq!(log["events"].as_array().unwrap().iter().filter(is_the_plans).count(), 1);
}

#[test]
fn only_a_task_that_comes_after_another_may_break_its_check_later() {
    for (order, code) in [("['a']", 0), ("[]", 1)] {
        let project = with_gate(&[("lib", "")]);
        let a = "{name = 'a', run = 'touch a', check = 'test -e lib'}";
        let child = project
            .spawn_plan(format!("task = [{a}, {{name = 'b', run = '{}; rm lib', after = {order}}}]", after("go")), &[]);
        eventually("a has landed", || task_named(&project, "a")["status"] == "completed");
        project.write("../home/gate/go", "");
        let outcome = Ran::of(child).json(code);
        let account = "the check of `a` stopped passing when `b` landed";
        if code == 0 {
            assert_eq!(outcome["notices"], json!([{"code": "check_superseded", "message": account}]));
        } else {
            assert!(outcome["status"] == "check_failed" && text(&outcome["error"]["message"]).starts_with(account));
            assert!(!project.brant(&["show", text(&outcome["id"])]).stdout.contains("git merge"));
            assert_eq!(codes(&outcome["tasks"][1]), ["check_broken"]);
            assert_eq!(act(&project, "land", &outcome).json(1)["error"]["code"], "not_completed");
        }
    }
}

#[test]
fn a_plan_whose_tip_is_red_is_not_completed() {
    let project = Project::new(&[]);
    let outcome = project.plan("check = 'false'\nallow_red_base = true\ntask = [{name = 'a', run = 'true'}]").json(1);
    assert_eq!([&outcome["status"], &outcome["check"]["passed"]], [&json!("check_failed"), &json!(false)]);
}

#[test]
fn work_that_was_undone_when_it_came_back_is_not_completed() {
    let project = Project::new(&[]).script(|request| match request.turn() {
        0 => write("bad", ""),
        2 => bash("rm bad"),
        _ => say("Done."),
    });
    let plan =
        "check = '! test -e bad'\ntask = [{name = 'a', prompt = 'a'}, {name = 'b', run = 'touch b', after = ['a']}]";
    assert_eq!(statuses(&project.plan(plan).json(1)), ["a=no_changes", "b=skipped"]);
    let alone = project.run(&["Go", "--check", "! test -e bad"]).json(1);
    assert_eq!([&alone["error"]["code"], &act(&project, "resume", &alone).json(1)["error"]["code"]], ["no_changes"; 2]);
}

#[test]
fn nobody_is_blamed_for_a_red_base_whether_or_not_it_is_mended() {
    for (fix, code, expected) in [("touch fixed", 0, "completed"), ("touch other", 1, "base_check_failed")] {
        let project = with_gate(&[]).replies([write("innocent", "")]);
        let top = "check = 'touch ~/gate/ran-$(ls | grep -c innocent); test -e fixed'\nallow_red_base = true";
        let tasks =
            format!("task = [{{name = 'fix', run = '{}; {fix}'}}, {{name = 'other', prompt = 'p'}}]", after("ran-1"));
        let outcome = project.plan(format!("{top}\n{tasks}")).json(code);
        assert_eq!(statuses(&outcome), [format!("fix={expected}"), format!("other={expected}")]);
        assert_eq!(project.engine.requests().len(), 2);
    }
}

#[test]
fn a_red_base_that_takes_two_tasks_to_mend_goes_back_to_the_one_that_slipped() {
    let project = Project::new(&[]).script(|request| match (request.task(), request.turn()) {
        ("half", 0) => write("one", ""),
        ("innocent", 0) => write("other", ""),
        ("half", 2) => write("two", ""),
        _ => say("Done."),
    });
    let tasks = "task = [{name = 'half', prompt = 'half'}, {name = 'innocent', prompt = 'innocent'}, {name = 'rest', run = 'touch three'}]";
    project.plan(format!("check = 'ls one two three'\nallow_red_base = true\n{tasks}")).json(0);
    assert_eq!(project.engine.requests().iter().filter(|request| request.task() == "innocent").count(), 2);
}

#[test]
fn a_flaky_check_is_named_wherever_it_ran() {
    let once = "test -e ~/gate/failed || { touch ~/gate/failed; false; }";
    let project = with_gate(&[]).replies([write("a", "a")]);
    assert_eq!(codes(&project.run(&["Go", "--check", once]).json(0)), ["flaky_check"]);

    let project = with_gate(&[]);
    let red = project.plan(format!("check = '{once}'\ntask = [{{name = 'a', run = 'touch a'}}]")).json(1);
    assert_eq!(codes(&act(&project, "resume", &red).json(0)), ["flaky_check"]);
}

#[test]
fn a_failed_plan_claims_no_pass_for_its_base() {
    let project = Project::new(&[]);
    let outcome = project.plan("check = 'true'\ntask = [{name = 'a', run = 'false'}]").json(1);
    assert!(outcome["check"].is_null() && !project.brant(&["show", text(&outcome["id"])]).stdout.contains("passed"));
}

#[test]
fn output_that_varies_makes_no_suspect_and_the_task_that_breaks_a_mended_base_is_found() {
    let project = Project::new(&[]).script(|request| steps(request, &[write(request.task(), "")]));
    let plan = |check: &str, names: &[&str]| {
        let tasks: String =
            names.iter().map(|name| format!("[[task]]\nname = '{name}'\nprompt = '{name}'\n")).collect();
        statuses(&project.plan(format!("check = '{check}'\nallow_red_base = true\n{tasks}")).json(1))
    };
    assert_eq!(plan("ls; echo at 0x$$f; false", &["a", "b"]), ["a=base_check_failed", "b=base_check_failed"]);
    assert_eq!(project.engine.requests().len(), 4);
    assert_eq!(plan("ls a b && ! test -e bad", &["a", "b", "bad"]), ["a=completed", "b=completed", "bad=check_failed"]);
}

#[test]
fn a_command_that_changes_nothing_the_second_time_says_so() {
    let project = with_gate(&[("f", "x\n")]);
    let task = |name, other| {
        format!("{{name = '{name}', run = 'touch ~/gate/{name}; {}; sed -i s/x/{name}/ f'}}", after(other))
    };
    let outcome = project.plan(format!("task = [{}, {}]", task("a", "b"), task("b", "a"))).json(0);
    assert_eq!([codes(&outcome["tasks"][0]), codes(&outcome["tasks"][1])].concat(), ["nothing_left_to_change"]);
}
