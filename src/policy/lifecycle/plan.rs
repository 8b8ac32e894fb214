//! A plan's life. A step of a plan moves the tasks that it concerns along with it, all or none.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::correction::{Amendment, Intent, Seat};
use super::proof::Proof;
use super::rules::{Command, Refusal, Version, add_once, require};
use super::task::{TaskPhase, TaskState, Transition};
use crate::model::{
    CheckResult, Code, EventKind, Evolution, Failure, Id, Notice, NoticeCode, Oid, PlanOutcome, SandboxLevel, Status,
    Usage,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanPhase {
    Queued,
    Running,
    /// It has been stopped, and its workers are saving what they have.
    Stopping,
    Completed,
    /// Without success.
    Ended,
}

/// A move of a plan's branch, written down before it is made so that a crash can't hide it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Landing {
    pub branch: String,
    pub tip: Oid,
    pub check: Option<CheckResult>,
    /// Each task, with the commit before its work and the one that holds it.
    pub tasks: Vec<(Id, Oid, Oid)>,
    /// Members of their groups that changed nothing.
    #[serde(default)]
    pub unchanged: Vec<Id>,
    /// Tasks that had landed, and whose commits it rewrites.
    #[serde(default)]
    pub seats: Vec<(Id, Seat)>,
}

/// A plan's new footing, and what that means for its tasks.
#[derive(Clone, Debug)]
pub struct Rework {
    pub base: Oid,
    /// The commit that work lands on from now on.
    pub tip: Oid,
    /// New tasks. They may have steps too.
    pub born: Vec<TaskState>,
    pub steps: Vec<(Id, Vec<Transition>)>,
}

#[derive(Clone, Debug)]
pub enum PlanTransition {
    /// A new actor takes it over.
    Start,
    /// A check has run on the tip.
    Checked(CheckResult),
    /// Its goal has run on the tip. Without a result, it has no goal any more.
    Aimed(Option<CheckResult>),
    /// With the versions of the tasks whose work was judged.
    BeginLanding(Landing, Vec<Version>, Proof),
    AbortLanding,
    /// The branch has moved.
    Land,
    /// An optimisation has got further. Its best commit so far passed this check.
    Evolve {
        evolution: Box<Evolution>,
        best: (Oid, Option<CheckResult>),
        born: Vec<TaskState>,
    },
    /// It gets more tasks.
    Grow(Vec<TaskState>),
    /// The user wants a correction.
    Intend(Intent),
    /// The user has moved this branch to the new tip, which passes.
    Follow(String, Box<Rework>, Proof),
    /// Its first intent is carried out. The branch stays where it is until the next landing.
    Correct(Box<Rework>),
    /// Every task has landed, and the tip passes.
    Confirm(Proof),
    Complete,
    End(Failure),
    Resume {
        sandbox: SandboxLevel,
        trace_id: String,
    },
}

/// The tasks that a step needs.
pub enum Concerned {
    All,
    These(Vec<Id>),
}

pub struct PlanStep {
    pub plan: PlanState,
    pub tasks: Vec<TaskState>,
    pub events: Vec<(Id, EventKind)>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct PlanState {
    id: Id,
    version: u64,
    phase: PlanPhase,
    /// Why it has ended, or is to.
    error: Option<Failure>,
    notices: Vec<Notice>,
    base: Oid,
    commit: Option<Oid>,
    branch: Option<String>,
    check: Option<CheckResult>,
    #[serde(default)]
    goal: Option<CheckResult>,
    is_confirmed: bool,
    applied: bool,
    sandbox: SandboxLevel,
    trace_id: String,
    #[serde(flatten)]
    evolution: Option<Evolution>,
    landing: Option<Landing>,
    /// How many tasks have landed, those that were taken off again included.
    #[serde(default)]
    landings: u32,
    #[serde(default)]
    intents: Vec<Intent>,
    /// Where the branch still is, while nothing has landed since a correction.
    #[serde(default)]
    outdated_tip: Option<Oid>,
    /// The command that guards its branch. The journal keeps it with the job.
    #[serde(skip)]
    guard: Option<String>,
}

impl PlanState {
    pub fn new(id: Id, base: Oid, sandbox: SandboxLevel, trace_id: String, evolution: Option<Evolution>) -> Self {
        Self {
            id,
            version: 0,
            phase: PlanPhase::Queued,
            error: None,
            notices: Vec::new(),
            base,
            commit: None,
            branch: None,
            check: None,
            goal: None,
            is_confirmed: false,
            applied: false,
            sandbox,
            trace_id,
            evolution,
            landing: None,
            landings: 0,
            intents: Vec::new(),
            outdated_tip: None,
            guard: None,
        }
    }

