use serde_json::json;

use super::{codes, mend_what_was_said, openings, project};
use crate::support::*;

const SWEEP: &str = "[[task]]\nname = 'mend'\nfor_each = {command = 'sh lint.sh'}\nprompt = 'Mend {item}'\n";

fn fix(project: &Project, arguments: &[&str]) -> Ran {
    project.brant(&[&["fix", "--json"], arguments].concat())
}

#[test]
fn each_file_with_findings_gets_a_worker_who_sees_them_and_one_run_judges_all() {
    let project = project(&[("src/a", "one\nold\n"), ("src/b", "old\n"), ("src/c", "old\n"), ("src/clean", "new\n")]);
    let project = project.script(mend_what_was_said);
    let outcome = fix(&project, &["sh lint.sh", "--check", "true"]).json(0);
    assert_eq!(
        statuses(&outcome),
        ["fix", "fix:src/a", "fix:src/b", "fix:src/c"].map(|name| format!("{name}=completed"))
    );
    assert_eq!((&outcome["goal"]["passed"], codes(&outcome)), (&json!(true), vec![]));
    let first = openings(&project).into_iter().find(|request| request.task().contains("src/a")).unwrap();
    assert!(
        first
            .last()
            .contains("\n\nsrc/a:2: error: old is gone\n\nThe code in src/a, with line numbers:\n1|one\n2|old\n"),
        "{}",
        first.last()
    );
    assert!(first.last().contains("Change only: src/a\n"));
    assert_eq!(project.read("../home/counts/lint").len(), 3, "before, after, and as the goal");
}

#[test]
fn a_worker_that_leaves_a_finding_gets_it_back_and_a_stubborn_file_is_all_that_is_left() {
    let project =
        project(&[("src/slips", "old\nold\n"), ("src/stubborn", "old\n"), ("src/fine", "old\n")]).script(|request| {
            match (request.task(), request.turn()) {
                ("Mend src/slips", 0) => bash("sed -i 1s/old/new/ src/slips"),
                ("Mend src/stubborn", _) if !request.contents("user").concat().contains("relent") => say("Done."),
                _ => mend_what_was_said(request),
            }
        });
    let outcome = project.plan(format!("goal = 'sh lint.sh'\n{SWEEP}")).json(1);
    assert_eq!(
        statuses(&outcome),
        [
            "mend=findings_left",
            "mend:src/fine=completed",
            "mend:src/slips=completed",
            "mend:src/stubborn=findings_left"
        ]
    );
    assert_eq!(
        outcome["error"]["message"],
        "`sh lint.sh` still has 1 finding in 1 file, and the tasks for them did not complete\n  src/stubborn:1: error: old is gone"
    );
    assert_eq!(
        [&outcome["goal"]["passed"], &project.files_at(&outcome["branch"])["src/slips"].clone().into()],
        [&json!(false), &json!("new\nnew")]
    );

    project.write(
        "../plan.toml",
        format!(
            "goal = 'sh lint.sh'\n{}",
            SWEEP
                .replace("Mend {item}", "Mend {item}\\nrelent")
                .replace("'Mend", "\"Mend")
                .replace("relent'", "relent\"")
        ),
    );
    let before = openings(&project).len();
    let resumed = project.brant(&["resume", text(&outcome["id"]), "../plan.toml", "--json"]).json(0);
    assert_eq!((&resumed["goal"]["passed"], openings(&project).len()), (&json!(true), before + 1));
}

/// Like a compiler, it stops at the first folder that has errors.
const CHAIN: &str = r#"for folder in src/1 src/2 src/3; do
    grep -rn old $folder | sed -E 's/^([^:]+:[0-9]+):.*/\1: error: old is gone/' | grep . && exit 1
done; true"#;

fn chain(core: &str) -> Project {
    let build = format!("grep -q old core && exit 0\n{CHAIN}");
    let users = ["src/1/a", "src/1/b", "src/2/c", "src/3/d"].map(|path| (path, "old\n"));
    project(&[&users[..], &[("core", core), ("build.sh", &build)]].concat())
}

