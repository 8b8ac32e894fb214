//! Thinking and tool calls that a server's parsers missed and passed on as text.
//!
//! ```text
//! Hermes:  <tool_call>{"name": NAME, "arguments": {…}}</tool_call>
//! Qwen:    <tool_call><function=NAME><parameter=KEY>VALUE</parameter>…</function></tool_call>
//! Llama:   {"name": NAME, "parameters": {…}}, on lines of its own
//! ```

use serde_json::{Map, Value};

use crate::model::ToolCall;

const CALL: &str = "<tool_call>";
const CALL_END: &str = "</tool_call>";
const FUNCTION: &str = "<function=";
const THINKING_END: &str = "</think>";

#[derive(Debug, PartialEq)]
pub enum Found<'a> {
    /// The text is only text.
    Nothing,
    Calls {
        before: &'a str,
        calls: Vec<ToolCall>,
        after: &'a str,
    },
    /// It has a call only in a fence, a quotation or a sentence, which may be an example.
    Quoted,
    /// It tries to call a tool, and can't be read.
    Broken,
}

/// The thinking that `text` begins with, and what follows if the thinking has ended.
pub fn split_thinking(text: &str) -> Option<(&str, Option<&str>)> {
    let opened = text.trim_start().strip_prefix("<think>");
    // Many chat templates put the opening tag into the prompt, so the reply has only the closing one.
    let text = opened.unwrap_or(text);
    let mut ends = text.match_indices(THINKING_END).map(|(at, _)| (&text[..at], &text[at + THINKING_END.len()..]));
    match ends.find(|(before, after)| opened.is_some() || !is_only_mentioned(before, after)) {
        Some((thinking, said)) => Some((thinking, Some(said))),
        None => opened.map(|thinking| (thinking, None)),
    }
}

/// Whether the tag between these two is part of a sentence, of a fenced block or of a call's arguments.
fn is_only_mentioned(before: &str, after: &str) -> bool {
    let is_in_span = before.ends_with('`') && after.starts_with('`');
    let is_in_sentence = before.ends_with(' ') && after.starts_with([' ', '.', ',']);
    let is_fenced = [before, after].iter().all(|side| side.lines().filter_map(fence_of).count() % 2 == 1);
    let is_in_call = before.rfind(CALL) > before.rfind(CALL_END)
        && after.find(CALL_END).is_some_and(|end| !after[..end].contains(CALL));
    is_in_span || is_in_sentence || is_fenced || is_in_call
}

pub fn find(text: &str, is_tool: impl Fn(&str) -> bool) -> Found<'_> {
    let known = |(call, _): &(ToolCall, &str)| is_tool(&call.name);
    let (mut calls, mut start, mut rest) = (Vec::new(), None, text);
    while let Some(at) = next_opener(rest, &is_tool) {
        start.get_or_insert(text.len() - rest.len() + at);
        let Some((call, after)) = tagged_call(&rest[at..]).filter(known) else { return Found::Broken };
        calls.push(call);
        rest = after.trim_start().strip_prefix(CALL_END).unwrap_or(after);
    }
    let mut quoted = text.match_indices(['{', '<']).filter_map(|(at, _)| tagged_call(&text[at..]));
    match start {
        Some(start) => Found::Calls { before: text[..start].trim_end(), calls, after: rest.trim() },
        None if quoted.any(|found| known(&found)) => Found::Quoted,
        None => Found::Nothing,
    }
}

/// Where a call begins, outside fences. A tag that prose only mentions is followed by no call.
fn next_opener(text: &str, is_tool: impl Fn(&str) -> bool) -> Option<usize> {
    let is_bare_call = |at: usize| {
        let ends_its_line = |after: &str| after.lines().next().is_none_or(|rest| rest.trim().is_empty());
        json_call(&text[at..]).is_some_and(|(call, after)| is_tool(&call.name) && ends_its_line(after))
    };
    let opens = |&at: &usize| {
        let is_opener = match text[at..].strip_prefix(CALL).map(str::trim_start) {
            Some(body) => body.is_empty() || body.starts_with('{') || body.starts_with(FUNCTION),
            None => text[at..].starts_with(FUNCTION) && !text[..at].trim_end().ends_with(CALL),
        };
        is_opener && !is_in_prose(text[..at].rsplit('\n').next().unwrap_or_default(), &text[at..])
    };
    let (mut open_fence, mut start) = (None::<&str>, 0);
    for line in text.split_inclusive('\n') {
        match (open_fence, fence_of(line)) {
            (None, Some(fence)) => open_fence = Some(fence),
            (Some(open), Some(fence)) if fence.starts_with(open) && line.trim() == fence => open_fence = None,
            (Some(_), _) => {}
            (None, None) if (line.starts_with('{') || start == 0) && is_bare_call(start) => return Some(start),
            (None, None) => {
                if let Some(at) = line.match_indices('<').map(|(at, _)| start + at).find(opens) {
                    return Some(at);
                }
            }
        }
        start += line.len();
    }
    None
}

