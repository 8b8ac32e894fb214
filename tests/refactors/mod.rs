//! Refactors that finish: tasks from findings, groups that are red midway, and proof that the change happened.

mod groups;
mod proof;
mod sweeps;

use crate::support::*;

/// Reports each line with `old` under `src`, and counts its own runs.
const LINT: &str = r#"echo >> ~/counts/lint
! grep -rn old src | sed -E 's/^([^:]+:[0-9]+):.*/\1: error: old is gone/' | grep ."#;

fn project(files: &[(&str, &str)]) -> Project {
    let project = Project::new(&[files, &[("lint.sh", LINT)]].concat()).env("BRANT_SANDBOX__WRITE", "['~/counts']");
    project.write("../home/counts/lint", "");
    project
}

/// Mends the lines that it was last told of, and no others.
fn mend_what_was_said(request: &Request) -> Reply {
    let told = regex::Regex::new(r"(?m)^(src/\S+):(\d+): ").unwrap();
    let edits: Vec<_> = told
        .captures_iter(request.last())
        .map(|found| format!("sed -i {}s/old/new/ {}", &found[2], &found[1]))
        .collect();
    if edits.is_empty() { say("Done.") } else { bash(&edits.join("; ")) }
}

/// The first request of each conversation.
fn openings(project: &Project) -> Vec<Request> {
    project.engine.requests().into_iter().filter(|request| request.turn() == 0 && !request.is_warm_up()).collect()
}
