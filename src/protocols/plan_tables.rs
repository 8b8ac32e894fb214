//! The tables of a plan file. Their comments are what an editor shows, through the file's JSON Schema.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use toml::Spanned;

use crate::model::Guards;

/// Tasks whose work lands on one branch.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "brant plan")]
pub struct PlanTable {
    /// For `brant list` and the page. It will do in place of the plan's id.
    pub name: Option<String>,
    /// A command that must pass on the merged tree before each landing. The default is `project.check`.
    pub check: Option<String>,
    /// A command that may fail before the work. The plan completes only if it passes at the end.
    pub goal: Option<String>,
    /// What becomes of work that weakens its check.
    pub guards: Option<Guards>,
    /// Where the work lands. It must not exist yet. The default is `brant/<plan id>`.
    pub branch: Option<String>,
    /// Globs of paths that no task may change.
    pub protect: Vec<String>,
    /// Go on although the check fails before any change.
    pub allow_red_base: bool,
    /// The tasks, in the order in which they are preferred.
    #[schemars(with = "Vec<TaskTable>")]
    pub task: Vec<Spanned<TaskTable>>,
}

/// One task, with exactly one of `prompt`, `rewrite` and `run`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Task")]
#[schemars(extend("required" = ["name"]))]
#[schemars(extend("oneOf" = [{"required": ["prompt"]}, {"required": ["rewrite"]}, {"required": ["run"]}]))]
pub struct TaskTable {
    /// Unique within the plan.
    pub name: String,
    /// The model works on these instructions.
    pub prompt: Option<String>,
    /// A structural rewrite of the files in the task's scope. It needs no model.
    pub rewrite: Option<RewriteTable>,
    /// A command, run in the sandbox. It needs no model.
    pub run: Option<String>,
    /// Names of the tasks that must land first.
    pub after: Vec<String>,
    /// Repeats the task for each match of a glob, or for each file with findings. The path replaces `{item}`.
    #[schemars(schema_with = "glob_or_sweep")]
    pub for_each: Option<toml::Value>,
    /// The most rounds of findings. The default is 10.
    pub rounds: Option<u32>,
    /// This many items go first. If none of them succeeds, the rest never start.
    pub pilot: Option<usize>,
    /// How often it may be tried from a clean start. The default is once.
    pub attempts: Option<u32>,
    /// A second worker judges the diff against the prompt. Give true, or further instructions for it.
    #[schemars(schema_with = "flag_or_text")]
    pub review: Option<toml::Value>,
    /// It may add suppressions, remove tests and change the check's settings, with no warning.
    pub allow_weakening: bool,
    /// A JSON Schema that its answer must fit: a table, or the path of a file in the repository.
    pub output_schema: Option<serde_json::Value>,
    /// One of your `[engines.NAME]`, in place of `[engine]`.
    pub engine: Option<String>,
    /// Its commit's subject, and perhaps a body.
    pub message: Option<String>,
    /// All of its items end up in one commit.
    pub squash: bool,
    /// Globs of the paths that it may change. The default is all.
    pub scope: Vec<String>,
    /// Its own check. A failure goes back to the worker.
    pub check: Option<String>,
    /// It lands together with its direct dependants, or not at all.
    pub staged: bool,
    /// Changing nothing is fine.
    pub allow_empty: bool,
    /// It may change nothing.
    pub read_only: bool,
    /// The conversation that it continues.
    pub session: Option<String>,
    /// The reasoning effort, in place of `engine.reasoning_effort`.
    pub effort: Option<String>,
    /// Limits in place of the configured ones.
    pub budget: BudgetTable,
    /// Outside MCP servers whose tools the worker gets.
    pub extensions: Vec<String>,
    /// Declared tools that the worker gets.
    pub tools: Vec<String>,
    /// Only a runner with all of these labels takes it.
    pub labels: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Budget")]
pub struct BudgetTable {
    /// Model calls.
    pub turns: Option<u32>,
    /// Tokens, in and out, over all calls.
    pub tokens: Option<u64>,
    /// Seconds of work. Waiting doesn't count.
    pub timeout_secs: Option<u64>,
    /// The engine of the last of several attempts.
    pub last_engine: Option<String>,
}

/// Where findings come from: either `command`, or `pattern` and perhaps `lang`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Findings")]
pub struct SweepTable {
    /// A compiler, linter or test command, whose output names files.
    pub command: Option<String>,
    /// An ast-grep pattern. The task is done when it matches nowhere.
    pub pattern: Option<String>,
    /// The pattern's language. Without it, each file's extension decides.
    pub lang: Option<String>,
    /// `dir` makes one task for each folder, and a glob one for each match. The default is one for each file.
    pub group: Option<String>,
}

/// Either `pattern` and `to`, or only `rule`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Rewrite")]
pub struct RewriteTable {
    /// Code in which `$NAME` stands for a node and `$$$NAME` for a list.
    pub pattern: Option<String>,
    /// The replacement, which may use the pattern's names.
    pub to: Option<String>,
    /// The language. Without it, each file's extension decides.
    pub lang: Option<String>,
    /// ast-grep rules in YAML, each with a `fix`.
    pub rule: Option<String>,
}

fn glob_or_sweep(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<SweepTable>()]})
}

fn flag_or_text(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": ["boolean", "string"]})
}
