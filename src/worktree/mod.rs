//! The worktrees that workers and checks run in, and the dependency folders that they share.

mod checkout;
mod disk;
mod draft;
mod git_dir;
mod ignored;
mod inputs;
mod layer;
mod layers;
mod pool;
mod purge;
mod save;
mod seed;
mod sharing;
mod sweep;

pub use inputs::setup_inputs;
pub use layer::Layer;
pub use layers::Layers;
pub use pool::Worktree;
pub use save::recover;
pub use seed::{ignored_paths, shared_globs};
pub use sharing::{Sharing, View};
pub use sweep::sweep;
