//! Works out what an intent means for a plan's branch and tasks. It changes nothing.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::upstream::upstream_tips;
use crate::agent::messages;
use crate::git::{Presence, Repo};
use crate::job::{Job, describe_work};
use crate::model::{Added, Code, Failure, FileStat, Id, Oid, Result, Task};
use crate::policy::commits::tasks_in;
use crate::policy::graph::{Graph, MAX_TASKS, instances};
use crate::policy::lifecycle::{Amendment, Intent, PlanState, Progress, Rework, TaskPhase, TaskState, Transition};
use crate::policy::rework::{Commit, Layout, Places};
use crate::protocols::text::headline;

pub struct Draft<'a> {
    job: &'a Job,
    plan: &'a PlanState,
    intent: &'a Intent,
    commits: Vec<Commit>,
    /// The plan's tasks, and after them the new ones.
    tasks: Vec<TaskState>,
    known: usize,
    /// The tasks that the user named.
    targets: Places,
}

/// What an intent does, by the tasks' places.
#[derive(Default)]
struct Effect {
    /// The first commit to go.
    cut: usize,
    run_again: Places,
    resumed: Places,
    dismissed: Places,
    settled: Places,
}

impl<'a> Draft<'a> {
    pub async fn of(job: &'a Job, plan: &'a PlanState, intent: &'a Intent) -> Result<Rework> {
        let tasks = job.store().tasks_of(&job.id).await?;
        let named: HashSet<_> = intent.targets().iter().collect();
        let targets = (0..tasks.len()).filter(|&task| named.contains(tasks[task].id())).collect();
        let onto = if let Intent::Rebase { onto, .. } = intent { onto } else { plan.base() };
        let commits = job.git.repo.history(plan.tip(), &[plan.base(), onto]).await?;
        let mut draft = Self { job, plan, intent, commits, known: tasks.len(), tasks, targets };
        let unmatched = if onto == plan.base() { Places::new() } else { draft.match_globs_on(onto).await? };

        let graph = Graph::of(&draft.tasks)?;
        let layout = Layout::new(&draft.tasks, &graph, &draft.commits);
        let mut effect = draft.effect(&layout, onto, unmatched).await?;
        let tip = draft.foundation(&mut effect, onto).await?;
        let owners = layout.owners;
        let order = draft.carry_users_commits(&owners, effect.cut, &tip).await?;
        let graph = Graph::of(&draft.tasks)?;
        let steps = draft.steps(&Layout::new(&draft.tasks, &graph, &draft.commits), &effect, order, tip != *plan.tip());
        let in_group = |(place, task): (usize, TaskState)| task.in_group(graph.group(place).len() > 1);
        let born = draft.tasks.into_iter().enumerate().skip(draft.known).map(in_group).collect();
        Ok(Rework { base: onto.clone(), tip, born, steps })
    }

    fn repo(&self) -> &Repo {
        &self.job.git.repo
    }

    fn those(&self, is_meant: impl Fn(usize, &TaskState) -> bool) -> Places {
        (0..self.known).filter(|&place| is_meant(place, &self.tasks[place])).collect()
    }

    fn add(&mut self, task: Task) -> &mut TaskState {
        let plan = Some(self.job.id.clone());
        self.tasks.push_mut(TaskState::new(Id::for_task(), task, plan, self.job.host.level(), self.plan.trace_id()))
    }

