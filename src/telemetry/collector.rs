//! An OTLP/HTTP collector, as the standard `OTEL_*` variables describe it.
//!
//! The SDK's exporter reads only its own process's variables, and a daemon sends each caller's spans by that caller's.

use std::io::Write;
use std::time::Duration;

use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use opentelemetry_proto::transform::common::tonic::Attributes;
use percent_encoding::percent_decode_str;
use prost::Message;
use reqwest::blocking::Client;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Identity, StatusCode, Url};

use crate::model::{Code, Failure, OrFail, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Collectors refuse requests of a few MiB.
const REQUEST_BYTES: usize = 1 << 20;
const CERTIFICATE_HINT: &str = "OTEL_EXPORTER_OTLP_CERTIFICATE names its authority. If it asks for your certificate, set \
    OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY.";

#[derive(Clone, PartialEq)]
pub struct Collector {
    url: Url,
    headers: HeaderMap,
    timeout: Duration,
    compresses: bool,
    /// PEM: the authorities to trust besides the system's, and the client's certificate with its key.
    authorities: Option<Vec<u8>>,
    identity: Option<Vec<u8>>,
    resource: Vec<(String, String)>,
    longest_text: Option<usize>,
}

/// A variable that is set.
struct Variable {
    name: String,
    value: String,
}

impl Collector {
    /// Nothing if the variables name no endpoint, or turn export off.
    pub fn named_by(value_of: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let get = |name: &str| {
            let value = value_of(name)?.trim().to_owned();
            (!value.is_empty()).then(|| Variable { name: name.to_owned(), value })
        };
        let otlp = |name: &str| {
            get(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| get(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        if get("OTEL_SDK_DISABLED").is_some_and(|disabled| disabled.is("true")) {
            return Ok(None);
        }
        match get("OTEL_TRACES_EXPORTER") {
            Some(exporter) if exporter.is("none") => return Ok(None),
            Some(exporter) if !exporter.value.split(',').any(|name| name.trim() == "otlp") => {
                return Err(exporter.unsupported("Set it to otlp or none."));
            }
            _ => {}
        }
        if let Some(file) = get("OTEL_CONFIG_FILE").or_else(|| get("OTEL_EXPERIMENTAL_CONFIG_FILE")) {
            return Err(file.unsupported("Unset it, and set OTEL_EXPORTER_OTLP_ENDPOINT."));
        }
        let Some(endpoint) = otlp("ENDPOINT") else { return Ok(None) };
        if let Some(protocol) = otlp("PROTOCOL").filter(|protocol| !protocol.is("http/protobuf")) {
            return Err(
                protocol.unsupported("Set it to http/protobuf, and name the collector's HTTP port, usually 4318.")
            );
        }
        let compresses = match otlp("COMPRESSION") {
            Some(method) if method.is("gzip") => true,
            Some(method) if !method.is("none") => return Err(method.unsupported("Set it to gzip or none.")),
            _ => false,
        };
        let timeout_ms = otlp("TIMEOUT").map(|timeout| timeout.number()).transpose()?.filter(|ms| *ms > 0);
        let length_limit =
            get("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT").or_else(|| get("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"));
        Ok(Some(Self {
            url: endpoint.url()?,
            headers: otlp("HEADERS").map(|headers| headers.headers()).transpose()?.unwrap_or_default(),
            timeout: timeout_ms.map_or(DEFAULT_TIMEOUT, |ms| Duration::from_millis(ms.into())),
            compresses,
            authorities: otlp("CERTIFICATE").map(|file| file.certificates()).transpose()?,
            identity: read_identity(otlp("CLIENT_CERTIFICATE"), otlp("CLIENT_KEY"))?,
            resource: read_resource(get("OTEL_RESOURCE_ATTRIBUTES"), get("OTEL_SERVICE_NAME"))?,
            longest_text: length_limit.map(|limit| limit.number()).transpose()?.map(|limit| limit as usize),
        }))
    }

    /// Where it listens, without any password or query.
    pub fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    /// Sends spans from async code. With none, it only tries the collector.
    pub async fn deliver(&self, spans: Vec<Span>) -> Result<()> {
        let collector = self.clone();
        let delivery = tokio::task::spawn_blocking(move || collector.send(&collector.connect()?, spans));
        delivery.await.or_fail(Code::Crashed, "sending spans")?
    }

    /// The client blocks, so it must be made, used and dropped outside any async runtime.
    pub(super) fn connect(&self) -> Result<Client> {
        let build = || {
            let mut client = Client::builder().timeout(self.timeout).default_headers(self.headers.clone());
            if let Some(pem) = &self.authorities {
                client = client.tls_certs_merge(Certificate::from_pem_bundle(pem)?);
            }
            if let Some(pem) = &self.identity {
                client = client.identity(Identity::from_pem(pem)?);
            }
            client.build()
        };
        build().map_err(|error| self.failure(&causes(error)))
    }

    pub(super) fn send(&self, client: &Client, spans: Vec<Span>) -> Result<()> {
        let mut batch = Vec::new();
        let mut bytes = 0;
        for mut span in spans {
            if bytes >= REQUEST_BYTES {
                self.post(client, std::mem::take(&mut batch))?;
                bytes = 0;
            }
            self.shorten(&mut span);
            bytes += span.encoded_len();
            batch.push(span);
        }
        self.post(client, batch)
    }

    fn shorten(&self, span: &mut Span) {
        let Some(limit) = self.longest_text else { return };
        for value in span.attributes.iter_mut().filter_map(|attribute| attribute.value.as_mut()?.value.as_mut()) {
            if let Value::StringValue(text) = value {
                *text = text.chars().take(limit).collect();
            }
        }
    }

    fn post(&self, client: &Client, spans: Vec<Span>) -> Result<()> {
        let mut request = client.post(self.url.clone()).header(CONTENT_TYPE, "application/x-protobuf");
        let mut body = self.envelope(spans).encode_to_vec();
        if self.compresses {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            body = encoder.write_all(&body).and_then(|()| encoder.finish()).or_fail(Code::Io, "compressing spans")?;
            request = request.header(CONTENT_ENCODING, "gzip");
        }
        let response = request.body(body).send().map_err(|error| self.failure(&causes(error)))?;
        if !response.status().is_success() {
            let failure = self.failure(&format!("it answered {}", response.status()));
            let wants_login = matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
            return Err(if wants_login {
                failure.hint("Put its login in OTEL_EXPORTER_OTLP_HEADERS.")
            } else {
                failure
            });
        }
        // Jaeger's UI answers any path with its page.
        if response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
            return Err(self.failure("it answered with a web page"));
        }
        let answer = ExportTraceServiceResponse::decode(response.bytes().unwrap_or_default()).unwrap_or_default();
        match answer.partial_success.filter(|partial| partial.rejected_spans > 0) {
            Some(partial) => Err(self.failure(&format!("it rejected some: {}", partial.error_message))),
            None => Ok(()),
        }
    }

    fn envelope(&self, spans: Vec<Span>) -> ExportTraceServiceRequest {
        let attributes =
            self.resource.iter().map(|(key, value)| opentelemetry::KeyValue::new(key.clone(), value.clone()));
        let scope = InstrumentationScope { name: "brant".into(), ..Default::default() };
        let resource_spans = ResourceSpans {
            resource: Some(Resource { attributes: Attributes::from(attributes).0, ..Default::default() }),
            scope_spans: vec![ScopeSpans { scope: Some(scope), spans, ..Default::default() }],
            ..Default::default()
        };
        ExportTraceServiceRequest { resource_spans: vec![resource_spans] }
    }

    fn failure(&self, cause: &str) -> Failure {
        let message = format!("the collector at {} took no spans: {cause}", self.address());
        let failure = Failure::new(Code::CollectorFailed, message);
        if cause.to_lowercase().contains("certificate") {
            return failure.hint(CERTIFICATE_HINT);
        }
        failure
    }
}

/// Its headers and its key are secrets.
impl std::fmt::Debug for Collector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.address())
    }
}

