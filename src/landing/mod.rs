//! How checked work gets onto a plan's branch, and from there into the user's files.

mod apply;
mod branch;
mod closing;
mod confirm;
mod groups;
mod ledger;
mod opening;
mod pilots;
mod round;
mod sweeps;

pub use apply::{apply_plan, apply_task, forget_discarded, untaken};
pub use branch::{abandon_plan, land, settle};
pub use closing::Ending;
pub use ledger::Ledger;
pub use pilots::{Clearance, Pilots};
pub use round::{Reason, Rejection, Round, Trial};
pub use sweeps::{Members, Turn, findings_left};
