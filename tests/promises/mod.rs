//! Nothing unchecked lands, no work is lost, no GPU time is wasted, and what brant says is so.

mod checks;
mod keeping;
mod stopping;

use serde_json::{Value, json};

use crate::support::*;

/// A project whose commands can meet at files in `~/gate`.
fn with_gate(files: &[(&str, &str)]) -> Project {
    let project = Project::new(files).env("BRANT_SANDBOX__WRITE", "['~/gate']").env("BRANT_ENGINE__CACHE_AWARE", false);
    project.write("../home/gate/unused", "");
    project
}

/// A command that waits until the test or another command has made `~/gate/NAME`.
fn after(name: &str) -> String {
    format!("until test -e ~/gate/{name}; do sleep 0.02; done")
}

fn task_named(project: &Project, name: &str) -> Value {
    let listing = project.brant(&["list", "--json"]).json(0);
    listing["tasks"].as_array().unwrap().iter().rfind(|task| task["name"] == name).cloned().unwrap_or_default()
}

fn act(project: &Project, command: &str, work: &Value) -> Ran {
    project.brant(&[command, text(&work["id"]), "--json"])
}

fn resume_with(project: &Project, work: &Value, plan: &str) -> Ran {
    project.write("../edited.toml", plan);
    project.brant(&["resume", text(&work["id"]), "../edited.toml", "--json"])
}

fn codes(work: &Value) -> Vec<&str> {
    let notices = work["notices"].as_array().unwrap();
    assert_eq!(json!(notices.iter().map(|notice| &notice["message"]).collect::<Vec<_>>()), work["warnings"]);
    notices.iter().map(|notice| text(&notice["code"])).collect()
}
