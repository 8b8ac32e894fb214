//! The schemas of the tools' results. All are inline and plain, since clients drop tools over `$ref` or `oneOf`.

use serde_json::{Map, Value, json};

use crate::model::Status;
use crate::protocols::schema;
use crate::server::views::merge;

pub fn choice(description: &str, choices: &[&str]) -> Value {
    json!({"type": "string", "description": description, "enum": choices})
}

fn status(description: &str) -> Value {
    json!({"type": "string", "description": description, "enum": schema::of::<Status>()["enum"]})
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
    let check = json!({"command": of("string"), "passed": of("boolean"), "tree": of("string"), "digest": nullable("string"), "log": of("string"), "build": of("string")});
    let mut fields = json!({
        "id": of("string"),
        "name": nullable("string"),
        "status": status("Only completed is success."),
        "summary": of("string"),
        "output": {"type": ["object", "array", "string", "number", "boolean", "null"]},
        "session_id": nullable("string"),
        "plan_id": nullable("string"),
        "base": nullable("string"),
        "commit": nullable("string"),
        "branch": nullable("string"),
        "files_changed": list(of("string")),
        "lines_added": nullable("integer"),
        "lines_removed": nullable("integer"),
        "applied": of("boolean"),
        "check": or_null(record(check.clone())),
        "goal": or_null(record(check)),
        "attempts": of("integer"),
        "usage": record(counts),
        "sandbox": of("string"),
        "trace_id": of("string"),
        "warnings": list(of("string")),
        "notices": list(record(json!({"code": of("string"), "message": of("string")}))),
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
