//! The daemon and the MCP server. They belong to the `brant` binary, and are no part of the library's API.
//!
//! Only starting work goes through the daemon. Everything else is in the journal, which any process can read.

mod caller;
mod client;
mod daemon;
mod declared;
mod http;
mod mcp;
mod registry;
mod service;
mod submission;
mod views;

pub use client::Daemon;
pub use daemon::{Ending, serve};
pub use http::openapi;
pub use mcp::{Toolset, serve_stdio};
pub use service::Role;
pub use submission::{Correction, Submission};

pub use crate::engine::all_failed;
pub use crate::policy::evolve::figure;
pub use crate::protocols::headline::LogWriter;
pub use crate::store::now_ms;