    pub fn concerned_by(&self, transition: &PlanTransition) -> Concerned {
        let members = |landing: &Landing| {
            landing.tasks.iter().map(|(id, ..)| id).chain(&landing.unchanged).cloned().collect::<Vec<_>>()
        };
        match transition {
            PlanTransition::BeginLanding(landing, ..) => Concerned::These(members(landing)),
            PlanTransition::AbortLanding | PlanTransition::Land => {
                let seated = self.landing.iter().flat_map(|landing| &landing.seats).map(|(id, _)| id.clone());
                Concerned::These(self.landing.iter().flat_map(members).chain(seated).collect())
            }
            PlanTransition::Follow(..)
            | PlanTransition::Correct(_)
            | PlanTransition::Confirm(_)
            | PlanTransition::End(_) => Concerned::All,
            PlanTransition::Start
            | PlanTransition::Checked(_)
            | PlanTransition::Aimed(_)
            | PlanTransition::Evolve { .. }
            | PlanTransition::Grow(_)
            | PlanTransition::Intend(_)
            | PlanTransition::Complete
            | PlanTransition::Resume { .. } => Concerned::These(Vec::new()),
        }
    }

    /// `tasks` are those that the transition concerns.
    pub fn step(self, version: u64, transition: PlanTransition, tasks: Vec<TaskState>) -> Result<PlanStep, Refusal> {
        use PlanPhase::*;
        require(version == self.version, Refusal::Stale)?;
        let is_landing = self.landing.is_some();
        let mut step = PlanStep { plan: self, tasks: Vec::new(), events: Vec::new() };
        let plan = &mut step.plan;
        match (plan.phase, transition) {
            (Queued | Running, PlanTransition::Start) if plan.intents.is_empty() => {
                plan.hand_over(Running);
                step.events.push((plan.id.clone(), EventKind::Started { base: plan.tip().clone() }));
            }
            (Running | Stopping, PlanTransition::Checked(check)) => plan.check = Some(check),
            (Running | Stopping, PlanTransition::Aimed(goal)) => plan.goal = goal,
            (Running, PlanTransition::BeginLanding(landing, judged, proof)) if !is_landing => {
                require(landing.tip == *proof.commit() && proof.covers(plan.guard.as_ref()), Refusal::Unproven)?;
                plan.landing = Some(landing);
                let judged: HashMap<_, _> = judged.into_iter().map(|version| (version.id, version.number)).collect();
                for task in tasks {
                    let version = *judged.get(task.id()).ok_or(Refusal::Stale)?;
                    step.keep(task.step(version, Transition::BeginLanding(proof.clone()))?);
                }
            }
            (_, PlanTransition::AbortLanding) if is_landing => {
                plan.landing = None;
                tasks
                    .into_iter()
                    .filter(self::is_landing)
                    .try_for_each(|task| step.advance(task, [Transition::AbortLanding]))?;
            }
            (_, PlanTransition::Land) => step.land(tasks)?,
            (Running | Stopping, PlanTransition::Evolve { evolution, best: (commit, check), born }) => {
                require(plan.phase == Running || born.is_empty(), plan.stopped())?;
                plan.evolution = Some(*evolution);
                if plan.branch.is_none() {
                    plan.commit = Some(commit).filter(|commit| *commit != plan.base);
                    plan.check = check;
                }
                step.tasks = born;
            }
            (Running, PlanTransition::Grow(born)) if !plan.is_confirmed => step.tasks = born,
            (Queued, PlanTransition::Intend(intent)) => {
                plan.intents.retain(|earlier| *earlier != intent);
                plan.intents.push(intent);
            }
            (Queued, PlanTransition::Follow(branch, rework, proof)) if !is_landing => {
                require(*proof.commit() == rework.tip && proof.covers(plan.guard.as_ref()), Refusal::Unproven)?;
                plan.branch = Some(branch);
                plan.take_footing(&rework, rework.tip.clone());
                plan.check = proof.result_of(plan.guard.as_ref()).cloned();
                step.rework(*rework, tasks)?;
            }
            (Queued, PlanTransition::Correct(rework)) if !is_landing && !plan.intents.is_empty() => {
                if let Intent::Retry { .. } = plan.intents.remove(0) {
                    plan.notices.retain(|notice| notice.code != NoticeCode::EditNotRun);
                }
                plan.take_footing(&rework, plan.branch_tip().clone());
                step.rework(*rework, tasks)?;
            }
            (Running, PlanTransition::Confirm(proof)) => {
                let is_done = |task: &TaskState| {
                    plan.evolution.is_some() || task.phase() == TaskPhase::Completed || task.is_left_out()
                };
                require(!is_landing && !plan.is_rebuilding() && tasks.iter().all(is_done), Refusal::OutOfOrder)?;
                require(proof.commit() == plan.tip() && proof.covers(plan.guard.as_ref()), Refusal::Unproven)?;
                require(proof.covers(plan.goal.as_ref().map(|goal| &goal.command)), Refusal::Unproven)?;
                plan.check =
                    proof.result_of(plan.guard.as_ref()).cloned().or(plan.check.take().filter(|check| check.passed));
                plan.is_confirmed = true;
                step.drop_carriers(&tasks)?;
            }
            (Running | Stopping, PlanTransition::Complete) if plan.is_confirmed => step.finish(None),
            (Queued | Running | Stopping, PlanTransition::End(failure)) => {
                let failure = plan.error.take().unwrap_or(failure);
                plan.intents.clear();
                step.drop_carriers(&tasks)?;
                for task in tasks.into_iter().filter(|task| task.is_open() && task.phase() != TaskPhase::Landing) {
                    let cause = cause_for(&task, &failure);
                    step.advance(task, [Transition::End(cause)])?;
                }
                step.finish(Some(failure));
            }
            (_, PlanTransition::Resume { sandbox, trace_id }) if !is_landing => plan.resume(sandbox, trace_id),
            (Stopping | Ended, _) => return Err(plan.stopped()),
            _ => return Err(Refusal::OutOfOrder),
        }
        Ok(step)
    }

