//! Reads a tools file. A tool with a fault is left out with a warning, and the others still work.

use fancy_regex::{Regex, RegexBuilder};
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::{Command, Declaration, Interpreter, Parameter, Template, Tool};
use crate::model::{Code, Failure, Result};
use crate::protocols::schema;
use crate::protocols::toml_file::{TomlFile, explain};

const DEFAULT_TIMEOUT_SECS: u32 = 300;
const MAX_TIMEOUT_SECS: f64 = 604_800.0;

/// The keys that lead to a fault from its tool's table, and what it is.
type Fault = (Vec<String>, String);

fn fault(keys: &[&str], why: impl ToString) -> Fault {
    (keys.iter().map(|key| (*key).to_owned()).collect(), why.to_string())
}

/// The tools, and the warnings.
pub fn parse(name: &str, bytes: &[u8]) -> Result<(Vec<Tool>, Vec<String>)> {
    let file = TomlFile::new(name, bytes, Code::InvalidConfig)?;
    let (mut top, places): (Table, _) =
        (file.parse()?, DeTable::parse(&file.text).map_err(|error| file.failure(&error))?);
    let tables = match top.remove("tool").unwrap_or_else(|| Table::new().into()) {
        Value::Table(tables) => tables,
        _ => {
            return Err(Failure::new(Code::InvalidConfig, format!("{name}: `tool` is not a table"))
                .hint("Start each tool with [tool.<name>]."));
        }
    };
    let place = |keys: &[&str]| file.place(offset_of(places.get_ref(), keys).unwrap_or(0));
    let mut warnings: Vec<_> =
        top.keys().map(|key| format!("{}: `{key}` was ignored: tools go under [tool.<name>]", place(&[key]))).collect();
    let mut tools = Vec::new();
    for (name, table) in tables {
        let mut warn = |(keys, why): Fault, effect: &str| {
            let path: Vec<_> = ["tool", &name].into_iter().chain(keys.iter().map(String::as_str)).collect();
            let key = if keys.is_empty() { String::new() } else { format!("`{}`: ", keys.join(".")) };
            warnings.push(format!("{}: tool `{name}` {effect}: {key}{why}", place(&path)));
        };
        match declaration(table, &mut |fault| warn(fault, "has a key that was ignored"))
            .and_then(|declared| Tool::new(&name, declared))
        {
            Ok(tool) => tools.push(tool),
            Err(fault) => warn(fault, "was skipped"),
        }
    }
    Ok((tools, warnings))
}

/// Where the last of `keys` that exists stands.
fn offset_of(table: &DeTable<'_>, keys: &[&str]) -> Option<usize> {
    let (first, rest) = keys.split_first()?;
    let is_it = |key: &str| key == *first || (key, *first) == ("command", "command_template");
    let (key, value) = table.iter().find(|(key, _)| is_it(key.get_ref()))?;
    let deeper = if let DeValue::Table(inner) = value.get_ref() { offset_of(inner, rest) } else { None };
    deeper.or(Some(key.span().start))
}

/// Each key is tried alone, so that its fault can be placed.
fn declaration(table: Value, ignored: &mut dyn FnMut(Fault)) -> Result<Declaration, Fault> {
    let Value::Table(table) = table else { return Err(fault(&[], "it is not a table")) };
    let mut known = Table::new();
    for (key, value) in table {
        let Err(error) = Table::from_iter([(key.clone(), value.clone())]).try_into::<Declaration>() else {
            known.insert(key, value);
            continue;
        };
        let failure = explain(Code::InvalidConfig, error.message());
        match failure.message.strip_prefix("unknown key ") {
            // Inside `regex` or `arg`, a misspelt key would drop a safeguard.
            Some(unknown) if unknown.trim_matches('`') == key => ignored(fault(&[&key], failure.hint)),
            Some(_) => return Err(fault(&[&key], format!("{failure}. {}", failure.hint))),
            None => return Err(fault(&[&key], failure)),
        }
    }
    known.try_into().map_err(|error: toml::de::Error| fault(&[], error.message()))
}

