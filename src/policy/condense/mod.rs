//! Turns the long output of a failing command into what a model needs to mend it: each distinct
//! failure's test, message and innermost frame in the project's own code.

mod compilers;
mod go;
mod java;
mod javascript;
mod log;
mod python;
mod rust;

use std::collections::HashMap;
use std::fmt::Write;

use self::log::{Finding, Log};
use crate::protocols::text::{clip, count, head_and_tail};

const READERS: [fn(&Log<'_>) -> Vec<Finding>; 9] = [
    compilers::read,
    rust::rustc,
    rust::panics,
    python::pytest,
    python::tracebacks,
    javascript::tap,
    javascript::stacks,
    go::read,
    java::read,
];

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

fn digest(output: &str, root: &str, limit: usize) -> Option<String> {
    let log = Log {
        lines: output.lines().map(|line| &line[..line.floor_char_boundary(1000)]).collect(),
        root: format!("{root}/"),
    };
    let failures = distinct(READERS.iter().flat_map(|read| read(&log)));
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
