//! The tools that a model can call. A new one is a file here and a line in [`BUILT_IN`].

mod apply_patch;
mod approval;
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

use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use approval::{Approver, Proposal};
pub use custom::CustomTool;
pub use tool::Allowance;

use self::tool::{Call, Tool};

use super::workspace::Workspace;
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
    approver: Option<Approver>,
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
    pub fn new(custom: Vec<CustomTool>, approver: Option<Approver>) -> Result<Self> {
        let built_in = |tool: &'static Tool| {
            let mut schema = (tool.parameters)();
            // Some chat templates read this list without asking whether it is there.
            if schema["required"].is_null() {
                schema["required"] = json!([]);
            }
            Entry { name: tool.name.into(), description: tool.description.into(), schema, run: Handler::BuiltIn(tool) }
        };
        Self::of(BUILT_IN.iter().map(built_in).collect(), custom, approver)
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
        Self::of(entries, more, self.approver.clone())
    }

    /// Those of the built-in tools that change nothing.
    pub fn for_reading(&self) -> Result<Self> {
        let names = [read_file::TOOL.name, list_dir::TOOL.name, search_code::TOOL.name, ast_search::TOOL.name];
        let entries = self.entries.iter().filter(|entry| names.contains(&entry.name.as_str())).cloned().collect();
        Self::of(entries, Vec::new(), self.approver.clone())
    }

    fn of(mut entries: Vec<Entry>, custom: Vec<CustomTool>, approver: Option<Approver>) -> Result<Self> {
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
        Ok(Self { entries, approver, definitions })
    }

    /// Whether the embedding program has a hand in its calls.
    pub fn is_customised(&self) -> bool {
        self.approver.is_some() || self.entries.len() > BUILT_IN.len()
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
        if let Some(approver) = &self.approver {
            let proposal =
                Proposal { task: workspace.executor.id.clone(), tool: call.name.clone(), arguments: arguments.clone() };
            unless_cancelled(&workspace.executor.cancel, approver.allow(proposal)).await?;
        }
        match &entry.run {
            Handler::BuiltIn(tool) => (tool.run)(Call { workspace, arguments, seen, allowance }).await,
            Handler::Declared(name) => {
                Box::pin(declared::run(name, Call { workspace, arguments, seen, allowance })).await
            }
            Handler::Custom(tool) => tool.run(arguments, &workspace.executor.cancel, allowance.time).await,
        }
    }
}

/// A call's main argument on one line, for people who watch.
pub fn brief(call: &ToolCall) -> String {
    let arguments = arguments::parse_object(&call.arguments).unwrap_or_default();
    let named = ["command", "query", "pattern", "path", "file_path"].iter().find_map(|name| arguments.get(*name));
    text::headline(named.into_iter().chain(arguments.values()).find_map(Value::as_str).unwrap_or_default(), 100)
}
