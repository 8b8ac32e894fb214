//! Patches in the three formats that models and people write. Parsing touches no disk.

mod binary;
mod directive;
mod envelope;
mod operation;
mod padding;
mod reader;
mod unified;

pub use operation::{Block, FileDiff, Hunk, HunkLine, Operation, Relation, Role};

use self::reader::{MAX_PATCH_BYTES, Reader, is_fence};
use super::text;
use crate::model::{Code, Failure, Result};

/// Detects the format and parses the patch.
pub fn parse(patch: &[u8]) -> Result<Vec<Operation>> {
    if patch.len() > MAX_PATCH_BYTES {
        return Err(Failure::new(Code::TooLarge, "the patch is over the limit of 64 MiB"));
    }
    // PowerShell's `>` writes UTF-16. Anything else keeps its bytes, since a diff quotes files as they are.
    let text = match text::is_utf16(patch) {
        true => text::decode(patch).map(|(text, _)| text).unwrap_or_default(),
        false => text::from_bytes(patch.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(patch)),
    };
    let mut lines: Vec<&str> = text.strip_suffix('\n').unwrap_or(&text).split('\n').collect();
    let starts = |at: &usize| directive::starts_at(lines[*at]) || unified::starts_at(&lines[*at..]);
    let strict = (0..lines.len()).find(starts);
    // Before a diff, a padded directive is part of a commit's message.
    let is_diff = strict.is_some_and(|start| unified::starts_at(&lines[start..]));
    let padded = || lines.iter().position(|line| directive::starts_at(line.trim_start()));
    let start = if is_diff { strict } else { padded() }.ok_or_else(|| no_patch(&text))?;
    if lines[start].ends_with('\r') {
        // The patch itself was saved with CRLF; its own carriage returns aren't content.
        lines.iter_mut().for_each(|line| *line = line.strip_suffix('\r').unwrap_or(line));
    }
    if !is_diff {
        padding::remove(&mut lines[start..]);
    }
    let mut reader = Reader { lines, at: 0, fenced: false };
    skip_preamble(&mut reader, start)?;
    let operations = if is_diff { unified::parse(&mut reader) } else { envelope::parse(&mut reader) }?;
    if operations.is_empty() {
        return Err(Failure::new(Code::InvalidPatch, "the patch changes no file").hint(envelope::GRAMMAR));
    }
    Ok(operations)
}

fn no_patch(text: &str) -> Failure {
    // The codes can't just be taken out, since the files may hold some of their own.
    if text.lines().any(|line| line.starts_with("\x1b[")) {
        return Failure::new(Code::InvalidPatch, "the diff has a terminal's colour codes in it")
            .hint("Make it again with `git diff --no-color`, or `diff --color=never`.");
    }
    let message = "this is no patch: it has no `*** Update File:` line and no `---` and `+++` lines";
    Failure::new(Code::InvalidPatch, message).hint(envelope::GRAMMAR)
}

/// Passes over prose or a commit message, but never over something that asks for a change.
fn skip_preamble(reader: &mut Reader<'_>, start: usize) -> Result<()> {
    while reader.at < start {
        let line = reader.lines[reader.at];
        if ["@@ ", "<<<<<<<", "Only in ", "Binary files "].iter().any(|sign| line.starts_with(sign)) {
            return Err(unified::stray_line(reader));
        }
        reader.fenced ^= is_fence(line);
        reader.at += 1;
    }
    Ok(())
}
