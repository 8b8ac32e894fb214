//! Text search, on ripgrep's crates.

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::sinks::Bytes;
use grep_searcher::{Searcher, SearcherBuilder};

use super::walk::anywhere;
use super::{Files, Page};
use crate::model::{Code, Failure, Globs, Result};
use crate::protocols::text;

const LINE_BYTES: usize = 240;

pub struct TextQuery<'a> {
    pub text: &'a str,
    pub is_regex: bool,
    pub path: Option<&'a str>,
    pub glob: Option<&'a str>,
}

impl Files {
    /// `path:line:text` for each matching line. Files are read only until the page is full.
    pub(crate) fn search_text(&self, query: &TextQuery<'_>, page: Page) -> Result<String> {
        let invalid = |why: String| {
            Failure::new(Code::InvalidPattern, why)
                .hint("Search for text within one line. Without regex=true it is taken literally.")
        };
        if query.text.is_empty() {
            return Err(invalid("the query is empty".into()));
        }
        let pattern = if query.is_regex { query.text.to_owned() } else { regex::escape(query.text) };
        let matcher = RegexMatcherBuilder::new()
            .multi_line(true)
            .crlf(true)
            .build(&pattern)
            .map_err(|error| invalid(error.to_string()))?;
        let glob = Globs::new(query.glob.map(anywhere).as_slice())?;
        let mut searcher = SearcherBuilder::new().line_terminator(grep_matcher::LineTerminator::crlf()).build();
        let needed = page.offset.saturating_add(page.limit).saturating_add(1);
        let files = self
            .candidates(query.path.as_slice())?
            .into_iter()
            .filter(|file| glob.is_empty() || glob.matches(&file.path));
        let lines = files.flat_map(|file| self.matching_lines(&file.path, &matcher, &mut searcher, needed));
        let looks_like_regex = !query.is_regex && ["|", ".*", "\\"].iter().any(|sign| query.text.contains(sign));
        Ok(page.render(
            lines,
            if looks_like_regex {
                "No matches. The query was taken literally; regex=true makes it a pattern."
            } else {
                "No matches."
            },
        ))
    }

    fn matching_lines(&self, path: &str, matcher: &RegexMatcher, searcher: &mut Searcher, limit: usize) -> Vec<String> {
        let mut found = Vec::new();
        let Some((text, _)) = self.read_bytes(path).ok().and_then(|bytes| text::decode(&bytes)) else { return found };
        let sink = Bytes(|number, line| {
            found.push(format!("{path}:{number}:{}", excerpt(line, matcher)));
            Ok(found.len() < limit)
        });
        // Text in memory can't fail to be read.
        let _ = searcher.search_slice(matcher, text.as_bytes(), sink);
        found
    }
}

/// A line, or of a long one the part around its match.
fn excerpt(line: &[u8], matcher: &RegexMatcher) -> String {
    let text = String::from_utf8_lossy(line);
    let at = grep_matcher::Matcher::find(matcher, line).ok().flatten().map_or(0, |found| found.start());
    let from = if text.len() > LINE_BYTES { text.floor_char_boundary(at.saturating_sub(LINE_BYTES / 3)) } else { 0 };
    format!("{}{}", if from > 0 { "…" } else { "" }, text::clip(text[from..].trim_end(), LINE_BYTES))
}
