//! `brant list`.

use std::collections::HashMap;

use brant::server::now_ms;
use brant::{Id, Listing, Outcome, PlanOutcome, Result, Status};

use super::args::List;
use super::context::{Context, Exit};
use super::output::{ago, count, first_line, size, table};

pub async fn list(context: &Context, filter: &List) -> Result<Exit> {
    let all = context.orchestrator().await?.list((!filter.all).then_some(&context.dir)).await?;
    let earliest = filter.since.map_or(0, |since| (now_ms() as u128).saturating_sub(since.as_millis()) as u64);
    let is_wanted = |id: &Id, status: Status| {
        let is_recent = all.origins.get(id).is_some_and(|origin| origin.updated_ms >= earliest);
        is_recent && (filter.status.is_empty() || filter.status.contains(&status))
    };
    let mut shown = all.clone();
    shown.plans.retain(|plan| is_wanted(&plan.id, plan.status));
    shown.tasks.retain(|task| is_wanted(&task.id, task.status) && !(filter.brief && task.plan_id.is_some()));
    context.out.result(&shown, |shown| describe(shown, &all, filter.all));
    Ok(Exit::Success)
}

/// A task stands under its plan, even if that is not among the `shown`.
fn describe(shown: &Listing, all: &Listing, names_repositories: bool) -> String {
    let row = |id: &Id, is_job: bool, status: Status, what: String, size: String| {
        let origin = all.origins.get(id);
        let started = origin.filter(|_| is_job).map(|origin| ago(origin.created_ms)).unwrap_or_default();
        let updated = origin.map(|origin| ago(origin.updated_ms)).unwrap_or_default();
        let place =
            origin.filter(|_| is_job && names_repositories).map(|origin| origin.repository.display().to_string());
        let margin = if is_job { "" } else { "  " };
        [format!("{margin}{id}"), status.to_string(), what, size, started, updated, place.unwrap_or_default()]
    };
    let task_row =
        |task: &Outcome| row(&task.id, task.plan_id.is_none(), task.status, first_line(&task.name, 48), size(task));
    let mut jobs: HashMap<_, Vec<_>> = shown.plans.iter().map(|plan| (&plan.id, Vec::new())).collect();
    for task in &shown.tasks {
        jobs.entry(task.plan_id.as_ref().unwrap_or(&task.id)).or_default().push(task_row(task));
    }
    for plan in &all.plans {
        if let Some(rows) = jobs.get_mut(&plan.id) {
            rows.insert(0, row(&plan.id, true, plan.status, title(plan), String::new()));
        }
    }
    let mut jobs = Vec::from_iter(jobs);
    jobs.sort_by_key(|(id, _)| (all.origins.get(*id).map(|origin| origin.created_ms), *id));
    let place = if names_repositories { "repository" } else { "" };
    let heading = ["id", "status", "name", "lines", "started", "last step", place].map(str::to_owned);
    match (jobs.is_empty(), all.origins.is_empty()) {
        (true, true) => "No work yet. `brant run` or `brant plan` starts some.".to_owned(),
        (true, false) => "No work matches.".to_owned(),
        (false, _) => {
            table(&[heading].into_iter().chain(jobs.into_iter().flat_map(|(_, rows)| rows)).collect::<Vec<_>>())
        }
    }
}

fn title(plan: &PlanOutcome) -> String {
    let tasks = count(plan.tasks.len(), "task");
    match (&plan.evolution, &plan.name) {
        (Some(evolution), _) => format!("evolve {}", first_line(&evolution.metric, 40)),
        (None, Some(name)) => format!("{} ({tasks})", first_line(name, 34)),
        (None, None) => format!("a plan of {tasks}"),
    }
}
