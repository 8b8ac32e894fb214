//! Outcomes as people read them: what landed where, and what to do next.

use std::collections::HashMap;

use brant::{
    BranchState, CheckResult, Code, Failure, Id, Need, NeedKind, Notice, NoticeCode, Orchestrator, Outcome, Overview,
    PlanOutcome, Preview, Result, Status, SweepReport, Usage, Work,
};

use super::context::Context;
use super::lineage;
use super::output::{ago, count, first_line, indent, size, table, tokens};

const FILES_SHOWN: usize = 12;
const TASKS_SHOWN: usize = 100;
const NAMES_SHOWN: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    NeedsFirst,
    /// Like that, with every task of a large plan.
    Whole,
    /// For the end of a run, where the last lines are the ones in sight.
    TasksFirst,
}

/// The JSON is the outcome alone.
pub async fn print(context: &Context, orchestrator: &Orchestrator, work: &Work, layout: Layout) -> Result<()> {
    let overview = if context.out.json { None } else { Some(orchestrator.overview(work.id()).await?) };
    context.out.result(work, |_| overview.map(|overview| describe(work, &overview, layout)).unwrap_or_default());
    Ok(())
}

fn describe(work: &Work, overview: &Overview, layout: Layout) -> String {
    let sections = match work {
        Work::Task(outcome) => task(outcome, overview),
        Work::Plan(outcome) => plan(outcome, overview, layout),
        _ => Vec::new(),
    };
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn task(task: &Outcome, overview: &Overview) -> Vec<String> {
    let attempt = if task.attempts > 1 { format!(", at attempt {}", task.attempts) } else { String::new() };
    let mut facts = vec![format!("Task {}: {}{attempt}.", task.id, task.status)];
    facts.extend(task.plan_id.as_ref().map(|plan| {
        format!(
            "It is `{}` of the plan {}.",
            first_line(&task.name, 100),
            overview.plan_name.as_deref().unwrap_or(plan)
        )
    }));
    facts.extend(task.error.as_ref().map(failure));
    let mut files = task.files_changed.iter().take(FILES_SHOWN).cloned().collect::<Vec<_>>().join(", ");
    files.push_str(if task.files_changed.len() > FILES_SHOWN { ", …" } else { "" });
    let lines = Some(size(task)).filter(|size| !size.is_empty()).map(|size| format!(" ({size})")).unwrap_or_default();
    let changed = format!("{} changed{lines}: {files}", count(task.files_changed.len(), "file"));
    facts.extend(match (&task.commit, &task.branch) {
        (Some(commit), Some(branch)) => vec![format!("Landed on {branch} as {}, with {changed}", commit.short())],
        (Some(_), None) => {
            vec![format!("Nothing landed. The work is kept on refs/brant/tasks/{}, with {changed}", task.id)]
        }
        (None, _) => Vec::from_iter(
            (task.status.is_finished() && task.status != Status::Interrupted).then(|| "Nothing changed.".to_owned()),
        ),
    });
    // A pass says little about work that something else has stopped.
    let last_check = task.check.as_ref().filter(|check| !check.passed || task.error.is_none() || task.branch.is_some());
    facts.extend(check(last_check, task.branch.is_some()));
    facts.extend(task.applied.then(|| "The work is in your files.".to_owned()));
    facts.extend(usage(task.usage));
    facts.extend(task.warnings.iter().map(|warning| format!("Warning: {warning}.")));

    let has_broken_a_check = task.notices.iter().any(|notice| notice.code == NoticeCode::CheckBroken);
    let mut next = Vec::from_iter(
        task.branch
            .as_ref()
            .filter(|_| !task.applied && !has_broken_a_check)
            .and_then(|branch| take(&task.id, branch, &task.notices, overview)),
    );
    next.extend(task.commit.as_ref().map(|_| [format!("brant diff {}", task.id), "see the change".into()]));
    next.extend(
        (task.status != Status::Completed).then(|| [format!("brant logs {}", task.id), "see every step".into()]),
    );
    if task.status.is_finished() {
        next.extend(corrections(task));
    }
    vec![task.summary.clone(), facts.join("\n"), next_steps(&next)]
}

/// A plan's task is corrected inside its plan, since a follow-up in its session would leave that.
fn corrections(task: &Outcome) -> Vec<[String; 2]> {
    let id = &task.id;
    let step = |command: String, purpose: &str| [command, purpose.to_owned()];
    let is_rejected = is_rejected(task);
    let is_done = task.status == Status::Completed;
    let has_worked = task.session_id.is_some() && task.usage.turns > 0;
    let Some(plan) = &task.plan_id else {
        let follow_up = task.session_id.iter().filter(|_| has_worked);
        let follow_up = follow_up.map(|session| step(format!("brant run --session {session} \"…\""), "follow up"));
        let resume = (!is_done).then(|| step(format!("brant resume {id}"), "try again from here"));
        return resume.into_iter().chain(follow_up).collect();
    };
    let retry = match task.status {
        Status::Skipped | Status::Interrupted => step(format!("brant show {plan}"), "see what its plan needs"),
        _ if has_worked => step(format!("brant retry {id} --hint \"…\""), "have its worker try again, inside the plan"),
        _ => step(format!("brant retry {id}"), "run it again, inside the plan"),
    };
    let settle = (!is_done).then(|| step(format!("brant settle {id}"), "say that you did it, or that it isn't needed"));
    let reject = (!is_rejected).then(|| step(format!("brant reject {id}"), "leave it out, with what depends on it"));
    [retry].into_iter().chain(settle).chain(reject).collect()
}

fn plan(plan: &PlanOutcome, overview: &Overview, layout: Layout) -> Vec<String> {
    let completed = plan.tasks.iter().filter(|task| task.status == Status::Completed).count();
    let name = plan.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let mut heading = vec![match &plan.evolution {
        Some(_) => format!("Run {}: {}, after {}.", plan.id, plan.status, count(plan.tasks.len(), "candidate")),
        None => format!(
            "Plan {}{name}: {}, with {completed} of {} completed.",
            plan.id,
            plan.status,
            count(plan.tasks.len(), "task")
        ),
    }];
    heading.extend(plan.evolution.as_ref().and_then(lineage::result));
    // A plan's needs say the same, cause by cause.
    let is_told = |error: &&Failure| overview.needs.iter().any(|need| need.text.contains(&error.message));
    let is_summary =
        |error: &&Failure| error.code == Code::GoalNotMet || error.message.contains("tasks did not complete");
    heading.extend(plan.error.as_ref().filter(|error| !is_told(error) && !is_summary(error)).map(failure));
    let origin = &overview.origin;
    heading.extend((layout != Layout::TasksFirst).then(|| {
        format!(
            "In {}, started {}, last step {}.",
            origin.repository.display(),
            ago(origin.created_ms),
            ago(origin.updated_ms)
        )
    }));
    let tasks = match &plan.evolution {
        Some(evolution) => lineage::lineage(plan, evolution),
        None => task_table(plan, if layout == Layout::Whole { usize::MAX } else { TASKS_SHOWN }),
    };
    let (heading, needs) = (heading.join("\n"), needs(&plan.tasks, &overview.needs));
    let (facts, next) = (plan_facts(plan, overview).join("\n"), next_steps(&plan_steps(plan, overview)));
    match layout {
        Layout::TasksFirst => vec![tasks, format!("{heading}\n{facts}"), needs, next],
        Layout::NeedsFirst | Layout::Whole => vec![heading, needs, tasks, facts, next],
    }
}

pub fn needs(tasks: &[Outcome], needs: &[Need]) -> String {
    let names: HashMap<_, _> = tasks.iter().map(|task| (&task.id, first_line(&task.name, 48))).collect();
    let entry = |need: &Need| {
        let shown: Vec<_> =
            need.tasks.iter().take(NAMES_SHOWN).filter_map(|id| names.get(id).map(String::as_str)).collect();
        let (first, rest) = need.text.split_once('\n').unwrap_or((&need.text, ""));
        let label = if need.kind == NeedKind::Warning { "warning: " } else { "" };
        let who = match need.tasks.len() {
            0 => None,
            1 => Some(format!("task: {}", shown.concat())),
            number => {
                Some(format!("{number} tasks: {}{}", shown.join(", "), if number > NAMES_SHOWN { ", …" } else { "" }))
            }
        };
        let command = need.command.as_ref().map(|command| format!("$ {command}"));
        let details: Vec<_> = rest.lines().map(str::to_owned).chain(who).chain(command).collect();
        format!("- {label}{first}\n{}", indent(&details.join("\n"))).trim_end().to_owned()
    };
    let entries: Vec<_> = needs.iter().map(entry).collect();
    if entries.is_empty() { String::new() } else { format!("Needs you:\n{}", entries.join("\n")) }
}

/// Of more than `most` tasks, those that have not completed or have warnings are shown first.
fn task_table(plan: &PlanOutcome, most: usize) -> String {
    let row = |task: &Outcome| {
        let detail = match (&task.error, &task.commit) {
            (Some(error), _) => first_line(&error.message, 80),
            (None, Some(_)) => count(task.files_changed.len(), "file"),
            (None, None) if task.notices.iter().any(|notice| notice.code == NoticeCode::Settled) => {
                "settled".to_owned()
            }
            (None, None) => if task.status.is_finished() { "no changes" } else { "" }.to_owned(),
        };
        [task.status.to_string(), first_line(&task.name, 48), task.id.to_string(), size(task), detail]
    };
    let mut tasks: Vec<_> = plan.tasks.iter().collect();
    let hidden = tasks.len().saturating_sub(most);
    if hidden > 0 {
        tasks.sort_by_key(|task| {
            (task.status == Status::Completed && task.notices.is_empty(), task.status == Status::Skipped)
        });
    }
    let rows = table(&tasks.into_iter().take(most).map(row).collect::<Vec<_>>());
    if hidden > 0 {
        format!("{rows}\n… and {hidden} more, which `brant show {} --all` lists.", plan.id)
    } else {
        rows
    }
}

fn sweep(sweep: &SweepReport) -> String {
    let rounds: Vec<_> = sweep.rounds.iter().map(|round| round.findings.to_string()).collect();
    let (name, left) = (&sweep.name, sweep.left_count);
    format!(
        "`{name}` gave out {} findings in {}, and {left} remained.",
        rounds.join(" + "),
        count(rounds.len(), "round")
    )
}

fn plan_facts(plan: &PlanOutcome, overview: &Overview) -> Vec<String> {
    let place = match (&plan.branch, &plan.commit) {
        (Some(branch), Some(commit)) => match overview.branch_state {
            BranchState::Merged => format!("The work is merged, at {}.", commit.short()),
            BranchState::Changed | BranchState::Deleted => format!("brant left {branch} at {}.", commit.short()),
            _ => format!("The work is on {branch}, at {}.", commit.short()),
        },
        _ if overview.branch_state == BranchState::Outdated => "Nothing has landed since the correction.".to_owned(),
        _ => "Nothing has landed.".to_owned(),
    };
    let mut facts = vec![place];
    facts.extend(match &plan.check {
        Some(tip) if tip.passed && plan.status != Status::Completed => plan.commit.as_ref().map(|_| {
            format!("The check `{}` passed on what has landed{}.", first_line(&tip.command, 100), caveat(tip))
        }),
        None if plan.tasks.iter().any(|task| task.check.is_some()) => None,
        tip => check(tip.as_ref(), plan.commit.is_some()),
    });
    facts.extend(plan.goal.as_ref().filter(|goal| goal.passed && plan.status.is_finished()).map(|goal| {
        let is_before_any_work = plan.commit.is_none() && plan.error.is_some();
        let verdict = if is_before_any_work { "passed before the work" } else { "passes" };
        format!("The goal `{}` {verdict}.", first_line(&goal.command, 100))
    }));
    facts.extend(overview.sweeps.iter().filter(|sweep| !sweep.rounds.is_empty()).map(sweep));
    facts.extend(plan.applied.then(|| "The work is in your files.".to_owned()));
    facts.extend(usage(plan.usage));
    let is_told = |message: &str| overview.needs.iter().any(|need| need.text.starts_with(message));
    let own = plan.notices.iter().filter(|notice| notice.code != NoticeCode::BranchOutdated);
    facts.extend(own.map(|notice| format!("Warning: {}.", notice.message)));
    for task in plan.tasks.iter().filter(|task| !is_rejected(task)) {
        let notices =
            task.notices.iter().filter(|notice| notice.code != NoticeCode::Settled && !is_told(&notice.message));
        facts.extend(notices.map(|notice| format!("Warning from {}: {}.", task.name, notice.message)));
    }
    facts
}

fn is_rejected(task: &Outcome) -> bool {
    task.error.as_ref().is_some_and(|failure| failure.code == Code::Rejected)
}

fn plan_steps(plan: &PlanOutcome, overview: &Overview) -> Vec<[String; 2]> {
    let id = &plan.id;
    let is_takeable = !plan.applied && plan.commit.is_some() && plan.check.as_ref().is_none_or(|check| check.passed);
    let branch = plan.branch.as_ref().filter(|_| is_takeable);
    let mut next = Vec::from_iter(branch.and_then(|branch| take(id, branch, &plan.notices, overview)));
    if plan.commit.is_some() {
        next.push([format!("brant diff {id}"), "see the change".into()]);
        next.push([format!("brant report {id}"), "describe it for a pull request".into()]);
    }
    next.extend(plan.error.as_ref().filter(|error| !plan.tasks.is_empty() || error.retryable).map(|_| {
        let purpose =
            if plan.evolution.is_some() { "go on" } else { "try the rest again; add an edited plan file to change it" };
        [format!("brant resume {id}"), purpose.into()]
    }));
    next
}

/// A branch that holds a snapshot of uncommitted files is not for merging, and its warning says so.
fn take(id: &Id, branch: &str, notices: &[Notice], overview: &Overview) -> Option<[String; 2]> {
    let is_unmergeable = |notice: &Notice| matches!(notice.code, NoticeCode::SnapshotBase | NoticeCode::NoRepository);
    match overview.branch_state {
        // The merge would be unchecked, and the list of needs has the rebase.
        _ if overview.needs.iter().any(|need| need.kind == NeedKind::Upstream) => None,
        BranchState::Intact if !notices.iter().any(is_unmergeable) => {
            Some([format!("git merge {branch}"), "take the work".into()])
        }
        BranchState::Intact | BranchState::Deleted => {
            Some([format!("brant land {id}"), "put the work into your files".into()])
        }
        _ => None,
    }
}

pub fn failure(failure: &Failure) -> String {
    let (first, rest) = failure.message.split_at(failure.message.find('\n').unwrap_or(failure.message.len()));
    format!("{first} ({}){rest}\n{}", failure.code, failure.hint)
}

pub fn check(check: Option<&CheckResult>, has_landed: bool) -> Option<String> {
    match check {
        Some(check) if check.passed => {
            Some(format!("The check `{}` passed{}.", first_line(&check.command, 100), caveat(check)))
        }
        Some(check) => Some(format!(
            "The check `{}` failed:\n{}",
            first_line(&check.command, 100),
            indent(check.digest.as_deref().unwrap_or_default())
        )),
        None => has_landed.then(|| "No check was given, so nothing has tested this work.".to_owned()),
    }
}

fn caveat(check: &CheckResult) -> &'static str {
    if check.build == Some(brant::Build::Warm) { ", with cached build output that a fresh clone lacks" } else { "" }
}

