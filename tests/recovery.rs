//! Crashes, `resume`, and acting on work from another process.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::*;

fn only_job(project: &Project) -> Option<String> {
    let listing = project.brant(&["list", "--json"]).json(0);
    listing["plans"].get(0).or(listing["tasks"].get(0)).map(|work| text(&work["id"]).to_owned())
}

fn act(project: &Project, command: &str, work: &Value) -> Ran {
    project.brant(&[command, text(&work["id"]), "--json"])
}

const CRASH_PLAN: &str = "check = 'cmp api user && touch litter'
    task = [
        {name = 'rename', rewrite = {pattern = 'old($A)', to = 'new($A)'}},
        {name = 'a', prompt = 'a', check = 'test -e a2'},
        {name = 'b', prompt = 'b', after = ['rename']},
        {name = 'api', run = 'echo 2 >> api', staged = true},
        {name = 'user', run = 'cp api user', after = ['api']},
        {name = 'sum', run = 'cat a? b? m.py >> sum', after = ['a', 'b', 'user']},
    ]";

/// It makes its two files, and looks before it repeats a command whose end is unknown.
fn careful_worker(request: &Request) -> Reply {
    let (task, results) = (request.task(), request.contents("tool"));
    let file = format!("{task}{}", results.iter().filter(|result| **result == "made").count() + 1);
    // News of a move to another worktree may follow the result.
    match results.last().copied().unwrap_or_default() {
        _ if file.ends_with('3') => say("Done."),
        told if told.starts_with("This call was") => {
            bash(&format!("test -s {file} || echo {file} > {file}; echo made"))
        }
        _ => bash(&format!("echo {file} >> {file}; sleep 0.05; echo made")),
    }
}

/// Kills the plan up to three times, each after a random number of its progress lines.
fn survives(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let project = Project::new(&[("m.py", "old(1)\n"), ("api", "1\n"), ("user", "1\n")]).script(careful_worker);
    let mut child = project.spawn_plan(CRASH_PLAN, &[]);
    let mut checkpoints = Vec::new();
    for _ in 0..rng.usize(1..=3) {
        let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stderr.take().unwrap()));
        lines.by_ref().take(rng.usize(1..45)).for_each(drop);
        std::thread::sleep(std::time::Duration::from_micros(rng.u64(..15_000)));
        drop((child.kill(), child.wait()));
        let id = only_job(&project).unwrap();
        eventually("the lock is free", || {
            !["queued", "running"].contains(&text(&project.brant(&["show", &id, "--json"]).json(0)["status"]))
        });
        let shown = project.brant(&["show", &id, "--json"]).json(0);
        assert!(["interrupted", "completed"].contains(&text(&shown["status"])), "seed {seed}: {shown:#}");
        let turns: HashMap<_, _> = shown["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|task| (text(&task["name"]).to_owned(), task["usage"]["turns"].as_u64().unwrap()))
            .collect();
        checkpoints.push((project.engine.requests().len(), turns));
        child = project.spawn(&["resume", &id, "--json"]);
    }
    let outcome = Ran::of(child).json(0);
    let made = ["a1", "a2", "b1", "b2"].map(|name| (name, name));
    let rest = [("m.py", "new(1)"), ("api", "1\n2"), ("user", "1\n2"), ("sum", "a1\na2\nb1\nb2\nnew(1)")];
    assert_eq!(project.files_at(&outcome["branch"]), files(&[made, rest].concat()), "seed {seed}");
    assert_eq!(
        project.git(&["rev-list", "--count", &format!("main..{}", text(&outcome["branch"]))]),
        "6",
        "seed {seed}"
    );
    for (sent, turns) in checkpoints {
        assert!(
            project.engine.requests()[sent..].iter().all(|request| request.turn() as u64 >= turns[request.task()]),
            "seed {seed} paid twice"
        );
    }
    assert_eq!([project.git(&["fsck", "--no-dangling"]), project.git(&["status", "--short"])], ["", ""]);
    assert_eq!(
        [project.git(&["worktree", "list"]).lines().count(), project.git(&["branch"]).lines().count()],
        [1, 2],
        "seed {seed}"
    );
    eventually("no process is left", || processes_with(project.top.to_str().unwrap()).is_empty());
    project.brant(&["gc", "--json"]).json(0);
    assert_eq!(
        Ran::of(project.command("find").args(["../state/repos", "-name", "tree"]).spawn().unwrap()).stdout,
        "",
        "seed {seed}"
    );
}

