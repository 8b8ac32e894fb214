//! Lets an embedding program approve or refuse each tool call.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::model::{Code, Failure, Id, Result};

/// A tool call that is about to run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Proposal {
    /// The task whose model made it.
    pub task: Id,
    /// The tool's name.
    pub tool: String,
    /// The arguments as the tool will get them, under their proper names.
    pub arguments: Value,
}

type Judge = dyn Fn(Proposal) -> BoxFuture<'static, Result<(), String>> + Send + Sync;

#[derive(Clone)]
pub struct Approver(Arc<Judge>);

impl Approver {
    pub fn new<F>(judge: impl Fn(Proposal) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        Self(Arc::new(move |proposal| Box::pin(judge(proposal))))
    }

    pub(super) async fn allow(&self, proposal: Proposal) -> Result<()> {
        (self.0)(proposal).await.map_err(|reason| {
            Failure::new(Code::NotAllowed, format!("the call was refused, and did not run: {reason}"))
                .hint("Do the task another way, or call give_up.")
        })
    }
}

impl std::fmt::Debug for Approver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Approver").finish_non_exhaustive()
    }
}
