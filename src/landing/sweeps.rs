//! A sweep's record: the tasks that it makes of findings, and how it ends.

use std::collections::{HashMap, HashSet};

use super::ledger::{Ledger, Standing};
use crate::agent::messages;
use crate::git::Repo;
use crate::job::{Job, Record, Survey};
use crate::model::{
    Action, Added, Code, Diagnostic, Failure, Globs, Item, Notice, NoticeCode, Oid, Result, Source, Sweep, Task,
};
use crate::policy::excerpts;
use crate::policy::graph::{ITEM, MAX_TASKS, instance};
use crate::policy::lifecycle::{Refusal, TaskPhase, Transition};
use crate::policy::sweep::{DEFAULT_ROUNDS, Grouping, is_circling};
use crate::protocols::text::{count, decode, headline, some_of};

const FINDINGS: &str = "{findings}";

/// What a sweep does once all of a round's tasks have ended.
pub enum Turn {
    /// The plan has new tasks, and must be read again.
    NextRound,
    Clean,
    Stuck(Failure),
}

/// One sweep, by its tasks' places in the plan.
pub struct Members<'a> {
    pub template: usize,
    pub items: &'a [usize],
    /// The items that have failed.
    pub lost: Vec<usize>,
    /// They land with others, and not each by itself.
    pub is_in_group: bool,
}

impl Ledger {
    pub fn sweep_of(&self, template: usize) -> Result<&Sweep> {
        self.entries[template].task.sweep.as_ref().ok_or_else(|| Failure::new(Code::Crashed, "the task is no sweep"))
    }

    pub fn items_of(&self, tasks: &[usize]) -> Vec<&Item> {
        tasks.iter().filter_map(|&task| self.entries[task].task.item()).collect()
    }

