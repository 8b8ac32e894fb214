//! One round of the landing queue: it judges what may land, and moves nothing.
//!
//! All waiting work is merged and checked together. If that fails, bisection finds the first unit
//! that breaks the check. What lies before it is accepted, and what lies after it waits a round.

use super::stack::{Change, Stacked, stack};
use crate::actors::check::Runner;
use crate::model::{CheckResult, Code, Oid, Result};

/// Work that lands together or not at all: one task, or a staged group.
pub struct Unit {
    /// One of its tasks, which stands for it.
    pub member: usize,
    /// Those of its tasks that changed something.
    pub changes: Vec<Change>,
}

pub struct Round {
    pub accepted: Vec<usize>,
    /// The accepted work on top of the tip, and the check that passed on it.
    pub stacked: Stacked,
    pub check: Option<CheckResult>,
    pub rejected: Vec<Rejection>,
    pub deferred: Vec<usize>,
    pub warnings: Vec<String>,
}

pub struct Rejection {
    pub change: Change,
    /// The base on which the task should try again.
    pub onto: Oid,
    pub reason: Reason,
}

pub enum Reason {
    Conflict(Vec<String>),
    Check(CheckResult),
}

pub async fn judge(runner: Runner, tip: Oid, units: Vec<Unit>) -> Result<Round> {
    let stacked = Stacked { top: tip.clone(), commits: Vec::new() };
    let mut round = Round {
        accepted: Vec::new(),
        stacked,
        check: None,
        rejected: Vec::new(),
        deferred: Vec::new(),
        warnings: Vec::new(),
    };
    let mut merged: Vec<(Unit, Stacked)> = Vec::new();
    for unit in units {
        let top = merged.last().map_or(&tip, |(_, stacked)| &stacked.top);
        match stack(&runner.job.git, top.clone(), unit.changes.clone()).await? {
            Ok(_) if unit.changes.is_empty() => round.accepted.push(unit.member),
            Ok(stacked) => merged.push((unit, stacked)),
            // What it conflicts with may yet be turned away.
            Err(_) if !merged.is_empty() => round.deferred.push(unit.member),
            Err(conflict) => round.rejected.push(Rejection {
                change: conflict.change,
                onto: conflict.onto,
                reason: Reason::Conflict(conflict.paths),
            }),
        }
    }
    let (good, failed) = match &runner.job.request.check {
        Some(command) if !merged.is_empty() => bisect(&runner, command, &merged, &mut round).await?,
        _ => (merged.len(), None),
    };
    let mut merged = merged.into_iter();
    for (unit, stacked) in merged.by_ref().take(good) {
        round.accepted.push(unit.member);
        round.stacked.top = stacked.top;
        round.stacked.commits.extend(stacked.commits);
    }
    if let Some(check) = failed
        && let Some((unit, _)) = merged.next()
    {
        round.rejected.push(blame(&runner, &round.stacked.top, unit, check).await?);
    }
    round.deferred.extend(merged.map(|(unit, _)| unit.member));
    Ok(round)
}

/// How many units pass together, and the check that fails with the next one.
async fn bisect(
    runner: &Runner,
    command: &str,
    merged: &[(Unit, Stacked)],
    round: &mut Round,
) -> Result<(usize, Option<CheckResult>)> {
    let check = async |units: usize| {
        let (unit, stacked) = &merged[units - 1];
        let tree = runner.job.git.repo.tree_of(&stacked.top).await?;
        let known = unit
            .changes
            .iter()
            .filter_map(|change| change.check.as_ref())
            .find(|own| own.passed && own.command == command && own.tree == tree);
        match known {
            Some(own) => Ok(own.clone()),
            None => match runner.check(command, &stacked.top).await {
                // Manifests that work alone can fail together.
                Err(failure) if failure.code == Code::SetupFailed => Ok(CheckResult {
                    command: command.to_owned(),
                    passed: false,
                    tree,
                    digest: Some(failure.message),
                    log: runner.logs(),
                }),
                check => check,
            },
        }
    };
    let (mut good, mut bad, mut next) = (0, merged.len() + 1, merged.len());
    while bad - good > 1 {
        let result = check(next).await?;
        if result.passed {
            (good, round.check) = (next, Some(result));
        } else {
            bad = next;
        }
        next = good.midpoint(bad);
    }
    if good == merged.len() {
        return Ok((good, None));
    }
    // Nobody is blamed on the word of one run.
    let again = check(bad).await?;
    if !again.passed {
        return Ok((good, Some(again)));
    }
    round.warnings.push(format!("the check `{command}` is flaky: it failed and then passed on the same tree"));
    round.check = Some(again);
    Ok((bad, None))
}

/// Picks the task that must mend a failed unit. In a group it is one with a model, at best a last one whose files the failure names.
async fn blame(runner: &Runner, tip: &Oid, mut unit: Unit, check: CheckResult) -> Result<Rejection> {
    let digest = check.digest.as_deref().unwrap_or_default();
    let rank = |change: &Change| {
        (change.has_model, !change.is_built_on, change.files.iter().any(|file| digest.contains(file)))
    };
    let chosen = unit.changes.iter().enumerate().max_by_key(|(_, change)| rank(change)).map_or(0, |(place, _)| place);
    let change = unit.changes.remove(chosen);
    let onto = stack(&runner.job.git, tip.clone(), unit.changes)
        .await?
        .map_or_else(|conflict| conflict.onto, |stacked| stacked.top);
    Ok(Rejection { change, onto, reason: Reason::Check(check) })
}
