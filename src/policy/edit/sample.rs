//! Shows enough of a large diff to judge it.

use crate::protocols::text::{clip, count, head_and_tail};

const LINE_BYTES: usize = 400;
const HUNK_BYTES: usize = 1500;

/// The changed lines of each hunk, under its place. If they don't fit in `limit`, each file's first hunk goes first.
pub fn sample_of_diff(diff: &str, limit: usize) -> String {
    let hunks = hunks_of(diff);
    let most_per_hunk = HUNK_BYTES.max(limit / hunks.len().max(1)).min(limit);
    let texts: Vec<_> = hunks.iter().map(|hunk| head_and_tail(&hunk.text, most_per_hunk)).collect();
    let mut shown: Vec<_> = (0..hunks.len()).collect();
    shown.sort_by_key(|&place| hunks[place].number_in_file);
    let mut bytes = 0;
    shown.retain(|&place| {
        bytes += texts[place].len();
        bytes <= limit
    });
    shown.sort_unstable();
    let mut sample: String = shown.iter().map(|&place| texts[place].as_ref()).collect();
    if shown.len() < hunks.len() {
        sample += &format!("\n[Not shown: {}.]", count(hunks.len() - shown.len(), "more place"));
    }
    sample
}

struct Hunk {
    number_in_file: usize,
    text: String,
}

fn hunks_of(diff: &str) -> Vec<Hunk> {
    let (mut hunks, mut path, mut number_in_file) = (Vec::<Hunk>::new(), "", 0);
    let mut lines = diff.lines().peekable();
    while let Some(line) = lines.next() {
        if let Some(heading) = lines.next_if(|next| line.starts_with("--- a/") && next.starts_with("+++ b/")) {
            (path, number_in_file) = (&heading["+++ b/".len()..], 0);
        } else if line.starts_with("@@") {
            let start = line.split('+').nth(1).and_then(|range| range.split([',', ' ']).next()).unwrap_or_default();
            hunks.push(Hunk { number_in_file, text: format!("\n{path}, near line {start}:") });
            number_in_file += 1;
        } else if let Some(hunk) = hunks.last_mut().filter(|_| line.starts_with(['-', '+'])) {
            hunk.text.extend(["\n", &clip(line, LINE_BYTES)]);
        }
    }
    hunks
}
