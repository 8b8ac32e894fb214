use brant::{Cleanup, Code, Options, Orchestrator, Plan, Status, Task, Tenant};
use futures_util::StreamExt;

use crate::support::*;

async fn two_tenants(project: &Project) -> [Orchestrator; 3] {
    let host = Orchestrator::start(project.config()).await.unwrap();
    let ours = host.tenant(Tenant::new("ours").api_key("our-key")).await.unwrap();
    let theirs = host.tenant(Tenant::new("theirs").api_key("their-key")).await.unwrap();
    [host, ours, theirs]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_can_neither_see_nor_end_anothers_work() {
    let gate = Gate::default();
    let held = gate.clone();
    let project = Project::new(&[]).script(move |request| match request.task() {
        "Hang" => Reply::Hang(held.clone()),
        _ => say("Seen."),
    });
    let [host, ours, theirs] = two_tenants(&project).await;
    let mut our_news = ours.live();
    let hang = || {
        let mut task = Task::prompt("Hang").named("job");
        task.session = Some("shared".into());
        task
    };
    let their_id = theirs.dispatch(hang(), Options::new(&project.repo)).await.unwrap();
    eventually("their request is in flight", || project.engine.requests().len() == 1);

    for name in [their_id.as_str(), &their_id[..8], "job", "last"] {
        assert_eq!(ours.work(name).await.unwrap_err().code, Code::NotFound);
        assert_eq!(ours.cancel(name).await.unwrap_err().code, Code::NotFound);
    }
    assert!(ours.list(None).await.unwrap().tasks.is_empty() && ours.stats(None).await.unwrap().tasks.is_empty());
    let refusals = [
        ours.dispatch(hang(), Options::new(&project.repo)).await.map(drop),
        ours.session_diff(&project.repo, "shared").await.map(drop),
        ours.stop_engines(true).await,
        ours.clean(Cleanup::default()).await.map(drop),
        ours.tenant(Tenant::new("theirs")).await.map(drop),
    ];
    assert_eq!(refusals.map(|refusal| refusal.unwrap_err().code), [Code::NotAllowed; 5]);

    let our_id = ours.dispatch(Task::prompt("Hang"), Options::new(&project.repo)).await.unwrap();
    assert_eq!(our_news.next().await.unwrap().id, our_id);
    eventually("our request is in flight", || project.engine.requests().len() == 2);
    ours.clone().shutdown().await;
    assert_eq!(host.work(&our_id).await.unwrap().status(), Status::Cancelled);
    assert_eq!((theirs.work(&their_id).await.unwrap().status(), theirs.active()), (Status::Running, 1));
    let requests = project.engine.requests();
    assert!(
        requests.iter().map(|request| &request.headers["authorization"]).eq(["Bearer their-key", "Bearer our-key"])
    );
    assert_eq!(host.resume(&our_id, None).await.unwrap_err().code, Code::NotAllowed);
    host.shutdown().await;
    assert_eq!(theirs.work(&their_id).await.unwrap().status(), Status::Cancelled);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_with_much_work_starves_no_other() {
    // Each of their conversations would go on for as long as it is let.
    let project = Project::new(&[]).env("BRANT_ENGINE__MAX_CONCURRENT", 1).env("BRANT_BUDGET__TURNS", 100_000);
    let project = project.script(|request| match request.task() {
        "Ours" => say("Seen."),
        _ => {
            std::thread::sleep(std::time::Duration::from_millis(50));
            bash(&format!("echo {}", request.turn()))
        }
    });
    let [host, ours, theirs] = two_tenants(&project).await;
    let flood = Plan::new((0..20).map(|number| Task::prompt("Theirs").named(format!("t{number}"))));
    let flood = theirs.dispatch_plan(flood, Options::new(&project.repo)).await.unwrap();
    eventually("the engine is busy", || project.engine.requests().len() > 10);
    let id = ours.dispatch(Task::prompt("Ours"), Options::new(&project.repo)).await.unwrap();
    assert_eq!(ours.wait(&id).await.unwrap().status(), Status::Completed);
    assert!(theirs.work(&flood).await.unwrap().tasks().iter().all(|task| !task.status.is_finished()));
    host.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_budget_counts_all_of_a_tenants_work_and_outlasts_a_restart() {
    let project = Project::new(&[]).replies([say("Seen.")]);
    let run_with = async |tokens| {
        let host = Orchestrator::start(project.config()).await.unwrap();
        let handle = host.tenant(Tenant::new("ours").token_budget(tokens)).await.unwrap();
        let mut errors = Vec::new();
        for _ in 0..2 {
            let id = handle.dispatch(Task::prompt("Look"), Options::new(&project.repo)).await.unwrap();
            errors.push(handle.wait(&id).await.unwrap().into_task().unwrap().error.map(|error| error.code));
        }
        errors
    };
    let spent = Some(Code::BudgetExhausted);
    assert_eq!(
        [run_with(100).await, run_with(100).await, run_with(100_000).await],
        [[None, spent], [spent; 2], [None; 2]]
    );
}
