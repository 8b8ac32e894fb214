//! Checks a plan's tasks, and works out how they depend on each other.

mod expand;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

pub use expand::{ITEM, MAX_TASKS, expand, instance, instances, validate};

use super::lifecycle::TaskState;
use crate::model::{Code, Failure, Result, Task, did_you_mean};

/// Each dependency costs memory, and `for_each` after `for_each` multiplies them.
const MAX_DEPENDENCIES: usize = 4_000_000;

/// Tasks by their place in the plan.
#[derive(Debug)]
pub struct Graph {
    pub after: Vec<Vec<usize>>,
    pub dependants: Vec<Vec<usize>>,
    /// Tasks that land together, each after those that it needs. Most groups are one task.
    pub groups: Vec<Vec<usize>>,
    pub group_of: Vec<usize>,
    /// How many tasks must finish one after another before each can start.
    pub wave: Vec<usize>,
    /// Each task's place in its group.
    rank: Vec<usize>,
}

impl Graph {
    /// `tasks` are expanded. A name in `after` means that task, or all that its `for_each` made.
    pub fn new(tasks: &[Task]) -> Result<Self> {
        let mut after = dependencies(tasks)?;
        let name = |task: usize| tasks[task].name.as_str();
        let cycle = |members: Vec<usize>, why: &str| {
            let names: Vec<_> = members.iter().chain(members.first()).map(|&task| name(task)).collect();
            invalid(&tasks[members[0]], format!("these tasks wait for each other{why}: {}", names.join(" -> ")))
        };
        let order = sort(&after).map_err(|members| cycle(members, "").hint("Remove one of these `after` entries."))?;
        let mut last_in_session = HashMap::new();
        for &task in &order {
            let earlier = tasks[task].session.as_ref().and_then(|session| last_in_session.insert(session, task));
            after[task].extend(earlier);
            after[task].sort_unstable();
            after[task].dedup();
        }
        let (groups, group_of) = group(tasks, &after, &order);
        let outside = |members: &Vec<usize>| {
            let needed = members.iter().flat_map(|&task| &after[task]).map(|&other| group_of[other]);
            needed.filter(|&group| group != group_of[members[0]]).collect()
        };
        sort(&groups.iter().map(outside).collect::<Vec<_>>()).map_err(|members| {
            cycle(
                members.into_iter().map(|group| groups[group][0]).collect(),
                ", since staged tasks land with their dependants",
            )
            .hint("Make the task in between `staged` too, or put it directly after the staged one.")
        })?;
        let mut wave = vec![0; tasks.len()];
        for &task in &order {
            wave[task] = after[task].iter().map(|&other| wave[other] + 1).max().unwrap_or(0);
        }
        let mut rank = vec![0; tasks.len()];
        groups.iter().flat_map(|members| members.iter().enumerate()).for_each(|(place, &task)| rank[task] = place);
        Ok(Self { dependants: invert(&after), after, groups, group_of, wave, rank })
    }

    pub fn of(states: &[TaskState]) -> Result<Self> {
        Self::new(&states.iter().map(|state| state.task().clone()).collect::<Vec<_>>())
    }

    pub fn group(&self, task: usize) -> &[usize] {
        &self.groups[self.group_of[task]]
    }

    /// Whether `task` waits for `other`, directly or not.
    pub fn comes_after(&self, task: usize, other: usize) -> bool {
        let (mut seen, mut pending) = (HashSet::new(), vec![task]);
        while let Some(task) = pending.pop() {
            pending.extend(
                self.after[task].iter().filter(|&&before| self.wave[before] >= self.wave[other] && seen.insert(before)),
            );
        }
        seen.contains(&other)
    }

    /// The tasks of its own group whose unlanded work `task` starts from, in order.
    pub fn builds_on(&self, task: usize) -> Vec<usize> {
        self.reach_in_group(&[task], &self.after)
    }

    /// The tasks of their group that start from the work of any of `tasks`, in order.
    pub fn built_on(&self, tasks: &[usize]) -> Vec<usize> {
        self.reach_in_group(tasks, &self.dependants)
    }

