//! The user's own commits, reverts and rebases on a plan's branch.

use super::*;

const PLAN: &str = r#"
check = "! test -e broken"
task = [
    { name = "good", prompt = "«echo good > good»" },
    { name = "bad", prompt = "«echo bad > bad»" },
    { name = "hard", prompt = "«test -e key && echo hard > hard»" },
]"#;

fn night() -> (Project, Value) {
    let project =
        project(&[]).script(|request| if request.last().contains("No file has") { say("No.") } else { obey(request) });
    let plan = project.plan(PLAN).json(1);
    (project, plan)
}

fn commit_of<'a>(plan: &'a Value, name: &str) -> &'a str {
    text(&task(plan, name)["commit"])
}

#[test]
fn a_revert_and_a_rebase_are_built_on_and_the_bad_change_stays_out() {
    let (project, first) = night();
    commit(&project, "upstream", "", "Upstream");
    on_branch(&project, &first, || {
        project.git(&["revert", "--no-edit", commit_of(&first, "bad")]);
        project.git(&["rebase", "--quiet", "main"]);
    });
    let shown = project.brant(&["show", "last"]).stdout;
    assert!(shown.contains("you have changed `brant/") && !shown.contains("git merge"), "{shown}");
    let plan = act(&project, &["resume", "last"], 1);
    assert_eq!(statuses(&plan), ["good=completed", "bad=cancelled", "hard=no_changes"]);
    let plan = act(&project, &["retry", "hard", "--hint", "«echo hard > hard»"], 0);
    assert_eq!(project.files_at(&plan["branch"]), files(&[("good", "good"), ("hard", "hard"), ("upstream", "")]));
    assert_eq!(json!([branches(&project).len(), plan["base"]]), json!([2, project.git(&["rev-parse", "main"])]));

    commit(&project, "more", "", "More upstream");
    assert_eq!(subjects(&project, &act(&project, &["rebase", "last"], 0)), ["Update good", "Update hard"]);
}

#[test]
fn a_dropped_commit_and_a_revert_by_hand_are_rejections_too() {
    for is_dropped in [true, false] {
        let (project, first) = night();
        let bad = commit_of(&first, "bad");
        on_branch(&project, &first, || {
            if is_dropped {
                project.git(&["rebase", "--quiet", "--onto", &format!("{bad}^"), bad]);
            } else {
                project.git(&["rm", "--quiet", "bad"]);
                project.commit();
            }
        });
        let plan = act(&project, &["settle", "hard"], 0);
        assert_eq!(task(&plan, "bad")["error"]["code"], "rejected");
        assert_eq!(project.files_at(&plan["branch"]), files(&[("good", "good")]));
    }
}

#[test]
fn a_commit_that_fails_the_check_stops_the_plan_before_any_model_call() {
    let (project, first) = night();
    on_branch(&project, &first, || commit(&project, "broken", "", "Break it"));
    let (tip, calls) = (project.git(&["rev-parse", text(&first["branch"])]), model_calls(&project));
    let plan = act(&project, &["resume", "last"], 1);
    assert_eq!(
        json!([plan["error"]["code"], plan["tasks"], model_calls(&project)]),
        json!(["check_failed", first["tasks"], calls])
    );
    assert_eq!(json!([project.git(&["rev-parse", text(&first["branch"])]), branches(&project).len()]), json!([tip, 2]));
}

#[test]
fn brant_asks_when_it_cannot_tell_what_a_rewritten_branch_means() {
    let (project, first) = night();
    on_branch(&project, &first, || {
        project.git(&["reset", "--quiet", "--soft", "main"]);
        commit(&project, "bad", "neither\n", "All in one");
    });
    let calls = model_calls(&project);
    for _ in 0..2 {
        let plan = act(&project, &["resume", "last"], 1);
        assert_eq!(
            json!([plan["error"]["code"], statuses(&plan)[..2]]),
            json!(["branch_changed", ["good=completed", "bad=branch_changed"]])
        );
        assert!(text(&plan["error"]["hint"]).contains("brant settle") && model_calls(&project) == calls);
    }
    act(&project, &["settle", "bad"], 1);
    let plan = act(&project, &["settle", "hard"], 0);
    assert_eq!(subjects(&project, &plan), ["All in one"]);
    assert!(text(&act(&project, &["reject", "good"], 2)["error"]["message"]).contains("a commit of yours"));
}

