//! While a branch is rebuilt, a task waits until those of earlier stretches have landed or failed.

use std::collections::HashMap;

use super::graph::Graph;
use super::lifecycle::TaskState;
use super::schedule::Schedule;

pub struct Stretches {
    of: Vec<u32>,
    /// The tasks that may still hold others up, the earliest last.
    pending: Vec<usize>,
    by_hand: Vec<usize>,
}

impl Stretches {
    /// No task comes out earlier than one that it waits for, however the plan was edited, so none waits for ever.
    pub fn new(tasks: &[TaskState], graph: &Graph) -> Self {
        let own = |task: &TaskState| if task.is_open() { task.progress().stretch } else { 0 };
        let mut of: Vec<_> = tasks.iter().map(own).collect();
        let mut pending: Vec<_> = (0..tasks.len()).filter(|&task| tasks[task].is_open()).collect();
        pending.sort_by_key(|&task| graph.wave[task]);
        let sweeps = pending.iter().filter(|&&task| tasks[task].task().sweep.is_some());
        let sweeps: HashMap<_, _> = sweeps.map(|&task| (tasks[task].task().name.as_str(), task)).collect();
        let mut has_changed = of.iter().any(|&stretch| stretch > 0);
        while has_changed {
            let before = of.clone();
            for &task in &pending {
                let leader = graph.group(task)[0];
                of[task] = graph.after[task].iter().map(|&other| of[other]).fold(of[task].max(of[leader]), u32::max);
                of[leader] = of[task];
                let state = &tasks[task];
                if let Some(&sweep) = state.task().item().and_then(|_| sweeps.get(state.task().family())) {
                    of[sweep] = of[sweep].max(of[task]);
                    // An item that has never landed waits for its sweep to judge it.
                    if state.progress().turn == 0 {
                        of[task] = of[sweep];
                    }
                }
            }
            has_changed = of != before;
        }
        pending.sort_by_key(|&task| std::cmp::Reverse(of[task]));
        let is_wanted = |task: &TaskState| task.task().is_by_hand() && !task.is_left_out();
        let by_hand: Vec<_> = (0..tasks.len()).filter(|&task| is_wanted(&tasks[task])).collect();
        by_hand.iter().for_each(|&task| of[task] = of[task].max(tasks[task].progress().stretch));
        Self { of, pending, by_hand }
    }

    /// On a red tip nothing lands until it passes together with later work, so handing in is enough there.
    pub fn advance(&mut self, schedule: &Schedule, is_red: bool) {
        let is_through = |task: &mut usize| !schedule.is_open(*task) || (is_red && schedule.has_handed_in(*task));
        while self.pending.pop_if(is_through).is_some() {}
    }

    pub fn must_wait(&self, task: usize) -> bool {
        self.pending.last().is_some_and(|&earliest| self.of[earliest] < self.of[task])
    }

    /// A commit of the user's that came before the task, and could not be put back.
    pub fn missing_commit(&self, task: usize, schedule: &Schedule) -> Option<usize> {
        self.by_hand.iter().copied().find(|&commit| self.of[commit] < self.of[task] && schedule.is_lost(commit))
    }
}
