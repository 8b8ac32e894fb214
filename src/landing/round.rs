//! One round of the landing queue: it judges what may land, and moves nothing.
//!
//! All waiting work is merged, and put to the plan's check and to its tasks' own. If one fails, the units that fail
//! by themselves are sifted out. If the rest still fail, bisection finds the first unit that breaks the check. What
//! lies before that is accepted, and what lies after it waits a round.

use std::collections::HashSet;

use crate::git::{Change, Conflict, Stacked};
use crate::job::Executor;
use crate::model::{Build, CheckResult, Diagnostic, Failure, Id, Oid, Result};
use crate::policy::lifecycle::Proof;

/// Work that lands together or not at all: one task, or a staged group.
#[derive(Clone)]
pub struct Unit {
    /// One of its tasks, which stands for it.
    pub member: usize,
    /// Those of its tasks that changed something.
    pub pieces: Vec<Piece>,
    pub checks: Vec<String>,
    /// On a red tip, whether it mends part of the failure. Absent until it has been tried alone.
    pub mends_part: Option<bool>,
}

#[derive(Clone)]
pub struct Piece {
    pub id: Id,
    pub change: Change,
    pub files: Vec<String>,
    pub check: Option<String>,
    pub has_model: bool,
    /// Another task of its group started from this work.
    pub is_built_on: bool,
}

pub struct Trial {
    pub executor: Executor,
    pub tip: Oid,
    pub units: Vec<Unit>,
    /// How the plan's check fails on the tip, if it does.
    pub red: Option<CheckResult>,
    /// No other work is coming that could mend a red tip.
    pub is_last: bool,
    /// No task has failed, so a repair of these units still could.
    pub may_blame: bool,
    /// Some units have been on the branch before, and may need each other without the plan saying so.
    pub is_rebuilding: bool,
    /// Takes a verdict that need not wait for the round's end.
    pub turn_away: Box<dyn Fn(Rejection) + Send + Sync>,
}

#[derive(Default)]
pub struct Round {
    /// Units that changed nothing.
    pub empty: Vec<usize>,
    /// Units that may land, their commits, and the proof.
    pub accepted: Option<(Vec<usize>, Stacked, Proof)>,
    pub rejected: Vec<Rejection>,
    pub deferred: Vec<usize>,
    /// Units that can't be judged while the tip is red, and whether each mends part of the failure.
    pub held: Vec<(usize, bool)>,
}

pub struct Rejection {
    pub task: usize,
    /// The base on which the task should try again.
    pub onto: Oid,
    pub reason: Reason,
}

pub enum Reason {
    Conflict(Vec<String>),
    Check(CheckResult),
    /// Its group's check fails, with these errors in its own files.
    GroupCheck(CheckResult, String),
    /// The embedding program's hook has returned it, with this reason.
    Hook(String),
    /// Findings are left in its files. `news` is for its worker.
    Findings {
        failure: Failure,
        news: String,
        left: Vec<Diagnostic>,
    },
}

impl From<Conflict> for Rejection {
    fn from(Conflict { task, onto, paths }: Conflict) -> Self {
        Self { task, onto, reason: Reason::Conflict(paths) }
    }
}

type Merged = (Unit, Stacked);

