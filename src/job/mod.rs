//! A plan or a lone task while it runs: what its parts share, its checks, and its tasks' records.

mod checks;
mod context;
mod executor;
mod outside;
mod record;
mod sandboxes;
mod setup;
mod signing;

pub use checks::check_failure;
pub use context::{Job, Services, take_turn, unless_cancelled};
pub use executor::{Executor, ended};
pub use record::{Record, abandon_task, describe_work, saved_work};
