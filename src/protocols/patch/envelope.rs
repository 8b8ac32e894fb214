//! The two formats made of `***` directives: SEARCH/REPLACE, and Codex's.
//!
//! ```text
//! patch     = ["*** Begin Patch"] operation+ ["*** End Patch"]
//! operation = "*** Create File: " path  raw-line*
//!           | "*** Add File: " path     ("+" line)*
//!           | "*** Delete File: " path
//!           | "*** Rename File: " path " -> " path
//!           | "*** Update File: " path  ["*** Move to: " path]  (block+ | hunk*)
//! block     = "<<<<<<< SEARCH" line+ "=======" line* ">>>>>>> REPLACE"
//! hunk      = ("@@" [anchor])*  ((" " | "-" | "+") line)+  ["*** End of File"]
//! ```
//! Directives ignore case.

use super::directive::{Directive, directive};
use super::reader::{Reader, is_fence};
use super::{Block, Hunk, HunkLine, Operation, Role, unified};
use crate::model::Result;

pub const GRAMMAR: &str = "Send a unified diff, or these directives: `*** Update File: PATH` followed by blocks of \
    `<<<<<<< SEARCH`, old lines, `=======`, new lines, `>>>>>>> REPLACE`; `*** Create File: PATH` followed by the content; \
    `*** Delete File: PATH`; `*** Rename File: OLD -> NEW`.";

/// Each block searches the whole file, so their number bounds the time.
const MAX_BLOCKS: usize = 1000;

pub fn parse(reader: &mut Reader<'_>) -> Result<Vec<Operation>> {
    drop_closing_fence(reader);
    let mut operations = Vec::new();
    let mut ended = false;
    loop {
        reader.skip_blank_lines();
        let Some(line) = reader.peek() else { return Ok(operations) };
        let found = directive(line);
        let path = |reader: &mut Reader<'_>, path: &str| {
            reader
                .take(|_| (!path.is_empty()).then(|| path.to_owned()))
                .ok_or_else(|| reader.invalid("the path is missing"))
        };
        match found {
            Some(Directive::Begin | Directive::End) => reader.at += 1,
            Some(Directive::Create(name)) => {
                operations.push(Operation::Create { path: path(reader, name)?, content: raw_content(reader) })
            }
            Some(Directive::Add(name)) => {
                operations.push(Operation::Create { path: path(reader, name)?, content: added_content(reader)? })
            }
            Some(Directive::Delete(name)) => operations.push(Operation::Delete { path: path(reader, name)? }),
            Some(Directive::Rename(paths)) => operations.push(rename(reader, paths)?),
            Some(Directive::Update(name)) => {
                let path = path(reader, name)?;
                operations.extend(update(reader, path)?);
            }
            Some(Directive::MoveTo(_) | Directive::EndOfFile) => {
                return Err(reader.invalid("this belongs under `*** Update File:`"));
            }
            Some(Directive::Unknown) => return Err(reader.invalid("unknown directive").hint(GRAMMAR)),
            // Models go on talking after the patch.
            None if ended && !line.starts_with(['*', '<', '@']) && !unified::starts_at(reader.rest()) => reader.at += 1,
            None => return Err(reader.invalid("expected a directive").hint(GRAMMAR)),
        }
        ended = found.map_or(ended, |found| found == Directive::End);
    }
}

/// Without `*** End Patch`, the fence would become the last line of a created file.
fn drop_closing_fence(reader: &mut Reader<'_>) {
    let last = reader.lines.iter().rposition(|line| is_fence(line) || directive(line).is_some());
    if let Some(fence) = last.filter(|&last| reader.fenced && is_fence(reader.lines[last])) {
        reader.lines.truncate(fence);
    }
}

fn rename(reader: &mut Reader<'_>, paths: &str) -> Result<Operation> {
    match paths.split("->").map(str::trim).collect::<Vec<_>>()[..] {
        [from, to] if !from.is_empty() && !to.is_empty() => {
            reader.at += 1;
            Ok(Operation::Rename { from: from.to_owned(), to: to.to_owned() })
        }
        _ => Err(reader.invalid("expected `*** Rename File: OLD -> NEW`")),
    }
}

fn raw_content(reader: &mut Reader<'_>) -> String {
    let lines: Vec<_> = std::iter::from_fn(|| reader.take(|line| directive(line).is_none().then_some(line))).collect();
    format!("{}\n", lines.join("\n").trim_end_matches('\n'))
}

fn added_content(reader: &mut Reader<'_>) -> Result<String> {
    let (mut content, mut blank_lines) = (String::new(), 0);
    while let Some(line) = reader.peek().filter(|line| directive(line).is_none()) {
        match line.strip_prefix('+') {
            Some(text) => content.extend(["\n".repeat(std::mem::take(&mut blank_lines)).as_str(), text, "\n"]),
            None if line.is_empty() => blank_lines += 1,
            None => {
                let failure = reader.invalid("every line of an added file starts with `+`");
                return Err(failure.hint("Add the `+`, or use `*** Create File:`, which takes the content as it is."));
            }
        }
        reader.at += 1;
    }
    Ok(content)
}

