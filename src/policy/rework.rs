//! Which tasks a correction touches, and the order in which a branch is then rebuilt.
//!
//! The commits before the first that must go stay as they are. The work after it goes through the landing queue again,
//! in its old order, so only what no longer fits is seen by a worker.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::graph::Graph;
use super::lifecycle::{TaskPhase, TaskState};
use crate::model::{Code, Oid};

pub type Places = BTreeSet<usize>;

/// One commit of a plan's branch.
#[derive(Clone, Debug)]
pub struct Commit {
    pub id: Oid,
    pub parent: Oid,
    /// Its second parent.
    pub merged: Option<Oid>,
    pub message: String,
}

/// A plan's tasks, by their places, beside its branch.
pub struct Layout<'a> {
    pub tasks: &'a [TaskState],
    pub graph: &'a Graph,
    /// For each commit, the tasks whose work it is. A commit of the user's has none.
    pub owners: Vec<Vec<usize>>,
    commit_of: HashMap<usize, usize>,
    sweeps: HashMap<&'a str, usize>,
}

impl<'a> Layout<'a> {
    pub fn new(tasks: &'a [TaskState], graph: &'a Graph, commits: &[Commit]) -> Self {
        let numbers: HashMap<_, _> = commits.iter().enumerate().map(|(number, commit)| (&commit.id, number)).collect();
        let landed = tasks.iter().enumerate().filter(|(_, task)| task.has_landed() && !task.task().is_by_hand());
        let commit_of: HashMap<_, _> =
            landed.filter_map(|(place, task)| Some((place, *numbers.get(task.holder()?)?))).collect();
        let mut owners = vec![Vec::new(); commits.len()];
        commit_of.iter().for_each(|(&place, &number)| owners[number].push(place));
        owners.iter_mut().for_each(|owners| owners.sort_by_key(|&place| (tasks[place].progress().turn, place)));
        let sweeps = tasks.iter().enumerate().filter(|(_, task)| task.task().sweep.is_some());
        let sweeps = sweeps.map(|(place, task)| (task.task().name.as_str(), place)).collect();
        Self { tasks, graph, owners, commit_of, sweeps }
    }

    /// Whether its work is on the branch in no commit of its own: it was merged, or folded into the user's.
    pub fn is_fixed(&self, task: usize) -> bool {
        self.tasks[task].has_landed() && !self.commit_of.contains_key(&task)
    }

    pub fn sweep_of(&self, item: usize) -> Option<usize> {
        let task = self.tasks[item].task();
        task.item().and_then(|_| self.sweeps.get(task.family()).copied())
    }

    /// `tasks`, and the items of those that are sweeps.
    pub fn with_items(&self, tasks: &Places) -> Places {
        let is_meant =
            |task: &usize| tasks.contains(task) || self.sweep_of(*task).is_some_and(|it| tasks.contains(&it));
        (0..self.tasks.len()).filter(is_meant).collect()
    }

    /// `tasks`, and all that start from their work or judge it.
    pub fn downstream(&self, tasks: &Places) -> Places {
        self.reach(tasks, |task| self.graph.dependants[task].iter().copied().chain(self.sweep_of(task)).collect())
    }

    /// `tasks`, and all that can't land without them.
    pub fn dependent_on(&self, tasks: &Places) -> Places {
        let mut groups = HashSet::new();
        self.reach(tasks, |task| {
            let group = if groups.insert(self.graph.group_of[task]) { self.graph.group(task) } else { &[] };
            [&self.graph.dependants[task], group].concat()
        })
    }

    /// A task that has ended, and without which one of `tasks` can't land.
    pub fn obstacle(&self, tasks: &Places) -> Option<(usize, usize)> {
        let is_cause = |task: &usize| {
            let state = &self.tasks[*task];
            let is_skipped = state.has_failed_with(Code::DependencyFailed);
            state.error().is_some() && !is_skipped && !state.frees_dependants() && !tasks.contains(task)
        };
        let is_pending = |task: &usize| tasks.contains(task) || self.tasks[*task].phase() != TaskPhase::Completed;
        (0..self.tasks.len()).filter(is_cause).find_map(|cause| {
            let next = |task: usize| self.graph.dependants[task].iter().chain(self.graph.group(task)).copied();
            let held_up = self.reach(&[cause].into(), |task| next(task).filter(is_pending).collect());
            Some((*held_up.intersection(tasks).next()?, cause))
        })
    }

