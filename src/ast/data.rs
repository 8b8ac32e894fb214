//! JSON, TOML and YAML, which are known by a file's name or else by what it held, and read by their real parsers.

use serde::de::IgnoredAny;
use serde_saphyr::Error::{DuplicateMappingKey, ExternalMessage, UnknownAnchor};

use super::fault::Fault;
use crate::protocols::text::name_of;

#[derive(Clone, Copy)]
enum Format {
    Json,
    /// Such as a log with a value on each line.
    JsonValues,
    Toml,
    Yaml,
}

/// A fault that `after` has, in a file that had none.
pub fn new_fault(path: &str, before: &str, after: &str) -> Option<Fault> {
    let name = name_of(path);
    let format = Format::by_name(name).or_else(|| Format::by_content(name, before))?;
    match format {
        // Helm and Ansible fill those in before they are parsed.
        Format::Yaml if ["{{", "{%", "<%"].iter().any(|mark| after.replace("${{", "").contains(mark)) => None,
        // Those are left to the grammar.
        Format::Json | Format::JsonValues if has_comments(after) && (before.is_empty() || allows_comments(path)) => {
            None
        }
        _ if after.trim().is_empty() => None,
        _ => format.fault(after).filter(|_| before.trim().is_empty() || format.fault(before).is_none()),
    }
}

fn has_comments(json: &str) -> bool {
    json.contains("//") || json.contains("/*")
}

fn allows_comments(path: &str) -> bool {
    let signs =
        ["tsconfig", "jsconfig", ".vscode/", "devcontainer", "eslintrc", "babelrc", "appsettings", "deno.", "turbo."];
    signs.iter().any(|sign| path.contains(sign))
}

impl Format {
    fn by_name(name: &str) -> Option<Self> {
        Some(match name.rsplit_once('.')?.1 {
            "json" | "ipynb" => Self::Json,
            "jsonl" | "ndjson" => Self::JsonValues,
            "toml" => Self::Toml,
            "yaml" | "yml" | "cff" => Self::Yaml,
            _ => return None,
        })
    }

    /// Prose, INI files and Makefiles often parse as YAML or TOML by chance, so those need more to go by.
    fn by_content(name: &str, text: &str) -> Option<Self> {
        let extension = name.trim_start_matches('.').rsplit_once('.').map(|(_, extension)| extension);
        let is_unnamed = matches!(extension, None | Some("lock"));
        let is_other = super::language_of(name).is_some() || matches!(extension, Some("txt" | "json5" | "jsonc"));
        let has_keys = || text.lines().filter(|line| line.contains(": ")).count() > 1;
        match text.trim_start() {
            _ if is_other => None,
            start if start.starts_with(['{', '[']) && Self::JsonValues.fault(text).is_none() => Some(Self::JsonValues),
            _ if is_unnamed && text.contains('[') && text.contains(" = \"") => Some(Self::Toml),
            start if is_unnamed && (name.starts_with('.') || start.starts_with("---")) && has_keys() => {
                Some(Self::Yaml)
            }
            _ => None,
        }
    }

    fn fault(self, text: &str) -> Option<Fault> {
        let of_json = |error: serde_json::Error| Some(Fault::in_line(text, error.line(), cause_of(&error)));
        match self {
            Self::Json => of_json(serde_json::from_str::<IgnoredAny>(text).err()?),
            Self::JsonValues => {
                of_json(serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().find_map(Result::err)?)
            }
            Self::Toml => {
                let error = text.parse::<toml::Table>().err()?;
                Some(Fault { at: error.span().map_or(0, |span| span.start), cause: error.message().trim().to_owned() })
            }
            Self::Yaml => {
                let error = serde_saphyr::from_str_multiple::<IgnoredAny, Vec<_>>(text).err()?;
                // Its other errors are about tags and values, which each program reads in its own way.
                if !matches!(
                    error.without_snippet(),
                    ExternalMessage { .. } | DuplicateMappingKey { .. } | UnknownAnchor { .. }
                ) {
                    return None;
                }
                let line = usize::try_from(error.location()?.line()).ok()?;
                Some(Fault::in_line(text, line, cause_of(error.without_snippet())))
            }
        }
    }
}

/// A parser's message, without its place and its advice to programmers.
fn cause_of(error: &impl ToString) -> String {
    let message = error.to_string();
    let end = [" at line ", ", set "].iter().filter_map(|rest| message.find(rest)).min();
    message[..end.unwrap_or(message.len())].to_owned()
}
