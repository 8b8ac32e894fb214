//! The actor tree. This is the only module that knows ractor.
//!
//! ```text
//! root ── engine      one per server, shared: admission, rate limits and the engines' health
//!      ├─ git         one per repository
//!      ├─ plan*       dependencies and the landing queue
//!      └─ session*    runs its tasks in order, and restarts a crashed worker
//!           └─ worker, sandbox, ast    one of each per task
//! ```

mod address;
mod apply;
mod ast;
mod check;
mod engine;
mod evolve;
#[cfg_attr(not(feature = "nats"), path = "fleet/absent.rs")]
pub mod fleet;
mod git;
mod job;
mod plan;
mod root;
mod roster;
mod sandbox;
mod session;
mod tools;
mod worker;
mod workspace;

pub use apply::{apply, apply_task, untaken};
pub use engine::Engine;
pub use git::Git;
pub use job::{JobContext, Services};
pub use plan::abandon;
pub use root::Root;
pub use roster::RunnerStatus;
pub(crate) use tools::Toolbox;
pub use tools::{Approver, CustomTool, Proposal};
pub use worker::{TRY_AGAIN, family};
