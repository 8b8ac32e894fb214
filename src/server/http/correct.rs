//! Correcting work that has ended, and forking a task.

use std::sync::Arc;

use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;

use super::answers::Accepted;
use super::described::Routes;
use super::extract::{Body, Named, Shared};
use crate::model::Result;
use crate::server::service::Service;
use crate::server::{Correction, Submission};

pub fn routes() -> Routes {
    Routes::default()
        .post("/api/work/{id}/retry", retry, "retry_work", "Run a task again, or all that failed in a plan")
        .post("/api/work/{id}/reject", reject, "reject_task", "Take a task and its dependants off the branch")
        .post("/api/work/{id}/settle", settle, "settle_task", "Say that a task is done or not needed")
        .post("/api/work/{id}/rebase", rebase, "rebase_plan", "Move a plan onto a newer base")
        .post("/api/work/{id}/fork", fork, "fork_task", "Start a new task from one turn of this one")
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Retry {
    /// What the worker should know or do differently.
    hint: Option<String>,
    /// Start without the earlier conversation and changes.
    fresh: bool,
}

async fn retry(State(service): Shared, Named(id): Named, Body(Retry { hint, fresh }): Body<Retry>) -> Result<Accepted> {
    correct(&service, Correction::Retry { ids: vec![id], hint, fresh }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reject {
    /// For the record and the report.
    reason: Option<String>,
}

async fn reject(State(service): Shared, Named(id): Named, Body(Reject { reason }): Body<Reject>) -> Result<Accepted> {
    correct(&service, Correction::Reject { id, reason }).await
}

async fn settle(State(service): Shared, Named(id): Named) -> Result<Accepted> {
    correct(&service, Correction::Settle { id }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rebase {
    /// A revision. The default is the tip of the branch that the plan started from.
    onto: Option<String>,
}

async fn rebase(State(service): Shared, Named(id): Named, Body(Rebase { onto }): Body<Rebase>) -> Result<Accepted> {
    correct(&service, Correction::Rebase { id, onto }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Fork {
    /// The last turn that the new task keeps. Turns count from 1.
    #[schemars(range(min = 1))]
    turn: u32,
    /// What the worker is told before it goes on.
    hint: Option<String>,
}

async fn fork(State(service): Shared, Named(id): Named, Body(Fork { turn, hint }): Body<Fork>) -> Result<Accepted> {
    correct(&service, Correction::Fork { id, turn, hint }).await
}

async fn correct(service: &Arc<Service>, correction: Correction) -> Result<Accepted> {
    let id = service.submit(Submission { correction: Some(correction), ..Submission::default() }).await?;
    Accepted::of(service, &id).await
}
