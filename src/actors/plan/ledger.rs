//! A plan's record: all that it writes to the journal and to its branch.

use super::landing::{Reason, Rejection};
use super::stack::{Change, Stacked, conflict_failure};
use crate::actors::apply;
use crate::actors::check::{Runner, check_failure};
use crate::actors::worker::{self, commit_message, returned_for_check, returned_for_conflict};
use crate::actors::workspace::UNFINISHED;
use crate::git::task_ref;
use crate::model::{CheckResult, Code, EventKind, Failure, Id, Oid, PlanOutcome, Result, Status};
use crate::policy::graph::Graph;
use crate::policy::schedule::Schedule;
use crate::protocols::text::{self, some_of};
use crate::store::{Landing, Step, TaskRecord};
use crate::telemetry::spans;

pub struct Ledger {
    runner: Runner,
    /// Without its tasks, which have rows of their own.
    outcome: PlanOutcome,
    entries: Vec<Entry>,
}

/// What is kept in memory of each task.
pub struct Entry {
    pub id: Id,
    pub name: String,
    pub kind: &'static str,
    pub session: Option<String>,
    /// Open from the task's start until it has landed or failed.
    pub span: Option<spans::Lasting>,
    /// Where it starts next, if it was sent back onto the rest of its group.
    pub restart_from: Option<Oid>,
    change: Option<Change>,
}

impl Ledger {
    /// Reads the plan, finishes a landing that a crash cut short, and checks the base.
    pub async fn open(runner: Runner) -> Result<(Self, Schedule)> {
        let job = runner.job.clone();
        let (outcome, landing) = job.store().plan(&job.id).await?;
        let mut ledger = Self {
            runner,
            outcome: PlanOutcome { status: Status::Running, error: None, ..outcome },
            entries: Vec::new(),
        };
        if let Some(landing) = landing
            && job.git.repo.find_commit(&format!("refs/heads/{}", landing.branch)).await?.as_ref() == Some(&landing.tip)
        {
            ledger.record_landing(landing).await?;
        }
        let (mut tasks, mut landed, mut lost) = (Vec::new(), Vec::new(), Vec::new());
        let cancelled = job.store().cancellations(&job.id).await?;
        for mut record in job.store().tasks_of(&job.id).await? {
            match record.outcome.status {
                Status::Completed => landed.push(tasks.len()),
                Status::Queued => {}
                // Only a `resume` tries these again, and it has put them back in line.
                status
                    if status.is_finished()
                        && (status != Status::Cancelled || cancelled.contains(&record.outcome.id)) =>
                {
                    lost.push(tasks.len())
                }
                _ => job.store().write(Step::task(record.requeue())).await?,
            }
            let TaskRecord { task, outcome, .. } = record;
            ledger.entries.push(Entry {
                id: outcome.id,
                name: outcome.name,
                kind: task.action.kind(),
                session: outcome.session_id,
                span: None,
                restart_from: None,
                change: None,
            });
            tasks.push(task);
        }
        let mut schedule = Schedule::new(Graph::new(&tasks)?);
        landed.into_iter().for_each(|task| schedule.land(task));
        for task in lost.iter().flat_map(|&task| schedule.lose(task)).filter(|task| lost.binary_search(task).is_err()) {
            ledger
                .end(task, Some(Failure::new(Code::DependencyFailed, "a task that it needs did not complete")))
                .await?;
        }
        job.store()
            .write(Step::plan(&ledger.outcome).event(&EventKind::Started { base: ledger.tip().clone() }))
            .await?;
        ledger.check_base().await?;
        Ok((ledger, schedule))
    }

    async fn check_base(&mut self) -> Result<()> {
        let request = &self.runner.job.request;
        let is_known = |command: &&String| {
            self.outcome.check.as_ref().is_some_and(|check| check.passed && check.command == **command)
        };
        let Some(command) = request.check.as_ref().filter(|command| !is_known(command)) else { return Ok(()) };
        let check = self.runner.check(command, self.tip()).await?;
        let failure = (!check.passed && !request.allow_red_base).then(|| {
            Failure::new(Code::BaseCheckFailed, check_failure(&check).at("before any change").message).hint(format!(
                "The log is {}. Make the check pass first, or set allow_red_base = true.",
                check.log.display()
            ))
        });
        self.outcome.check = Some(check);
        self.runner.job.store().write(Step::plan(&self.outcome)).await?;
        failure.map_or(Ok(()), Err)
    }

