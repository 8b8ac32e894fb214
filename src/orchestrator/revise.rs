//! Fits a plan's tasks to its edited file. None is erased: one that has changed begins another attempt.

use std::collections::{HashMap, HashSet};

use super::dispatch::expand;
use super::handle::Orchestrator;
use crate::agent::messages::REWORDED;
use crate::git::Base;
use crate::job::Job;
use crate::landing::set_aside;
use crate::model::{Code, Failure, Id, Notice, NoticeCode, Plan, Result, Task};
use crate::policy::lifecycle::{Amendment, TaskPhase, TaskState, Transition};
use crate::protocols::text::some_of;

impl Orchestrator {
    pub(super) async fn revise(&self, job: &mut Job, mut plan: Plan) -> Result<()> {
        if plan.branch.take().is_some_and(|branch| branch != job.request.branch) {
            let message = format!("the plan's branch is `{}`, and can't be changed", job.request.branch);
            return Err(
                Failure::new(Code::InvalidPlan, message).hint("Restore `branch`, or run the file as a new plan.")
            );
        }
        let (tasks, graph) = expand(&plan, &job.git.repo, &Base::committed(job.request.base.clone())).await?;
        for session in tasks.iter().filter_map(|task| task.session.as_ref()) {
            self.require_own_session(&job.git.repo.key, session).await?;
        }
        let known = self.store().tasks_of(&job.id).await?;
        let mut unmatched: HashMap<_, _> = known.iter().map(|task| (&task.task().name, task)).collect();
        let mut revision = Revision::default();
        let mut new = Vec::new();
        for (place, task) in tasks.into_iter().enumerate() {
            let is_in_group = graph.group(place).len() > 1;
            match unmatched.remove(&task.name) {
                Some(old) => revision.edit(old, task, is_in_group),
                None => new.push(
                    TaskState::new(Id::for_task(), task, Some(job.id.clone()), job.host.level(), "")
                        .in_group(is_in_group),
                ),
            }
        }
        let mut others: Vec<_> = known.iter().filter(|old| unmatched.contains_key(&old.task().name)).collect();
        others.sort_by_key(|old| old.task().item().is_none());
        others.into_iter().filter(|old| !old.task().is_by_hand()).for_each(|old| revision.keep_or_remove(old));

        let mut outdated = Vec::new();
        for (old, step) in revision.steps.iter().filter(|(_, step)| matches!(step, Transition::Amend(_))) {
            outdated.extend(set_aside(job, old, std::slice::from_ref(step)).await?);
        }
        self.take_terms(plan, &mut job.request);
        // First, since after the revision nothing shows that they were edited.
        self.warn_of_late_edits(&job.id, &revision.late_edits).await?;
        let steps = revision.steps.into_iter().map(|(old, step)| (old.version(), step)).collect();
        self.store().revise(&job.id, &job.request, steps, new).await?;
        job.git.forget(outdated).await
    }

    async fn warn_of_late_edits(&self, plan: &Id, edits: &[(&TaskState, &str)]) -> Result<()> {
        for (task, message) in edits {
            self.store().warn(task.id(), [Notice::new(NoticeCode::EditNotRun, *message)]).await?;
        }
        let names: Vec<_> = edits.iter().map(|(task, _)| &task.task().name).collect();
        let message =
            format!("these had landed, so your edits to them have no effect until `brant retry`: {}", some_of(&names));
        self.store().warn(plan, (!names.is_empty()).then(|| Notice::new(NoticeCode::EditNotRun, message))).await
    }
}

#[derive(Default)]
struct Revision<'a> {
    steps: Vec<(&'a TaskState, Transition)>,
    /// The names of the tasks that go on as they were.
    kept: HashSet<&'a str>,
    /// Sweeps of which only the prompt is new. They keep the work that is waiting to land.
    reworded: HashSet<&'a str>,
    /// Landed tasks that were edited, each with its warning.
    late_edits: Vec<(&'a TaskState, &'static str)>,
}

impl<'a> Revision<'a> {
    fn edit(&mut self, old: &'a TaskState, task: Task, is_in_group: bool) {
        let before = old.task();
        let is_same = task.action == before.action && task.sweep == before.sweep;
        if has_landed(old) && !is_same {
            self.late_edits.push((old, "it was edited after it had landed, and the new text has not run"));
        } else if old.has_landed() && task.message != before.message {
            self.late_edits.push((old, "its `message` was edited after it had landed, and its commit has the old one"));
        }
        if is_same || has_landed(old) {
            return self.keep(old, task);
        }
        if task.sweep == before.sweep && task.needs_model() {
            self.reworded.insert(&before.name);
        }
        let reword = Amendment::Reword { task: Box::new(task), is_in_group, note: REWORDED.to_owned() };
        self.steps.push((old, Transition::Amend(reword)));
    }

    /// For a task that the file doesn't have. What the plan added to its tasks stays for as long as they do.
    fn keep_or_remove(&mut self, old: &'a TaskState) {
        let task = old.task();
        let is_held_up = old.error().is_none_or(|why| matches!(why.code, Code::DependencyFailed | Code::Cancelled));
        let is_waiting = old.is_reviewed() && !has_landed(old) && is_held_up;
        // A rejected item must stay, or its findings would get a new task.
        let outlives_prompt = is_waiting || old.is_left_out();
        let has_sweep = self.kept.contains(task.family()) || (outlives_prompt && self.reworded.contains(task.family()));
        let has_roots =
            task.after.iter().all(|name| self.kept.contains(name.as_str())) && (task.item().is_none() || has_sweep);
        if task.added.is_some() && has_roots {
            self.keep(old, task.clone());
        } else if has_landed(old) {
            let detached = Task { after: Vec::new(), session: None, check: None, staged: false, ..task.clone() };
            self.steps.push((old, Transition::Redefine(Box::new(detached))));
        } else {
            self.steps.push((old, Transition::Amend(Amendment::Remove)));
        }
    }

    fn keep(&mut self, old: &'a TaskState, task: Task) {
        self.kept.insert(&old.task().name);
        self.steps.push((old, Transition::Redefine(Box::new(task))));
    }
}

fn has_landed(task: &TaskState) -> bool {
    task.phase() == TaskPhase::Completed
}
