//! The subscriber that sends brant's spans to a collector.

use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Dispatch, Level};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Layer, SubscriberExt};

use super::collector::Collector;
use super::processor::Processor;
use super::spans::LOG;
use crate::model::Result;

/// The longest that a silent collector can delay the end of a program.
const LAST_FLUSH: Duration = Duration::from_millis(700);

/// A ready-made subscriber for programs that have none, set up by the standard `OTEL_*` variables.
///
/// Without an OTLP endpoint it exports nothing, and still gives work its trace ids. The default is such a subscriber.
#[derive(Debug)]
pub struct Telemetry {
    provider: SdkTracerProvider,
}

impl Telemetry {
    /// Reads the variables. One that can't be honoured is an error that names it.
    pub fn from_env() -> Result<Self> {
        Collector::named_by(|name| std::env::var(name).ok()).map(Self::sending_to)
    }

    fn sending_to(collector: Option<Collector>) -> Self {
        Self { provider: SdkTracerProvider::builder().with_span_processor(Processor::new(collector)).build() }
    }

    /// The subscriber, for `tracing::dispatcher::set_global_default`.
    pub fn dispatch(&self) -> Dispatch {
        let layer = tracing_opentelemetry::layer()
            .with_tracer(self.provider.tracer("brant"))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false)
            .with_filter(Targets::new().with_target("brant", Level::INFO).with_target(LOG, LevelFilter::OFF));
        Dispatch::new(tracing_subscriber::registry().with(layer))
    }

    /// Sends the spans that are left. It blocks for under a second, whatever the collector does.
    pub fn shutdown(self) {
        // Spans are a view: losing them is no reason to fail the program.
        let _ = self.provider.shutdown_with_timeout(LAST_FLUSH);
    }
}

impl Default for Telemetry {
    fn default() -> Self {
        Self::sending_to(None)
    }
}