    /// Adds a task for each new match of a `for_each`. Returns those whose match is gone, unless a model's work has landed.
    async fn match_globs_on(&mut self, onto: &Oid) -> Result<Places> {
        let templates = &self.job.request.templates;
        if templates.is_empty() {
            return Ok(Places::new());
        }
        let files: Vec<_> = self.repo().entries(onto).await?.into_iter().map(|entry| entry.path).collect();
        let matched = instances(templates, &files)?;
        let names: HashSet<_> = matched.iter().map(|task| &task.name).collect();
        let unmatched = self.those(|_, state| {
            let task = state.task();
            let is_instance = task.added.is_none() && templates.iter().any(|template| template.name == task.family());
            let is_decided = state.is_settled() || state.is_left_out() || (task.needs_model() && !is_unfinished(state));
            is_instance && !names.contains(&task.name) && !is_decided
        });
        let known: HashSet<_> = self.tasks.iter().map(|task| task.task().name.clone()).collect();
        for task in matched.into_iter().filter(|task| !known.contains(&task.name)) {
            self.add(task);
        }
        if self.tasks.len() > MAX_TASKS {
            return Err(Failure::new(Code::TooLarge, "on the new base the plan has more than 10,000 tasks"));
        }
        Ok(unmatched)
    }

    async fn effect(&self, layout: &Layout<'_>, onto: &Oid, unmatched: Places) -> Result<Effect> {
        let nothing = Effect { cut: self.commits.len(), ..Effect::default() };
        Ok(match self.intent {
            Intent::Follow => nothing,
            Intent::Resume => {
                Effect { resumed: self.those(|_, task| task.error().is_some() && !task.awaits_the_user()), ..nothing }
            }
            Intent::Retry { hint, is_fresh, .. } => self.retry(layout, hint.is_some() || *is_fresh)?,
            Intent::Reject { .. } => {
                self.require_own_commits(layout)?;
                let dismissed =
                    layout.with_items(&self.targets).into_iter().filter(|&it| !layout.is_fixed(it)).collect();
                let run_again = self.stuck_sweeps(layout, &dismissed);
                let by_hand = self.those(|place, task| dismissed.contains(&place) && task.task().is_by_hand());
                let resumed = layout.waiting_for(&(&run_again | &by_hand));
                Effect { cut: layout.cut_for(&dismissed), run_again, resumed, dismissed, ..nothing }
            }
            Intent::Settle { .. } => {
                let mut settled = layout.with_items(&self.targets);
                settled.retain(|&task| is_unfinished(&self.tasks[task]));
                if settled.is_empty() {
                    self.require_no_landed_work()?;
                }
                let run_again = self.stuck_sweeps(layout, &settled);
                Effect { run_again, resumed: layout.waiting_for(&settled), settled, ..nothing }
            }
            Intent::Rebase { .. } if onto == self.plan.base() => nothing,
            Intent::Rebase { .. } => self.rebase(layout, onto, unmatched).await?,
        })
    }

    /// Settling would seem to replace that work, and would leave it on the branch.
    fn require_no_landed_work(&self) -> Result<()> {
        let mut targets = self.targets.iter().map(|&task| &self.tasks[task]);
        let Some(task) = targets.find(|task| task.has_landed() && task.progress().commit.is_some()) else {
            return Ok(());
        };
        let failure = Failure::new(
            Code::InvalidInput,
            format!("`{}` has landed, so there is nothing to settle", task.task().name),
        );
        Err(failure.hint(format!("To replace its work with your own, run `brant reject {}` first.", task.id())))
    }

    fn retry(&self, layout: &Layout<'_>, is_changed: bool) -> Result<Effect> {
        self.require_own_commits(layout)?;
        let mut targets = layout.with_items(&self.targets);
        targets.retain(|task| self.targets.contains(task) || has_failed(&self.tasks[*task]));
        if let Some((task, cause)) = layout.obstacle(&targets) {
            let [task, cause] = [task, cause].map(|task| &self.tasks[task]);
            let message = format!(
                "`{}` can't land without `{}`, which is {}",
                task.task().name,
                cause.task().name,
                cause.status()
            );
            let hint = format!("Retry both, or say with `brant settle {}` that it isn't needed.", cause.id());
            return Err(Failure::new(Code::InvalidInput, message).hint(hint));
        }
        // With nothing new to say, a task that failed goes on as it would after `resume`.
        let (anew, resumed): (Places, Places) = targets.iter().partition(|&&task| {
            let state = &self.tasks[task];
            let is_new_attempt = is_changed || !is_unfinished(state) || state.awaits_the_user();
            is_new_attempt && !state.task().is_by_hand()
        });
        let downstream = layout.downstream(&targets);
        let is_outdated = |place: usize, task: &TaskState| {
            let has_result = task.is_reviewed() || (task.task().sweep.is_some() && task.error().is_some());
            downstream.contains(&place) && has_result && is_repeatable(task) && !layout.is_fixed(place)
        };
        let run_again = &anew | &self.those(is_outdated);
        let resumed = &resumed | &layout.waiting_for(&targets);
        Ok(Effect { cut: layout.cut_for(&run_again), run_again, resumed, ..Effect::default() })
    }

