//! Work outlives `gc`, git's own clearing up and a move, and reaches the user's files whole.

use super::*;

/// A task that has written `first`, and writes `second` once the gate opens.
fn halfway(project: Project) -> (Project, std::process::Child, Gate) {
    let (asked, gate) = (Gate::default(), Gate::default());
    let (arrived, go_on) = (asked.clone(), gate.clone());
    let project = project.script(move |request| {
        if request.turn() == 1 {
            arrived.arrive();
            go_on.wait_for(1);
        }
        steps(request, &[write("first", ""), write("second", "")])
    });
    let child = project.spawn(&["run", "Work", "--session", "s", "--json"]);
    asked.wait_for(1);
    (project, child, gate)
}

#[test]
fn a_snapshot_is_on_a_ref_before_any_work_is() {
    let project = with_gate(&[]);
    project.write("dirty", "");
    let child = project
        .spawn_plan(format!("task = [{{name = 'a', run = 'touch ~/gate/begun; {}; touch a'}}]", after("go")), &[]);
    eventually("it runs", || project.top.join("home/gate/begun").exists());
    project.git(&["gc", "--quiet", "--prune=now"]);
    project.write("../home/gate/go", "");
    assert_eq!(project.files_at(&Ran::of(child).json(0)["branch"]), files(&[("a", ""), ("dirty", "")]));
}

#[test]
fn a_renamed_repository_keeps_its_work_and_sessions_and_gc_keeps_what_was_never_saved() {
    let (mut project, child, gate) = halfway(Project::new(&[]));
    let old = std::mem::replace(&mut project.repo, project.top.join("moved"));
    std::fs::rename(&old, &project.repo).unwrap();
    gate.arrive();
    let failed = Ran::of(child).json(1);
    assert_eq!(codes(&failed), ["unsaved_changes"]);
    assert_eq!(project.brant(&["gc", "--older-than", "0", "--json"]).json(0)["kept"], json!([failed["id"]]));
    assert_eq!(
        project.files_at(&act(&project, "resume", &failed).json(0)["branch"]),
        files(&[("first", ""), ("second", "")])
    );

    // Another repository at the old path has none of it.
    project.git(&["init", "--quiet", old.to_str().unwrap()]);
    assert_eq!(project.brant(&["-C", old.to_str().unwrap(), "list", "--json"]).json(0)["tasks"], json!([]));
    project.run(&["More", "--session", "s"]).json(0);
    assert_eq!(project.engine.requests().last().unwrap().task(), "Work");
}

#[test]
fn gc_clears_the_locks_that_a_killed_process_left() {
    let (project, mut child, _gate) = halfway(Project::new(&[]));
    drop((child.kill(), child.wait()));
    let locks = || std::fs::read_dir(project.top.join("state/locks")).unwrap().count();
    assert!(locks() > 0);
    project.brant(&["gc", "--json"]).json(0);
    assert_eq!(locks(), 0);
}

#[test]
fn applied_follows_the_branch_and_the_users_files() {
    let project = Project::new(&[("f", "0\n")]);
    let plan = |second: &str| {
        format!("task = [{{name = 'a', run = 'echo 1 > f'}}, {{name = 'b', run = '{second}', after = ['a']}}]")
    };
    let failed = project.plan(plan("false")).json(1);
    project.brant(&["land", text(&failed["id"]), "--force", "--json"]).json(0);
    let applied = |plan: Value| json!([plan["applied"], plan["tasks"][0]["applied"], plan["tasks"][1]["applied"]]);
    assert_eq!(applied(resume_with(&project, &failed, &plan("echo 2 > f")).json(0)), json!([false, true, false]));
    act(&project, "land", &failed).json(0);
    assert_eq!(
        (project.read("f"), applied(act(&project, "show", &failed).json(0))),
        ("2\n".into(), json!([true, true, true]))
    );
    project.git(&["checkout", "."]);
    assert_eq!(applied(act(&project, "show", &failed).json(0)), json!([false, false, false]));
}

#[test]
fn landing_one_task_of_a_plan_brings_what_it_needs_and_nothing_else() {
    let project = Project::new(&[]);
    let plan = "task = [
        {name = 'api', run = 'touch api', staged = true},
        {name = 'user', run = 'touch user', after = ['api']},
        {name = 'other_user', run = 'touch other_user', after = ['api']},
        {name = 'last', run = 'touch last', after = ['user']},
        {name = 'apart', run = 'touch apart'},
    ]";
    let outcome = project.plan(plan).json(0);
    assert_eq!(
        act(&project, "land", &outcome["tasks"][3]).json(0)["files_changed"],
        json!(["api", "last", "other_user", "user"])
    );

    let edited = plan.replace("'touch apart'}", "'touch apart', after = ['new']}, {name = 'new', run = 'false'}");
    resume_with(&project, &outcome, &edited).json(1);
    let refusal = act(&project, "land", &outcome["tasks"][4]).json(1);
    assert!(text(&refusal["error"]["message"]).ends_with("have not completed: new"), "{refusal}");
}
