//! The user's corrections, made as carelessly as the actors' steps: at any moment, and with steps left out.

use super::{GUARD, Judged, World};
use crate::model::{Code, Failure, Id, Oid, SandboxLevel};
use crate::policy::lifecycle::{
    Amendment, Intent, Landing, PlanTransition, Rework, Seat, TaskPhase, TaskState, Transition,
};

#[derive(Clone, Copy, PartialEq)]
enum Wish {
    Retry,
    RetryAfresh,
    Reject,
    Settle,
    Rebase,
}

impl World {
    pub(super) fn correct(&mut self, target: usize) {
        use Wish::*;
        let wish = [Retry, RetryAfresh, Reject, Settle, Rebase][self.rng.usize(..5)];
        self.reopen();
        if self.rng.u8(..10) > 0 {
            self.step_plan(PlanTransition::Intend(Intent::Follow));
        }
        let is_completed = |task: &usize| self.tasks[*task].phase() == TaskPhase::Completed;
        let is_rebuilt = wish == Rebase || (is_completed(&target) && wish != Settle);
        let stays = |task: usize| self.tasks[task].is_settled() && (task != target || wish == Rebase);
        let taken_off: Vec<_> =
            (0..self.tasks.len()).filter(|task| is_rebuilt && is_completed(task) && !stays(*task)).collect();
        let amendment = match wish {
            Retry | RetryAfresh => {
                Some(Amendment::Retry { hint: None, is_fresh: wish == RetryAfresh, note: String::new() })
            }
            Reject => Some(dismissal()),
            Settle => Some(Amendment::Settle(String::new())),
            Rebase => None,
        };
        let steps_of = |task: usize| {
            let take_off = taken_off.contains(&task).then_some(Amendment::TakeOff(None));
            let amendments = take_off.into_iter().chain(amendment.clone().filter(|_| task == target));
            (self.tasks[task].id().clone(), amendments.map(Transition::Amend).collect())
        };
        let steps = (0..self.tasks.len()).map(steps_of).collect();
        let tip = if is_rebuilt { self.new_commit() } else { self.tip.clone() };
        let before = self.tasks.clone();
        let had_begun = self.tasks[target].progress().base.is_some();
        if self.step_plan(PlanTransition::Correct(self.rework(&tip, steps))) {
            self.tip = tip;
            self.has_taken_work_off |= !taken_off.is_empty();
            taken_off.iter().for_each(|&task| self.take_off(task, &before));
            let truth = &mut self.truths[target];
            if wish != Rebase {
                truth.is_rejected = wish == Reject;
                truth.is_cancelled = false;
                truth.is_paid_for &= wish == Reject;
                truth.owner = None;
            }
            // An attempt's ref keeps what is set aside here.
            truth.work.take_if(|_| had_begun && matches!(wish, RetryAfresh | Settle));
        }
        // A kill may come between a correction and the start.
        if self.rng.u8(..4) > 0 {
            self.step_plan(PlanTransition::Start);
        }
    }

    /// The user has rewritten the branch, and perhaps reverted a task on it.
    pub(super) fn follow(&mut self, target: usize) {
        if self.plan.is_rebuilding() || self.plan.landing().is_some() {
            return;
        }
        self.reopen();
        let tip = self.new_commit();
        let is_reverted = self.rng.bool();
        let amendments = match is_reverted {
            _ if !self.on_branch.contains_key(&target) => Vec::new(),
            true => vec![Amendment::TakeOff(None), dismissal()],
            false => {
                vec![Amendment::Seat(Seat { branch: "branch".into(), commit: tip.clone(), parent: None, turn: None })]
            }
        };
        let steps = vec![(self.tasks[target].id().clone(), amendments.into_iter().map(Transition::Amend).collect())];
        let before = self.tasks.clone();
        let proven = if self.rng.u8(..10) == 0 { self.tip.clone() } else { tip.clone() };
        let Some(proof) = self.prove(&proven, vec![GUARD.to_owned()]) else { return };
        if self.step_plan(PlanTransition::Follow("branch".into(), self.rework(&tip, steps), proof)) {
            assert!(self.passes(GUARD, &tip), "seed {}: it builds on a red commit of the user's", self.seed);
            self.branch = tip.clone();
            self.tip = tip;
            if is_reverted && self.on_branch.contains_key(&target) {
                self.take_off(target, &before);
                self.truths[target].is_rejected = true;
            }
        }
        self.step_plan(PlanTransition::Start);
    }

    /// Moves the branch to the tip, with no new work.
    pub(super) fn tidy(&mut self) {
        let tip = self.tip.clone();
        let Some(proof) = self.prove(&tip, vec![GUARD.to_owned()]).filter(|_| self.plan.is_rebuilding()) else {
            return;
        };
        let (tasks, unchanged, seats) = Default::default();
        let landing = Landing { branch: "branch".into(), tip, check: None, tasks, unchanged, seats };
        self.judged = Some(Judged { landing, versions: Vec::new(), proof, work: Vec::new() });
        self.begin_landing();
    }

    /// The commit that landed stands for the task's work from now on.
    fn take_off(&mut self, task: usize, before: &[TaskState]) {
        self.on_branch.remove(&task);
        self.truths[task].work.clone_from(&before[task].progress().commit);
    }

    /// Now and then it forgets to, and corrects a plan that is running.
    fn reopen(&mut self) {
        if self.rng.u8(..10) > 0 {
            self.judged = None;
            self.settle();
            self.step_plan(PlanTransition::Resume { sandbox: SandboxLevel::None, trace_id: String::new() });
        }
    }

    fn rework(&self, tip: &Oid, steps: Vec<(Id, Vec<Transition>)>) -> Box<Rework> {
        Box::new(Rework { base: self.plan.base().clone(), tip: tip.clone(), born: Vec::new(), steps })
    }
}

fn dismissal() -> Amendment {
    Amendment::Dismiss { why: Failure::new(Code::Rejected, ""), frees_dependants: false }
}
