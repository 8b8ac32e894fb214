//! How a runner describes itself.

use serde::{Deserialize, Serialize};

use crate::engine::EngineStatus;
use crate::model::SandboxLevel;

/// A machine that takes tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
