//! The tools that a model can call. A new one is a file here and a line in [`BUILT_IN`].

mod apply_patch;
mod ast_replace;
mod ast_search;
mod bash;
mod commit;
mod custom;
mod declared;
mod edit_file;
mod give_up;
mod list_dir;
mod read_file;
mod search_code;
mod tool;
mod write_file;

use futures_util::future::BoxFuture;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use tool::{Allowance, Effect};

use self::tool::{Call, Tool};

use super::workspace::Workspace;
use crate::embedding::{CustomTool, Proposal, ToolResult};
use crate::job::unless_cancelled;
use crate::model::{Code, Failure, OrFail, Result, ToolCall, did_you_mean};
use crate::protocols::chat::Message;
use crate::protocols::{arguments, text};

const BUILT_IN: &[Tool] = &[
    read_file::TOOL,
    list_dir::TOOL,
    search_code::TOOL,
    ast_search::TOOL,
    edit_file::TOOL,
    write_file::TOOL,
    apply_patch::TOOL,
    ast_replace::TOOL,
    bash::TOOL,
    commit::TOOL,
    give_up::TOOL,
];

/// The tools of one orchestrator, in a fixed order so that every prompt starts alike.
pub struct Toolbox {
    entries: Vec<Entry>,
    pub definitions: Box<RawValue>,
}

#[derive(Clone)]
struct Entry {
    name: String,
    description: String,
    schema: Value,
    run: Handler,
}

#[derive(Clone)]
enum Handler {
    BuiltIn(&'static Tool),
    Custom(CustomTool),
    /// By its name in the tools file.
    Declared(String),
}

impl Toolbox {
    pub fn new(custom: Vec<CustomTool>) -> Result<Self> {
        let built_in = |tool: &'static Tool| {
            let mut schema = (tool.parameters)();
            // Some chat templates read this list without asking whether it is there.
            if schema["required"].is_null() {
                schema["required"] = json!([]);
            }
            Entry { name: tool.name.into(), description: tool.description.into(), schema, run: Handler::BuiltIn(tool) }
        };
        Self::of(BUILT_IN.iter().map(built_in).collect(), custom)
    }

    /// These tools, and after them the others.
    pub fn with(&self, declared: &[crate::protocols::declared::Tool], more: Vec<CustomTool>) -> Result<Self> {
        let mut entries = self.entries.clone();
        for tool in
            declared.iter().map(|tool| (&tool.name, tool)).collect::<std::collections::BTreeMap<_, _>>().into_values()
        {
            let mut name = tool.name.replace('.', "_");
            while entries.iter().any(|entry| entry.name == name) {
                name.push('_');
            }
            entries.push(Entry {
                name,
                description: tool.description(),
                schema: tool.schema(),
                run: Handler::Declared(tool.name.clone()),
            });
        }
        Self::of(entries, more)
    }

    /// Those of the built-in tools that change nothing.
    pub fn for_reading(&self) -> Result<Self> {
        let names = [read_file::TOOL.name, list_dir::TOOL.name, search_code::TOOL.name, ast_search::TOOL.name];
        let entries = self.entries.iter().filter(|entry| names.contains(&entry.name.as_str())).cloned().collect();
        Self::of(entries, Vec::new())
    }

    fn of(mut entries: Vec<Entry>, custom: Vec<CustomTool>) -> Result<Self> {
        for tool in custom {
            let is_plain = (1..=64).contains(&tool.name.len())
                && tool.name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            if !is_plain || entries.iter().any(|entry| entry.name == tool.name) {
                let failure = Failure::new(Code::InvalidInput, format!("a tool can't be named `{}`", tool.name));
                return Err(
                    failure.hint("Use up to 64 letters, digits, `_` and `-`, and a name that no other tool has.")
                );
            }
            entries.push(Entry {
                name: tool.name.clone(),
                description: tool.description.clone(),
                schema: tool.schema.clone(),
                run: Handler::Custom(tool),
            });
        }
        let define = |entry: &Entry| json!({"type": "function", "function": {"name": entry.name, "description": entry.description, "parameters": entry.schema}});
        let definitions = serde_json::value::to_raw_value(&entries.iter().map(define).collect::<Vec<_>>())
            .or_fail(Code::InvalidInput, "a tool's schema")?;
        Ok(Self { entries, definitions })
    }

