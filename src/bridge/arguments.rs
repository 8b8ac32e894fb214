//! Holds a caller's values to a tool's declaration.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::{Map, Value};

use super::{DeclaredTools, ToolCode, ToolError};
use crate::git::{Repo, resolve};
use crate::model::{Code, Failure, Result, Work};
use crate::protocols::declared::{Argument, Kind, Tool};
use crate::protocols::schema::enforce;

pub type Arguments = HashMap<String, Argument>;

/// Well under what Linux allows one word of a command.
const MAX_VALUE_BYTES: usize = 32 << 10;

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn check(tool: &Tool, mut given: Map<String, Value>) -> Result<Arguments, ToolError> {
    for (name, parameter) in &tool.parameters {
        match given.get_mut(name) {
            None | Some(Value::Null) if parameter.default.is_none() => {
                return Err(ToolError::new(
                    ToolCode::ToolArgMissing,
                    format!("`{}` needs the argument `{name}`", tool.name),
                ));
            }
            Some(Value::String(text)) if text.len() > MAX_VALUE_BYTES => {
                return Err(ToolError::new(ToolCode::ToolArgInvalid, format!("`{name}` is over the limit of 32 KiB")));
            }
            // A command line has only text, and windows-llm-bridge's callers send numbers for text.
            Some(value @ Value::String(_)) if !parameter.is_text() => {
                *value = serde_json::from_str(&text_of(value)).unwrap_or(value.clone())
            }
            Some(value @ (Value::Number(_) | Value::Bool(_))) if parameter.is_text() => *value = text_of(value).into(),
            _ => {}
        }
    }
    let invalid = |failure: Failure| ToolError::new(ToolCode::ToolArgInvalid, failure.message);
    let given = enforce(given, &tool.schema()).map_err(invalid)?;
    let arguments = tool.parameters.iter().map(|(name, parameter)| {
        let is_the_authors = parameter.choices.is_some() || parameter.default.as_ref() == Some(&given[name]);
        (
            name.clone(),
            Argument {
                text: text_of(&given[name]),
                may_start_with_dash: parameter.allow_dash || is_the_authors || !parameter.is_text(),
                is_literal: !parameter.is_text(),
            },
        )
    });
    Ok(arguments.collect())
}

impl DeclaredTools {
    /// Puts its branch in place of each id of type `result`, and its report in place of an empty `report`.
    /// Returns the repository that has it.
    pub(super) async fn resolve_results(
        &self,
        tool: &Tool,
        arguments: &mut Arguments,
    ) -> Result<Option<PathBuf>, ToolError> {
        let mut repository = None;
        for (name, _) in tool.parameters.iter().filter(|(_, parameter)| parameter.kind == Kind::Result) {
            let Some(argument) = arguments.get_mut(name) else { continue };
            let refused = |failure: Failure| {
                ToolError::new(ToolCode::ToolArgInvalid, format!("`{name}`: {failure}")).suggest(failure.hint)
            };
            let (branch, work, repo) = self.publishable_branch(&argument.text).await.map_err(refused)?;
            argument.text = branch;
            for (name, _) in tool.parameters.iter().filter(|(_, parameter)| parameter.kind == Kind::Report) {
                if let Some(argument) = arguments.get_mut(name).filter(|argument| argument.text.is_empty()) {
                    argument.text = repo.report(&work).await.map_err(refused)?;
                }
            }
            repository = Some(repo.root);
        }
        Ok(repository)
    }

    async fn publishable_branch(&self, id: &str) -> Result<(String, Work, Repo)> {
        let id = resolve(id, Some(&self.dir), &self.store, &self.config.env).await?;
        let (work, repo) = (
            self.store.work(&id).await?,
            Repo::open(&self.store.job(&id).await?.repo, &self.config, &self.store).await?,
        );
        let refused = |why: &str, hint: &str| Err(Failure::new(Code::NotCompleted, format!("{id} {why}")).hint(hint));
        let branch = match &work {
            Work::Task(task) => task.branch.clone(),
            Work::Plan(plan) => plan.branch.clone(),
        };
        let Some((branch, (_, commit))) =
            branch.zip(work.change()).filter(|_| work.status().is_finished() && !repo.is_private)
        else {
            return refused("has not ended with work on a branch of the repository", "Wait for it, or resume it.");
        };
        if repo.find_commit(&format!("refs/heads/{branch}")).await?.as_ref() != Some(commit) {
            return refused(
                "is not at the tip of its branch, which so holds other work",
                "Name its plan. If you have changed the branch, have that checked with `brant resume` first.",
            );
        }
        if repo.has_snapshot(commit).await? {
            return refused(
                "stands on a snapshot of the user's uncommitted files, which must not be published",
                "Take it with `brant land`, or run it again with --base HEAD.",
            );
        }
        Ok((branch, work, repo))
    }
}
