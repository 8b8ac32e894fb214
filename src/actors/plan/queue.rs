//! The landing queue: when a round begins, and what its verdicts mean for each task.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{Message, Plan};
use crate::actors::address::{run_beside, tell};
use crate::landing::{Reason, Rejection, Round, Trial};
use crate::model::Result;
use crate::policy::lifecycle::Command;
use crate::telemetry::spans;

/// A round waits this long after a hand-in for more, while other tasks are at work, but never long.
const GATHER: Duration = Duration::from_millis(400);
const LONGEST_GATHER: Duration = Duration::from_secs(4);

impl Plan {
    pub(super) fn enqueue(&mut self, task: usize) {
        self.queue.push(task);
        let now = Instant::now();
        self.gathering = Some((self.gathering.map_or(now, |(first, _)| first), now));
    }

    pub(super) fn start_round(&mut self) {
        let resolving = self.resolving.len();
        self.resolving.retain(|(task, _)| self.schedule.is_open(*task));
        self.queue.retain(|task| self.schedule.is_open(*task));
        self.held.retain(|task, _| self.schedule.is_ready_to_land(*task));
        let is_stalled = self.is_idle() && self.round.is_none() && self.queue.is_empty();
        if is_stalled {
            self.resolving.clear();
        }
        if is_stalled || self.resolving.len() < resolving {
            self.queue.extend(self.parked.drain(..).filter(|task| self.schedule.is_open(*task)));
        }
        let may_release = is_stalled || self.ledger.red().is_none();
        if self.round.is_some() || (self.queue.is_empty() && (self.held.is_empty() || !may_release)) {
            return;
        }
        let is_worth_waiting = !self.is_idle() && self.job.request.check.is_some();
        let due = self
            .gathering
            .filter(|_| is_worth_waiting)
            .map(|(first, last)| (last + GATHER).min(first + LONGEST_GATHER));
        if let Some(due) = due.filter(|due| *due > Instant::now()) {
            let wait = async move {
                tokio::time::sleep_until(due).await;
                Ok(())
            };
            self.alarm = Some(run_beside(&self.myself, wait, |_| Message::Wake));
            return;
        }
        self.gathering = None;
        self.is_last_round = self.is_idle() && self.parked.is_empty();
        // A plan's only group is the one that has to mend a red base.
        let graph = &self.schedule.graph;
        let mut waiting: BTreeMap<_, _> =
            std::mem::take(&mut self.held).into_iter().map(|(task, mends)| (task, Some(mends))).collect();
        waiting.extend(self.queue.drain(..).map(|task| (task, (graph.groups.len() == 1).then_some(true))));
        // In the plan's order, so that the result doesn't depend on who was quickest. Work that lands again keeps its own.
        let mut waiting = Vec::from_iter(waiting);
        waiting.sort_by_key(|(task, _)| {
            graph.group(*task).iter().filter_map(|&it| self.ledger.entries[it].turn).min().unwrap_or(u32::MAX)
        });
        let mut members = waiting.iter().flat_map(|(task, _)| graph.group(*task));
        let myself = self.myself.clone();
        let trial = Trial {
            is_rebuilding: members.any(|&task| self.ledger.entries[task].turn.is_some()),
            turn_away: Box::new(move |rejection| tell(&myself, Message::TurnedAway(Box::new(rejection)))),
            executor: self.ledger.executor.clone(),
            tip: self.ledger.tip().clone(),
            units: waiting.into_iter().map(|(task, mends)| self.ledger.unit(task, graph, mends)).collect(),
            red: self.ledger.red().cloned(),
            is_last: self.is_last_round,
            may_blame: !self.schedule.has_lost_any(),
        };
        let span = spans::land(spans::Parent::plan_of(self.ledger.entries.len()), &self.job.id);
        let round = spans::within(span, trial.judge());
        self.round = Some(run_beside(&self.myself, round, |round| Message::RoundEnded(Box::new(round))));
    }

    pub(super) async fn take_round(
        &mut self,
        Round { empty, accepted, rejected, deferred, held }: Round,
    ) -> Result<()> {
        let has_news = !empty.is_empty() || !rejected.is_empty();
        self.queue.extend(deferred);
        for task in self.members(&empty) {
            match self.ledger.complete(task).await? {
                true => self.landed(task),
                false => self.lose(task).await?,
            }
        }
        if let Some((units, stacked, proof)) = accepted {
            let members = self.members(&units);
            let stopped = match units.iter().find(|&&task| self.schedule.is_lost(task)) {
                Some(&task) => Some(task),
                None => self.ledger.land(&members, stacked, proof).await?.err(),
            };
            if let Some(task) = stopped {
                // What was checked holds work that is no longer wanted, so all of it is judged again.
                self.queue.extend(units.into_iter().chain(rejected.iter().map(|rejection| rejection.task)));
                return self.lose(task).await;
            }
            self.tip.send_replace(self.ledger.tip().clone());
            members.into_iter().for_each(|task| self.landed(task));
        }
        if self.is_last_round && !has_news {
            for task in self.members(&Vec::from_iter(held.iter().map(|(task, _)| *task))) {
                self.stop(task, Command::Stop, self.ledger.red_base_failure()).await?;
            }
            for (task, _) in &held {
                self.lose(*task).await?;
            }
        }
        self.held.extend(held);
        for rejection in rejected {
            self.reject(rejection).await?;
        }
        Ok(())
    }

    fn members(&self, units: &[usize]) -> Vec<usize> {
        units
            .iter()
            .flat_map(|&task| self.schedule.graph.group(task))
            .copied()
            .filter(|&task| self.schedule.is_open(task))
            .collect()
    }

    fn landed(&mut self, task: usize) {
        self.ledger.close(task, None);
        self.schedule.land(task);
    }

    pub(super) async fn reject(&mut self, rejection: Rejection) -> Result<()> {
        let (task, graph) = (rejection.task, &self.schedule.graph);
        if self.schedule.is_lost(task) {
            return Ok(());
        }
        let is_group = graph.group(task).len() > 1;
        self.resolving.retain(|(other, _)| graph.group_of[*other] != graph.group_of[task]);
        if let Reason::Conflict(paths) = &rejection.reason {
            if self.resolving.iter().any(|(_, taken)| taken.iter().any(|path| paths.contains(path))) {
                self.parked.push(task);
                return Ok(());
            }
            self.resolving.push((task, paths.clone()));
        }
        match &rejection.reason {
            Reason::Check(check) if is_group => Box::pin(self.integrate(check.clone(), rejection)).await,
            _ => self.send_back(rejection).await,
        }
    }

    pub(super) async fn send_back(&mut self, rejection: Rejection) -> Result<()> {
        self.redo_after(&[rejection.task]).await?;
        self.return_work(rejection).await
    }

    pub(super) async fn return_work(&mut self, rejection: Rejection) -> Result<()> {
        let task = rejection.task;
        self.ledger.entries[task].restart_from =
            (self.schedule.graph.group(task).len() > 1).then(|| rejection.onto.clone());
        match self.ledger.send_back(rejection).await? {
            Ok(()) => {
                self.schedule.send_back(task);
                Ok(())
            }
            Err(failure) => self.fail(task, failure).await,
        }
    }
}
