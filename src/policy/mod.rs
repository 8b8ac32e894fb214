//! Decisions, as pure functions. Nothing here does I/O, and the time is passed in.

pub mod admission;
pub mod answers;
pub mod commits;
pub mod condense;
pub mod details;
pub mod edit;
pub mod evolve;
pub mod excerpts;
pub mod forks;
pub mod graph;
pub mod guards;
pub mod lifecycle;
pub mod loops;
pub mod needs;
pub mod pace;
pub mod report;
pub mod rework;
pub mod schedule;
pub mod sessions;
pub mod stretches;
pub mod sweep;
pub mod timeline;
pub mod twins;
pub mod wedge;
