//! A declared tool, run for a worker.

use std::time::Instant;

use super::tool::Call;
use crate::bridge::DeclaredTools;
use crate::job::unless_cancelled;
use crate::model::{Code, Failure, Result};

pub async fn run(name: &str, Call { workspace, arguments, allowance, .. }: Call<'_>) -> Result<String> {
    let executor = workspace.executor.clone();
    let mut tools = DeclaredTools::new(
        executor.job.config().clone(),
        executor.job.store().clone(),
        executor.job.git.repo.root.clone(),
    );
    // A build should see the worker's files, and never write to the user's.
    tools.workdir = workspace.ready().await?.lock().await.tree();
    let late = |_| Failure::new(Code::CommandFailed, "the task's time ran out, and the tool was stopped").hint("");
    let (run, began) = (tools.run(name, arguments.as_object().cloned().unwrap_or_default(), drop), Instant::now());
    let envelope =
        unless_cancelled(&executor.cancel, async { tokio::time::timeout(allowance.time, run).await.map_err(late) })
            .await;
    workspace.busy += began.elapsed();
    let envelope = envelope?;

    let tails = ["stdout_tail", "stderr_tail"].map(|tail| envelope.run()[tail].as_str().unwrap_or_default().to_owned());
    let mut lines: Vec<_> = tails.into_iter().filter(|tail| !tail.is_empty()).collect();
    for log in &envelope.artifacts {
        lines.extend(
            executor.copy_log("tool", log).await.map(|copy| format!("[The full output is in {}]", copy.display())),
        );
    }
    match envelope.error {
        None => Ok(format!("[exit code 0]\n{}", lines.join("\n"))),
        Some(error) => Err(Failure::new(Code::CommandFailed, error.message).hint(lines.join("\n"))),
    }
}
