//! Sends brant's spans to a collector over OTLP/HTTP.

use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Dispatch, Level};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Layer, SubscriberExt};

use super::spans::LOG;
use crate::model::{Code, OrFail, Result};

/// The longest that a silent collector can delay the end of a program.
const LAST_FLUSH: Duration = Duration::from_millis(700);

/// A ready-made subscriber for programs that have none, set up by the standard `OTEL_*` variables.
///
/// Without an OTLP endpoint it exports nothing, and still gives work its trace ids.
#[derive(Debug)]
pub struct Telemetry {
    provider: SdkTracerProvider,
}

impl Telemetry {
    /// Reads the variables. Call it outside any async runtime, since the exporter has its own.
    pub fn from_env() -> Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let mut resource = Resource::builder();
        let named = variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|list| list.contains("service.name="));
        if !named && variable("OTEL_SERVICE_NAME").is_none() {
            resource = resource.with_service_name("brant");
        }
        let mut provider = SdkTracerProvider::builder().with_resource(resource.build());
        let endpoint =
            variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(|| variable("OTEL_EXPORTER_OTLP_ENDPOINT"));
        let off = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
            || variable("OTEL_TRACES_EXPORTER").as_deref() == Some("none");
        if let (Some(endpoint), false) = (endpoint, off) {
            // The exporter would fall back to its default address without a word.
            reqwest::Url::parse(&endpoint).or_fail(Code::InvalidConfig, format!("the OTLP endpoint `{endpoint}`"))?;
            // Retries would make every program wait for a collector that isn't there.
            let exporter = SpanExporter::builder()
                .with_http()
                .with_protocol(Protocol::HttpBinary)
                .with_retry_policy(RetryPolicy::disabled())
                .build();
            provider = provider.with_batch_exporter(exporter.or_fail(Code::InvalidConfig, "the OTEL_* variables")?);
        }
        Ok(Self { provider: provider.build() })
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
