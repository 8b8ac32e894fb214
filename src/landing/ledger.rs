//! A running plan's record: all that it writes to the journal and to its branch.

use std::sync::Arc;

use super::branch::{land, settle};
use super::round::{Piece, Unit};
use crate::git::{Change, Conflict, Stacked, Wording, start_ref};
use crate::job::{Executor, Job, check_failure};
use crate::model::{Action, Build, CheckResult, Code, Failure, Id, NoticeCode, Oid, Result, Task};
use crate::policy::commits::commit_message;
use crate::policy::graph::Graph;
use crate::policy::lifecycle::{
    Command, Landing, PlanState, PlanTransition, Proof, Refusal, TaskPhase, TaskState, Transition, Version,
};
use crate::policy::schedule::{Schedule, likely_size};
use crate::policy::stretches::Stretches;
use crate::telemetry::spans;

pub struct Ledger {
    pub executor: Executor,
    pub(super) plan: PlanState,
    pub entries: Vec<Entry>,
}

/// A plan as the journal has it.
pub struct Opened {
    pub ledger: Ledger,
    pub schedule: Schedule,
    pub stretches: Stretches,
    /// The tasks that have ended, the rejected ones first.
    pub ended: Vec<usize>,
}

/// What is kept in memory of each task.
pub struct Entry {
    /// As of its hand-in.
    pub version: Version,
    /// Without its prompt, which may be long.
    pub task: Task,
    pub session: Option<String>,
    /// Open from the task's start until it has landed or failed.
    pub span: Option<spans::Lasting>,
    /// Where it starts next, if that is not the tip.
    pub restart_from: Option<Oid>,
    /// Its work was waiting to land when the plan was read, and has not been collected.
    pub is_waiting: bool,
    /// Its place in the rebuilding of the branch, if it has been on the branch before.
    pub turn: Option<u32>,
    pub standing: Standing,
    pub(super) piece: Option<Piece>,
}

/// What the user has said of a task.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Wanted,
    Settled,
    Rejected,
    /// It depends on a task that was rejected.
    LeftOut,
}

impl Entry {
    fn of(state: &TaskState) -> Self {
        let (task, progress) = (state.task(), state.progress());
        let standing = match () {
            () if state.is_settled() => Standing::Settled,
            () if state.has_failed_with(Code::Rejected) => Standing::Rejected,
            () if state.is_left_out() => Standing::LeftOut,
            () => Standing::Wanted,
        };
        // The items of a group start where their findings were found, unless the branch has been rebuilt since.
        let item = task.item().filter(|_| task.staged && progress.stretch == 0);
        Self {
            version: state.version(),
            task: Task { check: task.check.clone().filter(|_| standing == Standing::Wanted), ..without_prompt(task) },
            session: state.session().map(str::to_owned),
            span: None,
            restart_from: item.map(|item| item.base.clone()),
            is_waiting: state.phase() == TaskPhase::HandedIn,
            turn: Some(progress.turn).filter(|turn| *turn > 0),
            standing,
            piece: None,
        }
    }

    pub fn is_left_out(&self) -> bool {
        matches!(self.standing, Standing::Rejected | Standing::LeftOut)
    }
}

impl Ledger {
    /// Reads the plan, settles a landing that a crash cut short, and checks the tip.
    pub async fn open(job: &Arc<Job>) -> Result<Opened> {
        let mut ledger = Self { executor: Executor::of(job), plan: settle(job).await?, entries: Vec::new() };
        ledger.step(PlanTransition::Start).await?;
        let tasks = job.store().tasks_of(&job.id).await?;
        let sizes: Vec<_> = tasks.iter().map(|state| likely_size(state.task())).collect();
        let mut schedule = Schedule::new(Graph::of(&tasks)?, &sizes);
        let mut ended = Vec::new();
        for (place, task) in tasks.iter().enumerate() {
            if task.phase() == TaskPhase::Completed || task.frees_dependants() {
                schedule.land(place);
            } else if task.phase() == TaskPhase::Ended {
                ended.push(place);
            }
        }
        ledger.entries = tasks.iter().map(Entry::of).collect();
        ended.sort_by_key(|&task| ledger.entries[task].standing != Standing::Rejected);
        let was_misled = ledger.plan.has_notice(NoticeCode::StaleBuild) && ledger.plan.branch().is_some();
        if was_misled {
            job.distrust_builds();
        }
        // What has landed is confirmed at the end.
        let build = if ledger.plan.branch().is_some() { Build::Warm } else { Build::Clean };
        if let Err(check) = ledger.check_tip(build).await?
            && !job.request.allow_red_base
            && !was_misled
            && !ledger.plan.is_rebuilding()
        {
            let fix = "If it passes for you, `brant doctor` says what the sandbox lacks. \
                Otherwise make it pass first, or set allow_red_base = true.";
            let failure = Failure::new(Code::BaseCheckFailed, check_failure(&check).at("before any change").message);
            return Err(failure.hint(format!("The log is {}. {fix}", check.log.display())));
        }
        ledger.look_ahead(&tasks).await?;
        Ok(Opened { stretches: Stretches::new(&tasks, &schedule.graph), ledger, schedule, ended })
    }