    pub fn tip(&self) -> &Oid {
        self.outcome.commit.as_ref().unwrap_or(&self.outcome.base)
    }

    pub fn is_cancelled(&self, task: usize) -> bool {
        self.runner.job.services.running.get(&self.entries[task].id).is_some_and(|cancel| cancel.is_cancelled())
    }

    pub fn entry(&mut self, task: usize) -> &mut Entry {
        &mut self.entries[task]
    }

    /// A task's unlanded work, if it changed anything.
    pub fn change(&self, task: usize, schedule: &Schedule) -> Option<Change> {
        let graph = &schedule.graph;
        let is_built_on = graph.dependants[task].iter().any(|&other| graph.group_of[other] == graph.group_of[task]);
        self.entries[task].change.clone().map(|change| Change { is_built_on, ..change })
    }

    /// Reads what a worker recorded: its work if it handed in, else its failure.
    pub async fn collect(&mut self, task: usize) -> Result<Result<(), Failure>> {
        let job = self.runner.job.clone();
        let entry = &mut self.entries[task];
        let record = job.store().task(&entry.id).await?;
        if let Some(failure) = record.outcome.error {
            job.services.running.remove(&entry.id);
            entry.span.take().inspect(|span| spans::record_failure(&span.0, &failure));
            return Ok(Err(failure));
        }
        entry.change = None;
        if let Some((base, commit)) = record.outcome.base.clone().zip(record.outcome.commit.clone()) {
            let own = if record.progress.head.as_ref() == Some(&base) {
                Vec::new()
            } else {
                job.git.repo.messages(&base, &commit).await?
            };
            let (message, has_model) = (commit_message(&record, &own), record.task.needs_model());
            entry.change = Some(Change {
                task,
                base,
                commit,
                message,
                files: record.outcome.files_changed,
                // Only a check that ran here can stand in for the landing check.
                check: record.outcome.check.filter(|_| record.progress.runner.is_none()),
                has_model,
                is_built_on: false,
            });
        }
        Ok(Ok(()))
    }

    pub async fn end(&mut self, task: usize, failure: Option<Failure>) -> Result<()> {
        let entry = &mut self.entries[task];
        entry.change = None;
        self.runner.job.services.running.remove(&entry.id);
        if let Some((span, failure)) = entry.span.take().zip(failure.as_ref()) {
            spans::record_failure(&span.0, failure);
        }
        worker::finish(&self.runner.job, &mut self.runner.job.store().task(&entry.id).await?, failure).await
    }

    /// Moves the branch to checked work, and completes `members`.
    pub async fn land(
        &mut self,
        members: &[usize],
        stacked: Stacked,
        check: Option<CheckResult>,
        warnings: Vec<String>,
    ) -> Result<()> {
        self.outcome.warnings.extend(
            warnings.into_iter().filter(|warning| !self.outcome.warnings.contains(warning)).collect::<Vec<_>>(),
        );
        if !stacked.commits.is_empty() {
            let tasks = stacked
                .commits
                .into_iter()
                .map(|(task, before, commit)| (self.entries[task].id.clone(), before, commit))
                .collect();
            let branch = self.outcome.branch.clone().unwrap_or_else(|| self.runner.job.request.branch.clone());
            let landing = self.move_branch(Landing { branch, tip: stacked.top, check, tasks }).await?;
            self.record_landing(landing).await?;
        }
        for &task in members {
            self.runner.job.services.running.remove(&self.entries[task].id);
            match self.entries[task].change.take() {
                Some(_) => self.entries[task].span = None,
                None => self.end(task, None).await?,
            }
        }
        Ok(())
    }

