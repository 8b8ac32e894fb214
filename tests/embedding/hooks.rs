use brant::{Code, Handover, Options, Orchestrator, Plan, Status, Task, ToolResult};
use serde_json::json;

use crate::support::*;

async fn refuse_drafts(work: Handover) -> Result<(), String> {
    match work.files_changed.iter().find(|path| path.ends_with("draft")) {
        Some(path) => Err(format!("remove {path}")),
        None => Ok(()),
    }
}

/// Each worker leaves the file that its prompt names, and renames a draft when it is told to.
fn drafting() -> Project {
    Project::new(&[]).script(|request| match request.turn() {
        0 => write(request.task(), "x"),
        _ if request.last().contains("remove draft") => bash("mv draft final"),
        _ => say("Done."),
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hook_after_a_tool_rewrites_its_result_or_objects() {
    let project = Project::new(&[]).replies([bash("echo pass$((1))word"), write("a", "a")]);
    let judge = async |result: ToolResult| match result.call.tool.as_str() {
        "bash" => Ok(result.text.replace("pass1word", "hidden")),
        _ => Err("no new files".to_owned()),
    };
    let orchestrator = Orchestrator::builder(project.config()).after_tool(judge).start().await.unwrap();
    let id = orchestrator.dispatch(Task::prompt("Go"), Options::new(&project.repo)).await.unwrap();
    orchestrator.wait(&id).await.unwrap();
    let results = project.engine.results();
    assert!(results[0] == "hidden" && results[1].contains("is not accepted: no new files"), "{results:?}");
    assert!(!project.brant(&["logs", &id]).stdout.contains("pass1word"));
}

#[tokio::test(flavor = "multi_thread")]
async fn both_hooks_on_work_return_it_and_what_they_refuse_never_lands() {
    for is_at_landing in [false, true] {
        let project = drafting();
        let builder = Orchestrator::builder(project.config());
        let builder =
            if is_at_landing { builder.before_landing(refuse_drafts) } else { builder.on_finish(refuse_drafts) };
        let orchestrator = builder.start().await.unwrap();
        let plan = Plan::new(["draft", "good", "stubborn-draft"].map(|name| Task::prompt(name).named(name)));
        let plan = orchestrator.dispatch_plan(plan.check("true"), Options::new(&project.repo)).await.unwrap();
        let plan = json!(orchestrator.wait(&plan).await.unwrap().into_plan().unwrap());
        assert_eq!(statuses(&plan), ["draft=completed", "good=completed", "stubborn-draft=hook_refused"]);
        assert_eq!(project.files_at(&plan["branch"]), files(&[("final", "x"), ("good", "x")]));

        let lone = orchestrator.dispatch(Task::prompt("draft"), Options::new(&project.repo)).await.unwrap();
        let lone = orchestrator.wait(&lone).await.unwrap().into_task().unwrap();
        assert_eq!(project.files_at(&json!(lone.branch)), files(&[("final", "x")]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn work_that_began_under_hooks_goes_on_only_under_them() {
    let project = drafting();
    let start = || Orchestrator::builder(project.config()).approve(async |_| Ok(())).on_finish(refuse_drafts).start();
    let orchestrator = start().await.unwrap();
    let plan = Plan::new([Task::prompt("stubborn-draft").named("a")]);
    let id = orchestrator.dispatch_plan(plan, Options::new(&project.repo)).await.unwrap();
    assert_eq!(orchestrator.wait(&id).await.unwrap().status(), Status::Failed);

    for command in ["resume", "retry", "rebase"] {
        let error = &project.brant(&[command, &id, "--json"]).json(2)["error"];
        assert_eq!(
            text(&error["message"]),
            format!("{id} was started under hooks that are absent here: approve, on_finish")
        );
    }
    let partial = Orchestrator::builder(project.config()).on_finish(refuse_drafts).start().await.unwrap();
    assert_eq!(partial.resume(&id, None).await.unwrap_err().code, Code::NotAllowed);
    assert_eq!(start().await.unwrap().resume(&id, None).await.unwrap(), id);
}
