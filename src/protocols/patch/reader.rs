//! A place in a patch's lines, which the formats' parsers move forward.

use crate::model::{Code, Failure};
use crate::protocols::text;

pub const MAX_PATCH_BYTES: usize = 64 << 20;

pub struct Reader<'a> {
    pub lines: Vec<&'a str>,
    pub at: usize,
    /// A Markdown fence opens before the patch.
    pub fenced: bool,
}

impl<'a> Reader<'a> {
    pub fn peek(&self) -> Option<&'a str> {
        self.lines.get(self.at).copied()
    }

    pub fn rest(&self) -> &[&'a str] {
        &self.lines[self.at.min(self.lines.len())..]
    }

    /// Takes the next line if `read` makes something of it.
    pub fn take<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let value = read(self.peek()?)?;
        self.at += 1;
        Some(value)
    }

    pub fn skip_blank_lines(&mut self) {
        while self.take(|line| line.trim().is_empty().then_some(())).is_some() {}
    }

    /// An error about the line that comes next.
    pub fn invalid(&self, problem: &str) -> Failure {
        let place = match self.peek() {
            Some(line) => format!("line {} of the patch, `{}`", self.at + 1, text::clip(line, 80)),
            None => "the end of the patch".to_owned(),
        };
        Failure::new(Code::InvalidPatch, problem).at(place)
    }
}

pub fn is_fence(line: &str) -> bool {
    line.starts_with("```") || line.starts_with("~~~")
}
