//! Spans and their export. traces/README.md lists every span.
//!
//! The rest of brant only makes `tracing` spans, which go to whatever subscriber the program has.

mod collector;
mod export;
mod processor;
pub mod replay;
pub mod spans;

pub use collector::Collector;
pub use export::Telemetry;
