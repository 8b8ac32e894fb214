//! What the user should know about finished work, though its check can't see it.

use std::collections::HashSet;
use std::path::{Component, Path};

use super::worker::Worker;
use crate::model::{NoticeCode, Oid, Result};
use crate::policy::twins;
use crate::protocols::text::some_of;
use crate::toolchain::{is_manifest, name_of};

impl Worker {
    /// Refuses work that a required filter would have changed, and warns of any other filter.
    pub(super) async fn require_filters(&self, commit: &Oid) -> Result<()> {
        for filtered in self.job().git.repo.skipped_filters(commit, &self.record.progress.files_changed).await? {
            if filtered.is_required {
                return Err(filtered.refusal());
            }
            let message = format!("{}; sandbox.git_filters would let it run", filtered.account());
            self.executor.warn(NoticeCode::FilterSkipped, message).await?;
        }
        Ok(())
    }

    pub(super) async fn warn_about(&self, commit: &Oid) -> Result<()> {
        let links = self.job().git.repo.new_links(&self.base(), commit).await?;
        for (path, target) in links.iter().filter(|(path, target)| leaves_repository(path, target)) {
            let message = format!("the link {path} leads to {target}, which another checkout may not have");
            self.executor.warn(NoticeCode::LinkLeavesRepository, message).await?;
        }
        self.warn_of_manifests(commit).await
    }

    /// Describes the new paths that are nearly existing ones. The edit tools make none, but a command can.
    pub(super) async fn twin_paths(&self, commit: &Oid) -> Result<Option<String>> {
        let repo = &self.job().git.repo;
        let differences = repo.differences(&self.base(), commit).await?;
        let new: HashSet<_> = differences.iter().filter(|one| one.is_addition()).map(|one| one.path.as_str()).collect();
        if new.is_empty() {
            return Ok(None);
        }
        let entries = repo.entries(commit).await?;
        let old = entries.iter().map(|entry| entry.path.as_str()).filter(|path| !new.contains(path));
        let twins = twins::among(new.iter().copied(), old).into_iter();
        let pairs: Vec<_> = twins.map(|(new, old)| format!("`{new}` beside `{old}`")).collect();
        Ok((!pairs.is_empty()).then(|| some_of(&pairs)))
    }

    async fn warn_of_manifests(&self, commit: &Oid) -> Result<()> {
        // Cargo, Go and Maven read their manifests at every build, so their checks do see the change.
        let is_installed_from = |path: &&String| {
            let name = name_of(path);
            is_manifest(path) && !["Cargo", "go.", "pom", "build.", "."].iter().any(|own| name.starts_with(own))
        };
        let manifests: Vec<_> = self.record.progress.files_changed.iter().filter(is_installed_from).collect();
        if manifests.is_empty() || self.job().config().project.setup.is_some() {
            return Ok(());
        }
        if self.executor.layer_for(commit).await?.is_none_or(|layer| layer.dependencies().next().is_none()) {
            return Ok(());
        }
        let message = format!(
            "{} changed, and checks still use the packages that you installed; project.setup would install them anew",
            some_of(&manifests)
        );
        self.executor.warn(NoticeCode::DependenciesUnchanged, message).await
    }
}

fn leaves_repository(link: &str, target: &str) -> bool {
    let depth = link.matches('/').count();
    let step = |depth: usize, step| match step {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    Path::new(target).components().try_fold(depth, step).is_none()
}