#[test]
fn an_amendment_and_a_merge_of_main_outlive_a_rejection() {
    let project = project(&[]);
    let first = project.plan("task = [{ name = 'a', run = 'touch a' }, { name = 'b', run = 'echo b > b' }]").json(0);
    commit(&project, "upstream", "", "Upstream");
    on_branch(&project, &first, || {
        project.write("extra", "");
        project.git(&["add", "extra"]);
        project.git(&["commit", "--quiet", "--amend", "--no-edit"]);
        project.git(&["merge", "--quiet", "--no-edit", "main"]);
    });
    let (last, earlier) = if commit_of(&first, "b") == first["commit"] { ("b", "a") } else { ("a", "b") };
    let plan = act(&project, &["reject", earlier], 0);
    assert_eq!(Vec::from_iter(project.files_at(&plan["branch"]).into_keys()), [last, "extra", "upstream"]);
    assert_eq!(subjects(&project, &plan).len(), 1);
}

#[test]
fn a_commit_of_the_users_that_conflicts_goes_back_to_them() {
    let project = project(&[("list", "start\n")]);
    let plan = "task = [{ name = 'a', run = 'touch a' }, { name = 'hand', run = 'false' }, { name = 'z', run = 'cp list z', after = ['hand'] }]";
    let first = project.plan(plan).json(1);
    on_branch(&project, &first, || commit(&project, "list", "start\nmine\n", "Add mine"));
    act(&project, &["settle", "hand"], 0);
    commit(&project, "list", "start\ntheirs\n", "Upstream");
    let plan = act(&project, &["rebase", "last"], 1);
    let carrier = &plan["tasks"][3];
    assert_eq!(json!([carrier["status"], task(&plan, "z")["status"]]), json!(["conflict", "skipped"]));
    assert!(
        project
            .brant(&["show", "last"])
            .stdout
            .contains(&format!("git cherry-pick {}", &text(&carrier["commit"])[..10]))
    );
    on_branch(&project, &first, || commit(&project, "list", "start\ntheirs\nmine\n", "Add mine"));
    let plan = act(&project, &["settle", text(&carrier["id"])], 0);
    assert_eq!(statuses(&plan), ["a=completed", "hand=completed", "z=completed"]);
    assert_eq!(project.files_at(&plan["branch"])["z"], "start\ntheirs\nmine");
}

#[test]
fn putting_the_branch_back_on_its_earlier_tip_undoes_a_correction() {
    let project = project(&[]);
    let first = project
        .plan("task = [{ name = 'a', run = 'touch a' }, { name = 'b', run = 'touch b', after = ['a'] }]")
        .json(0);
    act(&project, &["reject", "a"], 0);
    let earlier = format!("refs/brant/tips/{}/{}", text(&first["id"]), &text(&first["commit"])[..10]);
    project.git(&["branch", "--force", text(&first["branch"]), &earlier]);
    let plan = act(&project, &["resume", "last"], 0);
    assert_eq!(json!([statuses(&plan), plan["commit"]]), json!([["a=completed", "b=completed"], first["commit"]]));
}

#[test]
fn a_deleted_branch_is_not_offered_for_merging_and_is_made_again() {
    let (project, first) = night();
    project.git(&["branch", "-D", text(&first["branch"])]);
    assert!(!project.brant(&["show", "last"]).stdout.contains("git merge"));
    assert_eq!(act(&project, &["retry", "hard", "--hint", "«touch hard»"], 0)["branch"], first["branch"]);
}