    /// `tasks` are all of its tasks for a stop or an apply, and otherwise none.
    pub fn obey(self, command: Command, tasks: Vec<TaskState>) -> Result<PlanStep, Refusal> {
        let mut step = PlanStep { plan: self, tasks: Vec::new(), events: Vec::new() };
        let plan = &mut step.plan;
        match (plan.phase, command.clone()) {
            (PlanPhase::Queued | PlanPhase::Running, Command::Stop(why)) => {
                plan.phase = PlanPhase::Stopping;
                plan.error = Some(why);
                tasks.into_iter().filter_map(|task| task.obey(command.clone()).ok()).for_each(|task| step.keep(task));
            }
            (_, Command::SetApplied(applied)) => {
                plan.applied = applied;
                plan.notices.retain(|notice| notice.code != NoticeCode::NotApplied);
                for task in tasks.into_iter().filter(TaskState::has_landed) {
                    step.keep(task.obey(command.clone())?);
                }
            }
            (_, Command::Warn(notice)) => add_once(&mut plan.notices, notice),
            (_, Command::Retract(code)) => plan.notices.retain(|notice| notice.code != code),
            _ => return Err(Refusal::OutOfOrder),
        }
        Ok(step)
    }

    fn hand_over(&mut self, phase: PlanPhase) {
        self.phase = phase;
        self.version += 1;
    }

    fn resume(&mut self, sandbox: SandboxLevel, trace_id: String) {
        let was_in_vain = self.error.take().is_some_and(|failure| failure.code == Code::NotBetter);
        // An optimisation that ran its course in vain gets as much again.
        if let Some(evolution) = self.evolution.as_mut().filter(|_| was_in_vain) {
            evolution.resumed_after = evolution.generation();
            evolution.stopped_by = None;
            evolution.elapsed_secs = 0.0;
        }
        self.notices.retain(|notice| !notice.code.ends_with_the_run());
        self.is_confirmed = false;
        self.sandbox = sandbox;
        self.trace_id = trace_id;
        self.hand_over(PlanPhase::Queued);
    }