    fn reach_in_group(&self, tasks: &[usize], edges: &[Vec<usize>]) -> Vec<usize> {
        let (mut seen, mut pending) = (HashSet::new(), tasks.to_vec());
        while let Some(task) = pending.pop() {
            let is_new = |&&other: &&usize| self.group_of[other] == self.group_of[task] && seen.insert(other);
            pending.extend(edges[task].iter().filter(is_new));
        }
        let mut found = Vec::from_iter(seen);
        found.sort_unstable_by_key(|&task| self.rank[task]);
        found
    }
}

fn invalid(task: &Task, message: String) -> Failure {
    locate(task, Failure::new(Code::InvalidPlan, message))
}

/// Says where a task was declared.
pub fn locate(task: &Task, failure: Failure) -> Failure {
    task.origin.iter().fold(failure, Failure::at)
}

fn dependencies(tasks: &[Task]) -> Result<Vec<Vec<usize>>> {
    let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
    let mut staged_items: HashMap<&str, Vec<usize>> = HashMap::new();
    for (place, task) in tasks.iter().enumerate() {
        by_name.entry(&task.name).or_default().push(place);
        match task.item() {
            // A sweep stays in the plan, and stands for its items. It lands with those that are staged.
            Some(_) if task.staged => staged_items.entry(task.family()).or_default().push(place),
            None if task.family() != task.name => by_name.entry(task.family()).or_default().push(place),
            _ => {}
        }
    }
    let mut total = 0;
    let resolve = |task: &Task| {
        let mut found = staged_items.get(task.name.as_str()).cloned().unwrap_or_default();
        for name in &task.after {
            found.extend(by_name.get(name.as_str()).ok_or_else(|| {
                let hint =
                    did_you_mean(name, by_name.keys().copied()).unwrap_or_else(|| "Name a task of this plan.".into());
                invalid(task, format!("task `{}` comes after `{name}`, and no task has that name", task.name))
                    .hint(hint)
            })?);
        }
        total += found.len();
        if total > MAX_DEPENDENCIES {
            let failure = Failure::new(Code::TooLarge, "the plan has over 4,000,000 dependencies");
            return Err(failure.hint("Put one task between two large sets of tasks."));
        }
        Ok(found)
    };
    tasks.iter().map(resolve).collect()
}

fn invert(after: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut dependants = vec![Vec::new(); after.len()];
    for (task, needed) in after.iter().enumerate() {
        needed.iter().for_each(|&other| dependants[other].push(task));
    }
    dependants
}

/// An order in which each comes after what it needs, as near the given one as can be. Else a cycle.
fn sort(after: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let dependants = invert(after);
    let mut unmet: Vec<_> = after.iter().map(Vec::len).collect();
    let mut ready: BTreeSet<_> = (0..after.len()).filter(|&task| unmet[task] == 0).collect();
    let mut order = Vec::new();
    while let Some(task) = ready.pop_first() {
        order.push(task);
        for &dependant in &dependants[task] {
            unmet[dependant] -= 1;
            ready.extend((unmet[dependant] == 0).then_some(dependant));
        }
    }
    let (mut path, mut next) = (Vec::new(), unmet.iter().position(|&count| count > 0));
    while let Some(task) = next {
        if let Some(start) = path.iter().position(|&seen| seen == task) {
            return Err(path.split_off(start));
        }
        path.push(task);
        next = after[task].iter().copied().find(|&other| unmet[other] > 0);
    }
    Ok(order)
}

/// Joins each staged task with its direct dependants.
fn group(tasks: &[Task], after: &[Vec<usize>], order: &[usize]) -> (Vec<Vec<usize>>, Vec<usize>) {
    fn leader(leaders: &mut [usize], mut task: usize) -> usize {
        while leaders[task] != task {
            leaders[task] = leaders[leaders[task]];
            task = leaders[task];
        }
        task
    }
    let mut leaders: Vec<_> = (0..tasks.len()).collect();
    for (task, needed) in after.iter().enumerate() {
        for &staged in needed.iter().filter(|&&other| tasks[other].staged) {
            let own = leader(&mut leaders, task);
            leaders[own] = leader(&mut leaders, staged);
        }
    }
    let mut by_leader: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for &task in order {
        by_leader.entry(leader(&mut leaders, task)).or_default().push(task);
    }
    let (groups, mut group_of) = (Vec::from_iter(by_leader.into_values()), vec![0; tasks.len()]);
    for (place, members) in groups.iter().enumerate() {
        members.iter().for_each(|&task| group_of[task] = place);
    }
    (groups, group_of)
}
