//! The journal: a SQLite file that records all work and every step of it. docs/recovery.md has the format.

mod callers;
mod checkouts;
mod commands;
mod events;
mod format;
mod journal;
mod locks;
mod records;
mod schema;
mod sessions;
mod states;
mod survey;
mod tool_runs;
mod upkeep;
mod verdicts;

pub use checkouts::Checkout;
#[cfg(feature = "nats")]
pub use commands::SentCommand;
#[cfg(feature = "nats")]
pub use format::{StoredState, StoredTask, known_fields};
pub use journal::{Store, now_ms};
pub use locks::Lock;
pub use records::{JobRecord, Request, Session};
