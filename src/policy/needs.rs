//! What in an outcome waits for the user, and the command for each.

use std::collections::{BTreeMap, HashSet};

use super::condense::cause_in;
use super::lifecycle::TaskState;
use crate::model::{
    Code, Failure, Id, Need, NeedKind, NoticeCode, Outcome, PlanOutcome, Remaining, Status, SweepReport, SweepRound,
    Work,
};
use crate::protocols::text::{count, headline};

/// Past this many causes with one code, the rest count as one.
const MOST_CAUSES: usize = 5;
const MOST_IDS: usize = 12;

/// `states` are those of the work's tasks.
pub fn needs(work: &Work, states: &[TaskState]) -> Vec<Need> {
    let left_out: HashSet<_> = states.iter().filter(|state| state.is_left_out()).map(TaskState::id).collect();
    let failed: Vec<_> =
        work.tasks().iter().filter(|task| task.error.is_some() && !left_out.contains(&task.id)).collect();
    let landed = work
        .tasks()
        .iter()
        .filter(|task| task.error.is_none() || task.applied || has_notice(task, NoticeCode::StillApplied));
    match work {
        Work::Plan(plan) if plan.evolution.is_some() => Vec::new(),
        Work::Plan(plan) => {
            let own = Vec::from_iter(plans_own_failure(plan));
            [own, failures(&failed, &plan.id), warnings(landed), Vec::from_iter(goal(plan))].concat()
        }
        Work::Task(task) => [failures(&failed, task.plan_id.as_ref().unwrap_or(&task.id)), warnings(landed)].concat(),
    }
}

pub fn sweeps(states: &[TaskState]) -> Vec<SweepReport> {
    let report = |state: &TaskState| {
        let (task, progress) = (state.task(), state.progress());
        let source = task.sweep.as_ref()?.source.to_string();
        let mut rounds = BTreeMap::new();
        for item in states.iter().map(TaskState::task).filter(|it| it.family() == task.name).filter_map(|it| it.item())
        {
            let round = rounds.entry(item.round).or_insert(SweepRound { round: item.round, tasks: 0, findings: 0 });
            round.tasks += 1;
            round.findings += item.findings.len();
        }
        Some(SweepReport {
            id: state.id().clone(),
            name: task.name.clone(),
            source,
            rounds: rounds.into_values().collect(),
            left_count: progress.left_count,
            left: progress.left.iter().map(Remaining::of).collect(),
        })
    };
    states.iter().filter_map(report).collect()
}

fn has_notice(task: &Outcome, code: NoticeCode) -> bool {
    task.notices.iter().any(|notice| notice.code == code)
}

/// Unless a task's failure or the goal says the same.
fn plans_own_failure(plan: &PlanOutcome) -> Option<Need> {
    let failure =
        plan.error.as_ref().filter(|failure| !matches!(failure.code, Code::TasksFailed | Code::GoalNotMet))?;
    let is_told = |task: &Outcome| task.error.as_ref().is_some_and(|own| own.code == failure.code);
    let command = failure.retryable.then(|| format!("brant resume {}", plan.id));
    let text =
        if failure.retryable { failure.message.clone() } else { format!("{}\n{}", failure.message, failure.hint) };
    (!plan.tasks.iter().any(is_told)).then_some(Need { kind: NeedKind::Failure, text, tasks: Vec::new(), command })
}

fn failures(failed: &[&Outcome], job: &Id) -> Vec<Need> {
    let mut by_code: BTreeMap<&str, BTreeMap<String, Vec<&Outcome>>> = BTreeMap::new();
    for (task, failure) in failed.iter().filter_map(|task| Some((*task, task.error.as_ref()?))) {
        by_code.entry(failure.code.as_str()).or_default().entry(cause_of(task, failure)).or_default().push(task);
    }
    let mut needs = Vec::new();
    for causes in by_code.into_values() {
        let mut groups = Vec::from_iter(causes.into_values());
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        let rest = if groups.len() > MOST_CAUSES + 1 { groups.split_off(MOST_CAUSES).concat() } else { Vec::new() };
        needs.extend(groups.iter().filter_map(|group| failure_need(group, "", job)));
        needs.extend(failure_need(&rest, "for various causes, such as: ", job));
    }
    // What was only skipped goes on by itself, once the rest is dealt with.
    let is_skipped = |need: &Need| need.text.starts_with("skipped");
    needs.sort_by_key(|need| (is_skipped(need), need.command.is_none(), std::cmp::Reverse(need.tasks.len())));
    if let Some(skipped) = needs.first_mut().filter(|need| need.command.is_none() && is_skipped(need)) {
        skipped.command = Some(format!("brant resume {job}"));
    }
    needs
}

