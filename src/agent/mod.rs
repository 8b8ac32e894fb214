//! What a worker does: the loop with the model, its tools, and the review of its work. Start with `dialogue`.

mod asking;
mod briefing;
mod calls;
mod cautions;
mod checkpoints;
mod conversation;
mod dialogue;
mod equipment;
mod guards;
mod ignored;
pub mod messages;
mod opening;
mod replies;
mod requests;
mod review;
mod reviewer;
mod scripted;
pub mod tools;
mod worker;
mod workspace;

pub use briefing::{Assignment, Briefing, brief, conversation_id};
pub use dialogue::work;
pub use worker::{Signals, Worker};
