//! A diff by file, with its syntax highlighted.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::{Value, json};
use similar::{Algorithm, ChangeTag, DiffOp};
use tokio_util::task::AbortOnDropHandle;

use super::table::page_of;
use crate::ast::{PLAIN, Token, highlight};
use crate::git::Repo;
use crate::model::{Code, Failure, Oid, OrFail, Result};
use crate::protocols::text::decode;
use crate::server::http::extract::{Body, Query, Reply, Shared};

const FILES_PER_PAGE: usize = 50;
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_HIGHLIGHTED_BYTES: usize = 512 << 10;
const MAX_LINES: usize = 3000;
const MAX_LINE_BYTES: usize = 2000;
const CONTEXT_LINES: usize = 3;
/// After this a diff is coarser, and plain.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
pub struct Filter {
    #[serde(default)]
    search: String,
    #[serde(default)]
    offset: usize,
}

pub async fn files(State(service): Shared, Path(id): Path<String>, Query(filter): Query<Filter>) -> Reply {
    let change = service.orchestrator.change_of(&id).await?;
    let mut files = match &change {
        Some((repo, base, commit)) => repo.diff_stat(base, commit).await?,
        None => Vec::new(),
    };
    let whole = json!({
        "files": files.len(),
        "added": files.iter().filter_map(|file| file.added).sum::<u64>(),
        "removed": files.iter().filter_map(|file| file.removed).sum::<u64>(),
    });
    let search = filter.search.trim().to_lowercase();
    files.retain(|file| file.old_path.iter().chain([&file.path]).any(|path| path.to_lowercase().contains(&search)));
    let (files, paging) = page_of(files, filter.offset, FILES_PER_PAGE);
    let range = change.map(|(_, base, commit)| format!("{base}..{commit}"));
    Ok(Json(json!({"range": range, "whole": whole, "files": files, "paging": paging})))
}

#[derive(Deserialize)]
pub struct Wanted {
    files: Vec<Paths>,
}

#[derive(Deserialize)]
struct Paths {
    path: String,
    old_path: Option<String>,
}

/// Several files at once, since finding a plan's commits reads all of its tasks.
pub async fn hunks(State(service): Shared, Path(id): Path<String>, Body(wanted): Body<Wanted>) -> Reply {
    let unchanged = || Failure::new(Code::NotFound, "the work has changed nothing");
    let (repo, base, commit) = service.orchestrator.change_of(&id).await?.ok_or_else(unchanged)?;
    let deadline = Instant::now() + PATIENCE;
    let is_late = Arc::new(AtomicUsize::new(0));
    let alarm = is_late.clone();
    let _alarm = AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::time::sleep_until(deadline.into()).await;
        alarm.store(1, Ordering::Relaxed);
    }));

    let mut files = Vec::new();
    for Paths { path, old_path } in wanted.files.into_iter().take(FILES_PER_PAGE) {
        let old_path = old_path.as_ref().unwrap_or(&path);
        let (old, new) = tokio::try_join!(Version::read(&repo, &base, old_path), Version::read(&repo, &commit, &path))?;
        let is_late = is_late.clone();
        let comparing = tokio::task::spawn_blocking(move || compare(&path, &old, &new, deadline, &is_late));
        files.push(comparing.await.or_fail(Code::Crashed, "comparing a file")?);
    }
    Ok(Json(json!({"files": files})))
}

/// The hunks, and notes on what they don't show.
fn compare(path: &str, old: &Version, new: &Version, deadline: Instant, is_late: &AtomicUsize) -> Value {
    let mut notes = Vec::from_iter(match (&old.mode, &new.mode) {
        (None, None) => Some("The work has no such file.".to_owned()),
        (None, _) => Some("A new file.".to_owned()),
        (_, None) => Some("The file is deleted.".to_owned()),
        (Some(old), Some(new)) => (old != new).then(|| format!("Its mode changes from {old} to {new}.")),
    });
    let (old, new) = match (&old.text, &new.text) {
        (Ok(old), Ok(new)) => (old, new),
        (Err(why), _) | (_, Err(why)) => {
            notes.push(why.clone());
            return json!({"hunks": [], "notes": notes});
        }
    };
    let mut old = Side::plain(old);
    let mut new = Side::plain(new);
    // Comparing goes first, since it matters more.
    let operations =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old.texts(), &new.texts(), Some(deadline));
    if old.text.len().max(new.text.len()) > MAX_HIGHLIGHTED_BYTES {
        notes.push(format!("A file of over {} KiB is not highlighted.", MAX_HIGHLIGHTED_BYTES >> 10));
    } else {
        old.highlight(path, is_late);
        new.highlight(path, is_late);
    }
    if Instant::now() >= deadline {
        notes.push("This took too long, so it may lack highlighting, and show unchanged lines as changed.".to_owned());
    }
    let (hunks, left_out) = lay_out(operations, &old, &new);
    if left_out > 0 {
        notes.push(format!("{left_out} more lines follow these {MAX_LINES}; `brant diff` has them all."));
    }
    json!({"hunks": hunks, "notes": notes})
}

/// A file in one commit.
struct Version {
    /// Absent if the commit has no such file.
    mode: Option<String>,
    /// The error says why it can't be shown.
    text: Result<String, String>,
}

