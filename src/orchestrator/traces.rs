//! Where the spans of work go, as it runs or afterwards.

use schemars::JsonSchema;
use serde::Serialize;
use tracing::Span;

use super::doctor::{Finding, Health};
use super::handle::Orchestrator;
use crate::model::{Code, Failure, Id, Notice, NoticeCode, Result, Task};
use crate::policy::details::Details;
use crate::telemetry::spans::{self, Parent};
use crate::telemetry::{Collector, replay};

/// What [`Orchestrator::send_trace`] sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SentTrace {
    /// The task or plan.
    pub id: Id,
    /// The trace to look for, which is that of its outcome.
    pub trace_id: String,
    /// How many spans were sent.
    pub spans: usize,
    /// The collector's address.
    pub endpoint: String,
}

impl Orchestrator {
    /// Sends the journal's record of a task or plan to the collector that the settings' `OTEL_*` variables name.
    /// Like any trace, it has prompts, commands and results only on request.
    pub async fn send_trace(&self, id: &str) -> Result<SentTrace> {
        let collector = self.collector()?.ok_or_else(|| {
            Failure::new(Code::InvalidConfig, "no collector is named, or its export is turned off")
                .hint("Set OTEL_EXPORTER_OTLP_ENDPOINT, for example to http://127.0.0.1:4318.")
        })?;
        let work = self.work(id).await?;
        let mut details = Details::new(self.config());
        let timeline = self.draw(&work, |event, phase| details.take(event, phase)).await?;
        let spans = replay::spans(&work, &timeline, details.finish(&work, &timeline));
        let (id, endpoint) = (work.id().clone(), collector.address());
        let sent = SentTrace { id, trace_id: timeline.trace_id, spans: spans.len(), endpoint };
        collector.deliver(spans).await.map(|()| sent)
    }

    fn collector(&self) -> Result<Option<Collector>> {
        Collector::named_by(|name| self.config().env.get(name).map(str::to_owned))
    }

    /// Any other process has one subscriber, which chose its collector itself.
    fn callers_collector(&self) -> Result<Option<Collector>> {
        if self.shared.is_daemon { self.collector() } else { Ok(None) }
    }

    pub(super) fn unusable_collector(&self) -> Option<Notice> {
        let Failure { message, hint, .. } = self.callers_collector().err()?;
        let message = format!("your collector gets no spans: {message}. {}", hint.trim_end_matches('.'));
        Some(Notice::new(NoticeCode::UnknownSetting, message))
    }

    /// For the span of a plan or a lone task.
    pub(super) fn parent_span(&self, traceparent: Option<&str>) -> Parent {
        Parent::current().joining(traceparent).sending_to(self.callers_collector().ok().flatten())
    }

    pub(super) fn span_of_task(&self, id: &Id, task: &Task, traceparent: Option<&str>) -> Span {
        spans::task(self.parent_span(traceparent), id, None, task.traced_name(), task.action.kind())
    }

    /// Work runs without its collector, so the worst is a warning.
    pub(super) async fn try_collector(&self) -> Option<Finding> {
        let trial = async |collector: Result<Collector>| {
            let collector = collector?;
            collector.deliver(Vec::new()).await.map(|()| collector.address())
        };
        Some(match trial(self.collector().transpose()?).await {
            Ok(address) => Finding::ok("collector", format!("{address} takes spans")),
            Err(failure) => Finding { status: Health::Warning, ..Finding::failed("collector", failure) },
        })
    }
}
