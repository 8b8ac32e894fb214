//! The syntax gate: an edit may not add parse errors to a file.

use std::ops::Range;

use ast_grep_language::SupportLang;

use super::{language_of, parse};
use crate::model::{Code, Failure};
use crate::protocols::text::clip;

/// Past this a file is generated or is data, and parsing it twice would cost seconds.
const MAX_BYTES: usize = 2 << 20;

pub enum Gate {
    Passed,
    TooLarge,
    Refused(Failure),
}

struct ParseError {
    range: Range<usize>,
    /// The token that the parser expected and didn't find.
    missing: Option<String>,
}

pub fn gate(path: &str, before: &str, after: &str) -> Gate {
    // Any text is valid Markdown, HTML is mostly templates, and the grammar for CSS refuses a plain `url(../a)`.
    let Some(language) = language_of(path)
        .filter(|language| !matches!(language, SupportLang::Markdown | SupportLang::Html | SupportLang::Css))
    else {
        return Gate::Passed;
    };
    if before.len().max(after.len()) > MAX_BYTES {
        return Gate::TooLarge;
    }
    let new = errors(after, language);
    if new.is_empty() || (path.ends_with(".h") && errors(after, SupportLang::Cpp).is_empty()) {
        return Gate::Passed;
    }
    // Mending a broken file can split one large error into several small ones, so both measures must grow.
    let old = errors(before, language);
    let extent = |errors: &[ParseError]| errors.iter().map(|error| error.range.len().max(1)).sum::<usize>();
    if new.len() <= old.len() || extent(&new) <= extent(&old) {
        return Gate::Passed;
    }
    let changed_from = before.bytes().zip(after.bytes()).take_while(|(a, b)| a == b).count();
    let error = new.iter().find(|error| error.range.end >= changed_from).unwrap_or(&new[0]);
    // An unclosed bracket makes one error of everything around it; the edit is the better clue then.
    let at = if error.range.contains(&changed_from) { changed_from } else { error.range.start };
    Gate::Refused(refusal(after, at, error))
}

fn refusal(text: &str, at: usize, error: &ParseError) -> Failure {
    let line = memchr::memchr_iter(b'\n', &text.as_bytes()[..at.min(text.len().saturating_sub(1))]).count();
    let excerpt = text.lines().enumerate().skip(line.saturating_sub(2)).take_while(|(nth, _)| *nth <= line + 2);
    let excerpt: Vec<_> = excerpt.map(|(nth, text)| format!("{}|{}", nth + 1, clip(text, 200))).collect();
    let cause = error.missing.as_ref().map(|token| format!(" (`{token}` is missing)")).unwrap_or_default();
    Failure::new(
        Code::SyntaxError,
        format!("the edit would add a syntax error at line {}{cause}:\n{}", line + 1, excerpt.join("\n")),
    )
}

fn errors(text: &str, language: SupportLang) -> Vec<ParseError> {
    // Some grammars want a last line ending that the language doesn't.
    let Some(tree) = parse(&format!("{text}\n"), language) else { return Vec::new() };
    let (mut errors, mut pending) = (Vec::new(), vec![tree.root()]);
    while let Some(node) = pending.pop() {
        let known = errors.len() + pending.len();
        if !node.is_error() {
            pending.extend(node.children().filter(|child| child.get_inner_node().has_error()));
        }
        // A missing token may be hidden, and then only its parent shows the error.
        if known == errors.len() + pending.len() && node.get_inner_node().has_error() {
            errors
                .push(ParseError { range: node.range(), missing: node.is_missing().then(|| node.kind().into_owned()) });
        }
    }
    errors.sort_by_key(|error| error.range.start);
    errors
}