impl Tool {
    fn new(name: &str, mut declared: Declaration) -> Result<Self, Fault> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if !(1..=64).contains(&name.len()) || name.starts_with('.') || !name.chars().all(is_plain) {
            return Err(fault(&[], "a name has up to 64 letters, digits and `_-.`"));
        }
        let command = match (&declared.command_template, &declared.argv) {
            (Some(text), None) if !text.trim().is_empty() && declared.interpreter != Interpreter::Argv => {
                Command::Script(Template::parse(text).map_err(|why| fault(&["command_template"], why))?)
            }
            (None, Some(words)) if !words.is_empty() => {
                declared.interpreter = Interpreter::Argv;
                Command::Argv(
                    words
                        .iter()
                        .map(|word| Template::parse(word))
                        .collect::<Result<_, _>>()
                        .map_err(|why| fault(&["argv"], why))?,
                )
            }
            _ => return Err(fault(&[], "it needs either a `command_template` or an `argv`")),
        };
        if !declared
            .timeout
            .get_or_insert(DEFAULT_TIMEOUT_SECS.into())
            .as_f64()
            .is_some_and(|seconds| seconds > 0.0 && seconds <= MAX_TIMEOUT_SECS)
        {
            return Err(fault(&["timeout"], "it must be above 0 seconds, and at most a week"));
        }
        let templates = match &command {
            Command::Script(template) => std::slice::from_ref(template),
            Command::Argv(words) => words,
        };
        let mut parameters: Vec<(String, Parameter)> = Vec::new();
        for name in declared.args.iter().chain(templates.iter().flat_map(Template::names)).chain(declared.arg.keys()) {
            if parameters.iter().all(|(known, _)| known != name) {
                let parameter = declared.arg.get(name).cloned().unwrap_or_default();
                validate(&parameter).map_err(|(key, why)| fault(&["arg", name, key], why))?;
                parameters.push((name.clone(), parameter));
            }
        }
        let regex = |key: &str, pattern: &Option<String>| {
            pattern
                .as_deref()
                .filter(|pattern| !pattern.is_empty())
                .map(python_regex)
                .transpose()
                .map_err(|why| fault(&["regex", key], why))
        };
        let progress = regex("progress", &declared.regex.progress)?;
        if progress.as_ref().is_some_and(|progress| progress.captures_len() < 2) {
            return Err(fault(&["regex", "progress"], "it needs a group, as in (\\d+)%"));
        }
        let (success, failure) =
            (regex("success", &declared.regex.success)?, regex("failure", &declared.regex.failure)?);
        Ok(Self { name: name.to_owned(), declared, command, parameters, progress, success, failure })
    }
}

fn validate(parameter: &Parameter) -> Result<(), (&'static str, String)> {
    let (has_range, has_length) = (
        parameter.minimum.is_some() || parameter.maximum.is_some(),
        parameter.min_length.or(parameter.max_length).is_some(),
    );
    if (parameter.is_text() && has_range) || (!parameter.is_text() && (has_length || parameter.pattern.is_some())) {
        return Err(("type", "a range is for numbers, and a pattern or a length is for text".into()));
    }
    parameter.pattern.as_deref().map(Regex::new).transpose().map_err(|error| ("pattern", error.to_string()))?;
    let check = |key, value: &serde_json::Value| {
        schema::check(&mut value.clone(), &parameter.schema()).map_err(|rule| (key, format!("{value} {rule}")))
    };
    parameter.choices.iter().flatten().try_for_each(|choice| check("enum", choice))?;
    parameter.default.iter().try_for_each(|default| check("default", default))
}

/// Rewrites what Python spells differently. Lines reach a pattern with LF endings.
fn python_regex(pattern: &str) -> Result<Regex, fancy_regex::Error> {
    let (mut rest, mut own, mut class_start) = (pattern, String::new(), None);
    while let Some(c) = rest.chars().next() {
        let escaped = rest.strip_prefix('\\').and_then(|after| after.chars().next());
        let octal = rest.get(1..4).filter(|_| escaped.is_some()).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        let (length, text) = match (c, escaped, octal) {
            _ if rest.starts_with(r"\r\n") => (4, r"\n".to_owned()),
            (_, Some('0'..='3'), Some(byte)) => (4, format!(r"\x{byte:02x}")),
            (_, Some('Z'), _) => (2, r"\z".to_owned()),
            (_, Some(plain @ ('<' | '>')), _) => (2, plain.to_string()),
            (_, Some(other), _) => (1 + other.len_utf8(), format!(r"\{other}")),
            ('[' | '&' | '~', ..) if class_start.is_some() => (1, format!(r"\{c}")),
            _ => (c.len_utf8(), c.to_string()),
        };
        match c {
            '[' if class_start.is_none() => class_start = Some(own.len() + 1),
            ']' if class_start.is_some_and(|start| !matches!(&own[start..], "" | "^")) => class_start = None,
            _ => {}
        }
        own.push_str(&text);
        rest = &rest[length..];
    }
    RegexBuilder::new(&own).multi_line(true).backtrack_limit(50_000_000).build()
}

#[cfg(test)]
mod tests {
    #[test]
    fn pythons_spellings_match_what_they_do_there() {
        for (pattern, text) in [
            (r"\[[^[]*ERR", "[ ERR"),
            (r"[[]E]", "[E]"),
            (r"[]a[]\033\[", "]\x1b["),
            (r"OK\r\n\Z", "OK\n"),
            (r"\<a\\Z", r"<a\Z"),
        ] {
            assert!(super::python_regex(pattern).unwrap().is_match(text).unwrap(), "{pattern}");
        }
    }
}
