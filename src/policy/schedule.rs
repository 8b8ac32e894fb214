//! Which of a plan's tasks may start, which may land, and which no longer can.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::graph::Graph;
use crate::model::{Code, Failure, Task};

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Waiting,
    Working,
    HandedIn,
    Landed,
    Lost,
}

pub struct Schedule {
    pub graph: Graph,
    states: Vec<State>,
    /// For each task, how many of those before it are outstanding.
    unmet: Vec<usize>,
    /// Whether the tasks of its own group have been let go on from its work.
    has_released: Vec<bool>,
    /// For each task, the work on the longest chain of tasks that begins with it.
    urgency: Vec<u64>,
    /// The most urgent first, and else in the plan's order.
    ready: BTreeSet<(Reverse<u64>, usize)>,
}

impl Schedule {
    /// `sizes` say how long each task is likely to take, beside the others.
    pub fn new(graph: Graph, sizes: &[u64]) -> Self {
        let mut last_first = Vec::from_iter(0..sizes.len());
        last_first.sort_by_key(|&task| Reverse(graph.wave[task]));
        let mut urgency = sizes.to_vec();
        for task in last_first {
            urgency[task] += graph.dependants[task].iter().map(|&later| urgency[later]).max().unwrap_or(0);
        }
        let unmet: Vec<_> = graph.after.iter().map(Vec::len).collect();
        let free = (0..unmet.len()).filter(|&task| unmet[task] == 0);
        Self {
            ready: free.map(|task| (Reverse(urgency[task]), task)).collect(),
            states: vec![State::Waiting; unmet.len()],
            has_released: vec![false; unmet.len()],
            urgency,
            unmet,
            graph,
        }
    }

    fn place(&self, task: usize) -> (Reverse<u64>, usize) {
        (Reverse(self.urgency[task]), task)
    }

    pub fn start_next(&mut self) -> Option<usize> {
        // Work that a task builds on may have been sent back since it became ready.
        let is_at_hand = |other: &usize| matches!(self.states[*other], State::HandedIn | State::Landed);
        let &(_, task) = self.ready.iter().find(|(_, task)| self.graph.builds_on(*task).iter().all(is_at_hand))?;
        self.ready.remove(&self.place(task));
        self.states[task] = State::Working;
        Some(task)
    }

    /// Notes that a task's work is ready. Returns whether its whole group now is.
    pub fn hand_in(&mut self, task: usize) -> bool {
        self.states[task] = State::HandedIn;
        if !std::mem::replace(&mut self.has_released[task], true) {
            self.release(task, true);
        }
        self.is_ready_to_land(task)
    }

    pub fn is_ready_to_land(&self, task: usize) -> bool {
        self.graph
            .group(task)
            .iter()
            .rev()
            .all(|&member| matches!(self.states[member], State::HandedIn | State::Landed))
    }

    pub fn send_back(&mut self, task: usize) {
        self.states[task] = State::Waiting;
        self.ready.insert(self.place(task));
    }

    pub fn land(&mut self, task: usize) {
        self.hand_in(task);
        self.states[task] = State::Landed;
        self.ready.remove(&self.place(task));
        self.release(task, false);
    }

    /// Gives up on a task. Returns the idle tasks that are lost with it; those at work find out when they end.
    pub fn lose(&mut self, task: usize) -> Vec<usize> {
        let (mut idle, mut pending) = (Vec::new(), vec![task]);
        self.states[task] = State::Lost;
        while let Some(lost) = pending.pop() {
            self.ready.remove(&self.place(lost));
            for &other in self.graph.dependants[lost].iter().chain(self.graph.group(lost)) {
                match std::mem::replace(&mut self.states[other], State::Lost) {
                    State::Lost => continue,
                    State::Landed => {
                        self.states[other] = State::Landed;
                        continue;
                    }
                    State::Waiting | State::HandedIn => idle.push(other),
                    State::Working => {}
                }
                pending.push(other);
            }
        }
        idle
    }

    pub fn is_lost(&self, task: usize) -> bool {
        self.states[task] == State::Lost
    }

    pub fn has_handed_in(&self, task: usize) -> bool {
        self.states[task] == State::HandedIn
    }

    pub fn has_landed(&self, task: usize) -> bool {
        self.states[task] == State::Landed
    }

