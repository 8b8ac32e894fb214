//! Applies the hunks of a diff, which match whole lines.

use super::indent::Reindent;
use super::lines::{Lines, Tolerance, split_ending};
use super::report::{self, PLACES_SHOWN};
use crate::model::{Code, Failure, Result};
use crate::protocols::patch::{Hunk, Role};

/// The result if every hunk stands byte for byte where it says. Such a diff was made from this
/// very file, so its new lines are right as they are, whatever their endings.
pub fn apply_verbatim(text: &str, hunks: &[Hunk]) -> Option<String> {
    let lines = Lines::new(text);
    let (mut result, mut done) = (String::with_capacity(text.len()), 0);
    for hunk in hunks {
        let start = hunk.start.filter(|&start| start >= done)?;
        let end = start + hunk.old_lines().count();
        let proves_nothing = start == end && !text.is_empty() && !hunk.new_lines().any(|line| line.ends_with("\r\n"));
        if end > lines.len() || proves_nothing || !hunk.old_lines().eq((start..end).map(|line| lines.get(line))) {
            return None;
        }
        // Only the file's last line may lack its ending.
        let joins_lines = start == end && start > 0 && !lines.get(start - 1).ends_with('\n');
        let unended = hunk.new_lines().position(|line| !line.ends_with('\n'));
        if joins_lines || unended.is_some_and(|nth| end < lines.len() || nth + 1 < hunk.new_lines().count()) {
            return None;
        }
        result.push_str(lines.slice(done, start));
        result.extend(hunk.new_lines());
        done = end;
    }
    Some(result + lines.slice(done, lines.len()))
}

pub fn apply_hunks(text: &str, hunks: &[Hunk]) -> Result<String> {
    let lines = Lines::new(text);
    let mut placed = Vec::with_capacity(hunks.len());
    let mut previous = Place::default();
    for (nth, hunk) in hunks.iter().enumerate() {
        let name = |failure: Failure| if hunks.len() > 1 { failure.at(format!("hunk {}", nth + 1)) } else { failure };
        previous = place(&lines, hunk, previous).map_err(name)?;
        placed.push((previous, hunk));
    }
    placed.sort_by_key(|(place, _)| (place.start, place.end));
    render(&lines, &placed)
}

#[derive(Clone, Copy, Default)]
struct Place {
    start: usize,
    end: usize,
    /// How far it stands from where it claimed to.
    drift: isize,
    reindent: bool,
}

fn place(lines: &Lines<'_>, hunk: &Hunk, previous: Place) -> Result<Place> {
    let wanted: Vec<&str> = hunk.old_lines().collect();
    let at = |start: usize, tolerance: Tolerance| Place {
        start,
        end: start + wanted.len(),
        drift: hunk.start.map_or(0, |claimed| start as isize - claimed as isize),
        reindent: tolerance >= Tolerance::Indentation,
    };
    let anchor = follow_anchors(lines, &hunk.anchors, previous.start)?;
    let claimed = match hunk.start {
        _ if hunk.at_end => Some(lines.len().saturating_sub(wanted.len())),
        Some(start) => Some(start.saturating_add_signed(previous.drift)),
        None => None,
    };
    if wanted.is_empty() {
        let start = claimed.or(anchor.map(|line| line + 1)).unwrap_or(lines.len());
        return Ok(at(start.min(lines.len()), Tolerance::Endings));
    }
    for tolerance in Tolerance::ALL {
        if let Some(start) = claimed.filter(|&start| lines.matches_at(start, &wanted, tolerance)) {
            return Ok(at(start, tolerance));
        }
        // Hunks usually come in order, but a model may also go back.
        for from in [anchor.unwrap_or(previous.end), anchor.unwrap_or(0)] {
            match lines.find(&wanted, tolerance, from, 1, PLACES_SHOWN + 1)[..] {
                [] => {}
                [start] => return Ok(at(start, tolerance)),
                // An anchor is there to say "the first one after this".
                [start, ..] if anchor.is_some() && tolerance == Tolerance::Endings => return Ok(at(start, tolerance)),
                ref starts => return Err(report::ambiguous(lines, starts)),
            }
        }
    }
    Err(report::miss(lines, &wanted))
}

/// The line of the last anchor. The first must be unique; each further one is the next below it.
fn follow_anchors(lines: &Lines<'_>, anchors: &[String], previous: usize) -> Result<Option<usize>> {
    let mut found: Option<usize> = None;
    for anchor in anchors {
        let whole = |from| lines.find(&[anchor], Tolerance::Punctuation, from, 1, PLACES_SHOWN + 1);
        // Models shorten an anchor to the start of its line, such as `def load`.
        let partial = |from| {
            (from..lines.len()).filter(|&line| lines.get(line).contains(anchor)).take(PLACES_SHOWN + 1).collect()
        };
        let starts = found.map_or([previous, 0], |line| [line + 1; 2]);
        let tries = starts.into_iter().map(whole).chain(starts.into_iter().map(partial));
        found = match tries.into_iter().find(|places| !places.is_empty()).as_deref() {
            None | Some([]) => return Err(report::miss(lines, &[anchor]).at("the line after `@@`")),
            Some(places @ [_, _, ..]) if found.is_none() => {
                return Err(report::ambiguous(lines, places).at("the line after `@@`"));
            }
            Some([line, ..]) => Some(*line),
        };
    }
    Ok(found)
}

fn render(lines: &Lines<'_>, placed: &[(Place, &Hunk)]) -> Result<String> {
    let mut result = String::with_capacity(lines.text.len());
    let mut ends_in_newline = lines.text.is_empty() || lines.text.ends_with('\n');
    let mut done = 0;
    for &(place, hunk) in placed {
        if place.start < done {
            return Err(Failure::new(Code::InvalidPatch, format!("two hunks overlap at line {}", place.start + 1))
                .hint("Join them into one."));
        }
        result.push_str(lines.slice(done, place.start));
        let reindent = place
            .reindent
            .then(|| Reindent::learn(hunk.old_lines(), (place.start..place.end).map(|line| lines.get(line))));
        done = place.start;
        for line in &hunk.lines {
            match line.role {
                Role::Keep => result.push_str(lines.get(done)),
                Role::Remove => {}
                Role::Add => {
                    let ending = lines.ending_near(done.saturating_sub(1));
                    if !result.is_empty() && !result.ends_with('\n') {
                        result.push_str(ending);
                    }
                    let content = split_ending(&line.text).0;
                    result.push_str(
                        &reindent
                            .as_ref()
                            .map_or_else(|| content.to_owned(), |reindent| reindent.apply(content, false)),
                    );
                    result.push_str(ending);
                }
            }
            done += usize::from(line.role != Role::Add);
        }
        if done == lines.len() && hunk.lines.iter().any(|line| !line.text.ends_with('\n')) {
            ends_in_newline = hunk.new_lines().last().is_none_or(|line| line.ends_with('\n'));
        }
    }
    result.push_str(lines.slice(done, lines.len()));
    if !ends_in_newline {
        result.truncate(split_ending(&result).0.len());
    }
    Ok(result)
}
