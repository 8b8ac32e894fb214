//! A shared actor crashes in the middle of a plan. Nothing outside the crate can make one do that.

#[allow(dead_code)]
#[path = "../../tests/support/engine.rs"]
mod engine;
#[allow(dead_code)]
#[path = "../../tests/support/waiting.rs"]
mod waiting;

use self::engine::{Engine, steps, write};
use self::waiting::Gate;
use super::{Options, Orchestrator};
use crate::actors::plan;
use crate::config::Config;
use crate::model::{Id, Plan, Status, Task};

/// `crash` is called while two workers wait for their second replies. The plan must complete with no call made twice.
async fn survives(crash: impl AsyncFnOnce(&Orchestrator, &Id, &Options)) -> Vec<String> {
    let (asked, crashed) = (Gate::default(), Gate::default());
    let (arrived, go_on) = (asked.clone(), crashed.clone());
    let engine = Engine::new(move |request| {
        if request.turn() == 1 {
            arrived.arrive();
            go_on.wait_for(1);
        }
        steps(request, &[write(request.task(), "x")])
    });
    let top = tempfile::tempdir().unwrap();
    let options = Options::new(top.path().join("project"));
    std::fs::create_dir(&options.dir).unwrap();
    let mut config = Config::defaults(top.path().join("state"));
    config.engine.url.clone_from(&engine.url);
    config.engine.cache_aware = false;
    let orchestrator = Orchestrator::start(config).await.unwrap();
    let task = |name: &str| Task::prompt(name).named(name);
    let plan = Plan::new([task("a"), task("b"), task("c").after("a").check("test -e a")]).check("true");
    let id = orchestrator.dispatch_plan(plan, options.clone()).await.unwrap();
    tokio::task::block_in_place(|| asked.wait_for(2));
    crash(&orchestrator, &id, &options).await;
    crashed.arrive();

    assert_eq!((orchestrator.wait(&id).await.unwrap().status(), engine.requests().len()), (Status::Completed, 6));
    assert_eq!(orchestrator.land(&id, false).await.unwrap(), ["a", "b", "c"]);
    let events = orchestrator.store().events(&id, 0).await.unwrap();
    events.iter().filter(|event| event.id == id).filter_map(|event| event.kind.headline()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_engine_actor_crashes() {
    survives(async |orchestrator, _, _| {
        orchestrator.shared.root.engine(&orchestrator.services).await.unwrap().0.crash()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_git_actor_crashes() {
    survives(async |orchestrator, _, options| orchestrator.git(&options.dir).await.unwrap().actor.crash()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_plan_actor_crashes() {
    let log = survives(async |orchestrator, id, _| {
        assert!(orchestrator.shared.plans.get(id).unwrap().send(plan::Message::Crash).is_ok());
    });
    assert_eq!(log.await.iter().filter(|line| line.ends_with("restarting it")).count(), 1);
}
