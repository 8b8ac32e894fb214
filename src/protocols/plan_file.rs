//! The TOML form of a plan. How tasks relate to each other is checked in `policy::graph`.

use serde::Deserialize;
use toml::Spanned;

use super::toml_file::TomlFile;
use crate::model::{Action, Budget, Code, Failure, Plan, Result, Rewrite, Task};

const MAX_BYTES: usize = 16 << 20;

impl Plan {
    /// Reads a plan file's bytes. `name` stands for the file in error messages.
    pub fn from_toml(name: &str, bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_BYTES {
            return Err(Failure::new(Code::TooLarge, format!("{name} is over the limit of 16 MiB for a plan")));
        }
        let file = TomlFile::new(name, bytes, Code::InvalidPlan)?;
        let PlanTable { check, branch, protect, allow_red_base, task } = file.parse()?;
        let tasks = task.into_iter().map(|table| {
            let origin = file.place(table.span().start);
            table.into_inner().into_task(&origin).map_err(|failure| failure.at(&origin))
        });
        Ok(Self { check, branch, protect, allow_red_base, tasks: tasks.collect::<Result<_>>()? })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PlanTable {
    check: Option<String>,
    branch: Option<String>,
    protect: Vec<String>,
    allow_red_base: bool,
    task: Vec<Spanned<TaskTable>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TaskTable {
    name: String,
    prompt: Option<String>,
    rewrite: Option<RewriteTable>,
    run: Option<String>,
    after: Vec<String>,
    for_each: Option<String>,
    scope: Vec<String>,
    check: Option<String>,
    staged: bool,
    allow_empty: bool,
    read_only: bool,
    session: Option<String>,
    effort: Option<String>,
    budget: Budget,
    extensions: Vec<String>,
    tools: Vec<String>,
    labels: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RewriteTable {
    pattern: Option<String>,
    to: Option<String>,
    lang: Option<String>,
    rule: Option<String>,
}

impl TaskTable {
    fn into_task(self, origin: &str) -> Result<Task> {
        let action = match (self.prompt, self.rewrite, self.run) {
            (Some(prompt), None, None) => Action::Prompt(prompt),
            (None, Some(rewrite), None) => Action::Rewrite(rewrite.into_rewrite()?),
            (None, None, Some(command)) => Action::Run(command),
            _ => {
                let message = format!("task `{}` needs exactly one of `prompt`, `rewrite` and `run`", self.name);
                return Err(Failure::new(Code::InvalidPlan, message)
                    .hint("Give each step a task of its own, and order them with `after`."));
            }
        };
        Ok(Task {
            name: self.name,
            action,
            after: self.after,
            for_each: self.for_each,
            scope: self.scope,
            check: self.check,
            staged: self.staged,
            allow_empty: self.allow_empty,
            read_only: self.read_only,
            session: self.session,
            effort: self.effort,
            budget: self.budget,
            extensions: self.extensions,
            tools: self.tools,
            labels: self.labels,
            origin: Some(origin.to_owned()),
        })
    }
}

impl RewriteTable {
    fn into_rewrite(self) -> Result<Rewrite> {
        match self {
            Self { pattern: Some(pattern), to: Some(to), lang, rule: None } => {
                Ok(Rewrite::Pattern { pattern, to, lang })
            }
            Self { pattern: None, to: None, lang: None, rule: Some(yaml) } => Ok(Rewrite::Rules(yaml)),
            _ => Err(Failure::new(Code::InvalidPlan, "a rewrite needs either `pattern` and `to`, or only `rule`")
                .hint(r#"For example: rewrite = { pattern = "old($A)", to = "new($A)", lang = "rust" }"#)),
        }
    }
}
