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
mod write_file;

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

pub use approval::{Approver, Proposal};
pub use custom::CustomTool;

use super::job::unless_cancelled;
use super::workspace::Workspace;
use crate::files::{EditReport, Page};
use crate::model::{Code, Failure, OrFail, Result, ToolCall, did_you_mean};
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

struct Tool {
    name: &'static str,
    /// Every request pays for these words.
    description: &'static str,
    /// Name, JSON type and description. A `?` after the name makes it optional.
    parameters: &'static [(&'static str, &'static str, &'static str)],
    run: for<'a> fn(Call<'a>) -> BoxFuture<'a, Result<String>>,
}

const OFFSET: (&str, &str, &str) = ("offset?", "integer", "");
const LIMIT: (&str, &str, &str) = ("limit?", "integer", "");
const DRY_RUN: (&str, &str, &str) = ("dry_run?", "boolean", "");
const FORCE: (&str, &str, &str) = ("force?", "boolean", "Skip the syntax check");

/// What bounds one call.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub result_bytes: usize,
    pub time: Duration,
}

struct Call<'a> {
    workspace: &'a mut Workspace,
    arguments: Value,
    allowance: Allowance,
}

impl Call<'_> {
    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.arguments).or_fail(Code::InvalidInput, "the arguments")
    }

    fn page(&self, default_limit: usize) -> Result<Page> {
        #[derive(Deserialize)]
        struct Arguments {
            offset: Option<usize>,
            limit: Option<usize>,
        }
        let Arguments { offset, limit } = self.parse()?;
        Ok(Page {
            offset: offset.unwrap_or(0),
            limit: limit.unwrap_or(default_limit).max(1),
            max_bytes: self.allowance.result_bytes,
        })
    }
}

/// An edit's result for the model: the files, then the changed lines.
fn describe(report: &EditReport) -> String {
    const DIFF_BYTES: usize = 2000;
    if report.files.is_empty() {
        return "Nothing changed: the files were like that already.".to_owned();
    }
    let files: Vec<_> = report.files.iter().map(ToString::to_string).collect();
    let places =
        report.matches.filter(|places| *places > 1).map(|places| format!(" ({places} places)")).unwrap_or_default();
    let start = if report.dry_run { "Dry run, nothing written. It would have" } else { "Done:" };
    let mut lines = vec![format!("{start} {}{places}.", text::some_of(&files))];
    lines.extend(report.warnings.iter().map(|warning| format!("Note: {warning}.")));
    // The model has just written every line of a new file.
    if report.files.iter().any(|file| file.change != crate::files::Change::Created) {
        let diff: Vec<_> =
            report.diff.lines().skip(if files.len() == 1 { 2 } else { 0 }).map(|line| text::clip(line, 200)).collect();
        lines.push(text::head_and_tail(&diff.join("\n"), DIFF_BYTES).into_owned());
    }
    lines.join("\n")
}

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
        let built_in = |tool: &'static Tool| Entry {
            name: tool.name.into(),
            description: tool.description.into(),
            schema: tool.schema(),
            run: Handler::BuiltIn(tool),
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

    pub async fn run(&self, call: &ToolCall, workspace: &mut Workspace, allowance: Allowance) -> Result<String> {
        let entry = self.entries.iter().find(|entry| entry.name == call.name).ok_or_else(|| {
            let names: Vec<_> = self.entries.iter().map(|entry| entry.name.as_str()).collect();
            let hint = did_you_mean(&call.name, names.iter().copied())
                .unwrap_or_else(|| format!("The tools are: {}.", names.join(", ")));
            Failure::new(Code::InvalidInput, format!("there is no tool `{}`", text::clip(&call.name, 80))).hint(hint)
        })?;
        let arguments = Value::Object(arguments::conform(arguments::parse_object(&call.arguments)?, &entry.schema)?);
        if let Some(approver) = &self.approver {
            let proposal =
                Proposal { task: workspace.runner.id.clone(), tool: call.name.clone(), arguments: arguments.clone() };
            unless_cancelled(&workspace.runner.cancel, approver.allow(proposal)).await?;
        }
        match &entry.run {
            Handler::BuiltIn(tool) => (tool.run)(Call { workspace, arguments, allowance }).await,
            Handler::Declared(name) => Box::pin(declared::run(name, Call { workspace, arguments, allowance })).await,
            Handler::Custom(tool) => tool.run(arguments, &workspace.runner.cancel, allowance.time).await,
        }
    }
}

impl Tool {
    fn schema(&self) -> Value {
        let mut properties = Map::new();
        for (name, kind, description) in self.parameters {
            let property = if description.is_empty() {
                json!({"type": kind})
            } else {
                json!({"type": kind, "description": description})
            };
            properties.insert(name.trim_end_matches('?').to_owned(), property);
        }
        let required: Vec<_> =
            self.parameters.iter().map(|(name, ..)| *name).filter(|name| !name.ends_with('?')).collect();
        json!({"type": "object", "properties": properties, "required": required})
    }
}

/// A call's main argument on one line, for people who watch.
pub fn brief(call: &ToolCall) -> String {
    let arguments = arguments::parse_object(&call.arguments).unwrap_or_default();
    let named = ["command", "query", "pattern", "path", "file_path"].iter().find_map(|name| arguments.get(*name));
    text::headline(named.into_iter().chain(arguments.values()).find_map(Value::as_str).unwrap_or_default(), 100)
}
