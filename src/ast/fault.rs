//! A fault in a file's syntax, and the refusal that shows it.

use crate::model::{Code, Failure};
use crate::protocols::text::clip;

pub struct Fault {
    /// A byte of the faulty line.
    pub at: usize,
    /// It may be empty.
    pub cause: String,
}

impl Fault {
    /// `line` counts from 1.
    pub fn in_line(text: &str, line: usize, cause: String) -> Self {
        Self { at: text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum(), cause }
    }

    pub fn refusal(&self, text: &str) -> Failure {
        let line = memchr::memchr_iter(b'\n', &text.as_bytes()[..self.at.min(text.len().saturating_sub(1))]).count();
        let excerpt = text.lines().enumerate().skip(line.saturating_sub(2)).take_while(|(nth, _)| *nth <= line + 2);
        let excerpt: Vec<_> = excerpt.map(|(nth, text)| format!("{}|{}", nth + 1, clip(text, 200))).collect();
        let cause = if self.cause.is_empty() { String::new() } else { format!(" ({})", clip(&self.cause, 200)) };
        Failure::new(
            Code::SyntaxError,
            format!("the edit would add a syntax error at line {}{cause}:\n{}", line + 1, excerpt.join("\n")),
        )
    }
}
