//! Declared tools: commands that the user has vetted, run outside the sandbox on this machine or another.

mod arguments;
mod catalog;
mod envelope;
mod host;
mod launch;
mod ssh;
mod transcript;

use std::path::PathBuf;
use std::time::Instant;

use serde_json::{Map, Value, json};

pub use catalog::{Catalog, DeclaredTools};
pub use envelope::{ToolCode, ToolEnvelope, ToolError};
pub use transcript::ToolProgress;

use self::host::Host;
use self::launch::Launch;
use self::transcript::Transcript;
use crate::config::Config;
use crate::protocols::declared::Tool;
use crate::store::Store;

impl DeclaredTools {
    pub(crate) fn new(config: Config, store: Store, dir: PathBuf) -> Self {
        Self { config, store, workdir: dir.clone(), dir, has_local_workspace: false }
    }

    /// Uses `./workspace` if there is one, as windows-llm-bridge does. Its tools may be a repository's own.
    #[must_use]
    pub fn with_local_workspace(self) -> Self {
        Self { has_local_workspace: true, ..self }
    }

    /// The data is `{tools_file, tools, presets, warnings}`.
    pub fn list(&self) -> ToolEnvelope {
        let row = |tool: &Tool| {
            let (declared, names) = (&tool.declared, &tool.schema()["required"]);
            let args = if declared.arg.is_empty() { json!(declared.args) } else { names.clone() };
            json!({"name": tool.name, "description": declared.description, "interpreter": declared.interpreter, "args": args, "timeout": declared.timeout})
        };
        ToolEnvelope::of(
            Instant::now(),
            self.catalog().map(|Catalog { file, tools, presets, warnings }| {
                let [tools, presets] = [tools, presets].map(|tools| tools.iter().map(row).collect::<Vec<_>>());
                json!({"tools_file": file.to_string_lossy(), "tools": tools, "presets": presets, "warnings": warnings})
            }),
        )
    }

    /// The data is `{tools_file, spec, warnings}`.
    pub fn show(&self, name: &str) -> ToolEnvelope {
        ToolEnvelope::of(
            Instant::now(),
            self.catalog().and_then(|catalog| {
                let tool = catalog.find(name)?;
                let mut spec = json!(tool.declared);
                (spec["name"], spec["input_schema"]) = (name.into(), tool.schema());
                Ok(json!({"tools_file": catalog.file.to_string_lossy(), "spec": spec, "warnings": catalog.warnings}))
            }),
        )
    }

    /// Runs a tool. Dropping the future ends all of its processes, on another host too.
    pub async fn run(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        mut progress: impl FnMut(ToolProgress) + Send,
    ) -> ToolEnvelope {
        let (began, mut log) = (Instant::now(), None);
        let result = Box::pin(self.try_run(name, arguments, &mut progress, &mut log)).await;
        let envelope = ToolEnvelope { artifacts: Vec::from_iter(log), ..ToolEnvelope::of(began, result) };
        if !envelope.artifacts.is_empty() {
            // The command has run, so its result matters more than the record of it.
            let _ = self.store.record_tool_run(name, json!(envelope)).await;
        }
        envelope
    }

    async fn try_run(
        &self,
        name: &str,
        given: Map<String, Value>,
        progress: &mut (dyn FnMut(ToolProgress) + Send),
        log: &mut Option<PathBuf>,
    ) -> Result<Value, ToolError> {
        let catalog = self.catalog()?;
        let tool = catalog.find(name)?;
        let mut arguments = arguments::check(tool, given)?;
        let is_preset = catalog.tools.iter().all(|own| own.name != name);
        let mut dir = if is_preset { &self.dir } else { &self.workdir }.clone();
        dir = self.resolve_results(tool, &mut arguments).await?.unwrap_or(dir);
        let host = Host::connect(tool.declared.host.as_deref(), &self.config).await?;
        host.translate_paths(tool, &mut arguments);
        let launch = Launch::new(tool, &arguments, &host, &dir, &self.config)?;

        let folder = self.workspace().join("hosts").join(&host.name).join("tools").join(name);
        let (mut transcript, began) = (Transcript::new(tool, &folder, progress)?, Instant::now());
        let log_path = log.insert(transcript.log_path.clone()).to_string_lossy().into_owned();
        let ended = launch.run(&host, tool.timeout(), &self.config, &mut transcript).await;
        let findings = transcript.finish();
        let fault = match &ended {
            Ok(code) => {
                findings.fault(*code).map(|why| ToolError::new(ToolCode::ToolFailed, format!("`{name}` {why}")))
            }
            Err(error) => Some(error.clone()),
        };
        let data = json!({
            "tool": name,
            "command_invoked": crate::protocols::text::clip(&launch.shown, 4000),
            "exit_code": ended.ok(),
            "duration_ms": began.elapsed().as_millis() as u64,
            "stdout_tail": findings.stdout_tail,
            "stderr_tail": findings.stderr_tail,
            "progress_percent": findings.percent,
            "success": fault.is_none(),
            "success_match": findings.success_match,
            "failure_match": findings.failure_match,
            "log_path": log_path,
            "interpreter": tool.declared.interpreter,
            "via_transport": host.transport(),
        });
        match fault {
            Some(error) => Err(ToolError { details: Box::new(data), ..error }),
            None => Ok(data),
        }
    }
}