impl Version {
    async fn read(repo: &Repo, commit: &Oid, path: &str) -> Result<Self> {
        let listed = repo.git().args(["ls-tree", "--long", "--full-tree", "-z", commit, "--", path]).paths().await?;
        let about = listed.iter().filter_map(|entry| entry.split_once('\t')).find(|(_, name)| *name == path);
        let about: Vec<_> = about.iter().flat_map(|(about, _)| about.split_whitespace()).collect();
        let text = match about[..] {
            [_, "commit", oid, _] => Ok(format!("Subproject commit {oid}\n")),
            [_, "blob", _, size] if size.parse().is_ok_and(|size: u64| size > MAX_FILE_BYTES) => {
                Err(format!("A file of over {} MiB is not shown; `brant diff` has it.", MAX_FILE_BYTES >> 20))
            }
            [_, "blob", oid, _] => {
                let bytes = repo.git().args(["cat-file", "blob", oid]).bytes().await?;
                decode(&bytes).map(|(text, _)| text).ok_or_else(|| "A binary file is not shown.".to_owned())
            }
            _ => return Ok(Self { mode: None, text: Ok(String::new()) }),
        };
        Ok(Self { mode: Some(about[0].to_owned()), text })
    }
}

/// The text before or after the change.
struct Side<'a> {
    text: &'a str,
    lines: Vec<Range<usize>>,
    tokens: Vec<Token>,
}

impl<'a> Side<'a> {
    fn plain(text: &'a str) -> Self {
        let mut end = 0;
        let place = |line: &str| {
            end += line.len();
            end - line.len()..end
        };
        let lines = text.split_inclusive('\n').map(place).collect();
        Self { text, lines, tokens: vec![(0..text.len(), PLAIN)] }
    }

    fn highlight(&mut self, path: &str, is_late: &AtomicUsize) {
        if let Some(tokens) = highlight(path, self.text, is_late) {
            self.tokens = tokens;
        }
    }

    fn texts(&self) -> Vec<&str> {
        self.lines.iter().map(|line| &self.text[line.clone()]).collect()
    }

    /// A line as pairs of a kind and a text. What the page should say about the line has the kind `remark`.
    fn spans(&self, index: usize) -> Vec<(&'static str, String)> {
        let Range { start, end } = self.lines[index];
        let content = self.text[start..end].strip_suffix('\n');
        let length = content.map_or(end - start, str::len);
        let shown_end = self.text.floor_char_boundary(start + length.min(MAX_LINE_BYTES));
        let first = self.tokens.partition_point(|(range, _)| range.end <= start);
        let within = self.tokens[first..].iter().take_while(|(range, _)| range.start < shown_end);
        let span = |(range, kind): &Token| {
            // A grammar counts bytes, and one that is confused may stop within a character.
            let from = self.text.floor_char_boundary(range.start.max(start));
            let to = self.text.floor_char_boundary(range.end.min(shown_end));
            (*kind, self.text[from..to].to_owned())
        };
        let mut spans: Vec<_> = within.map(span).collect();
        let left_out = start + length - shown_end;
        spans.extend((left_out > 0).then(|| ("remark", format!("{left_out} more bytes"))));
        spans.extend(content.is_none().then(|| ("remark", "no line ending".to_owned())));
        spans
    }
}

/// The lines of each hunk, and how many lines there was no room for.
fn lay_out(operations: Vec<DiffOp>, old: &Side<'_>, new: &Side<'_>) -> (Vec<Vec<Value>>, usize) {
    let old_lines = old.texts();
    let new_lines = new.texts();
    let mut hunks = Vec::new();
    let mut total = 0;
    for group in similar::group_diff_ops(operations, CONTEXT_LINES) {
        let mut hunk = Vec::new();
        for change in group.iter().flat_map(|operation| operation.iter_changes(&old_lines, &new_lines)) {
            total += 1;
            if total > MAX_LINES {
                continue;
            }
            let (sign, spans) = match change.tag() {
                ChangeTag::Delete => ("-", change.old_index().map(|index| old.spans(index))),
                ChangeTag::Insert => ("+", change.new_index().map(|index| new.spans(index))),
                ChangeTag::Equal => (" ", change.new_index().map(|index| new.spans(index))),
            };
            let [old, new] = [change.old_index(), change.new_index()].map(|index| index.map(|index| index + 1));
            hunk.push(json!({"sign": sign, "old": old, "new": new, "spans": spans}));
        }
        hunks.extend((!hunk.is_empty()).then_some(hunk));
    }
    (hunks, total.saturating_sub(MAX_LINES))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diff(path: &str, old: &str, new: &str) -> Value {
        let version = |text: &str| Version { mode: Some("100644".into()), text: Ok(text.into()) };
        compare(path, &version(old), &version(new), Instant::now() + Duration::from_secs(600), &AtomicUsize::new(0))
    }

    #[test]
    fn a_token_over_several_lines_is_shared_out() {
        let expected = json!([[
            {"sign": " ", "old": 1, "new": 1, "spans": [["string", "'''a"]]},
            {"sign": "-", "old": 2, "new": null, "spans": [["string", "b"]]},
            {"sign": "-", "old": 3, "new": null, "spans": [["string", "'''"]]},
            {"sign": "+", "old": null, "new": 2, "spans": [["string", "c"]]},
            {"sign": "+", "old": null, "new": 3, "spans": [["string", "'''"], ["remark", "no line ending"]]},
        ]]);
        assert_eq!(diff("a.py", "'''a\nb\n'''\n", "'''a\nc\n'''"), json!({"hunks": expected, "notes": []}));
    }

    #[test]
    fn a_long_line_is_cut_between_characters() {
        let shown = diff("a", "", &format!("a{}\n", "é".repeat(MAX_LINE_BYTES)));
        assert_eq!(shown["hunks"][0][0]["spans"][1], json!(["remark", "2002 more bytes"]));
    }
}
