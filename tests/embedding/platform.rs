//! examples/platform, which is a crate of its own.

#[path = "../../examples/platform/src/gateway.rs"]
mod gateway;
#[path = "../../examples/platform/src/service.rs"]
mod service;

use serde_json::{Value, json};

use self::gateway::Gateway;
use self::service::{Platform, Resolved};
use crate::support::*;

fn whole(message: Value) -> Reply {
    Reply::Http { status: 200, headers: "", body: json!({"choices": [{"message": message}]}).to_string() }
}

fn calling(name: &str, arguments: Value) -> Reply {
    whole(json!({"tool_calls": [{"function": {"name": name, "arguments": arguments.to_string()}}]}))
}

#[tokio::test(flavor = "multi_thread")]
async fn the_example_platform_serves_two_tenants_on_one_model() {
    let both_ask = Gate::default();
    let acme = Project::new(&[("acme.txt", "TODO\n")]).script(move |request| {
        let file = format!("{}.txt", request.headers["authorization"].trim_start_matches("Bearer key-of-"));
        match request.turn() {
            0 => {
                both_ask.meet(2);
                calling("list_todos", json!({}))
            }
            1 => calling("bash", json!({"command": format!("echo done > {file}; mkdir .github; touch .github/ci")})),
            3 => calling("bash", json!({"command": "rm -r .github"})),
            _ => whole(json!({"content": json!({"file": file, "left": 0}).to_string()})),
        }
    });
    let globex = Project::new(&[("globex.txt", "TODO\n")]);
    let platform = Platform::start(acme.config(), Gateway::new(&acme.engine.url), "scripted").await.unwrap();
    let serve = async |tenant: &str, project: &Project| {
        let (key, file) = (format!("key-of-{tenant}"), format!("{tenant}.txt"));
        let (branch, answer) = platform.resolve_a_todo(tenant, &key, &project.repo).await.unwrap();
        assert_eq!(project.files_at(&json!(branch)), files(&[(&file, "done")]));
        let last = acme.engine.requests().into_iter().rfind(|request| request.headers["authorization"].ends_with(&key));
        assert_eq!(last.as_ref().unwrap().contents("tool")[0].trim(), format!("{file}:1:TODO"));
        assert!(last.unwrap().contents("user")[1].contains(".github/ci belongs to the platform"));
        assert_eq!(answer, Resolved { file, left: 0 });
    };
    tokio::join!(serve("acme", &acme), serve("globex", &globex));
    platform.shutdown().await;
}
