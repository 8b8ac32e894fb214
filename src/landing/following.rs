//! Takes in what the user has done to a plan's branch: commits, reverts, amendments and rebases.
//!
//! A commit is known by its trailer. Whether a task's work is still there is judged by the files, since a revert need
//! not say what it reverts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::upstream::upstream_tips;
use crate::git::{Presence, Repo, base_ref, task_ref, tip_ref};
use crate::job::{Executor, Job, check_failure};
use crate::model::{Build, Code, Failure, Id, Notice, NoticeCode, Oid, Result};
use crate::policy::commits::{is_squashed, trailers};
use crate::policy::graph::Graph;
use crate::policy::lifecycle::{Amendment, PlanState, PlanTransition, Rework, Seat, TaskState, Transition};
use crate::policy::rework::Commit;
use crate::store::Request;

/// What has become of a task's work.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// It is in the commit with this number, or else in one that is the user's now.
    Kept(Option<usize>),
    /// The user has changed the commit of a command or a rewrite. To run it again would undo that.
    Amended,
    Reverted,
    Dropped,
    Unclear,
    /// It was not on the branch, and still isn't.
    Unlanded,
}

/// The plan's branch and its tip, if that is not where brant left it.
pub async fn moved_branch(repo: &Repo, id: &Id, plan: &PlanState) -> Result<Option<(String, Oid)>> {
    // Before the first landing, only a branch of the plan's own name can be meant for it.
    let branch = plan.branch().cloned().unwrap_or_else(|| format!("brant/{id}"));
    let Some(tip) = repo.branch_tip(&branch).await? else { return Ok(None) };
    let is_landing = plan.landing().is_some_and(|landing| landing.tip == tip);
    Ok((tip != *plan.branch_tip() && !is_landing && plan.evolution().is_none()).then_some((branch, tip)))
}

/// Refuses to speak for a branch that is no longer the one that was checked.
pub async fn require_unmoved(repo: &Repo, id: &Id, plan: &PlanState) -> Result<()> {
    let Some((branch, _)) = moved_branch(repo, id, plan).await?.filter(|_| !plan.is_open()) else { return Ok(()) };
    let message = format!("you have changed `{branch}`, and brant has not built on that");
    Err(Failure::new(Code::BranchChanged, message).hint(format!("`brant resume {id}` checks it and takes it in.")))
}

/// Makes the user's version of the branch the plan's, if it passes the check. Returns the request with its new base.
pub async fn follow(job: &Arc<Job>) -> Result<Request> {
    let (store, repo) = (job.store(), &job.git.repo);
    let plan = store.plan(&job.id).await?;
    let Some((branch, tip)) = moved_branch(repo, &job.id, &plan).await? else { return Ok(job.request.clone()) };
    let base = find_base(job, &plan, &branch, &tip).await?;
    job.git.keep([plan.branch_tip(), &tip].map(|tip| (tip_ref(&job.id, tip), tip.clone()))).await?;
    store.note(&job.id, format!("you have changed {branch}, which is now at {}", tip.short())).await?;
    let proven = Executor::of(job).prove(&tip, &Vec::from_iter(&job.request.check), Build::Clean).await?;
    let proof = proven.map_err(|check| {
        let hint = format!("The log is {}. Make it pass on `{branch}`, and run this again.", check.log.display());
        check_failure(&check).at(format!("with your changes to `{branch}`, which brant has not built on")).hint(hint)
    })?;

    let tasks = store.tasks_of(&job.id).await?;
    let commits = repo.history(&tip, &[&base]).await?;
    let changed = repo.changed_paths(plan.branch_tip(), &tip).await?.into_iter().collect();
    let inquest = Inquest { repo, plan: &job.id, before: plan.branch_tip(), tip: &tip, commits: &commits, changed };
    let fates = inquest.fates(&tasks).await?;
    let originals = repo.history(plan.branch_tip(), &[plan.base()]).await?;
    let steps = steps_for(&tasks, &fates, (&originals, &commits), &branch)?;
    for (task, _) in tasks.iter().zip(&fates).filter(|(_, fate)| **fate == Fate::Amended) {
        let message = "you changed its commit, which is yours now, so the task will not run again on a new base";
        store.warn(task.id(), [Notice::new(NoticeCode::Amended, message)]).await?;
    }
    let seated = |(task, fate): (&TaskState, &Fate)| match *fate {
        Fate::Kept(Some(number)) if !is_squashed(&commits[number].message) => {
            Some((task_ref(task.id()), commits[number].id.clone()))
        }
        _ => None,
    };
    let refs = tasks.iter().zip(&fates).filter_map(seated).chain([(base_ref(&job.id), base.clone())]);
    job.git.keep(refs.collect::<Vec<_>>()).await?;
    let request = Request { base: base.clone(), ..job.request.clone() };
    let rework = Box::new(Rework { base, tip, born: Vec::new(), steps });
    store.replan(&job.id, &request, vec![PlanTransition::Follow(branch, rework, proof)]).await.map(|()| request)
}