    /// If the user has taken over the branch, the plan goes on under a new name.
    async fn move_branch(&mut self, mut landing: Landing) -> Result<Landing> {
        let job = self.runner.job.clone();
        let mut from = self.outcome.commit.clone();
        for number in 2.. {
            job.store().write(Step::landing(&self.outcome, &landing)).await?;
            let (branch, tip, old) = (landing.branch.clone(), landing.tip.clone(), from.take());
            match job.git.run("land", async move |repo| repo.move_branch(&branch, old.as_ref(), &tip).await).await {
                Err(failure) if failure.code == Code::BranchInUse && number < 100 => {
                    landing.branch = format!("brant/{}-{number}", job.id);
                    self.outcome.warnings.push(format!("{failure}, so the plan went on in `{}`", landing.branch));
                }
                moved => return moved.map(|()| landing),
            }
        }
        unreachable!("the numbers run out first")
    }

    async fn record_landing(&mut self, Landing { branch, tip, check, tasks }: Landing) -> Result<()> {
        let job = self.runner.job.clone();
        job.git.repo.set_refs(tasks.iter().map(|(id, _, commit)| (task_ref(id), commit))).await?;
        for (id, before, commit) in tasks {
            let mut record = job.store().task(&id).await?;
            if record.outcome.status != Status::Completed {
                let outcome = &mut record.outcome;
                (outcome.base, outcome.commit, outcome.branch) =
                    (Some(before), Some(commit.clone()), Some(branch.clone()));
                outcome.check = check.clone().or(outcome.check.take());
                job.store().write(Step::of(&id).event(&EventKind::Landed { branch: branch.clone(), commit })).await?;
                worker::finish(&job, &mut record, None).await?;
            }
        }
        (self.outcome.branch, self.outcome.commit, self.outcome.check) = (Some(branch), Some(tip), check);
        job.store().write(Step::plan(&self.outcome)).await
    }

    /// Readies a rejected task for another try on the new base, or says why it gets none.
    pub async fn send_back(&mut self, Rejection { change, onto, reason }: Rejection) -> Result<Result<(), Failure>> {
        let (job, id) = (self.runner.job.clone(), self.entries[change.task].id.clone());
        let mut record = job.store().task(&id).await?;
        let (failure, mut news) = match reason {
            Reason::Conflict(paths) => (conflict_failure(&paths), String::new()),
            Reason::Check(mut check) => {
                // The worker can read only its own task's logs.
                let copy = Runner { id: id.clone(), ..self.runner.clone() }.new_log("check")?;
                if std::fs::hard_link(&check.log, &copy).is_ok() {
                    check.log = copy;
                }
                let check = record.outcome.check.insert(check);
                (check_failure(check), returned_for_check(check))
            }
        };
        // A command or a rewrite would only do the same again.
        let is_futile = !record.task.needs_model()
            && failure.code == Code::CheckFailed
            && job.git.repo.changed_paths(&change.base, &onto).await?.is_empty();
        if is_futile || record.progress.returns >= job.config().budget.returns {
            job.store().write(Step::task(&record)).await?;
            return Ok(Err(failure));
        }
        if record.task.needs_model() {
            let (name, base, own) = (task_ref(&id), onto.clone(), change.commit.clone());
            let rebased = job.git.run("merge", async move |repo| {
                let merge = repo.merge(&change.base, &onto, &change.commit).await?;
                let commit = repo.commit(&merge.tree, Some(&onto), UNFINISHED).await?;
                repo.set_ref(&name, &commit).await.map(|()| (commit, merge.conflicts))
            });
            let (commit, conflicts) = rebased.await?;
            if !conflicts.is_empty() {
                let mut unmarked = Vec::new();
                for path in &conflicts {
                    let content = job.git.repo.read_file(&commit, path).await?.unwrap_or_default();
                    match text::decode(&content) {
                        // No model can join two binary files.
                        None => {
                            return job
                                .git
                                .repo
                                .set_ref(&task_ref(&id), &own)
                                .await
                                .map(|()| Err(conflict_failure(&conflicts)));
                        }
                        Some((content, _)) if !content.contains("<<<<<<< ") => unmarked.push(path.clone()),
                        Some(_) => {}
                    }
                }
                if !unmarked.is_empty() {
                    record.outcome.warn(format!(
                        "one task changed what another deleted or renamed, and the worker chose: {}",
                        some_of(&unmarked)
                    ));
                }
                news = format!("{}\n\n{news}", returned_for_conflict(&conflicts, &unmarked));
            }
            record.outcome.commit = Some(commit);
            (record.outcome.base, record.progress.head) = (Some(base.clone()), Some(base));
            (record.progress.news, record.progress.conflicts) = (Some(news.trim().to_owned()), conflicts);
        }
        record.progress.returns += 1;
        record.progress.handed_in = false;
        job.store()
            .write(Step::task(&record).event(&EventKind::Note { text: format!("sent back: {failure}") }))
            .await
            .map(Ok)
    }

