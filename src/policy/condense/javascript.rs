//! Node's uncaught errors and its test runner, Jest and Vitest.

use std::sync::LazyLock;

use regex::Regex;

use super::log::{Finding, Log, join, pattern};

pub fn stacks(log: &Log<'_>) -> Vec<Finding> {
    static TEST: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:  ● (.+)| FAIL  (.+ [>\[] .+)|\s*✖ (.+) \([\d.]+ms\))$"));
    static UNCAUGHT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\w*Error(?: \[\w+\])?: "));
    static EXCERPT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*(?:> )?\d* ?\|"));
    let is_frame = |line: &str| line.trim_start().starts_with("at ") || line.trim_start().starts_with("❯ ");
    let ends = |line: &str| {
        ["Test Suites:", "ℹ ", "⎯", "PASS ", "FAIL ", "test at "].iter().any(|start| line.starts_with(start))
    };
    let finding = |test: Option<&str>, lines: &[&str]| {
        let said = lines.iter().copied().take_while(|line| !is_frame(line) && !EXCERPT.is_match(line));
        let mut frames = lines.iter().filter(|line| is_frame(line)).peekable();
        (frames.peek().is_some() || test.is_some()).then(|| Finding {
            test: test.map(str::to_owned),
            message: join(said),
            place: frames.find_map(|line| log.own_place(line)),
        })
    };
    let tests = log.sections(
        |line| TEST.captures(line).map(|found| found.extract::<1>().1[0]).filter(|name| *name != "Console"),
        ends,
    );
    if !tests.is_empty() {
        return tests.into_iter().filter_map(|(_, test, body)| finding(Some(test), body)).collect();
    }
    let errors = log.sections(|line| UNCAUGHT.is_match(line).then_some(()), |line| line.starts_with("Node.js v"));
    errors.into_iter().filter_map(|(at, (), body)| finding(None, &log.lines[at..=at + body.len()])).collect()
}

/// What `node --test` writes when its output is no terminal.
pub fn tap(log: &Log<'_>) -> Vec<Finding> {
    let failed = log.sections(
        |line| Some(line.trim_start().strip_prefix("not ok ")?.split_once(" - ")?.1),
        |line| line.trim() == "...",
    );
    let finding = |(_, test, body): (usize, &str, &[&str])| {
        let field = |name: &str| {
            let at = body.iter().position(|line| line.trim_start().starts_with(name))?;
            let (margin, value) = body[at].split_once(name)?;
            let block = body[at + 1..]
                .iter()
                .copied()
                .take_while(|line| line.strip_prefix(margin).is_some_and(|rest| rest.starts_with(' ')));
            Some(if value == "|-" { join(block) } else { value.trim_matches(['"', '\'']).to_owned() })
        };
        let places = [field("stack: "), field("location: ")].into_iter().flatten().collect::<Vec<_>>().join("\n");
        Finding {
            test: Some(test.to_owned()),
            message: field("error: ").unwrap_or_default(),
            place: places.lines().find_map(|line| log.own_place(line)),
        }
    };
    failed
        .into_iter()
        .filter(|(_, _, body)| !body.iter().any(|line| line.contains("subtestsFailed")))
        .map(finding)
        .collect()
}
