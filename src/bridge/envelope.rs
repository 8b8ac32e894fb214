//! The result of anything that is asked of declared tools, in windows-llm-bridge's shape.

use std::path::PathBuf;
use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

/// What a declared tool's listing, showing or running gave. docs/tools.md has the fields of `data`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolEnvelope {
    /// Whether there is no error.
    pub ok: bool,
    /// The result, or null.
    pub data: Value,
    /// Why there is none.
    pub error: Option<ToolError>,
    /// The log, if a command ran.
    pub artifacts: Vec<PathBuf>,
    /// How long it all took.
    pub timing_ms: u64,
}

/// Why a declared tool did not succeed.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
#[non_exhaustive]
pub struct ToolError {
    /// The kind, for programs.
    pub code: ToolCode,
    /// The cause.
    pub message: String,
    /// The fix.
    pub suggestion: String,
    /// `input`, `config`, `tool`, `timeout` or `transport`.
    pub category: &'static str,
    /// What `data` would have been, if the command ran.
    pub details: Box<Value>,
}

/// The kind of a [`ToolError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum ToolCode {
    /// No tool has the name.
    ToolNotFound,
    /// A required argument is missing.
    ToolArgMissing,
    /// A value breaks its declaration, or can't be passed as data.
    ToolArgInvalid,
    /// The command ran, and did not succeed.
    ToolFailed,
    /// The tools file or a host's settings can't be used.
    ToolsConfigError,
    /// The command ran out of time.
    TimeoutShell,
    /// The host did not answer in time.
    TimeoutConnect,
    /// The host has no PowerShell.
    PowershellNotAvailable,
    /// The host refused the key.
    SshAuthFailed,
    /// The host's key is unknown, or has changed.
    SshHostkeyRejected,
    /// The host can't be reached.
    SshHostUnreachable,
    /// The connection broke while the command ran.
    SshConnectionLost,
}

impl ToolError {
    pub(crate) fn new(code: ToolCode, message: impl Into<String>) -> Self {
        let (category, suggestion) = match code {
            ToolCode::ToolNotFound => ("input", "List the tools to see their names."),
            ToolCode::ToolArgMissing => ("input", "Show the tool to see its arguments."),
            ToolCode::ToolArgInvalid => ("input", "Change the value. Showing the tool gives its limits."),
            ToolCode::ToolFailed => ("tool", "Read the end of its output, or its whole log."),
            ToolCode::ToolsConfigError => ("config", "Correct the tools file or the [tools] settings."),
            ToolCode::TimeoutShell => {
                ("timeout", "Raise the tool's `timeout`, or find in its log where it stood still.")
            }
            ToolCode::TimeoutConnect | ToolCode::SshHostUnreachable => {
                ("transport", "Check the host's address and port, and that its SSH server runs.")
            }
            ToolCode::PowershellNotAvailable => ("config", "Install PowerShell on the host, and put it on its PATH."),
            ToolCode::SshAuthFailed => {
                ("transport", "Authorise the key for that user on the host. A key with a passphrase needs ssh-agent.")
            }
            ToolCode::SshHostkeyRejected => {
                ("transport", "Verify the host's fingerprint, and then connect once with ssh to record it.")
            }
            ToolCode::SshConnectionLost => {
                ("transport", "The command may have done part of its work: read the log before you run it again.")
            }
        };
        Self { code, message: message.into(), suggestion: suggestion.into(), category, details: Box::new(json!({})) }
    }

    pub(crate) fn suggest(self, suggestion: impl Into<String>) -> Self {
        Self { suggestion: suggestion.into(), ..self }
    }
}

impl ToolEnvelope {
    pub(crate) fn of(began: Instant, result: Result<Value, ToolError>) -> Self {
        let (data, error) = result.map_or_else(|error| (Value::Null, Some(error)), |data| (data, None));
        Self { ok: error.is_none(), data, error, artifacts: Vec::new(), timing_ms: began.elapsed().as_millis() as u64 }
    }

    /// What is known of the command's run, whether or not it succeeded.
    pub fn run(&self) -> &Value {
        self.error.as_ref().map_or(&self.data, |error| &error.details)
    }
}
