//! The syntax gate: an edit may not add parse errors to a file.

use std::ops::Range;

use ast_grep_language::SupportLang;

use super::fault::Fault;
use super::{data, indentation, language_of, parse};
use crate::model::Failure;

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
    let language = language_of(path)
        .filter(|language| !matches!(language, SupportLang::Markdown | SupportLang::Html | SupportLang::Css));
    // Notebooks are often large, and JSON is read quickly.
    if before.len().max(after.len()) > MAX_BYTES && !path.ends_with(".ipynb") {
        return if language.is_some() { Gate::TooLarge } else { Gate::Passed };
    }
    let misindented = || {
        let fault = (language == Some(SupportLang::Python)).then(|| indentation::first_fault(after))??;
        indentation::first_fault(before).is_none().then_some(fault)
    };
    // The usual hint offers to force the edit, which is for grammars that lag behind their language.
    let certain =
        |fault: Fault| fault.refusal(after).hint("Correct the edit, so that the whole file is valid after it.");
    let refusal = data::new_fault(path, before, after)
        .map(certain)
        .or_else(|| Some(new_parse_error(path, before, after, language?)?.refusal(after)))
        .or_else(|| misindented().map(certain));
    refusal.map_or(Gate::Passed, Gate::Refused)
}

fn new_parse_error(path: &str, before: &str, after: &str, language: SupportLang) -> Option<Fault> {
    let new = errors(after, language);
    // A header may be C++, which can't be ruled out without that grammar.
    if new.is_empty() || (path.ends_with(".h") && errors(after, SupportLang::Cpp).is_empty()) {
        return None;
    }
    // Mending a broken file can split one large error into several small ones, so both measures must grow.
    let old = errors(before, language);
    let extent = |errors: &[ParseError]| errors.iter().map(|error| error.range.len().max(1)).sum::<usize>();
    if new.len() <= old.len() || extent(&new) <= extent(&old) {
        return None;
    }
    let changed_from = before.bytes().zip(after.bytes()).take_while(|(a, b)| a == b).count();
    let error = new.iter().find(|error| error.range.end >= changed_from).unwrap_or(&new[0]);
    // An unclosed bracket makes one error of everything around it; the edit is the better clue then.
    let at = if error.range.contains(&changed_from) { changed_from } else { error.range.start };
    Some(Fault { at, cause: error.missing.as_ref().map(|token| format!("`{token}` is missing")).unwrap_or_default() })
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
