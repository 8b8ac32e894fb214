//! The engine actor: it decides whose request goes next and where, and watches the engines' health.
//!
//! The holder of a lease streams its own reply, so no token enters a mailbox. Seats and leases are
//! given back when they are dropped, so a worker that panics or is killed leaks neither.

mod actor;
mod handle;
mod messages;
mod recovery;

pub use actor::Setup;
pub use handle::{Engine, Seat};
pub use messages::{Lease, Report};
