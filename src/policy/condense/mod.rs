//! Turns the long output of a failing command into what a model needs to mend it.

use crate::protocols::text::head_and_tail;

/// At most `limit` bytes about `output`. `root` is where the project lay when it ran.
pub fn condense(output: &str, _root: &str, limit: usize) -> String {
    head_and_tail(output.trim(), limit).into_owned()
}
