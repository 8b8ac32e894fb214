//! A plan or a lone task while it runs: what its parts share, its checks, and its tasks' records.

mod checks;
mod context;
mod engines;
mod executor;
mod handover;
mod outside;
mod record;
mod sandboxes;
mod setup;
mod signing;
mod survey;

pub use checks::{check_failure, fewer_tests};
pub use context::{Job, Services, take_turn, unless_cancelled};
pub use engines::{Access, Engines};
pub use executor::{Executor, ended};
pub use handover::hook_failure;
pub use record::{Record, abandon_task, describe_work, saved_work, try_again};
pub use survey::Survey;
