//! A TOML file that a person wrote, with errors that name the line and the fix.

use serde::de::DeserializeOwned;

use super::text;
use crate::model::{Code, Failure, Result, did_you_mean};

pub struct TomlFile {
    name: String,
    pub text: String,
    line_ends: Vec<usize>,
    /// What its errors are reported as.
    code: Code,
}

impl TomlFile {
    pub fn new(name: &str, bytes: &[u8], code: Code) -> Result<Self> {
        let text = text::decode_document(bytes)
            .ok_or_else(|| Failure::new(code, format!("{name} is not a text file")).hint("Save it as UTF-8."))?;
        let text = without_fence(text);
        let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        Ok(Self { name: name.to_owned(), text, line_ends, code })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| self.failure(&error))
    }

    pub fn failure(&self, error: &toml::de::Error) -> Failure {
        let place = error.span().map_or_else(|| self.name.clone(), |span| self.place(span.start));
        let is_before_any_key = |at: usize| !self.text[..at].contains('=');
        if self.text.find("```").is_some_and(is_before_any_key) && self.text.parse::<toml::Table>().is_err() {
            let failure = Failure::new(self.code, "this is Markdown, with text around a fenced block");
            return failure.hint("Keep only the TOML between the fences.").at(place);
        }
        explain(self.code, error.message()).at(place)
    }

    /// `file:line` of a byte offset.
    pub fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.name, self.line_ends.partition_point(|&end| end < offset) + 1)
    }
}

/// A model's answer may have been saved with its fence. The lines keep their numbers.
fn without_fence(text: String) -> String {
    let (before, rest) = text.split_at(text.len() - text.trim_start().len());
    let body = rest.trim_end().strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    body.map(|(_, body)| format!("{before}\n{}", body.trim_end_matches('`'))).unwrap_or(text)
}

/// Rewords serde's complaint about an unknown key, and offers the nearest known one.
pub fn explain(code: Code, message: &str) -> Failure {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let (true, Some(given)) = (message.starts_with("unknown field"), quoted.next()) else {
        return Failure::new(code, message.trim());
    };
    let known: Vec<_> = quoted.collect();
    let hint = did_you_mean(given, known.iter().copied())
        .unwrap_or_else(|| format!("The keys here are: {}.", known.join(", ")));
    Failure::new(code, format!("unknown key `{given}`")).hint(hint)
}
