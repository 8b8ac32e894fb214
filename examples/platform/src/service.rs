//! What the platform does for a tenant, and the tool and the hook that all of its workers get.

use std::path::Path;

use brant::{Config, CustomTool, Handover, ModelClient, Options, Orchestrator, Result, Task, Tenant, ToolContext};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

const TOKENS_FOR_EACH_TENANT: u64 = 5_000_000;

pub struct Platform(Orchestrator);

/// The worker's answer. The model reads these comments in its schema.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Resolved {
    /// The file that had the TODO.
    pub file: String,
    /// How many TODOs the repository still has.
    pub left: u32,
}

impl Platform {
    pub async fn start(mut config: Config, client: impl ModelClient, model: &str) -> Result<Self> {
        config.engine.model = Some(model.to_owned());
        config.engine.context_tokens = Some(32_000);
        let no_arguments = json!({"type": "object", "properties": {}});
        let tool = CustomTool::with_context("list_todos", "List the TODOs that are left.", no_arguments, list_todos);
        Orchestrator::builder(config).model_client(client).tool(tool).on_finish(guard_ci).start().await.map(Self)
    }

    /// Gives the branch with the work, and the worker's answer.
    pub async fn resolve_a_todo(
        &self,
        tenant: &str,
        key: &str,
        repository: &Path,
    ) -> Result<(Option<String>, Resolved)> {
        let handle = self.0.tenant(Tenant::new(tenant).api_key(key).token_budget(TOKENS_FOR_EACH_TENANT)).await?;
        let task = Task::prompt("Do what the first TODO asks, and remove it.").output::<Resolved>();
        let id = handle.dispatch(task, Options::new(repository)).await?;
        let work = handle.wait(&id).await?;
        if let Some(failure) = work.error() {
            return Err(failure.clone());
        }
        let outcome = &work.tasks()[0];
        Ok((outcome.branch.clone(), outcome.output_as()?))
    }

    pub async fn shutdown(self) {
        self.0.shutdown().await;
    }
}

/// The command runs in the task's own sandbox, so it sees that task's edits and no other tenant's files.
async fn list_todos(_: Value, context: ToolContext) -> Result<String, String> {
    let found = context.run("git grep -n TODO").await.map_err(|failure| failure.message)?;
    Ok(if found.exit_code == Some(1) { "There are none.".to_owned() } else { found.text })
}

/// The reason goes back to the worker.
async fn guard_ci(work: Handover) -> Result<(), String> {
    match work.files_changed.iter().find(|path| path.starts_with(".github/")) {
        Some(path) => Err(format!("{path} belongs to the platform. Undo your change to it.")),
        None => Ok(()),
    }
}
