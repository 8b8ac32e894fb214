//! Quoting for PowerShell, which also takes typographic quotes for quotes.

use super::writer::{ONLY_PLAIN, Writer, is_plain};

const SINGLE: &str = "'‘’‚‛";
const DOUBLE: &str = "\"“”„";

#[derive(Default)]
pub struct PowerShell {
    script: String,
    on_windows: bool,
    /// Innermost last. Empty at the top level.
    within: Vec<Within>,
    is_escaped: bool,
    /// A quote that was opened for a value. It takes in the rest of the word, since `'a'b` would be two arguments.
    has_open_quote: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Single,
    Double,
    Parentheses,
    /// A comment, a here-string, `${…}` or what follows `--%`, up to this text.
    Unquotable(&'static str),
}

fn continues_word(c: char) -> bool {
    c.is_alphanumeric() || r"\/._-:=+@%~*?".contains(c)
}

impl PowerShell {
    pub fn new(on_windows: bool) -> Self {
        Self { on_windows, ..Self::default() }
    }

    fn close_quote(&mut self) {
        self.script.extend(std::mem::take(&mut self.has_open_quote).then_some('\''));
    }

    fn bare(&mut self, value: &str, next: &str) -> Result<String, String> {
        let ends_word = |c: char| c.is_whitespace() || ";|&)}]>".contains(c);
        let last = self.script.chars().next_back().filter(|_| !self.has_open_quote);
        let follows_token = last.is_some_and(|c| SINGLE.contains(c) || DOUBLE.contains(c) || ")]}@".contains(c));
        // PowerShell hands a program a list such as `a,'b c'` with its quotes, and split at its spaces.
        let follows_comma = self.script.trim_end_matches(continues_word).ends_with(',');
        // As a string it would change what `1 + {n}` or `{n} -gt 9` means.
        if !follows_token
            && self.takes_literal(next)
            && value.parse::<i32>().is_ok_and(|number| number.to_string() == value)
        {
            return Ok(value.to_owned());
        }
        if follows_token
            || follows_comma
            || !next.trim_start_matches(continues_word).chars().next().is_none_or(ends_word)
        {
            return Err("touches a quote, a bracket, a comma or a variable, where PowerShell would split it off; the template must put the whole word in double quotes".into());
        }
        if last.is_some_and(continues_word) && value.contains(['*', '?', '[']) && !self.on_windows {
            return Err("holds a wildcard, which PowerShell expands within a word".into());
        }
        let opening = if std::mem::replace(&mut self.has_open_quote, true) { "" } else { "'" };
        Ok(opening.to_owned() + &escape(value, SINGLE, None))
    }

    fn takes_literal(&self, next: &str) -> bool {
        let is_bare = matches!(self.within.last(), None | Some(Within::Parentheses)) && !self.is_escaped;
        is_bare && !self.has_open_quote && !next.starts_with('>') && !self.follows_variable()
    }

    fn follows_variable(&self) -> bool {
        self.script.trim_end_matches(|c: char| c.is_alphanumeric() || "_:?".contains(c)).ends_with('$')
    }
}

/// Puts `mark` before each special character, or else doubles it.
fn escape(value: &str, special: &str, mark: Option<char>) -> String {
    value.chars().flat_map(|c| special.contains(c).then(|| mark.unwrap_or(c)).into_iter().chain([c])).collect()
}

impl Writer for PowerShell {
    fn text(&mut self, text: &str) {
        for c in text.chars() {
            if !continues_word(c) {
                self.close_quote();
            }
            let last = self.script.chars().next_back();
            self.script.push(c);
            let (inner, was_escaped) = (self.within.last().copied(), std::mem::take(&mut self.is_escaped));
            match (inner, c) {
                _ if was_escaped || self.has_open_quote => {}
                (Some(Within::Single), _) if SINGLE.contains(c) => _ = self.within.pop(),
                (Some(Within::Double), _) if DOUBLE.contains(c) => _ = self.within.pop(),
                (Some(Within::Unquotable(end)), _) if self.script.ends_with(end) => _ = self.within.pop(),
                (Some(Within::Parentheses), ')') => _ = self.within.pop(),
                (Some(Within::Single | Within::Unquotable(_)), _) => {}
                (_, '`') => self.is_escaped = true,
                (_, '{') if last == Some('$') => self.within.push(Within::Unquotable("}")),
                (_, '(') if last == Some('$') || inner != Some(Within::Double) => self.within.push(Within::Parentheses),
                (Some(Within::Double), _) => {}
                (_, '\'' | '"') if last == Some('@') => {
                    self.within.push(Within::Unquotable(if c == '"' { "\n\"@" } else { "\n'@" }))
                }
                _ if SINGLE.contains(c) => self.within.push(Within::Single),
                _ if DOUBLE.contains(c) => self.within.push(Within::Double),
                (_, '#') if last == Some('<') => self.within.push(Within::Unquotable("#>")),
                (_, '#') if !last.is_some_and(continues_word) => self.within.push(Within::Unquotable("\n")),
                (_, '%') if self.script.ends_with("--%") => self.within.push(Within::Unquotable("\n")),
                _ => {}
            }
        }
    }

    fn value(&mut self, value: &str, next: &str) -> Result<(), String> {
        if self.on_windows && (value.contains('"') || (value.contains(' ') && value.ends_with('\\'))) {
            return Err("holds a double quote, or a space and a closing backslash, which Windows PowerShell can't pass to a program".into());
        }
        let inner = self.within.last().copied();
        let is_unquotable =
            std::mem::take(&mut self.is_escaped) || (inner != Some(Within::Single) && self.script.ends_with('$'));
        let quoted = match inner {
            _ if is_unquotable || matches!(inner, Some(Within::Unquotable(_))) => {
                is_plain(value).then(|| value.to_owned()).ok_or(ONLY_PLAIN)?
            }
            Some(Within::Single) => escape(value, SINGLE, None),
            Some(Within::Double) => {
                format!("{}{}", if self.follows_variable() { "$()" } else { "" }, escape(value, DOUBLE, Some('`')))
            }
            _ => self.bare(value, next)?,
        };
        self.script.push_str(&quoted);
        Ok(())
    }

    /// The string `'false'` would count as true.
    fn literal(&mut self, value: &str, next: &str) -> Result<(), String> {
        if !self.takes_literal(next) || next.starts_with(continues_word) {
            return self.value(value, next);
        }
        self.script.extend([if value.parse::<bool>().is_ok() { "$" } else { "" }, value]);
        Ok(())
    }

    fn written(&self) -> &str {
        &self.script
    }

    fn finish(mut self: Box<Self>) -> String {
        self.close_quote();
        self.script
    }
}