    pub(super) fn job(&self) -> &Job {
        &self.executor.job
    }

    pub(super) async fn step(&mut self, transition: PlanTransition) -> Result<()> {
        self.plan =
            self.job().store().plan_transition(self.plan.version(), transition).await?.map_err(Refusal::failure)?;
        Ok(())
    }

    pub(super) async fn check_tip(&mut self, build: Build) -> Result<Result<Proof, CheckResult>> {
        let guard = self.job().request.check.clone();
        let proven = self.executor.prove(self.tip(), &Vec::from_iter(&guard), build).await?;
        let result = proven.as_ref().map_or_else(Some, |proof| proof.result_of(guard.as_ref()));
        if let Some(check) = result.filter(|check| self.plan.check() != Some(check)) {
            self.step(PlanTransition::Checked(check.clone())).await?;
        }
        Ok(proven)
    }

    pub fn tip(&self) -> &Oid {
        self.plan.tip()
    }

    pub fn is_rebuilding(&self) -> bool {
        self.plan.is_rebuilding()
    }

    /// How the plan's check fails on the tip, if it does.
    pub fn red(&self) -> Option<&CheckResult> {
        self.plan.check().filter(|check| !check.passed && self.job().request.check.as_ref() == Some(&check.command))
    }

    pub fn red_base_failure(&self) -> Failure {
        let log = self.red().map(|check| format!(" The log is {}.", check.log.display())).unwrap_or_default();
        if self.plan.is_rebuilding() {
            let message = "the check fails without the work that was taken off, so the branch was not moved";
            let hint = format!(
                "The work is kept.{log} `brant retry` the task that was taken off, and `brant resume` the plan."
            );
            return Failure::new(Code::BaseCheckFailed, message).hint(hint);
        }
        Failure::new(Code::BaseCheckFailed, "the check failed before any change, and no task has made it pass").hint(format!(
            "The work is kept.{log} Resume the plan with a task that mends the check; one that it comes after must be `staged`."
        ))
    }

    pub fn id(&self, task: usize) -> &Id {
        &self.entries[task].version.id
    }

    pub fn unit(&self, member: usize, graph: &Graph, mends_part: Option<bool>) -> Unit {
        let group = graph.group(member);
        let piece = |&task: &usize| {
            let is_built_on = graph.dependants[task].iter().any(|&other| graph.group_of[other] == graph.group_of[task]);
            self.entries[task].piece.clone().map(|piece| Piece { is_built_on, ..piece })
        };
        let checks = group.iter().filter_map(|&task| self.entries[task].task.check.clone()).collect();
        Unit { member, pieces: group.iter().filter_map(piece).collect(), checks, mends_part }
    }

    /// The tip with the unlanded work of these tasks on top, unless they have none.
    pub async fn stack_for(&self, task: usize, others: &[usize]) -> Result<Option<Result<Stacked, Conflict>>> {
        let changes = self.changes_of(others);
        if changes.is_empty() {
            return Ok(None);
        }
        Ok(self.job().git.stack(self.id(task), self.tip().clone(), vec![changes]).await?.pop())
    }

    pub fn changes_of(&self, tasks: &[usize]) -> Vec<Change> {
        tasks.iter().filter_map(|&task| Some(self.entries[task].piece.as_ref()?.change.clone())).collect()
    }

    /// `top`, which holds the task's work, without that work. The task's own base will do if it can't be taken out.
    pub async fn others_work(&self, task: usize, top: &Oid) -> Result<Oid> {
        let Some(Piece { change, .. }) = &self.entries[task].piece else { return Ok(top.clone()) };
        Ok(self.job().git.repo.without(top, change).await?.unwrap_or_else(|| change.base.clone()))
    }

    /// Adds tasks to the plan, which must then be read again.
    pub(super) async fn grow(&mut self, tasks: Vec<Task>, is_in_group: bool) -> Result<()> {
        let (job, trace_id) = (self.job(), self.plan.trace_id());
        let new = |task| {
            TaskState::new(Id::for_task(), task, Some(job.id.clone()), job.host.level(), trace_id).in_group(is_in_group)
        };
        let born: Vec<_> = tasks.into_iter().map(new).collect();
        let bases = born.iter().filter_map(|task| Some((start_ref(task.id()), task.task().item()?.base.clone())));
        job.git.keep(bases.collect::<Vec<_>>()).await?;
        self.step(PlanTransition::Grow(born)).await
    }

