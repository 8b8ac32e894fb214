//! The last moves of a plan's branch, which add no work: after a correction that left nothing to land, and to squash items.

use std::collections::HashMap;

use super::ledger::Ledger;
use super::upstream::upstream_tips;
use crate::git::{Change, Wording, tip_ref};
use crate::job::check_failure;
use crate::model::{Build, Id, Notice, NoticeCode, Oid, Result};
use crate::policy::commits::{is_squashed, squashed_message};
use crate::policy::graph::Graph;
use crate::policy::lifecycle::{Landing, Seat, TaskState};
use crate::policy::rework::{Commit, Layout};

/// A commit of the branch, or several that become one.
type Batch = Vec<usize>;

struct Squashed {
    /// The last commit that stays.
    foundation: Oid,
    top: Oid,
    seats: Vec<(Id, Seat)>,
}

impl Ledger {
    pub async fn tidy_branch(&mut self, graph: &Graph) -> Result<()> {
        let Some(branch) = self.plan.branch().cloned() else { return Ok(()) };
        let squashed = Box::pin(self.squash(&branch, graph)).await?;
        if squashed.is_none() && !self.plan.is_rebuilding() {
            return Ok(());
        }
        let Ok(proof) = self.check_tip(Build::Warm).await? else { return Ok(()) };
        let (job, earlier) = (self.executor.job.clone(), self.tip().clone());
        let Squashed { foundation, top, mut seats } = squashed.unwrap_or_else(|| Squashed {
            foundation: earlier.clone(),
            top: earlier.clone(),
            seats: Vec::new(),
        });
        let signed = job.sign(&foundation, &top).await?;
        for (_, seat) in &mut seats {
            seat.commit = signed.version_of(&seat.commit);
            seat.parent = seat.parent.as_ref().map(|parent| signed.version_of(parent));
        }
        let tip = signed.version_of(&top);
        job.git.keep([&earlier, &tip].map(|tip| (tip_ref(&job.id, tip), tip.clone()))).await?;
        let proof =
            proof.for_commit(tip.clone(), &job.git.repo.tree_of(&tip).await?).map_err(|it| check_failure(&it))?;
        let check = proof.result_of(job.request.check.as_ref()).cloned();
        let landing = Landing { branch, tip, check, tasks: Vec::new(), unchanged: Vec::new(), seats };
        self.move_branch(landing, &[], proof).await.map(drop)
    }

    /// The same tree, with one commit for each family that asks for that. The user's commits and merged ones stay.
    async fn squash(&self, branch: &str, graph: &Graph) -> Result<Option<Squashed>> {
        if !self.entries.iter().any(|entry| entry.task.squash) {
            return Ok(None);
        }
        let (job, repo) = (self.job(), &self.job().git.repo);
        let merged = upstream_tips(repo, &job.request, branch).await?;
        let commits = repo.history(self.tip(), &Vec::from_iter(merged.iter().chain([self.plan.base()]))).await?;
        let tasks = job.store().tasks_of(&job.id).await?;
        let owners = Layout::new(&tasks, graph, &commits).owners;
        // A rebuild has just made these copies of the user's commits, so nobody knows them by their ids yet.
        let copies: Vec<_> = tasks.iter().filter(|it| it.task().is_by_hand()).filter_map(TaskState::holder).collect();
        let users: Vec<_> = (0..commits.len()).filter(|&number| owners[number].is_empty()).collect();
        let first = users.iter().rfind(|&&number| !copies.contains(&&commits[number].id)).map_or(0, |last| last + 1);
        // No item is moved past a commit of the user's.
        let family_of = |number: usize| {
            let task = owners[number].first().map(|&owner| tasks[owner].task()).filter(|it| it.squash)?;
            Some((task.family(), users.partition_point(|&user| user < number)))
        };
        let mut families: HashMap<_, Batch> = HashMap::new();
        (first..commits.len()).for_each(|number| families.entry(family_of(number)).or_default().push(number));
        families.retain(|family, batch| family.is_some() && batch.len() > 1);
        let Some(start) = families.values().map(|batch| batch[0]).min() else { return Ok(None) };
        // Other tasks' commits between the items may build on the early items, or the late ones on them.
        for pick in [<[usize]>::last, <[usize]>::first] {
            let batch_at = |number: usize| match families.get(&family_of(number)) {
                Some(batch) => (pick(batch) == Some(&number)).then(|| batch.clone()),
                None => Some(vec![number]),
            };
            let batches: Vec<_> = (start..commits.len()).filter_map(batch_at).collect();
            let history = History { branch, commits: &commits, owners: &owners, tasks: &tasks };
            if let Some(squashed) = self.rewrite(&history, &commits[start].parent, &batches).await? {
                return Ok(Some(squashed));
            }
        }
        let message = "items were not squashed, since other tasks changed the same lines between them";
        job.warn(Notice::new(NoticeCode::NotSquashed, message)).await.map(|()| None)
    }

    /// Nothing if the commits don't make the same tree in this order.
    async fn rewrite(&self, history: &History<'_>, foundation: &Oid, batches: &[Batch]) -> Result<Option<Squashed>> {
        let repo = &self.job().git.repo;
        let mut squashed = Squashed { foundation: foundation.clone(), top: foundation.clone(), seats: Vec::new() };
        for batch in batches {
            let change = |run: &[usize]| Change {
                task: 0,
                base: history.commits[run[0]].parent.clone(),
                commit: history.commits[run[run.len() - 1]].id.clone(),
                message: Wording::Kept,
            };
            let changes: Vec<_> = batch.chunk_by(|one, next| one + 1 == *next).map(change).collect();
            let Ok(stacked) = repo.stack(squashed.top.clone(), &changes).await? else { return Ok(None) };
            let owners = || {
                batch
                    .iter()
                    .flat_map(|&number| history.owners[number].iter().map(move |&it| (number, &history.tasks[it])))
            };
            let mut commit = stacked.top;
            if batch.len() > 1 {
                let items: Vec<_> =
                    owners().map(|(number, task)| (task.task(), history.commits[number].message.clone())).collect();
                let users = owners().find_map(|(_, task)| task.progress().wording.clone().filter(|it| is_squashed(it)));
                let message = users.unwrap_or_else(|| squashed_message(&self.job().id, &items));
                commit = repo.commit(&repo.tree_of(&commit).await?, Some(&squashed.top), &message).await?;
            }
            let parent = Some(std::mem::replace(&mut squashed.top, commit.clone())).filter(|_| owners().count() == 1);
            let seat = Seat { branch: history.branch.to_owned(), commit, parent, turn: None };
            squashed.seats.extend(owners().map(|(_, task)| (task.id().clone(), seat.clone())));
        }
        Ok((repo.tree_of(&squashed.top).await? == repo.tree_of(self.tip()).await?).then_some(squashed))
    }
}

struct History<'a> {
    branch: &'a str,
    commits: &'a [Commit],
    /// For each commit, the places of its tasks.
    owners: &'a [Vec<usize>],
    tasks: &'a [TaskState],
}
