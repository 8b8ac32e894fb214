//! Work as a lead agent reads it: bounded, since its context is paid for.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::engine::{EngineStatus, RunnerStatus};
use crate::model::{Id, Notice, NoticeCode, Origin, Outcome, Result, Status, Work};
use crate::orchestrator::Orchestrator;
use crate::protocols::text::{clip, some_of};
use crate::store::now_ms;

pub const PAGE_BYTES: usize = 24_000;
pub const FIRST_PAGE: Range<usize> = 0..50;
const MAX_LINE_BYTES: usize = 2000;
const MAX_FILES: usize = 100;
const MAX_WARNINGS: usize = 20;

/// The items in `range` that fit in a page, and the offset of the next one if there is one.
pub fn page<T>(
    items: impl IntoIterator<Item = T>,
    range: Range<usize>,
    size: impl Fn(&T) -> usize,
) -> (Vec<T>, Option<usize>) {
    let (mut shown, mut bytes) = (Vec::new(), 0);
    for (offset, item) in items.into_iter().enumerate().skip(range.start) {
        bytes += size(&item);
        if offset >= range.end || (bytes > PAGE_BYTES && !shown.is_empty()) {
            return (shown, Some(offset));
        }
        shown.push(item);
    }
    (shown, None)
}

pub fn page_of_values(items: impl IntoIterator<Item = Value>, range: Range<usize>) -> (Vec<Value>, Option<usize>) {
    page(items, range, |item| item.to_string().len())
}

pub fn page_of_lines(text: &str, range: Range<usize>) -> (String, Option<usize>) {
    let (lines, next) = page(text.lines().map(|line| clip(line, MAX_LINE_BYTES)), range, |line| line.len() + 1);
    (lines.join("\n"), next)
}

/// The outcome, with a page of a plan's tasks.
pub fn outcome(work: &Work, tasks: Range<usize>) -> Value {
    match work {
        Work::Task(task) => json!(bounded(task, MAX_FILES, usize::MAX)),
        Work::Plan(plan) => {
            // What went wrong comes first, since that is what a lead acts on.
            let mut ordered: Vec<_> = plan.tasks.iter().collect();
            ordered.sort_by_key(|task| {
                !task.status.is_finished() || matches!(task.status, Status::Completed | Status::Skipped)
            });
            let (tasks, next) = page_of_values(ordered.into_iter().map(|task| json!(bounded(task, 10, 300))), tasks);
            let mut plan = crate::model::PlanOutcome { tasks: Vec::new(), removed: Vec::new(), ..(**plan).clone() };
            if let Some(evolution) = &mut plan.evolution {
                evolution.protected.truncate(MAX_FILES);
                evolution.candidates.retain(|candidate| tasks.iter().any(|task| task["id"] == candidate.id.as_str()));
                for candidate in &mut evolution.candidates {
                    candidate.reason = candidate.reason.as_deref().map(|reason| clip(reason, 200).into_owned());
                    candidate.files_changed.truncate(10);
                }
            }
            let mut value = json!(plan);
            (value["tasks"], value["next_offset"]) = (tasks.into(), json!(next));
            value
        }
    }
}

fn bounded(task: &Outcome, files: usize, summary_bytes: usize) -> Outcome {
    let mut task = Outcome { summary: clip(&task.summary, summary_bytes).into_owned(), ..task.clone() };
    task.notices.truncate(MAX_WARNINGS);
    if task.files_changed.len() > files {
        task.notices.push(Notice::new(
            NoticeCode::Truncated,
            format!("only {files} of the {} changed files are listed; the diff has all", task.files_changed.len()),
        ));
        task.files_changed.truncate(files);
    }
    task.warnings = Notice::messages(&task.notices);
    task
}

#[derive(Serialize, JsonSchema)]
pub struct Engines {
    engines: Vec<EngineStatus>,
    /// Null unless this is a coordinator of runners.
    runners: Option<Vec<RunnerStatus>>,
}

pub async fn engines(orchestrator: &Orchestrator) -> Result<Engines> {
    let (engines, runners) = tokio::try_join!(orchestrator.engine_status(), orchestrator.runners())?;
    Ok(Engines { engines, runners })
}

/// The outcome, with the fields that Anser's callers read.
pub async fn anser(orchestrator: &Orchestrator, work: &Work) -> Result<Value> {
    let (origin, done) = (orchestrator.origin(work.id()).await?, work.status().is_finished());
    let until = if done { origin.updated_ms } else { now_ms() as u64 };
    let (mut value, is_error) = (outcome(work, FIRST_PAGE), done && work.status() != Status::Completed);
    let request = orchestrator.store().job(work.id()).await?.request;
    let session = value["session_id"].as_str().map(str::to_owned).or_else(|| request.evolve?.session);
    let dir: std::path::PathBuf = origin.repository.join(request.subfolder).components().collect();
    let more = json!({
        "found": true,
        "taskId": work.id(),
        "sessionId": session,
        "cwd": dir.to_string_lossy(),
        "done": done,
        "isError": is_error,
        "elapsed_s": until.saturating_sub(origin.created_ms) / 1000,
        "result": done.then(|| json!({"isError": is_error, "text": account(work)})),
    });
    merge(&mut value, more);
    Ok(value)
}

