//! Spans, as a collector receives them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::json;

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

fn attribute(span: &Span, key: &str) -> Option<String> {
    fn shown(value: &Any) -> String {
        match value {
            Any::StringValue(text) => text.clone(),
            Any::IntValue(number) => number.to_string(),
            Any::ArrayValue(list) => format!("[{}]", shown(list.values[0].value.as_ref().unwrap())),
            other => format!("{other:?}"),
        }
    }
    Some(shown(span.attributes.iter().find(|attribute| attribute.key == key)?.value.as_ref()?.value.as_ref()?))
}

/// Those that have ended.
pub fn roots(spans: &Mutex<Vec<Span>>) -> Vec<Span> {
    let is_root = |span: &&Span| span.parent_span_id.is_empty() && attribute(span, "brant.unfinished").is_none();
    spans.lock().unwrap().iter().filter(is_root).cloned().collect()
}

fn orphans(spans: &[Span]) -> Vec<&str> {
    let ids: BTreeSet<_> = spans.iter().map(|span| (&span.trace_id, &span.span_id)).collect();
    let is_orphan =
        |span: &&Span| !span.parent_span_id.is_empty() && !ids.contains(&(&span.trace_id, &span.parent_span_id));
    spans.iter().filter(is_orphan).map(|span| span.name.as_str()).collect()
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

#[test]
fn live_and_replayed_spans_name_their_task_and_turn() {
    let ((live, live_spans), (later, later_spans)) = (collector(), collector());
    let project = Project::new(&[]).replies([write("a", "private"), bash("true")]);
    let project = project.env("OTEL_EXPORTER_OTLP_ENDPOINT", &live.url);
    let outcome = project.run(&["Go", "--session", "talk", "--check", "true"]).json(0);
    eventually("the task's span arrives", || roots(&live_spans).len() == 1);
    let project = project.env("OTEL_EXPORTER_OTLP_ENDPOINT", &later.url);
    let sent = project.brant(&["trace", "last", "--send", "--json"]).json(0);
    assert_eq!((&sent["spans"], &sent["trace_id"]), (&json!(later_spans.lock().unwrap().len()), &outcome["trace_id"]));

    for spans in [live_spans, later_spans] {
        let spans = spans.lock().unwrap();
        let all = |name: &str, key: &str| {
            let mut named: Vec<_> = spans.iter().filter(|span| span.name.starts_with(name)).collect();
            named.sort_by_key(|span| span.start_time_unix_nano);
            named.iter().map(|span| attribute(span, key).unwrap_or_default()).collect::<Vec<_>>()
        };
        assert_eq!(all("chat", "brant.turn"), ["1", "2", "3"]);
        assert_eq!(all("execute_tool", "brant.turn"), ["1", "2"]);
        assert_eq!(all("decode", "brant.turn"), ["1", "2", "3"]);
        assert_eq!(all("chat", "gen_ai.response.finish_reasons"), ["[tool_calls]", "[tool_calls]", "[stop]"]);
        assert_eq!(all("chat", "session.id"), ["talk"; 3]);
        assert_eq!(all("invoke_agent", "gen_ai.agent.id")[0], outcome["id"]);
        assert!(all("", "brant.task.id").iter().all(|id| *id == outcome["id"]));
        assert!(spans.iter().all(|span| hex(&span.trace_id) == outcome["trace_id"]));
        assert_eq!(orphans(&spans), [""; 0]);
        assert!(!format!("{spans:?}").contains("private"));
    }
}

#[test]
fn a_replay_has_content_on_request_and_says_why_it_was_not_sent() {
    let (collector, spans) = collector();
    let project =
        Project::new(&[]).replies([write("a", "private key-12345678")]).env("BRANT_ENGINE__API_KEY", "key-12345678");
    project.run(&["Go", "--detach"]).json(0);
    project.brant(&["wait", "last", "--json"]).json(0);
    assert_eq!(project.brant(&["trace", "last", "--send", "--json"]).json(2)["error"]["code"], "invalid_config");
    let send_to = |url: &str| {
        let env =
            json!({"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"});
        let mut all: serde_json::Map<_, _> = project.environment().map(|(name, value)| (name, value.into())).collect();
        all.extend(env.as_object().unwrap().clone());
        project.daemon().post("/api/work/last/trace", json!({"env": all}))
    };
    let refusing = Server::start(|_, stream| respond(stream, 401, "", ""));
    assert!(text(&send_to(&refusing.url).1["error"]["hint"]).contains("OTEL_EXPORTER_OTLP_HEADERS"));
    assert_eq!(send_to(&collector.url).0, 200);
    let sent = format!("{:?}", spans.lock().unwrap());
    assert!(sent.contains("private") && !sent.contains("key-12345678"));
}

#[test]
fn the_spans_of_a_killed_plan_have_their_parents() {
    let (collector, spans) = collector();
    let project = Project::new(&[]).replies([write("a", "a"), bash("sleep 1000")]);
    let project = project.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url).env("OTEL_BSP_SCHEDULE_DELAY", 20);
    let mut child = project.spawn_plan("task = [{name = 'a', prompt = 'a'}]", &[]);
    let turns = || spans.lock().unwrap().iter().filter(|span| span.name == "chat scripted").count();
    eventually("both turns arrive", || turns() == 2);
    drop((child.kill(), child.wait()));
    assert_eq!(orphans(&spans.lock().unwrap()), [""; 0]);
    assert!(roots(&spans).is_empty(), "the plan must not seem to have ended");
}

