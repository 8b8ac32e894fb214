//! Explains a failed match well enough for the next try to succeed.

use super::lines::Lines;
use crate::model::{Code, Failure};
use crate::protocols::text::clip;

pub const PLACES_SHOWN: usize = 8;
const LINES_SHOWN: usize = 14;

pub fn ambiguous(lines: &Lines<'_>, starts: &[usize]) -> Failure {
    let number =
        if starts.len() > PLACES_SHOWN { format!("more than {PLACES_SHOWN}") } else { starts.len().to_string() };
    let places = numbered(lines, starts.iter().copied().take(PLACES_SHOWN));
    Failure::new(
        Code::AmbiguousMatch,
        format!("the text matches {number} places, which start at these lines:\n{places}"),
    )
}

pub fn miss(lines: &Lines<'_>, wanted: &[&str]) -> Failure {
    let Some(start) = nearest(lines, wanted) else {
        return Failure::new(Code::NoMatch, "the text is not in the file, and nothing there is like it");
    };
    let end = (start + wanted.len()).min(lines.len());
    let differs = (start..end).find(|&line| lines.get(line).trim() != wanted[line - start].trim()).unwrap_or(start);
    let from = differs.saturating_sub(LINES_SHOWN / 2).max(start.saturating_sub(1));
    let shown = numbered(lines, (from..(end + 1).min(lines.len())).take(LINES_SHOWN));
    Failure::new(
        Code::NoMatch,
        format!("the text is not in the file. This is the nearest, and it differs from line {}:\n{shown}", differs + 1),
    )
}

fn numbered(lines: &Lines<'_>, shown: impl Iterator<Item = usize>) -> String {
    shown.map(|line| format!("{}|{}", line + 1, clip(lines.get(line).trim_end(), 200))).collect::<Vec<_>>().join("\n")
}

/// Where `wanted` would start, judged by its longest few lines so that the time stays linear.
fn nearest(lines: &Lines<'_>, wanted: &[&str]) -> Option<usize> {
    let mut probes: Vec<_> = wanted.iter().map(|line| line.trim()).enumerate().collect();
    probes.sort_by_key(|(_, line)| std::cmp::Reverse(line.len()));
    let probes: Vec<_> = probes.iter().take(8).map(|&(offset, line)| (offset, Pairs::of(line))).collect();
    let mut scores = vec![0.0; lines.len()];
    for line in 0..lines.len() {
        let pairs = Pairs::of(lines.get(line).trim());
        for (offset, probe) in probes.iter().filter(|(offset, _)| *offset <= line) {
            scores[line - offset] += probe.likeness(&pairs);
        }
    }
    let (start, score) = scores.into_iter().enumerate().rev().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (score > 0.25).then_some(start)
}

/// The pairs of adjacent bytes in a line, as a small bit set.
struct Pairs([u64; 8]);

impl Pairs {
    fn of(line: &str) -> Self {
        let mut bits = [0; 8];
        for pair in line.as_bytes().windows(2) {
            let bit = (usize::from(pair[0]) * 31 + usize::from(pair[1])) % 512;
            bits[bit / 64] |= 1 << (bit % 64);
        }
        Self(bits)
    }

    fn likeness(&self, other: &Self) -> f32 {
        let count = |combine: fn(u64, u64) -> u64| {
            self.0.iter().zip(other.0).map(|(a, b)| combine(*a, b).count_ones()).sum::<u32>()
        };
        count(|a, b| a & b) as f32 / count(|a, b| a | b).max(1) as f32
    }
}
