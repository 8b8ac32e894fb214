//! Drives the state machines through random interleavings, and holds them to the three promises after every step.
//!
//! The actors here are careless on purpose: they act out of turn, skip checks, and go on after they were replaced.
//! Whatever the machines accept takes effect, so only their refusals keep the promises.

mod corrections;

use std::collections::BTreeMap;

use super::*;
use crate::model::{CheckResult, Code, Failure, Id, Oid, SandboxLevel, Status, Task};

const STEPS: usize = 300;
const GUARD: &str = "guard";

/// `MODEL_SEEDS=1000000` runs more.
#[test]
fn no_interleaving_breaks_a_promise() {
    let seeds = std::env::var("MODEL_SEEDS").map_or(3000, |seeds| seeds.parse().unwrap());
    let (mut completed, mut completed_after_correction) = (0, 0);
    for seed in 0..seeds {
        let mut world = World::new(seed);
        // A correction opens a completed plan again, so its last state doesn't tell.
        let (mut has_completed, mut has_completed_corrected) = (false, false);
        for _ in 0..STEPS {
            world.act();
            world.check_promises();
            let is_completed = world.plan.status() == Status::Completed;
            has_completed |= is_completed;
            has_completed_corrected |= is_completed && world.has_taken_work_off;
        }
        completed += u64::from(has_completed);
        completed_after_correction += u64::from(has_completed_corrected);
    }
    assert!(completed * 10 > seeds, "only {completed} plans got to their end, so little was tried");
    assert!(completed_after_correction * 50 > seeds, "only {completed_after_correction} did after a rebuild");
}

/// What is so of a task, whatever its state says.
#[derive(Default)]
struct Truth {
    /// The last work that its rightful owner saved.
    work: Option<Oid>,
    turns: u32,
    last_steer: i64,
    is_cancelled: bool,
    is_paid_for: bool,
    is_rejected: bool,
    attempts: u32,
    owner: Option<usize>,
}

#[derive(Clone)]
struct Worker {
    task: usize,
    version: u64,
    progress: Progress,
}

#[derive(Clone)]
struct Judged {
    landing: Landing,
    versions: Vec<Version>,
    proof: Proof,
    work: Vec<(usize, Oid)>,
}