/// `CRASH_SEEDS=0..200` runs more.
#[test]
fn a_plan_that_is_killed_anywhere_resumes_to_the_same_tree() {
    let range = std::env::var("CRASH_SEEDS").unwrap_or_else(|_| "0..5".into());
    let (from, to) = range.split_once("..").unwrap();
    (from.parse().unwrap()..to.parse().unwrap()).for_each(survives);
}

#[test]
fn resume_gives_more_turns_and_pays_for_no_call_twice() {
    let project =
        Project::new(&[]).env("BRANT_BUDGET__TURNS", 2).script(|request| match request.body["tool_choice"].as_str() {
            Some("none") => say("Not done."),
            _ => steps(request, &["a", "b", "c"].map(|name| bash(&format!("echo once >> {name}")))),
        });
    let stopped = project.run(&["Work"]).json(1);
    let outcome = act(&project, "resume", &stopped).json(0);
    assert_eq!(
        (project.files_at(&outcome["branch"]), project.engine.requests().len()),
        (files(&[("a", "once"), ("b", "once"), ("c", "once")]), 5)
    );
    assert_eq!((act(&project, "resume", &stopped).json(0), project.engine.requests().len()), (outcome, 5));
}

#[test]
fn resume_takes_an_edited_plan_and_keeps_what_landed() {
    let plan = |middle: &str| {
        format!(
            "task = [{{name = 'a', run = 'echo a >> f'}}, {{name = 'b', run = '{middle}', after = ['a']}}, {{name = 'c', run = 'echo c >> f', after = ['b']}}]"
        )
    };
    let project = Project::new(&[]);
    let failed = project.plan(plan("false")).json(1);
    assert_eq!(statuses(&act(&project, "resume", &failed).json(1)), ["a=completed", "b=command_failed", "c=skipped"]);
    project.write("../edited.toml", plan("echo b >> f").replace("echo a", "echo changed"));
    let outcome = project.brant(&["resume", text(&failed["id"]), "../edited.toml", "--json"]).json(0);
    assert_eq!((&outcome["branch"], &*project.files_at(&outcome["branch"])["f"]), (&failed["branch"], "a\nb\nc"));
}

#[test]
fn another_process_steers_waits_and_cancels() {
    let (asked, steered) = (Gate::default(), Gate::default());
    let (arrived, go_on) = (asked.clone(), steered.clone());
    let project = Project::new(&[]).script(move |request| {
        arrived.arrive();
        go_on.wait_for(1);
        if request.last() == "The user adds: Sleep." { bash("touch a; sleep 1000") } else { say("Done.") }
    });
    let child = project.spawn(&["run", "Work", "--json"]);
    asked.wait_for(1);
    let work = json!({"id": only_job(&project)});
    let waiter = project.spawn(&["wait", text(&work["id"]), "--json"]);
    assert_eq!(act(&project, "resume", &work).json(1)["error"]["code"], "already_running");
    project.brant(&["steer", text(&work["id"]), "Sleep.", "--json"]).json(0);
    steered.arrive();
    eventually("the worker obeys", || {
        project.brant(&["logs", text(&work["id"])]).stdout.contains("Work: bash touch a")
    });
    act(&project, "cancel", &work).json(0);
    assert_eq!([waiter, child].map(|process| Ran::of(process).json(1)["status"].clone()), ["cancelled", "cancelled"]);
    assert_eq!(project.brant(&["steer", text(&work["id"]), "More", "--json"]).json(1)["error"]["code"], "not_running");
}

#[test]
fn a_deleted_worktree_loses_nothing_that_was_saved() {
    let (asked, deleted) = (Gate::default(), Gate::default());
    let (arrived, go_on) = (asked.clone(), deleted.clone());
    let project = Project::new(&[]).script(move |request| {
        if request.turn() == 1 {
            arrived.arrive();
            go_on.wait_for(1);
        }
        steps(request, &[write("a", "a")])
    });
    let child = project.spawn(&["run", "Work", "--json"]);
    asked.wait_for(1);
    eventually("it is saved while the model thinks", || {
        project.brant(&["diff", &only_job(&project).unwrap()]).stdout.contains("+a")
    });
    assert!(project.command("sh").args(["-c", "rm -rf ../state/repos/*/worktrees"]).status().unwrap().success());
    deleted.arrive();
    let failed = Ran::of(child).json(1);
    assert!(
        text(&failed["error"]["message"]).ends_with("was deleted") && failed["files_changed"] == json!(["a"]),
        "{failed:#}"
    );
    assert_eq!(project.files_at(&act(&project, "resume", &failed).json(0)["branch"]), files(&[("a", "a")]));
    assert!(project.engine.requests().last().unwrap().last().starts_with("Your files were lost"));
}

