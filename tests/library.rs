//! The library, as a program that embeds it uses it.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use brant::{Code, CustomTool, EventKind, Options, Orchestrator, Plan, Status, Task};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_program_dispatches_streams_events_and_waits() {
    let project = Project::new(&[]).replies([write("a", "a")]);
    let orchestrator = Orchestrator::start(project.config()).await.unwrap();
    let id =
        orchestrator.dispatch(Task::prompt("Write a").check("test -e a"), Options::new(&project.repo)).await.unwrap();
    let events: Vec<_> = orchestrator.events(&id).await.unwrap().try_collect().await.unwrap();
    let outcome = orchestrator.wait(&id).await.unwrap().into_task().unwrap();
    orchestrator.shutdown().await;
    assert!(matches!(events.last().unwrap().kind, EventKind::Finished { status: Status::Completed, .. }));
    assert_eq!(project.files_at(&json!(outcome.branch)), files(&[("a", "a")]));
}

/// On one thread too, since a library can't choose its runtime.
#[tokio::test]
async fn cancel_and_shutdown_keep_the_work() {
    let project = Project::new(&[]).replies([write("a", "a"), bash("sleep 1000")]);
    let orchestrator = Orchestrator::start(project.config()).await.unwrap();
    let mut ids = Vec::new();
    for _ in 0..2 {
        let id = orchestrator.dispatch(Task::prompt("Wait"), Options::new(&project.repo)).await.unwrap();
        let is_sleeping = |event: brant::Event| {
            std::future::ready(matches!(event.kind, EventKind::ToolStarted { tool, .. } if tool == "bash"))
        };
        assert!(orchestrator.events(&id).await.unwrap().try_any(is_sleeping).await.unwrap());
        ids.push(id);
    }
    orchestrator.cancel(&ids[0]).await.unwrap();
    assert_eq!(orchestrator.wait(&ids[0]).await.unwrap().status(), Status::Cancelled);
    assert_eq!(orchestrator.work(&ids[1]).await.unwrap().status(), Status::Running);
    orchestrator.shutdown().await;
    for id in ids {
        let outcome = project.brant(&["show", &id, "--json"]).json(0);
        assert_eq!(
            (text(&outcome["status"]), project.files_at(&outcome["commit"])),
            ("cancelled", files(&[("a", "a")]))
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_restarts_one_worker_within_a_budget_and_spares_its_siblings() {
    static PANICS: AtomicUsize = AtomicUsize::new(0);
    let explode = || call("explode", json!({}));
    let project = Project::new(&[]).env("BRANT_ENGINE__MAX_CONCURRENT", 1).script(move |request| {
        match (request.task(), request.turn()) {
            (task, 0) => write(task, "x"),
            ("once", 1) | ("always", _) => explode(),
            _ => say("Done."),
        }
    });
    let tool = CustomTool::new("explode", "Panics.", json!({"type": "object"}), async |_| {
        panic!("panic {}", PANICS.fetch_add(1, SeqCst))
    });
    let orchestrator = Orchestrator::builder(project.config()).tool(tool).start().await.unwrap();
    let plan = Plan::new(["once", "always", "never"].map(|name| Task::prompt(name).named(name)));
    let id = orchestrator.dispatch_plan(plan, Options::new(&project.repo)).await.unwrap();
    let outcome = orchestrator.wait(&id).await.unwrap().into_plan().unwrap();
    orchestrator.shutdown().await;

    let errors: Vec<_> = outcome.tasks.iter().map(|task| task.error.as_ref().map(|error| error.code)).collect();
    assert_eq!((errors, PANICS.load(SeqCst)), (vec![None, Some(Code::Crashed), None], 5));
    assert_eq!(project.files_at(&json!(outcome.branch)), files(&[("never", "x"), ("once", "x")]));
    assert_eq!(project.files_at(&json!(outcome.tasks[1].commit))["always"], "x");
    let told = project.engine.requests().into_iter().rfind(|request| request.task() == "once").unwrap();
    assert!(told.contents("tool").last().unwrap().starts_with("This call was interrupted."));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_call_does_not_run_and_words_stream() {
    let project = Project::new(&[]).replies([bash("touch refused"), write("allowed", "x")]);
    let judge =
        async |call: brant::Proposal| if call.tool == "bash" { Err("no shell today".to_owned()) } else { Ok(()) };
    let orchestrator = Orchestrator::builder(project.config()).approve(judge).start().await.unwrap();
    let live = orchestrator.live();
    let id = orchestrator.dispatch(Task::prompt("Go"), Options::new(&project.repo)).await.unwrap();
    let is_word =
        |live: brant::Live| std::future::ready(matches!(live.kind, EventKind::Delta { text, .. } if text == "Done."));
    assert!(live.any(is_word).await);
    assert_eq!(orchestrator.wait(&id).await.unwrap().tasks()[0].files_changed, ["allowed"]);
    assert!(project.engine.results()[0].contains("no shell today"));
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_one_of_two_orchestrators_leaves_nothing_of_it_running() {
    let word = format!("dropped-{}", std::process::id());
    let (hung_up, command) = (Gate::default(), format!("(setsid sh -c 'sleep 1000; :' {word} &); sleep 1000"));
    let gate = hung_up.clone();
    let doomed = Project::new(&[])
        .script(move |request| if request.task() == "Sleep" { bash(&command) } else { Reply::Hang(gate.clone()) });
    let spared = Project::new(&[]).replies([write("a", "a")]);
    let (first, second) =
        (Orchestrator::start(doomed.config()).await.unwrap(), Orchestrator::start(spared.config()).await.unwrap());
    let id = first.dispatch(Task::prompt("Sleep"), Options::new(&doomed.repo)).await.unwrap();
    first.dispatch(Task::prompt("Think"), Options::new(&doomed.repo)).await.unwrap();
    eventually("both are under way", || !processes_with(&word).is_empty() && doomed.engine.requests().len() == 2);
    drop(first);
    eventually("its processes are gone", || processes_with(&word).is_empty());
    hung_up.wait_for(1);
    eventually("its work is interrupted", || doomed.brant(&["show", &id, "--json"]).json(0)["status"] == "interrupted");
    let id = second.dispatch(Task::prompt("Write"), Options::new(&spared.repo)).await.unwrap();
    assert_eq!(second.wait(&id).await.unwrap().status(), Status::Completed);
    drop(second);
    eventually("no task is left on the runtime", || tokio::runtime::Handle::current().metrics().num_alive_tasks() == 0);
}
