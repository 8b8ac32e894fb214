//! What an MCP tool answers.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

use crate::model::{Failure, Id};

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