    /// Those of a survey's findings that the sweep is about.
    pub fn findings_for<'a>(&self, template: usize, items: &[usize], survey: &'a Survey) -> Result<&'a [Diagnostic]> {
        let is_goal = self.goal_that_is(&self.sweep_of(template)?.source).is_some();
        let is_until_success = is_goal || self.items_of(items).iter().any(|item| item.was_failure);
        Ok(if is_until_success && !survey.found.has_failed { &[] } else { &survey.found.findings })
    }

    /// Tells whether the sweep's tasks may change a file.
    fn reach_of(&self, template: usize) -> Result<impl Fn(&str) -> bool + use<>> {
        let (scope, protected) = (&self.entries[template].task.scope, Globs::new(&self.job().request.protect)?);
        let is_fixed = !scope.is_empty() && !scope.concat().contains(ITEM);
        let fixed_scope = is_fixed.then(|| Globs::new(scope)).transpose()?;
        Ok(move |path: &str| !protected.covers(path) && fixed_scope.as_ref().is_none_or(|scope| scope.covers(path)))
    }

    /// A search is about the task's scope. A command's verdict is about all that it reports. Neither is about
    /// the items that the user has rejected or settled.
    fn left_for<'a>(&self, template: usize, items: &[usize], survey: &'a Survey) -> Result<Vec<&'a Diagnostic>> {
        let (findings, may_change) = (self.findings_for(template, items, survey)?, self.reach_of(template)?);
        let decided: Vec<_> =
            items.iter().copied().filter(|&it| self.entries[it].standing != Standing::Wanted).collect();
        let waived: HashSet<_> = self.items_of(&decided).iter().map(|item| item.path.as_str()).collect();
        let grouping = Grouping::of(self.sweep_of(template)?)?;
        let counts =
            |path: &str| (survey.found.has_failed || may_change(path)) && !waived.contains(grouping.item_of(path));
        Ok(findings.iter().filter(|finding| counts(&finding.path)).collect())
    }

    /// Keeps what a survey has found, for whoever looks at the plan.
    pub async fn note_findings(&self, template: usize, items: &[usize], survey: &Survey) -> Result<()> {
        const KEPT: usize = 200;
        let left = self.left_for(template, items, survey)?;
        let mut record = Record::read(self.job().store(), self.id(template)).await?;
        record.progress.left_count = left.len();
        record.progress.left = left.iter().take(KEPT).map(|finding| finding.brief()).collect();
        // It may have been stopped meanwhile.
        record.try_step(Transition::Report(Box::new(record.progress.clone()))).await.map(drop)
    }

    pub async fn next_round(&mut self, members: Members<'_>, survey: &Survey) -> Result<Turn> {
        let Members { template, items, .. } = members;
        let (sweep, task) = (self.sweep_of(template)?.clone(), &self.entries[template].task);
        let (grouping, may_change) = (Grouping::of(&sweep)?, self.reach_of(template)?);
        let left = self.left_for(template, items, survey)?;
        if left.is_empty() {
            if items.is_empty() {
                self.warn_of_idle_sweep(&members, survey).await?;
            }
            return Ok(Turn::Clean);
        }
        let given_up: HashSet<_> = self.items_of(&members.lost).iter().map(|item| item.path.as_str()).collect();
        let mut fresh = left.clone();
        fresh.retain(|finding| may_change(&finding.path) && !given_up.contains(grouping.item_of(&finding.path)));
        let mut record = Record::read(self.job().store(), self.id(template)).await?;
        let rounds = task.rounds.unwrap_or(DEFAULT_ROUNDS);
        let obstacle = match () {
            () if fresh.is_empty() && given_up.is_empty() => {
                Some("they are in files that the task may not change".to_owned())
            }
            () if fresh.is_empty() => Some("the tasks for them did not complete".to_owned()),
            () if record.progress.rounds >= rounds => {
                Some(format!("the task has used its {}", count(rounds as usize, "round")))
            }
            () if record.progress.rounds > 0 && is_circling(&self.items_of(items), &fresh) => {
                Some("the rounds make no progress".to_owned())
            }
            () => None,
        };
        if let Some(why) = obstacle {
            return Ok(Turn::Stuck(findings_left(&sweep.source, &left, &why)));
        }
        let is_in_group = members.is_in_group || task.staged || self.red().is_some();
        let round = self.items_of(items).iter().map(|item| item.round).max().unwrap_or(0) + 1;
        let pattern = Item {
            path: String::new(),
            round,
            source: sweep.source,
            base: survey.commit.clone(),
            findings: Vec::new(),
            was_failure: survey.found.has_failed,
        };
        let mut template_task = record.state().task().clone();
        if let Action::Prompt(prompt) = &mut template_task.action {
            *prompt = messages::with_hints(prompt, &record.progress.hints);
        }
        let born = make_items(self.job(), &template_task, &pattern, grouping.divide(&fresh), is_in_group).await?;
        if self.entries.len() + born.len() > MAX_TASKS {
            let message = format!("{} would give the plan more than 10,000 tasks", pattern.source);
            return Ok(Turn::Stuck(
                Failure::new(Code::TooLarge, message)
                    .hint("Give its `for_each` group = \"dir\", or take one folder at a time."),
            ));
        }
        let text = format!("round {round}: {} for {}", count(born.len(), "task"), count(fresh.len(), "finding"));
        self.job().store().note(self.id(template), text).await?;
        self.grow(born, is_in_group).await?;
        record.progress.rounds += 1;
        record.try_step(Transition::Report(Box::new(record.progress.clone()))).await.map(|_| Turn::NextRound)
    }

    /// A misspelt pipe, or a format that isn't read, looks just like clean code.
    async fn warn_of_idle_sweep(&self, members: &Members<'_>, survey: &Survey) -> Result<()> {
        let source = &self.sweep_of(members.template)?.source;
        if let Some(goal) = self.goal_that_is(source) {
            let is_before_any_work = self.plan.branch().is_none() && !members.is_in_group;
            return if is_before_any_work { self.warn_that_goal_is_met(goal).await } else { Ok(()) };
        }
        let (name, opening) = (&self.entries[members.template].task.name, &survey.found.opening);
        let printed = if opening.is_empty() { String::new() } else { format!("; it printed: {opening}") };
        let message = format!("`{name}` had nothing to do, since {source} named no file in its scope{printed}");
        self.job().warn(Notice::new(NoticeCode::NothingFound, message)).await
    }

    fn goal_that_is(&self, source: &Source) -> Option<&str> {
        self.job().request.goal.as_deref().filter(|goal| source.command() == Some(goal))
    }

    /// Work that landed after a sweep may have brought its findings back. `clean` is a tree known to have none.
    pub async fn look_again(&self, template: usize, items: &[usize], clean: Option<&Oid>) -> Result<()> {
        let (source, tree) = (&self.sweep_of(template)?.source, self.job().git.repo.tree_of(self.tip()).await?);
        if self.goal_that_is(source).is_some() || clean == Some(&tree) {
            return Ok(());
        }
        let Ok(survey) = Box::pin(self.executor.survey(source, self.tip().clone())).await? else { return Ok(()) };
        let mut paths: Vec<_> = self.left_for(template, items, &survey)?.iter().map(|found| &found.path).collect();
        paths.dedup();
        let message = format!("later work has brought back findings of {source}, in {}", some_of(&paths));
        if paths.is_empty() {
            Ok(())
        } else {
            self.job().warn(Notice::new(NoticeCode::FindingsReturned, message)).await
        }
    }

    pub async fn has_swept(&self, template: usize) -> Result<bool> {
        Ok(self.job().store().task(self.id(template)).await?.phase() == TaskPhase::HandedIn)
    }

    /// Hands a sweep in, or ends it. It has no work of its own, and may have been stopped meanwhile.
    pub async fn end_sweep(&self, template: usize, items: &[usize], failure: Option<Failure>) -> Result<()> {
        let mut record = Record::read(self.job().store(), self.id(template)).await?;
        if record.state().phase() == TaskPhase::HandedIn {
            return Ok(());
        }
        let rounds = self.items_of(items).iter().map(|item| item.round).max().unwrap_or(0) as usize;
        let done = format!("after {} in {}", count(items.len(), "task"), count(rounds, "round"));
        record.progress.summary = match &failure {
            Some(_) => format!("It stopped {done}."),
            None => format!("Nothing is left of {} {done}.", self.sweep_of(template)?.source),
        };
        for transition in
            [Transition::Start(Box::new(record.progress.clone())), failure.map_or(Transition::HandIn, Transition::End)]
        {
            match record.try_step(transition).await? {
                Ok(()) | Err(Refusal::Stopped(..)) => {}
                Err(refusal) => return Err(refusal.failure()),
            }
        }
        Ok(())
    }

    /// Findings with their code, as it is in `commit`.
    pub async fn describe_findings(&self, commit: &Oid, lists: &[&[&Diagnostic]]) -> Result<Vec<String>> {
        describe(&self.job().git.repo, commit, lists).await
    }
}

