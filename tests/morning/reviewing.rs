//! `show`, `list` and the shorter views.

use super::*;

#[test]
fn failures_are_grouped_by_cause_with_a_command_for_each() {
    let project = project(&[("src/a", ""), ("src/b", ""), ("src/c", "")]);
    let plan = r#"goal = "echo 'src/a:1: error: it is empty'; false"
    task = [
        { name = "each", for_each = "src/*", run = "echo cannot do {item}; false" },
        { name = "odd", prompt = "«give up»" },
        { name = "later", run = "true", after = ["odd"] },
    ]"#;
    let plan = project.plan(plan).json(1);
    let needs = act(&project, &["show", "last", "--needs"], 0)["needs"].clone();
    let brief = |need: &Value| {
        json!([need["kind"], text(&need["text"]).split(':').next(), need["tasks"].as_array().unwrap().len()])
    };
    let expected = json!([
        ["failure", "command_failed", 3],
        ["failure", "gave_up", 1],
        ["failure", "skipped", 1],
        ["goal", "the goal `echo 'src/a", 0]
    ]);
    assert_eq!(json!(needs.as_array().unwrap().iter().map(brief).collect::<Vec<_>>()), expected);
    let odd = text(&task(&plan, "odd")["id"]);
    assert_eq!(needs[1]["command"], format!("brant retry {odd} --hint \"…\""));
    let shown = project.brant(&["show", "odd"]).stdout;
    assert!(shown.contains(&format!("brant retry {odd} --hint")) && !shown.contains("brant run"), "{shown}");
}

#[test]
fn names_mean_the_latest_in_this_repository_and_sizes_are_exact() {
    let project = project(&[("old", "1\n2\n3\n4\n5\n6\n"), ("edited", "a\nb\n")]);
    let plan = r#"name = "tidy"
    task = [{ name = "move", run = "mv old new; printf 'a\nc\nd\n' > edited; printf '\\0' > binary" }, { name = "fail", run = "false" }]"#;
    project.plan(plan).json(1);
    let latest = project.plan(plan).json(1);
    project.git(&["clone", "--quiet", ".", "../other"]);
    project.brant(&["-C", "../other", "plan", "../plan.toml", "--json"]).json(1);
    let id_of = |name: &str| act(&project, &["show", name], 0)["id"].clone();
    assert_eq!(
        [id_of("tidy"), id_of("last"), id_of("move")],
        [&latest["id"], &latest["id"], &task(&latest, "move")["id"]].map(Value::clone)
    );
    assert_eq!(act(&project, &["show", "nothing"], 2)["error"]["code"], "not_found");

    let moved = task(&latest, "move");
    assert_eq!(
        json!([moved["lines_added"], moved["lines_removed"], moved["files_changed"]]),
        json!([2, 1, ["binary", "edited", "new", "old"]])
    );
    let expected = "binary           binary\nedited           +2 -1\nold => new       +0 -0\n3 files changed  +2 -1\n";
    assert_eq!(project.brant(&["diff", "move", "--stat"]).stdout, expected);

    let listed = act(&project, &["list", "--status", "completed"], 0);
    assert_eq!(json!([statuses(&listed), listed["plans"]]), json!([["move=completed", "move=completed"], []]));
    assert!(listed["origins"][text(&moved["id"])]["updated_ms"].as_u64() > Some(0));
    assert_eq!(project.brant(&["list", "--brief"]).stdout.matches("tidy (2 tasks)").count(), 2);
    assert_eq!(project.brant(&["list", "--since", "0s"]).stdout, "No work matches.\n");
    assert_eq!(project.brant(&["list", "--status", "done"]).code, 2);
    let brief = project.brant(&["logs", "move", "--brief"]).stdout;
    assert!(brief.lines().all(|line| line.starts_with('[')) && brief.contains("move: landed on"), "{brief}");
}
