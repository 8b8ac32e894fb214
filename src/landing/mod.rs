//! How checked work gets onto a plan's branch, and from there into the user's files.

mod apply;
mod branch;
mod confirm;
mod ledger;
mod round;

pub use apply::{apply_plan, apply_task, forget_discarded, untaken};
pub use branch::{abandon_plan, land, settle};
pub use ledger::{Ending, Ledger};
pub use round::{Reason, Rejection, Round, Trial};
