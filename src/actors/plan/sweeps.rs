//! Sweeps: tasks from findings, in rounds.
//!
//! Once a round's tasks have handed in, one run of the command on their merged work judges them all. A task with
//! findings left goes back to its worker. When none has any, what the command reports elsewhere is the next round.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{Message, Plan, Surveyed, Sweeping};
use crate::actors::address::run_beside;
use crate::agent::messages::returned_for_findings;
use crate::job::{Executor, Survey};
use crate::landing::{Clearance, Ledger, Members, Reason, Rejection, Standing, Turn, findings_left};
use crate::model::{Failure, Result};
use crate::policy::sweep::{Grouping, has_own};

impl Plan {
    pub(super) fn find_sweeps(ledger: &Ledger) -> BTreeMap<usize, Sweeping> {
        let tasks = || ledger.entries.iter().map(|entry| &entry.task).enumerate();
        let sweeping = |name: &str| {
            let items = tasks().filter(|(_, task)| task.item().is_some() && task.family() == name);
            Sweeping { items: items.map(|(place, _)| place).collect(), ..Sweeping::default() }
        };
        tasks().filter(|(_, task)| task.sweep.is_some()).map(|(place, task)| (place, sweeping(&task.name))).collect()
    }

    pub(super) async fn begin_sweep(&mut self, sweep: usize) -> Result<()> {
        if self.ledger.has_swept(sweep).await? {
            return self.end_sweep(sweep, None).await;
        }
        self.sweeps.entry(sweep).or_default().has_begun = true;
        Ok(())
    }

    /// Returns whether the task is an item, which must wait for its sweep's next survey.
    pub(super) fn await_survey(&mut self, task: usize) -> bool {
        // An item that lands again keeps its place in line, and its sweep looks at all of them afterwards.
        if self.ledger.entries[task].turn.is_some() && self.schedule.graph.group(task).len() == 1 {
            return false;
        }
        let sweep = self.sweeps.iter_mut().find(|(_, sweep)| sweep.items.binary_search(&task).is_ok());
        let sweep = sweep.filter(|(place, _)| self.schedule.is_open(**place));
        sweep.map(|(_, sweep)| sweep.unjudged.insert(task)).is_some()
    }

    fn is_in_group(&self, sweep: usize) -> bool {
        self.schedule.graph.group(sweep).len() > 1
    }

    /// Whether some item has yet to hand in, or outside a group to land.
    fn has_open_items(&self, sweep: usize) -> bool {
        let is_done = |item: usize| {
            !self.schedule.is_open(item) || (self.is_in_group(sweep) && self.schedule.has_handed_in(item))
        };
        !self.sweeps[&sweep].items.iter().rev().all(|&item| is_done(item))
    }

    fn is_survey_due(&self, place: usize) -> bool {
        let sweep = &self.sweeps[&place];
        let is_at_work = |&item: &usize| {
            self.schedule.is_open(item)
                && !self.schedule.has_handed_in(item)
                && self.pilots.clearance(item, &self.ledger, &self.schedule) != Clearance::Wait
        };
        let has_news = sweep.unjudged.iter().any(|&item| self.schedule.is_open(item));
        sweep.has_begun
            && sweep.survey.is_none()
            && self.schedule.is_open(place)
            && !sweep.items.iter().rev().any(is_at_work)
            && (has_news || !self.has_open_items(place))
    }

    pub(super) fn start_surveys(&mut self) -> Result<()> {
        for place in Vec::from_iter(self.sweeps.keys().copied().filter(|&place| self.is_survey_due(place))) {
            let sweep = &self.sweeps[&place];
            let unlanded = match self.is_in_group(place) {
                true => self.schedule.graph.builds_on(place),
                false => sweep.unjudged.iter().copied().collect(),
            };
            let (changes, tip, latest) =
                (self.ledger.changes_of(&unlanded), self.ledger.tip().clone(), sweep.latest.clone());
            let executor = Executor { id: self.ledger.id(place).clone(), ..self.ledger.executor.clone() };
            let source = self.ledger.sweep_of(place)?.source.clone();
            let survey = async move {
                let git = &executor.job.git;
                let commit = match git.stack(&executor.id, tip, vec![changes]).await?.remove(0) {
                    Ok(stacked) => stacked.top,
                    Err(conflict) => return Ok(Surveyed::Conflict(conflict)),
                };
                let tree = git.repo.tree_of(&commit).await?;
                if let Some(latest) = latest.filter(|latest| latest.tree == tree) {
                    return Ok(Surveyed::Found(Arc::new(Survey { commit, ..Survey::clone(&latest) })));
                }
                executor.note(format!("looking for findings with {source}")).await?;
                let found = Box::pin(executor.survey(&source, commit)).await?;
                Ok(found.map_or_else(Surveyed::Unreadable, |survey| Surveyed::Found(Arc::new(survey))))
            };
            let running =
                run_beside(&self.myself, survey, move |surveyed| Message::Surveyed(place, Box::new(surveyed)));
            self.sweeps.entry(place).or_default().survey = Some(running);
        }
        Ok(())
    }