    pub fn is_open(&self, task: usize) -> bool {
        !self.is_lost(task) && !self.has_landed(task)
    }

    pub fn has_lost_any(&self) -> bool {
        self.states.contains(&State::Lost)
    }

    /// A task's own group goes on when it hands in; all others wait until it has landed.
    fn release(&mut self, task: usize, own_group: bool) {
        for &dependant in &self.graph.dependants[task] {
            if (self.graph.group_of[dependant] == self.graph.group_of[task]) == own_group {
                self.unmet[dependant] -= 1;
                if self.unmet[dependant] == 0 && self.states[dependant] == State::Waiting {
                    self.ready.insert(self.place(dependant));
                }
            }
        }
    }
}

/// A guess in findings. A task has some work before its first, and one without a model is quick.
pub fn likely_size(task: &Task) -> u64 {
    const BEFORE_ANY_FINDING: u64 = 5;
    match task.needs_model() {
        true => BEFORE_ANY_FINDING + task.item().map_or(0, |item| item.findings.len() as u64),
        false => 1,
    }
}

/// Notices a run of failures with one cause, after which the rest would fail too.
#[derive(Default)]
pub struct Streak(Option<(Failure, usize)>);

impl Streak {
    const LONGEST: usize = 5;

    /// Returns whether this failure completes the run.
    pub fn fail(&mut self, failure: &Failure) -> bool {
        // These say something about one task, however alike they read.
        let is_own =
            matches!(failure.code, Code::Cancelled | Code::DependencyFailed | Code::NoChanges | Code::BudgetExhausted);
        if is_own || self.cause().is_some() {
            return false;
        }
        let alike = self.0.take().filter(|(last, _)| last.code == failure.code && last.message == failure.message);
        self.0 = Some((failure.clone(), alike.map_or(1, |(_, count)| count + 1)));
        self.cause().is_some()
    }

    pub fn succeed(&mut self) {
        self.0.take_if(|(_, count)| *count < Self::LONGEST);
    }

    pub fn cause(&self) -> Option<&Failure> {
        self.0.as_ref().filter(|(_, count)| *count >= Self::LONGEST).map(|(failure, _)| failure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 0 is staged for 1 and 2; 3 comes after 1; 4 stands alone.
    fn staged_plan() -> Schedule {
        let task = |name: &str| Task::run("true").named(name);
        let tasks = [
            Task { staged: true, ..task("0") },
            task("1").after("0"),
            task("2").after("0"),
            task("3").after("1"),
            task("4"),
        ];
        Schedule::new(Graph::new(&tasks).unwrap(), &[1; 5])
    }

    fn start_all(schedule: &mut Schedule) -> Vec<usize> {
        std::iter::from_fn(|| schedule.start_next()).collect()
    }

    #[test]
    fn a_group_starts_from_unlanded_work_and_others_wait_for_its_landing() {
        let mut schedule = staged_plan();
        assert_eq!(start_all(&mut schedule), [0, 4]);
        assert!(!schedule.hand_in(0));
        assert_eq!(start_all(&mut schedule), [1, 2]);
        assert_eq!([schedule.hand_in(1), schedule.hand_in(2)], [false, true]);
        assert_eq!(start_all(&mut schedule), [0; 0]);
        (0..3).for_each(|task| schedule.land(task));
        assert_eq!(start_all(&mut schedule), [3]);
    }

    #[test]
    fn what_others_wait_for_and_what_is_long_starts_first() {
        let task = |name: &str| Task::run("true").named(name);
        let tasks = [task("0"), task("1"), task("2"), task("3"), task("4").after("3"), task("5").after("4")];
        let mut schedule = Schedule::new(Graph::new(&tasks).unwrap(), &[5, 5, 9, 1, 5, 5]);
        assert_eq!(start_all(&mut schedule), [3, 2, 0, 1]);
    }

    #[test]
    fn one_failure_loses_its_group_and_what_follows_and_nothing_else() {
        let mut schedule = staged_plan();
        start_all(&mut schedule);
        schedule.hand_in(0);
        start_all(&mut schedule);
        assert_eq!(schedule.lose(2), [0, 3]);
        let open: Vec<_> = (0..5).filter(|&task| schedule.is_open(task)).collect();
        assert_eq!((schedule.is_lost(1), open), (true, vec![4]));
    }
}
