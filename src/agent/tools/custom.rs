//! Tools that an embedding program adds.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::job::unless_cancelled;
use crate::model::{Code, Failure, Result};

type Handler = dyn Fn(Value) -> BoxFuture<'static, Result<String>> + Send + Sync;

/// A tool of the embedding program's own. It runs in that program, outside the sandbox.
#[derive(Clone)]
pub struct CustomTool {
    pub(crate) name: String,
    pub(super) description: String,
    pub(super) schema: Value,
    handler: Arc<Handler>,
}

impl CustomTool {
    /// `schema` is the JSON schema of the arguments, an object. The handler gets them with required
    /// ones present and simple types converted. The model reads its text, or its error.
    pub fn new<F>(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        handler: impl Fn(Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, String>> + Send + 'static,
    {
        Self::fallible(name, description, schema, move |arguments| handler(arguments).map_err(refusal))
    }

    pub(crate) fn fallible<F>(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        handler: impl Fn(Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String>> + Send + 'static,
    {
        Self {
            name: name.into(),
            description: description.into(),
            schema,
            handler: Arc::new(move |arguments| Box::pin(handler(arguments))),
        }
    }

    pub(super) async fn run(&self, arguments: Value, cancel: &CancellationToken, time: Duration) -> Result<String> {
        let late = |_| Err(refusal("it ran out of time".into()));
        let run = async { tokio::time::timeout(time, (self.handler)(arguments)).await.unwrap_or_else(late) };
        unless_cancelled(cancel, run).await
    }
}

fn refusal(message: String) -> Failure {
    Failure::new(Code::CommandFailed, message).hint("")
}

impl std::fmt::Debug for CustomTool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CustomTool").field("name", &self.name).finish_non_exhaustive()
    }
}
