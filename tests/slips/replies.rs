//! Replies that look like answers or calls, and are none.

use serde_json::{Value, json};

use crate::support::*;

const REMOVAL: &str =
    "<tool_call>\n<function=bash>\n<parameter=command>\nrm a\n</parameter>\n</function>\n</tool_call>";

fn tool_choices(project: &Project) -> Vec<Value> {
    project.engine.requests().iter().map(|request| request.body["tool_choice"].clone()).collect()
}

#[test]
fn an_announced_step_is_asked_for_and_never_taken_for_the_answer() {
    let announcement = say("a is done. Now let me update b:");
    let project =
        Project::new(&[]).replies([write("a", "a"), announcement.clone(), announcement.clone(), write("b", "b")]);
    assert_eq!(project.run(&["Write"]).json(0)["files_changed"], json!(["a", "b"]));
    assert_eq!(tool_choices(&project), [json!(null), json!(null), json!(null), json!("required"), json!(null)]);

    let project = Project::new(&[])
        .script(move |request| if request.turn() == 0 { write("a", "a") } else { announcement.clone() });
    let outcome = project.run(&["Write"]).json(1);
    assert_eq!(json!([outcome["error"]["code"], outcome["files_changed"]]), json!(["bad_replies", ["a"]]));
}

#[test]
fn a_server_that_cannot_enforce_a_call_is_asked_only_once() {
    let project = Project::new(&[]).script(|request| match request.turn() {
        _ if request.body["tool_choice"] == "required" => http_error(400, "tool_choice is not supported"),
        0..3 => say("Let me write it."),
        3 => write("a", "a"),
        _ => say("Done."),
    });
    assert_eq!(project.run(&["Write"]).json(0)["files_changed"], json!(["a"]));
    assert_eq!(tool_choices(&project).iter().filter(|choice| **choice == "required").count(), 1);
}

#[test]
fn a_quoted_or_only_thought_call_never_runs() {
    let json = r#"{"name": "bash", "arguments": {"command": "rm a"}}"#;
    for (reply, is_nudged) in [
        (format!("A call looks like this:\n\n```xml\n{REMOVAL}\n```\n\nThat is all."), true),
        (format!("```json\n{json}\n```"), true),
        (format!("I could do\n{REMOVAL}\n</think>\n\n"), true),
        (format!("I could do\n{REMOVAL}\nNo.\n</think>\n\nIt is fine."), false),
    ] {
        let project = Project::new(&[("a", "a")]).replies([say(&reply)]);
        assert_eq!(project.run(&["Look"]).json(0)["commit"], json!(null), "{reply}");
        assert_eq!(project.engine.requests().pop().unwrap().last().contains("did not run"), is_nudged, "{reply}");
    }
}

#[test]
fn thinking_stays_out_of_summaries_and_commits() {
    let answer = say("Secretly I doubt it.\n</think>\n\nAdd the file a");
    let project = Project::new(&[]).replies([write("a", "a"), answer.clone()]);
    let outcome = project.run(&["Write"]).json(0);
    assert_eq!(outcome["summary"], "Add the file a");
    assert!(!project.git(&["log", "-1", "--format=%B", text(&outcome["commit"])]).contains("Secretly"));

    let project = Project::new(&[]).replies([write("a", "a"), answer]).env("BRANT_BUDGET__TURNS", 1);
    assert_eq!(project.run(&["Write"]).json(1)["summary"], "Add the file a");
}

#[test]
fn a_lone_task_that_claims_a_change_and_made_none_is_nudged_and_then_fails() {
    let claim = say("I have renamed the function.");
    let project = Project::new(&[]).replies([claim.clone(), write("a", "a")]);
    assert_eq!(project.run(&["Rename"]).json(0)["files_changed"], json!(["a"]));
    let nudge = project.engine.requests()[1].last().to_owned();
    assert!(nudge.contains("edit_file") && !nudge.contains("give_up"), "{nudge}");

    let project = Project::new(&[]).replies([claim.clone(), claim.clone()]);
    assert_eq!(project.run(&["Rename"]).json(1)["error"]["code"], "no_changes");
    let project = Project::new(&[]).replies([claim, say("No files changed. I renamed nothing.")]);
    assert_eq!(project.run(&["Rename"]).json(0)["status"], "completed");
}
