//! Patches in the three formats that models and people write. Parsing touches no disk.

mod binary;
mod envelope;
mod unified;

pub use binary::BinaryChange;

use super::text;
use crate::model::{Code, Failure, Result};

pub const MAX_PATCH_BYTES: usize = 64 << 20;

/// One step of a patch. Each builds on those before it.
#[derive(Debug, PartialEq)]
pub enum Operation {
    Create { path: String, content: String },
    Delete { path: String },
    Rename { from: String, to: String },
    Replace { path: String, blocks: Vec<Block> },
    Hunks { path: String, hunks: Vec<Hunk> },
    Diff(FileDiff),
}

/// A SEARCH/REPLACE pair, each without its last line ending.
#[derive(Debug, PartialEq)]
pub struct Block {
    pub search: String,
    /// Absent when there is no line at all between the markers.
    pub replace: Option<String>,
}

/// One file's part of a unified diff.
#[derive(Debug, Default, PartialEq)]
pub struct FileDiff {
    /// Absent for a new file.
    pub old: Option<String>,
    /// Absent for a deleted file.
    pub new: Option<String>,
    pub relation: Relation,
    /// Git's mode for the new file.
    pub mode: Option<u32>,
    pub hunks: Vec<Hunk>,
    pub binary: Option<BinaryChange>,
}

/// What it means that a diff names two paths.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Relation {
    /// `diff` compared two copies, so only the files on disk can tell which is meant.
    #[default]
    Compared,
    /// The paths are exact, and the same.
    Same,
    Renamed,
    Copied,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hunk {
    /// The index of its first old line, if it claims one.
    pub start: Option<usize>,
    /// Lines that come before it, outermost first.
    pub anchors: Vec<String>,
    /// Its old lines end the file.
    pub at_end: bool,
    pub lines: Vec<HunkLine>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HunkLine {
    pub role: Role,
    /// With its line ending, unless the diff says that there is none.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Keep,
    Remove,
    Add,
}

impl Hunk {
    pub fn old_lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(|line| line.role != Role::Add).map(|line| line.text.as_str())
    }

    pub fn new_lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(|line| line.role != Role::Remove).map(|line| line.text.as_str())
    }
}

impl HunkLine {
    fn parse(line: &str) -> Option<Self> {
        let role = match line.bytes().next() {
            // Editors and models drop the space before an empty context line.
            None | Some(b' ' | b'\r') => Role::Keep,
            Some(b'-') => Role::Remove,
            Some(b'+') => Role::Add,
            Some(_) => return None,
        };
        let text = if line == "\r" { line } else { line.get(1..).unwrap_or_default() };
        Some(Self { role, text: format!("{text}\n") })
    }
}

/// Detects the format and parses the patch.
pub fn parse(patch: &[u8]) -> Result<Vec<Operation>> {
    if patch.len() > MAX_PATCH_BYTES {
        return Err(Failure::new(Code::TooLarge, "the patch is over the limit of 64 MiB"));
    }
    // PowerShell's `>` writes UTF-16. Anything else keeps its bytes, since a diff quotes files as they are.
    let text = match patch {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => text::decode(patch).map(|(text, _)| text).unwrap_or_default(),
        _ => text::from_bytes(patch.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(patch)),
    };
    let mut lines: Vec<&str> = text.strip_suffix('\n').unwrap_or(&text).split('\n').collect();
    let starts = |at: &usize| envelope::starts_at(lines[*at]) || unified::starts_at(&lines[*at..]);
    let Some(start) = (0..lines.len()).find(starts) else {
        return Err(Failure::new(
            Code::InvalidPatch,
            "this is no patch: it has no `*** Update File:` line and no `---` and `+++` lines",
        )
        .hint(envelope::GRAMMAR));
    };
    if lines[start].ends_with('\r') {
        // The patch itself was saved with CRLF; its own carriage returns aren't content.
        lines.iter_mut().for_each(|line| *line = line.strip_suffix('\r').unwrap_or(line));
    }
    let mut reader = Reader { lines, at: 0, fenced: false };
    reader.skip_preamble(start)?;
    let operations = if envelope::starts_at(reader.lines[start]) {
        envelope::parse(&mut reader)
    } else {
        unified::parse(&mut reader)
    }?;
    if operations.is_empty() {
        return Err(Failure::new(Code::InvalidPatch, "the patch changes no file").hint(envelope::GRAMMAR));
    }
    Ok(operations)
}

struct Reader<'a> {
    lines: Vec<&'a str>,
    at: usize,
    /// A Markdown fence opens before the patch.
    fenced: bool,
}

impl<'a> Reader<'a> {
    fn peek(&self) -> Option<&'a str> {
        self.lines.get(self.at).copied()
    }

    fn rest(&self) -> &[&'a str] {
        &self.lines[self.at.min(self.lines.len())..]
    }

    /// Takes the next line if `read` makes something of it.
    fn take<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let value = read(self.peek()?)?;
        self.at += 1;
        Some(value)
    }

    fn skip_blank_lines(&mut self) {
        while self.take(|line| line.trim().is_empty().then_some(())).is_some() {}
    }

    /// Passes over prose or a commit message, but never over something that asks for a change.
    fn skip_preamble(&mut self, start: usize) -> Result<()> {
        while self.at < start {
            let line = self.lines[self.at];
            if ["@@ ", "<<<<<<<", "Only in ", "Binary files "].iter().any(|sign| line.starts_with(sign)) {
                return Err(unified::stray_line(self));
            }
            self.fenced ^= is_fence(line);
            self.at += 1;
        }
        Ok(())
    }

    /// An error about the line that comes next.
    fn invalid(&self, problem: &str) -> Failure {
        let place = match self.peek() {
            Some(line) => format!("line {} of the patch, `{}`", self.at + 1, text::clip(line, 80)),
            None => "the end of the patch".to_owned(),
        };
        Failure::new(Code::InvalidPatch, problem).at(place)
    }
}

fn is_fence(line: &str) -> bool {
    line.starts_with("```") || line.starts_with("~~~")
}
