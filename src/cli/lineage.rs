//! An optimisation's lineage as a tree.

use brant::server::figure;
use brant::{Candidate, Evolution, Id, PlanOutcome, Verdict};

use super::output::{first_line, table};

/// The tree, and the best figure after each generation.
pub fn lineage(plan: &PlanOutcome, evolution: &Evolution) -> String {
    let Some(baseline) = evolution.baseline else { return String::new() };
    let mut rows = vec![["baseline".to_owned(), figure(baseline), String::new(), String::new(), String::new()]];
    add_children(&mut rows, plan, evolution, None, "");
    let mut curve = vec![figure(baseline)];
    for generation in evolution.candidates.chunk_by(|a, b| a.generation == b.generation) {
        let best =
            generation.iter().rfind(|candidate| candidate.verdict == Verdict::Accepted).and_then(|best| best.fitness);
        curve.extend(best.map(figure).or_else(|| curve.last().cloned()));
    }
    format!("{}\n\n{} by generation: {}", table(&rows), evolution.metric, curve.join(" → "))
}

fn add_children(
    rows: &mut Vec<[String; 5]>,
    plan: &PlanOutcome,
    evolution: &Evolution,
    parent: Option<&Id>,
    margin: &str,
) {
    let children: Vec<&Candidate> =
        evolution.candidates.iter().filter(|candidate| candidate.parent.as_ref() == parent).collect();
    for (place, child) in children.iter().enumerate() {
        let (fork, below) = if place + 1 == children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let name = plan.tasks.iter().find(|task| task.id == child.id).map_or("", |task| &task.name);
        let reason = child
            .reason
            .as_deref()
            .filter(|_| child.verdict == Verdict::Rejected)
            .map(|reason| format!(" [{}]", first_line(reason, 80)));
        rows.push([
            format!("{margin}{fork}{name}"),
            child.fitness.map(figure).unwrap_or_default(),
            format!("{:?}", child.verdict).to_lowercase(),
            child.id[..10].to_owned(),
            first_line(&child.hypothesis, 60) + &reason.unwrap_or_default(),
        ]);
        add_children(rows, plan, evolution, Some(&child.id), &format!("{margin}{below}"));
    }
}

/// What was gained, for the closing summary.
pub fn result(evolution: &Evolution) -> Option<String> {
    let (baseline, best, [low, high]) = (evolution.baseline?, evolution.best?, evolution.interval?);
    let change =
        if baseline == 0.0 { String::new() } else { format!(" ({:+.1}%)", (best - baseline) / baseline.abs() * 100.0) };
    let spread = if low == high {
        "the same in every run".to_owned()
    } else {
        format!("with a 95% interval of {} to {}", figure(low), figure(high))
    };
    Some(format!(
        "Measured afresh, {} went from {} to {}{change}, {spread}.",
        evolution.metric,
        figure(baseline),
        figure(best)
    ))
}