/// The old base, unless the user has rebased the branch or merged its upstream into it.
async fn find_base(job: &Job, plan: &PlanState, branch: &str, tip: &Oid) -> Result<Oid> {
    let repo = &job.git.repo;
    let mut others = upstream_tips(repo, &job.request, branch).await?;
    others.push(plan.base().clone());
    repo.fork_point(tip, &others).await?.ok_or_else(|| {
        let hint = format!("Put it back with `git branch -f {branch} {}`, or delete it.", plan.branch_tip().short());
        Failure::new(Code::BranchChanged, format!("`{branch}` no longer shares any commit with the plan")).hint(hint)
    })
}

struct Inquest<'a> {
    repo: &'a Repo,
    plan: &'a Id,
    before: &'a Oid,
    tip: &'a Oid,
    commits: &'a [Commit],
    /// The paths that differ between `before` and `tip`.
    changed: HashSet<String>,
}

impl Inquest<'_> {
    async fn fates(&self, tasks: &[TaskState]) -> Result<Vec<Fate>> {
        let own = self.own_commits(tasks).await?;
        let mut fates = Vec::new();
        for (task, number) in tasks.iter().zip(own) {
            fates.push(self.fate_of(task, number).await?);
        }
        self.disown_mixed_commits(tasks, &mut fates).await?;
        self.disown_amended_commits(tasks, &mut fates).await?;
        // A branch without any of the work may well have been moved by mistake.
        if !fates.iter().any(|fate| matches!(fate, Fate::Kept(_) | Fate::Amended | Fate::Reverted)) {
            fates.iter_mut().filter(|fate| **fate == Fate::Dropped).for_each(|fate| *fate = Fate::Unclear);
        }
        Ok(fates)
    }

    /// For each task, the number of the last commit that brant made for it, however it was rewritten since.
    async fn own_commits(&self, tasks: &[TaskState]) -> Result<Vec<Option<usize>>> {
        let mut by_task = HashMap::new();
        let mut by_family: HashMap<_, Vec<_>> = HashMap::new();
        for (number, commit) in self.commits.iter().enumerate() {
            match trailers(&commit.message).collect::<Vec<_>>()[..] {
                [(family, id)] if id == self.plan.as_str() => by_family.entry(family).or_default().push(number),
                [(_, id)] => drop(by_task.insert(id, number)),
                _ => {}
            }
        }
        let by_commit: HashMap<_, _> = self.commits.iter().enumerate().map(|(number, it)| (&it.id, number)).collect();
        let mut copies = HashMap::new();
        let mut own = Vec::new();
        for task in tasks {
            let squashed = task.progress().squashed_into.as_ref();
            if let Some(squashed) = squashed.filter(|squashed| !copies.contains_key(squashed)) {
                let mut copy = by_commit.get(squashed).copied();
                // The items' own changes would lack whatever the user has added to their commit.
                for &number in by_family.get(task.task().family()).into_iter().flatten() {
                    if copy.is_none() && self.repo.is_copy(&self.commits[number], squashed).await? {
                        copy = Some(number);
                    }
                }
                copies.insert(squashed, copy);
            }
            let unchanged = task.progress().commit.as_ref().and_then(|commit| by_commit.get(commit));
            let alone = by_task.get(task.id().as_str()).or(unchanged).copied();
            own.push(alone.or(squashed.and_then(|squashed| copies[squashed])));
        }
        Ok(own)
    }

    async fn fate_of(&self, task: &TaskState, number: Option<usize>) -> Result<Fate> {
        let commit = number.map(|number| &self.commits[number]);
        let single = commit
            .filter(|commit| !is_squashed(&commit.message))
            .map(|commit| (commit.parent.clone(), commit.id.clone()));
        let Some((base, work)) = single.or_else(|| task.progress().change()) else { return Ok(Fate::Unlanded) };
        let is_reverted = || {
            let names = |id: &Oid| self.commits.iter().any(|it| it.message.contains(&format!("reverts commit {id}")));
            task.holder().into_iter().chain(commit.map(|commit| &commit.id)).any(names)
        };
        if !task.has_landed() || task.task().is_by_hand() {
            let is_back = number.is_some()
                && match self.repo.presence(self.tip, &base, &work).await? {
                    Presence::Whole => true,
                    Presence::Altered => !is_reverted() && !task.frees_dependants(),
                    Presence::Gone => false,
                };
            return Ok(if is_back { Fate::Kept(number) } else { Fate::Unlanded });
        }
        if !task.progress().files_changed.iter().any(|path| self.changed.contains(path)) {
            return Ok(Fate::Kept(number));
        }
        let presence = self.repo.presence(self.tip, &base, &work).await?;
        if presence == Presence::Whole {
            return Ok(Fate::Kept(number));
        }
        let holder = task.holder().unwrap_or(&work);
        // A later task may have changed it back long ago.
        let has_gone = presence == Presence::Gone && self.repo.presence(self.before, &base, &work).await? != presence;
        let names_it = |(name, id): (&str, &str)| {
            let is_its_batch = id == self.plan.as_str() && name == task.task().family();
            id == task.id().as_str() || (is_its_batch && task.progress().squashed_into.is_some())
        };
        let is_named = self.commits.iter().any(|it| trailers(&it.message).any(names_it));
        let is_in_history = number.is_some() || is_named || self.repo.is_ancestor(holder, self.tip).await?;
        Ok(match () {
            () if is_reverted() || (has_gone && is_in_history) => Fate::Reverted,
            () if has_gone => Fate::Dropped,
            () if is_in_history || !self.repo.is_ancestor(holder, self.before).await? => Fate::Kept(number),
            () => Fate::Unclear,
        })
    }

    /// A commit into which the user has folded another task's is theirs, or rejecting one task would drop both.
    async fn disown_mixed_commits(&self, tasks: &[TaskState], fates: &mut [Fate]) -> Result<()> {
        let folded = tasks.iter().zip(&*fates).filter(|(_, fate)| **fate == Fate::Kept(None));
        let files: HashSet<_> = folded.flat_map(|(task, _)| &task.progress().files_changed).collect();
        for (task, fate) in tasks.iter().zip(fates).filter(|(task, _)| !files.is_empty() && task.has_landed()) {
            let (Fate::Kept(Some(number)), Some(original)) = (*fate, task.holder()) else { continue };
            let commit = &self.commits[number];
            if commit.id != *original
                && self.repo.changed_paths(&commit.parent, &commit.id).await?.iter().any(|path| files.contains(path))
                && !self.repo.is_copy(commit, original).await?
            {
                *fate = Fate::Kept(None);
            }
        }
        Ok(())
    }

    async fn disown_amended_commits(&self, tasks: &[TaskState], fates: &mut [Fate]) -> Result<()> {
        for (task, fate) in tasks.iter().zip(fates).filter(|(task, _)| !task.task().has_worker() && task.has_landed()) {
            let (Fate::Kept(Some(number)), Some(original)) = (*fate, task.holder()) else { continue };
            let commit = &self.commits[number];
            if commit.id != *original && !task.task().is_by_hand() && !self.repo.is_copy(commit, original).await? {
                *fate = Fate::Amended;
            }
        }
        Ok(())
    }
}

