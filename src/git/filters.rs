//! The user's clean and smudge filters.
//!
//! A worker's `.gitattributes` can switch on any filter that the user has defined, and a filter such as `python -m x`
//! would run the worker's code outside the sandbox. So only filters that load none, or that the user allows, stay on.

use std::collections::BTreeSet;

use super::command::Git;
use super::repo::Repo;
use crate::model::{Code, Failure, Oid, OrFail, Result};
use crate::protocols::text::{from_bytes, some_of};

/// Files that a filter would have changed, had it been run.
pub struct Filtered {
    pub filter: String,
    pub is_required: bool,
    pub paths: Vec<String>,
}

impl Filtered {
    pub fn account(&self) -> String {
        format!("the git filter `{}` applies to {}, and brant doesn't run it", self.filter, some_of(&self.paths))
    }

    pub fn refusal(&self) -> Failure {
        Failure::new(Code::InvalidConfig, format!("{}, though it is required", self.account())).hint(format!(
            "It would run outside the sandbox, on a model's files. If it loads no code from the project, \
             set sandbox.git_filters = [{:?}].",
            self.filter
        ))
    }
}

impl Repo {
    fn unsafe_filters(&self) -> BTreeSet<&str> {
        let commands = self.settings.iter().filter_map(|(key, command)| {
            let (name, step) = key.strip_prefix("filter.")?.rsplit_once('.')?;
            matches!(step, "clean" | "smudge" | "process").then_some((name, command))
        });
        let is_allowed = |name: &str| self.allowed_filters.iter().any(|allowed| allowed == name);
        commands.filter(|(name, command)| !is_known(command) && !is_allowed(name)).map(|(name, _)| name).collect()
    }

    pub(super) fn without_unsafe_filters(&self, git: Git) -> Git {
        let off = [("clean", ""), ("smudge", ""), ("process", ""), ("required", "false")];
        self.unsafe_filters().iter().fold(git, |git, name| {
            off.iter().fold(git, |git, (step, value)| git.setting(&format!("filter.{name}.{step}"), value))
        })
    }

    /// Refuses a commit whose files, or whose attributes, call for a required filter that won't be run.
    pub async fn require_filters(&self, commit: &Oid) -> Result<()> {
        let required: Vec<_> = self.unsafe_filters().into_iter().filter(|name| self.is_required(name)).collect();
        if required.is_empty() {
            return Ok(());
        }
        let paths: Vec<_> = self.entries(commit).await?.into_iter().map(|entry| entry.path).collect();
        let mut skipped = self.skipped_filters(commit, &paths).await?;
        for path in paths.iter().filter(|path| path.rsplit('/').next() == Some(".gitattributes")) {
            let rules = from_bytes(&self.read_file(commit, path).await?.unwrap_or_default());
            for rule in rules.lines().filter(|line| !line.starts_with('#')) {
                let mut words = rule.split_whitespace();
                let pattern = words.next().unwrap_or_default();
                let named = words.filter_map(|word| word.strip_prefix("filter=")).find(|name| required.contains(name));
                skipped.extend(named.map(|name| self.filtered(name, vec![pattern.to_owned()])));
            }
        }
        skipped.iter().find(|filtered| filtered.is_required).map_or(Ok(()), |filtered| Err(filtered.refusal()))
    }

    /// The filters that `commit`'s attributes give to `paths`, and that are not run.
    pub async fn skipped_filters(&self, commit: &Oid, paths: &[String]) -> Result<Vec<Filtered>> {
        let names = self.unsafe_filters();
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let folder = tempfile::tempdir_in(&self.state).or_fail(Code::Io, self.state.display())?;
        let git = || self.git_on(&self.common_dir, folder.path(), &folder.path().join("index"));
        git().args(["read-tree", commit]).run().await?;
        let fields =
            git().args(["check-attr", "--cached", "-z", "--stdin", "filter"]).input_paths(paths).paths().await?;
        let with_filter = |name: &str| {
            let answers = fields.as_chunks::<3>().0.iter();
            answers.filter(|[_, _, filter]| filter == name).map(|[path, ..]| path.clone()).collect()
        };
        let all = names.into_iter().map(|name| self.filtered(name, with_filter(name)));
        Ok(all.filter(|filtered| !filtered.paths.is_empty()).collect())
    }

    fn is_required(&self, filter: &str) -> bool {
        self.is_on(&format!("filter.{filter}.required"))
    }

    fn filtered(&self, filter: &str, paths: Vec<String>) -> Filtered {
        Filtered { filter: filter.to_owned(), is_required: self.is_required(filter), paths }
    }
}

fn is_known(command: &str) -> bool {
    let program = command.split_whitespace().next().unwrap_or_default().trim_matches('"');
    let is_outside_project = program.starts_with('/') || !program.contains('/');
    program.is_empty() || (is_outside_project && matches!(program.rsplit('/').next(), Some("git-lfs" | "git-crypt")))
}
