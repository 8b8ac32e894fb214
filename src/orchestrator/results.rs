//! How work stands, what it changed, and taking that into the user's files.

use std::path::Path;
use std::sync::Arc;

use super::handle::Orchestrator;
use crate::git::{Repo, task_ref};
use crate::job::saved_work;
use crate::landing::{apply_plan, apply_task, forget_discarded, require_unmoved};
use crate::model::{Code, Failure, FileStat, Listing, NoticeCode, Oid, Origin, Result, Status, Work};

impl Orchestrator {
    /// Where and when a task or plan was done.
    pub async fn origin(&self, id: &str) -> Result<Origin> {
        let id = self.resolve(id).await?;
        self.job(&id).await?;
        self.store().origin(&id).await
    }

    /// How a task or plan stands.
    pub async fn work(&self, id: &str) -> Result<Work> {
        let mut work = self.store().work(&self.resolve(id).await?).await?;
        if is_applied(&work) {
            let root = self.job(work.id()).await?.repo;
            self.look_at_files(&root, std::slice::from_mut(&mut work)).await;
        }
        Ok(work)
    }

    /// The work of the repository that holds `dir`, or without one all work.
    pub async fn list(&self, dir: Option<&Path>) -> Result<Listing> {
        let mut works = Vec::new();
        let mut listing = Listing::default();
        for id in self.store().jobs(self.checkout(dir).await?).await? {
            listing.origins.extend(self.store().origins_in(&id).await?);
            works.push(self.store().work(&id).await?);
        }
        if let Some(dir) = dir.filter(|_| works.iter().any(is_applied)) {
            self.look_at_files(dir, &mut works).await;
        }
        for work in works {
            listing.tasks.extend_from_slice(work.tasks());
            listing.plans.extend(work.into_plan());
        }
        Ok(listing)
    }

    /// If the files can't be read, the journal's word stands.
    async fn look_at_files(&self, dir: &Path, works: &mut [Work]) {
        let _ = Box::pin(async { forget_discarded(&self.git(dir).await?.repo, works).await }).await;
    }

    /// What the work has changed so far, as a git diff.
    pub async fn diff(&self, id: &str) -> Result<Vec<u8>> {
        let Some((repo, base, commit)) = self.change_of(id).await? else { return Ok(Vec::new()) };
        repo.diff(&base, &commit).await
    }

    /// How much of each file the work has changed so far.
    pub async fn diff_stat(&self, id: &str) -> Result<Vec<FileStat>> {
        let Some((repo, base, commit)) = self.change_of(id).await? else { return Ok(Vec::new()) };
        repo.diff_stat(&base, &commit).await
    }

    /// The commits before and after the work so far, and their repository.
    pub(crate) async fn change_of(&self, id: &str) -> Result<Option<(Arc<Repo>, Oid, Oid)>> {
        let work = self.store().work(&self.resolve(id).await?).await?;
        let job = self.job(work.id()).await?;
        let git = self.git_of(&job).await?;
        let mut change = work.change().map(|(base, commit)| (base.clone(), commit.clone()));
        if !work.id().is_plan() {
            let task = self.store().task(work.id()).await?;
            let latest = match task.may_have_more_work() {
                false => None,
                true if task.is_open() && self.store().is_held(&job.id) => {
                    git.repo.find_commit(&task_ref(task.id())).await?
                }
                true => saved_work(&git, task.id(), task.progress()).await?.map(|saved| saved.commit),
            };
            change = task.progress().base.clone().zip(latest).or(change);
        }
        Ok(change.map(|(base, commit)| (git.repo, base, commit)))
    }

    /// Merges the work's own changes, and the work that they build on, into the user's files: uncommitted, and all or
    /// nothing. The merge is not checked again. Only completed work is taken, unless `force`. Returns the paths that changed.
    pub async fn land(&self, id: &str, force: bool) -> Result<Vec<String>> {
        let (store, id) = (self.store(), self.resolve(id).await?);
        let (status, job) = (store.work(&id).await?.status(), self.job(&id).await?);
        let refusal = Failure::new(Code::NotCompleted, format!("{id} has not completed: its status is {status}"));
        if store.is_open(&id).await? && store.is_alive(&job.id) {
            return Err(refusal.hint("Wait until it has ended."));
        }
        // Work that only failed to be applied is whole, and checked.
        let is_whole =
            if id.is_plan() { store.plan(&id).await?.is_whole() } else { store.task(&id).await?.has_landed() };
        if !(status == Status::Completed || is_whole || force) {
            return Err(refusal.hint("Look at it with `brant diff`; --force takes it all the same."));
        }
        if !id.is_plan() && job.id.is_plan() && !force && !store.plan(&job.id).await?.is_whole() {
            let task = store.task(&id).await?;
            if let Some(broken) = task.notices().iter().find(|notice| notice.code == NoticeCode::CheckBroken) {
                return Err(Failure::new(Code::NotCompleted, &broken.message)
                    .hint("Mend its plan first; --force takes it all the same."));
            }
        }
        let git = self.git_of(&job).await?;
        if job.id.is_plan() && !force {
            require_unmoved(&git.repo, &job.id, &store.plan(&job.id).await?).await?;
        }
        match id.is_plan() {
            true => Box::pin(apply_plan(store, &git, &id)).await,
            false => Box::pin(apply_task(store, &git, store.task(&id).await?)).await,
        }
    }
}

fn is_applied(work: &Work) -> bool {
    work.tasks().iter().any(|task| task.applied)
}
