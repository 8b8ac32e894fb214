//! Unified diffs, as git, `diff -u` and models write them.
//!
//! ```text
//! file = ["diff --git " old new  git-header*]  ("--- " old  "+++ " new  hunk+ | binary)?
//! hunk = "@@ -" start ["," count] " +" start ["," count] " @@"  ((" " | "-" | "+") line | "\" remark)*
//! ```
//! A hunk's counts are believed only if it ends where they say, since models can't count.

use super::binary::BinaryChange;
use super::reader::{Reader, is_fence};
use super::{FileDiff, Hunk, HunkLine, Operation, Relation, Role, directive};
use crate::model::{Failure, Result};
use crate::protocols::text;

const GIT_HEADER: &str = "diff --git ";

pub fn starts_at(lines: &[&str]) -> bool {
    match lines {
        [first, ..] if first.starts_with(GIT_HEADER) => true,
        [old, new, ..] => old.starts_with("--- ") && new.starts_with("+++ "),
        _ => false,
    }
}

pub fn parse(reader: &mut Reader<'_>) -> Result<Vec<Operation>> {
    let mut operations = Vec::new();
    // After a closing fence or a mail's signature comes prose.
    let mut in_prose = false;
    while let Some(line) = reader.peek() {
        if starts_at(reader.rest()) {
            operations.push(Operation::Diff(file(reader)?));
            in_prose = false;
            continue;
        }
        in_prose |= is_fence(line) || line == "-- " || line.starts_with("From ");
        let between_files =
            line.trim().is_empty() || ["diff ", "Index: ", "index ", "===="].iter().any(|sign| line.starts_with(sign));
        if !(between_files || in_prose) || line.starts_with("@@") || directive::starts_at(line) {
            return Err(stray_line(reader));
        }
        reader.at += 1;
    }
    Ok(operations)
}

pub fn stray_line(reader: &Reader<'_>) -> Failure {
    let line = reader.peek().unwrap_or_default();
    if line.starts_with("Only in ") {
        reader.invalid("the diff leaves out this file's content").hint("Make the diff with `diff -ruN`.")
    } else if line.starts_with("Binary files ") {
        reader.invalid("the diff leaves out this binary file's content").hint("Make the diff with `git diff --binary`.")
    } else {
        reader.invalid("this line belongs to no file or hunk").hint(
            "Each file starts with `--- a/PATH` and `+++ b/PATH`, each hunk with `@@`, and each line in a hunk with a space, `-` or `+`.",
        )
    }
}

fn file(reader: &mut Reader<'_>) -> Result<FileDiff> {
    let mut diff = FileDiff::default();
    let git_paths = reader.take(|line| line.strip_prefix(GIT_HEADER));
    if let Some(paths) = git_paths {
        git_headers(reader, paths, &mut diff)?;
    }
    if reader.take(|line| (line == "GIT binary patch").then_some(())).is_some() {
        diff.binary = Some(BinaryChange::parse(reader)?);
    } else if let [old, new, ..] = *reader.rest()
        && old.starts_with("--- ")
        && new.starts_with("+++ ")
    {
        reader.at += 2;
        while reader.peek().is_some_and(|line| line.starts_with("@@")) {
            diff.hunks.push(hunk(reader)?);
        }
        if diff.hunks.is_empty() {
            return Err(reader.invalid("expected a hunk, which starts with `@@`"));
        }
        if matches!(diff.relation, Relation::Compared | Relation::Same) {
            name_sides(&mut diff, &old[4..], &new[4..]);
        }
    } else if diff.old == diff.new && diff.mode.is_none() {
        return Err(stray_line(reader));
    }
    if diff.old.is_none() && diff.new.is_none() {
        return Err(reader.invalid("the diff before this names no file"));
    }
    Ok(diff)
}

