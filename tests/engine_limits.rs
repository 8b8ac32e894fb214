//! Workers overlap, and the engine's limits hold.

use crate::support::*;

fn plan_of(tasks: usize) -> String {
    (0..tasks).map(|task| format!("[[task]]\nname = 't{task}'\nprompt = 'f{task}'\n")).collect()
}

#[test]
fn workers_overlap_up_to_the_limit_and_never_past_it() {
    let together = Gate::default();
    let project = Project::new(&[]).env("BRANT_ENGINE__MAX_CONCURRENT", 3).script(move |request| {
        // No request is answered until three are in flight together.
        together.meet(3);
        steps(request, &[write(request.task(), "x")])
    });
    let outcome = project.plan(plan_of(9)).json(0);
    assert_eq!((project.engine.peak(), project.files_at(&outcome["branch"]).len()), (3, 9));
}

#[test]
fn rate_limits_drop_nothing() {
    let project = Project::new(&[]).script(|request| steps(request, &[write(request.task(), "x")]));
    let project = project.env("BRANT_ENGINE__REQUESTS_PER_MINUTE", 600).env("BRANT_ENGINE__TOKENS_PER_MINUTE", 600_000);
    project.plan(plan_of(4)).json(0);
    assert_eq!(project.engine.requests().len(), 8);
}

/// Each limit allows one request in a minute, so the second task is still queued when the first has ended.
#[test]
fn rate_limits_hold_requests_back() {
    for limit in ["BRANT_ENGINE__REQUESTS_PER_MINUTE", "BRANT_ENGINE__TOKENS_PER_MINUTE"] {
        let project = Project::new(&[]).replies([]).env(limit, 1);
        let child = project.spawn_plan(
            "task = [{name = 'a', prompt = 'a', read_only = true}, {name = 'b', prompt = 'b', read_only = true}]",
            &[],
        );
        eventually("one task completes", || project.brant(&["list"]).stdout.contains("completed"));
        send_signal(&child, rustix::process::Signal::INT);
        assert_eq!((Ran::of(child).code, project.engine.requests().len()), (130, 1), "{limit}");
    }
}
