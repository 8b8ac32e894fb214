//! Quoting for `sh`.

use super::writer::{ONLY_PLAIN, Writer, is_plain};

#[derive(Default)]
pub struct Posix {
    script: String,
    /// Innermost last. Empty at the top level.
    within: Vec<Within>,
    is_escaped: bool,
    /// The words that end its here-documents. From the first on, quotes can't be followed.
    documents: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Single,
    Double,
    Parentheses,
    /// Backticks, `${…}`, arithmetic or a comment, up to this character.
    Unquotable(char),
}

impl Writer for Posix {
    fn text(&mut self, text: &str) {
        for (at, c) in text.char_indices() {
            let last = self.script.chars().next_back();
            self.script.push(c);
            let (inner, was_escaped) = (self.within.last().copied(), std::mem::take(&mut self.is_escaped));
            match (inner, c) {
                _ if was_escaped => {}
                (Some(Within::Single), '\'') | (Some(Within::Double), '"') | (Some(Within::Parentheses), ')') => {
                    _ = self.within.pop()
                }
                (Some(Within::Unquotable(end)), _) if c == end => _ = self.within.pop(),
                (Some(Within::Unquotable(')')), '(') => self.within.push(Within::Unquotable(')')),
                (Some(Within::Single | Within::Unquotable('\n')), _) => {}
                (_, '\\') => self.is_escaped = true,
                (Some(Within::Unquotable(_)), _) => {}
                (_, '`') => self.within.push(Within::Unquotable('`')),
                (_, '{') if last == Some('$') => self.within.push(Within::Unquotable('}')),
                (Some(Within::Parentheses), '(') if last == Some('(') => self.within.push(Within::Unquotable(')')),
                (_, '(') if last == Some('$') || inner != Some(Within::Double) => self.within.push(Within::Parentheses),
                (Some(Within::Double), _) => {}
                (_, '\'') => {
                    self.within.push(if last == Some('$') { Within::Unquotable('\'') } else { Within::Single })
                }
                (_, '"') => self.within.push(Within::Double),
                (_, '#') if last.is_none_or(|last| last.is_whitespace() || ";&|(".contains(last)) => {
                    self.within.push(Within::Unquotable('\n'))
                }
                (_, '<') if last == Some('<') => {
                    let word = text[at + 1..].trim_start_matches('-').split_whitespace().next().unwrap_or_default();
                    self.documents.push(word.replace(['\'', '"', '\\'], ""));
                }
                _ => {}
            }
        }
    }

    fn value(&mut self, value: &str, next: &str) -> Result<(), String> {
        let inner = self.within.last().copied();
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let follows_variable = inner != Some(Within::Single) && self.script.trim_end_matches(is_name).ends_with('$');
        let is_unquotable = std::mem::take(&mut self.is_escaped)
            || !self.documents.is_empty()
            || (follows_variable && self.script.ends_with('$'));
        let quoted = match inner {
            _ if self.documents.iter().any(|end| end.contains(value)) => return Err("could end a here-document".into()),
            _ if is_unquotable || matches!(inner, Some(Within::Unquotable(_))) => {
                is_plain(value).then(|| value.to_owned()).ok_or(ONLY_PLAIN)?
            }
            Some(Within::Single) => value.replace('\'', r"'\''"),
            Some(Within::Double) => format!(
                "{}{}",
                if follows_variable { "\"\"" } else { "" },
                value.replace('\\', r"\\").replace('"', "\\\"")
            ),
            // A digit before `>` would name a descriptor.
            _ if is_plain(value) && !follows_variable && !next.starts_with(['<', '>']) => value.to_owned(),
            _ => format!("'{}'", value.replace('\'', r"'\''")),
        };
        self.script.push_str(&quoted);
        Ok(())
    }

    fn written(&self) -> &str {
        &self.script
    }

    fn finish(self: Box<Self>) -> String {
        self.script
    }
}
