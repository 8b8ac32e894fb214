//! Turns the long output of a failing command into what a model needs to mend it: each distinct
//! failure's test, message and innermost frame in the project's own code.

mod compilers;
mod go;
mod java;
mod javascript;
mod python;
mod rust;

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;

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
/// How far a failure's report may reach, which keeps the time linear.
const MAX_SECTION_LINES: usize = 400;

struct Finding {
    test: Option<String>,
    message: String,
    /// `file:line`.
    place: Option<String>,
}

struct Log<'a> {
    lines: Vec<&'a str>,
    /// Where the project lay, with a closing slash.
    root: String,
}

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

impl<'a> Log<'a> {
    /// Each line that `start` makes something of, with the lines up to the next such one or to one that `ends`.
    fn sections<T>(
        &self,
        start: impl Fn(&'a str) -> Option<T>,
        ends: impl Fn(&str) -> bool,
    ) -> Vec<(usize, T, &[&'a str])> {
        let section = |(at, line): (usize, &&'a str)| {
            let heading = start(line)?;
            let length = self.lines[at + 1..]
                .iter()
                .take(MAX_SECTION_LINES)
                .take_while(|line| !ends(line) && start(line).is_none())
                .count();
            Some((at, heading, &self.lines[at + 1..at + 1 + length]))
        };
        self.lines.iter().enumerate().filter_map(section).collect()
    }

    /// The `file:line` that a line names, if that is the project's own code.
    fn own_place(&self, line: &str) -> Option<String> {
        const FOREIGN: [&str; 6] = ["node_modules/", "site-packages/", ".venv/", "vendor/", "target/", "library/"];
        static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([^\s("'`:]+\.[A-Za-z]\w*)(?::|", line )(\d+)"#));
        let line = line.replace(&format!("file://{}", self.root), "").replace(&self.root, "");
        let found = PLACE.captures(&line)?;
        let path = found[1].trim_start_matches("./");
        let is_foreign = path.starts_with(['/', '<'])
            || path.starts_with("..")
            || FOREIGN.iter().any(|folder| path.starts_with(folder) || path.contains(&format!("/{folder}")));
        (!is_foreign).then(|| format!("{path}:{}", &found[2]))
    }
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid regex")
}

/// The lines that say something, less the indentation that they share.
fn join<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let lines: Vec<_> = lines.into_iter().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    let margin = lines.iter().map(|line| line.len() - line.trim_start_matches([' ', '\t']).len()).min().unwrap_or(0);
    lines.iter().map(|line| &line[margin..]).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests;
