//! Which tasks start now, and from which commit.

use tokio::sync::watch;

use super::{Message, Plan};
use crate::actors::address::run_beside;
use crate::agent::Assignment;
use crate::landing::Clearance;
use crate::model::{Code, Failure, Result};
use crate::policy::lifecycle::Command;
use crate::telemetry::spans;

impl Plan {
    pub(super) async fn start_tasks(&mut self) -> Result<()> {
        self.release_grounded();
        loop {
            self.start_ready().await?;
            if !self.release_grounded() {
                return Ok(());
            }
        }
    }

    /// Returns whether any task was released.
    fn release_grounded(&mut self) -> bool {
        self.stretches.advance(&self.schedule, self.ledger.red().is_some());
        let is_cleared = |task: &mut usize| {
            !self.stretches.must_wait(*task)
                && self.pilots.clearance(*task, &self.ledger, &self.schedule) != Clearance::Wait
        };
        let released = Vec::from_iter(self.grounded.extract_if(.., is_cleared));
        for &task in &released {
            if self.schedule.is_open(task) {
                self.schedule.send_back(task);
            }
        }
        !released.is_empty()
    }

    async fn start_ready(&mut self) -> Result<()> {
        while self.working.len() < self.job.config().budget.workers
            && self.streak.cause().is_none()
            && let Some(task) = self.schedule.start_next()
        {
            if !self.follow_stretches(task).await? {
                continue;
            }
            if self.sweeps.contains_key(&task) {
                self.begin_sweep(task).await?;
                continue;
            }
            if !self.follow_pilots(task).await? {
                continue;
            }
            if std::mem::take(&mut self.ledger.entries[task].is_waiting) {
                self.ledger.entries[task].restart_from = None;
                self.take_result(task).await?;
                continue;
            }
            // The branch's tip, with the unlanded work on top that the task builds on.
            let start = match self.ledger.entries[task].restart_from.take() {
                Some(start) => watch::channel(start).1,
                None => match self.ledger.stack_for(task, &self.schedule.graph.builds_on(task)).await? {
                    None => self.tip.subscribe(),
                    Some(Ok(stacked)) => watch::channel(stacked.top).1,
                    Some(Err(conflict)) => {
                        self.schedule.send_back(task);
                        self.send_back(conflict.into()).await?;
                        continue;
                    }
                },
            };
            let parent = spans::Parent::plan_of(self.ledger.entries.len());
            let entry = &mut self.ledger.entries[task];
            let id = &entry.version.id;
            let new_span = || spans::task(parent, id, Some(&self.job.id), &entry.task.name, entry.task.action.kind());
            let span = entry.span.get_or_insert_with(|| spans::Lasting(new_span())).0.clone();
            let worked = self.root.assign(Assignment::new(&self.job, id, entry.session.as_deref(), start, span));
            self.working
                .insert(task, run_beside(&self.myself, worked, move |recorded| Message::Worked(task, recorded)));
        }
        Ok(())
    }

    /// Returns whether the task may start.
    async fn follow_stretches(&mut self, task: usize) -> Result<bool> {
        if self.stretches.must_wait(task) {
            self.grounded.push(task);
            return Ok(false);
        }
        let Some(commit) = self.stretches.missing_commit(task, &self.schedule) else { return Ok(true) };
        let name = &self.ledger.entries[commit].task.name;
        let why = Failure::new(
            Code::DependencyFailed,
            format!("it comes after your `{name}`, which is not back on the branch"),
        );
        self.stop(task, Command::Stop, why).await?;
        self.lose(task).await.map(|()| false)
    }

    /// Returns whether the task may start.
    async fn follow_pilots(&mut self, task: usize) -> Result<bool> {
        match self.pilots.clearance(task, &self.ledger, &self.schedule) {
            Clearance::Wait => self.grounded.push(task),
            Clearance::Never => {
                let why = Failure::new(Code::DependencyFailed, "none of the pilots that went ahead of it succeeded");
                self.stop(task, Command::Stop, why.hint("See why they failed, and resume with a better prompt."))
                    .await?;
                self.lose(task).await?;
            }
            Clearance::Go => {
                let pilots = self.pilots.ahead_of(task, &self.ledger);
                let Some(&first) = pilots.first().filter(|_| self.ledger.entries[task].task.needs_model()) else {
                    return Ok(true);
                };
                if !self.examples.contains_key(&first) {
                    self.examples.insert(first, self.ledger.examples(pilots, &self.schedule).await?);
                }
                if !self.examples[&first].is_empty() {
                    self.ledger.show_examples(task, &self.examples[&first]).await?;
                }
                return Ok(true);
            }
        }
        Ok(false)
    }
}