pub fn findings_left(source: &Source, left: &[&Diagnostic], why: &str) -> Failure {
    const SHOWN: usize = 10;
    let files = left.chunk_by(|one, other| one.path == other.path).count();
    let lines: String =
        left.iter().take(SHOWN).map(|finding| format!("\n  {}", headline(&finding.to_string(), 160))).collect();
    let more = if left.len() > SHOWN { "\n  …" } else { "" };
    let (findings, files) = (count(left.len(), "finding"), count(files, "file"));
    Failure::new(Code::FindingsLeft, format!("{source} still has {findings} in {files}, and {why}{lines}{more}"))
}

async fn describe(repo: &Repo, commit: &Oid, lists: &[&[&Diagnostic]]) -> Result<Vec<String>> {
    /// Only so many files are in memory at once.
    const BATCH: usize = 2000;
    let mut described = Vec::new();
    for lists in lists.chunks(BATCH) {
        let mut paths: Vec<_> = lists.iter().copied().flatten().map(|finding| finding.path.as_str()).collect();
        paths.dedup();
        let texts: Vec<_> =
            repo.read_files(commit, &paths).await?.iter().map(|bytes| decode(bytes).map(|(text, _)| text)).collect();
        let lines = texts.iter().map(|text| text.as_deref().unwrap_or_default().lines().collect::<Vec<_>>());
        let files: HashMap<_, _> = paths.into_iter().zip(lines).collect();
        described.extend(
            lists.iter().map(|findings| excerpts::render(findings, |path| files.get(path).map_or(&[], Vec::as_slice))),
        );
    }
    Ok(described)
}

async fn make_items(
    job: &Job,
    template: &Task,
    pattern: &Item,
    divided: Vec<(&str, Vec<Vec<&Diagnostic>>)>,
    is_in_group: bool,
) -> Result<Vec<Task>> {
    let (repo, has_own_scope) = (&job.git.repo, !template.scope.is_empty());
    let scope = if has_own_scope { template.scope.clone() } else { vec![ITEM.to_owned()] };
    let users_change =
        Some(repo.uncommitted_in(&job.request.base).await?).filter(|diff| pattern.was_failure && !diff.is_empty());
    // The next run of the command judges a worker that changes nothing: another's work may have mended its findings.
    let template =
        Task { scope, sweep: None, rounds: None, allow_empty: true, staged: is_in_group, ..template.clone() };
    let lists: Vec<_> = divided.iter().flat_map(|(_, parts)| parts).map(Vec::as_slice).collect();
    let mut described = describe(repo, &pattern.base, &lists).await?.into_iter();
    let mut tasks = Vec::new();
    for (path, parts) in &divided {
        for (part, findings) in (1..).zip(parts) {
            let (mut task, text) = (instance(&template, path), described.next().unwrap_or_default());
            task.name.extend((parts.len() > 1).then(|| format!(" (part {part})")));
            task.name.extend((pattern.round > 1).then(|| format!(" (round {})", pattern.round)));
            if !has_own_scope && findings.iter().any(|finding| finding.is_failed_test) {
                task.scope.clear();
            }
            if let Action::Prompt(prompt) = &mut task.action {
                *prompt = if prompt.contains(FINDINGS) {
                    prompt.replace(FINDINGS, &text)
                } else {
                    format!("{}\n\n{text}", prompt.trim_end())
                };
                prompt.extend(
                    (parts.len() > 1).then_some("\n\nOther workers have the other findings there, so leave those."),
                );
                prompt.extend(users_change.as_deref().map(messages::uncommitted));
            }
            let findings = findings.iter().map(|finding| finding.brief()).collect();
            let item = Item { path: (*path).to_owned(), findings, ..pattern.clone() };
            tasks.push(Task { added: Some(Added::Item(Box::new(item))), ..task });
        }
    }
    Ok(tasks)
}
