//! Reads a plan file. How tasks relate to each other is checked in `policy::graph`.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;

use super::plan_tables::{BudgetTable, PlanTable, RewriteTable, SweepTable, TaskTable};
use super::schema;
use super::toml_file::TomlFile;
use crate::model::{Action, Budget, Code, Failure, Plan, Result, Rewrite, Source, Sweep, Task};

const MAX_BYTES: usize = 16 << 20;

impl Plan {
    /// Reads a plan file's bytes. `name` stands for the file in error messages.
    pub fn from_toml(name: &str, bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_BYTES {
            return Err(Failure::new(Code::TooLarge, format!("{name} is over the limit of 16 MiB for a plan")));
        }
        let file = TomlFile::new(name, bytes, Code::InvalidPlan)?;
        let PlanTable { name, check, goal, guards, branch, protect, allow_red_base, task } = file.parse()?;
        let tasks = task.into_iter().map(|table| {
            let origin = file.place(table.span().start);
            table.into_inner().into_task(&origin).map_err(|failure| failure.at(&origin))
        });
        Ok(Self { name, check, goal, guards, branch, protect, allow_red_base, tasks: tasks.collect::<Result<_>>()? })
    }

    /// The JSON Schema of a plan file, for editors.
    pub fn file_schema() -> serde_json::Value {
        // TOML editors know no later draft.
        let settings = SchemaSettings::draft07()
            .with_transform(RecursiveTransform(schema::unwrap_description))
            .with_transform(RecursiveTransform(schema::drop_null));
        settings.into_generator().into_root_schema_for::<PlanTable>().into()
    }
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
        let (for_each, sweep) = match self.for_each {
            None => (None, None),
            Some(toml::Value::String(glob)) => (Some(glob), None),
            Some(table) => (None, Some(read_sweep(table)?)),
        };
        let review = match self.review {
            None | Some(toml::Value::Boolean(false)) => None,
            Some(toml::Value::Boolean(true)) => Some(String::new()),
            Some(toml::Value::String(instructions)) => Some(instructions),
            Some(_) => {
                return Err(Failure::new(Code::InvalidPlan, "`review` is neither true, false nor text")
                    .hint("Write review = true, or give the reviewer's instructions."));
            }
        };
        let BudgetTable { turns, tokens, timeout_secs, last_engine } = self.budget;
        Ok(Task {
            name: self.name,
            action,
            after: self.after,
            for_each,
            sweep,
            rounds: self.rounds,
            pilot: self.pilot,
            attempts: self.attempts,
            review,
            allow_weakening: self.allow_weakening,
            output_schema: self.output_schema,
            engine: self.engine,
            last_engine,
            message: self.message,
            squash: self.squash,
            added: None,
            scope: self.scope,
            check: self.check,
            staged: self.staged,
            allow_empty: self.allow_empty,
            read_only: self.read_only,
            session: self.session,
            effort: self.effort,
            budget: Budget { turns, tokens, timeout_secs },
            extensions: self.extensions,
            tools: self.tools,
            labels: self.labels,
            origin: Some(origin.to_owned()),
        })
    }
}

fn read_sweep(value: toml::Value) -> Result<Sweep> {
    let invalid = |cause: &str| {
        Failure::new(Code::InvalidPlan, format!("`for_each` is not valid: {}", cause.trim()))
            .hint(r#"Give a glob, { command = "ruff check" }, or { pattern = "old($A)", lang = "python" }."#)
    };
    let SweepTable { command, pattern, lang, group } =
        value.try_into().map_err(|error: toml::de::Error| invalid(error.message()))?;
    let source = match (command, pattern, lang) {
        (Some(command), None, None) => Source::Command(command),
        (None, Some(pattern), lang) => Source::Pattern { pattern, lang },
        _ => return Err(invalid("it needs either `command`, or `pattern` and perhaps `lang`")),
    };
    Ok(Sweep { source, group })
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