fn update(reader: &mut Reader<'_>, path: String) -> Result<Vec<Operation>> {
    let moved = reader.take(|line| match directive(line)? {
        Directive::MoveTo(to) if !to.is_empty() => Some(Operation::Rename { from: path.clone(), to: to.to_owned() }),
        _ => None,
    });
    reader.skip_blank_lines();
    let change = if reader.peek().is_some_and(opens_block) {
        Some(Operation::Replace { path, blocks: blocks(reader)? })
    } else {
        Some(hunks(reader)?).filter(|hunks| !hunks.is_empty()).map(|hunks| Operation::Hunks { path, hunks })
    };
    if change.is_none() && moved.is_none() {
        return Err(reader.invalid("the update before this has no change").hint(GRAMMAR));
    }
    Ok(change.into_iter().chain(moved).collect())
}

/// Models miscount the arrows.
fn is_marker(line: &str, arrow: char, word: &str) -> bool {
    let rest = line.trim_start_matches(arrow);
    (5..=9).contains(&(line.len() - rest.len())) && rest.trim().eq_ignore_ascii_case(word)
}

fn opens_block(line: &str) -> bool {
    is_marker(line.trim_start(), '<', "SEARCH")
}

fn blocks(reader: &mut Reader<'_>) -> Result<Vec<Block>> {
    let mut blocks = Vec::new();
    while let Some(opener) = reader.peek().filter(|line| opens_block(line)) {
        if blocks.len() == MAX_BLOCKS {
            return Err(reader
                .invalid("one update may have at most 1,000 blocks")
                .hint("Send a unified diff, which has no such limit."));
        }
        let rest = &reader.rest()[1..];
        // A marker may be padded as the first one is. With other padding it is content.
        let padding = &opener[..opener.len() - opener.trim_start().len()];
        let is = |line: &str, arrow, word| is_marker(line.strip_prefix(padding).unwrap_or(line), arrow, word);
        let end = rest.iter().position(|line| is(line, '>', "REPLACE") || is(line, '<', "SEARCH"));
        let Some(body) = end.filter(|&end| is(rest[end], '>', "REPLACE")).map(|end| &rest[..end]) else {
            return Err(reader.invalid("this block has no `>>>>>>> REPLACE` line"));
        };
        let is_divider = |line: &&str| line.strip_prefix(padding).unwrap_or(line).trim_end() == "=======";
        blocks.push(match body.split(is_divider).collect::<Vec<_>>()[..] {
            [search, replace] => {
                Block { search: search.join("\n"), replace: (!replace.is_empty()).then(|| replace.join("\n")) }
            }
            [_] => return Err(reader.invalid("this block has no `=======` line")),
            _ => {
                let failure =
                    reader.invalid("this block has several `=======` lines, so it is unclear where the old text ends");
                return Err(failure.hint("Use edit_file or a unified diff for text that holds `=======`."));
            }
        });
        reader.at += body.len() + 2;
        reader.skip_blank_lines();
    }
    Ok(blocks)
}

fn hunks(reader: &mut Reader<'_>) -> Result<Vec<Hunk>> {
    let mut hunks = Vec::new();
    loop {
        let mut hunk = Hunk::default();
        while let Some(header) = reader.take(|line| line.starts_with("@@").then_some(line)) {
            match unified::parse_range(header) {
                Some(range) => hunk.start = Some(range.start),
                None => hunk
                    .anchors
                    .extend(Some(header.trim_matches(['@', ' ']).to_owned()).filter(|anchor| !anchor.is_empty())),
            }
        }
        let first = reader.at;
        hunk.lines.extend(std::iter::from_fn(|| reader.take(HunkLine::parse)));
        // Empty lines at the end only set it apart from what follows.
        let spacing = reader.lines[first..reader.at].iter().rev().take_while(|line| line.is_empty()).count();
        hunk.lines.truncate(hunk.lines.len() - spacing);
        hunk.at_end = reader.take(|line| (directive(line)? == Directive::EndOfFile).then_some(())).is_some();
        if !hunk.lines.is_empty() {
            hunks.push(hunk);
        }
        reader.skip_blank_lines();
        match reader.peek() {
            Some(line) if line.starts_with("@@") => {}
            Some(line) if directive(line).is_none() => {
                return Err(reader
                    .invalid("expected `<<<<<<< SEARCH`, `@@`, or a line that starts with a space, `-` or `+`")
                    .hint(GRAMMAR));
            }
            _ if hunks.iter().flat_map(|hunk| &hunk.lines).all(|line| line.role == Role::Keep) => return Ok(Vec::new()),
            _ => return Ok(hunks),
        }
    }
}
