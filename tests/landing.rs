//! The landing queue: batches, bisection, work that is sent back, and staged groups.

use serde_json::{Value, json};

use crate::support::*;

/// How often the plan's own check ran, that of the base included.
fn check_runs(project: &Project, plan: &Value) -> usize {
    let log = project.brant(&["logs", text(&plan["id"]), "--json"]).json(0);
    log["events"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["event"] == "check_started" && event["id"] == plan["id"])
        .count()
}

/// All `tasks` start from the base, and give their last reply at the same moment.
fn together(project: Project, tasks: usize, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Project {
    let gates = [Gate::default(), Gate::default()];
    project.env("BRANT_ENGINE__CACHE_AWARE", false).script(move |request| {
        gates.get(request.turn()).inspect(|gate| gate.meet(tasks));
        script(request)
    })
}

fn thirty_two(check: &str) -> (Project, Ran) {
    let project = together(Project::new(&[]), 32, |request| steps(request, &[write(request.task(), "x")]));
    let tasks: String = (0..32).map(|task| format!("[[task]]\nname = 't{task}'\nprompt = 'f{task}'\n")).collect();
    let ran = project.plan(format!("check = '{check}'\n{tasks}"));
    (project, ran)
}

#[test]
fn thirty_two_green_tasks_need_at_most_eight_checks() {
    let (project, ran) = thirty_two("true");
    let outcome = ran.json(0);
    assert!(project.files_at(&outcome["branch"]).len() == 32 && check_runs(&project, &outcome) <= 8);
}

#[test]
fn one_bad_task_among_them_stops_no_other_and_the_branch_is_always_green() {
    let (project, ran) = thirty_two("! test -e f13");
    let outcome = ran.json(1);
    assert_eq!(
        statuses(&outcome).iter().filter(|status| !status.ends_with("=completed")).collect::<Vec<_>>(),
        ["t13=check_failed"]
    );
    assert!(project.files_at(&outcome["branch"]).len() == 31 && check_runs(&project, &outcome) < 24);
    let tips = project.git(&["reflog", "--format=%H", text(&outcome["branch"])]);
    assert!(tips.lines().all(|tip| !project.files_at(&json!(tip)).contains_key("f13")) && !tips.is_empty());
}

/// Sixteen tasks write their files at once, and the odd ones write `wrong` until they are told of it.
fn half_wrong(check: &str) -> (Project, Value) {
    let project = together(Project::new(&[]), 16, |request| {
        let is_odd = request.task().ends_with(['1', '3', '5', '7', '9']);
        let content = if is_odd && request.turn() == 0 { "wrong\n" } else { "right\n" };
        if request.turn() % 2 == 0 { write(&format!("{}.txt", request.task()), content) } else { say("Done.") }
    });
    let tasks: String = (0..16).map(|task| format!("[[task]]\nname = 't{task}'\nprompt = 'f{task}'\n")).collect();
    let outcome = project.plan(format!("check = '{check}'\n{tasks}")).json(0);
    assert!(project.files_at(&outcome["branch"]).values().eq(["right"; 16]));
    let turns = outcome["tasks"].as_array().unwrap().iter().map(|task| task["usage"]["turns"].as_u64().unwrap());
    assert!(turns.eq([2, 4].repeat(8)), "only the wrong ones go back, and once");
    (project, outcome)
}

#[test]
fn the_files_that_a_failure_names_spare_the_search() {
    let (project, outcome) = half_wrong("! grep -Hn wrong /dev/null $(git ls-files)");
    assert!(check_runs(&project, &outcome) < 24);
}

#[test]
fn a_silent_check_still_finds_each_culprit() {
    half_wrong("! git grep -q wrong");
}

#[test]
fn a_culprit_goes_back_while_the_round_goes_on() {
    let project = together(Project::new(&[]), 2, |request| match (request.task(), request.turn()) {
        ("a", 0) => write("a.txt", "wrong\n"),
        ("a", 2) => bash("echo right > a.txt; touch $NEWS/heard"),
        ("b", 0) => write("b.txt", "right\n"),
        _ => say("Done."),
    });
    let project = with_news(project);
    // Together they fail at once, and `b` alone passes only once the worker of `a` has heard.
    let wait = "until test -e $NEWS/heard; do sleep 0.05; done";
    let check = format!("! git grep -n wrong && if test -e b.txt; then {wait}; fi");
    project.env("BRANT_PROJECT__CHECK_TIMEOUT_SECS", 60).plan(format!("check = '{check}'\n{TWO}")).json(0);
}

/// A folder that every command may write, as `$NEWS`.
fn with_news(project: Project) -> Project {
    let news = project.top.join("news");
    std::fs::create_dir(&news).unwrap();
    project.env("NEWS", news.display()).env("BRANT_SANDBOX__ENV", "['NEWS']").env("BRANT_SANDBOX__WRITE", json!([news]))
}

#[test]
fn a_task_that_is_named_by_mistake_survives_one_flaky_run() {
    let project =
        together(Project::new(&[]), 2, |request| steps(request, &[write(&format!("{}.txt", request.task()), "x")]));
    let check =
        "if test -e a.txt; then echo b.txt:1:1: error: no; false; elif test -e b.txt; then ! mkdir $NEWS/flaked; fi";
    let outcome = with_news(project).env("BRANT_BUDGET__RETURNS", 0).plan(format!("check = '{check}'\n{TWO}")).json(1);
    assert_eq!(statuses(&outcome), ["a=check_failed", "b=completed"]);
}

#[test]
fn a_check_that_breaks_for_an_outside_reason_blames_nobody() {
    let project = together(Project::new(&[]), 2, |request| steps(request, &[bash("touch $NEWS/down; mktemp -p .")]));
    let project = with_news(project);
    let outcome = project.plan(format!("check = '! test -e $NEWS/down'\n{TWO}")).json(1);
    assert_eq!(outcome["error"]["code"], "base_check_failed");
    std::fs::remove_file(project.top.join("news/down")).unwrap();
    project.brant(&["resume", text(&outcome["id"]), "--json"]).json(0);
    assert_eq!(project.engine.requests().len(), 4);
}

const TWO: &str = "task = [{name = 'a', prompt = 'a'}, {name = 'b', prompt = 'b'}]";

#[test]
fn a_conflict_goes_back_to_the_worker_and_markers_never_land() {
    for resolves in [true, false] {
        let project = together(Project::new(&[("f", "old\n")]), 2, move |request| match request.turn() {
            0 => write("f", &format!("{}\n", request.task())),
            _ if resolves && request.last().contains("with conflicts in: f.") => {
                bash("grep -x '[ab]' f | sort > g; mv g f")
            }
            _ => say("Done."),
        });
        let outcome = project.plan(TWO).json(i32::from(!resolves));
        let landed = &project.files_at(&outcome["branch"])["f"];
        assert!(
            if resolves {
                landed == "a\nb"
            } else {
                landed.len() == 1 && statuses(&outcome).concat().contains("=conflict")
            },
            "{landed}"
        );
    }
}

#[test]
fn a_check_that_fails_only_after_merging_goes_back_with_its_digest() {
    let project = together(Project::new(&[]), 2, |request| match request.turn() {
        0 => write(request.task(), "x"),
        _ if request.last().contains("\nboth need glue\n") => bash("test -e a -a -e b && touch glue"),
        _ => say("Done."),
    });
    let outcome =
        project.plan(format!("check = 'echo both need glue; ! test -e a -a -e b || test -e glue'\n{TWO}")).json(0);
    assert_eq!(project.files_at(&outcome["branch"]).len(), 3);
}

#[test]
fn commands_that_conflict_run_again_on_the_new_base_and_binary_files_do_not_merge() {
    let project = Project::new(&[("f", "")]);
    let outcome = project.plan("task = [{name = 'a', run = 'echo a >> f'}, {name = 'b', run = 'echo b >> f'}]").json(0);
    assert!(["a\nb", "b\na"].contains(&&*project.files_at(&outcome["branch"])["f"]));
    let project =
        together(project, 2, |request| steps(request, &[bash(&format!("printf '\\0{}' > f", request.task()))]));
    assert!(statuses(&project.plan(TWO).json(1)).concat().contains("=conflict"));
}

#[test]
fn an_outside_merge_driver_is_used() {
    let project = together(Project::new(&[("f", "old\n")]), 2, |request| {
        steps(request, &[write("f", &format!("{}\n", request.task()))])
    });
    let project = project.env("BRANT_LANDING__MERGE_DRIVER", "sort -o %A %A %B");
    assert_eq!(project.files_at(&project.plan(TWO).json(0)["branch"])["f"], "a\nb");
}

#[test]
fn a_staged_group_lands_as_one_or_not_at_all() {
    let plan = |second: &str| {
        format!(
            "check = 'cmp api a && cmp api b'
            task = [
                {{name = 'api', run = 'echo 2 > api', staged = true}},
                {{name = 'a', run = 'cp api a', after = ['api']}},
                {{name = 'b', run = '{second}', after = ['api']}},
                {{name = 'last', run = 'cat a b > both', after = ['a']}},
            ]"
        )
    };
    let project = Project::new(&[("api", "1\n"), ("a", "1\n"), ("b", "1\n")]);
    assert_eq!(project.files_at(&project.plan(plan("cp api b")).json(0)["branch"])["both"], "2\n2");
    let failed = project.plan(plan("false")).json(1);
    assert_eq!(
        (statuses(&failed).join(" "), &failed["branch"]),
        ("api=skipped a=skipped b=command_failed last=skipped".into(), &json!(null))
    );
    assert_eq!(project.plan(plan("touch other")).json(1)["branch"], json!(null));
}

#[test]
fn a_flaky_check_blames_nobody_and_removed_tests_are_warned_of() {
    let project = Project::new(&[("t.py", "def test_a():\n    pass\n")]).env("BRANT_SANDBOX__WRITE", "['~/runs']");
    project.write("../home/runs/log", "");
    let outcome = project
        .plan("check = 'echo >> ~/runs/log; test $(wc -l < ~/runs/log) != 2'\ntask = [{name = 'a', run = 'rm t.py'}]")
        .json(0);
    assert!(text(&outcome["warnings"][0]).contains("is flaky"));
    assert_eq!(outcome["tasks"][0]["warnings"], json!(["the work removes 1 test in t.py"]));
}

#[test]
fn a_run_of_identical_failures_stops_the_plan() {
    let project = Project::new(&[]).env("BRANT_BUDGET__WORKERS", 1);
    let outcome = project
        .plan((0..20).map(|task| format!("[[task]]\nname = 't{task}'\nprompt = 'p'\n")).collect::<String>())
        .json(1);
    assert_eq!(
        (
            project.engine.requests().len(),
            statuses(&outcome).iter().filter(|status| status.ends_with("skipped")).count()
        ),
        (5, 15)
    );
}

#[test]
fn a_branch_that_the_user_checks_out_is_not_moved() {
    let project = Project::new(&[]);
    let mut checkout = project.command("git");
    checkout.args(["checkout", "--quiet", "work"]);
    let checkout = std::sync::Mutex::new(checkout);
    let project = project.script(move |request| {
        assert!(checkout.lock().unwrap().status().unwrap().success());
        steps(request, &[write("b", "b")])
    });
    let outcome = project
        .plan("branch = 'work'\ntask = [{name = 'a', run = 'touch a'}, {name = 'b', prompt = 'b', after = ['a']}]")
        .json(0);
    assert_eq!([project.files_at(&json!("work")).len(), project.files_at(&outcome["branch"]).len()], [1, 2]);
}

#[test]
fn a_draft_is_a_valid_plan_even_if_the_first_try_was_not() {
    let plan = "[[task]]\nname = 'a'\nprompt = 'p'\nscope = ['src']\n";
    let project = Project::new(&[("src/a", "")]).replies([
        write("x", "x"),
        say(&format!("```toml\n{plan}after = ['b']\n```")),
        say(&format!("Here:\n```toml\n{plan}```\nEnjoy.")),
    ]);
    assert_eq!(project.brant(&["draft", "Tidy up"]).stdout, plan);
    assert!(
        project.engine.results()[0].contains("read-only")
            && project.engine.requests()[2].last().contains("no task has that name")
    );
}

#[test]
fn many_tasks_that_conflict_in_one_file_all_land() {
    let project = Project::new(&[("f", "")]);
    let outcome = project
        .plan((0..8).map(|task| format!("[[task]]\nname = 't{task}'\nrun = 'echo {task} >> f'\n")).collect::<String>())
        .json(0);
    assert_eq!(project.files_at(&outcome["branch"])["f"].lines().count(), 8);
}

#[test]
fn staged_work_that_conflicts_is_done_again_before_its_dependants_start() {
    let project = Project::new(&[("f", "")]);
    let plan = "task = [
        {name = 'a', run = 'echo a >> f', staged = true},
        {name = 'b', run = 'echo b >> f', staged = true},
        {name = 'c', run = 'sort f > g', after = ['a', 'b']},
    ]";
    let outcome = project.plan(plan).json(0);
    assert_eq!(project.files_at(&outcome["branch"])["g"], "a\nb");
}

#[test]
fn a_task_that_is_cancelled_during_its_landing_check_does_not_land() {
    let project = Project::new(&[]).env("BRANT_SANDBOX__WRITE", "['~/gate']");
    project.write("../home/gate/unused", "");
    let check = "! test -e a || { touch ~/gate/begun; until test -e ~/gate/open; do sleep 0.02; done; }";
    let child = project.spawn_plan(format!("check = '{check}'\ntask = [{{name = 'a', run = 'touch a'}}]"), &[]);
    eventually("the check runs", || project.top.join("home/gate/begun").exists());
    project.brant(&["cancel", text(&project.brant(&["list", "--json"]).json(0)["tasks"][0]["id"]), "--json"]).json(0);
    project.write("../home/gate/open", "");
    let outcome = Ran::of(child).json(1);
    assert_eq!((statuses(&outcome), &outcome["branch"]), (vec!["a=cancelled".into()], &json!(null)));
}
