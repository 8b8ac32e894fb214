//! An optimisation: a plan whose tasks are made one generation at a time, and judged by measurement.
//!
//! All of its state is in the journal, so the same loop starts it and resumes it.

mod bench;
mod ending;
mod run;

pub use ending::run;
