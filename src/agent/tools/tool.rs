//! What a built-in tool is, and what it is handed.

use std::time::Duration;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::agent::workspace::Workspace;
use crate::files::{Change, EditOptions, EditReport, Page};
use crate::model::{Code, OrFail, Result};
use crate::protocols::chat::Message;
use crate::protocols::text;

/// Begins a failed edit's result. Without it, models go on as if the edit had been made.
pub const UNCHANGED: &str = "no file was changed";

pub struct Tool {
    pub name: &'static str,
    /// Every request pays for these words.
    pub description: &'static str,
    pub parameters: fn() -> Value,
    pub effect: Effect,
    pub run: for<'a> fn(Call<'a>) -> BoxFuture<'a, Result<String>>,
}

/// What a tool does to the worktree.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    /// The same call on the same files makes the same change.
    Edits,
    /// It runs a command in the sandbox.
    Runs,
    /// It is no built-in tool, and may act outside the sandbox.
    Unknown,
}

/// What bounds one call.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub result_bytes: usize,
    pub time: Duration,
}

pub struct Call<'a> {
    pub workspace: &'a mut Workspace,
    pub arguments: Value,
    /// The conversation so far.
    pub seen: &'a [Message],
    pub allowance: Allowance,
}

impl Call<'_> {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.arguments).or_fail(Code::InvalidInput, "the arguments")
    }

    pub fn page(&self, Paging { offset, limit }: Paging, default_limit: usize) -> Page {
        let limit = limit.unwrap_or(default_limit).max(1);
        Page { offset: offset.unwrap_or(0), limit, max_bytes: self.allowance.result_bytes }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Paging {
    offset: Option<usize>,
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Force {
    /// Insist after a refusal
    #[serde(default)]
    force: bool,
}

impl Force {
    pub fn options(self) -> EditOptions {
        EditOptions::default().force(self.force)
    }
}

/// An edit's result for the model: the files, then the changed lines.
pub fn describe(report: &EditReport) -> String {
    const DIFF_BYTES: usize = 2000;
    // The model has just written every line of a new file.
    if report.files.iter().all(|file| file.change == Change::Created) {
        return summarise(report);
    }
    let headings = if report.files.len() == 1 { 2 } else { 0 };
    let diff: Vec<_> = report.diff.lines().skip(headings).map(|line| text::clip(line, 200)).collect();
    format!("{}\n{}", summarise(report), text::head_and_tail(&diff.join("\n"), DIFF_BYTES))
}

pub fn summarise(report: &EditReport) -> String {
    if report.files.is_empty() {
        return "Nothing changed: the files were like that already.".to_owned();
    }
    let files: Vec<_> = report.files.iter().map(ToString::to_string).collect();
    let places =
        report.matches.filter(|places| *places > 1).map(|places| format!(" ({places} places)")).unwrap_or_default();
    let start = if report.dry_run { "Dry run, nothing written. It would have" } else { "Done:" };
    let mut lines = vec![format!("{start} {}{places}.", text::some_of(&files))];
    lines.extend(report.warnings.iter().map(|warning| format!("Note: {warning}.")));
    lines.join("\n")
}
