//! A plan's life. A step of a plan moves the tasks that it concerns along with it, all or none.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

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
                Concerned::These(self.landing.as_ref().map(members).unwrap_or_default())
            }
            PlanTransition::Confirm(_) | PlanTransition::End(_) => Concerned::All,
            PlanTransition::Start
            | PlanTransition::Checked(_)
            | PlanTransition::Aimed(_)
            | PlanTransition::Evolve { .. }
            | PlanTransition::Grow(_)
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
            (Queued | Running, PlanTransition::Start) => {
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
                landing_ones(tasks).try_for_each(|task| step.advance(task, [Transition::AbortLanding]))?;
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
            (Running, PlanTransition::Confirm(proof)) => {
                let is_done = |task: &TaskState| plan.evolution.is_some() || task.phase() == TaskPhase::Completed;
                require(!is_landing && tasks.iter().all(is_done), Refusal::OutOfOrder)?;
                require(proof.commit() == plan.tip() && proof.covers(plan.guard.as_ref()), Refusal::Unproven)?;
                require(proof.covers(plan.goal.as_ref().map(|goal| &goal.command)), Refusal::Unproven)?;
                plan.check =
                    proof.result_of(plan.guard.as_ref()).cloned().or(plan.check.take().filter(|check| check.passed));
                plan.is_confirmed = true;
            }
            (Running | Stopping, PlanTransition::Complete) if plan.is_confirmed => step.finish(None),
            (Queued | Running | Stopping, PlanTransition::End(failure)) => {
                let failure = plan.error.take().unwrap_or(failure);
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
            commit: self.commit,
            branch: self.branch,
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
        let Landing { branch, tip, check, tasks: commits, .. } = self.plan.landing.take().ok_or(Refusal::OutOfOrder)?;
        let mut commits: HashMap<_, _> = commits.into_iter().map(|(id, base, commit)| (id, (base, commit))).collect();
        for task in landing_ones(tasks) {
            let land = |(base, commit)| Transition::Land { branch: branch.clone(), base, commit, check: check.clone() };
            let land = commits.remove(task.id()).map(land);
            self.advance(task, land.into_iter().chain([Transition::Complete]))?;
        }
        if self.plan.evolution.is_some() {
            self.events.push((self.plan.id.clone(), EventKind::Landed { branch: branch.clone(), commit: tip.clone() }));
        }
        self.plan.branch = Some(branch);
        self.plan.commit = Some(tip);
        self.plan.check = check.or(self.plan.check.take().filter(|_| self.plan.evolution.is_some()));
        self.plan.applied = false;
        Ok(())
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
fn landing_ones(tasks: Vec<TaskState>) -> impl Iterator<Item = TaskState> {
    tasks.into_iter().filter(|task| task.phase() == TaskPhase::Landing)
}

/// Why a task ends, if it is still open when its plan does.
fn cause_for(task: &TaskState, plans: &Failure) -> Failure {
    if task.progress().head.is_some() || matches!(plans.code, Code::Cancelled | Code::Interrupted) {
        return plans.clone();
    }
    Failure::never_began()
}