    /// Ends the tasks that never got their turn, and then the plan. Returns its failure.
    pub async fn close(&mut self, schedule: &Schedule, stopped_by: Option<Failure>) -> Result<Option<Failure>> {
        let job = self.runner.job.clone();
        let is_cancelled = self.runner.cancel.is_cancelled();
        for task in schedule.open() {
            self.end(task, Some(never_began(is_cancelled))).await?;
        }
        let unfinished: Vec<_> = (0..self.entries.len())
            .filter(|&task| !schedule.has_landed(task))
            .map(|task| &self.entries[task].name)
            .collect();
        let message =
            format!("{} of {} tasks did not complete: {}", unfinished.len(), self.entries.len(), some_of(&unfinished));
        let mut failure = match stopped_by {
            _ if unfinished.is_empty() => None,
            _ if is_cancelled => Some(Failure::cancelled()),
            Some(cause) => Some(
                Failure::new(
                    Code::TasksFailed,
                    format!("the plan was stopped, since task after task failed alike: {cause}"),
                )
                .hint(cause.hint),
            ),
            None => Some(
                Failure::new(Code::TasksFailed, message)
                    .hint(format!("`brant show {}` gives each task's reason.", job.id)),
            ),
        };
        if let Some(tip) = self.outcome.commit.clone().filter(|_| job.request.apply && !is_cancelled) {
            match &failure {
                Some(_) => {
                    self.outcome.warnings.push("nothing was applied, since the plan did not complete".to_owned())
                }
                None => failure = apply(job.store(), &job.git, self.outcome.base.clone(), tip).await.err(),
            }
            self.outcome.applied = failure.is_none();
        }
        finish(&self.runner, &mut self.outcome, None, failure.clone()).await.map(|()| failure)
    }

    /// Ends a plan that can't go on.
    pub async fn abandon(runner: &Runner, failure: Failure) -> Result<()> {
        let job = &runner.job;
        for record in job.store().tasks_of(&job.id).await? {
            job.services.running.remove(&record.outcome.id);
            let cause = if record.progress.head.is_some() || failure.code == Code::Interrupted {
                failure.clone()
            } else {
                never_began(failure.code == Code::Cancelled)
            };
            worker::abandon(job, &record.outcome.id, cause).await?;
        }
        let (mut outcome, landing) = job.store().plan(&job.id).await?;
        finish(runner, &mut outcome, landing.as_ref(), Some(failure)).await
    }
}

fn never_began(is_cancelled: bool) -> Failure {
    if is_cancelled {
        Failure::cancelled()
    } else {
        Failure::new(Code::DependencyFailed, "the plan was stopped before this task began")
            .hint("The plan's error says why.")
    }
}

async fn finish(
    runner: &Runner,
    outcome: &mut PlanOutcome,
    landing: Option<&Landing>,
    failure: Option<Failure>,
) -> Result<()> {
    outcome.status = failure.as_ref().map_or(Status::Completed, |failure| Status::after(failure.code));
    outcome.error = failure;
    runner
        .job
        .store()
        .write(
            Step::reopened(outcome, landing)
                .event(&EventKind::Finished { status: outcome.status, error: outcome.error.clone() }),
        )
        .await
}