pub fn usage(usage: Usage) -> Option<String> {
    let Usage { turns, input_tokens, cached_tokens, output_tokens, .. } = usage;
    let (calls, [input, cached, output]) =
        (count(turns as usize, "model call"), [input_tokens, cached_tokens, output_tokens].map(tokens));
    (turns > 0).then(|| format!("{calls}: {input} tokens in ({cached} cached), {output} out."))
}

fn next_steps(steps: &[[String; 2]]) -> String {
    if steps.is_empty() { String::new() } else { format!("Next:\n{}", indent(&table(steps))) }
}

pub fn preview(preview: &Preview) -> String {
    let tasks: HashMap<_, _> = preview.tasks.iter().map(|task| (&task.name, task)).collect();
    let row = |name: &String| {
        let task = tasks[name];
        let listed =
            |label: &str, items: &[String]| (!items.is_empty()).then(|| format!("{label} {}", items.join(", ")));
        let notes = [
            task.staged.then(|| "staged".to_owned()),
            task.sweep.as_ref().map(|sweep| format!("for each finding of {}", sweep.source)),
            listed("after", &task.after),
            listed("scope", &task.scope),
            listed("check", task.check.as_slice()),
        ];
        [name.clone(), task.kind.to_owned(), notes.into_iter().flatten().collect::<Vec<_>>().join("; ")]
    };
    let wave = |(number, names): (usize, &Vec<String>)| {
        format!("Wave {number}\n{}", indent(&table(&names.iter().map(row).collect::<Vec<_>>())))
    };
    let mut lines: Vec<_> = (1..).zip(&preview.waves).map(wave).collect();
    lines.push(format!(
        "\nThe plan is valid: {} from {}. Nothing was run.",
        count(preview.tasks.len(), "task"),
        preview.base.short()
    ));
    lines.extend(preview.check.as_ref().map(|check| format!("Its check is `{check}`.")));
    lines.extend(preview.goal.as_ref().map(|goal| format!("Its goal is `{goal}`.")));
    lines.extend(preview.warnings.iter().map(|warning| format!("Warning: {warning}.")));
    lines.join("\n")
}
