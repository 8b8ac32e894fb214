//! A staged group whose merged work fails its check.

use super::Plan;
use crate::landing::{Reason, Rejection};
use crate::model::{CheckResult, Result};

impl Plan {
    /// The failure goes to the tasks that own the files which it names, or else to one with the group's whole scope.
    /// `guess` is the round's, which knows nothing of scopes.
    pub(super) async fn integrate(&mut self, check: CheckResult, guess: Rejection) -> Result<()> {
        let group = self.schedule.graph.group(guess.task).to_vec();
        let named = self.ledger.executor.findings_of(&check).await?;
        let mut owners = self.ledger.owners(&group, &named)?;
        if owners.is_empty() {
            let suspect = &self.ledger.entries[guess.task].task;
            let is_its_check =
                suspect.needs_model() && suspect.check.as_ref() == Some(&check.command) && named.is_empty();
            match Some(guess.task).filter(|_| is_its_check).or_else(|| self.ledger.generalist(&group, guess.task)) {
                Some(task) => drop(owners.insert(task, Vec::new())),
                None => {
                    self.has_grown = self.ledger.add_closing_task(guess.task, &self.schedule.graph, &check).await?;
                    return if self.has_grown { Ok(()) } else { self.send_back(guess).await };
                }
            }
        }
        self.redo_after(&Vec::from_iter(owners.keys().copied())).await?;
        let top = match self.ledger.stack_for(guess.task, &group).await? {
            None => self.ledger.tip().clone(),
            Some(Ok(stacked)) => stacked.top,
            Some(Err(conflict)) => return self.send_back(conflict.into()).await,
        };
        let lists: Vec<_> = owners.values().map(Vec::as_slice).collect();
        let described = self.ledger.describe_findings(&top, &lists).await?;
        for (&task, errors) in owners.keys().zip(described) {
            if self.schedule.is_open(task) {
                let reason = if errors.is_empty() {
                    Reason::Check(check.clone())
                } else {
                    Reason::GroupCheck(check.clone(), errors)
                };
                self.return_work(Rejection { task, onto: self.ledger.others_work(task, &top).await?, reason }).await?;
            }
        }
        Ok(())
    }

    /// What commands, rewrites and sweeps made of these tasks' work is about to be out of date.
    pub(super) async fn redo_after(&mut self, tasks: &[usize]) -> Result<()> {
        for other in self.schedule.graph.built_on(tasks) {
            let task = &self.ledger.entries[other].task;
            let has_no_worker = !task.needs_model() || task.sweep.is_some();
            if has_no_worker
                && !tasks.contains(&other)
                && self.schedule.has_handed_in(other)
                && self.ledger.redo(other).await?
            {
                self.schedule.send_back(other);
            }
        }
        Ok(())
    }
}
