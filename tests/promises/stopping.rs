//! Cancelled tasks, failed groups, and sessions that take turns.

use super::*;

#[test]
fn a_task_that_is_cancelled_while_it_waits_shows_so_at_once_and_never_starts() {
    let project = with_gate(&[]);
    let plan = format!(
        "task = [{{name = 'a', run = '{}'}}, {{name = 'b', prompt = 'b', after = ['a']}}, {{name = 'c', run = 'true', after = ['b']}}]",
        after("go")
    );
    let child = project.spawn_plan(plan, &[]);
    eventually("it is recorded", || !task_named(&project, "b").is_null());
    assert_eq!(act(&project, "cancel", &task_named(&project, "b")).json(0)["status"], "cancelled");
    project.write("../home/gate/go", "");
    assert_eq!(statuses(&Ran::of(child).json(1)), ["a=completed", "b=cancelled", "c=skipped"]);
    assert_eq!(project.engine.requests().len(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_task_shows_as_cancelled_as_soon_as_cancel_returns() {
    let project = Project::new(&[]).replies([bash("touch a; sleep 1000")]);
    let orchestrator = brant::Orchestrator::start(project.config()).await.unwrap();
    let id = orchestrator.dispatch(brant::Task::prompt("Go"), brant::Options::new(&project.repo)).await.unwrap();
    eventually("it works", || !project.engine.requests().is_empty());
    orchestrator.cancel(&id).await.unwrap();
    assert_eq!(orchestrator.work(&id).await.unwrap().status(), brant::Status::Cancelled);
    orchestrator.shutdown().await;
}

#[test]
fn the_workers_of_a_failed_group_finish_for_a_retry_and_repair_nothing() {
    let failed = Gate::default();
    let go_on = failed.clone();
    let project = with_gate(&[]).script(move |request| {
        go_on.wait_for(1);
        steps(request, &[write(request.task(), "")])
    });
    let plan = format!(
        "task = [
            {{name = 'api', run = 'touch api', staged = true}},
            {{name = 'broken', run = '{}; test -e ~/gate/mended', after = ['api']}},
            {{name = 'good', prompt = 'good', after = ['api']}},
            {{name = 'red', prompt = 'red', after = ['api'], check = 'test -e ~/gate/mended'}},
        ]",
        after("go")
    );
    let child = project.spawn_plan(plan, &[]);
    eventually("both are at work", || project.engine.requests().len() == 2);
    project.write("../home/gate/go", "");
    eventually("they are told", || {
        ["good", "red"].iter().all(|name| codes(&task_named(&project, name)) == ["kept_for_retry"])
    });
    failed.arrive();
    let outcome = Ran::of(child).json(1);
    assert_eq!(statuses(&outcome), ["api=skipped", "broken=command_failed", "good=skipped", "red=check_failed"]);
    project.write("../home/gate/mended", "");
    let outcome = act(&project, "resume", &outcome).json(0);
    assert_eq!((project.engine.requests().len(), codes(&outcome["tasks"][2])), (4, vec![]));
}

#[test]
fn a_generated_session_takes_turns_across_processes() {
    let (asked, go_on) = (Gate::default(), Gate::default());
    let (arrived, released) = (asked.clone(), go_on.clone());
    let project = Project::new(&[]).script(move |request| {
        arrived.arrive();
        released.wait_for(1);
        request.last().split_once("\n\nThe repository").map_or(say("Done."), |(name, _)| write(name, ""))
    });
    let first = project.spawn(&["run", "first", "--json"]);
    asked.wait_for(1);
    let second =
        project.spawn(&["run", "second", "--json", "--session", text(&task_named(&project, "first")["session_id"])]);
    eventually("it waits", || !task_named(&project, "second").is_null());
    go_on.arrive();
    Ran::of(first).json(0);
    assert_eq!(project.files_at(&Ran::of(second).json(0)["branch"]), files(&[("first", ""), ("second", "")]));
}

#[test]
fn a_name_that_looks_like_a_stage_is_a_session_of_its_own() {
    let project = Project::new(&[]).env("BRANT_SESSION__ROLL_AFTER", 1).replies([]);
    let run = |session| project.run(&[session, "--session", session]).json(0)["session_id"].clone();
    assert_eq!(["s_stage2", "s", "s", "s_stage3"].map(run), ["s_stage2", "s", "s_stage3", "s_stage4"]);
    assert!(
        project.engine.requests()[1..].iter().all(|request| !request.contents("user").concat().contains("s_stage2"))
    );
}