/// Whether the call at the start of `rest` is quoted or part of a sentence, by what is on its first and last lines.
fn is_in_prose(before: &str, rest: &str) -> bool {
    let before = before.trim();
    let is_quoted = before.starts_with('>') || !before.matches('`').count().is_multiple_of(2);
    let is_mid_sentence = before.ends_with(|c: char| c.is_alphanumeric() || ",(\"'".contains(c));
    let after = tagged_call(rest).and_then(|(_, after)| after.trim_start().strip_prefix(CALL_END)?.lines().next());
    is_quoted || is_mid_sentence || after.is_some_and(|after| !after.trim().is_empty() && !after.contains(CALL))
}

/// The backticks or tildes of a line that opens or closes a fenced block.
fn fence_of(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let mark = line.chars().next().filter(|mark| "`~".contains(*mark))?;
    let (fence, rest) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (fence.len() >= 3 && !rest.contains(fence)).then_some(fence)
}

fn tagged_call(text: &str) -> Option<(ToolCall, &str)> {
    let body = text.trim_start_matches(CALL).trim_start();
    json_call(body).or_else(|| xml_call(body))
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
    let (name, mut rest) = text.strip_prefix(FUNCTION)?.split_once('>')?;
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

    const JSON: &str = r#"{"name": "bash", "arguments": {"command": "ls"}}"#;

    fn check(text: &str) -> Found<'_> {
        find(text, |name| name == "bash")
    }

    fn bash<'a>(before: &'a str, commands: &[&str]) -> Found<'a> {
        let call = |command| ToolCall {
            id: String::new(),
            name: "bash".into(),
            arguments: serde_json::json!({"command": command}).to_string(),
        };
        Found::Calls { before, calls: commands.iter().map(call).collect(), after: "" }
    }

    #[test]
    fn all_formats_are_read() {
        let hermes = format!("<tool_call>\n{JSON}\n</tool_call>");
        let qwen =
            "<tool_call>\n<function=bash>\n<parameter=command>\n  a\n```\n</parameter>\n</function>\n</tool_call>";
        assert_eq!(check(&format!("Look.\n{qwen}\n{hermes}")), bash("Look.", &["  a\n```", "ls"]));
        assert_eq!(check(&format!("```\nx\n```\n{hermes}")), bash("```\nx\n```", &["ls"]));
        assert_eq!(check(JSON), bash("", &["ls"]));
        assert_eq!(check(&format!("Look.\n{JSON}\n{JSON}\n")), bash("Look.", &["ls", "ls"]));
    }

    #[test]
    fn a_failed_call_is_not_an_answer_and_prose_is() {
        assert_eq!(check("<tool_call>\n{\"name\": \"bash\", \"arguments\": {\"comm"), Found::Broken);
        assert_eq!(check("<tool_call>{\"name\": \"fly\", \"arguments\": {}}</tool_call>"), Found::Broken);
        assert_eq!(check("The parser now accepts `<tool_call>` and `<function=x>` tags."), Found::Nothing);
    }

    #[test]
    fn a_quoted_call_is_no_call() {
        let tagged = format!("<tool_call>{JSON}</tool_call>");
        for text in [
            format!("```json\n{JSON}\n```"),
            format!("Like so:\n  ~~~\n{tagged}\n  ~~~"),
            format!("````\n```\n{tagged}\n```\n````"),
            format!("```xml\n{tagged}"),
            format!("```{tagged}```"),
            format!("It would look like {tagged}"),
            format!("Like so: {tagged} and no other way."),
            format!("> {tagged}"),
            format!("Like so:\n\n    {JSON}"),
            format!("{JSON} would list them."),
            format!("One writes `{tagged}` for that."),
        ] {
            assert_eq!(check(&text), Found::Quoted, "{text}");
        }
    }

    #[test]
    fn thinking_ends_at_a_tag_that_is_not_only_mentioned() {
        assert_eq!(split_thinking("<think>Hm.</think>Yes"), Some(("Hm.", Some("Yes"))));
        assert_eq!(split_thinking("<think>Hm."), Some(("Hm.", None)));
        assert_eq!(split_thinking("Hm <tool_call>{\n</think>\nYes"), Some(("Hm <tool_call>{\n", Some("\nYes"))));
        for text in
            ["It drops `</think>`.", "It drops </think> now.", "```\n</think>\n```", "<tool_call></think></tool_call>"]
        {
            assert_eq!(split_thinking(text), None, "{text}");
        }
    }
}