fn git_headers(reader: &mut Reader<'_>, paths: &str, diff: &mut FileDiff) -> Result<()> {
    let path = same_path_twice(paths);
    *diff = FileDiff { old: path.clone(), new: path, relation: Relation::Same, ..FileDiff::default() };
    while let Some(line) = reader.peek() {
        let value = |name: &str| line.strip_prefix(name);
        let mode = |digits: &str| match digits.trim() {
            "100644" | "100664" => Ok(Some(0o100_644)),
            "100755" => Ok(Some(0o100_755)),
            "120000" => Ok(Some(0o120_000)),
            _ => {
                Err(reader.invalid("only files and symlinks can be patched").hint("Leave submodules out of the diff."))
            }
        };
        if let Some(digits) = value("new file mode ") {
            (diff.old, diff.mode) = (None, mode(digits)?);
        } else if let Some(digits) = value("new mode ") {
            diff.mode = mode(digits)?;
        } else if value("deleted file mode ").is_some() {
            diff.new = None;
        } else if let Some(from) = value("rename from ") {
            (diff.old, diff.relation) = (Some(unquote(from).0), Relation::Renamed);
        } else if let Some(from) = value("copy from ") {
            (diff.old, diff.relation) = (Some(unquote(from).0), Relation::Copied);
        } else if let Some(to) = value("rename to ").or(value("copy to ")) {
            diff.new = Some(unquote(to).0);
        } else if let Some(index) = value("index ") {
            // Only this line tells that a changed file is a symlink.
            if let Some((_, digits @ ("120000" | "160000"))) = index.split_once(' ') {
                diff.mode = mode(digits)?;
            }
        } else if !["old mode ", "similarity index ", "dissimilarity index "].iter().any(|name| line.starts_with(name))
        {
            break;
        }
        reader.at += 1;
    }
    Ok(())
}

/// The path in `a/PATH b/PATH`, where it may hold spaces.
fn same_path_twice(paths: &str) -> Option<String> {
    let splits =
        paths.match_indices(' ').take(64).map(|(at, _)| (unquote(&paths[..at]).0, unquote(&paths[at + 1..]).0));
    splits.into_iter().find_map(|(old, new)| {
        if old == new {
            Some(new)
        } else {
            Some(below_top(&new)?.to_owned()).filter(|path| below_top(&old) == Some(path))
        }
    })
}

fn below_top(path: &str) -> Option<&str> {
    path.split_once('/').map(|(_, rest)| rest)
}

fn name_sides(diff: &mut FileDiff, old: &str, new: &str) {
    let side = |header: &str, is_empty: bool| {
        let (path, time) = unquote(header);
        // `diff -N` dates a missing file to the epoch, in local time.
        let at_epoch = is_empty && (time.contains("1970-01-01") || time.contains("1969-12-31"));
        let absent = path == "/dev/null" || at_epoch;
        (path, absent)
    };
    let (old, created) = side(old, diff.hunks.iter().all(|hunk| hunk.old_lines().next().is_none()));
    let (new, deleted) = side(new, diff.hunks.iter().all(|hunk| hunk.new_lines().next().is_none()));
    let known = diff.new.clone().or(diff.old.clone());
    let (old, new) = match (known, below_top(&old), below_top(&new)) {
        (Some(path), _, _) => (path.clone(), path),
        (None, Some(left), Some(right)) if left == right && old != new && (created || deleted) => {
            (left.to_owned(), right.to_owned())
        }
        (None, ..) => {
            let prefixed = (created || old.starts_with("a/")) && (deleted || new.starts_with("b/"));
            let strip = |path: &str| below_top(path).filter(|_| prefixed).unwrap_or(path).to_owned();
            (strip(&old), strip(&new))
        }
    };
    diff.relation = if old == new { Relation::Same } else { Relation::Compared };
    (diff.old, diff.new) = ((!created).then_some(old), (!deleted).then_some(new));
}

