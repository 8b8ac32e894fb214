use std::sync::{Arc, Mutex};

use brant::{Code, CustomTool, EditOptions, Options, Orchestrator, Status, Task, ToolContext};
use serde_json::json;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_tool_uses_its_tasks_files_and_sandbox_until_its_call_ends() {
    let kept = Arc::new(Mutex::new(None));
    let keep = kept.clone();
    let handler = move |_, context: ToolContext| {
        *keep.lock().unwrap() = Some(context.clone());
        async move {
            let write = |path: &'static str| {
                context.files(move |files| files.write(path, &files.read("seed")?, EditOptions::default()))
            };
            write("copy").await.unwrap();
            let ran = context.run("cat copy; exit 3").await.unwrap();
            Ok(json!([context.task(), ran.text, ran.exit_code, write("other").await.unwrap_err().code]).to_string())
        }
    };
    let tool = CustomTool::with_context("copy", "Copies the seed.", json!({"type": "object"}), handler);
    let project = Project::new(&[("seed", "grain")]).replies([call("copy", json!({}))]);
    let orchestrator = Orchestrator::start(project.config()).await.unwrap();
    let mut options = Options::new(&project.repo);
    options.instructions = Some("Sow in rows.".into());
    let id =
        orchestrator.with_tools([tool]).unwrap().dispatch(Task::prompt("Copy").scope("copy"), options).await.unwrap();

    let outcome = orchestrator.wait(&id).await.unwrap().into_task().unwrap();
    assert_eq!((outcome.status, outcome.files_changed), (Status::Completed, vec!["copy".to_owned()]));
    assert_eq!(project.engine.results(), [json!([id, "grain", 3, "out_of_scope"]).to_string()]);
    let context = kept.lock().unwrap().take().unwrap();
    context.cancelled().await;
    assert_eq!(context.run("true").await.unwrap_err().code, Code::NotRunning);

    let plain = orchestrator.dispatch(Task::prompt("Copy"), Options::new(&project.repo)).await.unwrap();
    orchestrator.wait(&plain).await.unwrap();
    let has_extras = |request: &Request| {
        [
            request.contents("system")[0].ends_with("Sow in rows."),
            request.body["tools"].to_string().contains("the seed"),
        ]
    };
    let requests = project.engine.requests();
    assert_eq!([has_extras(&requests[0]), has_extras(requests.last().unwrap())], [[true; 2], [false; 2]]);
}
