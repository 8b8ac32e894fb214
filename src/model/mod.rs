//! Plain data that every other module speaks. Nothing here does I/O.

mod event;
mod evolve;
mod failure;
mod findings;
mod ids;
mod notice;
mod outcome;
mod overview;
mod plan;
mod scope;
mod timeline;

pub use event::{Checkpoint, Event, EventKind, Live, Response, Timing, ToolCall};
pub use evolve::{Candidate, Evolution, Evolve, Stop, Verdict};
pub use failure::{Code, Failure, Result};
pub(crate) use failure::{OrFail, did_you_mean};
pub(crate) use findings::{Diagnostic, Item};
pub use findings::{Source, Sweep};
pub use ids::{Id, Oid};
pub(crate) use ids::{digest_of, random_hex};
pub use notice::{Notice, NoticeCode};
pub use outcome::{
    Build, CheckResult, FileStat, Listing, Origin, Outcome, PlanOutcome, SandboxLevel, Status, Usage, Work,
};
pub use overview::{BranchState, Need, NeedKind, Overview, Remaining, SweepReport, SweepRound};
pub(crate) use plan::Added;
pub use plan::{Action, Budget, Fix, Guards, Plan, Rewrite, Task};
pub(crate) use scope::{Globs, Scope, is_lock_file};
pub use timeline::{Phase, PhaseKind, Stats, Timeline};
