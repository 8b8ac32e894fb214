//! Sends each span to its caller's collector, and never without its parent.
//!
//! A span is exported when it ends, so the steps of a running or killed task would have no parent. So an open plan or
//! task goes along with its first step, marked as unfinished. The parts of any other span wait for that span.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use opentelemetry::trace::SpanId;
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{BatchSpanProcessor, Span, SpanData, SpanExporter, SpanProcessor};

use super::collector::Collector;
use crate::model::Result;
use crate::protocols::attributes::UNFINISHED;

/// Each has a thread. Past this many, those without open spans are closed.
const MOST_OUTLETS: usize = 16;

type Outlet = Arc<BatchSpanProcessor>;
type OpenSpans = Arc<Mutex<HashMap<SpanId, OpenSpan>>>;

#[derive(Debug)]
pub struct Processor {
    /// For spans whose context has no collector of its own.
    usual: Option<Collector>,
    outlets: Mutex<Vec<(Collector, Outlet)>>,
    open: OpenSpans,
}

#[derive(Debug)]
struct OpenSpan {
    outlet: Outlet,
    stage: Stage,
}

#[derive(Debug)]
enum Stage {
    /// A plan or a task, as it was at its start.
    Unannounced(Box<SpanData>),
    Announced,
    /// Any other span, with those of its parts that have ended.
    Holding(Vec<SpanData>),
}

impl Processor {
    pub fn new(usual: Option<Collector>) -> Self {
        Self { usual, outlets: Mutex::default(), open: Arc::default() }
    }

    fn outlet_for(&self, collector: &Collector) -> Outlet {
        let mut outlets = lock(&self.outlets);
        if let Some((_, outlet)) = outlets.iter().find(|(known, _)| known == collector) {
            return outlet.clone();
        }
        if outlets.len() >= MOST_OUTLETS {
            for (_, idle) in outlets.extract_if(.., |(_, outlet)| Arc::strong_count(outlet) == 1) {
                // Its thread still sends what it has.
                let _ = idle.shutdown_with_timeout(Duration::ZERO);
            }
        }
        let exporter = Exporter { collector: collector.clone(), client: OnceLock::new(), open: self.open.clone() };
        let outlet = Arc::new(BatchSpanProcessor::builder(exporter).build());
        outlets.push((collector.clone(), outlet.clone()));
        outlet
    }
}

impl SpanProcessor for Processor {
    fn on_start(&self, span: &mut Span, parent: &Context) {
        let Some(collector) = parent.get::<Collector>().or(self.usual.as_ref()) else { return };
        let Some(data) = span.exported_data().filter(|data| data.span_context.is_sampled()) else { return };
        let id = data.span_context.span_id();
        let is_long = data.name.starts_with("invoke_") || data.name.starts_with("runner ");
        let stage = if is_long { Stage::Unannounced(Box::new(data)) } else { Stage::Holding(Vec::new()) };
        let outlet = self.outlet_for(collector);
        lock(&self.open).insert(id, OpenSpan { outlet, stage });
    }

    fn on_end(&self, span: SpanData) {
        let mut open = lock(&self.open);
        let Some(OpenSpan { outlet, stage }) = open.remove(&span.span_context.span_id()) else { return };
        let parent = open.get_mut(&span.parent_span_id).map(|parent| &mut parent.stage);
        let parts = if let Stage::Holding(parts) = stage { parts } else { Vec::new() };
        let family = std::iter::once(span).chain(parts);
        match parent {
            Some(Stage::Holding(held)) => held.extend(family),
            _ => family.for_each(|span| outlet.on_end(span)),
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        lock(&self.outlets).iter().try_for_each(|(_, outlet)| outlet.force_flush())
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        let outlets = std::mem::take(&mut *lock(&self.outlets));
        // Side by side, so that a silent collector costs the others nothing.
        std::thread::scope(|threads| {
            for (_, outlet) in &outlets {
                threads.spawn(move || outlet.shutdown_with_timeout(timeout));
            }
        });
        Ok(())
    }
}

#[derive(Debug)]
struct Exporter {
    collector: Collector,
    /// Made on the outlet's own thread.
    client: OnceLock<Result<reqwest::blocking::Client>>,
    open: OpenSpans,
}

impl Exporter {
    /// The open plans and tasks above `batch` that the collector has not had yet.
    fn unannounced_above(&self, batch: &[SpanData]) -> Vec<SpanData> {
        let mut open = lock(&self.open);
        let mut found = Vec::new();
        for mut id in batch.iter().map(|span| span.parent_span_id) {
            while let Some(parent) = open.get_mut(&id)
                && let Stage::Unannounced(at_start) = &parent.stage
            {
                let mut so_far = SpanData { end_time: SystemTime::now(), ..(**at_start).clone() };
                so_far.attributes.push(KeyValue::new(UNFINISHED, true));
                parent.stage = Stage::Announced;
                id = so_far.parent_span_id;
                found.push(so_far);
            }
        }
        found
    }
}

impl SpanExporter for Exporter {
    /// Nothing is tried again, or every program would wait for a collector that isn't there.
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = self.unannounced_above(&batch).into_iter().chain(batch).map(Into::into).collect();
        let client = self.client.get_or_init(|| self.collector.connect()).clone();
        let sent = client.and_then(|client| self.collector.send(&client, spans));
        sent.map_err(|failure| OTelSdkError::InternalFailure(failure.message))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