/// `originals` are the branch's commits as brant left them.
fn steps_for(
    tasks: &[TaskState],
    fates: &[Fate],
    (originals, commits): (&[Commit], &[Commit]),
    branch: &str,
) -> Result<Vec<(Id, Vec<Transition>)>> {
    let graph = Graph::of(tasks)?;
    let number_of = |task: usize| if let Fate::Kept(number) = fates[task] { number } else { None };
    let mut order: Vec<_> = (0..tasks.len()).filter(|&task| number_of(task).is_some()).collect();
    order.sort_by_key(|&task| (number_of(task), tasks[task].progress().turn));
    // Work that has left the commits for the base comes before them all.
    let latest = tasks.iter().map(|task| task.progress().turn).max().unwrap_or(0);
    let turns: HashMap<_, _> = order.into_iter().zip(latest + 1..).collect();
    let messages: HashMap<_, _> = originals.iter().map(|commit| (&commit.id, &commit.message)).collect();
    let take_off = Transition::Amend(Amendment::TakeOff(None));
    let steps = |place: usize| {
        let dismiss = |deed: &str| {
            let mut kin = graph.dependants[place].iter().chain(graph.group(place));
            let frees_dependants = kin.any(|&other| matches!(fates[other], Fate::Kept(_) | Fate::Amended));
            let why = Failure::new(Code::Rejected, format!("you {deed} `{branch}`"));
            vec![take_off.clone(), Transition::Amend(Amendment::Dismiss { why, frees_dependants })]
        };
        let steps = match fates[place] {
            Fate::Kept(Some(number)) => {
                let commit = &commits[number];
                let parent = (!is_squashed(&commit.message)).then(|| commit.parent.clone());
                let seat = Seat { branch: branch.into(), commit: commit.id.clone(), parent, turn: Some(turns[&place]) };
                let original = tasks[place].holder().and_then(|holder| messages.get(holder));
                let is_reworded = original.is_some_and(|original| **original != commit.message);
                let wording = is_reworded.then(|| Amendment::Word(commit.message.clone()));
                [Amendment::Seat(seat)].into_iter().chain(wording).map(Transition::Amend).collect()
            }
            Fate::Reverted => dismiss("reverted it on"),
            Fate::Dropped => dismiss("took its commit off"),
            Fate::Unclear => vec![take_off.clone(), Transition::End(unclear(tasks[place].id(), branch))],
            Fate::Kept(None) | Fate::Amended | Fate::Unlanded => return None,
        };
        Some((tasks[place].id().clone(), steps))
    };
    Ok((0..tasks.len()).filter_map(steps).collect())
}

fn unclear(task: &Id, branch: &str) -> Failure {
    let message = format!("its commit is no longer on `{branch}`, and brant can't tell whether you want its work");
    Failure::new(Code::BranchChanged, message).hint(format!(
        "`brant settle {task}` says that the branch has it, `brant reject {task}` that it is not wanted, \
         and `brant retry {task}` that it should be done again."
    ))
}
