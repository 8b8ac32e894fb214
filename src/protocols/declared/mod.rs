//! Declared tools: their file, their templates, and how a value is made safe for each interpreter.

mod cmd;
mod file;
mod lines;
mod posix;
mod powershell;
mod template;
mod writer;

use fancy_regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use file::parse;
pub use lines::{CodePage, Lines};
pub use template::{Argument, Dialect, Refusal, Template, windows_command_line};

#[derive(Clone, Debug)]
pub struct Tool {
    pub name: String,
    pub declared: Declaration,
    pub command: Command,
    /// Those that are listed, typed, or only named by a placeholder.
    pub parameters: Vec<(String, Parameter)>,
    pub progress: Option<Regex>,
    pub success: Option<Regex>,
    pub failure: Option<Regex>,
}

#[derive(Clone, Debug)]
pub enum Command {
    Script(Template),
    Argv(Vec<Template>),
}

/// A `[tool.<name>]` table.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Declaration {
    pub description: String,
    pub interpreter: Interpreter,
    #[serde(alias = "command")]
    pub command_template: Option<String>,
    pub argv: Option<Vec<String>>,
    pub args: Vec<String>,
    pub arg: std::collections::BTreeMap<String, Parameter>,
    pub workdir: Option<String>,
    pub timeout: Option<serde_json::Number>,
    pub allow_dangerous: bool,
    pub regex: Patterns,
    pub host: Option<String>,
    pub annotations: Annotations,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Interpreter {
    #[default]
    Cmd,
    Powershell,
    Raw,
    Argv,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Patterns {
    pub progress: Option<String>,
    pub success: Option<String>,
    pub failure: Option<String>,
}

/// What MCP clients are told. The defaults assume the worst.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Annotations {
    pub read_only: bool,
    pub destructive: bool,
    pub idempotent: bool,
    pub open_world: bool,
}

impl Default for Annotations {
    fn default() -> Self {
        Self { read_only: false, destructive: true, idempotent: false, open_world: true }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Parameter {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub description: Option<String>,
    #[serde(rename = "enum")]
    pub choices: Option<Vec<Value>>,
    pub pattern: Option<String>,
    pub minimum: Option<serde_json::Number>,
    pub maximum: Option<serde_json::Number>,
    pub min_length: Option<u32>,
    pub max_length: Option<u32>,
    pub default: Option<Value>,
    /// The program takes it as data even if it starts with a dash.
    pub allow_dash: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
    /// Translated for a Windows host under WSL.
    Path,
    /// The id of landed work. The command gets its branch.
    Result,
    /// Text. If it is empty, the command gets the report of the tool's `result`.
    Report,
}

impl Parameter {
    pub fn is_text(&self) -> bool {
        matches!(self.kind, Kind::String | Kind::Path | Kind::Result | Kind::Report)
    }

    pub fn schema(&self) -> Value {
        let mut schema = json!({
            "type": if self.is_text() { Kind::String } else { self.kind },
            "description": self.description,
            "enum": self.choices,
            // JSON Schema would be content with a match anywhere, which no author means.
            "pattern": self.pattern.as_ref().map(|pattern| format!("^(?:{pattern})$")),
            "minimum": self.minimum,
            "maximum": self.maximum,
            "minLength": self.min_length,
            "maxLength": self.max_length,
            "default": self.default,
        });
        schema.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        schema
    }
}

impl Tool {
    pub fn schema(&self) -> Value {
        let properties: Map<_, _> =
            self.parameters.iter().map(|(name, parameter)| (name.clone(), parameter.schema())).collect();
        let required: Vec<_> =
            self.parameters.iter().filter(|(_, parameter)| parameter.default.is_none()).map(|(name, _)| name).collect();
        // windows-llm-bridge's callers may send more. With defaults, though, a misspelt name would go unnoticed.
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": self.declared.arg.is_empty()})
    }

    pub fn timeout(&self) -> std::time::Duration {
        std::time::Duration::from_secs_f64(
            self.declared.timeout.as_ref().and_then(serde_json::Number::as_f64).unwrap_or_default(),
        )
    }

    /// For a model, which is told nothing else about it.
    pub fn description(&self) -> String {
        let own = Some(self.declared.description.trim())
            .filter(|own| !own.is_empty())
            .unwrap_or("A command that the user has declared.");
        format!(
            "{own}\nIt runs outside any sandbox, for up to {} s, and returns its exit code and last lines.",
            self.timeout().as_secs()
        )
    }
}