impl Trial {
    pub async fn judge(mut self) -> Result<Round> {
        let mut round = Round::default();
        let (empty, units): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.units).into_iter().partition(|unit| unit.pieces.is_empty());
        round.empty = empty.iter().map(|unit| unit.member).collect();
        let (merged, left_out) = self.merge(units, &mut round).await?;
        round.deferred = left_out.iter().map(|unit| unit.member).collect();
        let units: Vec<_> = merged.iter().map(|(unit, _)| unit).chain(&left_out).cloned().collect();
        match &self.red {
            _ if merged.is_empty() => {}
            Some(red) => self.judge_on_red(red, merged, left_out, &mut round).await?,
            None => self.judge_on_green(merged, &mut round).await?,
        }
        Box::pin(self.ask_hook(&units, &mut round)).await.map(|()| round)
    }

    /// If the hook returns any task of a landing, the rest are checked again without that task.
    async fn ask_hook(&self, units: &[Unit], round: &mut Round) -> Result<()> {
        let job = &self.executor.job;
        let (Some(hook), Some((members, stacked, _))) = (&job.services.hooks.before_landing, &round.accepted) else {
            return Ok(());
        };
        let (mut returned, mut others) = (Vec::new(), Vec::new());
        'units: for unit in units.iter().filter(|unit| members.contains(&unit.member)) {
            for piece in &unit.pieces {
                let (task, change) = (job.store().task(&piece.id).await?, (self.tip.clone(), stacked.top.clone()));
                if let Some(reason) = self.executor.objection_of(hook, (&piece.id, task.progress()), change).await? {
                    returned.push(self.turn_back(&self.tip, piece, &unit.pieces, Reason::Hook(reason)).await?);
                    continue 'units;
                }
            }
            others.push(unit.member);
        }
        if !returned.is_empty() {
            round.accepted = None;
            // Those that were to start from this landing are judged again too.
            let stale = round.rejected.extract_if(.., |rejection| rejection.onto != self.tip);
            round.deferred.extend(others.into_iter().chain(stale.map(|rejection| rejection.task)));
            round.rejected.extend(returned);
        }
        Ok(())
    }

    /// The units that merge, and those that conflict with them.
    async fn merge(&self, units: Vec<Unit>, round: &mut Round) -> Result<(Vec<Merged>, Vec<Unit>)> {
        let (mut merged, mut left_out) = (Vec::new(), Vec::new());
        for (stacked, unit) in self.stack(&self.executor.id, &units).await?.into_iter().zip(units) {
            match stacked {
                Ok(stacked) => merged.push((unit, stacked)),
                // What it conflicts with may yet be turned away.
                Err(_) if !merged.is_empty() => left_out.push(unit),
                Err(conflict) => round.rejected.push(conflict.into()),
            }
        }
        Ok((merged, left_out))
    }

    async fn judge_on_green(&self, mut merged: Vec<Merged>, round: &mut Round) -> Result<()> {
        let mut culprit = None;
        let mut may_sift = !self.is_rebuilding;
        while !merged.is_empty() {
            let failed = match self.prove(&merged).await? {
                Ok(proof) => {
                    round.accepted = Some(accept(&merged, proof));
                    break;
                }
                Err(failed) => failed,
            };
            let is_plans = self.executor.job.request.check.as_ref() == Some(&failed.command);
            if std::mem::take(&mut may_sift) && is_plans {
                let mut units: Vec<_> = merged.iter().map(|(unit, _)| unit.clone()).collect();
                self.require_green_tip(&units, &failed).await?;
                let culprits = if units.len() > 1 { self.sift(&units, &failed).await? } else { Vec::new() };
                if !culprits.is_empty() {
                    units.retain(|unit| !culprits.contains(&unit.member));
                    let left_out;
                    (merged, left_out) = self.merge(units, round).await?;
                    round.deferred.extend(left_out.iter().map(|unit| unit.member));
                    continue;
                }
            }
            // A task's own check says nothing about the work before that task.
            let first =
                merged.iter().position(|(unit, _)| is_plans || unit.checks.contains(&failed.command)).unwrap_or(0);
            let tops: Vec<_> = merged[first..].iter().map(|(_, stacked)| &stacked.top).collect();
            let (place, failure) = first_failing(&self.executor, &failed.command, &tops, Build::Warm).await?;
            let later = merged.drain(first + place + 1..).map(|(unit, _)| unit);
            round.deferred.extend(later.chain(culprit.take().map(|(unit, _)| unit)).map(|unit: Unit| unit.member));
            culprit = failure.and_then(|check| Some((merged.pop()?.0, check)));
        }
        if let Some((unit, check)) = culprit {
            let onto = merged.last().map_or(&self.tip, |(_, stacked)| &stacked.top);
            round.rejected.push(self.blame(onto, unit.pieces, check, |_| true).await?);
        }
        Ok(())
    }

    /// A failure proves nothing here, so work lands only if all of it together, one unit alone, or all but one, mends the tip.
    async fn judge_on_red(
        &self,
        red: &CheckResult,
        merged: Vec<Merged>,
        left_out: Vec<Unit>,
        round: &mut Round,
    ) -> Result<()> {
        let together = match self.prove(&merged).await? {
            Ok(proof) => {
                round.accepted = Some(accept(&merged, proof));
                return Ok(());
            }
            Err(failed) => failed,
        };
        let merged_count = merged.len();
        let mut units: Vec<_> = merged.into_iter().map(|(unit, _)| unit).chain(left_out).collect();
        round.deferred = units.iter().map(|unit| unit.member).collect();
        let mut subsets: Vec<_> =
            (0..units.len()).filter(|&unit| units[unit].mends_part.is_none()).map(|unit| vec![unit]).collect();
        // The work may mend the tip, and one unit break it again.
        if self.is_last && units.len() > 2 && mends_part_of(red, &together) {
            subsets.extend((0..units.len()).map(|out| (0..units.len()).filter(|&unit| unit != out).collect()));
        }
        for subset in subsets {
            let tried: Vec<_> = subset.iter().map(|&unit| units[unit].clone()).collect();
            let stacked = self.stack(&self.executor.id, &tried).await?;
            let tried: Vec<_> =
                tried.into_iter().zip(stacked).filter_map(|(unit, stacked)| Some((unit, stacked.ok()?))).collect();
            let proven = if units.len() == 1 { Err(together.clone()) } else { self.prove(&tried).await? };
            match (proven, &subset[..]) {
                (Ok(proof), _) => {
                    round.deferred.retain(|member| tried.iter().all(|(unit, _)| unit.member != *member));
                    round.accepted = Some(accept(&tried, proof));
                    return Ok(());
                }
                (Err(failed), &[unit]) => units[unit].mends_part = Some(mends_part_of(red, &failed)),
                (Err(_), _) => {}
            }
        }
        round.deferred.clear();
        round.held = units.iter().map(|unit| (unit.member, unit.mends_part == Some(true))).collect();
        units.truncate(merged_count);
        let suspects = units.iter().filter(|unit| unit.mends_part == Some(true)).flat_map(|unit| &unit.pieces);
        let suspects: Vec<_> = suspects.filter(|piece| piece.has_model).map(|piece| piece.change.task).collect();
        if self.is_last && self.may_blame && !suspects.is_empty() {
            let pieces = units.into_iter().flat_map(|unit| unit.pieces).collect();
            round.rejected.push(self.blame(&self.tip, pieces, together, |task| suspects.contains(&task)).await?);
        }
        Ok(())
    }

    pub(super) async fn stack(&self, owner: &Id, units: &[Unit]) -> Result<Vec<Result<Stacked, Conflict>>> {
        let changes = units.iter().map(|unit| changes(&unit.pieces)).collect();
        self.executor.job.git.stack(owner, self.tip.clone(), changes).await
    }

    async fn prove(&self, merged: &[Merged]) -> Result<Result<Proof, CheckResult>> {
        let own = merged.iter().flat_map(|(unit, _)| &unit.checks);
        let commands: Vec<_> = self.executor.job.request.check.iter().chain(own).collect();
        self.executor.prove(merged.last().map_or(&self.tip, |(_, stacked)| &stacked.top), &commands, Build::Warm).await
    }

    /// Picks the task that must mend failed work: one with a model, at best a last one that the failure points to.
    pub(super) async fn blame(
        &self,
        onto: &Oid,
        pieces: Vec<Piece>,
        check: CheckResult,
        is_suspect: impl Fn(usize) -> bool,
    ) -> Result<Rejection> {
        let digest = check.digest.as_deref().unwrap_or_default();
        let rank = |piece: &Piece| {
            let is_its_check = piece.check.as_ref() == Some(&check.command);
            let is_named = piece.files.iter().any(|file| digest.contains(file));
            (is_suspect(piece.change.task), piece.has_model, !piece.is_built_on, is_its_check, is_named)
        };
        let chosen = &pieces[(0..pieces.len()).max_by_key(|&place| rank(&pieces[place])).unwrap_or(0)];
        self.turn_back(onto, chosen, &pieces, Reason::Check(check)).await
    }

    /// The task is to try again on `onto`, with the rest of its unit's work on top.
    async fn turn_back(&self, onto: &Oid, chosen: &Piece, unit: &[Piece], reason: Reason) -> Result<Rejection> {
        let rest = unit.iter().filter(|piece| piece.id != chosen.id).map(|piece| piece.change.clone()).collect();
        let others = self.executor.job.git.stack(&chosen.id, onto.clone(), vec![rest]).await?.remove(0);
        let onto = others.map_or_else(|conflict| conflict.onto, |stacked| stacked.top);
        Ok(Rejection { task: chosen.change.task, onto, reason })
    }
}

