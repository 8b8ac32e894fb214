//! The morning after: reviewing a plan, correcting it and shipping it.

mod commits;
mod correcting;
mod following;
mod rebasing;
mod reviewing;
mod story;

use serde_json::{Value, json};

use crate::support::*;

const KEEP_BOTH_SIDES: &str = r"git ls-files | xargs sed -i -E '/^(<<<<<<<|=======|>>>>>>>)/d'";

/// Runs the last «command» that it was told, keeps both sides of a conflict, and gives up where it is told to.
fn obey(request: &Request) -> Reply {
    let told = request.last();
    if request.messages().last().unwrap()["role"] == "tool" {
        return say("Done.");
    }
    match told.rsplit_once('«').and_then(|(_, rest)| rest.split_once('»')) {
        _ if told.contains("with conflicts in") => bash(KEEP_BOTH_SIDES),
        Some(("give up", _)) | None => call("give_up", json!({"reason": "I don't see how."})),
        Some((command, _)) => bash(command),
    }
}

fn project(files: &[(&str, &str)]) -> Project {
    Project::new(files).script(obey)
}

/// The plan's outcome, once the command has exited with `code`.
#[track_caller]
fn act(project: &Project, arguments: &[&str], code: i32) -> Value {
    project.brant(&[arguments, &["--json"]].concat()).json(code)
}

fn model_calls(project: &Project) -> usize {
    project.engine.requests().iter().filter(|request| !request.is_warm_up()).count()
}

fn task<'a>(plan: &'a Value, name: &str) -> &'a Value {
    plan["tasks"].as_array().unwrap().iter().find(|task| task["name"] == name).unwrap()
}

/// Those of the commits that the plan's branch has beyond main, oldest first.
fn subjects(project: &Project, plan: &Value) -> Vec<String> {
    let listed = project.git(&["log", "--reverse", "--format=%s", &format!("main..{}", text(&plan["branch"]))]);
    listed.lines().map(str::to_owned).collect()
}

fn branches(project: &Project) -> Vec<String> {
    project.git(&["branch", "--format=%(refname:short)"]).lines().map(str::to_owned).collect()
}

/// Lets the user work on the plan's branch, and then go back to main.
fn on_branch(project: &Project, plan: &Value, work: impl FnOnce()) {
    project.git(&["switch", "--quiet", text(&plan["branch"])]);
    work();
    project.git(&["switch", "--quiet", "main"]);
}

fn commit(project: &Project, path: &str, content: &str, message: &str) {
    project.write(path, content);
    project.git(&["add", "--all"]);
    project.git(&["commit", "--quiet", "--message", message]);
}