    /// The skipped tasks that may be able to go on once `tasks` do.
    pub fn waiting_for(&self, tasks: &Places) -> Places {
        let task = |place: &usize| self.tasks[*place].task();
        let piloted: HashSet<_> =
            tasks.iter().map(task).filter(|it| it.pilot.is_some()).map(|it| it.family()).collect();
        let holds_up_all = tasks.iter().any(|place| task(place).is_by_hand());
        let is_first = |place: &usize| holds_up_all || tasks.contains(place) || piloted.contains(task(place).family());
        let first = self.with_items(&self.downstream(&(0..self.tasks.len()).filter(is_first).collect()));
        let mut waiting = self.dependent_on(&first);
        waiting.retain(|&place| self.tasks[place].has_failed_with(Code::DependencyFailed));
        waiting
    }

    /// The first commit that must go if `tasks` are to leave the branch. It never lies inside a staged group.
    pub fn cut_for(&self, tasks: &Places) -> usize {
        let first_of = |tasks: &Places| {
            let numbers = self.dependent_on(tasks).into_iter().filter_map(|task| self.commit_of.get(&task).copied());
            numbers.min().unwrap_or(self.owners.len())
        };
        let mut cut = first_of(tasks);
        loop {
            match first_of(&self.owners[cut..].concat().into_iter().collect()) {
                earlier if earlier < cut => cut = earlier,
                _ => return cut,
            }
        }
    }

    /// The completed tasks that must land again when the commits from `cut` on go, and `tasks` are done again.
    pub fn taken_off(&self, cut: usize, tasks: &Places) -> Places {
        let mut taken = self.dependent_on(&self.owners[cut..].concat().into_iter().chain(tasks.clone()).collect());
        taken.retain(|task| {
            let state = &self.tasks[*task];
            let stays = self.is_fixed(*task) || (state.is_settled() && !tasks.contains(task));
            state.phase() == TaskPhase::Completed && !stays && !state.task().is_by_hand()
        });
        taken
    }

    /// Puts the retried tasks as late as they can be, so that their workers see as much as possible of the others' work.
    pub fn postpone(&self, order: Vec<usize>, retried: &Places) -> Vec<usize> {
        let mut late = self.dependent_on(retried);
        let mut files = HashSet::new();
        for &task in &order {
            let own = &self.tasks[task].progress().files_changed;
            if !late.contains(&task) && own.iter().any(|file| files.contains(file)) {
                late.extend(self.dependent_on(&[task].into()));
            }
            files.extend(own.iter().filter(|_| late.contains(&task)));
        }
        let (late, early): (Vec<_>, Vec<_>) = order.into_iter().partition(|task| late.contains(task));
        [early, late].concat()
    }

    /// A stretch for each task of `order`. The tasks of one either land in one round, or run side by side.
    pub fn stretches(&self, order: &[usize], run_again: &Places) -> HashMap<usize, u32> {
        let kind = |task: usize| (run_again.contains(&task), self.tasks[task].task().is_by_hand());
        let mut stretches = HashMap::new();
        let mut of_groups = HashMap::new();
        let mut current = 0;
        let mut last_kind = None;
        for &task in order {
            let stretch = *of_groups.entry(self.graph.group_of[task]).or_insert_with(|| {
                let mut needed = self.graph.group(task).iter().flat_map(|&member| &self.graph.after[member]);
                let must_wait = needed.any(|other| stretches.get(other) == Some(&current));
                current += u32::from(last_kind.replace(kind(task)) != Some(kind(task)) || must_wait);
                current
            });
            stretches.insert(task, stretch);
        }
        stretches
    }

    fn reach(&self, tasks: &Places, mut next: impl FnMut(usize) -> Vec<usize>) -> Places {
        let mut found = tasks.clone();
        let mut pending = Vec::from_iter(tasks.iter().copied());
        while let Some(task) = pending.pop() {
            pending.extend(next(task).into_iter().filter(|&other| found.insert(other)));
        }
        found
    }
}
