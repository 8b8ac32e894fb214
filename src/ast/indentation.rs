//! Python's rules of indentation and blocks, which its grammar for tree-sitter lets pass.

use super::fault::Fault;

const NO_BLOCK: &str = "a line that ends with `:` needs an indented block after it";
const NO_HANDLER: &str = "a `try` needs an `except` or a `finally`";

/// A line's indentation with a tab as 8 columns and as 1. Python refuses lines that these two rank differently.
type Depth = (usize, usize);

/// The first fault, as Python's own tokenizer and parser would find it.
pub fn first_fault(text: &str) -> Option<Fault> {
    let (mut depths, mut opens_block, mut at) = (vec![(0, 0)], false, 0);
    // The depths of the `try` statements that have no handler yet.
    let mut open_tries: Vec<Depth> = Vec::new();
    while at < text.len() {
        let line = &text[at..];
        let indentation = &line[..line.len() - line.trim_start_matches([' ', '\t', '\x0c']).len()];
        let (length, last) = logical_line(line.as_bytes())?;
        if let Some(last) = last {
            let depth = depth_of(indentation);
            let word = line[indentation.len()..].split(|c: char| !c.is_alphanumeric() && c != '_').next()?;
            let ended_try = open_tries.pop_if(|opened| opened.0 >= depth.0);
            let is_unhandled =
                ended_try.is_some_and(|opened| opened != depth || !["except", "finally"].contains(&word));
            if let Some(cause) = enter(&mut depths, depth, opens_block).or(is_unhandled.then_some(NO_HANDLER)) {
                return Some(Fault { at, cause: cause.to_owned() });
            }
            open_tries.extend((word == "try").then_some(depth));
            opens_block = last == b':';
        }
        at += length;
    }
    let cause = opens_block.then_some(NO_BLOCK).or(open_tries.pop().map(|_| NO_HANDLER))?;
    Some(Fault { at: text.trim_end().len(), cause: cause.to_owned() })
}

/// Moves to a statement's depth, or says why that can't be.
fn enter(depths: &mut Vec<Depth>, depth: Depth, opens_block: bool) -> Option<&'static str> {
    let current = *depths.last()?;
    match (opens_block, depth.0 > current.0) {
        (true, false) => return Some(NO_BLOCK),
        (false, true) => return Some("the line is indented further than the one before it"),
        (true, true) if depth.1 > current.1 => depths.push(depth),
        _ => depths.retain(|outer| outer.0 <= depth.0),
    }
    (*depths.last()? != depth).then_some("its indentation matches no block, in width or in tabs and spaces")
}

fn depth_of(indentation: &str) -> Depth {
    indentation.bytes().fold((0, 0), |(wide, narrow), byte| match byte {
        b'\t' => ((wide / 8 + 1) * 8, narrow + 1),
        b' ' => (wide + 1, narrow + 1),
        _ => (0, 0),
    })
}

/// The length of the statement's lines, and its last byte of code. Nothing if a string doesn't end.
fn logical_line(text: &[u8]) -> Option<(usize, Option<u8>)> {
    let (mut at, mut brackets, mut last) = (0, 0_usize, None);
    while let Some(&byte) = text.get(at) {
        at += 1;
        match byte {
            b'\n' if brackets == 0 => break,
            b'#' => at += memchr::memchr(b'\n', &text[at..]).unwrap_or(text.len() - at),
            b'\\' => at += if text[at..].starts_with(b"\r\n") { 2 } else { 1 },
            b'"' | b'\'' => at += string_length(&text[at - 1..])? - 1,
            b'(' | b'[' | b'{' => brackets += 1,
            b')' | b']' | b'}' => brackets = brackets.saturating_sub(1),
            _ => {}
        }
        if !byte.is_ascii_whitespace() && !b"#\\".contains(&byte) {
            last = Some(byte);
        }
    }
    Some((at.min(text.len()), last))
}

fn string_length(text: &[u8]) -> Option<usize> {
    let quote = &text[..if text.starts_with(&[text[0]; 3]) { 3 } else { 1 }];
    let mut at = quote.len();
    while !text.get(at..)?.starts_with(quote) {
        match text.get(at)? {
            b'\\' => at += if text[at..].starts_with(b"\\\r\n") { 3 } else { 2 },
            b'\n' if quote.len() == 1 => return None,
            _ => at += 1,
        }
    }
    Some(at + quote.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, line: Option<usize>) {
        assert_eq!(first_fault(text).map(|fault| text[..fault.at].matches('\n').count() + 1), line, "{text}");
    }

    #[test]
    fn faults_are_found_where_python_finds_them() {
        check("def f():\n    a = 1\nb = 2\n    return a\n", Some(4));
        check("if a:\nb\n", Some(2));
        check("try:\n    try: a\n    finally: b\ny = 1\n", Some(4));
        check("if a:\n    b\n  c\n", Some(3));
        check("if a:\n        b\n\tc\n", Some(3));
        check("x = 1\nif a:  # nothing\n", Some(2));
        check("if a: b\nx = [\n      1,\n]\ny = 1 + \\\n   2\n  # c\n\nif a:\r\n\tb\r\n", None);
        check("s = \"\"\"\n  a:\n\"\"\" '#\\'('\nif a:\nb", Some(5));
    }
}