    async fn rebase(&self, layout: &Layout<'_>, onto: &Oid, mut settled: Places) -> Result<Effect> {
        settled.retain(|&task| !layout.is_fixed(task));
        let mut run_again = Places::new();
        for place in self.those(|place, task| is_repeatable(task) && !layout.is_fixed(place)) {
            let task = &self.tasks[place];
            // Its pull request may have been squashed into the new base, and a command need not be safe to run twice.
            let is_there = match task.progress().change().filter(|_| task.has_landed()) {
                Some((base, commit)) => self.repo().presence(onto, &base, &commit).await? == Presence::Whole,
                None => false,
            };
            run_again.extend((!is_there).then_some(place));
        }
        let failed = (&run_again | &settled).into_iter().filter(|&task| has_failed(&self.tasks[task])).collect();
        Ok(Effect { cut: 0, run_again, resumed: layout.waiting_for(&failed), settled, ..Effect::default() })
    }

    /// The sweeps that have failed, and may get past that without these items.
    fn stuck_sweeps(&self, layout: &Layout<'_>, items: &Places) -> Places {
        let sweeps = items.iter().filter_map(|&item| layout.sweep_of(item));
        sweeps
            .filter(|sweep| !items.contains(sweep) && self.tasks[*sweep].has_failed_with(Code::FindingsLeft))
            .collect()
    }

    fn require_own_commits(&self, layout: &Layout<'_>) -> Result<()> {
        let Some(&task) = self.targets.iter().find(|&&task| layout.is_fixed(task)) else { return Ok(()) };
        let name = &self.tasks[task].task().name;
        let message =
            format!("the work of `{name}` is part of the base or of a commit of yours, so brant can't take it out");
        Err(Failure::new(Code::InvalidInput, message).hint("Change it by hand, or with a new task."))
    }

    /// The commit that work lands on from now on.
    async fn foundation(&self, effect: &mut Effect, onto: &Oid) -> Result<Oid> {
        if onto != self.plan.base() {
            return Ok(onto.clone());
        }
        let Some(first) = self.commits.get(effect.cut) else { return Ok(self.plan.tip().clone()) };
        let branch = self.plan.branch().unwrap_or(&self.job.request.branch);
        for upstream in upstream_tips(self.repo(), &self.job.request, branch).await? {
            if self.repo().is_ancestor(&first.id, &upstream).await? {
                let message = format!("{} has been merged already, so brant can't take it out", first.id.short());
                let hint = format!("Undo it with `git revert {}`, or change it with a new task.", first.id.short());
                return Err(Failure::new(Code::InvalidInput, message).hint(hint));
            }
        }
        // The commits before a merge of the upstream lack the base.
        if self.commits[effect.cut..].iter().any(|commit| commit.merged.is_some()) {
            effect.cut = 0;
            return Ok(onto.clone());
        }
        Ok(first.parent.clone())
    }

