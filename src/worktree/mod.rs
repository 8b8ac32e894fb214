//! The worktrees that workers and checks run in, and the dependency folders that they share.

mod checkout;
mod disk;
mod layer;
mod layers;
mod pool;
mod save;
mod sweep;

pub use layer::Layer;
pub use layers::{Layers, is_manifest};
pub use pool::Worktree;
pub use save::recover;
pub use sweep::sweep;
