//! The actor tree. This is the only module that knows ractor.
//!
//! ```text
//! root ── engine      one per server, shared: admission, rate limits and the engines' health
//!      ├─ git         one per repository: the only writer of refs
//!      ├─ plan*       dependencies and the landing queue
//!      └─ session*    takes the session's lock, rolls it, runs its tasks in order, and restarts a crashed worker
//!           └─ worker, sandbox, ast    one of each per task
//! ```

mod address;
pub mod ast;
pub mod engine;
pub mod git;
pub mod plan;
pub mod root;
pub mod sandbox;
mod session;
mod worker;

pub use worker::Order;
