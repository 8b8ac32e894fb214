//! A plan's tasks: filtered, sorted, and a page at a time.

use std::cmp::Reverse;
use std::collections::HashSet;

use axum::Json;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{Code, Id, NoticeCode, Outcome, Status, Work};
use crate::protocols::text::{clip, headline};
use crate::server::http::extract::{Body, Reply, Shared};

const ROWS_PER_PAGE: usize = 100;
const MAX_WARNINGS: usize = 5;
const MAX_LINE_BYTES: usize = 300;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// A [`standing`], `warned` or `removed`. Empty for all.
    show: String,
    /// Words that must each be in a task's name, id, reason, warnings or changed paths.
    search: String,
    /// A path that a task must have changed.
    path: String,
    ids: Option<HashSet<Id>>,
    order: Order,
    offset: usize,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    /// What needs the user comes first.
    #[default]
    Urgency,
    Plan,
    Size,
}

pub struct Selection<'a> {
    pub tasks: Vec<&'a Outcome>,
    /// Where these lie among all that match.
    pub paging: Value,
}

pub async fn show(State(service): Shared, Path(id): Path<String>, Body(filter): Body<Filter>) -> Reply {
    let work = service.orchestrator.store().work(&service.orchestrator.resolve(&id).await?).await?;
    let Selection { tasks, paging } = filter.select(&work);
    Ok(Json(json!({"rows": tasks.into_iter().map(row).collect::<Vec<_>>(), "paging": paging})))
}

/// The status, or the user's decision where the status would hide it.
pub fn standing(task: &Outcome) -> &'static str {
    let is_rejected = task.error.as_ref().is_some_and(|failure| failure.code == Code::Rejected);
    let is_settled = task.notices.iter().any(|notice| notice.code == NoticeCode::Settled);
    match task.status {
        Status::Cancelled if is_rejected => "rejected",
        Status::Completed if is_settled => "settled",
        status => status.as_str(),
    }
}

impl Filter {
    pub fn select<'a>(&self, work: &'a Work) -> Selection<'a> {
        let all = match work {
            Work::Plan(plan) if self.show == "removed" => &plan.removed,
            _ => work.tasks(),
        };
        let search = self.search.to_lowercase();
        let mut tasks: Vec<_> = all.iter().filter(|task| self.takes(task) && mentions(task, &search)).collect();
        match self.order {
            Order::Urgency => tasks.sort_by_key(|task| urgency(task)),
            Order::Plan => {}
            Order::Size => {
                tasks.sort_by_key(|task| Reverse(task.lines_added.unwrap_or(0) + task.lines_removed.unwrap_or(0)))
            }
        }
        let (tasks, paging) = page_of(tasks, self.offset, ROWS_PER_PAGE);
        Selection { tasks, paging }
    }

    fn takes(&self, task: &Outcome) -> bool {
        let is_shown = match self.show.as_str() {
            "" | "removed" => true,
            "warned" => !task.warnings.is_empty(),
            wanted => standing(task) == wanted,
        };
        let has_path = self.path.is_empty() || task.files_changed.contains(&self.path);
        is_shown && has_path && self.ids.as_ref().is_none_or(|ids| ids.contains(&task.id))
    }
}

/// An offset past the end gives the last page, since a list may shrink while it is read.
pub fn page_of<T>(items: Vec<T>, offset: usize, size: usize) -> (Vec<T>, Value) {
    let total = items.len();
    let offset = if offset < total { offset } else { total.saturating_sub(1) / size * size };
    (items.into_iter().skip(offset).take(size).collect(), json!({"offset": offset, "size": size, "total": total}))
}

fn mentions(task: &Outcome, search: &str) -> bool {
    search.split_whitespace().all(|word| {
        let own = [task.name.as_str(), task.id.as_str(), reason(task)];
        let listed = task.warnings.iter().chain(&task.files_changed).map(String::as_str);
        own.into_iter().chain(listed).any(|text| text.to_lowercase().contains(word))
    })
}

fn urgency(task: &Outcome) -> u8 {
    match standing(task) {
        "running" => 1,
        "completed" if !task.warnings.is_empty() => 2,
        "skipped" => 3,
        "queued" => 4,
        "completed" | "settled" | "rejected" => 5,
        _failed => 0,
    }
}

/// Why it did not complete, or else what it did.
fn reason(task: &Outcome) -> &str {
    task.error.as_ref().map_or(&task.summary, |failure| &failure.message)
}

fn row(task: &Outcome) -> Value {
    let warnings = task.warnings.iter().take(MAX_WARNINGS).map(|warning| clip(warning, MAX_LINE_BYTES));
    json!({
        "id": task.id,
        "name": task.name,
        "standing": standing(task),
        "reason": headline(reason(task), MAX_LINE_BYTES),
        "file_count": task.files_changed.len(),
        "lines_added": task.lines_added,
        "lines_removed": task.lines_removed,
        "attempts": task.attempts,
        "warnings": warnings.collect::<Vec<_>>(),
        "warning_count": task.warnings.len(),
    })
}
