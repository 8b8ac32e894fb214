//! The timeline of one page of the table, no finer than a screen can show.

use std::collections::{HashMap, HashSet};

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::table::{Filter, Selection, standing};
use crate::model::{Id, Phase, PhaseKind};
use crate::protocols::text::headline;
use crate::server::http::extract::{Body, Reply, Shared};

/// All the rows together have about this many marks at most.
const MAX_MARKS: usize = 6000;

pub async fn show(State(service): Shared, Path(id): Path<String>, Body(filter): Body<Filter>) -> Reply {
    let orchestrator = &service.orchestrator;
    let work = orchestrator.store().work(&orchestrator.resolve(&id).await?).await?;
    let phases = orchestrator.timeline(work.id()).await?.phases;
    let Selection { tasks, paging } = filter.select(&work);

    let parents: HashSet<_> = phases.iter().filter_map(|phase| phase.parent).collect();
    let mut bars = HashMap::new();
    let mut leaves = HashMap::<&Id, Vec<&Phase>>::new();
    for (place, phase) in phases.iter().enumerate() {
        if matches!(phase.kind, PhaseKind::Plan | PhaseKind::Task) {
            bars.insert(&phase.id, phase);
        } else if !parents.contains(&place) {
            leaves.entry(&phase.id).or_default().push(phase);
        }
    }

    let start_ms = phases.first().map_or(0, |root| root.start_ms);
    // A part of the tasks fills the width too.
    let is_part = tasks.len() < work.tasks().len();
    let last_shown = tasks.iter().filter_map(|task| bars.get(&task.id)).max_by_key(|bar| bar.end_ms).copied();
    let end_ms = last_shown.filter(|_| is_part).or(phases.first()).map_or(0, |bar| bar.end_ms);
    leaves.values_mut().for_each(|lane| lane.retain(|phase| phase.start_ms <= end_ms));
    let plan = work.id().is_plan().then(|| (work.id(), "The plan itself", work.status().as_str()));
    let lanes: Vec<_> =
        plan.into_iter().chain(tasks.iter().map(|task| (&task.id, &*task.name, standing(task)))).collect();
    let shown: HashSet<_> = lanes.iter().map(|(id, ..)| *id).collect();
    let marks_per_row = MAX_MARKS / lanes.len().max(1);
    let row = |(id, name, standing): &(&Id, &str, &str)| {
        let bar = bars.get(id)?;
        Some(json!({
            "id": id,
            "name": name,
            "standing": standing,
            "start_ms": bar.start_ms,
            "end_ms": bar.end_ms,
            "after": bar.after.iter().filter(|other| shown.contains(other)).collect::<Vec<_>>(),
            "marks": marks(leaves.get(id).map_or(&[], Vec::as_slice), marks_per_row),
        }))
    };
    let rows: Vec<_> = lanes.iter().filter_map(row).collect();
    Ok(Json(json!({"start_ms": start_ms, "end_ms": end_ms, "rows": rows, "paging": paging})))
}

/// Where there are too many phases, neighbours share a mark, which shows the longest of them.
fn marks(phases: &[&Phase], most: usize) -> Vec<Value> {
    let mark = |neighbours: &[&Phase]| {
        let longest = neighbours.iter().max_by_key(|phase| phase.end_ms.saturating_sub(phase.start_ms))?;
        Some(json!({
            "kind": longest.kind,
            "what": headline(&format!("{} {}", longest.name, longest.detail), 80),
            "error": longest.error,
            "start_ms": neighbours.first()?.start_ms,
            "end_ms": neighbours.last()?.end_ms,
            "count": neighbours.len(),
        }))
    };
    phases.chunks(phases.len().div_ceil(most).max(1)).filter_map(mark).collect()
}
