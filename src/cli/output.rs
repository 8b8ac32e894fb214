//! Writes to the terminal. Text from models and repositories loses its control characters here,
//! and a reader that has gone away is no error.

use std::io::Write;

use brant::server::now_ms;
use brant::{Failure, Outcome, printable};
use console::style;
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// A command's result: `value` as JSON, or else what `text` makes of it.
    pub fn result<T: Serialize>(self, value: &T, text: impl FnOnce(&T) -> String) {
        if self.json {
            write(&serde_json::to_vec_pretty(value).unwrap_or_default());
            write(b"\n");
        } else {
            print(&text(value));
        }
    }

    pub fn failure(self, failure: &Failure) {
        let (error, hint) = (style("error:").for_stderr().red().bold(), style("hint:").for_stderr().bold());
        let _ =
            writeln!(std::io::stderr(), "{error} {}\n{hint} {}", printable(&failure.message), printable(&failure.hint));
        self.result(&serde_json::json!({"error": failure}), |_| String::new());
    }
}

pub fn print(text: &str) {
    if !text.is_empty() {
        write(format!("{}\n", printable(text).trim_end_matches('\n')).as_bytes());
    }
}

pub fn write(bytes: &[u8]) {
    let _ = std::io::stdout().write_all(bytes);
}

/// A line about progress, on stderr.
pub fn say(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(text));
}

pub fn warn(text: &str) {
    say(&format!("warning: {text}"));
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn first_line(text: &str, width: usize) -> String {
    console::truncate_str(printable(text).trim().lines().next().unwrap_or_default(), width, "…").into_owned()
}

pub fn indent(text: &str) -> String {
    text.trim_end().lines().map(|line| format!("    {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

pub fn tokens(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        1000..1_000_000 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

/// `+3 -1`, or nothing for a task without changes.
pub fn size(task: &Outcome) -> String {
    let lines = task.lines_added.zip(task.lines_removed).filter(|_| task.commit.is_some());
    lines.map(|(added, removed)| format!("+{added} -{removed}")).unwrap_or_default()
}

/// How long ago a time was that is given in milliseconds since 1970.
pub fn ago(at_ms: u64) -> String {
    match (now_ms() as u64).saturating_sub(at_ms) / 1000 {
        seconds @ 0..120 => format!("{seconds} s ago"),
        seconds @ 120..7200 => format!("{} min ago", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

/// Rows with their columns lined up.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| console::pad_str(cell, width, console::Alignment::Left, None).into_owned());
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
