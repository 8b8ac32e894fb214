use std::sync::{Arc, Mutex};

use brant::{Options, Orchestrator, Task};
use futures_util::TryStreamExt;
use serde_json::json;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::support::*;

const SCHEMA: &str = r#"{"type": "object", "required": ["count"], "properties": {"count": {"type": "integer"}}}"#;

#[test]
fn an_answer_goes_back_until_it_fits_its_schema() {
    let answers = [say("There are two."), say(r#"{"count": "2"}"#), say("```json\n{\"count\": 2}\n```")];
    let project = Project::new(&[("count.json", SCHEMA)]).replies(answers);
    let run = |project: &Project| project.brant(&["run", "Count", "--output-schema", "count.json", "--json"]);
    assert_eq!(run(&project).json(0)["output"], json!({"count": 2}));
    assert!(project.engine.requests()[2].last().contains("at '/count': want integer"));

    let in_file = "{name = 'a', prompt = 'a', read_only = true, output_schema = 'count.json'}";
    let inline = "{name = 'b', prompt = 'b', read_only = true, output_schema = {type = 'object'}}";
    let plan = project.plan(format!("task = [{in_file}, {inline}]")).json(0);
    assert_eq!([0, 1].map(|task| plan["tasks"][task]["output"].clone()), [json!({"count": 2}), json!({"count": "2"})]);

    let project = project.env("BRANT_BUDGET__REPAIRS", 1);
    let failed = run(&project).json(1);
    assert_eq!(json!([failed["error"]["code"], failed["output"]]), json!(["bad_output", null]));
    project.write("count.json", r#"{"type": "word"}"#);
    assert_eq!(run(&project).json(2)["error"]["code"], "invalid_input");
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl<S: tracing::Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut line = event.metadata().level().to_string();
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            line += &format!(" {field}={value:?}");
        });
        self.0.lock().unwrap().push(line);
    }
}

/// On one thread, so that the subscriber sees all of it.
#[tokio::test]
async fn a_program_gets_a_typed_result_its_log_and_events_from_a_cursor() {
    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    struct Tally {
        count: u32,
    }
    let log = Log::default();
    // With only one subscriber, `tracing` asks whichever thread reaches an event first whether anybody wants it.
    let _other = tracing::Dispatch::new(tracing_subscriber::registry());
    let _subscribed = tracing::subscriber::set_default(tracing_subscriber::registry().with(log.clone()));
    let project = Project::new(&[]).replies([say(r#"{"count": 2}"#)]);
    project.write("uncommitted", "x");
    let orchestrator = Orchestrator::start(project.config()).await.unwrap();
    let id = orchestrator.dispatch(Task::prompt("Count").output::<Tally>(), Options::new(&project.repo)).await.unwrap();
    let outcome = orchestrator.wait(&id).await.unwrap().into_task().unwrap();
    assert_eq!(outcome.output_as::<Tally>().unwrap(), Tally { count: 2 });

    let all: Vec<_> = orchestrator.history(&id).await.unwrap().try_collect().await.unwrap();
    let rest: Vec<_> = orchestrator.events_since(&id, all[1].seq).await.unwrap().try_collect().await.unwrap();
    assert_eq!(rest, all[2..]);
    let lines = log.0.lock().unwrap();
    assert!(lines.iter().any(|line| line.starts_with("WARN") && line.contains("uncommitted files")), "{lines:?}");
    assert!(lines.iter().any(|line| line.starts_with("INFO") && line.contains("output_tokens=10")), "{lines:?}");
}