    /// The first of `stem-1`, `stem-2` and so on that no task has.
    pub(super) fn free_name(&self, stem: &str) -> String {
        let is_free = |name: &String| self.entries.iter().all(|entry| entry.task.name != *name);
        (1..).map(|number| format!("{stem}-{number}")).find(is_free).unwrap_or_default()
    }

    /// Reads how a task stands: its work if it has handed in, else its failure.
    pub async fn collect(&mut self, task: usize) -> Result<Result<(), Failure>> {
        let state = self.job().store().task(self.id(task)).await?;
        if let Some(failure) = state.error() {
            self.close(task, Some(failure));
            return Ok(Err(failure.clone()));
        }
        let progress = state.progress();
        let mut piece = None;
        if let Some((base, commit)) = progress.change() {
            let has_own_commits = progress.head.as_ref() != Some(&base);
            let own = if has_own_commits { self.job().git.repo.messages(&base, &commit).await? } else { Vec::new() };
            let message = match progress.is_replayed {
                true => Wording::Kept,
                false => Wording::New(commit_message(&state, progress, &own)),
            };
            piece = Some(Piece {
                id: state.id().clone(),
                change: Change { task, base, commit, message },
                files: progress.files_changed.clone(),
                check: state.task().check.clone(),
                has_model: state.task().needs_model(),
                is_built_on: false,
            });
        }
        self.entries[task].version = state.version();
        self.entries[task].piece = piece;
        Ok(Ok(()))
    }

    /// Returns whether the command was taken.
    pub async fn command(&self, task: usize, command: Command) -> Result<bool> {
        Ok(self.job().store().command(self.id(task), command).await?.is_ok())
    }

    pub fn close(&mut self, task: usize, failure: Option<&Failure>) {
        let entry = &mut self.entries[task];
        entry.piece = None;
        entry.span.take().zip(failure).inspect(|(span, failure)| spans::record_failure(&span.0, failure));
    }

    /// For a task that changed nothing. Returns whether it completed, and was not stopped first.
    pub async fn complete(&mut self, task: usize) -> Result<bool> {
        let completed = self.job().store().transition(self.entries[task].version.clone(), Transition::Complete).await?;
        Ok(completed.is_ok())
    }

    /// Moves the branch to checked work, and completes `members`. Gives one that has been stopped in place of that.
    pub async fn land(&mut self, members: &[usize], stacked: Stacked, proof: Proof) -> Result<Result<(), usize>> {
        let job = self.executor.job.clone();
        let signed = job.sign(self.tip(), &stacked.top).await?;
        let tip = signed.version_of(&stacked.top);
        let proof = match signed.is_empty() {
            true => proof,
            false => proof
                .for_commit(tip.clone(), &job.git.repo.tree_of(&tip).await?)
                .map_err(|check| check_failure(&check))?,
        };
        let unchanged = members.iter().filter(|&&task| self.entries[task].piece.is_none());
        let landing = Landing {
            branch: self.plan.branch().unwrap_or(&job.request.branch).clone(),
            tip,
            check: proof.result_of(job.request.check.as_ref()).cloned(),
            tasks: stacked
                .commits
                .into_iter()
                .map(|(task, base, commit)| {
                    (self.id(task).clone(), signed.version_of(&base), signed.version_of(&commit))
                })
                .collect(),
            unchanged: unchanged.map(|&task| self.id(task).clone()).collect(),
            seats: Vec::new(),
        };
        self.move_branch(landing, members, proof).await
    }

    /// If the user has taken over the branch, the plan goes on under a new name.
    pub(super) async fn move_branch(
        &mut self,
        mut landing: Landing,
        members: &[usize],
        proof: Proof,
    ) -> Result<Result<(), usize>> {
        let job = self.executor.job.clone();
        for number in 2.. {
            let judged = members.iter().map(|&task| self.entries[task].version.clone()).collect();
            match land(&job, &self.plan, landing.clone(), judged, proof.clone()).await {
                Err(failure) if failure.code == Code::BranchInUse && number < 100 => {
                    landing.branch = format!("brant/{}-{number}", job.id);
                    landing.seats.iter_mut().for_each(|(_, seat)| seat.branch.clone_from(&landing.branch));
                    let message = format!("{failure}, so the plan went on in `{}`", landing.branch);
                    self.executor.warn(NoticeCode::BranchTaken, message).await?;
                    for &task in members {
                        self.entries[task].version = job.store().task(self.id(task)).await?.version();
                    }
                }
                Ok(Err(Refusal::Stopped(id, why))) => {
                    return members.iter().find(|&&task| *self.id(task) == id).map(|&task| Err(task)).ok_or(why);
                }
                landed => {
                    self.plan = landed?.map_err(Refusal::failure)?;
                    break;
                }
            }
        }
        Ok(Ok(()))
    }
}

fn without_prompt(task: &Task) -> Task {
    let action = if task.needs_model() { Action::Prompt(String::new()) } else { task.action.clone() };
    Task { action, ..task.clone() }
}
