//! Spans, as a collector receives them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use crate::support::*;

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn a_plan_is_one_trace_under_its_caller_and_the_engine_joins_it() {
    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    const CALLER: &str = "b7ad6b7169203331";
    let spans = Arc::new(Mutex::new(Vec::<Span>::new()));
    let received = spans.clone();
    let collector = Server::start(move |request, stream| {
        assert_eq!(request.path, "/v1/traces");
        let resources = ExportTraceServiceRequest::decode(&request.raw[..]).unwrap().resource_spans;
        received
            .lock()
            .unwrap()
            .extend(resources.into_iter().flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans));
        respond(stream, 200, "", "");
    });
    let project = Project::new(&[]).replies([write("a", "a")]).env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    let project = project.env("TRACEPARENT", format!("00-{TRACE}-{CALLER}-01"));
    let outcome = project.plan("check = 'true'\ntask = [{name = 'a', prompt = 'a', check = 'test -e a'}]").json(0);
    eventually("the plan's span arrives", || spans.lock().unwrap().iter().any(|span| span.name == "invoke_workflow"));

    let spans = spans.lock().unwrap();
    assert_eq!([&outcome["trace_id"], &outcome["tasks"][0]["trace_id"]], [TRACE, TRACE]);
    assert!(spans.iter().all(|span| hex(&span.trace_id) == TRACE));
    let mut names: HashMap<_, _> = spans.iter().map(|span| (hex(&span.span_id), span.name.as_str())).collect();
    names.insert(CALLER.to_owned(), "caller");
    let edges: BTreeSet<_> =
        spans.iter().map(|span| format!("{} > {}", names[&hex(&span.parent_span_id)], span.name)).collect();
    for edge in [
        "caller > invoke_workflow",
        "invoke_workflow > invoke_agent a",
        "invoke_agent a > queue_wait",
        "invoke_agent a > chat scripted",
        "invoke_agent a > execute_tool write_file",
        "invoke_agent a > git save",
        "invoke_agent a > check",
        "invoke_workflow > land",
        "land > check",
    ] {
        assert!(edges.contains(edge), "{edge} is not in {edges:#?}");
    }
    for request in project.engine.requests() {
        let fields: Vec<_> = request.headers["traceparent"].split('-').collect();
        assert_eq!((fields[1], names[fields[2]]), (TRACE, "chat scripted"));
    }
}

#[test]
fn a_collector_that_never_answers_stops_nothing() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new(&[])
        .replies([write("a", "a")])
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", silent.local_addr().unwrap()));
    assert_eq!(text(&project.run(&["Write a"]).json(0)["trace_id"]).len(), 32);
}
