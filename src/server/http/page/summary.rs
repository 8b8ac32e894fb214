//! How a task or plan stands, with counts in place of its lists.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::table::standing;
use crate::model::{Action, Evolution, Id, Outcome, PlanOutcome, Result, Rewrite, Work, digest_of};
use crate::orchestrator::Orchestrator;
use crate::policy::evolve::figure;
use crate::protocols::text::clip;
use crate::server::http::extract::{Reply, Shared};
use crate::server::views::merge;

const MAX_REQUEST_BYTES: usize = 16_000;

pub async fn show(State(service): Shared, Path(id): Path<String>) -> Reply {
    let orchestrator = &service.orchestrator;
    let work = orchestrator.work(&id).await?;
    let origin = orchestrator.store().origin(work.id()).await?;
    let mut summary = json!({
        "repository": origin.repository.to_string_lossy(),
        "created_ms": origin.created_ms,
        "updated_ms": origin.updated_ms,
    });
    let own = match work {
        Work::Task(task) => of_task(orchestrator, *task).await?,
        Work::Plan(plan) => of_plan(*plan),
    };
    merge(&mut summary, own);
    // The page reads the rest of finished work again only when this changes.
    summary["revision"] = digest_of(summary.to_string().as_bytes()).into();
    Ok(Json(summary))
}

async fn of_task(orchestrator: &Orchestrator, task: Outcome) -> Result<Value> {
    let state = orchestrator.store().task(&task.id).await?;
    let action = &state.task().action;
    let request = match action {
        Action::Prompt(text) | Action::Run(text) | Action::Rewrite(Rewrite::Rules(text)) => text.clone(),
        Action::Rewrite(Rewrite::Pattern { pattern, to, .. }) => format!("{pattern}\n→ {to}"),
    };
    let plan = match &task.plan_id {
        Some(id) => Some(parent(orchestrator, id).await?),
        None => None,
    };
    let more = json!({
        "kind": action.kind(),
        "request": clip(&request, MAX_REQUEST_BYTES),
        "standing": standing(&task),
        "is_removed": state.is_removed(),
        "plan": plan,
    });
    let mut summary = json!(Outcome { files_changed: Vec::new(), ..task });
    merge(&mut summary, more);
    Ok(summary)
}

/// What a task's page says of its plan. Reading the plan's whole outcome would read all of its tasks.
async fn parent(orchestrator: &Orchestrator, id: &Id) -> Result<Value> {
    let store = orchestrator.store();
    let request = store.job(id).await?.request;
    let is_alive = store.is_alive(id);
    let outcome = store.plan(id).await?.outcome();
    let is_interrupted = !is_alive && !outcome.status.is_finished();
    Ok(json!({
        "id": id,
        "name": request.name,
        "status": if is_interrupted { "interrupted" } else { outcome.status.as_str() },
        "error": outcome.error,
        "is_optimisation": request.evolve.is_some(),
    }))
}

fn of_plan(mut plan: PlanOutcome) -> Value {
    let tasks = std::mem::take(&mut plan.tasks);
    let removed = std::mem::take(&mut plan.removed);
    let evolution = plan.evolution.take();
    let mut counts = BTreeMap::<_, usize>::new();
    for task in &tasks {
        *counts.entry(standing(task)).or_default() += 1;
    }
    let more = json!({
        "kind": if evolution.is_some() { "optimisation" } else { "plan" },
        "standing": plan.status,
        "counts": counts,
        "warned_count": tasks.iter().filter(|task| !task.warnings.is_empty()).count(),
        "removed_count": removed.len(),
        "evolution": evolution.as_ref().map(with_figures),
    });
    let mut summary = json!(plan);
    merge(&mut summary, more);
    summary
}

/// Figures are spelt here, so that they read as the command line's do.
fn with_figures(evolution: &Evolution) -> Value {
    let measured = |value: Option<f64>| value.map(|value| json!({"value": value, "text": figure(value)}));
    let candidates = evolution.candidates.iter().map(|candidate| {
        json!({
            "id": candidate.id,
            "generation": candidate.generation,
            "parent": candidate.parent,
            "hypothesis": clip(&candidate.hypothesis, 500),
            "verdict": candidate.verdict,
            "fitness": measured(candidate.fitness),
            "reason": candidate.reason.as_deref().map(|reason| clip(reason, 500)),
        })
    });
    json!({
        "metric": evolution.metric,
        "lower_is_better": evolution.lower_is_better,
        "baseline": measured(evolution.baseline),
        "best": measured(evolution.best),
        "interval": evolution.interval.map(|ends| ends.map(figure)),
        "candidates": candidates.collect::<Vec<_>>(),
    })
}