    pub(super) async fn take_survey(&mut self, place: usize, surveyed: Surveyed) -> Result<()> {
        self.sweeps.entry(place).or_default().survey = None;
        let survey = match surveyed {
            _ if !self.schedule.is_open(place) => return Ok(()),
            Surveyed::Conflict(conflict) => return self.send_back(conflict.into()).await,
            Surveyed::Unreadable(failure) => return self.end_sweep(place, Some(failure)).await,
            Surveyed::Found(survey) => survey,
        };
        self.sweeps.entry(place).or_default().latest = Some(survey.clone());
        self.ledger.note_findings(place, &self.sweeps[&place].items, &survey).await?;
        let was_whole = self.is_in_group(place) || self.sweeps[&place].unjudged.is_empty();
        self.judge_items(place, &survey).await?;
        // Work that is not going to land may have hidden findings, or caused some.
        if !was_whole || self.has_open_items(place) || !self.schedule.is_open(place) {
            return Ok(());
        }
        let items = self.sweeps[&place].items.clone();
        let lost = items.iter().copied().filter(|&item| self.schedule.is_lost(item)).collect();
        let members = Members { template: place, items: &items, lost, is_in_group: self.is_in_group(place) };
        match self.ledger.next_round(members, &survey).await? {
            Turn::NextRound => self.has_grown = true,
            Turn::Clean => self.end_sweep(place, None).await?,
            Turn::Stuck(failure) => self.end_sweep(place, Some(failure)).await?,
        }
        Ok(())
    }

    async fn judge_items(&mut self, place: usize, survey: &Survey) -> Result<()> {
        let unjudged = std::mem::take(&mut self.sweeps.entry(place).or_default().unjudged);
        let (sweep, is_in_group) = (self.ledger.sweep_of(place)?.clone(), self.is_in_group(place));
        let answerable = self.answerable_items(place);
        let items = self.ledger.items_of(&answerable);
        let findings = self.ledger.findings_for(place, &self.sweeps[&place].items, survey)?;
        let assigned = Grouping::of(&sweep)?.assign(&items, findings);
        let judged = answerable.iter().zip(items).zip(assigned).filter(|((task, _), _)| unjudged.contains(task));
        let faulty: Vec<_> = judged
            .filter(|(_, left)| !left.is_empty())
            .map(|((&task, item), left)| (task, has_own(item, &left), left))
            .collect();
        let lists: Vec<_> = faulty.iter().map(|(.., left)| left.as_slice()).collect();
        let described = self.ledger.describe_findings(&survey.commit, &lists).await?;
        for ((task, has_own, left), text) in faulty.iter().zip(described) {
            // A compiler shows some errors only once others are gone. In a group, the next round can have those.
            let state = self.job.store().task(self.ledger.id(*task)).await?;
            let has_returns = state.returns() < self.job.config().budget.returns + state.progress().free_returns;
            let may_go_on = has_returns && self.ledger.entries[*task].task.needs_model();
            if self.schedule.has_handed_in(*task) && (*has_own || may_go_on || !is_in_group) {
                let why = if *has_own { "the task did not mend them" } else { "they came with the task's change" };
                let reason = Reason::Findings {
                    failure: findings_left(&sweep.source, left, why),
                    news: returned_for_findings(&sweep.source, &text),
                    left: left.iter().map(|finding| finding.brief()).collect(),
                };
                let onto = self.ledger.others_work(*task, &survey.commit).await?;
                self.return_work(Rejection { task: *task, onto, reason }).await?;
            }
        }
        let mended = unjudged.into_iter().filter(|&task| !is_in_group && self.schedule.has_handed_in(task));
        Vec::from_iter(mended).into_iter().for_each(|task| self.enqueue(task));
        Ok(())
    }

    /// For each path its latest items. In a group only the latest round counts, since rounds build on each other.
    fn answerable_items(&self, place: usize) -> Vec<usize> {
        let tasks = &self.sweeps[&place].items;
        let items = self.ledger.items_of(tasks);
        let latest: HashMap<_, _> = items.iter().map(|item| (&item.path, item.round)).collect();
        let last_round = items.last().map(|item| item.round).filter(|_| self.is_in_group(place));
        let pairs = tasks.iter().zip(&items);
        pairs
            .filter(|(_, item)| item.round == last_round.unwrap_or(latest[&item.path]))
            .map(|(&task, _)| task)
            .collect()
    }

    pub(super) async fn look_again(&self) -> Result<()> {
        let is_wanted = |(place, _): &(&usize, _)| self.ledger.entries[**place].standing == Standing::Wanted;
        for (&place, sweep) in self.sweeps.iter().filter(is_wanted) {
            self.ledger.look_again(place, &sweep.items, sweep.latest.as_ref().map(|survey| &survey.tree)).await?;
        }
        Ok(())
    }

    async fn end_sweep(&mut self, place: usize, failure: Option<Failure>) -> Result<()> {
        self.sweeps.entry(place).or_default().has_begun = false;
        self.ledger.end_sweep(place, &self.sweeps[&place].items, failure).await?;
        self.take_result(place).await
    }
}
