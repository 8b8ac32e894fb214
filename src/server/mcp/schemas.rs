//! The pieces of the tools' schemas. All are inline and plain, since clients drop tools over `$ref` or `oneOf`.

use serde_json::{Map, Value, json};

use crate::server::views::merge;

const STATUSES: [&str; 10] = [
    "queued",
    "running",
    "completed",
    "check_failed",
    "conflict",
    "budget_exhausted",
    "failed",
    "cancelled",
    "interrupted",
    "skipped",
];

/// A tool's parameters. A `?` after a name makes it optional.
pub fn parameters<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let required: Vec<_> = fields.iter().map(|(name, _)| *name).filter(|name| !name.ends_with('?')).collect();
    let properties: Map<_, _> =
        fields.iter().map(|(name, schema)| (name.trim_end_matches('?').to_owned(), schema.clone())).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub fn text(description: &str, most: usize) -> Value {
    json!({"type": "string", "description": description, "minLength": 1, "maxLength": most})
}

pub fn matching(description: &str, pattern: &str) -> Value {
    json!({"type": "string", "description": description, "pattern": pattern})
}

pub fn choice(description: &str, choices: &[&str]) -> Value {
    json!({"type": "string", "description": description, "enum": choices})
}

pub fn integer(description: &str, least: u64, most: u64) -> Value {
    json!({"type": "integer", "description": description, "minimum": least, "maximum": most})
}

pub fn flag(description: &str) -> Value {
    json!({"type": "boolean", "description": description})
}

pub fn texts(description: &str, most: usize) -> Value {
    json!({"type": "array", "description": description, "maxItems": most, "items": {"type": "string", "minLength": 1, "maxLength": 1000}})
}

pub fn with_default(mut schema: Value, default: impl Into<Value>) -> Value {
    schema["default"] = default.into();
    schema
}

pub fn id(description: &str) -> Value {
    matching(description, "^[tp]-[0-9a-f]{1,20}$")
}

pub fn cwd() -> Value {
    text("The repository's path. Default: the server's folder.", 4096)
}

pub fn session_id() -> Value {
    matching(
        "Continues this conversation and its work, or begins it. Default: a fresh one.",
        "^[A-Za-z0-9._:-]{1,200}$",
    )
}

pub fn effort() -> Value {
    choice("How long the worker thinks. Use low for mechanical edits.", &["xhigh", "medium", "low"])
}

pub fn status(description: &str) -> Value {
    choice(description, &STATUSES)
}

pub fn offset() -> Value {
    integer("The last reply's next_offset.", 0, u32::MAX.into())
}

pub fn limit(default: u64, most: u64) -> Value {
    with_default(integer("The most to return.", 1, most), default)
}

pub fn of(kind: &str) -> Value {
    json!({"type": kind})
}

pub fn nullable(kind: &str) -> Value {
    json!({"type": [kind, "null"]})
}

pub fn list(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

/// An object with all of these fields.
pub fn record(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().into_iter().flat_map(Map::keys).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

pub fn or_null(mut schema: Value) -> Value {
    schema["type"] = json!([schema["type"], "null"]);
    schema
}

pub fn error() -> Value {
    or_null(record(
        json!({"code": of("string"), "message": of("string"), "retryable": of("boolean"), "hint": of("string")}),
    ))
}

/// A tool's result. A refused call has `error` and nothing else, and clients hold that to the schema too.
pub fn result(mut properties: Value) -> Value {
    properties["error"] = error();
    json!({"type": "object", "properties": properties, "required": ["error"]})
}

/// The fields of a task's or a plan's outcome, and `more`.
pub fn outcome(more: Value) -> Value {
    let counts = json!({"turns": of("integer"), "input_tokens": of("integer"), "cached_tokens": of("integer"), "output_tokens": of("integer")});
    let check = json!({"command": of("string"), "passed": of("boolean"), "tree": of("string"), "digest": nullable("string"), "log": of("string")});
    let mut fields = json!({
        "id": of("string"),
        "name": of("string"),
        "status": status("Only completed is success."),
        "summary": of("string"),
        "session_id": nullable("string"),
        "plan_id": nullable("string"),
        "base": nullable("string"),
        "commit": nullable("string"),
        "branch": nullable("string"),
        "files_changed": list(of("string")),
        "applied": of("boolean"),
        "check": or_null(record(check)),
        "usage": record(counts),
        "sandbox": of("string"),
        "trace_id": of("string"),
        "warnings": list(of("string")),
        "tasks": list(record(json!({"id": of("string"), "name": of("string"), "status": of("string")}))),
        "baseline": nullable("number"),
        "best": nullable("number"),
        "interval": or_null(list(of("number"))),
        "next_offset": nullable("integer"),
        "wait_command": {"type": "string", "description": "Present while the work is unfinished."},
    });
    merge(&mut fields, more);
    result(fields)
}

pub fn row() -> Value {
    record(
        json!({"id": of("string"), "name": of("string"), "status": status("How it stands."), "session_id": nullable("string")}),
    )
}

pub fn engines() -> Value {
    let state = choice("wedged means that it has requests and makes no progress.", &["running", "wedged", "stopped"]);
    let counts =
        ["context_tokens", "cache_tokens", "running", "waiting"].map(|name| (name.to_owned(), nullable("integer")));
    let mut fields = json!({"url": of("string"), "state": state, "model": nullable("string"), "cache_in_use": nullable("number"), "error": error()});
    merge(&mut fields, Map::from_iter(counts).into());
    list(record(fields))
}
