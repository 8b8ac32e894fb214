//! The few tasks of a `for_each` that go ahead of the rest.

use std::collections::HashMap;

use super::ledger::Ledger;
use crate::job::Record;
use crate::model::Result;
use crate::policy::lifecycle::{TaskPhase, Transition};
use crate::policy::schedule::Schedule;
use crate::protocols::text::clip;

const EXAMPLE_BYTES: usize = 6000;

#[derive(Clone, Copy, PartialEq)]
pub enum Clearance {
    Wait,
    Go,
    /// None of the pilots succeeded.
    Never,
}

/// Each family's pilots, by its name.
pub struct Pilots(HashMap<String, Vec<usize>>);

impl Pilots {
    pub fn of(ledger: &Ledger) -> Self {
        let mut families: HashMap<_, Vec<_>> = HashMap::new();
        for (place, task) in ledger.entries.iter().map(|entry| &entry.task).enumerate() {
            let is_first_round = task.item().map_or(task.sweep.is_none(), |item| item.round == 1);
            if let Some(size) = task.pilot.filter(|_| is_first_round) {
                let pilots = families.entry(task.family().to_owned()).or_default();
                pilots.extend((pilots.len() < size).then_some(place));
            }
        }
        Self(families)
    }

    /// The pilots that `task` waits for.
    pub fn ahead_of(&self, task: usize, ledger: &Ledger) -> &[usize] {
        let own = &ledger.entries[task].task;
        self.0
            .get(own.family())
            .filter(|pilots| own.sweep.is_none() && ledger.entries[task].turn.is_none() && !pilots.contains(&task))
            .map_or(&[], Vec::as_slice)
    }

    pub fn clearance(&self, task: usize, ledger: &Ledger, schedule: &Schedule) -> Clearance {
        let pilots = self.ahead_of(task, ledger);
        match () {
            () if pilots.iter().any(|&pilot| !has_succeeded(pilot, schedule) && !schedule.is_lost(pilot)) => {
                Clearance::Wait
            }
            () if pilots.is_empty() || pilots.iter().any(|&pilot| has_succeeded(pilot, schedule)) => Clearance::Go,
            () => Clearance::Never,
        }
    }
}

/// A pilot in a group can't land before the rest have started.
fn has_succeeded(pilot: usize, schedule: &Schedule) -> bool {
    schedule.has_landed(pilot) || (schedule.has_handed_in(pilot) && schedule.graph.group(pilot).len() > 1)
}

impl Ledger {
    /// The diffs of those pilots that have succeeded.
    pub async fn examples(&self, pilots: &[usize], schedule: &Schedule) -> Result<String> {
        let mut examples = String::new();
        for &pilot in pilots.iter().filter(|&&pilot| has_succeeded(pilot, schedule)).take(3) {
            let Some((base, commit)) = self.job().store().task(self.id(pilot)).await?.progress().change() else {
                continue;
            };
            let diff = self.job().git.repo.diff(&base, &commit).await?;
            examples += &format!("\n{}", clip(&String::from_utf8_lossy(&diff), EXAMPLE_BYTES / pilots.len().min(3)));
        }
        Ok(examples)
    }

    /// For a task that has not begun. One that has been stopped meanwhile needs none.
    pub async fn show_examples(&self, task: usize, examples: &str) -> Result<()> {
        let mut record = Record::read(self.job().store(), self.id(task)).await?;
        if record.state().phase() == TaskPhase::Queued
            && record.progress.conversation.is_none()
            && record.progress.examples.is_none()
        {
            record.progress.examples = Some(examples.to_owned());
            drop(record.try_step(Transition::Report(Box::new(record.progress.clone()))).await?);
        }
        Ok(())
    }
}
