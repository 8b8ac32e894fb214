//! The lives of tasks and plans, as pure state machines. ARCHITECTURE.md draws them.
//!
//! A state changes only through a step, which gives the next state and its events, or a refusal. The owner of a task
//! or plan sends a transition with the version that it holds. Anyone else can only send a command.

mod correction;
#[cfg(test)]
mod model;
mod plan;
mod progress;
mod proof;
mod rules;
mod task;

pub use correction::{Amendment, Intent, Seat};
pub use plan::{Concerned, Landing, PlanPhase, PlanState, PlanStep, PlanTransition, Rework};
pub use progress::{Progress, Ticket};
pub use proof::Proof;
pub use rules::{Command, Refusal, Version};
pub use task::{TaskPhase, TaskState, Transition};
