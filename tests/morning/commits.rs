//! Commits that are fit for a pull request.

use super::*;

#[test]
fn a_subject_is_the_message_or_the_workers_first_account_and_never_the_prompt() {
    let project = project(&[("src/a", ""), ("src/b", "")]).script(|request| match (request.task(), request.turn()) {
        ("Please make it so", 0) => write("new", "wrong"),
        ("Please make it so", 1) => say("Add the new file\n\nNothing had it."),
        ("Please make it so", 2) => write("new", "right"),
        ("Please make it so", _) => say("Corrected a typo."),
        _ => obey(request),
    });
    let plan = r#"task = [
        { name = "each", for_each = "src/*", prompt = "«echo x > {item}»", message = "Fill {item}" },
        { name = "own", prompt = "Please make it so", check = "grep right new", after = ["each"] },
    ]"#;
    let plan = project.plan(plan).json(0);
    let mut listed = subjects(&project, &plan);
    listed[..2].sort();
    assert_eq!(listed, ["Fill src/a", "Fill src/b", "Add the new file"]);
    let body = project.git(&["log", "-1", "--format=%b", text(&plan["branch"])]);
    assert_eq!(
        body,
        format!("Nothing had it.\n\nCorrected a typo.\n\nBrant-Task: own ({})", text(&task(&plan, "own")["id"]))
    );
    let alone = project.run(&["«echo y > src/a»"]).json(0);
    assert_eq!(subjects(&project, &alone), ["Update src/a"]);
}

#[test]
fn squashed_items_stay_one_commit_through_rejections_and_rebases() {
    let project =
        project(&[("src/a", ""), ("src/b", ""), ("src/c", ""), ("src/d", "")]).env("BRANT_BUDGET__WORKERS", 1);
    let plan = r#"task = [
        { name = "each", for_each = "src/*", prompt = "«test {item} = src/d || echo x > {item}»", message = "Fill {item}", squash = true },
        { name = "other", run = "touch other" },
    ]"#;
    let plan = project.plan(plan).json(1);
    assert_eq!(subjects(&project, &plan), ["Fill 3 places", "Run touch other"]);
    let plan = act(&project, &["retry", "each:src/d", "--hint", "«echo x > src/d»"], 0);
    assert_eq!(subjects(&project, &plan), ["Run touch other", "Fill 4 places"]);
    assert_eq!(project.git(&["rev-parse", &format!("{}^", text(&plan["branch"]))]), task(&plan, "other")["commit"]);

    commit(&project, "upstream", "", "Upstream");
    on_branch(&project, &plan, || drop(project.git(&["rebase", "--quiet", "main"])));
    let calls = model_calls(&project);
    let plan = act(&project, &["reject", "each:src/b"], 0);
    assert_eq!(subjects(&project, &plan), ["Run touch other", "Fill 3 places"]);
    let expected = [("other", ""), ("src/a", "x"), ("src/b", ""), ("src/c", "x"), ("src/d", "x"), ("upstream", "")];
    assert_eq!(project.files_at(&plan["branch"]), files(&expected));
    assert_eq!(json!([model_calls(&project), task(&plan, "each:src/a")["files_changed"]]), json!([calls, ["src/a"]]));
}

#[test]
fn items_are_squashed_again_below_a_commit_that_a_rebase_put_back() {
    let project = project(&[("src/a", ""), ("src/b", "")]);
    let plan = r#"task = [
        { name = "each", for_each = "src/*", prompt = "«echo x > {item}»", message = "Fill {item}", squash = true },
    ]"#;
    let plan = project.plan(plan).json(0);
    on_branch(&project, &plan, || commit(&project, "mine", "", "Mine"));
    for upstream in ["first", "second"] {
        commit(&project, upstream, "", "Upstream");
        let plan = act(&project, &["rebase", "last"], 0);
        assert_eq!(subjects(&project, &plan), ["Fill 2 places", "Mine"]);
    }
    let plan = act(&project, &["reject", "each:src/a"], 0);
    assert_eq!(subjects(&project, &plan), ["Fill src/b", "Mine"]);
}
