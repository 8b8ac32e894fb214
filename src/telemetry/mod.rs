//! Spans and their export. traces/README.md lists every span.
//!
//! The rest of brant only makes `tracing` spans, which go to whatever subscriber the program has.

mod export;
pub mod spans;

pub use export::Telemetry;
