//! Quoting for `cmd.exe /v:off /s /c`, and then for the C runtime of the program that it starts.

use super::writer::{ONLY_PLAIN, Writer, is_plain};

#[derive(Default)]
pub struct Cmd {
    script: String,
    /// What no quoting protects in this template.
    forbidden: String,
    is_quoted: bool,
    is_escaped: bool,
    /// A quote that was opened for a value. It stays open for the next, since `""` would be a quote itself.
    has_open_quote: bool,
    follows_value: bool,
}

impl Cmd {
    pub fn new(template: &str) -> Self {
        let template = template.to_lowercase();
        // `call` doubles carets, and delayed expansion reads both even between quotes.
        let is_read_again = ["/v", "delayedexpansion", "!"].iter().any(|sign| template.contains(sign))
            || template.split(|c: char| !c.is_alphanumeric()).any(|word| word == "call");
        Self { forbidden: if is_read_again { "\"%^!" } else { "\"%" }.to_owned(), ..Self::default() }
    }

    /// A backslash before a quote would escape it, so the quote goes before the backslashes.
    fn put_quote(&mut self) {
        self.script.insert(self.script.trim_end_matches('\\').len(), '"');
    }

    fn close_quote(&mut self) {
        if std::mem::take(&mut self.has_open_quote) {
            self.put_quote();
        }
    }
}

impl Writer for Cmd {
    fn text(&mut self, text: &str) {
        for c in text.chars() {
            self.close_quote();
            if std::mem::take(&mut self.follows_value) && c == '"' {
                self.script.extend_from_within(self.script.trim_end_matches('\\').len()..);
            }
            self.script.push(c);
            match c {
                _ if std::mem::take(&mut self.is_escaped) => {}
                '"' => self.is_quoted = !self.is_quoted,
                '^' => self.is_escaped = !self.is_quoted,
                '\n' => self.is_quoted = false,
                _ => {}
            }
        }
    }

    fn value(&mut self, value: &str, next: &str) -> Result<(), String> {
        if let Some(c) = value.chars().find(|c| self.forbidden.contains(*c)) {
            return Err(format!("holds {c:?}, which cmd can't pass on unchanged; an `argv` tool can"));
        }
        let needs_quotes = !is_plain(&value.replace(['\\', ':'], "_")) || next.starts_with(['<', '>']);
        if needs_quotes && !self.is_quoted && !self.has_open_quote {
            let before = self.script.trim_end_matches('\\');
            if before.ends_with(['"', '^']) || next.trim_start_matches('\\').starts_with('"') {
                return Err(ONLY_PLAIN.into());
            }
            self.put_quote();
            self.has_open_quote = true;
        }
        self.script.push_str(value);
        (self.is_escaped, self.follows_value) = (false, true);
        Ok(())
    }

    fn written(&self) -> &str {
        &self.script
    }

    /// cmd takes one line.
    fn finish(mut self: Box<Self>) -> String {
        self.close_quote();
        let is_remark = |line: &str| {
            line.starts_with("::") || line.split(' ').next().is_some_and(|word| word.eq_ignore_ascii_case("rem"))
        };
        let lines = self.script.lines().map(str::trim).filter(|line| !line.is_empty() && !is_remark(line));
        let join = |all: String, line: &str| match all.strip_suffix('^') {
            Some(begun) => format!("{begun}{line}"),
            None if all.is_empty() => line.to_owned(),
            None if all.ends_with(['(', '&', '|']) || line.starts_with(')') => format!("{all} {line}"),
            // A space before it would become part of what `set` stores.
            None => format!("{all}& {line}"),
        };
        lines.fold(String::new(), join)
    }
}