/// A path, in C quotes or up to a tab, and what follows it.
fn unquote(header: &str) -> (String, &str) {
    let Some(quoted) = header.strip_prefix('"') else {
        let (path, rest) = header.split_once('\t').unwrap_or((header.trim_end(), ""));
        return (path.to_owned(), rest);
    };
    let (mut path, mut rest) = (Vec::new(), &text::to_bytes(quoted)[..]);
    loop {
        let (byte, after) = match rest {
            [] | [b'"', ..] => return (text::from_bytes(&path), quoted.rsplit('"').next().unwrap_or_default()),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), after)
            }
            [b'\\', letter, after @ ..] => (
                b"abtnvfr".iter().zip(7..).find(|(known, _)| *known == letter).map_or(*letter, |(_, byte)| byte),
                after,
            ),
            [byte, after @ ..] => (*byte, after),
        };
        path.push(byte);
        rest = after;
    }
}

pub struct Range {
    /// The index of the first old line.
    pub start: usize,
    old_count: usize,
    new_count: usize,
}

pub fn parse_range(header: &str) -> Option<Range> {
    let mut words = header.trim_start_matches('@').split_whitespace();
    let mut side = |sign: char| {
        let range = words.next()?.strip_prefix(sign)?.trim_end_matches('@');
        let (line, count) = range.split_once(',').unwrap_or((range, "1"));
        Some((line.parse::<u32>().ok()? as usize, count.parse::<u32>().ok()? as usize))
    };
    let ((line, old_count), (_, new_count)) = (side('-')?, side('+')?);
    // An empty range names the line before it.
    Some(Range { start: if old_count == 0 { line } else { line.saturating_sub(1) }, old_count, new_count })
}

fn hunk(reader: &mut Reader<'_>) -> Result<Hunk> {
    let range = reader.peek().and_then(parse_range);
    let rest = &reader.rest()[1..];
    let length = range.as_ref().and_then(|range| counted_length(rest, range)).unwrap_or_else(|| apparent_length(rest));
    let mut hunk = Hunk { start: range.map(|range| range.start), ..Hunk::default() };
    for line in &rest[..length] {
        match HunkLine::parse(line) {
            Some(line) => hunk.lines.push(line),
            None => hunk
                .lines
                .last_mut()
                .into_iter()
                .for_each(|last| last.text.truncate(last.text.trim_end_matches('\n').len())),
        }
    }
    if hunk.lines.is_empty() {
        return Err(reader.invalid("this hunk has no lines"));
    }
    reader.at += 1 + length;
    reader.skip_blank_lines();
    Ok(hunk)
}

fn is_remark(line: &str) -> bool {
    line.starts_with("\\ ")
}

fn role(line: &str) -> Option<Role> {
    HunkLine::parse(line.get(..1).unwrap_or(line)).map(|line| line.role)
}

/// The hunk's length by its counts, if they hold.
fn counted_length(lines: &[&str], range: &Range) -> Option<usize> {
    let (mut old, mut new, mut length) = (range.old_count, range.new_count, 0);
    while old + new > 0 || lines.get(length).is_some_and(|line| is_remark(line)) {
        let line = lines.get(length)?;
        if !is_remark(line) {
            let role = role(line)?;
            old = old.checked_sub(usize::from(role != Role::Add))?;
            new = new.checked_sub(usize::from(role != Role::Remove))?;
        }
        length += 1;
    }
    let rest = &lines[length..];
    let is_signature = matches!(rest, ["-- ", version, ..] if role(version).is_none() && !version.starts_with("@@"));
    let is_only_space = rest[..apparent_length(rest)].iter().all(|line| line.trim().is_empty());
    (is_signature || is_only_space).then_some(length)
}

/// The hunk's length by the look of its lines.
fn apparent_length(lines: &[&str]) -> usize {
    let ends = |at: &usize| match &lines[*at..] {
        rest @ [_, _, next, ..] if starts_at(rest) && next.starts_with("@@") => true,
        rest => role(rest[0]).is_none() && !is_remark(rest[0]),
    };
    let length = (0..lines.len()).find(ends).unwrap_or(lines.len());
    length - lines[..length].iter().rev().take_while(|line| line.is_empty()).count()
}