/// A failure's message without what differs from task to task for one cause: its own paths, and numbers.
fn cause_of(task: &Outcome, failure: &Failure) -> String {
    let item = task.name.split_once(':').map(|(_, item)| item);
    let paths = item.into_iter().chain(task.files_changed.iter().take(20).map(String::as_str));
    let mut cause = paths.fold(headline(&failure.message, 300), |cause, path| cause.replace(path, ""));
    cause.retain(|c| !c.is_ascii_digit());
    // Each of these needs its own answer.
    cause.extend(is_a_question(task, failure).then_some(task.id.as_str()));
    cause
}

fn is_a_question(task: &Outcome, failure: &Failure) -> bool {
    failure.code == Code::BranchChanged || failure.hint.contains(&format!("brant settle {}", task.id))
}

fn failure_need(group: &[&Outcome], preface: &str, job: &Id) -> Option<Need> {
    let first = group.first()?;
    let failure = first.error.as_ref()?;
    let tasks: Vec<_> = group.iter().map(|task| task.id.clone()).collect();
    let ids = if tasks.len() > MOST_IDS { job.to_string() } else { listed(&tasks) };
    let label = if first.status == Status::Skipped { "skipped" } else { failure.code.as_str() };
    let mut text = format!("{label}: {preface}{}", failure.message);
    let command = match failure.code {
        Code::DependencyFailed => None,
        _ if is_a_question(first, failure) => {
            text = format!("{text}\n{}", failure.hint);
            None
        }
        Code::Interrupted | Code::BaseCheckFailed => Some(format!("brant resume {job}")),
        _ if failure.retryable => Some(format!("brant retry {ids}")),
        _ if first.session_id.is_some() => Some(format!("brant retry {ids} --hint \"…\"")),
        _ if first.plan_id.is_some() => Some(format!("brant resume {job} EDITED_PLAN.toml")),
        _ => Some(format!("brant logs {}", first.id)),
    };
    Some(Need { kind: NeedKind::Failure, text, tasks, command })
}

fn warnings<'a>(tasks: impl Iterator<Item = &'a Outcome>) -> Vec<Need> {
    let mut by_code: Vec<(NoticeCode, Vec<(&Outcome, &str)>)> = Vec::new();
    for task in tasks {
        for notice in task.notices.iter().filter(|notice| is_pressing(notice.code)) {
            match by_code.iter_mut().find(|(code, _)| *code == notice.code) {
                Some((_, group)) => group.push((task, &notice.message)),
                None => by_code.push((notice.code, vec![(task, &notice.message)])),
            }
        }
    }
    let need = |code: NoticeCode, group: &[(&Outcome, &str)]| {
        let (first, message) = group[0];
        let tasks: Vec<_> = group.iter().map(|(task, _)| task.id.clone()).collect();
        let is_alike = group.iter().all(|(_, other)| *other == message);
        let text = if is_alike {
            message.to_owned()
        } else {
            format!("{message}, and {} alike", count(group.len() - 1, "more warning"))
        };
        let command = match code {
            NoticeCode::EditNotRun => format!("brant retry {}", listed(&tasks[..tasks.len().min(MOST_IDS)])),
            _ if code.is_weakening() && first.plan_id.is_some() => {
                format!("brant diff {0}   # then: brant reject {0}", first.id)
            }
            _ => format!("brant diff {}", first.id),
        };
        Need { kind: NeedKind::Warning, text, tasks, command: Some(command) }
    };
    let mut needs = Vec::new();
    for (code, group) in &by_code {
        let alone = if code.is_weakening() { group.len().min(MOST_CAUSES) } else { 0 };
        needs.extend(group[..alone].chunks(1).map(|one| need(*code, one)));
        needs.extend((alone < group.len()).then(|| need(*code, &group[alone..])));
    }
    needs
}

fn is_pressing(code: NoticeCode) -> bool {
    code.is_weakening()
        || matches!(
            code,
            NoticeCode::EditNotRun
                | NoticeCode::IgnoredFiles
                | NoticeCode::TwinPath
                | NoticeCode::StillApplied
                | NoticeCode::UnmarkedConflict
        )
}

fn goal(plan: &PlanOutcome) -> Option<Need> {
    let goal = plan.goal.as_ref().filter(|goal| !goal.passed && plan.status.is_finished())?;
    let digest = goal.digest.as_deref().unwrap_or_default();
    let is_all_done = plan.error.as_ref().is_some_and(|failure| failure.code == Code::GoalNotMet);
    let left = if is_all_done { format!("\n{digest}") } else { format!(" {}", headline(cause_in(digest), 200)) };
    let text = format!("the goal `{}` is not met:{left}", headline(&goal.command, 100));
    let command = if is_all_done {
        format!("brant resume {} PLAN_WITH_MORE_TASKS.toml", plan.id)
    } else {
        format!("brant retry {}", plan.id)
    };
    Some(Need { kind: NeedKind::Goal, text, tasks: Vec::new(), command: Some(command) })
}

/// Several ids are shortened to fit a line.
fn listed(ids: &[Id]) -> String {
    let length = if ids.len() > 2 { 10 } else { usize::MAX };
    ids.iter().map(|id| id.get(..length).unwrap_or(id)).collect::<Vec<_>>().join(" ")
}