    /// Adds a task for each commit of the user's that must go. Returns the tasks of all such commits, in order.
    async fn carry_users_commits(&mut self, owners: &[Vec<usize>], cut: usize, tip: &Oid) -> Result<Vec<usize>> {
        let users: Vec<_> = (cut..owners.len()).filter(|&number| owners[number].is_empty()).collect();
        let spent = self.spent_among(&users, tip).await?;
        let mut order = Vec::new();
        for (number, owners) in owners.iter().enumerate().skip(cut) {
            order.extend(owners);
            if !owners.is_empty() || spent.contains(&number) {
                continue;
            }
            let Commit { id, parent, message, .. } = self.commits[number].clone();
            let summary = headline(&message, 200);
            let mut progress =
                Progress { summary, base: Some(parent.clone()), head: Some(parent), ..Progress::default() };
            describe_work(self.repo(), &mut progress, id.clone()).await?;
            order.push(self.tasks.len());
            let task = Task::run(format!("git cherry-pick {}", id.short())).named(format!("commit-{}", id.short()));
            let state = self.add(Task { added: Some(Added::ByHand), ..task });
            *state = state.clone().with_work(progress);
        }
        Ok(order)
    }

    /// The commits that need not come back: merges of what `tip` has, and reverted tasks with their reverts.
    async fn spent_among(&self, numbers: &[usize], tip: &Oid) -> Result<HashSet<usize>> {
        let repo = self.repo();
        let mut spent = HashSet::new();
        let mut of_tasks: Vec<(usize, Vec<FileStat>)> = Vec::new();
        for &number in numbers {
            let commit = &self.commits[number];
            if let Some(merged) = &commit.merged {
                spent.extend(repo.is_ancestor(merged, tip).await?.then_some(number));
                continue;
            }
            let reverse = repo.diff_stat(&commit.id, &commit.parent).await?;
            if let Some(place) = of_tasks.iter().position(|(_, files)| *files == reverse) {
                let undone = &self.commits[of_tasks[place].0];
                if repo.presence(&commit.id, &undone.parent, &undone.id).await? == Presence::Gone {
                    spent.extend([of_tasks.remove(place).0, number]);
                    continue;
                }
            }
            if !tasks_in(&commit.message).is_empty() {
                of_tasks.push((number, repo.diff_stat(&commit.parent, &commit.id).await?));
            }
        }
        Ok(spent)
    }

    fn steps(
        &self,
        layout: &Layout<'_>,
        effect: &Effect,
        order: Vec<usize>,
        is_rebuilt: bool,
    ) -> Vec<(Id, Vec<Transition>)> {
        let decided = &effect.dismissed | &effect.settled;
        let run_again = &effect.run_again - &decided;
        let redone = &run_again | &effect.dismissed;
        let mut taken_off = layout.taken_off(effect.cut, &redone);
        taken_off.extend(effect.settled.iter().filter(|&&task| !is_unfinished(&self.tasks[task])));
        let mut steps: BTreeMap<usize, Vec<Transition>> = BTreeMap::new();
        let mut add = |tasks: &Places, step: &dyn Fn(&TaskState) -> Transition| {
            tasks.iter().for_each(|&task| steps.entry(task).or_default().push(step(&self.tasks[task])));
        };
        let amend = Transition::Amend;
        let aside = self.aside();
        let carried = self.those(|_, task| task.task().is_by_hand() && !is_unfinished(task));
        add(&carried, &|_| amend(Amendment::Remove));
        add(&taken_off, &|_| amend(Amendment::TakeOff(aside.clone())));
        add(&run_again, &|task| amend(self.another_attempt(task)));
        let going_on = &(&(&taken_off | &run_again) | &effect.resumed) - &decided;
        let resume = Transition::Resume { sandbox: self.job.host.level(), trace_id: self.plan.trace_id().to_owned() };
        add(&going_on, &|_| resume.clone());
        add(&effect.dismissed, &|_| amend(Amendment::Dismiss { why: self.rejection(), frees_dependants: false }));
        add(&effect.settled, &|_| amend(Amendment::Settle(self.settlement().to_owned())));
        if is_rebuilt {
            let unlanded = |task: &usize| {
                !decided.contains(task) && (taken_off.contains(task) || is_unfinished(&self.tasks[*task]))
            };
            let unlanded = (0..self.tasks.len()).filter(unlanded).collect();
            for (task, line) in self.lines(layout, order, &unlanded, &run_again) {
                steps.entry(task).or_default().push(amend(line));
            }
        }
        steps.into_iter().map(|(task, steps)| (self.tasks[task].id().clone(), steps)).collect()
    }

