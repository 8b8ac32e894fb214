//! `/metrics`, in Prometheus's text format. All are gauges, since clearing old work lowers them.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use super::extract::Shared;
use crate::model::Result;

pub async fn render(State(service): Shared) -> Result<impl IntoResponse> {
    let (statuses, usage) = service.orchestrator.store().totals().await?;
    let plain = |value: u64| vec![(String::new(), value)];
    let tokens = [("input", usage.input_tokens), ("cached", usage.cached_tokens), ("output", usage.output_tokens)];
    let gauges = [
        (
            "jobs_active",
            "Plans and lone tasks that this daemon is running.",
            plain(service.orchestrator.active() as u64),
        ),
        ("requests_in_flight", "HTTP requests, waits included.", plain(service.requests.len() as u64)),
        (
            "tasks",
            "Tasks in the journal.",
            statuses.into_iter().map(|(status, count)| (format!("{{status=\"{status}\"}}"), count.into())).collect(),
        ),
        ("model_calls", "Model calls of the tasks in the journal.", plain(usage.turns.into())),
        (
            "tokens",
            "Tokens of those calls. Input includes cached.",
            tokens.map(|(kind, count)| (format!("{{kind=\"{kind}\"}}"), count)).into(),
        ),
    ];
    let family = |(name, help, samples): (&str, &str, Vec<(String, u64)>)| {
        let head = format!("# HELP brant_{name} {help}\n# TYPE brant_{name} gauge\n");
        samples.iter().fold(head, |text, (labels, value)| format!("{text}brant_{name}{labels} {value}\n"))
    };
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], gauges.map(family).concat()))
}