    fn take_footing(&mut self, Rework { base, tip, .. }: &Rework, branch_tip: Oid) {
        if tip != self.tip() {
            self.check = None;
            self.applied = false;
        }
        self.base = base.clone();
        self.commit = Some(tip.clone()).filter(|tip| tip != base);
        self.outdated_tip = Some(branch_tip).filter(|at| at != tip && self.branch.is_some());
        self.notices.retain(|notice| notice.code != NoticeCode::BranchOutdated);
        if let Some(branch) = self.branch.as_ref().filter(|_| self.is_rebuilding()) {
            let message = format!("`{branch}` is still as it was before the correction, so don't merge it yet");
            self.notices.push(Notice::new(NoticeCode::BranchOutdated, message));
        }
    }

    fn stopped(&self) -> Refusal {
        Refusal::Stopped(self.id.clone(), self.error.clone().unwrap_or_else(Failure::cancelled))
    }

    pub fn guarded_by(self, guard: Option<String>) -> Self {
        Self { guard, ..self }
    }

    /// Without its name and its tasks.
    pub fn outcome(self) -> PlanOutcome {
        // A pass on the base says nothing about work that did not land.
        let is_of_base_alone = self.commit.is_none() && self.error.is_some();
        PlanOutcome {
            status: self.status(),
            check: self.check.filter(|check| !(check.passed && is_of_base_alone)),
            warnings: Notice::messages(&self.notices),
            notices: self.notices,
            goal: self.goal,
            id: self.id,
            base: self.base,
            commit: self.commit.filter(|_| self.outdated_tip.is_none()),
            branch: self.branch.filter(|_| self.outdated_tip.is_none()),
            applied: self.applied,
            name: None,
            tasks: Vec::new(),
            removed: Vec::new(),
            usage: Usage::default(),
            sandbox: self.sandbox,
            trace_id: self.trace_id,
            error: self.error,
            evolution: self.evolution,
        }
    }

    pub fn status(&self) -> Status {
        match self.phase {
            PlanPhase::Queued => Status::Queued,
            PlanPhase::Running => Status::Running,
            PlanPhase::Completed => Status::Completed,
            PlanPhase::Stopping | PlanPhase::Ended => {
                self.error.as_ref().map_or(Status::Failed, |why| Status::after(why.code))
            }
        }
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.phase, PlanPhase::Completed | PlanPhase::Ended)
    }

    pub fn version(&self) -> Version {
        Version { id: self.id.clone(), number: self.version }
    }

    pub fn phase(&self) -> PlanPhase {
        self.phase
    }

    pub fn trace_id(&self) -> &str {
        &self.trace_id
    }

    pub fn tip(&self) -> &Oid {
        self.commit.as_ref().unwrap_or(&self.base)
    }

    pub fn base(&self) -> &Oid {
        &self.base
    }

    /// Where brant left the branch.
    pub fn branch_tip(&self) -> &Oid {
        self.outdated_tip.as_ref().unwrap_or(self.tip())
    }

    /// Whether the branch has yet to follow a correction.
    pub fn is_rebuilding(&self) -> bool {
        self.outdated_tip.is_some()
    }

    pub fn intents(&self) -> &[Intent] {
        &self.intents
    }

    pub fn branch(&self) -> Option<&String> {
        self.branch.as_ref()
    }

    pub fn check(&self) -> Option<&CheckResult> {
        self.check.as_ref()
    }

    pub fn goal(&self) -> Option<&CheckResult> {
        self.goal.as_ref()
    }

    pub fn has_notice(&self, code: NoticeCode) -> bool {
        self.notices.iter().any(|notice| notice.code == code)
    }

    pub fn landing(&self) -> Option<&Landing> {
        self.landing.as_ref()
    }

    pub fn evolution(&self) -> Option<&Evolution> {
        self.evolution.as_ref()
    }

    /// Whether the branch holds all of the work, checked. Only applying it can have failed.
    pub fn is_whole(&self) -> bool {
        self.is_confirmed || (self.evolution.is_some() && self.branch.is_some())
    }
}