    /// Each unlanded task's place in the rebuilding. What has never landed comes last, unless landed work waits for it.
    fn lines(
        &self,
        layout: &Layout<'_>,
        mut order: Vec<usize>,
        unlanded: &Places,
        run_again: &Places,
    ) -> Vec<(usize, Amendment)> {
        // An earlier rebuilding may not have put these back.
        let mut left: Vec<_> =
            self.those(|_, task| is_unfinished(task) && task.progress().turn > 0).into_iter().collect();
        left.sort_by_key(|&task| self.tasks[task].progress().turn);
        order.extend(left);
        order.retain(|task| unlanded.contains(task));
        if let Intent::Retry { .. } = self.intent {
            order = layout.postpone(order, &self.targets);
        }
        let stretches = layout.stretches(&order, run_again);
        let last = stretches.values().max().map_or(1, |latest| latest + 1);
        let of_families: HashMap<_, _> =
            order.iter().map(|task| (self.tasks[*task].task().family(), stretches[task])).collect();
        let turns: HashMap<_, _> = order.into_iter().zip(1..).collect();
        let line = |&task: &usize| {
            let state = &self.tasks[task];
            let stretch = match stretches.get(&task) {
                Some(&stretch) => stretch,
                None if task >= self.known => of_families.get(state.task().family()).copied().unwrap_or(1),
                // It changed nothing, and only has to come after those that it needs.
                None if !is_unfinished(state) => 1,
                None => last,
            };
            (task, Amendment::Line { stretch, turn: turns.get(&task).copied().unwrap_or(0) })
        };
        unlanded.iter().map(line).collect()
    }

    fn another_attempt(&self, task: &TaskState) -> Amendment {
        let is_meant = self.intent.targets().contains(task.id()) || task.task().has_worker();
        let (hint, is_fresh) = match self.intent {
            Intent::Retry { hint, is_fresh, .. } if is_meant && task.task().needs_model() => (hint.clone(), *is_fresh),
            _ => (None, true),
        };
        let failure = task.error().filter(|failure| failure.code != Code::DependencyFailed);
        Amendment::Retry { note: messages::retried(failure, hint.as_deref(), is_fresh), hint, is_fresh }
    }

    fn aside(&self) -> Option<String> {
        let Intent::Reject { reason, .. } = self.intent else { return None };
        let names: Vec<_> = self.targets.iter().map(|&task| self.tasks[task].task().name.as_str()).collect();
        Some(messages::others_rejected(&names, reason.as_deref()))
    }

    fn rejection(&self) -> Failure {
        match self.intent {
            Intent::Reject { reason: Some(reason), .. } => {
                Failure::new(Code::Rejected, format!("it was rejected: {reason}"))
            }
            _ => Failure::new(Code::Rejected, "it was rejected"),
        }
    }

    fn settlement(&self) -> &'static str {
        match self.intent {
            Intent::Rebase { .. } => "its path is gone from the new base, so it isn't needed",
            _ => "it was settled by hand, so no worker's change stands for it",
        }
    }
}

fn is_unfinished(task: &TaskState) -> bool {
    task.phase() != TaskPhase::Completed
}

fn has_failed(task: &TaskState) -> bool {
    task.error().is_some() && !task.is_left_out()
}

/// Whether it is a command, a rewrite or a sweep that the user still wants.
fn is_repeatable(task: &TaskState) -> bool {
    let is_unwanted =
        task.is_left_out() || task.is_settled() || task.awaits_the_user() || task.has_failed_with(Code::Cancelled);
    !task.task().has_worker() && !task.task().is_by_hand() && !is_unwanted
}
