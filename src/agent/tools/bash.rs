use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Call, Effect, Tool};
use crate::model::{Code, Result};
use crate::protocols::schema;
use crate::protocols::text::head_and_tail;
use crate::sandbox::End;

pub const TOOL: Tool = Tool {
    name: "bash",
    description: "Run a command in a new shell at the repository's root, with no input. Start a server with & and it keeps running.",
    parameters: schema::of::<Arguments>,
    effect: Effect::Runs,
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    command: String,
    timeout_ms: Option<u64>,
}

async fn run(call: Call<'_>) -> Result<String> {
    let Arguments { command, timeout_ms } = call.parse()?;
    let Call { workspace, allowance, .. } = call;
    let mut lines = Vec::new();
    match workspace.refresh_dependencies().await {
        Ok(false) => {}
        Ok(true) => lines.push(
            "[The dependencies were fetched again. Background processes were stopped, and ignored files removed.]"
                .to_owned(),
        ),
        Err(failure) if failure.code == Code::SetupFailed => {
            lines.push(format!("[A manifest changed, and {}]", failure.message))
        }
        Err(failure) => return Err(failure),
    }
    let config = workspace.executor.job.config();
    let usual = Duration::from_secs(config.sandbox.command_timeout_secs);
    let timeout = timeout_ms.filter(|ms| *ms > 0).map_or(usual, Duration::from_millis).min(allowance.time);
    let digest_bytes = config.project.digest_bytes.min(allowance.result_bytes);
    let output = workspace.run(&command, timeout, digest_bytes).await?;

    let whole = output.text.trim_end();
    let shown = match output.end {
        End::Exited(0) => head_and_tail(whole, allowance.result_bytes).into_owned(),
        _ => workspace.executor.digest(&output, &workspace.root),
    };
    let is_whole = shown.contains(whole.trim_start());
    lines.push(if shown.is_empty() { "[exit code 0, no output]".to_owned() } else { shown });
    if !matches!(output.end, End::Exited(_)) {
        lines.push("[Background processes were stopped too.]".to_owned());
    }
    lines.extend(output.log.filter(|_| !is_whole).map(|log| format!("[The full output is in {}]", log.display())));
    Ok(lines.join("\n"))
}
