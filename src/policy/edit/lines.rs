//! A text's lines, and searching them in linear time at each level of tolerance.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::hash::{DefaultHasher, Hasher};

/// Each level also forgives what the ones before it do.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Tolerance {
    Endings,
    TrailingSpace,
    Indentation,
    Punctuation,
}

impl Tolerance {
    pub const ALL: [Self; 4] = [Self::Endings, Self::TrailingSpace, Self::Indentation, Self::Punctuation];

    /// What is left of `line` to compare.
    pub fn key(self, line: &str) -> Cow<'_, str> {
        match self {
            Self::Endings => split_ending(line).0.into(),
            Self::TrailingSpace => line.trim_end().into(),
            Self::Punctuation if !line.is_ascii() => {
                let mut plain = String::new();
                line.trim().chars().for_each(|c| match plain_punctuation(c) {
                    Some(ascii) => plain.push_str(ascii),
                    None => plain.push(c),
                });
                plain.into()
            }
            Self::Indentation | Self::Punctuation => line.trim().into(),
        }
    }
}

/// What a model types for a typographic character.
pub fn plain_punctuation(c: char) -> Option<&'static str> {
    match c {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some("-"),
        '\u{2018}'..='\u{201B}' => Some("'"),
        '\u{201C}'..='\u{201F}' => Some("\""),
        '\u{2026}' => Some("..."),
        '\u{A0}' | '\u{2002}'..='\u{200A}' | '\u{202F}' | '\u{3000}' => Some(" "),
        _ => None,
    }
}

/// A line's content, and its ending, which may be empty.
pub fn split_ending(line: &str) -> (&str, &str) {
    line.split_at(line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line).len())
}

pub struct Lines<'a> {
    pub text: &'a str,
    /// Where each line starts, then the text's end.
    starts: Vec<usize>,
    indexes: [OnceCell<Index>; 4],
}

struct Index {
    /// Each line's hash, end to end, so that a run of lines is a substring.
    hashes: Vec<u8>,
    /// Hash and line, sorted.
    sorted: Vec<(u64, usize)>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut starts = vec![0];
        starts.extend(memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| end + 1));
        if starts.last() != Some(&text.len()) {
            starts.push(text.len());
        }
        Self { text, starts, indexes: Default::default() }
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// A line with its ending.
    pub fn get(&self, line: usize) -> &'a str {
        self.slice(line, line + 1)
    }

    pub fn slice(&self, from: usize, to: usize) -> &'a str {
        &self.text[self.starts[from]..self.starts[to]]
    }

    pub fn offset(&self, line: usize) -> usize {
        self.starts[line]
    }

    pub fn line_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|&start| start <= offset).min(self.len()).saturating_sub(1)
    }

    /// The ending that a new line at `line` should have.
    pub fn ending_near(&self, line: usize) -> &'a str {
        let nearest = (0..self.len().min(line + 1))
            .rev()
            .map(|line| split_ending(self.get(line)).1)
            .find(|ending| !ending.is_empty());
        nearest.unwrap_or("\n")
    }

    pub fn matches_at(&self, start: usize, wanted: &[&str], tolerance: Tolerance) -> bool {
        start + wanted.len() <= self.len()
            && wanted.iter().zip(start..).all(|(wanted, line)| tolerance.key(wanted) == tolerance.key(self.get(line)))
    }

    /// The first `limit` places, from line `from` on, where `wanted` starts. They are `step` lines apart at least.
    pub fn find(&self, wanted: &[&str], tolerance: Tolerance, from: usize, step: usize, limit: usize) -> Vec<usize> {
        const FEW: usize = 16;
        let index = self.indexes[tolerance as usize].get_or_init(|| self.index(tolerance));
        let hashes: Vec<u64> = wanted.iter().map(|line| hash(line, tolerance)).collect();
        let places = |hash: u64| {
            let start = index.sorted.partition_point(|&entry| entry < (hash, from));
            &index.sorted[start..index.sorted.partition_point(|&(other, _)| other <= hash)]
        };
        let Some((offset, rarest)) =
            hashes.iter().map(|&hash| places(hash)).enumerate().min_by_key(|(_, places)| places.len())
        else {
            return Vec::new();
        };
        let needle: Vec<u8> = hashes.iter().flat_map(|hash| hash.to_le_bytes()).collect();
        let finder = memchr::memmem::Finder::new(&needle);
        let candidate_from = |line: usize| match rarest.len() {
            ..=FEW => rarest.iter().filter_map(|(_, at)| at.checked_sub(offset)).find(|&start| start >= line),
            _ => finder.find(index.hashes.get(line * 8..)?).map(|at| line + at / 8),
        };
        let (mut found, mut next) = (Vec::new(), from);
        while found.len() < limit
            && let Some(start) = candidate_from(next)
        {
            next = start + 1;
            if self.matches_at(start, wanted, tolerance) {
                found.push(start);
                next = start + step;
            }
        }
        found
    }

    fn index(&self, tolerance: Tolerance) -> Index {
        let mut sorted: Vec<_> = (0..self.len()).map(|line| (hash(self.get(line), tolerance), line)).collect();
        let hashes = sorted.iter().flat_map(|(hash, _)| hash.to_le_bytes()).collect();
        sorted.sort_unstable();
        Index { hashes, sorted }
    }
}

fn hash(line: &str, tolerance: Tolerance) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(tolerance.key(line).as_bytes());
    hasher.finish()
}
