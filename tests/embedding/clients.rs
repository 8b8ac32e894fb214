use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use brant::{Code, ModelClient, ModelError, ModelRequest, Options, Orchestrator, ReplyPart, ReplyParts, Task};
use serde_json::json;

use crate::support::*;

/// Fails once, then writes a file, and then says so.
#[derive(Default)]
struct Unsteady(AtomicBool);

impl ModelClient for Unsteady {
    fn complete(&self, request: ModelRequest) -> ReplyParts {
        let usage = Ok(ReplyPart::Usage { input_tokens: 100, cached_tokens: 0, output_tokens: 5 });
        let parts = match (self.0.swap(true, SeqCst), request.body["messages"].as_array().unwrap().len()) {
            (false, _) => vec![Err(ModelError::Passing { message: "busy".into(), retry_after: None })],
            (true, 2) => {
                vec![
                    Ok(ReplyPart::Call { name: "write_file".into(), arguments: json!({"path": "a", "content": "a"}) }),
                    usage,
                ]
            }
            (true, _) => vec![Ok(ReplyPart::Text("Wrote ".into())), Ok(ReplyPart::Text("a.".into())), usage],
        };
        Box::pin(futures_util::stream::iter(parts))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_client_stands_in_for_the_server_and_is_retried() {
    let project = Project::new(&[]);
    let mut config = project.config();
    let orchestrator = Orchestrator::builder(config.clone()).model_client(Unsteady::default()).start().await.unwrap();
    let unnamed = orchestrator.dispatch(Task::prompt("Write a"), Options::new(&project.repo)).await;
    assert_eq!(unnamed.unwrap_err().code, Code::InvalidConfig);

    config.engine.model = Some("own".into());
    config.engine.context_tokens = Some(50_000);
    let orchestrator = orchestrator.with_config(config).unwrap();
    let id = orchestrator.dispatch(Task::prompt("Write a"), Options::new(&project.repo)).await.unwrap();
    let outcome = orchestrator.wait(&id).await.unwrap().into_task().unwrap();
    assert_eq!((outcome.summary.as_str(), outcome.usage.input_tokens), ("Wrote a.", 200));
    assert_eq!(project.files_at(&json!(outcome.branch)), files(&[("a", "a")]));
    assert!(project.engine.requests().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_http_client_carries_the_requests() {
    let project = Project::new(&[]).replies([write("a", "a")]);
    let client = reqwest::Client::builder().no_proxy().user_agent("platform").build().unwrap();
    let orchestrator = Orchestrator::builder(project.config()).http_client(client).start().await.unwrap();
    let id = orchestrator.dispatch(Task::prompt("Write a"), Options::new(&project.repo)).await.unwrap();
    orchestrator.wait(&id).await.unwrap();
    assert!(project.engine.requests().iter().map(|request| &request.headers["user-agent"]).eq(["platform"; 2]));
}
