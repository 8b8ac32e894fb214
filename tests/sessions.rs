//! Follow-ups, and putting work into the user's files.

use serde_json::{Value, json};

use crate::support::*;

/// A worker that runs its task's first line as a command.
fn obedient(files: &[(&str, &str)]) -> Project {
    Project::new(files).script(|request| match request.last().split_once("\n\nThe repository is at") {
        Some((told, _)) => bash(told.lines().last().unwrap()),
        None => say("Done."),
    })
}

fn follow_up(project: &Project, command: &str, flags: &[&str]) -> Ran {
    project.run(&[&[command, "--session", "s"], flags].concat())
}

fn land(project: &Project, outcome: &Value) -> Ran {
    project.brant(&["land", text(&outcome["id"]), "--json"])
}

#[test]
fn a_follow_up_has_the_conversation_and_the_work_so_far() {
    let project = obedient(&[]);
    let first = follow_up(&project, "echo 1 > a", &[]).json(0);
    let second = follow_up(&project, "cp a b", &[]).json(0);
    assert_eq!((&second["base"], project.engine.requests()[2].turn()), (&first["commit"], 2));
    assert_eq!(land(&project, &second).json(0)["files_changed"], json!(["a", "b"]));
}

#[test]
fn a_sessions_tasks_can_be_landed_one_after_another() {
    let project = obedient(&[("a", "old\n")]);
    let outcomes =
        ["echo mid > a; touch b", "echo new > a; rm b"].map(|command| follow_up(&project, command, &[]).json(0));
    outcomes.iter().for_each(|outcome| drop(land(&project, outcome).json(0)));
    assert_eq!((project.read("a"), project.repo.join("b").exists()), ("new\n".into(), false));
}

#[test]
fn once_the_user_has_the_work_a_follow_up_starts_from_their_files_and_is_told() {
    for flags in [&["--apply"][..], &[]] {
        let project = obedient(&[]);
        let first = follow_up(&project, "echo 1 > a", flags).json(0);
        if flags.is_empty() {
            project.git(&["merge", text(&first["branch"])]);
        }
        project.write("later", "2\n");
        follow_up(&project, "cat a later", &[]).json(0);
        assert_eq!(project.engine.results()[1], "1\n2");
        assert!(project.engine.requests()[2].last().contains("before you edit them: later."));
    }
}

#[test]
fn work_that_failed_is_held_to_the_follow_ups_scope() {
    let project = obedient(&[]);
    follow_up(&project, "touch stray", &["--scope", "in"]).json(1);
    let second = follow_up(&project, "touch in", &["--scope", "in", "--apply"]).json(1);
    assert_eq!(
        (&second["files_changed"], project.git(&["status", "--short"])),
        (&json!(["in", "stray"]), String::new())
    );
}

#[test]
fn a_follow_up_to_a_killed_task_has_its_files() {
    let (project, word) = (obedient(&[]), format!("linger{}", fastrand::u64(..)));
    let mut child = project.spawn(&["run", &format!("echo kept > a; tail -F {word}"), "--session", "s"]);
    eventually("it runs", || !processes_with(&format!("-F\0{word}")).is_empty());
    drop((child.kill(), child.wait()));
    assert_eq!(
        project.files_at(&follow_up(&project, "cp a b", &[]).json(0)["branch"]),
        files(&[("a", "kept"), ("b", "kept")])
    );
}

#[test]
fn landing_merges_with_the_users_edits_or_touches_nothing() {
    let project = obedient(&[("a", "1\n2\n3\n4\n5\n"), ("gone", "x")]);
    let outcome = project.run(&["sed -i s/1/one/ a; rm gone; echo new > b; chmod +x b"]).json(0);
    let index = std::fs::read(project.repo.join(".git/index")).unwrap();
    project.write("a", "uno\n2\n3\n4\n5\n");
    let before = crate::edits::snapshot(&project.repo);
    assert_eq!(
        land(&project, &outcome).json(1)["error"]["message"],
        "your files have changed in the same places as the work: a"
    );
    assert_eq!(crate::edits::snapshot(&project.repo), before);

    project.write("a", "1\n2\n3\n4\nfive\n");
    land(&project, &outcome).json(0);
    let after = crate::edits::snapshot(&project.repo);
    assert_eq!((project.read("a"), after["b"].0 & 0o100, after.len()), ("one\n2\n3\n4\nfive\n".into(), 0o100, 2));
    assert_eq!(std::fs::read(project.repo.join(".git/index")).unwrap(), index);
}

#[test]
fn work_that_did_not_complete_lands_only_by_force() {
    let project = obedient(&[]);
    let outcome = project.run(&["echo x > a", "--check", "false"]).json(1);
    assert_eq!(land(&project, &outcome).json(1)["error"]["code"], "not_completed");
    project.brant(&["land", text(&outcome["id"]), "--force", "--json"]).json(0);
    assert_eq!(project.read("a"), "x\n");
}

#[test]
fn work_that_failed_its_check_cannot_land_through_a_follow_up() {
    let project = obedient(&[]).env("BRANT_BUDGET__REPAIRS", 0);
    follow_up(&project, "touch bad", &["--check", "! test -e bad"]).json(1);
    assert_eq!(follow_up(&project, "ls", &["--read-only"]).json(0)["commit"], json!(null));
    assert_eq!(project.engine.results()[1], "bad");
    assert_eq!(follow_up(&project, "true", &["--apply"]).json(1)["status"], "check_failed");
}
