//! Findings with the code around them, so that a worker need not search.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::model::Diagnostic;
use crate::protocols::text::{clip, count};

const LINES_AROUND: usize = 4;
const LINE_BYTES: usize = 240;
/// Past this, messages are cut to their first lines and no more code is shown.
const MOST_BYTES: usize = 10_000;
const MOST_LISTED: usize = 60;

/// The findings must be in order. `lines_of` gives a file's lines.
pub fn render<'a>(findings: &[&Diagnostic], lines_of: impl Fn(&str) -> &'a [&'a str]) -> String {
    let mut text = String::new();
    let (listed, left_out) = findings.split_at(findings.len().min(MOST_LISTED));
    for in_file in listed.chunk_by(|one, other| one.path == other.path) {
        let is_brief = text.len() + in_file.iter().map(|finding| finding.message.len()).sum::<usize>() > MOST_BYTES / 2;
        for finding in in_file.iter().map(ToString::to_string) {
            let _ = writeln!(text, "{}", if is_brief { finding.lines().next().unwrap_or_default() } else { &finding });
        }
        let (path, lines) = (&in_file[0].path, lines_of(&in_file[0].path));
        let around =
            |line: usize| line.saturating_sub(LINES_AROUND).max(1)..=line.saturating_add(LINES_AROUND).min(lines.len());
        let shown: BTreeSet<_> = in_file.iter().filter_map(|finding| finding.line).flat_map(around).collect();
        let mut last = None;
        for number in shown {
            if text.len() >= MOST_BYTES {
                break;
            }
            match last.replace(number) {
                None => text += &format!("\nThe code in {path}, with line numbers:\n"),
                Some(last) if last + 1 < number => text += "…\n",
                Some(_) => {}
            }
            let _ = writeln!(text, "{number}|{}", clip(lines[number - 1], LINE_BYTES));
        }
        text.push('\n');
    }
    text.extend((!left_out.is_empty()).then(|| format!("[{} left out]", count(left_out.len(), "more finding"))));
    text.trim_end().to_owned()
}
