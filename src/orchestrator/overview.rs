//! Work as its reviewer sees it: beside the repository as that is now.

use super::handle::Orchestrator;
use crate::git::Repo;
use crate::landing::{Upstream, require_unmoved};
use crate::model::{BranchState, Need, NeedKind, Overview, Result, Work};
use crate::policy::lifecycle::TaskState;
use crate::policy::needs::{needs, sweeps};
use crate::protocols::text::{count, shell_quote, some_of};
use crate::store::JobRecord;

impl Orchestrator {
    /// What needs the user before the work can be taken, each with a command for it.
    pub async fn overview(&self, id: &str) -> Result<Overview> {
        let work = self.store().work(&self.resolve(id).await?).await?;
        let (id, store) = (work.id(), self.store());
        let job = self.job(id).await?;
        let states = if id.is_plan() { store.tasks_of(id).await? } else { vec![store.task(id).await?] };
        // The record can be read without its repository.
        let look = async { self.look_at_branch(&self.git_of(&job).await?.repo, &job, &work, &states).await };
        let seen = Box::pin(look).await;
        let (branch_state, about_branch) = seen.unwrap_or((BranchState::Absent, None));
        let mut needs = needs(&work, &states);
        if let Some(need) = about_branch {
            needs.insert(if need.kind == NeedKind::Branch { 0 } else { needs.len() }, need);
        }
        let origin = store.origin(id).await?;
        Ok(Overview { plan_name: job.request.name, origin, branch_state, needs, sweeps: sweeps(&states) })
    }

    /// Markdown for a reviewer or a pull request: the commits, the checks, the warnings, and what was not done.
    pub async fn report(&self, id: &str) -> Result<String> {
        let work = self.store().work(&self.resolve(id).await?).await?;
        let git = self.git_of(&self.job(work.id()).await?).await?;
        if work.id().is_plan() {
            require_unmoved(&git.repo, work.id(), &self.store().plan(work.id()).await?).await?;
        }
        git.repo.report(&work).await
    }

    async fn look_at_branch(
        &self,
        repo: &Repo,
        job: &JobRecord,
        work: &Work,
        states: &[TaskState],
    ) -> Result<(BranchState, Option<Need>)> {
        let id = &job.id;
        let (branch, tip, is_outdated) = if id.is_plan() {
            let plan = self.store().plan(id).await?;
            (plan.branch().cloned(), Some(plan.branch_tip().clone()), plan.is_rebuilding())
        } else {
            let task = self.store().task(id).await?.outcome();
            (task.branch, task.commit, false)
        };
        let Some((branch, tip)) = branch.zip(tip) else { return Ok((BranchState::Absent, None)) };
        let is_correctable = id.is_plan() && job.request.evolve.is_none();
        let is_at_rest = !self.store().is_alive(id) || !self.store().is_open(id).await?;
        let need = |kind, text: String, command: String| {
            let is_due = is_at_rest && work.id() == id;
            is_due.then(|| Need { kind, text, tasks: Vec::new(), command: Some(command) })
        };
        let upstream = Upstream::of(repo, &job.request, &branch).await?;
        let is_merged = match &upstream {
            Some(upstream) => tip != job.request.base && repo.is_ancestor(&tip, &upstream.tip).await?,
            None => false,
        };
        Ok(match repo.branch_tip(&branch).await? {
            Some(found) if found != tip && is_at_rest => {
                let text = format!("you have changed `{branch}`, and brant has not built on that");
                (
                    BranchState::Changed,
                    need(NeedKind::Branch, text, format!("brant resume {id}")).filter(|_| is_correctable),
                )
            }
            _ if is_outdated => {
                let text = format!("`{branch}` is still as it was before the correction");
                (BranchState::Outdated, need(NeedKind::Branch, text, format!("brant resume {id}")))
            }
            _ if is_at_rest && states.iter().any(TaskState::was_cut_off_in_a_rebuild) => {
                let text = format!("`{branch}` is half rebuilt, and lacks work that it had before the correction");
                (BranchState::Outdated, need(NeedKind::Branch, text, format!("brant resume {id}")))
            }
            _ if is_merged => (BranchState::Merged, None),
            None => {
                let command = format!("git branch {} {}", shell_quote(&branch), tip.short());
                (BranchState::Deleted, need(NeedKind::Branch, format!("`{branch}` has been deleted"), command))
            }
            Some(_) => {
                let upstream = upstream.filter(|_| is_correctable && is_at_rest);
                let Some(upstream) = upstream else { return Ok((BranchState::Intact, None)) };
                let news = repo.count_commits(&upstream.tip, &tip).await?;
                if news == 0 {
                    return Ok((BranchState::Intact, None));
                }
                let conflicts = repo.merge(&job.request.base, &upstream.tip, &tip).await?.conflicts;
                let verdict = match &conflicts[..] {
                    [] => "the work has not been checked with that".to_owned(),
                    paths => format!("the work conflicts with that in {}", some_of(paths)),
                };
                let text =
                    format!("{} has moved on by {}, and {verdict}", upstream.short_name(), count(news, "commit"));
                (BranchState::Intact, need(NeedKind::Upstream, text, format!("brant rebase {id}")))
            }
        })
    }
}
