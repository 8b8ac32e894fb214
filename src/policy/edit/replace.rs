//! Replaces a piece of text, which may start and end inside a line.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use super::indent::Reindent;
use super::lines::{Lines, Tolerance, plain_punctuation, split_ending};
use super::report::{self, PLACES_SHOWN};
use super::slips::without_line_numbers;
use crate::model::{Code, Failure, Result};
use crate::protocols::patch::Block;

/// Keeps a replacement of every occurrence from filling the memory.
const MAX_RESULT_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Occurrences {
    One,
    All,
}

/// `text` with `search` replaced, and the number of places.
pub fn replace(text: &str, search: &str, replacement: &str, occurrences: Occurrences) -> Result<(String, usize)> {
    replace_as_given(text, search, replacement, occurrences).or_else(|failure| {
        match without_line_numbers(search, replacement).filter(|_| failure.code == Code::NoMatch) {
            Some((search, replacement)) => replace_as_given(text, &search, &replacement, occurrences),
            None => Err(failure),
        }
    })
}

fn replace_as_given(text: &str, search: &str, replacement: &str, occurrences: Occurrences) -> Result<(String, usize)> {
    let lines = Lines::new(text);
    let (ranges, tolerance) = locate(&lines, search, occurrences)?;
    if ranges.len().saturating_mul(replacement.len()) > MAX_RESULT_BYTES {
        return Err(Failure::new(Code::TooLarge, "the result would be over the limit for a file"));
    }
    let change = Change::new(search, replacement);
    Ok((
        splice(&lines, ranges.iter().map(|range| (range.clone(), change.render(&lines, range, tolerance)))),
        ranges.len(),
    ))
}

pub fn replace_block(text: &str, block: &Block) -> Result<String> {
    let Some(replacement) = &block.replace else {
        let lines = Lines::new(text);
        let (ranges, _) = locate(&lines, &block.search, Occurrences::One).or_else(|failure| {
            let bare = without_line_numbers(&block.search, "").filter(|_| failure.code == Code::NoMatch);
            bare.map_or(Err(failure), |(search, _)| locate(&lines, &search, Occurrences::One))
        })?;
        return Ok(splice(&lines, ranges.into_iter().map(|range| (with_own_lines(&lines, range), String::new()))));
    };
    replace(text, &block.search, replacement, Occurrences::One).map(|(text, _)| text)
}

/// Puts new text in ranges that are sorted and apart, with the line endings of `text`.
pub fn rewrite_ranges(text: &str, edits: &[(Range<usize>, String)]) -> String {
    let lines = Lines::new(text);
    let render = |(range, new): &(Range<usize>, String)| {
        (range.clone(), Change::new(&text[range.clone()], new).render(&lines, range, Tolerance::Endings))
    };
    splice(&lines, edits.iter().map(render))
}

fn splice(lines: &Lines<'_>, edits: impl Iterator<Item = (Range<usize>, String)>) -> String {
    let (mut result, mut done) = (String::with_capacity(lines.text.len()), 0);
    for (range, new) in edits {
        result.extend([&lines.text[done..range.start], &new]);
        done = range.end;
    }
    result + &lines.text[done..]
}

/// Widens `range` to its lines if it is all that they hold, so that deleting it leaves no empty line.
fn with_own_lines(lines: &Lines<'_>, range: Range<usize>) -> Range<usize> {
    let (first, last) = (lines.line_at(range.start), lines.line_at(range.end));
    let (mut start, end) = (lines.offset(first), lines.offset(last + 1));
    if !lines.text[start..range.start].trim().is_empty() || !lines.text[range.end..end].trim().is_empty() {
        return range;
    }
    if first > 0 && !lines.text[..end].ends_with('\n') {
        start -= split_ending(lines.get(first - 1)).1.len();
    }
    start..end
}

