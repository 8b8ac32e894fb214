//! The `wlb` and `tools` toolsets: declared tools behind three general tools, or as one tool each.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::call::Call;
use super::reply::Reply;
use super::schemas::*;
use super::server::Server;
use super::tool::{Hints, Tool};
use crate::bridge::{DeclaredTools, ToolCode, ToolEnvelope, ToolError, ToolProgress};
use crate::model::{Failure, Result};
use crate::server::declared::current_tools;

/// A command can print thousands of lines that match its failure pattern.
const UNSENT_NOTIFICATIONS: usize = 256;

pub fn wlb_tools() -> Vec<Tool> {
    let listed = json!({"tools_file": of("string"), "tools": list(of("object")), "warnings": list(of("string"))});
    let shown = json!({"tools_file": of("string"), "spec": of("object"), "warnings": list(of("string"))});
    vec![
        Tool::new("wlb_tool_list", Hints::READS, wlb_tool_list, envelope(listed)),
        Tool::new("wlb_tool_show", Hints::READS, wlb_tool_show, envelope(shown)),
        Tool::new("wlb_tool_run", Hints::DISPATCHES, wlb_tool_run, run_envelope()),
    ]
}

/// The tool's name, from wlb_tool_list.
#[derive(Deserialize, JsonSchema)]
struct ToolName(#[schemars(pattern("^.{1,200}$"))] String);

/// List the commands that the user has declared, such as builds on a Windows host. Changes nothing. Use it to find a
/// name for wlb_tool_run.
#[derive(Deserialize, JsonSchema)]
struct ToolList {}

async fn wlb_tool_list(call: Call, _: ToolList) -> Result<Reply> {
    Ok(reply(&call.server.declared()?.with_local_workspace().list()))
}

/// Show one declared tool: its command, arguments and patterns. Changes nothing. Use it before you run a tool that you
/// don't know.
#[derive(Deserialize, JsonSchema)]
struct ToolShow {
    name: ToolName,
}

async fn wlb_tool_show(call: Call, ToolShow { name: ToolName(name) }: ToolShow) -> Result<Reply> {
    Ok(reply(&call.server.declared()?.with_local_workspace().show(&name)))
}

/// Run a declared tool on its host, outside any sandbox, with whatever effects its command has. Returns when it ends,
/// with its exit code, its last 50 lines and the path of its log. Cancelling the call kills it.
#[derive(Deserialize, JsonSchema)]
struct ToolRun {
    name: ToolName,
    /// Its arguments, by name.
    #[schemars(extend("maxProperties" = 100))]
    args: Option<Map<String, Value>>,
}

async fn wlb_tool_run(call: Call, ToolRun { name: ToolName(name), args }: ToolRun) -> Result<Reply> {
    run(&call, call.server.declared()?.with_local_workspace(), &name, args.unwrap_or_default()).await
}

/// A file that can't be read gives no tools here; `brant tool list` says why.
pub(super) fn each_tool(server: &Server) -> Vec<Tool> {
    let Some(catalog) = server.declared().ok().and_then(|declared| declared.catalog().ok()) else { return Vec::new() };
    let has_gh = server.orchestrator.config().env.find_program("gh").is_some();
    let run_it = async |call: Call| {
        run(&call, call.server.declared()?, &call.name, call.arguments.as_object().cloned().unwrap_or_default()).await
    };
    let listed = catalog.tools.iter().chain(catalog.presets.iter().filter(|_| has_gh)).map(|tool| {
        let own = tool.declared.annotations;
        let hints = Hints {
            read_only: own.read_only,
            destructive: own.destructive && !own.read_only,
            idempotent: own.idempotent,
            open_world: own.open_world,
        };
        Tool {
            name: tool.name.clone(),
            description: tool.description(),
            hints,
            input: tool.schema(),
            output: run_envelope(),
            run: Box::new(move |call| Box::pin(run_it(call))),
        }
    });
    listed.collect()
}

impl Server {
    fn declared(&self) -> Result<DeclaredTools> {
        current_tools(&self.orchestrator, self.dir.as_deref())
    }
}

async fn run(call: &Call, declared: DeclaredTools, name: &str, arguments: Map<String, Value>) -> Result<Reply> {
    let (sender, mut news) = tokio::sync::mpsc::channel(UNSENT_NOTIFICATIONS);
    let mut done = 0.0_f64;
    let tell = move |progress| {
        let (percent, message) = match progress {
            ToolProgress::Line(_) => return,
            ToolProgress::Percent(percent) => (percent, format!("{percent}%")),
            ToolProgress::FailureHit(line) => (0.0, format!("failure: {line}")),
            ToolProgress::Tick(lines) => (0.0, format!("{lines} lines")),
        };
        // MCP wants the figure to rise with every notification.
        done = percent.max(done + 0.001);
        let _ = sender.try_send((done, message));
    };
    let has_percent =
        declared.catalog().is_ok_and(|catalog| catalog.find(name).is_ok_and(|tool| tool.progress.is_some()));
    let relay = async {
        while let Some((done, message)) = news.recv().await {
            call.progress(done, has_percent.then_some(done.max(100.0)), message).await;
        }
    };
    call.unless_cancelled(async { reply(&tokio::join!(declared.run(name, arguments, tell), relay).0) }).await
}

/// A refusal from before the tool was reached, in the envelope's shape.
pub fn refusal(failure: Failure) -> Reply {
    let code = match failure.code {
        crate::model::Code::InvalidInput if failure.message.ends_with("is missing") => ToolCode::ToolArgMissing,
        crate::model::Code::InvalidInput => ToolCode::ToolArgInvalid,
        _ => ToolCode::ToolsConfigError,
    };
    reply(&ToolEnvelope::of(
        std::time::Instant::now(),
        Err(ToolError::new(code, failure.message).suggest(failure.hint)),
    ))
}

fn reply(envelope: &ToolEnvelope) -> Reply {
    let mut value = json!(envelope);
    if let Some(error) = &envelope.error {
        let is_passing =
            matches!(error.code, ToolCode::TimeoutConnect | ToolCode::SshHostUnreachable | ToolCode::SshConnectionLost);
        (value["error"]["retryable"], value["error"]["hint"]) = (is_passing.into(), error.suggestion.as_str().into());
    }
    Reply { is_error: !envelope.ok, ..Reply::of(value) }
}

fn envelope(data: Value) -> Value {
    record(
        json!({"ok": of("boolean"), "data": or_null(record(data)), "error": error(), "artifacts": list(of("string")), "timing_ms": of("integer")}),
    )
}

fn run_envelope() -> Value {
    let texts = ["tool", "command_invoked", "stdout_tail", "stderr_tail", "log_path", "interpreter", "via_transport"]
        .map(|name| (name, of("string")));
    let others = [
        ("exit_code", of("integer")),
        ("duration_ms", of("integer")),
        ("success", of("boolean")),
        ("progress_percent", nullable("number")),
        ("success_match", nullable("string")),
        ("failure_match", nullable("string")),
    ];
    envelope(texts.into_iter().chain(others).collect())
}
