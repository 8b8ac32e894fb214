//! What a plan would do, without doing it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::dispatch::expand;
use super::handle::{Options, Orchestrator};
use crate::model::{Globs, Notice, NoticeCode, Oid, Plan, Result, Sweep, Task};
use crate::policy::graph::Graph;

/// Past this, one more warning would tell nobody anything.
const MAX_OVERLAPS: usize = 20;

/// A plan that has been checked and expanded.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Preview {
    /// The commit that it would start from.
    pub base: Oid,
    /// The check that would guard the branch.
    pub check: Option<String>,
    /// What would have to pass at the end.
    pub goal: Option<String>,
    /// The tasks, with one for each match of a glob. Findings are not looked for.
    pub tasks: Vec<PlannedTask>,
    /// The tasks' names, in sets that can run at once.
    pub waves: Vec<Vec<String>>,
    /// What may go wrong.
    pub warnings: Vec<String>,
    /// The same warnings, each with a code.
    pub notices: Vec<Notice>,
}

/// One task in a [`Preview`].
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PlannedTask {
    /// Its name.
    pub name: String,
    /// `prompt`, `rewrite` or `run`.
    pub kind: &'static str,
    /// Its `after`, as written.
    pub after: Vec<String>,
    /// The globs of what it may change.
    pub scope: Vec<String>,
    /// Its own check.
    pub check: Option<String>,
    /// Whether it lands together with its dependants.
    pub staged: bool,
    /// Where its findings would come from.
    pub sweep: Option<Sweep>,
}

impl Orchestrator {
    /// Checks a plan as [`Orchestrator::dispatch_plan`] would. It runs nothing and asks the engine nothing.
    pub async fn preview(&self, plan: &Plan, options: &Options) -> Result<Preview> {
        let (git, base) = self.survey(options).await?;
        let (tasks, graph) = expand(plan, &git.repo, &base).await?;
        let check = plan.check.clone().or_else(|| self.config().project.check.clone());
        let mut notices = self.notices(&git.repo, &base);
        notices.extend(
            check
                .is_none()
                .then(|| Notice::new(NoticeCode::NoCheck, "the plan has no check, so nothing guards its branch")),
        );
        let files: Vec<_> = git.repo.entries(&base.commit).await?.into_iter().map(|entry| entry.path).collect();
        notices.extend(
            overlaps(&tasks, &graph, &files)?
                .into_iter()
                .map(|overlap| Notice::new(NoticeCode::ScopesOverlap, overlap)),
        );

        let mut waves: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        tasks.iter().zip(&graph.wave).for_each(|(task, wave)| waves.entry(*wave).or_default().push(task.name.clone()));
        let planned = |Task { name, action, after, scope, check, staged, sweep, .. }| PlannedTask {
            name,
            kind: action.kind(),
            after,
            scope,
            check,
            staged,
            sweep,
        };
        Ok(Preview {
            base: base.commit,
            goal: plan.goal.clone(),
            check,
            tasks: tasks.into_iter().map(planned).collect(),
            waves: waves.into_values().collect(),
            warnings: Notice::messages(&notices),
            notices,
        })
    }
}

/// Pairs of tasks that can run at once and whose scopes share a glob or a file.
fn overlaps(tasks: &[Task], graph: &Graph, files: &[String]) -> Result<Vec<String>> {
    let mut claims: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (place, task) in tasks.iter().enumerate().filter(|(_, task)| !task.read_only && task.sweep.is_none()) {
        for glob in &task.scope {
            let globs = Globs::new(std::slice::from_ref(glob))?;
            // The files are sorted, so only those that start as the glob does need a look.
            let start = glob
                .trim_start_matches("./")
                .split(['*', '?', '[', '{'])
                .next()
                .unwrap_or_default()
                .trim_end_matches('.');
            let near = files[files.partition_point(|file| file.as_str() < start)..]
                .iter()
                .take_while(|file| file.starts_with(start));
            for path in near.filter(|file| globs.covers(file)).chain([glob]) {
                claims.entry(path).or_default().push(place);
            }
        }
    }
    let mut pairs = BTreeMap::new();
    for (path, claimants) in claims {
        for (&earlier, &later) in claimants.iter().zip(&claimants[1..]).filter(|(earlier, later)| earlier != later) {
            pairs.entry((earlier, later)).or_insert(path);
        }
    }
    let unordered = pairs.into_iter().filter(|&((a, b), _)| !graph.comes_after(a, b) && !graph.comes_after(b, a));
    let warning = |((a, b), path): ((usize, usize), &str)| {
        format!("`{}` and `{}` can run at once, and their scopes overlap in {path}", tasks[a].name, tasks[b].name)
    };
    Ok(unordered.take(MAX_OVERLAPS).map(warning).collect())
}
