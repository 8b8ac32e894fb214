//! Runs tasks on other machines, through NATS JetStream. docs/runners.md describes the protocol.
//!
//! A coordinator's worker offers its task in place of doing it. A runner claims the offer, runs an ordinary worker on
//! a journal of its own, and mirrors each step back. Every offer has a fresh ticket, and the coordinator reads only
//! its latest ticket's mail, which is the fence.

mod board;
mod bus;
mod cache;
mod delegation;
mod dossier;
mod lease;
mod logs;
mod mailbox;
mod offer;
mod recall;
mod runner;
mod serving;
mod transfer;
mod visit;
mod wire;

pub use bus::Bus;
pub use delegation::delegate;
pub use recall::call_off;
pub use serving::serve;
