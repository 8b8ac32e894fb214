//! The library's front door.

mod cleanup;
mod control;
#[cfg(test)]
mod crashes;
mod dispatch;
mod doctor;
mod draft;
mod evolve;
mod fleet;
mod handle;
mod launch;
mod preview;
mod results;
mod resume;
mod session;
mod timeline;
mod watch;

pub use cleanup::{Cleanup, Cleared};
pub use doctor::{Finding, Health};
pub use handle::{Builder, Options, Orchestrator};
pub use preview::{PlannedTask, Preview};
