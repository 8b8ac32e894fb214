//! Who has to mend a staged group that fails its check.

use std::collections::BTreeMap;

use super::ledger::Ledger;
use crate::agent::messages::close_group;
use crate::job::Record;
use crate::model::{Action, Added, CheckResult, Diagnostic, Globs, Result, Task};
use crate::policy::graph::{Graph, ITEM};
use crate::policy::lifecycle::Transition;
use crate::protocols::text::{clip, headline};

/// What the closing task is told of the group's steps.
const MOST_STEPS: usize = 12;

impl Ledger {
    /// Each worker whose scope holds files that the check names, with the errors in them. Of several, the last one has a file.
    pub fn owners<'a>(&self, group: &[usize], named: &'a [Diagnostic]) -> Result<BTreeMap<usize, Vec<&'a Diagnostic>>> {
        let is_worker = |task: &Task| {
            task.needs_model() && task.sweep.is_none() && !task.read_only && task.added != Some(Added::Closing)
        };
        let workers = group.iter().filter(|&&task| is_worker(&self.entries[task].task));
        let (tasks, globs): (Vec<_>, Vec<_>) = workers
            .flat_map(|&task| self.entries[task].task.scope.iter().map(move |glob| (task, glob.clone())))
            .unzip();
        let (scopes, protected) = (Globs::new(&globs)?, Globs::new(&self.job().request.protect)?);
        let mut owners: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for finding in named.iter().filter(|finding| !protected.covers(&finding.path)) {
            scopes
                .covering(&finding.path)
                .max()
                .iter()
                .for_each(|&glob| owners.entry(tasks[glob]).or_default().push(finding));
        }
        Ok(owners)
    }

    /// The worker that may change all that the group may, if it has one.
    pub fn generalist(&self, group: &[usize], suspect: usize) -> Option<usize> {
        let has_whole_scope = |&task: &usize| {
            let task = &self.entries[task].task;
            let is_free = task.scope.is_empty() && task.needs_model() && task.sweep.is_none() && !task.read_only;
            is_free || task.added == Some(Added::Closing)
        };
        Some(suspect).filter(has_whole_scope).or_else(|| group.iter().copied().rfind(has_whole_scope))
    }

    /// Adds a task that comes after the whole group and has its whole scope. Returns whether the group has a model for that.
    pub async fn add_closing_task(&mut self, member: usize, graph: &Graph, check: &CheckResult) -> Result<bool> {
        let members: Vec<_> = graph.group(member).iter().map(|&task| (task, &self.entries[task].task)).collect();
        let Some((_, worker)) = members.iter().find(|(_, task)| task.needs_model() && !task.read_only) else {
            return Ok(false);
        };
        let writers = || members.iter().map(|(_, task)| task).filter(|task| !task.read_only && task.item().is_none());
        let mut scope: Vec<_> = writers()
            .flat_map(|task| &task.scope)
            .map(|glob| if glob.contains(ITEM) { "**".into() } else { glob.clone() })
            .collect();
        scope.sort();
        scope.dedup();
        scope.retain(|_| writers().all(|task| !task.scope.is_empty()));

        let is_last =
            |place: usize| graph.dependants[place].iter().all(|&other| graph.group_of[other] != graph.group_of[place]);
        // Coming directly after a staged task is what makes it one of the group.
        let staged = members.iter().find(|(_, task)| task.staged);
        let after = members
            .iter()
            .filter(|(place, _)| is_last(*place))
            .chain(staged)
            .map(|(_, task)| task.name.clone())
            .collect();
        let mut firsts: Vec<_> = members.iter().filter(|(_, task)| task.item().is_none()).collect();
        firsts.dedup_by_key(|(_, task)| task.family());
        let mut steps = Vec::new();
        for (place, _) in firsts.into_iter().take(MOST_STEPS) {
            steps.push(describe_step(self.job().store().task(self.id(*place)).await?.task()));
        }
        let task = Task {
            name: self.free_name("closing"),
            check: Some(check.command.clone()),
            scope,
            after,
            ..worker.follow_up(close_group(&steps, check), Added::Closing)
        };
        self.grow(vec![task], false).await.map(|()| true)
    }

    /// Has a task without a worker run again. Returns whether it had handed in.
    pub async fn redo(&mut self, task: usize) -> Result<bool> {
        let is_redone =
            Record::read(self.job().store(), self.id(task)).await?.try_step(Transition::Redo).await?.is_ok();
        if is_redone {
            self.entries[task].piece = None;
            self.entries[task].restart_from = None;
        }
        Ok(is_redone)
    }
}

fn describe_step(task: &Task) -> String {
    let deed = match &task.action {
        Action::Prompt(prompt) => clip(&prompt.replace("{findings}", "").trim().replace('\n', " "), 400).into_owned(),
        Action::Run(command) => format!("Ran `{}`", headline(command, 200)),
        Action::Rewrite(crate::model::Rewrite::Pattern { pattern, to, .. }) => {
            format!("Rewrote `{}` to `{}`", headline(pattern, 200), headline(to, 200))
        }
        Action::Rewrite(_) => "A structural rewrite".to_owned(),
    };
    format!("- {}: {deed}", task.family())
}
