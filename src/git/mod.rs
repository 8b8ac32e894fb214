//! The user's repository, through the `git` program.
//!
//! Only plumbing is used, with the git directory always named and hooks off. The user's index, HEAD
//! and stash are never written.

mod apply;
mod command;
mod filters;
mod history;
mod location;
mod objects;
mod refs;
mod repo;
mod signing;
mod snapshot;

pub use apply::undo_interrupted;
pub use command::{Git, split_paths, update_index};
pub use history::Presence;
pub use location::{Location, resolve};
pub use objects::{Change, Conflict, Stacked, Wording};
pub use refs::{RefWriter, attempt_ref, base_ref, refs_of, salvage_ref, start_ref, task_ref, tip_ref, tips_folder};
#[cfg(feature = "nats")]
pub use repo::init;
pub use repo::{Repo, version};
pub use snapshot::Base;
