//! How checked work gets onto a plan's branch, and from there into the user's files.

mod apply;
mod branch;
mod closing;
mod confirm;
mod correcting;
mod draft;
mod following;
mod groups;
mod ledger;
mod opening;
mod pilots;
mod returns;
mod round;
mod sifting;
mod sweeps;
mod tidying;
mod upstream;

pub use apply::{apply_plan, apply_task, forget_discarded, untaken};
pub use branch::{abandon_plan, land, settle};
pub use closing::Ending;
pub use correcting::{correct, set_aside};
pub use draft::Draft;
pub use following::{moved_branch, require_unmoved};
pub use ledger::{Ledger, Opened, Standing};
pub use pilots::{Clearance, Pilots};
pub use round::{Reason, Rejection, Round, Trial};
pub use sweeps::{Members, Turn, findings_left};
pub use upstream::Upstream;
