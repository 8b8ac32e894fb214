//! What a patch asks for, whichever format it came in.

use super::binary::BinaryChange;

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
    pub fn parse(line: &str) -> Option<Self> {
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
