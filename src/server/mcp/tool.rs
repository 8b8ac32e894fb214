//! What an MCP tool is, and what it answers.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use rmcp::model::{CallToolResult, ContentBlock, ToolAnnotations};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::call::Call;
use crate::model::{Code, Failure, Id, OrFail, Result};
use crate::protocols::schema;
use crate::server::views::merge;

/// Hints are written for the command line, and a lead agent has tools.
const TOOL_FOR_COMMAND: &[(&str, &str)] = &[
    ("`brant list`", "list_tasks"),
    ("`brant show`", "read_task"),
    ("`brant diff`", "read_task with part \"diff\""),
    ("`brant logs`", "read_task with part \"log\""),
    ("`brant resume`", "run_plan with `resume`"),
    ("`brant plan FILE --dry-run`", "run_plan with dry_run"),
    ("--force", "`force`"),
];

pub struct Tool {
    pub name: String,
    pub description: String,
    pub hints: Hints,
    /// The schema is enforced before `run` is called.
    pub input: Value,
    pub output: Value,
    pub run: Box<dyn Fn(Call) -> Answer + Send + Sync>,
}

type Answer = BoxFuture<'static, Result<Reply>>;

/// What a tool may do, as MCP's annotations put it.
#[derive(Clone, Copy)]
pub struct Hints {
    pub read_only: bool,
    pub destructive: bool,
    pub idempotent: bool,
    pub open_world: bool,
}

impl Hints {
    pub const READS: Self = Self { read_only: true, destructive: false, idempotent: true, open_world: false };
    pub const ADDS: Self = Self { read_only: false, idempotent: false, ..Self::READS };
    pub const CHANGES: Self = Self { destructive: true, ..Self::ADDS };
    /// A worker's changes can be applied to the user's files, and its extensions can reach the web.
    pub const DISPATCHES: Self = Self { open_world: true, ..Self::CHANGES };
}

impl Tool {
    /// The type of the handler's arguments gives the tool's parameters, and its doc comment the description.
    pub fn new<A, F>(name: &str, hints: Hints, handler: fn(Call, A) -> F, output: Value) -> Self
    where
        A: JsonSchema + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<Reply>> + Send + 'static,
    {
        let (description, schema) = schema::described::<A>();
        let mut input = json!({"type": "object", "properties": {}, "required": [], "additionalProperties": false});
        merge(&mut input, schema);
        let run = move |call: Call| -> Answer {
            let arguments = A::deserialize(&call.arguments).or_fail(Code::InvalidInput, "the arguments");
            Box::pin(async move { handler(call, arguments?).await })
        };
        Self { name: name.to_owned(), description, hints, input, output, run: Box::new(run) }
    }

    /// Ends the description with text whose line breaks matter, which a doc comment would lose.
    pub fn with_lines(self, lines: &str) -> Self {
        Self { description: format!("{}\n{lines}", self.description), ..self }
    }

    pub fn listing(&self) -> rmcp::model::Tool {
        let schema = |schema: &Value| Arc::new(schema.as_object().cloned().unwrap_or_default());
        let Hints { read_only, destructive, idempotent, open_world } = self.hints;
        let hints = ToolAnnotations::new()
            .read_only(read_only)
            .destructive(destructive)
            .idempotent(idempotent)
            .open_world(open_world);
        rmcp::model::Tool::new(self.name.clone(), self.description.clone(), schema(&self.input))
            .with_raw_output_schema(schema(&self.output))
            .with_annotations(hints)
    }
}

/// Some clients show only the text and some only the value, so each says everything.
pub struct Reply {
    pub value: Value,
    /// Without it, the text is the value's JSON.
    pub text: Option<String>,
    pub is_error: bool,
    /// Work that this call started and that goes on, which a client may take as an MCP task.
    pub unfinished: Option<Id>,
}

impl Reply {
    pub fn of(value: Value) -> Self {
        Self { value, text: None, is_error: false, unfinished: None }
    }

    pub fn failure(failure: Failure) -> Self {
        Self { is_error: true, ..Self::of(json!({"error": failure})) }
    }

    pub fn text(self, text: String) -> Self {
        Self { text: Some(text), ..self }
    }

    pub fn into_result(mut self) -> CallToolResult {
        if let Some(fields) = self.value.as_object_mut() {
            fields.entry("error").or_insert(Value::Null);
        }
        if let Some(Value::String(hint)) = self.value.pointer_mut("/error/hint") {
            *hint = TOOL_FOR_COMMAND.iter().fold(hint.clone(), |hint, (command, tool)| hint.replace(command, tool));
        }
        let mut result =
            CallToolResult::success(vec![ContentBlock::text(self.text.unwrap_or_else(|| self.value.to_string()))]);
        (result.structured_content, result.is_error) = (Some(self.value), Some(self.is_error));
        result
    }
}