impl Variable {
    fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    fn unsupported(&self, fix: &str) -> Failure {
        self.invalid(&format!("is `{}`, which brant doesn't support", self.value), fix)
    }

    fn invalid(&self, fault: &str, fix: &str) -> Failure {
        Failure::new(Code::InvalidConfig, format!("{} {fault}", self.name)).hint(fix)
    }

    fn number(&self) -> Result<u32> {
        self.value
            .parse()
            .map_err(|_| self.invalid("is no whole number", "Write digits only. A time is in milliseconds."))
    }

    /// The variable for traces is the whole address. The general one lacks the path.
    fn url(&self) -> Result<Url> {
        let url = Url::parse(&self.value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| self.invalid("is no HTTP address", "Write it as http://127.0.0.1:4318."))?;
        if !self.name.contains("TRACES") {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        Ok(url)
    }

    fn pairs(&self) -> Result<Vec<(String, String)>> {
        let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
        let entries = self.value.split(',').filter(|entry| !entry.trim().is_empty());
        let pairs = entries.map(|entry| entry.split_once('=').map(|(key, value)| (decode(key), decode(value))));
        pairs
            .collect::<Option<_>>()
            .ok_or_else(|| self.invalid("has an entry without `=`", "Write key=value,key=value."))
    }

    fn headers(&self) -> Result<HeaderMap> {
        let header =
            |(name, value): (String, String)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let headers = self.pairs()?.into_iter().map(header).collect::<Option<_>>();
        headers.ok_or_else(|| self.invalid("has an entry that is no HTTP header", "Write name=value,name=value."))
    }

    fn file(&self) -> Result<Vec<u8>> {
        let unread = |error| self.invalid(&format!("can't be read: {error}"), "Give a PEM file's absolute path.");
        std::fs::read(&self.value).map_err(unread)
    }

    fn certificates(&self) -> Result<Vec<u8>> {
        let pem = self.file()?;
        let has_any = Certificate::from_pem_bundle(&pem).is_ok_and(|certificates| !certificates.is_empty());
        if has_any { Ok(pem) } else { Err(self.invalid("holds no certificate", "Give a PEM file.")) }
    }
}

fn read_identity(certificate: Option<Variable>, key: Option<Variable>) -> Result<Option<Vec<u8>>> {
    match (certificate, key) {
        (None, None) => Ok(None),
        (Some(certificate), Some(key)) => {
            let pem = [certificate.certificates()?, key.file()?].join(&b'\n');
            Identity::from_pem(&pem).map_err(|_| key.invalid("holds no private key", "Give a PEM file."))?;
            Ok(Some(pem))
        }
        (Some(half), None) | (None, Some(half)) => Err(half.invalid(
            "is set alone",
            "Set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY.",
        )),
    }
}

fn read_resource(attributes: Option<Variable>, service: Option<Variable>) -> Result<Vec<(String, String)>> {
    let own = [("service.name", "brant"), ("service.version", env!("CARGO_PKG_VERSION"))];
    let mut resource = std::collections::BTreeMap::from(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
    resource.extend(attributes.map(|attributes| attributes.pairs()).transpose()?.unwrap_or_default());
    resource.extend(service.map(|service| ("service.name".to_owned(), service.value)));
    Ok(resource.into_iter().collect())
}

/// The innermost cause says what happened. The outer ones repeat the address, which may hold a password.
fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> String {
        let value_of = |name: &str| {
            let found = variables.iter().find(|(short, _)| name == format!("OTEL_{short}"));
            found.map(|(_, value)| (*value).to_owned())
        };
        match Collector::named_by(value_of) {
            Ok(collector) => collector.map_or("off".to_owned(), |collector| collector.address()),
            Err(failure) => failure.message,
        }
    }

    #[test]
    fn the_endpoint_follows_the_standard() {
        let general = ("EXPORTER_OTLP_ENDPOINT", "http://user:hush@a:1/otel/");
        assert_eq!(read(&[]), "off");
        assert_eq!(read(&[general]), "http://a:1/otel/v1/traces");
        assert_eq!(read(&[general, ("EXPORTER_OTLP_TRACES_ENDPOINT", "https://b/in")]), "https://b/in");
        assert_eq!(read(&[general, ("SDK_DISABLED", "TRUE")]), "off");
        assert_eq!(read(&[general, ("TRACES_EXPORTER", "none")]), "off");
        let protocols = [("EXPORTER_OTLP_PROTOCOL", "grpc"), ("EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf")];
        assert_eq!(read(&[general, protocols[0], protocols[1]]), "http://a:1/otel/v1/traces");
    }

    #[test]
    fn what_can_not_be_honoured_is_refused_by_name() {
        for (name, value) in [
            ("EXPORTER_OTLP_TRACES_ENDPOINT", "localhost:4318"),
            ("EXPORTER_OTLP_PROTOCOL", "grpc"),
            ("EXPORTER_OTLP_TRACES_PROTOCOL", "http/json"),
            ("EXPORTER_OTLP_COMPRESSION", "zstd"),
            ("EXPORTER_OTLP_TIMEOUT", "5s"),
            ("EXPORTER_OTLP_HEADERS", "Bearer hush"),
            ("EXPORTER_OTLP_CERTIFICATE", "/dev/null"),
            ("EXPORTER_OTLP_CLIENT_KEY", "/dev/null"),
            ("RESOURCE_ATTRIBUTES", "team"),
            ("TRACES_EXPORTER", "zipkin"),
            ("CONFIG_FILE", "otel.yaml"),
        ] {
            let said = read(&[("EXPORTER_OTLP_ENDPOINT", "http://a:1"), (name, value)]);
            assert!(said.starts_with(&format!("OTEL_{name} ")) && !said.contains("hush"), "{said}");
        }
    }
}
