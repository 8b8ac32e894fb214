//! Turns the long output of a failing command into what a model needs to mend it: each distinct
//! failure's test, message and innermost frame in the project's own code.

mod compilers;
mod diagnostics;
mod go;
mod java;
mod javascript;
mod linters;
mod log;
mod python;
mod readers;
mod rust;

use std::collections::HashMap;
use std::fmt::Write;

pub use self::diagnostics::{Run, Tracked, diagnostics, tests_passed};
use self::log::{Finding, Log};
use self::readers::FAILURES;
use crate::protocols::text::{clip, count, head_and_tail};

/// A failure is shown with at least this much of its message, or not at all.
const LEAST_MESSAGE_BYTES: usize = 240;

/// At most `limit` bytes about `output`. `root` is where the project lay when it ran.
pub fn condense(output: &str, root: &str, limit: usize) -> String {
    let output = output.trim_matches('\n').trim_end();
    if output.len() <= limit {
        return output.to_owned();
    }
    digest(output, root, limit).unwrap_or_else(|| head_and_tail(output, limit).into_owned())
}

/// The line of a digest that best says why the command failed.
pub fn cause_in(digest: &str) -> &str {
    let is_cause = |line: &&str| {
        let line = line.to_lowercase();
        let is_banner = line.starts_with(['=', '_', '-', '#']) || line.starts_with("traceback");
        !is_banner
            && ["error", "fail", "not ok", "not found", "denied", "panicked"].iter().any(|word| line.contains(word))
    };
    digest.lines().find(is_cause).unwrap_or(digest)
}

fn digest(output: &str, root: &str, limit: usize) -> Option<String> {
    let log = Log::new(output, root);
    let failures = distinct(FAILURES.iter().flat_map(|read| read(&log)));
    let last_line = format!("Last line: {}", clip(log.lines.last()?.trim_matches([' ', '=']), limit / 12));
    let room = limit.saturating_sub(last_line.len() + "[999999 more failures left out]\n".len());
    let message_bytes = (room.checked_div(failures.len())? * 2 / 3).max(LEAST_MESSAGE_BYTES).min(room / 2);
    let mut digest = String::new();
    for (shown, (failure, tests)) in failures.iter().enumerate() {
        let entry = render(failure, tests, message_bytes);
        if digest.len() + entry.len() > room {
            let _ = writeln!(digest, "[{} left out]", count(failures.len() - shown, "more failure"));
            return (shown > 0).then(|| digest + &last_line);
        }
        digest.push_str(&entry);
    }
    Some(digest + &last_line)
}

/// Findings with one message at one place are one failure, whichever tests met it.
fn distinct(findings: impl Iterator<Item = Finding>) -> Vec<(Finding, Vec<String>)> {
    let (mut failures, mut known) = (Vec::<(Finding, Vec<String>)>::new(), HashMap::new());
    for mut finding in findings.filter(|finding| !finding.message.is_empty()) {
        let test = finding.test.take();
        let at = *known.entry((finding.message.clone(), finding.place.clone())).or_insert(failures.len());
        failures.extend((at == failures.len()).then_some((finding, Vec::new())));
        let tests = &mut failures[at].1;
        tests.extend(test.filter(|test| tests.first() != Some(test)));
    }
    // One of each place first, so that fifty cases of one test don't crowd out another.
    let mut seen: HashMap<Option<String>, usize> = HashMap::new();
    let mut ranked: Vec<_> = failures
        .into_iter()
        .map(|failure| (*seen.entry(failure.0.place.clone()).and_modify(|rank| *rank += 1).or_default(), failure))
        .collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, failure)| failure).collect()
}

fn render(failure: &Finding, tests: &[String], message_bytes: usize) -> String {
    let subject = match tests {
        [] => "Error".to_owned(),
        [test] => format!("{} failed", clip(test, 120)),
        [test, others @ ..] => format!("{} and {} failed", clip(test, 120), count(others.len(), "more test")),
    };
    let place = failure.place.as_ref().map(|place| format!(" at {}", clip(place, 160))).unwrap_or_default();
    format!("{subject}{place}: {}\n", clip(&failure.message.replace('\n', "\n  "), message_bytes))
}

#[cfg(test)]
mod tests;
