//! What a program that embeds brant adds to it: tools, hooks and tenants.

mod context;
mod hooks;
mod tenant;
mod tool;

pub(crate) use context::Errand;
pub use context::{CommandOutput, ToolContext};
pub use hooks::{Handover, Proposal, ToolResult};
pub(crate) use hooks::{Hook, Hooks};
pub(crate) use tenant::Account;
pub use tenant::Tenant;
pub use tool::CustomTool;
