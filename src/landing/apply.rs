//! Puts work into the user's files, with the work that it needs.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::actors::git::Git;
use crate::git::Repo;
use crate::job::saved_work;
use crate::model::{Code, Failure, Id, Oid, Outcome, Result, Status, Work};
use crate::policy::graph::Graph;
use crate::policy::lifecycle::{Command, Refusal, TaskState};
use crate::protocols::text::some_of;
use crate::store::Store;

/// Returns the paths that changed.
pub async fn apply_plan(store: &Store, git: &Git, id: &Id) -> Result<Vec<String>> {
    let work = current(store, &git.repo, id).await?;
    let Some((base, tip)) = work.change() else { return Ok(Vec::new()) };
    let tasks = store.tasks_of(id).await?;
    let (had, lacking): (Vec<_>, Vec<_>) =
        landing_order(&tasks).into_iter().partition(|&task| work.tasks()[task].applied);
    // The whole change would conflict with a part that the user has, wherever later tasks changed that.
    let changes = match had.is_empty() || lacking.is_empty() {
        true => vec![(base.clone(), tip.clone())],
        false => lacking.iter().filter_map(|&task| tasks[task].progress().change()).collect(),
    };
    let remedy = match &work {
        Work::Plan(plan) if plan.evolution.is_none() => format!("run `brant rebase {id} --onto HEAD`, and land again"),
        _ => by_hand(id),
    };
    let paths = apply(git, changes, &remedy).await?;
    store.command(id, Command::SetApplied(true)).await?.map_err(Refusal::failure)?;
    Ok(paths)
}

/// Applies a task, with the work of its session or its plan that it builds on.
pub async fn apply_task(store: &Store, git: &Git, task: TaskState) -> Result<Vec<String>> {
    let task_id = &task.id().clone();
    let job = store.job(task_id).await?.id;
    let mut own = task.progress().clone();
    if task.may_have_more_work() {
        own.commit = saved_work(git, task.id(), &own).await?.map(|saved| saved.commit);
    }
    let (tasks, changes) = if job.is_plan() {
        let needed = needed_by(store, &git.repo, &job, &task).await?;
        let change = |other: &TaskState| if other.id() == task.id() { own.change() } else { other.progress().change() };
        let changes: Vec<_> = needed.iter().filter_map(change).collect();
        (needed, changes)
    } else {
        let (earlier, base) = untaken(store, &task).await?;
        let change = base.zip(own.commit.or(own.base)).filter(|(base, commit)| base != commit);
        let needed = needed_by_fork(store, &git.repo, earlier.last().unwrap_or(&task)).await?;
        let changes = needed.iter().filter_map(|other| other.progress().change()).chain(change).collect();
        ([needed, earlier, vec![task]].concat(), changes)
    };
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    let paths = apply(git, changes, &by_hand(task_id)).await?;
    for task in tasks {
        store.command(task.id(), Command::SetApplied(true)).await?.map_err(Refusal::failure)?;
    }
    Ok(paths)
}

/// `remedy` is what gets past a conflict with changes that the user wants to keep, once those are committed.
async fn apply(git: &Git, changes: Vec<(Oid, Oid)>, remedy: &str) -> Result<Vec<String>> {
    let mut paths = git.apply(changes).await.map_err(|failure| match failure.code {
        Code::Conflict if failure.hint == Repo::UNDO_HINT && !git.repo.is_private => {
            failure.hint(format!("{} To keep them: commit them, {remedy}.", Repo::UNDO_HINT))
        }
        _ => failure,
    })?;
    paths.sort();
    Ok(paths)
}

fn by_hand(id: &Id) -> String {
    format!("run `brant diff {id} | git apply --3way`, and resolve the conflicts")
}

/// The earlier work of a task's session that the user doesn't have yet, and the commit before all of it.
pub async fn untaken(store: &Store, task: &TaskState) -> Result<(Vec<TaskState>, Option<Oid>)> {
    let (mut earlier, mut next) = (Vec::new(), task.progress().follows.clone());
    while let Some(id) = next.take() {
        let task = store.task(&id).await.map_err(|failure| failure.at(format!("{id}, which this work builds on")))?;
        if !task.is_applied() {
            next.clone_from(&task.progress().follows);
            earlier.push(task);
        }
    }
    let base = earlier.last().unwrap_or(task).progress().base.clone();
    Ok((earlier, base))
}

