//! A declared tool, run for a worker.

use std::time::Instant;

use super::Call;
use crate::actors::job::unless_cancelled;
use crate::bridge::DeclaredTools;
use crate::model::{Code, Failure, Result};

pub async fn run(name: &str, Call { workspace, arguments, allowance }: Call<'_>) -> Result<String> {
    let runner = workspace.runner.clone();
    let mut tools =
        DeclaredTools::new(runner.job.config().clone(), runner.job.store().clone(), runner.job.git.repo.root.clone());
    // A build should see the worker's files, and never write to the user's.
    tools.workdir = workspace.ready().await?.lock().await.tree();
    let late = |_| Failure::new(Code::CommandFailed, "the task's time ran out, and the tool was stopped").hint("");
    let (run, began) = (tools.run(name, arguments.as_object().cloned().unwrap_or_default(), drop), Instant::now());
    let envelope =
        unless_cancelled(&runner.cancel, async { tokio::time::timeout(allowance.time, run).await.map_err(late) }).await;
    workspace.busy += began.elapsed();
    let envelope = envelope?;

    let tails = ["stdout_tail", "stderr_tail"].map(|tail| envelope.run()[tail].as_str().unwrap_or_default().to_owned());
    let mut lines: Vec<_> = tails.into_iter().filter(|tail| !tail.is_empty()).collect();
    for log in &envelope.artifacts {
        // The worker can read only its own task's logs.
        let copy = runner.new_log("tool")?;
        if std::fs::hard_link(log, &copy).is_ok() || tokio::fs::copy(log, &copy).await.is_ok() {
            lines.push(format!("[The full output is in {}]", copy.display()));
        }
    }
    match envelope.error {
        None => Ok(format!("[exit code 0]\n{}", lines.join("\n"))),
        Some(error) => Err(Failure::new(Code::CommandFailed, error.message).hint(lines.join("\n"))),
    }
}
