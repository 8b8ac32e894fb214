//! A tool call's arguments, read as models write them.

use serde_json::{Map, Value};

use crate::model::{Code, Failure, Result};

/// Names that models bring from other agents' tools, under the name that brant uses.
const ALIASES: &[(&str, &[&str])] = &[
    (
        "path",
        &[
            "file_path",
            "filepath",
            "filePath",
            "file",
            "filename",
            "target_file",
            "absolute_path",
            "directory",
            "dir",
            "dir_path",
        ],
    ),
    ("old_str", &["old_string", "oldString", "old_text", "oldText", "old", "target_content", "search"]),
    (
        "new_str",
        &["new_string", "newString", "new_text", "newText", "new", "replacement_content", "replacement", "replace"],
    ),
    ("replace_all", &["replaceAll", "allow_multiple"]),
    ("content", &["contents", "file_text", "text", "code_content"]),
    ("patch", &["input", "diff", "patch_text"]),
    ("command", &["cmd", "script"]),
    ("query", &["pattern", "search", "text"]),
    ("glob", &["include", "file_pattern"]),
    ("regex", &["is_regex"]),
    ("rewrite", &["to", "replacement", "replace"]),
    ("lang", &["language"]),
    ("start_line", &["offset"]),
    ("max_depth", &["depth"]),
];

/// The JSON object in `text`, if it holds a whole one.
pub fn parse_object(text: &str) -> Result<Map<String, Value>> {
    let invalid = |why: String| {
        Failure::new(Code::InvalidInput, format!("the arguments are not a JSON object ({why}), so nothing was run"))
            .hint("Call the tool again with valid JSON.")
    };
    if text.trim().is_empty() {
        return Ok(Map::new());
    }
    match serde_json::from_str(text).map_err(|error| invalid(error.to_string()))? {
        Value::Object(object) => Ok(object),
        Value::String(encoded_twice) => parse_object(&encoded_twice),
        _ => Err(invalid("it is another kind of value".into())),
    }
}

/// Fits `given` to a flat JSON schema: renames aliases, and converts values to their declared types.
pub fn conform(mut given: Map<String, Value>, schema: &Value) -> Result<Map<String, Value>> {
    let Some(properties) = schema["properties"].as_object() else { return Ok(given) };
    let signature = || format!("The parameters are: {}.", properties.keys().cloned().collect::<Vec<_>>().join(", "));
    given.retain(|_, value| !value.is_null());
    for (name, property) in properties {
        let aliases = ALIASES.iter().filter(|(known, _)| known == name).flat_map(|(_, aliases)| *aliases);
        let mut names =
            std::iter::once(name.as_str()).chain(aliases.copied().filter(|alias| !properties.contains_key(*alias)));
        match names.find_map(|name| given.shift_remove(name)) {
            Some(value) => {
                let kind = property["type"].as_str().unwrap_or_default();
                if kind == "string" && (value.is_object() || value.is_array()) {
                    given.insert(name.clone(), as_json_text(name, &value, &given)?.into());
                    continue;
                }
                let wrong =
                    || Failure::new(Code::InvalidInput, format!("`{name}` must be of type {kind}")).hint(signature());
                given.insert(name.clone(), convert(value, kind).ok_or_else(wrong)?);
            }
            None if schema["required"].as_array().is_some_and(|required| required.contains(&name.as_str().into())) => {
                return Err(Failure::new(Code::InvalidInput, format!("`{name}` is missing")).hint(signature()));
            }
            None => {}
        }
    }
    Ok(given)
}

/// A model that writes a JSON file tends to give its content unquoted, and some servers unquote it.
fn as_json_text(name: &str, value: &Value, others: &Map<String, Value>) -> Result<String> {
    let path = others.get("path").and_then(Value::as_str).unwrap_or_default();
    if name == "content" && [".json", ".jsonc", ".ipynb"].iter().any(|ending| path.ends_with(ending)) {
        return Ok(format!("{value:#}\n"));
    }
    let given = if value.is_object() { "an object" } else { "a list" };
    Err(Failure::new(Code::InvalidInput, format!("`{name}` is {given}, and must be one string"))
        .hint(r#"Put the whole text between double quotes, with \" for each quote in it and \n for each line break."#))
}

fn convert(value: Value, kind: &str) -> Option<Value> {
    match (kind, value) {
        ("string", Value::String(text)) => Some(text.into()),
        ("string", value @ (Value::Number(_) | Value::Bool(_))) => Some(value.to_string().into()),
        ("string", _) => None,
        // Everything is text in Qwen's XML calls, and Python's spelling of booleans is common.
        ("boolean", Value::String(text)) => text.trim().to_lowercase().parse::<bool>().ok().map(Value::from),
        ("integer" | "number" | "array" | "object", Value::String(text)) => {
            convert(serde_json::from_str(&text).ok().filter(|value: &Value| !value.is_string())?, kind)
        }
        ("integer", value) => {
            value.as_i64().or_else(|| value.as_f64().filter(|n| n.fract() == 0.0).map(|n| n as i64)).map(Value::from)
        }
        ("boolean", value) => value.is_boolean().then_some(value),
        (_, value) => Some(value),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Value, String> {
        let schema = json!({"required": ["path"], "properties": {
            "path": {"type": "string"}, "limit": {"type": "integer"}, "force": {"type": "boolean"}}});
        parse_object(text)
            .and_then(|given| conform(given, &schema))
            .map(Value::Object)
            .map_err(|failure| failure.message)
    }

    #[test]
    fn arguments_are_fitted_to_the_schema() {
        let wanted = Ok(json!({"path": "7", "limit": 3, "force": true}));
        assert_eq!(read(r#"{"file_path": 7, "limit": "3", "force": "True"}"#), wanted);
        assert_eq!(read(r#""{\"path\": \"7\", \"limit\": 3.0, \"force\": true}""#), wanted);
        assert_eq!(read(r#"{"path": "a", "limit": null}"#), Ok(json!({"path": "a"})));
    }

    #[test]
    fn what_cannot_be_fitted_is_named() {
        assert_eq!(read(""), Err("`path` is missing".into()));
        assert_eq!(read(r#"{"path": "a", "limit": 2.5}"#), Err("`limit` must be of type integer".into()));
        assert!(read(r#"{"path": "a"#).unwrap_err().starts_with("the arguments are not a JSON object"));
    }
}