const RED_MIDWAY: &str = "check = 'sh build.sh'
    [[task]]
    name = 'core'
    run = 'echo new > core'
    staged = true
    [[task]]
    name = 'users'
    for_each = {command = 'sh build.sh'}
    prompt = \"Mend {item}:\\n{findings}\"
    after = ['core']
";

#[test]
fn rounds_build_on_each_other_while_the_tree_is_red_and_land_together() {
    let project = chain("old\n").script(mend_what_was_said);
    let outcome = project
        .plan(format!("{RED_MIDWAY}[[task]]\nname = 'last'\nrun = 'cat src/*/* > all'\nafter = ['users']"))
        .json(0);
    let names = [
        "core",
        "users",
        "last",
        "users:src/1/a",
        "users:src/1/b",
        "users:src/2/c (round 2)",
        "users:src/3/d (round 3)",
    ];
    assert_eq!(statuses(&outcome), names.map(|name| format!("{name}=completed")));
    assert_eq!(project.files_at(&outcome["branch"])["all"], "new\nnew\nnew\nnew");
    assert!(
        openings(&project).iter().all(|request| request.last().contains("broken on purpose")
            && request.last().contains("checked with: sh build.sh"))
    );
    assert_eq!(project.git(&["reflog", text(&outcome["branch"])]).lines().count(), 2, "the group, and the last task");
}

#[test]
fn fix_mends_a_checkout_that_the_user_has_just_made_red() {
    let project = chain("old\n").script(mend_what_was_said);
    project.write("core", "new\n");
    fix(&project, &["sh build.sh", "--check", "sh build.sh", "--apply"]).json(0);
    assert_eq!([project.read("src/1/a"), project.read("src/3/d")], ["new\n"; 2]);
}

#[test]
fn a_sweep_that_runs_out_of_rounds_says_what_is_left_and_goes_on_when_resumed() {
    let project = chain("old\n").script(mend_what_was_said);
    let outcome = project.plan(format!("{RED_MIDWAY}rounds = 2")).json(1);
    assert_eq!([&outcome["error"]["code"], &outcome["branch"]], [&json!("findings_left"), &json!(null)]);
    assert!(
        text(&outcome["error"]["message"]).ends_with("has used its 2 rounds\n  src/3/d:1: error: old is gone"),
        "{outcome:#}"
    );
    project.brant(&["resume", text(&outcome["id"]), "--json"]).json(0);
    assert_eq!(
        project.engine.requests().iter().filter(|request| !request.is_warm_up()).count(),
        8,
        "nothing is paid for twice"
    );
}

#[test]
fn one_stubborn_file_keeps_its_groups_work_ready_for_a_retry() {
    let relents = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let has_relented = relents.clone();
    let project = chain("old\n").script(move |request| match request.task() {
        "Mend src/1/b:" if !has_relented.load(std::sync::atomic::Ordering::SeqCst) => say("Done."),
        _ => mend_what_was_said(request),
    });
    let outcome = project.plan(RED_MIDWAY).json(1);
    assert!(
        text(&outcome["error"]["message"]).starts_with("4 of 4 tasks did not complete: users:src/1/b,"),
        "{outcome:#}"
    );
    relents.store(true, std::sync::atomic::Ordering::SeqCst);
    project.brant(&["resume", text(&outcome["id"]), "--json"]).json(0);
    assert_eq!(project.engine.requests().iter().filter(|request| request.task() == "Mend src/1/a:").count(), 2);
}

/// `CRASH_SEEDS=0..200` runs more.
#[test]
fn rounds_survive_a_kill() {
    let range = std::env::var("CRASH_SEEDS").unwrap_or_else(|_| "0..6".into());
    let (from, to) = range.split_once("..").unwrap();
    for seed in from.parse().unwrap()..to.parse().unwrap() {
        let mut rng = fastrand::Rng::with_seed(seed);
        let project = chain(if seed % 2 == 0 { "old\n" } else { "new\n" }).script(|request| {
            match request.contents("tool").last() {
                Some(result) if result.starts_with("This call was") => {
                    bash(&format!("sed -i s/old/new/ {}", &request.task()[5..12]))
                }
                _ => mend_what_was_said(request),
            }
        });
        let plan = if seed % 2 == 0 { RED_MIDWAY.to_owned() } else { SWEEP.replace("lint.sh", "build.sh") };
        let mut child = project.spawn_plan(plan, &[]);
        for _ in 0..2 {
            let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stderr.take().unwrap()));
            lines.by_ref().take(rng.usize(1..25)).for_each(drop);
            drop((child.kill(), child.wait()));
            eventually("the lock is free", || !project.brant(&["list", "--json"]).stdout.contains("\"running\""));
            let listing = project.brant(&["list", "--json"]).json(0);
            child = project.spawn(&["resume", text(&listing["plans"][0]["id"]), "--json"]);
        }
        let outcome = Ran::of(child).json(0);
        assert_eq!(
            project.git(&["grep", "-c", "new", text(&outcome["branch"]), "--", "src"]).lines().count(),
            4,
            "seed {seed}"
        );
        assert_eq!(statuses(&outcome).iter().filter(|status| status.contains(":src/")).count(), 4, "seed {seed}");
    }
}

