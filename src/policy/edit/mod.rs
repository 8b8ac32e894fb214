//! Finds the text that an edit means, and changes only that.
//!
//! Matching starts exact and grows more tolerant. The first level that finds anything decides, and
//! there the match must be unique. Lines that an edit leaves alone keep their bytes; new lines take
//! the file's line ending and indentation.

mod hunks;
mod indent;
mod lines;
mod replace;
mod report;
mod sample;
pub mod slips;

pub use hunks::{apply_hunks, apply_verbatim};
pub use replace::{Occurrences, replace, replace_block, rewrite_ranges};
pub use sample::sample_of_diff;
