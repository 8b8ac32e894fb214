//! What a released brant stored opens, whole, and goes on. What its library gave stays the same.

use serde_json::{Value, json};

use crate::support::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

fn restored() -> (Project, Value) {
    let project = Project::folder("repo", &[]);
    project.git(&["init", "--quiet", "--initial-branch=main"]);
    project.git(&["fetch", "--quiet", "--update-head-ok", &format!("{FIXTURE}/repo.bundle"), "refs/*:refs/*"]);
    project.git(&["reset", "--quiet", "--hard"]);
    for file in ignore::WalkBuilder::new(format!("{FIXTURE}/state")).standard_filters(false).build().flatten() {
        if let Ok(content) = std::fs::read(file.path()) {
            project.write(project.top.join(file.path().strip_prefix(FIXTURE).unwrap()), content);
        }
    }
    (project, serde_json::from_slice(&std::fs::read(format!("{FIXTURE}/list.json")).unwrap()).unwrap())
}

fn without_new_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            let of_all = ["notices", "attempts", "goal", "lines_added", "lines_removed", "origins", "output"];
            let of_plans = if fields.contains_key("removed") { &["name", "removed", "usage"][..] } else { &[] };
            of_all.iter().chain(of_plans).for_each(|name| drop(fields.remove(*name)));
            fields.values_mut().for_each(without_new_fields);
        }
        Value::Array(items) => items.iter_mut().for_each(without_new_fields),
        _ => {}
    }
}

#[test]
fn format_1_lists_as_it_did() {
    let (project, listed) = restored();
    let mut listing = project.brant(&["list", "--json"]).json(0);
    assert_eq!(listing["tasks"][1]["notices"][0]["code"], "builds_on_session");
    without_new_fields(&mut listing);
    assert_eq!(listing, listed);
}

#[test]
fn a_plan_of_format_1_can_be_corrected() {
    let (project, listed) = restored();
    let id = text(&listed["plans"][0]["id"]);
    project.write("later", "");
    project.commit();
    project.brant(&["settle", "bad", "--json"]).json(0);
    let rebased = project.brant(&["rebase", id, "--json"]).json(0);
    assert!(["good", "later"].iter().all(|name| project.files_at(&rebased["branch"]).contains_key(*name)));
    let rejected = project.brant(&["reject", "good", "--json"]).json(0);
    assert_eq!(project.git(&["rev-parse", text(&rejected["branch"])]), project.git(&["rev-parse", "HEAD"]));
}

#[test]
fn format_1_resumes() {
    let (project, listed) = restored();
    let project = project.script(|request| match request.last() {
        told if told.starts_with("Write three") => write("three", "three"),
        told if told.contains("test -e green") => write("green", ""),
        _ => say("Done."),
    });
    let resume =
        |work: &Value| project.files_at(&project.brant(&["resume", text(&work["id"]), "--json"]).json(0)["branch"]);
    assert_eq!(resume(&listed["plans"][1])["both"], "api\nslow");
    let told = project.engine.requests();
    assert!(told.len() == 1 && told[0].last() == "The user adds: Keep it short.");
    project.write("../edited.toml", "task = [{name = 'bad', run = 'cp good mended'}]");
    let mended = project.brant(&["resume", text(&listed["plans"][0]["id"]), "../edited.toml", "--json"]).json(0);
    assert_eq!(statuses(&mended), ["good=completed", "bad=completed"]);
    assert!(resume(&listed["tasks"][2]).contains_key("red"));

    let third = project.run(&["Write three", "--session", "talk"]).json(0);
    assert_eq!(project.engine.requests().last().unwrap().task(), "Write one");
    assert_eq!(
        project.brant(&["land", text(&third["id"]), "--json"]).json(0)["files_changed"],
        json!(["one", "three", "two"])
    );
}

#[test]
fn fields_of_a_later_version_are_passed_over() {
    let project = Project::new(&[]);
    let failed = project.plan("task = [{name = 'a', run = 'false', budget = {turns = 1}}]").json(1);
    let add = "UPDATE jobs SET request = json_set(request, '$.later', 1);
        UPDATE work SET outcome = json_set(outcome, '$.later', 1);
        UPDATE work SET task = json_set(task, '$.later', 1, '$.budget.later', 1), progress = json_set(progress, '$.later', 1)
        WHERE task IS NOT NULL;
        UPDATE events SET body = json_set(body, '$.later', 1)";
    rusqlite::Connection::open(project.top.join("state/journal.sqlite")).unwrap().execute_batch(add).unwrap();
    assert_eq!(project.brant(&["show", text(&failed["id"]), "--json"]).json(0), failed);
    assert_eq!(statuses(&project.brant(&["resume", text(&failed["id"]), "--json"]).json(1)), ["a=command_failed"]);
}

#[test]
fn error_codes_keep_their_numbers() {
    use brant::Code::{BranchChanged, Io, NotBetter, RunnerFailed};
    assert_eq!([RunnerFailed, NotBetter, Io, BranchChanged].map(|code| code as u8), [17, 35, 55, 64]);
}