/// The first of `commits` on which `command` fails, as it has on the last. Nobody is blamed on the word of one run,
/// so the failure comes with it only if it repeats, and on a clean build.
pub(super) async fn first_failing(
    executor: &Executor,
    command: &String,
    commits: &[&Oid],
    build: Build,
) -> Result<(usize, Option<CheckResult>)> {
    let (mut first, mut last) = (0, commits.len() - 1);
    while first < last {
        let middle = first.midpoint(last);
        match executor.prove(commits[middle], &[command], build).await? {
            Ok(_) => first = middle + 1,
            Err(_) => last = middle,
        }
    }
    Ok((last, executor.prove(commits[last], &[command], Build::Clean).await?.err()))
}

/// Whether some of what `red` complains of is gone. Counts, times and addresses differ from run to run, and don't count.
fn mends_part_of(red: &CheckResult, failed: &CheckResult) -> bool {
    fn lines(check: &CheckResult) -> Vec<HashSet<&str>> {
        let is_steady = |word: &&str| word.len() > 1 && !word.contains(char::is_numeric);
        let lines = check.digest.as_deref().unwrap_or_default().lines();
        lines.map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(is_steady).collect()).collect()
    }
    let now = lines(failed);
    red.command != failed.command
        || lines(red).iter().any(|complaint| !now.iter().any(|line| complaint.is_subset(line)))
}

pub(super) fn changes(pieces: &[Piece]) -> Vec<Change> {
    pieces.iter().map(|piece| piece.change.clone()).collect()
}

fn accept(merged: &[Merged], proof: Proof) -> (Vec<usize>, Stacked, Proof) {
    let commits = merged.iter().flat_map(|(_, stacked)| stacked.commits.clone()).collect();
    (merged.iter().map(|(unit, _)| unit.member).collect(), Stacked { top: proof.commit().clone(), commits }, proof)
}
