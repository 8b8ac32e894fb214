//! Takes off the spaces that models put before a patch's markers. A line that may be context or content keeps its own.

use super::directive::{Directive, directive};

/// `lines` begin with a directive.
pub fn remove(lines: &mut [&str]) {
    remove_indentation(lines);
    let has_end = lines.iter().any(|line| directive(line) == Some(Directive::End));
    let mut expects_directive = true;
    for at in 0..lines.len() {
        let bare = lines[at].trim_start();
        let is_marker = directive(bare).is_some_and(|found| {
            match (found, lines[at + 1..].iter().find(|line| !line.trim().is_empty())) {
                (Directive::End, next) => !has_end && next.is_none_or(|next| next.starts_with("```")),
                (_, None) => true,
                (Directive::Add(_), Some(next)) => expects_directive || next.starts_with('+'),
                (_, Some(next)) => expects_directive || opens_something(next),
            }
        });
        if is_marker {
            lines[at] = bare;
        }
        let has_no_body = |found| matches!(found, Directive::Begin | Directive::Delete(_) | Directive::Rename(_));
        expects_directive = directive(lines[at]).is_some_and(has_no_body);
    }
}

fn opens_something(line: &str) -> bool {
    line.starts_with("@@") || line.starts_with("<<<<<") || directive(line).is_some()
}

/// A patch in a Markdown list or a script is indented as a whole.
fn remove_indentation(lines: &mut [&str]) {
    let Some(&first) = lines.first() else { return };
    let indentation = &first[..first.len() - first.trim_start().len()];
    let is_last = |line: &&str| directive(line.trim_start()) == Some(Directive::End);
    let patch = lines.iter().rposition(is_last).map_or(lines.len(), |last| last + 1);
    if lines[..patch].iter().all(|line| line.starts_with(indentation) || line.trim().is_empty()) {
        lines[..patch].iter_mut().for_each(|line| *line = line.strip_prefix(indentation).unwrap_or_default());
    }
}