fn locate(lines: &Lines<'_>, search: &str, occurrences: Occurrences) -> Result<(Vec<Range<usize>>, Tolerance)> {
    if search.is_empty() {
        return Err(Failure::new(Code::InvalidInput, "the text to replace is empty")
            .hint("To insert, replace a line next to the place with itself plus the new text."));
    }
    let text = lines.text;
    let folded = |punctuation| {
        let haystack = Folded::new(text, punctuation);
        let found = substrings(&haystack.text, &Folded::new(search, punctuation).text, occurrences);
        found
            .into_iter()
            .filter_map(|range| Some(haystack.original(range.start)?..haystack.original(range.end)?))
            .collect()
    };
    // An exact search could split a CRLF, or miss the occurrences that have the other ending.
    let exact_is_safe = !search.starts_with('\n')
        && !search.ends_with('\r')
        && (occurrences == Occurrences::One || !search.contains('\n'));
    type Search<'a> = &'a dyn Fn() -> Vec<Range<usize>>;
    let levels: [(Tolerance, Search<'_>); 6] = [
        (Tolerance::Endings, &|| if exact_is_safe { substrings(text, search, occurrences) } else { Vec::new() }),
        (Tolerance::Endings, &|| folded(false)),
        (Tolerance::TrailingSpace, &|| whole_lines(lines, search, Tolerance::TrailingSpace, occurrences)),
        (Tolerance::Indentation, &|| whole_lines(lines, search, Tolerance::Indentation, occurrences)),
        (Tolerance::Endings, &|| folded(true)),
        (Tolerance::Punctuation, &|| whole_lines(lines, search, Tolerance::Punctuation, occurrences)),
    ];
    match levels.iter().map(|(tolerance, find)| (find(), *tolerance)).find(|(ranges, _)| !ranges.is_empty()) {
        None => Err(report::miss(lines, &search.lines().collect::<Vec<_>>())),
        Some((ranges, _)) if ranges.len() > 1 && occurrences == Occurrences::One => {
            Err(report::ambiguous(lines, &ranges.iter().map(|range| lines.line_at(range.start)).collect::<Vec<_>>()))
        }
        Some(found) => Ok(found),
    }
}

fn substrings(text: &str, search: &str, occurrences: Occurrences) -> Vec<Range<usize>> {
    let finder = memchr::memmem::Finder::new(search);
    let range = |start| start..start + search.len();
    if occurrences == Occurrences::All {
        return finder.find_iter(text.as_bytes()).map(range).collect();
    }
    // Overlapping matches count: each is a place that the model may have meant.
    let find_from = |from: usize| finder.find(&text.as_bytes()[from..]).map(|at| from + at);
    std::iter::successors(find_from(0), |at| find_from(at + 1)).take(PLACES_SHOWN + 1).map(range).collect()
}

fn whole_lines(lines: &Lines<'_>, search: &str, tolerance: Tolerance, occurrences: Occurrences) -> Vec<Range<usize>> {
    if search.trim().is_empty() {
        return Vec::new();
    }
    let wanted: Vec<&str> = search.split_inclusive('\n').collect();
    let (step, limit) =
        if occurrences == Occurrences::All { (wanted.len(), usize::MAX) } else { (1, PLACES_SHOWN + 1) };
    let range = |start: usize| {
        let end = start + wanted.len();
        let unmatched_ending = if search.ends_with('\n') { "" } else { split_ending(lines.get(end - 1)).1 };
        lines.offset(start)..lines.offset(end) - unmatched_ending.len()
    };
    lines.find(&wanted, tolerance, 0, step, limit).into_iter().map(range).collect()
}

/// Text with LF endings and perhaps plain punctuation, and the way back to its original.
struct Folded {
    text: String,
    /// Each replaced piece: where it is now, and where it ended in the original.
    pieces: Vec<(Range<usize>, usize)>,
}

impl Folded {
    fn new(original: &str, punctuation: bool) -> Self {
        let (mut text, mut pieces, mut done) = (String::with_capacity(original.len()), Vec::new(), 0);
        for (at, c) in original.char_indices() {
            let (plain, length) = match c {
                '\r' if original[at..].starts_with("\r\n") => ("\n", 2),
                _ if punctuation && let Some(plain) = plain_punctuation(c) => (plain, c.len_utf8()),
                _ => continue,
            };
            text.extend([&original[done..at], plain]);
            done = at + length;
            pieces.push((text.len() - plain.len()..text.len(), done));
        }
        Self { text: text + &original[done..], pieces }
    }

    /// `None` inside a replaced piece, such as between the dots of an ellipsis.
    fn original(&self, offset: usize) -> Option<usize> {
        match self.pieces[..self.pieces.partition_point(|(piece, _)| piece.start < offset)].last() {
            None => Some(offset),
            Some((piece, end)) => Some(end + offset.checked_sub(piece.end)?),
        }
    }
}

/// An edit's new lines, each tied to the old line that it keeps or replaces.
struct Change<'a> {
    old: Vec<&'a str>,
    new: Vec<(&'a str, Source)>,
}

#[derive(Clone, Copy)]
enum Source {
    Keeps(usize),
    Replaces(usize),
}

/// The lines of `text`, with an empty last one if it ends in a line ending.
fn pieces(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let last = (text.is_empty() || text.ends_with('\n')).then_some("");
    text.split_inclusive('\n').chain(last).map(split_ending)
}

impl<'a> Change<'a> {
    fn new(search: &'a str, replacement: &'a str) -> Self {
        let [old, new] = [search, replacement].map(|text| pieces(text).map(|(content, _)| content).collect::<Vec<_>>());
        // Past the deadline the diff gets coarser, which only retypes lines as they were.
        let deadline = Instant::now() + Duration::from_millis(500);
        let mut sources = Vec::with_capacity(new.len());
        for operation in similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline)) {
            let (tag, from, to) = operation.as_tag_tuple();
            sources.extend((0..to.len()).map(|nth| match tag {
                DiffTag::Equal => Source::Keeps(from.start + nth),
                _ => Source::Replaces((from.start + nth).min(from.end.saturating_sub(1))),
            }));
        }
        Self { old, new: new.into_iter().zip(sources).collect() }
    }

    fn render(&self, lines: &Lines<'_>, range: &Range<usize>, tolerance: Tolerance) -> String {
        let mut found: Vec<_> = pieces(&lines.text[range.clone()]).collect();
        // The search ended in a line ending that the file's last line lacks, and goes on lacking.
        let lacks_ending = found.len() < self.old.len();
        found.resize(self.old.len(), ("", ""));
        let reindent = (tolerance >= Tolerance::Indentation)
            .then(|| Reindent::learn(self.old.iter().copied(), found.iter().map(|(content, _)| *content)));
        let first_line = lines.line_at(range.start);
        let mut result = String::new();
        for (nth, &(content, source)) in self.new.iter().enumerate() {
            let (Source::Keeps(old) | Source::Replaces(old)) = source;
            match (source, &reindent) {
                (Source::Keeps(_), _) => result.push_str(found[old].0),
                (Source::Replaces(_), Some(reindent)) => result.push_str(&reindent.apply(content, nth == 0)),
                (Source::Replaces(_), None) => result.push_str(content),
            }
            if nth + 1 < self.new.len() {
                result.push_str(lines.ending_near(first_line + old));
            }
        }
        if lacks_ending {
            result.truncate(split_ending(&result).0.len());
        }
        result
    }
}