#[test]
fn each_task_of_a_large_plan_is_a_trace_that_links_to_the_plan() {
    let (collector, spans) = collector();
    let project = Project::new(&[]).env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    let tasks: String =
        (0..101).map(|n| format!("[[task]]\nname = 't{n}'\nprompt = 'Look'\nread_only = true\n")).collect();
    let project = project.replies([say("Seen.")]);
    let plan = project.plan(tasks).json(0);
    eventually("the plan's span arrives", || roots(&spans).iter().any(|span| span.name == "invoke_workflow"));
    let traces: BTreeSet<_> =
        plan["tasks"].as_array().unwrap().iter().map(|task| text(&task["trace_id"]).to_owned()).collect();
    let tasks: Vec<_> = roots(&spans).into_iter().filter(|span| span.name.starts_with("invoke_agent")).collect();
    assert_eq!((tasks.len(), &traces), (101, &tasks.iter().map(|span| hex(&span.trace_id)).collect()));
    assert!(tasks.iter().all(|span| hex(&span.links[0].trace_id) == plan["trace_id"]));
}

#[test]
fn a_daemon_without_a_collector_sends_each_callers_spans_to_that_callers() {
    let mut project = Project::new(&[]).replies([write("a", "a")]).env("OTEL_BSP_SCHEDULE_DELAY", 20);
    let _daemon = project.serve(&[]);
    let collectors = [collector(), collector()];
    let mut traces = Vec::new();
    for (collector, spans) in &collectors {
        project = project.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
        traces.push(project.run(&["Write a"]).json(0)["trace_id"].clone());
        eventually("the task's span arrives", || roots(spans).len() == 1);
    }
    for ((_, spans), trace) in collectors.iter().zip(traces) {
        assert!(spans.lock().unwrap().iter().all(|span| hex(&span.trace_id) == trace));
    }
}

#[test]
fn a_variable_that_is_not_honoured_is_named_and_the_doctor_tries_the_collector() {
    let (collector, spans) = collector();
    let project = Project::new(&[]).replies([write("a", "a")]).env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    let finding = |project: &Project| {
        let report: serde_json::Value = serde_json::from_str(&project.brant(&["doctor", "--json"]).stdout).unwrap();
        report["findings"].as_array().unwrap().iter().find(|finding| finding["name"] == "collector").unwrap().clone()
    };
    assert_eq!(finding(&project)["status"], "ok");
    spans.lock().unwrap().clear();
    let project = project.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    assert!(text(&finding(&project)["detail"]).contains("OTEL_EXPORTER_OTLP_PROTOCOL"));
    let ran = project.run(&["Write a"]);
    assert!(ran.code == 0 && ran.stderr.contains("OTEL_EXPORTER_OTLP_PROTOCOL is `grpc`"), "{}", ran.stderr);
    let sent = project.brant(&["trace", "last", "--send"]);
    assert_eq!((sent.code, sent.stderr.matches("is `grpc`").count()), (2, 1), "{}", sent.stderr);
    assert!(spans.lock().unwrap().is_empty());
}
