//! The declared tools that HTTP and MCP serve.

use std::path::Path;

use crate::bridge::DeclaredTools;
use crate::config::Config;
use crate::model::Result;
use crate::orchestrator::Orchestrator;

/// Read anew for each request, since a server outlives edits to the configuration.
pub fn current_tools(orchestrator: &Orchestrator, dir: Option<&Path>) -> Result<DeclaredTools> {
    let own = orchestrator.config();
    let dir = dir.unwrap_or(&own.home);
    Ok(orchestrator.with_config(Config::load_with(dir, own.env.clone())?)?.declared_tools(dir))
}
