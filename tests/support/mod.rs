mod engine;
mod mcp;
mod project;
mod waiting;

pub use engine::*;
pub use mcp::*;
pub use project::*;
pub use waiting::*;
