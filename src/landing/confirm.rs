//! The last word on a plan whose tasks have all landed: its check and theirs must hold on the tip,
//! without any of the project's own cached build output.

use std::collections::HashMap;

use super::apply::landing_order;
use super::round::first_failing;
use crate::job::{Executor, check_failure};
use crate::model::{Build, CheckResult, Failure, Notice, NoticeCode, Oid, Result};
use crate::policy::graph::Graph;
use crate::policy::lifecycle::TaskState;

/// Why a plan's tip can't be confirmed.
pub struct Doubt {
    pub check: CheckResult,
    pub failure: Failure,
    /// The task whose work passed only on cached build output.
    pub culprit: Option<TaskState>,
}

/// For a plan's own check that fails on the tip. It is absent if the failure doesn't repeat.
pub async fn explain_red_tip(executor: &Executor, check: CheckResult, graph: &Graph) -> Result<Option<Doubt>> {
    let tasks = executor.job.store().tasks_of(&executor.job.id).await?;
    let ends = group_ends(&tasks, graph);
    if ends.is_empty() || !executor.job.distrusts_builds() {
        let hint = format!("The log is {}. Resume the plan with a task that mends it.", check.log.display());
        return Ok(Some(Doubt {
            failure: check_failure(&check).at("every task is done").hint(hint),
            check,
            culprit: None,
        }));
    }
    let commits: Vec<_> = ends.iter().map(|(_, commit)| *commit).collect();
    let (place, failure) = first_failing(executor, &check.command, &commits, Build::Clean).await?;
    let is_red_still = failure.is_some() || place + 1 < ends.len();
    Ok(is_red_still.then(|| masked(check, &tasks, graph.group(ends[place].0))))
}

/// The last task of each group that has landed, with its commit. A commit inside a group need not pass.
fn group_ends<'a>(tasks: &'a [TaskState], graph: &Graph) -> Vec<(usize, &'a Oid)> {
    let mut landed = landing_order(tasks);
    landed.reverse();
    landed.dedup_by_key(|task| graph.group_of[*task]);
    landed.into_iter().rev().filter_map(|task| Some((task, tasks[task].progress().commit.as_ref()?))).collect()
}

fn masked(check: CheckResult, tasks: &[TaskState], group: &[usize]) -> Doubt {
    let culprit = group.iter().map(|&task| &tasks[task]).max_by_key(|task| task.task().needs_model());
    let name = culprit.map(|task| task.task().name.as_str()).unwrap_or_default();
    let hint = format!("The log is {}. Resume the plan with a task that mends it.", check.log.display());
    let failure = check_failure(&check).at(format!("`{name}` passed only on cached build output")).hint(hint);
    Doubt { check, failure, culprit: culprit.cloned() }
}

/// A task may outdate the check of one that it comes after, since the plan ordered them. No other task may.
pub async fn confirm_own_checks(executor: &Executor, tip: &Oid, graph: &Graph) -> Result<Option<Doubt>> {
    let tasks = executor.job.store().tasks_of(&executor.job.id).await?;
    let landed = landing_order(&tasks);
    let turn: HashMap<_, _> = landed.iter().enumerate().map(|(turn, task)| (*task, turn)).collect();
    // Each command, with the last task at whose landing it passed.
    let mut owners = HashMap::new();
    for task in (0..tasks.len()).filter(|task| !turn.contains_key(task)).chain(landed.iter().copied()) {
        let state = &tasks[task];
        let applies = !state.task().read_only && !state.is_left_out() && !state.is_settled();
        owners.extend(state.task().check.iter().filter(|_| applies).map(|command| (command, task)));
    }
    let mut commands: Vec<_> = owners.keys().copied().collect();
    commands.sort_unstable();
    while let Err(failed) = executor.prove(tip, &commands, Build::Clean).await? {
        let owner = owners[&failed.command];
        let own_end =
            group_ends(&tasks, graph).into_iter().find(|(end, _)| graph.group_of[*end] == graph.group_of[owner]);
        if let Some((_, commit)) = own_end
            && executor.prove(commit, &[&failed.command], Build::Clean).await?.is_err()
            && executor.job.distrusts_builds()
        {
            return Ok(Some(masked(failed, &tasks, graph.group(owner))));
        }
        let later = &landed[turn.get(&owner).map_or(0, |turn| turn + 1)..];
        let commits: Vec<_> = later.iter().filter_map(|&task| tasks[task].progress().commit.as_ref()).collect();
        let name = |task: usize| &tasks[task].task().name;
        let culprit = match commits.is_empty() {
            true => None,
            false => Some(first_failing(executor, &failed.command, &commits, Build::Clean).await?),
        };
        let Some((place, Some(_))) = culprit else {
            // It has passed on this tree before, or has just passed on one where it failed.
            let Err(failed) = executor.prove(tip, &[&failed.command], Build::Clean).await? else { continue };
            let failure = check_failure(&failed).at(format!("task `{}`", name(owner)));
            return Ok(Some(Doubt { check: failed, failure, culprit: None }));
        };
        let account = format!("the check of `{}` stopped passing when `{}` landed", name(owner), name(later[place]));
        if !graph.comes_after(later[place], owner) {
            executor
                .job
                .store()
                .warn(tasks[later[place]].id(), [Notice::new(NoticeCode::CheckBroken, &account)])
                .await?;
            let fix = "Resume the plan with one more task that mends it, or without that check.";
            let failure =
                check_failure(&failed).at(account).hint(format!("The log is {}. {fix}", failed.log.display()));
            return Ok(Some(Doubt { check: failed, failure, culprit: None }));
        }
        executor.warn(NoticeCode::CheckSuperseded, account).await?;
        commands.retain(|command| **command != failed.command);
    }
    Ok(None)
}