#[test]
fn a_new_prompt_for_a_groups_sweep_keeps_the_work_that_was_done() {
    let project = chain("old\n").script(|request| match request.task() {
        "Mend src/1/b:" => say("Done."),
        _ => mend_what_was_said(request),
    });
    let outcome = project.plan(RED_MIDWAY).json(1);
    project.write("../plan.toml", RED_MIDWAY.replace("Mend", "Do mend"));
    project.brant(&["resume", text(&outcome["id"]), "../plan.toml", "--json"]).json(0);
    assert_eq!(openings(&project).iter().filter(|request| request.task().contains("src/1/a")).count(), 1);
}

#[test]
fn a_worker_sees_the_users_own_change_and_may_not_undo_it() {
    let project = chain("old\n").replies([write("core", "old\n")]);
    project.write("core", "new\n");
    let outcome = fix(&project, &["sh build.sh", "--scope", "**"]).json(1);
    assert_eq!(outcome["tasks"][1]["error"]["message"], "the work undoes the user's own change to core");
    assert!(openings(&project)[0].last().contains("\n-old\n+new\n"));
}

#[test]
fn a_failed_test_may_be_mended_in_any_file() {
    let test = "grep -q new src/a || { echo 'FAILED test_a.py::test_a - assert False'; false; }";
    let project = project(&[("src/a", "old\n"), ("test_a.py", "\n")]).replies([write("src/a", "new\n")]);
    assert_eq!(statuses(&fix(&project, &[test]).json(0)), ["fix=completed", "fix:test_a.py=completed"]);
}

#[test]
fn a_line_that_only_speaks_of_failing_keeps_its_worker_to_its_file() {
    let project = project(&[("src/a", "old test failed: why\n")]).script(mend_what_was_said);
    fix(&project, &["! grep -Hn old src/a"]).json(0);
    assert!(openings(&project)[0].last().contains("Change only: src/a\n"));
}

#[test]
fn a_tool_that_shows_a_few_errors_at_a_time_uses_up_no_returns() {
    let project = project(&[("src/a", &"old\n".repeat(6))]).script(mend_what_was_said);
    assert_eq!(statuses(&fix(&project, &["! sh lint.sh | head -1 | grep ."]).json(0)).len(), 2);
}

#[test]
fn a_sweep_that_finds_nothing_or_is_undone_later_says_so() {
    let project = project(&[("src/a", "old\n")]).script(mend_what_was_said);
    let idle = project.plan(SWEEP.replace("sh lint.sh", "lnit | cat")).json(0);
    assert!(idle["warnings"].to_string().contains("lnit: command not found"), "{idle:#}");
    let undone = format!("{SWEEP}[[task]]\nname = 'later'\nrun = 'echo old > src/b'\nafter = ['mend']");
    assert!(codes(&project.plan(undone).json(0)).contains(&"findings_returned"));
}

#[test]
fn a_crowded_file_is_split_among_workers() {
    let project = project(&[("src/a", &"old\n\n\n".repeat(100))]).script(mend_what_was_said);
    let outcome = project.plan(SWEEP).json(0);
    assert_eq!(statuses(&outcome)[1..], [1, 2, 3].map(|part| format!("mend:src/a (part {part})=completed")));
    assert_eq!(project.files_at(&outcome["branch"])["src/a"].matches("new").count(), 100);
}

