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

pub fn collector() -> (Server, Arc<Mutex<Vec<Span>>>) {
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
    (collector, spans)
}

fn roots(spans: &Mutex<Vec<Span>>) -> Vec<Span> {
    spans.lock().unwrap().iter().filter(|span| span.parent_span_id.is_empty()).cloned().collect()
}

#[test]
fn a_plan_is_one_trace_under_its_caller_and_the_engine_joins_it() {
    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    const CALLER: &str = "b7ad6b7169203331";
    let (collector, spans) = collector();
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
        "invoke_agent a > queue_wait engine",
        "invoke_agent a > chat scripted",
        "chat scripted > first_token",
        "chat scripted > decode",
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

#[test]
fn a_failure_is_marked_where_it_happened_and_a_resumed_run_links_back() {
    let ((collector, spans), attempts) = (collector(), Gate::default());
    let project = Project::new(&[]).env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url).env("BRANT_BUDGET__REPAIRS", 0);
    let project = project.script(move |request| {
        attempts.arrive();
        match (attempts.arrivals(), request.turn()) {
            (1, _) => http_error(503, "busy"),
            (_, 1) => write("a", "a"),
            _ => say("Done."),
        }
    });
    let failed = project.run(&["Write a", "--check", "test -e a"]).json(1);
    eventually("the task's span arrives", || roots(&spans).len() == 1);
    let is_error = |span: &&Span| span.status.as_ref().is_some_and(|status| status.code == 2);
    let errors: BTreeSet<_> = spans.lock().unwrap().iter().filter(is_error).map(|span| span.name.clone()).collect();
    assert_eq!(errors, ["chat scripted", "check", "invoke_agent prompt"].map(String::from).into());
    assert!(spans.lock().unwrap().iter().any(|span| span.name == "retry_wait"));

    project.brant(&["resume", text(&failed["id"])]);
    project.brant(&["land", "--force", text(&failed["id"])]);
    eventually("the second trace arrives", || roots(&spans).len() >= 2);
    let [first, second] = &roots(&spans)[..] else { panic!("a span has no parent") };
    assert_eq!((&second.links[0].trace_id, &second.links[0].span_id), (&first.trace_id, &first.span_id));
}

#[test]
fn content_is_traced_only_on_request_and_keys_never() {
    for is_asked in [false, true] {
        let (collector, spans) = collector();
        let project = Project::new(&[])
            .replies([write("a", "private-file key-12345678")])
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
            .env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", is_asked)
            .env("BRANT_ENGINE__API_KEY", "key-12345678");
        let id = project.run(&["private-prompt key-12345678", "--check", ": private-check"]).json(0)["id"].clone();
        eventually("the task's span arrives", || roots(&spans).len() == 1);
        let (sent, exported) =
            (format!("{:?}", spans.lock().unwrap()), project.brant(&["trace", text(&id), "--json"]).stdout);
        for content in ["private-prompt", "private-file", "private-check"] {
            assert_eq!(sent.contains(content), is_asked, "{content}");
        }
        assert_eq!(exported.contains("private"), is_asked);
        assert!(!sent.contains("key-12345678") && !exported.contains("key-12345678"));
    }
}

#[test]
fn a_running_or_killed_plan_has_a_waterfall_and_totals() {
    let project = Project::new(&[]).replies([write("a", "a"), bash("sleep 1000")]);
    let mut child =
        project.spawn_plan("task = [{name = 'a', prompt = 'a'}, {name = 'b', run = 'true', after = ['a']}]", &[]);
    let mut id = String::new();
    eventually("the command is drawn as running", || {
        id = project.brant(&["list", "--json"]).json(0)["plans"][0]["id"].as_str().unwrap_or("none").to_owned();
        project
            .brant(&["trace", &id])
            .stdout
            .lines()
            .any(|row| row.contains("bash sleep 1000") && row.ends_with("running"))
    });
    drop((child.kill(), child.wait()));
    let drawn = project.brant(&["trace", &id, "--export", "../trace.json"]).stdout;
    assert!(drawn.lines().any(|row| row.contains("bash sleep 1000") && row.ends_with("interrupted")), "{drawn}");
    let exported: serde_json::Value = serde_json::from_str(&project.read("../trace.json")).unwrap();
    let spans = exported["data"][0]["spans"].as_array().unwrap();
    let has_parent =
        |span: &&serde_json::Value| spans.iter().any(|other| other["spanID"] == span["references"][0]["spanID"]);
    assert_eq!(spans.iter().filter(has_parent).count(), spans.len() - 1);
    let stats = project.brant(&["stats", "--json"]).json(0);
    assert_eq!((&stats["usage"]["turns"], &stats["tasks"]["interrupted"]), (&2.into(), &2.into()));
    assert!(project.brant(&["stats", &id]).stdout.contains("Cache hit rate"));
}
