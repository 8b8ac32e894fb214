//! The library's front door.

mod builder;
mod check_trial;
mod cleanup;
mod clues;
mod control;
mod correct;
#[cfg(test)]
mod crashes;
mod dispatch;
mod doctor;
mod draft;
mod engine_trial;
mod evolve;
mod fleet;
mod fork;
mod handle;
mod launch;
#[cfg(feature = "cli")]
mod logs;
mod overview;
mod preview;
mod results;
mod resume;
mod revise;
mod session;
mod tenants;
mod timeline;
mod traces;
mod watch;

pub use builder::Builder;
pub use check_trial::{CheckTrial, Setting};
pub use cleanup::{Cleanup, Cleared};
pub use correct::Retry;
pub use doctor::{Finding, Health};
pub use handle::{Options, Orchestrator};
pub use preview::{PlannedTask, Preview};
pub use traces::SentTrace;
