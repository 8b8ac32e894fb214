//! Finds the files of the repository that a command's output names, each with its line and message.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::log::{Finding, Log, pattern};
use super::readers::{FAILURES, WARNINGS};
use crate::model::Diagnostic;
use crate::protocols::text::{clip, name_of};

const MESSAGE_BYTES: usize = 1200;

/// The files of one commit.
pub struct Tracked<'a> {
    paths: HashSet<&'a str>,
    by_name: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Tracked<'a> {
    pub fn new(paths: impl Iterator<Item = &'a str>) -> Self {
        let paths: HashSet<_> = paths.collect();
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        paths.iter().for_each(|path| by_name.entry(name_of(path)).or_default().push(*path));
        Self { paths, by_name }
    }

    /// A tool that ran in another folder gives paths from there. `folders` are those that it is known to have been in.
    fn resolve(&self, path: &str, folders: &[String]) -> Option<&'a str> {
        let from = |folder: &String| {
            let mut steps: Vec<_> = folder.split('/').collect();
            for step in path.split('/') {
                if step == ".." { _ = steps.pop()? } else { steps.push(step) }
            }
            self.paths.get(steps.join("/").as_str()).copied()
        };
        let tail = format!("/{}", path.trim_start_matches("../"));
        let only_one = || {
            let mut fitting =
                self.by_name.get(name_of(path))?.iter().filter(|known| known.ends_with(&tail) || **known == &tail[1..]);
            fitting.next().copied().filter(|_| fitting.next().is_none())
        };
        let is_relative = !path.starts_with('/');
        is_relative.then(|| folders.iter().find_map(from).or(self.paths.get(path).copied()).or_else(only_one)).flatten()
    }
}

/// One run of a command.
pub struct Run<'a> {
    pub command: &'a str,
    pub output: &'a str,
    pub has_failed: bool,
    /// Where the project lay.
    pub root: &'a str,
}

/// In order of path and line. If the command failed on errors, its warnings don't count.
pub fn diagnostics(run: &Run<'_>, tracked: &Tracked<'_>) -> Vec<Diagnostic> {
    static CHANGE_FOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[\s(;&])cd +(?:\./)?([\w./-]*\w)"));
    let log = Log::new(run.output, run.root);
    let folders: Vec<_> = CHANGE_FOLDER.captures_iter(run.command).map(|found| found[1].to_owned()).collect();
    let resolve = |path: &str| tracked.resolve(log.relative(path), &folders).map(str::to_owned);
    let located = |Finding { test, message, place }: Finding| {
        let (path, line) = place.as_ref()?.rsplit_once(':')?;
        let is_failed_test = test.is_some();
        let message = test.map_or(message.clone(), |test| format!("{test} failed: {message}"));
        Some(Diagnostic {
            path: resolve(path)?,
            line: line.parse().ok(),
            message: clip(&message, MESSAGE_BYTES).into_owned(),
            is_failed_test,
        })
    };
    let read = |readers: &[fn(&Log<'_>) -> Vec<Finding>]| {
        readers.iter().flat_map(|read| read(&log)).filter_map(located).collect::<Vec<_>>()
    };
    let mut found = read(&FAILURES);
    if found.is_empty() || !run.has_failed {
        found.extend(read(&WARNINGS));
    }
    let plain: Vec<_> = log.lines.iter().filter_map(|line| plain_line(line, resolve)).collect();
    // A search may well print lines that look like a compiler's errors.
    let is_listing =
        !run.has_failed && plain.len() * 10 >= log.lines.iter().filter(|line| !line.is_empty()).count() * 9;
    if found.is_empty() || is_listing {
        found = plain;
    }
    found.sort();
    // Compilers repeat a report for each target that has the file.
    found.dedup();
    found
}

/// `path`, `path:line:text`, or what formatters and pytest's summary say of a whole file.
fn plain_line(line: &str, resolve: impl Fn(&str) -> Option<String>) -> Option<Diagnostic> {
    static NUMBERED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:Diff in )?(.+?):(\d+)(?::\d+)?(?::\s*(.*))?$"));
    static WHOLE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:[Ww]ould reformat:? (.+)|\[warn\] (.+)|(?:FAILED|ERROR) (.+?)(?:::| - |$).*)$"));
    let message = |text: &str| clip(text.trim(), MESSAGE_BYTES).into_owned();
    let numbered = || {
        let found = NUMBERED.captures(line)?;
        let text = found.get(3).map_or("", |text| text.as_str());
        let path = resolve(&found[1]).filter(|_| !text.starts_with("note:"))?;
        Some(Diagnostic::new(path, found[2].parse().ok(), message(text)))
    };
    let whole = || {
        let (_, [path]) = WHOLE.captures(line)?.extract();
        let is_failed_test = line.starts_with("FAILED ") || line.starts_with("ERROR ");
        Some(Diagnostic { is_failed_test, ..Diagnostic::new(resolve(path)?, None, message(line)) })
    };
    let bare = || Some(Diagnostic::new(resolve(line.trim_end())?, None, ""));
    numbered().or_else(whole).or_else(bare)
}

/// How many tests passed, by the summaries of the usual runners. Only counts of one command can be compared.
pub fn tests_passed(output: &str) -> Option<u64> {
    static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?m)(\d+) pass(?:ed|ing)\b|^Ran (\d+) tests?\b|^[#ℹ] pass (\d+)|Tests run: (\d+)|tests failed out of (\d+)",
        )
    });
    let counts = SUMMARY.captures_iter(output).filter_map(|found| found.extract::<1>().1[0].parse::<u64>().ok());
    counts.reduce(u64::saturating_add)
}
