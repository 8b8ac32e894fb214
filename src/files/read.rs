//! Shows files and folders to a model, a bounded page at a time.

use std::fmt::Write;

use super::Files;
use super::paths::{LastLink, io_failure, not_text, os_path};
use super::walk::Kind;
use crate::ast;
use crate::model::{Code, Failure, Result};
use crate::policy::twins;
use crate::protocols::text::{self, Encoding, clip};

const MAX_LINE_BYTES: usize = 2000;

/// Which part of a long list to show.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    pub offset: usize,
    pub limit: usize,
    pub max_bytes: usize,
}

impl Page {
    /// The items of this page, a line or more each, and how to get the next page.
    pub fn render(self, items: impl IntoIterator<Item = String>, nothing: &str) -> String {
        let mut page = String::new();
        for (nth, item) in items.into_iter().enumerate().skip(self.offset) {
            if !page.is_empty() && (nth - self.offset >= self.limit || page.len() + item.len() > self.max_bytes) {
                return format!("{page}[next_offset: {nth}. There is more: call again with offset={nth}.]");
            }
            page.extend([&item, "\n"]);
        }
        match (page.pop(), self.offset) {
            (Some(_), _) => page,
            (None, 0) => nothing.to_owned(),
            (None, offset) => format!("There is nothing at offset {offset}."),
        }
    }
}

impl Files {
    /// The whole of a text file, in whatever encoding it is saved.
    pub fn read(&self, path: &str) -> Result<String> {
        let path = self.resolve(path, LastLink::Follow)?;
        text::decode(&self.read_bytes(&path)?).map(|(text, _)| text).ok_or_else(|| not_text(&path))
    }

    /// Numbered lines, counted from 1, within about `max_bytes`.
    pub(crate) fn read_lines(
        &self,
        path: &str,
        start: Option<usize>,
        end: Option<usize>,
        max_bytes: usize,
    ) -> Result<String> {
        let given = path;
        let path = self.resolve(given, LastLink::Follow)?;
        if !self.has(&path) {
            return Err(self.missing(&path));
        }
        let (text, encoding) = text::decode(&self.read_bytes(&path)?).ok_or_else(|| not_text(&path))?;
        let total = text.lines().count();
        if total == 0 {
            return Ok(format!("{path} is empty."));
        }
        let (first, last) = (start.unwrap_or(1).max(1), end.unwrap_or(total).min(total));
        if first > last {
            let failure = Failure::new(Code::InvalidInput, format!("{path} has no lines in that range"));
            return Err(failure.hint(format!("Its lines are 1 to {total}.")));
        }
        let is_large = start.is_none() && end.is_none() && text.len() + total * 4 > max_bytes;
        let outline = is_large.then(|| ast::outline(&path, &text, max_bytes / 2)).flatten();
        let room = if outline.is_some() { max_bytes / 2 } else { max_bytes };
        let (mut page, mut shown) = (String::new(), first - 1);
        for line in text.lines().take(last).skip(shown) {
            if shown >= first && page.len() + line.len().min(MAX_LINE_BYTES) + 8 > room {
                break;
            }
            shown += 1;
            let _ = write!(page, "{shown}|{}", clip(line, MAX_LINE_BYTES));
            if line.len() > MAX_LINE_BYTES {
                let _ = write!(page, " [cut: the line has {} bytes; bash can show the rest]", line.len());
            }
            page.push('\n');
        }
        if shown < last {
            let _ = writeln!(
                page,
                "[Lines {first}-{shown} of {total}. For more, call again with start_line={}.]",
                shown + 1
            );
            page.extend(outline.iter().flat_map(|outline| ["Outline of the whole file, with line ranges:\n", outline]));
        }
        if path != given && twins::key(&path) == twins::key(given) {
            let _ = writeln!(page, "[The file's real name is `{path}`.]");
        }
        if encoding == Encoding::Windows1252 {
            page.push_str("[This file is not UTF-8. It is shown as Latin-1, which may be wrong, so add only ASCII.]\n");
        }
        page.pop();
        Ok(page)
    }

    pub(crate) fn list(&self, path: &str, max_depth: usize, page: Page) -> Result<String> {
        let path = self.resolve(path, LastLink::Follow)?;
        if !self.dir.metadata(os_path(&path)).map_err(|error| io_failure(&path, &error))?.is_dir() {
            return Err(
                Failure::new(Code::InvalidInput, format!("{path} is not a folder")).hint("Use read_file for a file.")
            );
        }
        let entries = self
            .walk(&path, max_depth)
            .into_iter()
            .map(|(path, kind)| if kind == Kind::Folder { path + "/" } else { path });
        Ok(page.render(entries, "The folder is empty, apart from any ignored files."))
    }
}