impl PlanStep {
    fn land(&mut self, tasks: Vec<TaskState>) -> Result<(), Refusal> {
        let Landing { branch, tip, check, tasks: commits, seats, .. } =
            self.plan.landing.take().ok_or(Refusal::OutOfOrder)?;
        let turns = self.plan.landings + 1..;
        self.plan.landings += commits.len() as u32;
        let land = |(turn, (id, base, commit))| {
            (id, Transition::Land { branch: branch.clone(), base, commit, check: check.clone(), turn })
        };
        let mut lands: HashMap<_, _> = turns.zip(commits).map(land).collect();
        let mut seats: HashMap<_, _> = seats.into_iter().collect();
        for task in tasks {
            if let Some(seat) = seats.remove(task.id()) {
                self.advance(task, [Transition::Amend(Amendment::Seat(seat))])?;
            } else if is_landing(&task) {
                let land = lands.remove(task.id());
                self.advance(task, land.into_iter().chain([Transition::Complete]))?;
            }
        }
        if self.plan.evolution.is_some() {
            self.events.push((self.plan.id.clone(), EventKind::Landed { branch: branch.clone(), commit: tip.clone() }));
        }
        self.plan.branch = Some(branch);
        self.plan.commit = Some(tip).filter(|tip| *tip != self.plan.base);
        self.plan.outdated_tip = None;
        self.plan.notices.retain(|notice| notice.code != NoticeCode::BranchOutdated);
        self.plan.check = check.or(self.plan.check.take().filter(|_| self.plan.evolution.is_some()));
        self.plan.applied = false;
        Ok(())
    }

    fn rework(&mut self, Rework { born, steps, .. }: Rework, tasks: Vec<TaskState>) -> Result<(), Refusal> {
        // The tests are counted again when the plan completes.
        self.plan.notices.retain(|notice| notice.code != NoticeCode::FewerTests);
        let mut steps: HashMap<_, _> = steps.into_iter().collect();
        let tasks: Vec<_> = tasks.into_iter().filter(|task| steps.contains_key(task.id())).collect();
        for task in tasks.into_iter().chain(born) {
            let transitions = steps.remove(task.id()).unwrap_or_default();
            self.advance(task, transitions)?;
        }
        let turns = self.tasks.iter().map(|task| task.progress().turn);
        self.plan.landings = turns.fold(self.plan.landings, u32::max);
        require(steps.is_empty(), Refusal::Stale)
    }

    /// A commit of the user's is a task only until it is back on the branch.
    fn drop_carriers(&mut self, tasks: &[TaskState]) -> Result<(), Refusal> {
        let carriers = tasks.iter().filter(|task| task.task().is_by_hand() && task.phase() == TaskPhase::Completed);
        carriers.cloned().try_for_each(|task| self.advance(task, [Transition::Amend(Amendment::Remove)]))
    }

    fn finish(&mut self, failure: Option<Failure>) {
        self.plan.hand_over(if failure.is_some() { PlanPhase::Ended } else { PlanPhase::Completed });
        self.plan.error = failure.clone();
        self.events.push((self.plan.id.clone(), EventKind::Finished { status: self.plan.status(), error: failure }));
    }

    /// For tasks that the plan owns already, and so at whatever version they have.
    fn advance(&mut self, task: TaskState, transitions: impl IntoIterator<Item = Transition>) -> Result<(), Refusal> {
        let mut stepped = (task, Vec::new());
        for transition in transitions {
            let version = stepped.0.version().number;
            let (task, events) = stepped.0.step(version, transition)?;
            stepped = (task, [stepped.1, events].concat());
        }
        self.keep(stepped);
        Ok(())
    }

    fn keep(&mut self, (task, events): (TaskState, Vec<EventKind>)) {
        self.events.extend(events.into_iter().map(|event| (task.id().clone(), event)));
        self.tasks.push(task);
    }
}

/// Format 1 recorded a landing task by task, so some may have completed.
fn is_landing(task: &TaskState) -> bool {
    task.phase() == TaskPhase::Landing
}

/// Why a task ends, if it is still open when its plan does.
fn cause_for(task: &TaskState, plans: &Failure) -> Failure {
    if task.progress().head.is_some() || matches!(plans.code, Code::Cancelled | Code::Interrupted) {
        return plans.clone();
    }
    Failure::never_began()
}
