use crate::support::*;

#[test]
fn the_demo_refactors_its_project_and_says_that_it_is_scripted() {
    let project = Project::folder("anywhere", &[]).with_toolchains();
    let ran = project.brant(&["demo", "--json"]);
    let outcome = ran.json(0);
    assert_eq!(
        statuses(&outcome),
        ["is-empty", "signatures", "errors", "errors:src/account", "errors:src/amount", "errors:src/date"]
            .map(|name| format!("{name}=completed"))
    );
    assert!(std::fs::read_to_string(text(&outcome["check"]["log"])).unwrap().contains("3 passed"));
    assert!(
        ran.stderr.contains("No model is used here")
            && ran.stderr.contains("sent back: `cargo check --offline` still has 1 finding"),
        "{}",
        ran.stderr
    );
    assert!(project.engine.requests().is_empty());
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_demo_works_at_both_levels() {
    for level in ["namespaces", "landlock"] {
        let project = Project::folder("anywhere", &[]).with_toolchains().env("BRANT_SANDBOX__MODE", level);
        assert_eq!(project.brant(&["demo", "--json"]).json(0)["sandbox"], level);
    }
}
