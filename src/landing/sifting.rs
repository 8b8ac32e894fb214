//! Finds the units that fail the plan's check by themselves, with as many checks side by side as there is room for.
//!
//! Units whose files a failure names are tried alone. The rest are split into parts, and each part that fails is
//! sifted in turn. Work that fails only together with other work passes here, and is left to bisection.

use futures_util::future::{try_join, try_join_all};

use super::round::{Trial, Unit};
use crate::job::check_failure;
use crate::model::{Build, CheckResult, Code, Diagnostic, Failure, Oid, Result};

/// More parts find one culprit sooner, at the price of more checks.
const PARTS: usize = 4;

impl Trial {
    /// Turns each culprit away as soon as it is found, and gives their members. `units` have failed together.
    pub(super) async fn sift(&self, units: &[Unit], failed: &CheckResult) -> Result<Vec<usize>> {
        // The first failure may have named every culprit, and then the rest's one check is the proof for landing.
        self.sift_into(units, failed, 1).await
    }

    async fn sift_into(&self, units: &[Unit], failed: &CheckResult, parts_of_rest: usize) -> Result<Vec<usize>> {
        if let [unit] = units {
            return self.confirm(unit, &failed.command).await.map(Vec::from_iter);
        }
        let findings = self.executor.findings_of(failed).await?;
        let (suspects, rest): (Vec<_>, Vec<_>) = units.iter().cloned().partition(|unit| is_named(unit, &findings));
        let parts = if suspects.is_empty() { PARTS } else { parts_of_rest };
        let (among_suspects, among_rest) = try_join(
            try_join_all(suspects.iter().map(|unit| self.try_suspect(unit, &failed.command))),
            try_join_all(rest.chunks(rest.len().div_ceil(parts).max(1)).map(|it| self.try_part(it, &failed.command))),
        )
        .await?;
        Ok(among_suspects.into_iter().flatten().chain(among_rest.into_iter().flatten()).collect())
    }

    async fn try_part(&self, part: &[Unit], command: &String) -> Result<Vec<usize>> {
        let Some(top) = self.top_of(part).await? else { return Ok(Vec::new()) };
        match self.executor.prove(&top, &[command], Build::Warm).await? {
            Ok(_) => Ok(Vec::new()),
            Err(failed) => Box::pin(self.sift_into(part, &failed, PARTS)).await,
        }
    }

    /// A failure has named the unit's files. A second that does so, for the unit alone, is enough to blame it.
    async fn try_suspect(&self, unit: &Unit, command: &String) -> Result<Option<usize>> {
        let Some(failed) = self.failure_alone(unit, command).await? else { return Ok(None) };
        match is_named(unit, &self.executor.findings_of(&failed).await?) {
            true => self.condemn(unit, failed).await.map(Some),
            false => self.confirm(unit, command).await,
        }
    }

    /// The unit has failed once alone.
    async fn confirm(&self, unit: &Unit, command: &String) -> Result<Option<usize>> {
        let Some(failed) = self.failure_alone(unit, command).await? else { return Ok(None) };
        self.condemn(unit, failed).await.map(Some)
    }

    async fn failure_alone(&self, unit: &Unit, command: &String) -> Result<Option<CheckResult>> {
        let Some(top) = self.top_of(std::slice::from_ref(unit)).await? else { return Ok(None) };
        Ok(self.executor.prove(&top, &[command], Build::Clean).await?.err())
    }

    async fn condemn(&self, unit: &Unit, failed: CheckResult) -> Result<usize> {
        (self.turn_away)(self.blame(&self.tip, unit.pieces.clone(), failed, |_| true).await?);
        Ok(unit.member)
    }

    /// A failure that names none of the work may have a cause outside it, such as a database that has gone down.
    /// Then every task would be blamed, and no worker could help.
    pub(super) async fn require_green_tip(&self, units: &[Unit], failed: &CheckResult) -> Result<()> {
        let findings = self.executor.findings_of(failed).await?;
        let check_tip = || self.executor.check(&failed.command, &self.tip, Build::Warm);
        if units.iter().any(|unit| is_named(unit, &findings)) || check_tip().await?.passed {
            return Ok(());
        }
        let again = self.executor.check(&failed.command, &self.tip, Build::Clean).await?;
        let message = check_failure(&again).at("on files that had passed it").message;
        let fix = "Mend what it needs, and `brant resume`. The work is kept.";
        let failure =
            Failure::new(Code::BaseCheckFailed, message).hint(format!("The log is {}. {fix}", again.log.display()));
        if again.passed { Ok(()) } else { Err(failure) }
    }

    /// The tip with these units on top, unless they merge only with the others.
    async fn top_of(&self, units: &[Unit]) -> Result<Option<Oid>> {
        // Parts are tried side by side, so each is kept from git's collector by a task of its own.
        let stacked = self.stack(&units[0].pieces[0].id, units).await?;
        let stacked: Result<Vec<_>, _> = stacked.into_iter().collect();
        Ok(stacked.ok().and_then(|mut stacked| stacked.pop()).map(|stacked| stacked.top))
    }
}

fn is_named(unit: &Unit, findings: &[Diagnostic]) -> bool {
    unit.pieces.iter().any(|piece| findings.iter().any(|finding| piece.files.contains(&finding.path)))
}
