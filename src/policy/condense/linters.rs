//! ESLint's own format, and SARIF.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::log::{Finding, Log, pattern};

pub fn errors(log: &Log<'_>) -> Vec<Finding> {
    eslint(log, "error").chain(sarif(log, true)).collect()
}

pub fn warnings(log: &Log<'_>) -> Vec<Finding> {
    eslint(log, "warning").chain(sarif(log, false)).collect()
}

fn eslint(log: &Log<'_>, wanted: &str) -> impl Iterator<Item = Finding> {
    static PROBLEM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s+(\d+):\d+\s+(error|warning)\s+(.*)$"));
    let mut path = "";
    log.lines.iter().filter_map(move |line| {
        if !line.starts_with(' ') {
            path = line;
            return None;
        }
        let (_, [number, level, message]) = PROBLEM.captures(line)?.extract();
        let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
        (level == wanted).then(|| Finding { test: None, message, place: log.place(path, number) })
    })
}

fn sarif(log: &Log<'_>, wants_errors: bool) -> Vec<Finding> {
    let start = log
        .text
        .starts_with('{')
        .then_some(0)
        .or_else(|| log.text.find("\n{"))
        .filter(|_| log.text.contains("\"runs\""));
    // A tool may say something before and after its report.
    let report = start
        .and_then(|start| serde_json::Deserializer::from_str(&log.text[start..]).into_iter::<Value>().next()?.ok());
    let runs = report.iter().filter_map(|report| report["runs"].as_array()).flatten();
    let results = runs.filter_map(|run| run["results"].as_array()).flatten();
    let is_wanted = |result: &&Value| {
        let is_suppressed = result["suppressions"].as_array().is_some_and(|all| !all.is_empty());
        (result["level"] == "error") == wants_errors && !is_suppressed
    };
    let finding = |result: &Value| {
        let location = &result["locations"][0]["physicalLocation"];
        let path =
            percent_encoding::percent_decode_str(location["artifactLocation"]["uri"].as_str()?).decode_utf8_lossy();
        let words = [&result["ruleId"], &result["message"]["text"]].map(|text| text.as_str().unwrap_or_default());
        let line = location["region"]["startLine"].as_u64().unwrap_or(1).to_string();
        Some(Finding { test: None, message: words.join(" ").trim().to_owned(), place: log.place(&path, &line) })
    };
    results.filter(is_wanted).filter_map(finding).collect()
}