pub fn merge(into: &mut Value, more: Value) {
    if let (Value::Object(into), Value::Object(more)) = (into, more) {
        into.extend(more);
    }
}

/// Finished work in words.
fn account(work: &Work) -> String {
    let mut lines = vec![format!("Status: {}", work.status())];
    lines
        .extend(work.error().map(|failure| format!("Error: {} ({}). {}", failure.message, failure.code, failure.hint)));
    if let Work::Plan(plan) = work
        && let Some(evolution) = &plan.evolution
    {
        let shown = |value: Option<f64>| value.map_or("not measured".to_owned(), crate::policy::evolve::figure);
        lines.push(format!(
            "{}: baseline {}, best {}",
            evolution.metric,
            shown(evolution.baseline),
            shown(evolution.best)
        ));
        lines.extend(
            evolution
                .candidates
                .last()
                .and_then(|last| last.reason.as_ref())
                .map(|reason| format!("The last candidate: {reason}")),
        );
    }
    let [task] = work.tasks() else { return lines.join("\n") };
    let place = match (task.applied, &task.branch) {
        (true, _) => "in your files".to_owned(),
        (false, Some(branch)) => format!("on the branch {branch}"),
        (false, None) => format!("kept on refs/brant/tasks/{}, and not applied", task.id),
    };
    lines.extend(task.commit.as_ref().map(|_| format!("Changed, {place}: {}", some_of(&task.files_changed))));
    lines.extend(task.check.as_ref().map(|check| match &check.digest {
        Some(digest) => format!("The check failed:\n{digest}"),
        None => "The check passed.".to_owned(),
    }));
    lines.extend(task.warnings.iter().take(MAX_WARNINGS).map(|warning| format!("Warning: {warning}.")));
    lines.push(format!("Task ID: {}", work.id()));
    lines.extend(task.session_id.as_ref().map(|session| format!("Session: {session}")));
    format!("{}\n\n{}", task.summary, lines.join("\n")).trim_start().to_owned()
}

/// A page of the plans and lone tasks that `keep` takes, newest first.
pub async fn recent(
    orchestrator: &Orchestrator,
    dir: Option<&std::path::Path>,
    range: Range<usize>,
    keep: impl Fn(&Work) -> bool,
) -> Result<(Vec<Work>, Option<usize>)> {
    let mut found = Vec::new();
    for job in orchestrator.store().jobs(orchestrator.checkout(dir).await?).await?.iter().rev() {
        found.extend(orchestrator.store().work(job).await.ok().filter(&keep));
        if found.len() > range.end {
            break;
        }
    }
    Ok(page(found, range, |_| 0))
}

#[derive(Serialize, JsonSchema)]
pub struct WorkList {
    work: Vec<Listed>,
    /// Where the next page begins, if there is one.
    next_offset: Option<usize>,
}

/// One line of a list.
#[derive(Serialize, JsonSchema)]
pub struct Row {
    id: Id,
    /// For people: a plan's also counts its completed tasks.
    name: String,
    status: Status,
    session_id: Option<String>,
}

/// A plan or a lone task, with its place and times.
#[derive(Serialize, JsonSchema)]
struct Listed {
    #[serde(flatten)]
    row: Row,
    repository: String,
    /// When it was dispatched, in milliseconds since 1970.
    created_ms: u64,
    /// When anything last happened to it.
    updated_ms: u64,
}

pub async fn list(
    orchestrator: &Orchestrator,
    dir: Option<&std::path::Path>,
    range: Range<usize>,
    status: Option<Status>,
) -> Result<WorkList> {
    let is_wanted = |work: &Work| status.is_none_or(|status| work.status() == status);
    let (found, next_offset) = recent(orchestrator, dir, range, is_wanted).await?;
    let mut rows = Vec::new();
    for work in &found {
        let Origin { repository, created_ms, updated_ms } = orchestrator.store().origin(work.id()).await?;
        rows.push(Listed { row: row(work), repository: repository.to_string_lossy().into(), created_ms, updated_ms });
    }
    Ok(WorkList { work: rows, next_offset })
}

pub fn row(work: &Work) -> Row {
    let (name, session_id) = match work {
        Work::Task(task) => (clip(&task.name, 100).into_owned(), task.session_id.clone()),
        Work::Plan(plan) if let Some(evolution) = &plan.evolution => {
            (format!("evolve {}", clip(&evolution.metric, 100)), None)
        }
        Work::Plan(plan) => {
            let completed = plan.tasks.iter().filter(|task| task.status == Status::Completed).count();
            let name = plan.name.as_deref().unwrap_or("a plan");
            (format!("{name}: {completed} of {} tasks completed", plan.tasks.len()), None)
        }
    };
    Row { id: work.id().clone(), name, status: work.status(), session_id }
}
