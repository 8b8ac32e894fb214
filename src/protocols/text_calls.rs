//! Tool calls that a server's parser missed and passed on as text.
//!
//! ```text
//! Hermes:  <tool_call>{"name": NAME, "arguments": {…}}</tool_call>
//! Qwen:    <tool_call><function=NAME><parameter=KEY>VALUE</parameter>…</function></tool_call>
//! ```

use serde_json::{Map, Value};

use crate::model::ToolCall;

const OPENERS: [&str; 2] = ["<tool_call>", "<function="];

#[derive(Debug, PartialEq)]
pub enum Found {
    /// The text is only text.
    Nothing,
    /// The text before the calls, and the calls.
    Calls(String, Vec<ToolCall>),
    /// It tries to call a tool, and can't be read.
    Broken,
}

pub fn find(text: &str, is_tool: impl Fn(&str) -> bool) -> Found {
    let bare = text.trim().trim_start_matches("```json").trim_matches('`').trim();
    if let Some((call, "")) = json_call(bare).filter(|(call, _)| is_tool(&call.name)) {
        return Found::Calls(String::new(), vec![call]);
    }
    let Some(start) = next_opener(text) else { return Found::Nothing };
    let (mut calls, mut rest) = (Vec::new(), &text[start..]);
    while let Some(at) = next_opener(rest) {
        let body = rest[at..].trim_start_matches(OPENERS[0]).trim_start();
        match json_call(body).or_else(|| xml_call(body)).filter(|(call, _)| is_tool(&call.name)) {
            Some((call, after)) => {
                calls.push(call);
                rest = after;
            }
            None => return Found::Broken,
        }
    }
    Found::Calls(text[..start].trim_end().to_owned(), calls)
}

/// Where a call begins. A tag that prose only mentions is followed by no call.
fn next_opener(text: &str) -> Option<usize> {
    text.match_indices('<').map(|(at, _)| at).find(|&at| {
        match text[at..].strip_prefix(OPENERS[0]).map(str::trim_start) {
            Some(body) => body.is_empty() || body.starts_with('{') || body.starts_with(OPENERS[1]),
            None => text[at..].starts_with(OPENERS[1]) && !text[..at].ends_with('`'),
        }
    })
}

fn json_call(text: &str) -> Option<(ToolCall, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let value = values.next()?.ok()?;
    let arguments = value.get("arguments").or(value.get("parameters"))?.to_string();
    Some((
        ToolCall { id: String::new(), name: value["name"].as_str()?.to_owned(), arguments },
        &text[values.byte_offset()..],
    ))
}

fn xml_call(text: &str) -> Option<(ToolCall, &str)> {
    let (name, mut rest) = text.strip_prefix(OPENERS[1])?.split_once('>')?;
    let mut arguments = Map::new();
    while let Some(parameter) = rest.trim_start().strip_prefix("<parameter=") {
        let (key, after) = parameter.split_once('>')?;
        let (value, after) = after.split_once("</parameter>")?;
        // The format puts a line break on each side of a value.
        let value = value.strip_prefix('\n').unwrap_or(value);
        arguments.insert(key.trim().to_owned(), value.strip_suffix('\n').unwrap_or(value).into());
        rest = after;
    }
    let call =
        ToolCall { id: String::new(), name: name.trim().to_owned(), arguments: Value::Object(arguments).to_string() };
    Some((call, rest.trim_start().strip_prefix("</function>")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str) -> Found {
        find(text, |name| name == "bash")
    }

    fn bash(before: &str, commands: &[&str]) -> Found {
        let call = |command| ToolCall {
            id: String::new(),
            name: "bash".into(),
            arguments: serde_json::json!({"command": command}).to_string(),
        };
        Found::Calls(before.into(), commands.iter().map(call).collect())
    }

    #[test]
    fn both_formats_are_read() {
        let hermes = "<tool_call>\n{\"name\": \"bash\", \"arguments\": {\"command\": \"ls\"}}\n</tool_call>";
        let qwen = "<tool_call>\n<function=bash>\n<parameter=command>\n  a\nb\n</parameter>\n</function>\n</tool_call>";
        assert_eq!(check(&format!("Look.\n{hermes}\n{qwen}")), bash("Look.", &["ls", "  a\nb"]));
        assert_eq!(
            check("```json\n{\"name\": \"bash\", \"arguments\": {\"command\": \"ls\"}}\n```"),
            bash("", &["ls"])
        );
    }

    #[test]
    fn a_failed_call_is_not_an_answer_and_prose_is() {
        assert_eq!(check("<tool_call>\n{\"name\": \"bash\", \"arguments\": {\"comm"), Found::Broken);
        assert_eq!(check("<tool_call>{\"name\": \"fly\", \"arguments\": {}}</tool_call>"), Found::Broken);
        assert_eq!(check("The parser now accepts `<tool_call>` and `<function=x>` tags."), Found::Nothing);
    }
}
