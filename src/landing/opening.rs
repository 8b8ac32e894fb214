//! What a plan tries before any model is called.

use std::collections::HashSet;

use super::ledger::Ledger;
use crate::model::{Action, Build, Code, Failure, Notice, NoticeCode, Result, Task};
use crate::policy::graph::ITEM;
use crate::policy::lifecycle::{PlanTransition, TaskState};

/// More kinds of check than this are not tried.
const MOST_TRIALS: usize = 16;

impl Ledger {
    pub(super) async fn look_ahead(&mut self, states: &[TaskState]) -> Result<()> {
        let goal = self.job().request.goal.clone();
        if self.plan.goal().is_some_and(|last| Some(&last.command) != goal.as_ref()) {
            self.step(PlanTransition::Aimed(None)).await?;
        }
        if states.iter().any(|state| state.progress().base.is_some() || state.task().added.is_some()) {
            return Ok(());
        }
        let tasks: Vec<_> = states.iter().map(TaskState::task).collect();
        if let Some(red) = self.red().filter(|_| tasks.iter().any(|task| task.sweep.is_some())) {
            let message =
                format!("`{}` fails before any work, so the work lands all together, once it passes", red.command);
            self.executor.note(message).await?;
        }
        // A sweep that runs the same command is about to show the same.
        let is_swept = |goal: &&String| {
            tasks.iter().any(|task| task.sweep.as_ref().and_then(|sweep| sweep.source.command()) == Some(goal))
        };
        let unswept = goal.as_ref().filter(|goal| !is_swept(goal));
        if let Some(goal) = unswept
            && self.try_goal(Build::Warm).await?.is_some_and(|result| result.passed)
        {
            self.warn_that_goal_is_met(goal).await?;
        }
        let failed_goal = unswept.filter(|_| self.plan.goal().is_some_and(|result| !result.passed));
        self.refuse_misspelt(&tasks, failed_goal).await
    }

    pub(super) async fn warn_that_goal_is_met(&self, goal: &str) -> Result<()> {
        let message = format!("the goal `{goal}` passes before any work, so it can't show that the work was done");
        self.job().warn(Notice::new(NoticeCode::GoalMetAlready, message)).await
    }

    async fn refuse_misspelt(&self, tasks: &[&Task], goal: Option<&String>) -> Result<()> {
        let (mut families, mut kinds) = (HashSet::new(), HashSet::new());
        let checks = tasks.iter().filter(|task| task.needs_model() && families.insert(task.family()));
        let checks = checks.filter_map(|task| {
            Some((format!("the check of `{}`", task.family()), task.check.as_ref()?.replace(ITEM, ".")))
        });
        let red = self.red().map(|red| ("the plan's check".to_owned(), red.command.clone()));
        let mut checks: Vec<_> =
            goal.map(|goal| ("the goal".to_owned(), goal.clone())).into_iter().chain(checks).collect();
        checks.retain(|(_, check)| Some(check) != self.job().request.check.as_ref() && kinds.insert(check.clone()));
        checks.splice(..0, red);
        checks.truncate(if tasks.iter().any(|task| task.needs_model()) { MOST_TRIALS } else { 0 });
        let trials: Vec<_> =
            checks.iter().map(|(_, check)| self.executor.find_misspelling(check, self.tip())).collect();
        for ((owner, check), found) in checks.iter().zip(futures_util::future::try_join_all(trials).await?) {
            // A task that speaks of it may be about to make it.
            let is_planned = |word: &str| {
                tasks
                    .iter()
                    .any(|task| matches!(&task.action, Action::Prompt(text) | Action::Run(text) if text.contains(word)))
            };
            if let Some((word, complaint)) = found.filter(|(word, _)| !is_planned(word)) {
                return Err(Failure::new(Code::InvalidPlan, format!("{owner}, `{check}`, can't run: {complaint}"))
                    .hint(format!("Correct it. If a task is to make `{word}`, name it in that task's prompt.")));
            }
        }
        Ok(())
    }
}
