//! Tools that an embedding program adds.

use std::sync::Arc;

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::context::ToolContext;
use crate::model::{Code, Failure, Result};

type Handler = dyn Fn(Value, ToolContext) -> BoxFuture<'static, Result<String>> + Send + Sync;

/// A tool of the embedding program's own. It runs in that program, outside the sandbox.
#[derive(Clone)]
pub struct CustomTool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) schema: Value,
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
        Self::fallible(name, description, schema, move |arguments, _| handler(arguments).map_err(refusal))
    }

    /// Like [`CustomTool::new`], for a tool that needs to know its task, or to use its files or its sandbox.
    pub fn with_context<F>(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        handler: impl Fn(Value, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, String>> + Send + 'static,
    {
        Self::fallible(name, description, schema, move |arguments, context| {
            handler(arguments, context).map_err(refusal)
        })
    }

    pub(crate) fn fallible<F>(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        handler: impl Fn(Value, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String>> + Send + 'static,
    {
        Self {
            name: name.into(),
            description: description.into(),
            schema,
            handler: Arc::new(move |arguments, context| Box::pin(handler(arguments, context))),
        }
    }

    pub(crate) fn call(&self, arguments: Value, context: ToolContext) -> BoxFuture<'static, Result<String>> {
        (self.handler)(arguments, context)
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