#[test]
fn processes_share_one_home_and_one_repository() {
    let project = Project::new(&[]).script(|request| steps(request, &[write(request.task(), "x")]));
    let children = ["a", "b", "c", "d", "e", "f"].map(|name| project.spawn(&["run", name, "--apply", "--json"]));
    children.into_iter().for_each(|child| drop(Ran::of(child).json(0)));
    assert_eq!(project.git(&["status", "--short"]).lines().count(), 6);
}

#[test]
fn gc_keeps_work_that_has_not_landed_unless_told() {
    let project = Project::new(&[]).replies([write("a", "a")]).env("BRANT_BUDGET__REPAIRS", 0);
    let [landed, failed] =
        [("true", 0), ("false", 1)].map(|(check, code)| project.run(&["Work", "--check", check]).json(code));
    assert_eq!(project.brant(&["gc", "--json"]).json(0), json!({"removed": [], "kept": [], "worktrees": 2}));
    assert_eq!(
        project.brant(&["gc", "--older-than", "0", "--json"]).json(0),
        json!({"removed": [landed["id"]], "kept": [failed["id"]], "worktrees": 0})
    );
    assert!(
        act(&project, "diff", &failed).stdout.contains("+a")
            && !std::path::Path::new(text(&landed["check"]["log"])).exists()
    );
    project.brant(&["gc", "--older-than", "0", "--unlanded", "--json"]).json(0);
    assert_eq!((only_job(&project), project.git(&["for-each-ref", "refs/brant"])), (None, String::new()));
    assert_eq!(project.files_at(&landed["branch"]).len(), 1);
}

#[test]
fn a_newer_or_damaged_journal_is_refused_without_harm() {
    let project = Project::new(&[]);
    project.brant(&["list", "--json"]).json(0);
    let path = project.top.join("state/journal.sqlite");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(&path).unwrap();
    assert_eq!(project.run(&["Work"]).json(2)["error"]["code"], "journal_too_new");
    assert_eq!(std::fs::read(&path).unwrap(), before);
    std::fs::write(&path, "not a database, but long enough to be read as one").unwrap();
    assert_eq!(project.run(&["Work"]).json(1)["error"]["code"], "journal_failed");
}

#[test]
fn a_plan_past_the_limit_is_refused() {
    let project = Project::new(&[]);
    let plan: String = (0..10_001).map(|task| format!("[[task]]\nname = 't{task}'\nrun = 'true'\n")).collect();
    assert_eq!(project.plan(plan).json(2)["error"]["code"], "too_large");
}

#[test]
fn an_edited_plan_binds_work_that_was_done_before_the_edit() {
    let project = Project::new(&[]).replies([write("a", "a")]).env("BRANT_BUDGET__REPAIRS", 0);
    let resume = |failed: &Value, plan: &str| {
        project.write("../edited.toml", plan);
        project.brant(&["resume", text(&failed["id"]), "../edited.toml", "--json"])
    };
    let failed = project.plan("task = [{name = 'a', prompt = 'a', check = 'test -e dep'}]").json(1);
    resume(&failed, "task = [{name = 'dep', run = 'touch dep'}, {name = 'a', prompt = 'a', check = 'test -e dep', after = ['dep']}]").json(0);
    assert_eq!(project.engine.requests().len(), 2);

    let group = |command: &str| {
        format!(
            "task = [{{name = 'a', prompt = 'a', staged = true}}, {{name = 'b', run = '{command}', after = ['a']}}]"
        )
    };
    let failed = project.plan(group("false")).json(1);
    let outcome = resume(&failed, &format!("protect = ['a']\n{}", group("true"))).json(1);
    assert_eq!(statuses(&outcome), ["a=out_of_scope", "b=skipped"]);
}

#[test]
fn the_model_hears_of_the_files_that_a_killed_command_left() {
    let word = format!("linger{}", fastrand::u64(..));
    let command = format!("echo two > a; touch a.tmp; tail -F {word}");
    let project = Project::new(&[("a", "one")]).replies([bash(&command), bash("rm a.tmp"), say("Done.")]);
    let mut child = project.spawn(&["run", "Change a."]);
    eventually("it runs", || !processes_with(&format!("-F\0{word}")).is_empty());
    drop((child.kill(), child.wait()));

    let outcome = project.brant(&["resume", &only_job(&project).unwrap(), "--json"]).json(0);
    let told = project.engine.requests()[1].contents("tool").concat();
    assert!(told.ends_with("These files are new: a.tmp. Delete any that it left by accident."), "{told}");
    assert_eq!(outcome["files_changed"], json!(["a"]));
}