    /// Whether the embedding program has added any.
    pub fn is_customised(&self) -> bool {
        self.entries.len() > BUILT_IN.len()
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.name == name)
    }

    pub async fn run(
        &self,
        call: &ToolCall,
        workspace: &mut Workspace,
        seen: &[Message],
        allowance: Allowance,
    ) -> Result<String> {
        let entry = self.entries.iter().find(|entry| entry.name == call.name).ok_or_else(|| {
            let names: Vec<_> = self.entries.iter().map(|entry| entry.name.as_str()).collect();
            let hint = did_you_mean(&call.name, names.iter().copied())
                .unwrap_or_else(|| format!("The tools are: {}.", names.join(", ")));
            Failure::new(Code::InvalidInput, format!("there is no tool `{}`", text::clip(&call.name, 80))).hint(hint)
        })?;
        let arguments = Value::Object(arguments::conform(arguments::parse_object(&call.arguments)?, &entry.schema)?);
        let executor = workspace.executor.clone();
        let hooks = &executor.job.services.hooks;
        let proposal = || Proposal {
            task: executor.id.clone(),
            tenant: executor.job.request.tenant.clone(),
            tool: call.name.clone(),
            arguments: arguments.clone(),
        };
        if let Some(hook) = &hooks.approve {
            unless_cancelled(&executor.cancel, async { hook.judge(proposal()).await.map_err(refused) }).await?;
        }
        let watcher = hooks.after_tool.as_ref().map(|hook| (hook, proposal()));
        let result = entry.run.start(Call { workspace, arguments, seen, allowance }).await;
        let Some((hook, call)) = watcher else { return result };
        let (text, failure) = match result {
            Ok(text) => (text, None),
            Err(failure) if ends_the_task(&failure) => return Err(failure),
            Err(failure) => (format!("{}\n{}", failure.message, failure.hint).trim_end().to_owned(), Some(failure)),
        };
        let judged = async { hook.judge(ToolResult { call, ok: failure.is_none(), text }).await.map_err(objected) };
        let text = unless_cancelled(&executor.cancel, judged).await?;
        failure.map_or(Ok(text.clone()), |failure| Err(Failure::new(failure.code, text).hint("")))
    }
}

impl Handler {
    fn start<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<String>> {
        match self {
            Self::BuiltIn(tool) => (tool.run)(call),
            Self::Declared(name) => Box::pin(declared::run(name, call)),
            Self::Custom(tool) => Box::pin(custom::run(tool, call)),
        }
    }
}

fn refused(reason: String) -> Failure {
    Failure::new(Code::NotAllowed, format!("the call was refused, and did not run: {reason}"))
        .hint("Do the task another way, or call give_up.")
}

fn objected(reason: String) -> Failure {
    Failure::new(Code::NotAllowed, format!("the call ran, and what it did is not accepted: {reason}"))
        .hint("Its changes are still there. Mend or undo them.")
}

pub fn effect_of(name: &str) -> Effect {
    BUILT_IN.iter().find(|tool| tool.name == name).map_or(Effect::Unknown, |tool| tool.effect)
}

/// Whether a tool's failure is more than news for the model.
pub fn ends_the_task(failure: &Failure) -> bool {
    use Code::*;
    matches!(failure.code, GaveUp | Cancelled | Crashed | SandboxFailed | JournalFailed | DiskFull)
}

/// A call's main argument on one line, for people who watch.
pub fn brief(call: &ToolCall) -> String {
    let arguments = arguments::parse_object(&call.arguments).unwrap_or_default();
    let named = ["command", "query", "pattern", "path", "file_path"].iter().find_map(|name| arguments.get(*name));
    text::headline(named.into_iter().chain(arguments.values()).find_map(Value::as_str).unwrap_or_default(), 100)
}