struct World {
    seed: u64,
    rng: fastrand::Rng,
    plan: PlanState,
    tasks: Vec<TaskState>,
    truths: Vec<Truth>,
    workers: Vec<Worker>,
    judged: Option<Judged>,
    moving: Option<Judged>,
    /// What work lands on. After a correction the branch is elsewhere, until the next landing.
    tip: Oid,
    branch: Oid,
    on_branch: BTreeMap<usize, Oid>,
    commits: u64,
    has_taken_work_off: bool,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (id, base) = (Id::new("p-plan"), Oid::new("0"));
        let task = |number: usize| {
            let task = Task { check: rng.bool().then(|| format!("own{}", rng.u8(..2))), ..Task::prompt("") };
            TaskState::new(Id::new(number.to_string()), task, Some(id.clone()), SandboxLevel::None, "")
        };
        let tasks: Vec<_> = (0..1 + seed as usize % 4).map(task).collect();
        let plan = PlanState::new(id, base.clone(), SandboxLevel::None, String::new(), None);
        let mut world = Self {
            seed,
            rng,
            plan: plan.guarded_by(Some(GUARD.into())),
            truths: tasks.iter().map(|_| Truth::default()).collect(),
            tasks,
            workers: Vec::new(),
            judged: None,
            moving: None,
            branch: base.clone(),
            tip: base,
            on_branch: BTreeMap::new(),
            commits: 0,
            has_taken_work_off: false,
        };
        world.step_plan(PlanTransition::Start);
        world
    }

    fn act(&mut self) {
        let task = self.rng.usize(..self.tasks.len());
        match self.rng.u8(..104) {
            0..8 if self.tasks[task].phase() == TaskPhase::Queued => self.assign(task),
            0 => self.assign(task),
            1..50 => self.work(task),
            50..52 => self.conflict(task),
            52..62 => self.judge(),
            62..72 => self.begin_landing(),
            72..82 => self.move_branch(),
            82..85 => self.settle(),
            85 => self.cancel(task),
            86..90 => self.steer(task),
            90 if self.rng.bool() => self.cancel_plan(),
            90 => drop(self.step_plan(PlanTransition::End(Failure::new(Code::GitFailed, "")))),
            91 => self.crash(),
            92..95 if !self.plan.is_open() || self.tasks[task].phase() == TaskPhase::Ended => self.resume(),
            92 => self.resume(),
            95 => drop(self.step(task, Transition::Complete)),
            100 => self.correct(task),
            101 if !self.plan.is_open() => self.correct(task),
            102 => self.tidy(),
            103 if self.rng.u8(..4) == 0 => self.follow(task),
            _ => self.finish(),
        }
    }

    fn check_promises(&mut self) {
        let seed = self.seed;
        for (place, (task, truth)) in self.tasks.iter().zip(&mut self.truths).enumerate() {
            let attempts = task.clone().outcome().attempts;
            assert!(std::mem::replace(&mut truth.attempts, attempts) <= attempts, "seed {seed}: an attempt was erased");
            assert!(!truth.is_rejected || task.has_failed_with(Code::Rejected), "seed {seed}: a rejection was undone");
            let landed = self.on_branch.get(&place);
            if task.status() == Status::Completed {
                assert_eq!(landed, truth.work.as_ref(), "seed {seed}: completed, and its work is not on the branch");
            } else {
                assert_eq!(task.progress().commit, truth.work, "seed {seed}: work was lost");
                assert!(landed.is_none() || task.phase() == TaskPhase::Landing, "seed {seed}: a landing was lost");
            }
            assert_eq!(task.progress().usage.turns, truth.turns, "seed {seed}: a model call was lost");
            assert!(
                !task.is_reviewed() || task.progress().base.is_none() || task.progress().steered == truth.last_steer,
                "seed {seed}: steering was lost"
            );
            assert!(!truth.is_cancelled || task.status() == Status::Cancelled, "seed {seed}: a cancel doesn't show");
        }
        if self.plan.status() == Status::Completed {
            let is_done = |(task, truth): (&TaskState, &Truth)| task.status() == Status::Completed || truth.is_rejected;
            assert!(self.tasks.iter().zip(&self.truths).all(is_done), "seed {seed}: a task is left");
            let is_current = self.plan.branch().is_none() || self.branch == self.tip;
            assert!(is_current, "seed {seed}: completed, and the branch is from before a correction");
            assert!(*self.plan.tip() == self.tip && self.passes(GUARD, &self.tip), "seed {seed}: completed, and red");
        }
    }

    fn passes(&self, command: &str, commit: &Oid) -> bool {
        let mix =
            command.bytes().chain(commit.bytes()).fold(self.seed, |mix, byte| mix.wrapping_mul(131) + u64::from(byte));
        fastrand::Rng::with_seed(mix).u8(..5) > 0
    }

    fn new_commit(&mut self) -> Oid {
        self.commits += 1;
        Oid::new(self.commits.to_string())
    }

    /// Now and then it forgets a check, or runs it on another commit.
    fn prove(&mut self, commit: &Oid, commands: Vec<String>) -> Option<Proof> {
        let mut checks = Vec::new();
        for command in commands {
            let tree = if self.rng.u8(..20) == 0 { self.new_commit() } else { commit.clone() };
            let check = CheckResult {
                passed: self.passes(&command, &tree),
                command,
                tree,
                digest: None,
                log: "".into(),
                build: None,
            };
            checks.extend((self.rng.u8(..10) > 0).then_some(check));
        }
        Proof::new(commit.clone(), commit, checks).ok()
    }

    fn step_at(&mut self, task: usize, version: u64, transition: Transition) -> bool {
        self.tasks[task].clone().step(version, transition).map(|(state, _)| self.tasks[task] = state).is_ok()
    }

    fn step(&mut self, task: usize, transition: Transition) -> bool {
        self.step_at(task, self.tasks[task].version().number, transition)
    }

    fn command(&mut self, task: usize, command: Command) -> bool {
        self.tasks[task].clone().obey(command).map(|(state, _)| self.tasks[task] = state).is_ok()
    }

    fn step_plan(&mut self, transition: PlanTransition) -> bool {
        let tasks = match self.plan.concerned_by(&transition) {
            Concerned::All => self.tasks.clone(),
            Concerned::These(ids) => self.tasks.iter().filter(|task| ids.contains(task.id())).cloned().collect(),
        };
        self.plan.clone().step(self.plan.version().number, transition, tasks).map(|step| self.keep(step)).is_ok()
    }

    fn keep(&mut self, step: PlanStep) {
        self.plan = step.plan;
        for task in step.tasks {
            let place: usize = task.id().parse().unwrap();
            self.tasks[place] = task;
        }
    }

    fn assign(&mut self, task: usize) {
        if self.step(task, Transition::Assign) {
            self.truths[task].owner = Some(self.workers.len());
            let state = &self.tasks[task];
            self.workers.push(Worker { task, version: state.version().number, progress: state.progress().clone() });
        }
    }

    /// The task's latest worker acts, or now and then an earlier one, whether or not the task is still its own.
    fn work(&mut self, task: usize) {
        let back = if self.rng.u8(..5) == 0 { 1 } else { 0 };
        let Some(number) = (0..self.workers.len()).filter(|&number| self.workers[number].task == task).nth_back(back)
        else {
            return;
        };
        let Worker { version, mut progress, .. } = self.workers[number].clone();
        let seed = self.seed;
        let transition = match self.rng.u8(..20) {
            0..6 => {
                progress.base = Some(self.tip.clone());
                progress.head = progress.base.clone();
                Transition::Start(Box::new(progress.clone()))
            }
            6..12 if progress.head.is_some() => {
                progress.commit = Some(self.new_commit());
                progress.usage.turns += 1;
                progress.steered = self.truths[task].last_steer;
                Transition::Report(Box::new(progress.clone()))
            }
            19 => Transition::End(Failure::new(Code::GaveUp, "")),
            _ => Transition::HandIn,
        };
        let was_open = self.tasks[task].is_open();
        if !self.step_at(task, version, transition.clone()) {
            return;
        }
        let truth = &mut self.truths[task];
        assert!(truth.owner == Some(number) || !was_open, "seed {seed}: a former worker changed the task");
        match transition {
            Transition::Start(_) => assert!(!truth.is_cancelled && !truth.is_paid_for, "seed {seed}: it began in vain"),
            Transition::Report(_) if truth.owner == Some(number) => {
                truth.work.clone_from(&progress.commit);
                truth.turns = progress.usage.turns;
            }
            Transition::HandIn => truth.is_paid_for = true,
            _ => {}
        }
        self.workers[number].progress = progress;
    }

    fn conflict(&mut self, task: usize) {
        let failure = Failure::new(Code::Conflict, "");
        if self.rng.u8(..4) == 0 {
            self.step(task, Transition::Reject(None, failure));
            return;
        }
        let progress = Progress { commit: Some(self.new_commit()), ..self.tasks[task].progress().clone() };
        if self.step(task, Transition::SendBack(Box::new(progress.clone()), failure)) {
            self.truths[task].work = progress.commit;
            self.truths[task].is_paid_for = false;
        }
    }

    fn judge(&mut self) {
        let is_picked = |task: &TaskState| task.phase() == TaskPhase::HandedIn || self.rng.u8(..10) == 0;
        let picked: Vec<_> = self.tasks.iter().map(is_picked).collect();
        let members: Vec<_> = (0..picked.len()).filter(|&task| picked[task]).collect();
        let tip = self.new_commit();
        let own = members.iter().filter_map(|&task| self.tasks[task].task().check.clone());
        let Some(proof) = self.prove(&tip, own.chain([GUARD.to_owned()]).collect()) else { return };
        let (changed, unchanged): (Vec<usize>, Vec<_>) =
            members.iter().partition(|&&task| self.tasks[task].progress().commit.is_some());
        let id = |task: usize| self.tasks[task].id().clone();
        let landing = Landing {
            branch: "branch".into(),
            tip: tip.clone(),
            check: None,
            tasks: changed.iter().map(|&task| (id(task), self.tip.clone(), tip.clone())).collect(),
            unchanged: unchanged.into_iter().map(id).collect(),
            seats: Vec::new(),
        };
        let versions = members.iter().map(|&task| self.tasks[task].version()).collect();
        let work = changed.iter().map(|&task| (task, self.tasks[task].progress().commit.clone().unwrap())).collect();
        self.judged = Some(Judged { landing, versions, proof, work }).filter(|_| !members.is_empty());
    }

    fn begin_landing(&mut self) {
        let Some(judged) = self.judged.take() else { return };
        if self.step_plan(PlanTransition::BeginLanding(
            judged.landing.clone(),
            judged.versions.clone(),
            judged.proof.clone(),
        )) {
            self.moving = Some(judged);
        }
    }

    fn move_branch(&mut self) {
        let Some(Judged { proof, work, .. }) = self.moving.take() else { return };
        let seed = self.seed;
        self.tip = proof.commit().clone();
        self.branch = self.tip.clone();
        assert!(self.passes(GUARD, &self.tip), "seed {seed}: the branch is red");
        for (task, commit) in work {
            let own = self.tasks[task].task().check.as_ref();
            assert!(own.is_none_or(|own| self.passes(own, &self.tip)), "seed {seed}: a task's own check is red");
            assert!(!self.truths[task].is_cancelled, "seed {seed}: a cancelled task landed");
            assert!(!self.truths[task].is_rejected, "seed {seed}: a rejected task landed");
            assert_eq!(self.truths[task].work.as_ref(), Some(&commit), "seed {seed}: outdated work landed");
            assert_eq!(self.on_branch.insert(task, commit), None, "seed {seed}: a task landed twice");
        }
        if self.rng.u8(..4) > 0 {
            self.settle();
        }
    }

    fn settle(&mut self) {
        self.moving = None;
        let has_moved = self.plan.landing().is_some_and(|landing| landing.tip == self.branch);
        self.step_plan(if has_moved { PlanTransition::Land } else { PlanTransition::AbortLanding });
    }

    fn can_be_cancelled(&self, task: usize) -> bool {
        matches!(self.tasks[task].phase(), TaskPhase::Queued | TaskPhase::Working | TaskPhase::HandedIn)
    }

    fn cancel(&mut self, task: usize) {
        self.truths[task].is_cancelled |= self.can_be_cancelled(task);
        self.command(task, Command::Stop(Failure::cancelled()));
    }

    fn cancel_plan(&mut self) {
        let Ok(step) = self.plan.clone().obey(Command::Stop(Failure::cancelled()), self.tasks.clone()) else { return };
        (0..self.tasks.len()).for_each(|task| self.truths[task].is_cancelled |= self.can_be_cancelled(task));
        self.keep(step);
    }

    fn steer(&mut self, task: usize) {
        let number = self.truths[task].last_steer + 1;
        if self.command(task, Command::Steer(number)) {
            self.truths[task].last_steer = number;
        }
    }

    /// The plan's actor forgets all that it knew. Its workers go on.
    fn crash(&mut self) {
        self.judged = None;
        self.settle();
        self.step_plan(PlanTransition::Start);
    }

    fn resume(&mut self) {
        if self.plan.status() == Status::Completed {
            return;
        }
        self.settle();
        for task in 0..self.tasks.len() {
            if self.step(task, Transition::Resume { sandbox: SandboxLevel::None, trace_id: String::new() }) {
                self.truths[task].is_cancelled = false;
                self.truths[task].owner = None;
            }
        }
        self.step_plan(PlanTransition::Resume { sandbox: SandboxLevel::None, trace_id: String::new() });
        self.step_plan(PlanTransition::Start);
    }

    fn finish(&mut self) {
        let tip = self.plan.tip().clone();
        if let Some(proof) = self.prove(&tip, vec![GUARD.to_owned()]) {
            self.step_plan(PlanTransition::Confirm(proof));
        }
        self.step_plan(PlanTransition::Complete);
    }
}