#[test]
fn findings_come_from_a_pattern_or_a_search_and_go_by_file_or_folder() {
    let files = [("src/x/a.py", "old(1)\n"), ("src/x/b.py", "old(2)\n"), ("src/y/c.py", "# old(3)\n")];
    let project = project(&files).script(mend_what_was_said);
    for (source, items) in [
        ("pattern = 'old($A)', lang = 'python'", &["src/x/a.py", "src/x/b.py"][..]),
        ("command = 'grep -rn old src', group = 'dir'", &["src/x", "src/y"]),
        ("command = 'grep -rn old src', group = 's*'", &["src"]),
    ] {
        let outcome = project.plan(SWEEP.replace("command = 'sh lint.sh'", source)).json(0);
        assert_eq!(
            statuses(&outcome)[1..],
            items.iter().map(|item| format!("mend:{item}=completed")).collect::<Vec<_>>()
        );
    }
    let codemod = project
        .plan("[[task]]\nname = 'sed'\nfor_each = {command = 'grep -rl old src'}\nrun = 'sed -i s/old/new/ {item}'")
        .json(0);
    assert_eq!(statuses(&codemod).len(), 4);
}

#[test]
fn a_command_that_names_no_file_or_too_many_costs_no_model_call() {
    let project = project(&[("src/a", "old\n")]).script(mend_what_was_said);
    let error = &fix(&project, &["echo no such option; exit 2"]).json(1)["error"];
    assert_eq!(
        error["message"],
        "`echo no such option; exit 2` failed, and named no file of the repository:\nno such option\n[exit code 2]"
    );
    assert_eq!(fix(&project, &["seq -f 'src/a:%.0f: error: x' 100001; false"]).json(1)["error"]["code"], "too_large");
    assert_eq!(codes(&fix(&project, &["echo src/a:1: warning: x"]).json(0)), ["goal_met_already"]);
    let misspelt = project.plan(format!("{SWEEP}check = 'pytset {{item}}'")).json(1);
    assert_eq!(misspelt["error"]["message"], "the check of `mend`, `pytset .`, can't run: pytset: command not found");
    assert_eq!(fix(&project, &["sh lint.sh", "--check", "pytset"]).json(1)["error"]["code"], "invalid_plan");
    assert_eq!(openings(&project).len(), 0);
}

#[test]
fn the_goal_decides_whether_a_plan_completed() {
    let project = project(&[("src/a", "old\n")]);
    let plan = |goal: &str, run: &str| project.plan(format!("goal = '{goal}'\ntask = [{{name = 'a', run = '{run}'}}]"));
    let missed = plan("sh lint.sh", "touch other").json(1);
    assert_eq!([&missed["error"]["code"], &missed["goal"]["passed"]], [&json!("goal_not_met"), &json!(false)]);
    assert_eq!(codes(&plan("sh lint.sh", "echo new > src/a").json(0)), [""; 0]);
    assert_eq!(codes(&plan("true", "touch other").json(0)), ["goal_met_already"]);
}

#[test]
fn pilots_go_first_and_their_diffs_are_shown_to_the_rest() {
    let files = ["src/a", "src/b", "src/c", "src/d"].map(|path| (path, "old\n"));
    for source in ["{command = 'sh lint.sh'}", "'src/*'"] {
        let plan = SWEEP.replace("{command = 'sh lint.sh'}", source) + "pilot = 2";
        let project = project(&files).script(|request| steps(request, &[write(&request.task()[5..], "new\n")]));
        project.plan(&plan).json(0);
        let systems: Vec<_> =
            openings(&project).iter().map(|request| request.contents("system")[0].to_owned()).collect();
        assert_eq!(
            systems.iter().map(|system| system.matches("\n-old\n+new").count()).collect::<Vec<_>>(),
            [0, 0, 2, 2]
        );
        assert_eq!(systems[2], systems[3]);

        let project = project.replies([call("give_up", json!({"reason": "It can't be done."}))]);
        let outcome = project.plan(&plan).json(1);
        assert!(
            statuses(&outcome).ends_with(&["mend:src/c=skipped".into(), "mend:src/d=skipped".into()]),
            "{outcome:#}"
        );
        assert_eq!(openings(&project).len(), 2);
    }
}
