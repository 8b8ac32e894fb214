//! The last word on a plan whose tasks have all landed: its check and theirs must hold on the tip.

use std::collections::HashMap;

use super::apply::landing_order;
use super::round::first_failing;
use crate::job::{Executor, check_failure};
use crate::model::{CheckResult, Failure, Notice, NoticeCode, Oid, Result};
use crate::policy::graph::Graph;

/// A task may outdate the check of one that it comes after, since the plan ordered them. No other task may.
pub async fn confirm_own_checks(
    executor: &Executor,
    tip: &Oid,
    graph: &Graph,
) -> Result<Result<(), (CheckResult, Failure)>> {
    let tasks = executor.job.store().tasks_of(&executor.job.id).await?;
    let landed = landing_order(&tasks);
    let turn: HashMap<_, _> = landed.iter().enumerate().map(|(turn, task)| (*task, turn)).collect();
    // Each command, with the last task at whose landing it passed.
    let mut owners = HashMap::new();
    for task in (0..tasks.len()).filter(|task| !turn.contains_key(task)).chain(landed.iter().copied()) {
        owners.extend(
            tasks[task].task().check.iter().filter(|_| !tasks[task].task().read_only).map(|command| (command, task)),
        );
    }
    let mut commands: Vec<_> = owners.keys().copied().collect();
    commands.sort_unstable();
    while let Err(failed) = executor.prove(tip, &commands).await? {
        let owner = owners[&failed.command];
        let later = &landed[turn.get(&owner).map_or(0, |turn| turn + 1)..];
        let commits: Vec<_> = later.iter().filter_map(|&task| tasks[task].progress().commit.as_ref()).collect();
        let name = |task: usize| &tasks[task].task().name;
        let culprit = match commits.is_empty() {
            true => None,
            false => Some(first_failing(executor, &failed.command, &commits).await?),
        };
        let Some((place, Some(_))) = culprit else {
            // It has passed on this tree before, or has just passed on one where it failed.
            let Err(failed) = executor.prove(tip, &[&failed.command]).await? else { continue };
            let failure = check_failure(&failed).at(format!("task `{}`", name(owner)));
            return Ok(Err((failed, failure)));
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
            return Ok(Err((failed, failure)));
        }
        executor.warn(NoticeCode::CheckSuperseded, account).await?;
        commands.retain(|command| **command != failed.command);
    }
    Ok(Ok(()))
}