/// A plan's task with all that it comes after or was checked with, in order, less what the user has.
async fn needed_by(store: &Store, repo: &Repo, plan: &Id, task: &TaskState) -> Result<Vec<TaskState>> {
    let (tasks, shown) = (store.tasks_of(plan).await?, current(store, repo, plan).await?);
    let graph = Graph::of(&tasks)?;
    let evolution = store.plan(plan).await?.evolution().cloned();
    let place = |id: &Id| tasks.iter().position(|other| other.id() == id);
    let (mut needed, mut pending) = (BTreeSet::new(), Vec::from_iter(place(task.id())));
    while let Some(next) = pending.pop() {
        match &evolution {
            _ if !needed.insert(next) => {}
            Some(evolution) => {
                pending.extend(evolution.ancestry(Some(task.id())).iter().filter_map(|kin| place(&kin.id)))
            }
            None if task.has_landed() => pending.extend(graph.after[next].iter().chain(graph.group(next))),
            None => pending.extend(&graph.after[next]),
        }
    }
    let is_missing = |other: &&TaskState| task.has_landed() && other.status() != Status::Completed;
    let missing: Vec<_> =
        needed.iter().map(|&other| &tasks[other]).filter(is_missing).map(|other| &other.task().name).collect();
    if !missing.is_empty() {
        let message = format!("{} needs tasks that have not completed: {}", task.id(), some_of(&missing));
        return Err(Failure::new(Code::NotCompleted, message).hint(format!("`brant resume {plan}` tries them again.")));
    }
    let turn: HashMap<_, _> = landing_order(&tasks).into_iter().zip(0..).collect();
    let mut needed: Vec<_> = needed.into_iter().filter(|&other| !shown.tasks()[other].applied).collect();
    needed.sort_by_key(|other| (turn.get(other).copied().unwrap_or(usize::MAX), graph.wave[*other]));
    Ok(needed.into_iter().map(|other| tasks[other].clone()).collect())
}

/// A fork of a plan's task stands in for that task, and needs the same others.
async fn needed_by_fork(store: &Store, repo: &Repo, fork: &TaskState) -> Result<Vec<TaskState>> {
    let Some(id) = &fork.progress().forked_from else { return Ok(Vec::new()) };
    let original = store.task(id).await.map_err(|failure| failure.at(format!("{id}, which this was forked from")))?;
    let mut needed = needed_by(store, repo, &store.job(id).await?.id, &original).await?;
    needed.retain(|other| other.id() != id);
    Ok(needed)
}

/// The places of the tasks that are on the branch, oldest commit first.
pub(super) fn landing_order(tasks: &[TaskState]) -> Vec<usize> {
    let mut numbered: Vec<_> =
        (0..tasks.len()).filter(|&task| tasks[task].has_landed() && tasks[task].progress().turn > 0).collect();
    numbered.sort_by_key(|&task| tasks[task].progress().turn);
    // Earlier versions numbered no landings, and each of their commits is the base of the next.
    let landed = || tasks.iter().enumerate().filter(|(_, task)| task.has_landed() && task.progress().turn == 0);
    let by_base: HashMap<_, _> = landed().map(|(place, task)| (&task.progress().base, place)).collect();
    let commits: HashSet<_> = landed().map(|(_, task)| &task.progress().commit).collect();
    let first = by_base.iter().find(|(base, _)| !commits.contains(**base)).map(|(_, place)| *place);
    std::iter::successors(first, |&place| by_base.get(&tasks[place].progress().commit).copied())
        .chain(numbered)
        .collect()
}

async fn current(store: &Store, repo: &Repo, id: &Id) -> Result<Work> {
    let mut work = [store.work(id).await?];
    if work[0].tasks().iter().any(|task| task.applied) {
        forget_discarded(repo, &mut work).await?;
    }
    let [work] = work;
    Ok(work)
}

/// A task is not `applied` any more once all of its files are again as they were before it, and neither is its plan.
pub async fn forget_discarded(repo: &Repo, works: &mut [Work]) -> Result<()> {
    let files = repo.tree_with_hidden_edits().await?;
    for work in works.iter_mut().filter(|work| work.tasks().iter().any(|task| task.applied)) {
        let Some((base, tip)) = work.change() else { continue };
        let (ours, theirs) = tokio::try_join!(repo.changed_paths(base, tip), repo.changed_paths(base, &files))?;
        let (ours, theirs): (HashSet<_>, HashSet<_>) = (ours.into_iter().collect(), theirs.into_iter().collect());
        let look_at = |task: &mut Outcome| {
            // What a later task of its plan changed back says nothing.
            let lasting: Vec<_> = task.files_changed.iter().filter(|path| ours.contains(*path)).collect();
            task.applied &= lasting.is_empty() || lasting.iter().any(|path| theirs.contains(*path));
        };
        match work {
            Work::Task(task) => look_at(task),
            Work::Plan(plan) => {
                let before = plan.tasks.iter().filter(|task| task.applied).count();
                plan.tasks.iter_mut().for_each(look_at);
                plan.applied &= plan.tasks.iter().filter(|task| task.applied).count() == before;
            }
        }
    }
    Ok(())
}
