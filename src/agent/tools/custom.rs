//! Runs a tool of the embedding program's, and does for it what it asks of its task.

use std::pin::pin;
use std::time::Duration;

use super::tool::Call;
use crate::agent::workspace::Workspace;
use crate::embedding::{CommandOutput, CustomTool, Errand, ToolContext};
use crate::job::unless_cancelled;
use crate::model::{Code, Failure, OrFail, Result};
use crate::sandbox::End;

pub async fn run(tool: &CustomTool, Call { workspace, arguments, allowance, .. }: Call<'_>) -> Result<String> {
    let executor = workspace.executor.clone();
    let cancel = executor.cancel.child_token();
    let _at_the_end = cancel.clone().drop_guard();
    let (context, mut errands) = ToolContext::new(executor.id.clone(), executor.job.request.tenant.clone(), cancel);
    let late = |_| Err(Failure::new(Code::CommandFailed, "it ran out of time").hint(""));
    let timed =
        async { tokio::time::timeout(allowance.time, tool.call(arguments, context)).await.unwrap_or_else(late) };
    let mut called = pin!(unless_cancelled(&executor.cancel, timed));
    loop {
        tokio::select! {
            result = &mut called => return result,
            Some(errand) = errands.recv() => serve(errand, workspace, allowance.time).await?,
        }
    }
}

async fn serve(errand: Errand, workspace: &mut Workspace, time_left: Duration) -> Result<()> {
    match errand {
        Errand::Run(command, answer) => {
            let usual = Duration::from_secs(workspace.executor.job.config().sandbox.command_timeout_secs);
            let output = workspace.run(&command, usual.min(time_left), usize::MAX).await.map(|output| {
                let exit_code = if let End::Exited(code) = output.end { Some(code) } else { None };
                CommandOutput { exit_code, text: output.text }
            });
            drop(answer.send(output));
            Ok(())
        }
        Errand::UseFiles(work) => {
            let files = workspace.files().await;
            tokio::task::spawn_blocking(|| work(files))
                .await
                .or_fail(Code::CommandFailed, "the tool's use of the files")
        }
    }
}
