//! The whole morning, from a night with failures to one branch that merges.

use super::*;

const PLAN: &str = r#"
name = "night"
check = "sh test.sh"
goal = "! grep -r old_name src"

[[task]]
name = "rename"
rewrite = { pattern = "old_name($A)", to = "new_name($A)", lang = "python" }
message = "Rename old_name"

[[task]]
name = "notes"
prompt = "«echo 'new_name is the name now' >> NOTES»"
after = ["rename"]

[[task]]
name = "hard"
prompt = "«give up»"

[[task]]
name = "bad"
prompt = "«echo 'x = 1  # noqa' > src/bad.py»"

[[task]]
name = "uses-bad"
run = "cp src/bad.py src/worse.py"
after = ["bad"]

[[task]]
name = "manual"
prompt = "«give up»"

[[task]]
name = "index"
run = "cat MANUAL > INDEX"
after = ["manual"]
"#;

#[test]
fn a_hint_a_rejection_a_commit_by_hand_and_a_rebase_end_in_one_branch_that_merges() {
    let test = "! grep -rq '<<<<<<<' NOTES src && test -s src/a.py";
    let project = project(&[("src/a.py", "old_name(1)\n"), ("NOTES", "Notes\n"), ("test.sh", test)]);
    let project = project
        .script(|request| if request.last().contains("easier to pass") { say("It is meant.") } else { obey(request) });
    let night = project.plan(PLAN).json(1);
    project.write("src/late.py", "old_name(2)\n");
    commit(&project, "NOTES", "Notes\nmain has moved\n", "Go on upstream");

    let shown = project.brant(&["show", "night"]).stdout;
    let needs = shown.split("\n\n").nth(1).unwrap();
    let id = |name: &str| text(&task(&night, name)["id"]);
    for expected in [
        "Needs you:\n- gave_up: ".to_owned(),
        format!("2 tasks: hard, manual\n    $ brant retry {} {} --hint", id("hard"), id("manual")),
        format!("brant reject {}", id("bad")),
        format!(
            "main has moved on by 1 commit, and the work conflicts with that in NOTES\n    $ brant rebase {}",
            text(&night["id"])
        ),
    ] {
        assert!(needs.contains(&expected), "{expected}\n{shown}");
    }
    assert!(!needs.contains("git merge"), "{needs}");

    let retried = act(&project, &["retry", "hard", "--hint", "Like so: «echo solved > src/hard.txt»"], 1);
    assert_eq!(json!([task(&retried, "hard")["status"], task(&retried, "hard")["attempts"]]), json!(["completed", 2]));
    let rejected = act(&project, &["reject", "bad", "--reason", "It only silences the linter"], 0);
    assert_eq!(statuses(&rejected)[3..5], ["bad=cancelled", "uses-bad=skipped"]);
    on_branch(&project, &night, || commit(&project, "MANUAL", "by hand\n", "Write the manual"));
    let settled = act(&project, &["settle", "manual"], 0);
    let calls = model_calls(&project);
    let rebased = act(&project, &["rebase", "night"], 0);
    assert_eq!(model_calls(&project) - calls, 2, "only the task that conflicts goes back to its worker");
    let turns = [&night, &retried, &rejected, &settled, &rebased].map(|plan| plan["usage"]["turns"].as_u64().unwrap());
    assert!(turns.is_sorted() && turns[4] as usize == model_calls(&project), "{turns:?}");

    let branch = text(&rebased["branch"]);
    assert_eq!(branches(&project), [branch, "main"]);
    let expected =
        ["Rename old_name", "Update src/hard.txt", "Update NOTES", "Write the manual", "Run cat MANUAL > INDEX"];
    assert_eq!(subjects(&project, &rebased), expected);
    assert_eq!(project.git(&["log", "-1", "--format=%an", &format!("{branch}^")]), "Test");
    let kept = project.git(&["for-each-ref", "--format=%(objectname)", "refs/brant/tips"]);
    assert!([&night, &retried, &settled].iter().all(|plan| kept.contains(text(&plan["commit"]))), "{kept}");

    let report = project.brant(&["report", "last"]).stdout;
    for expected in [
        "## night\n",
        "Rename old_name (`rename`, +2 −2)",
        "Write the manual (by hand)",
        "- The check `sh test.sh` passed on a clean checkout.",
        "### Rejected\n\n- `bad`: It only silences the linter",
    ] {
        assert!(report.contains(expected), "{expected}\n{report}");
    }
    assert!(!report.contains(project.top.to_str().unwrap()), "{report}");

    project.git(&["merge", "--quiet", "--ff-only", branch]);
    project.git(&["clone", "--quiet", ".", "../fresh"]);
    let check = project.command("sh").arg("test.sh").current_dir(project.top.join("fresh")).status().unwrap();
    assert!(check.success());
    let expected = files(&[
        ("INDEX", "by hand"),
        ("MANUAL", "by hand"),
        ("NOTES", "Notes\nmain has moved\nnew_name is the name now"),
        ("src/a.py", "new_name(1)"),
        ("src/hard.txt", "solved"),
        ("src/late.py", "new_name(2)"),
        ("test.sh", test),
    ]);
    assert_eq!(project.files_at(&json!("main")), expected);
    assert_eq!(act(&project, &["show", "night", "--needs"], 0)["branch_state"], "merged");
}
