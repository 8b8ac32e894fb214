//! A plan or a lone task while it runs: what its parts share, its checks, and its tasks' records.

mod context;
mod executor;
mod record;

pub use context::{Job, Services, take_turn, unless_cancelled};
pub use executor::{Executor, check_failure, ended};
pub use record::{Record, abandon_task, describe_work, saved_work};
