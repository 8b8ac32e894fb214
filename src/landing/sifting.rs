//! Finds the units that fail the plan's check by themselves, with as many checks side by side as there is room for.
//!
//! Units whose files a failure names are tried alone. The rest are split into parts, and each part that fails is
//! sifted in turn. Work that fails only together with other work passes here, and is left to bisection.

use futures_util::future::{try_join, try_join_all};

use super::round::{Trial, Unit};
use crate::model::{Build, CheckResult, Oid, Result};

/// More parts find one culprit sooner, at the price of more checks.
const PARTS: usize = 4;

impl Trial {
    /// Turns each culprit away as soon as it is found, and gives their members. `units` have failed together.
    pub(super) async fn sift(&self, units: &[Unit], failed: &CheckResult) -> Result<Vec<usize>> {
        // The first failure may have named every culprit, and then the rest's one check is the proof for landing.
        self.sift_into(units, failed, 1).await
    }

    async fn sift_into(&self, units: &[Unit], failed: &CheckResult, parts_of_rest: usize) -> Result<Vec<usize>> {
        let findings = self.executor.findings_of(failed).await?;
        let is_named = |file: &String| findings.iter().any(|finding| finding.path == *file);
        let is_suspect = |unit: &Unit| units.len() == 1 || unit.pieces.iter().flat_map(|it| &it.files).any(is_named);
        let (suspects, rest): (Vec<_>, Vec<_>) = units.iter().cloned().partition(is_suspect);
        let parts = if suspects.is_empty() { PARTS } else { parts_of_rest };
        let (among_suspects, among_rest) = try_join(
            try_join_all(suspects.into_iter().map(|unit| self.try_suspect(unit, &failed.command))),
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

    /// A failure has pointed at the unit already. It is blamed only if it fails again, alone and on a clean build.
    async fn try_suspect(&self, unit: Unit, command: &String) -> Result<Option<usize>> {
        let Some(top) = self.top_of(std::slice::from_ref(&unit)).await? else { return Ok(None) };
        let Err(failed) = self.executor.prove(&top, &[command], Build::Clean).await? else { return Ok(None) };
        (self.turn_away)(self.blame(&self.tip, unit.pieces, failed, |_| true).await?);
        Ok(Some(unit.member))
    }

    /// The tip with these units on top, unless they merge only with the others.
    async fn top_of(&self, units: &[Unit]) -> Result<Option<Oid>> {
        // Parts are tried side by side, so each is kept from git's collector by a task of its own.
        let stacked = self.stack(&units[0].pieces[0].id, units).await?;
        let stacked: Result<Vec<_>, _> = stacked.into_iter().collect();
        Ok(stacked.ok().and_then(|mut stacked| stacked.pop()).map(|stacked| stacked.top))
    }
}
