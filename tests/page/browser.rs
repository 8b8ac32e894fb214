//! Runs one of the scripts in page/tests, which use the page as a person would.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::Value;

use crate::support::*;

/// The script gets `given` and the page's address. `outside` does what it asks for meanwhile, and gives the answer.
pub fn browse(project: &Project, script: &str, mut given: Value, mut outside: impl FnMut(&str) -> Value) {
    given["address"] = project.brant(&["page", "--json"]).json(0)["url"].clone();
    let mut node = project.command("node");
    node.arg(format!("{}/page/tests/{script}.js", env!("CARGO_MANIFEST_DIR"))).arg(given.to_string());
    let mut node = node.stdin(Stdio::piped()).spawn().unwrap();
    let mut answers = node.stdin.take().unwrap();
    for request in BufReader::new(node.stdout.take().unwrap()).lines() {
        writeln!(answers, "{}", outside(&request.unwrap())).unwrap();
    }
    let ran = Ran::of(node);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
}

pub fn nothing(request: &str) -> Value {
    panic!("the script asked to {request}")
}
