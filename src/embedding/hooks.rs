//! Lets an embedding program judge tool calls, their results, finished work and landings.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::model::{Id, Oid};

/// A tool call that is about to run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Proposal {
    /// The task whose model made it.
    pub task: Id,
    /// The name of that task's tenant, if it has one.
    pub tenant: Option<String>,
    /// The tool's name.
    pub tool: String,
    /// The arguments as the tool will get them, under their proper names.
    pub arguments: Value,
}

/// A tool call that has run, before its result is recorded or shown to the model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call.
    pub call: Proposal,
    /// The tool could do what it was asked. A command that ran counts as such, whatever its exit code.
    pub ok: bool,
    /// Its result, or its error.
    pub text: String,
}

/// A task's work, which has passed its checks.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Handover {
    /// The task.
    pub task: Id,
    /// The name of its tenant, if it has one.
    pub tenant: Option<String>,
    /// The repository that has the commits.
    pub repository: std::path::PathBuf,
    /// What the work is compared with.
    pub base: Oid,
    /// The files with the work in them. Before a plan's landing, they have the rest of that landing too.
    pub commit: Oid,
    /// The paths that the task changed.
    pub files_changed: Vec<String>,
    /// The worker's last words.
    pub summary: String,
    /// Its answer, if the task has an `output_schema`.
    pub output: Option<Value>,
}

/// A function of the embedding program's. Its error is a reason, for the model.
pub struct Hook<In, Out = ()>(Arc<dyn Fn(In) -> BoxFuture<'static, Result<Out, String>> + Send + Sync>);

impl<In, Out> Hook<In, Out> {
    pub fn new<F>(judge: impl Fn(In) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Out, String>> + Send + 'static,
    {
        Self(Arc::new(move |given| Box::pin(judge(given))))
    }

    pub async fn judge(&self, given: In) -> Result<Out, String> {
        (self.0)(given).await
    }
}

#[derive(Default)]
pub struct Hooks {
    pub approve: Option<Hook<Proposal>>,
    pub after_tool: Option<Hook<ToolResult, String>>,
    pub on_finish: Option<Hook<Handover>>,
    pub before_landing: Option<Hook<Handover>>,
}

impl Hooks {
    /// Those that are set. A job records these names, so that it can't be resumed without them.
    pub fn names(&self) -> Vec<String> {
        let all = [
            ("approve", self.approve.is_some()),
            ("after_tool", self.after_tool.is_some()),
            ("on_finish", self.on_finish.is_some()),
            ("before_landing", self.before_landing.is_some()),
        ];
        all.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name.to_owned()).collect()
    }
}

impl std::fmt::Debug for Hooks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.names().fmt(f)
    }
}