#[test]
fn a_branch_that_the_user_has_changed_is_neither_landed_nor_vouched_for() {
    let project = project(&[]);
    let plan = project.plan(r#"task = [{ name = "a", run = "touch a" }, { name = "b", run = "touch b" }]"#).json(0);
    on_branch(&project, &plan, || drop(project.git(&["revert", "--no-edit", commit_of(&plan, "a")])));
    for command in ["land", "report"] {
        let ran = project.brant(&[command, "last"]);
        assert!(ran.code != 0 && ran.stderr.contains("brant resume"), "{}", ran.stderr);
    }
    act(&project, &["resume", "last"], 0);
    act(&project, &["land", "last"], 0);
    assert_eq!(project.git(&["status", "--short"]), "?? b");
}

#[test]
fn an_amendment_to_a_commands_commit_outlives_a_rebase() {
    let project = project(&[]);
    let plan = project.plan(r#"task = [{ name = "a", run = "echo made > a" }]"#).json(0);
    on_branch(&project, &plan, || {
        project.write("a", "mended");
        project.git(&["commit", "--quiet", "--all", "--amend", "--no-edit"]);
    });
    for upstream in ["first", "second"] {
        commit(&project, upstream, "", "Upstream");
        let plan = act(&project, &["rebase", "last"], 0);
        assert_eq!(project.git(&["show", &format!("{}:a", text(&plan["branch"]))]), "mended");
        assert_eq!(codes(task(&plan, "a")), ["amended"]);
    }
}

#[test]
fn the_users_wording_outlives_a_rebuild() {
    let project = project(&[("src/a", ""), ("src/b", "")]);
    let plan = r#"task = [
        { name = "each", for_each = "src/*", run = "echo x > {item}", squash = true },
        { name = "last-one", run = "touch c", after = ["each"] },
    ]"#;
    let plan = project.plan(plan).json(0);
    let reword = "git log -1 --format=%B | sed '1s/.*/In my words/' | git commit --quiet --amend --file -";
    on_branch(&project, &plan, || drop(project.git(&["rebase", "--quiet", "--exec", reword, "main"])));
    commit(&project, "upstream", "", "Upstream");
    assert_eq!(subjects(&project, &act(&project, &["rebase", "last"], 0)), ["In my words"; 2]);
}

#[test]
fn squashed_items_that_the_user_amended_become_their_commit() {
    let project = project(&[("src/a", ""), ("src/b", "")]);
    let plan = r#"task = [{ name = "each", for_each = "src/*", prompt = "«echo x > {item}»", squash = true }]"#;
    let plan = project.plan(plan).json(0);
    on_branch(&project, &plan, || {
        project.write("src/a", "y");
        project.git(&["commit", "--quiet", "--all", "--amend", "--no-edit"]);
    });
    commit(&project, "upstream", "", "Upstream");
    let plan = act(&project, &["rebase", "last"], 0);
    assert_eq!(project.files_at(&plan["branch"]), files(&[("src/a", "y"), ("src/b", "x"), ("upstream", "")]));
}

#[test]
fn edits_in_a_merge_that_is_dropped_are_named() {
    let project = project(&[]);
    let plan = project.plan(r#"task = [{ name = "a", run = "touch a" }, { name = "b", run = "touch b" }]"#).json(0);
    commit(&project, "upstream", "", "Upstream");
    on_branch(&project, &plan, || {
        project.git(&["merge", "--quiet", "--no-commit", "--no-ff", "main"]);
        commit(&project, "mine", "", "Merge main");
    });
    let plan = act(&project, &["reject", "a"], 0);
    assert!(plan["warnings"].to_string().contains("had changes of its own in mine,"), "{plan}");
}

#[test]
fn the_warning_of_fewer_tests_goes_with_its_cause() {
    let project = project(&[("log", "8 passed in 0.1s\n")]);
    let plan = r#"
        check = "cat log"
        task = [{ name = "bad", run = "sed -i s/8/7/ log" }, { name = "good", run = "touch good" }]"#;
    assert_eq!(codes(&project.plan(plan).json(0)), ["fewer_tests"]);
    assert_eq!(codes(&act(&project, &["reject", "bad"], 0)), ["tasks_left_out"]);
}
