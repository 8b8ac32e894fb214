//! How a runner describes itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::control::EngineStatus;
use crate::model::{Failure, SandboxLevel};

/// Why none of these engines works, unless one does.
pub fn all_failed(engines: &[EngineStatus]) -> Option<&Failure> {
    engines.iter().map(|engine| engine.error.as_ref()).reduce(|first, next| next.and(first))?
}

/// A machine that takes tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunnerStatus {
    /// Its `nats.name`.
    pub name: String,
    /// Its `nats.labels`.
    pub labels: Vec<String>,
    /// How it confines commands.
    pub sandbox: SandboxLevel,
    /// How many tasks it has.
    pub tasks: usize,
    /// Its own model servers.
    pub engines: Vec<EngineStatus>,
    /// The version of the messages that it understands.
    pub protocol: u32,
}
