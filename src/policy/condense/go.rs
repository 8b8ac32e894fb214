//! `go test`, plain and verbose.

use std::collections::HashMap;

use super::log::{Finding, Log, join};

pub fn read(log: &Log<'_>) -> Vec<Finding> {
    let is_news = |line: &str| {
        ["--- ", "=== "].iter().any(|start| line.trim_start().starts_with(start))
            || line.starts_with("FAIL")
            || line.starts_with("ok ")
    };
    // With -v a test's messages follow its start, and otherwise its verdict.
    let started: HashMap<_, _> = log
        .sections(|line| line.strip_prefix("=== RUN").map(str::trim), is_news)
        .into_iter()
        .map(|(_, test, body)| (test, body))
        .collect();
    let finding = |(_, test, body): (usize, &str, &[&str])| {
        let body = if body.is_empty() { started.get(test).copied().unwrap_or_default() } else { body };
        let place = body.iter().find_map(|line| log.own_place(line));
        let said =
            body.iter().copied().take_while(|line| !line.starts_with("goroutine ") && !line.starts_with("\tpanic: "));
        let message = join(said);
        let message =
            place.as_ref().and_then(|place| message.strip_prefix(&format!("{place}: "))).unwrap_or(&message).to_owned();
        Finding { test: Some(test.to_owned()), message, place }
    };
    log.sections(|line| line.trim_start().strip_prefix("--- FAIL: ")?.split(' ').next(), is_news)
        .into_iter()
        .map(finding)
        .collect()
}
