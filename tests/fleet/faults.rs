//! Whatever fails in the middle of a plan, it ends with the tree that one machine makes.

use std::process::Child;
use std::sync::{Arc, OnceLock};

use rustix::process::Signal;

use super::*;

const PLAN: &str = "check = 'test ! -e late'
task = [
    {name = 'edit', for_each = 'parts/*', prompt = '{item}', scope = ['{item}*'], check = 'test -e {item}.new'},
    {name = 'rename', rewrite = {pattern = 'old($A)', to = 'new($A)', lang = 'python'}},
    {name = 'join', run = 'cat parts/* a.py > all', after = ['edit', 'rename']},
]";
const MODEL_CALLS: usize = 4 * 3;

/// One task's second model call is held until the fault has happened.
struct Scene {
    runners: [Process; 3],
    nats: Nats,
    project: Project,
    coordinator: Option<Child>,
    victim: usize,
    release: Gate,
}

fn project(before_reply: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> Project {
    let parts = [("parts/a", "a\n"), ("parts/b", "b\n"), ("parts/c", "c\n"), ("parts/d", "d\n"), ("a.py", "old(1)\n")];
    Project::new(&parts).script(move |request| {
        // As a model would, it repeats a call whose end is unknown.
        let (item, done) =
            (request.task(), request.contents("tool").iter().filter(|result| !result.contains("interrupted")).count());
        before_reply(request).unwrap_or_else(|| match done {
            0 => bash(&format!("echo more >> {item}")),
            1 => write(&format!("{item}.new"), "new\n"),
            _ => say("Done."),
        })
    })
}

impl Scene {
    /// `late` is what the held call answers, in place of its usual reply.
    fn begin(lease_secs: u32, late: Option<Reply>) -> Self {
        let (victim, release) = (Arc::new(OnceLock::new()), Gate::default());
        let (held, gate) = (victim.clone(), release.clone());
        let project = project(move |request| {
            let is_held =
                request.task() == "parts/b" && request.turn() == 1 && held.set(asker(request).parse().unwrap()).is_ok();
            is_held.then(|| gate.wait_for(1)).and(late.clone())
        });
        let (project, nats) = with_nats(project.env("BRANT_NATS__LEASE_SECS", lease_secs));
        let runners = ["0", "1", "2"].map(|name| runner(&project, name, &[]));
        let coordinator = Some(project.spawn_plan(PLAN, &[]));
        eventually("a runner is in the middle of a task", || victim.get().is_some());
        Self { victim: *victim.get().unwrap(), runners, nats, project, coordinator, release }
    }

    fn id(&self) -> Value {
        self.project.brant(&["list", "--json"]).json(0)["plans"][0]["id"].clone()
    }

    fn wait_for_log(&self, words: &str) {
        eventually(words, || logs(&self.project, &self.id()).contains(words));
    }

    /// Returns the plan's log.
    fn end(&mut self) -> String {
        self.release.arrive();
        let outcome = Ran::of(self.coordinator.take().unwrap()).json(0);
        let alone = project(|_| None);
        assert_eq!(self.project.files_at(&outcome["branch"]), alone.files_at(&alone.plan(PLAN).json(0)["branch"]));
        self.project.git(&["fsck", "--strict"]);
        assert_eq!(self.project.git(&["rev-list", "--count", text(&outcome["branch"])]), "7");
        logs(&self.project, &outcome["id"])
    }
}

#[test]
#[ignore = "needs nats-server"]
fn nothing_fails() {
    let mut scene = Scene::begin(30, None);
    assert_eq!(scene.end().matches("took the task").count(), 6);
    assert_eq!(scene.project.engine.requests().len(), MODEL_CALLS);
}

#[test]
#[ignore = "needs nats-server"]
fn a_runner_is_killed() {
    let mut scene = Scene::begin(3, None);
    scene.runners[scene.victim].kill();
    assert!(scene.end().contains(&format!("the runner {} lost its lease", scene.victim)));
}

#[test]
#[ignore = "needs nats-server"]
fn a_runner_is_stopped_and_needs_no_lease_to_lapse() {
    let mut scene = Scene::begin(3600, None);
    send_signal(&scene.runners[scene.victim].0, Signal::TERM);
    assert!(scene.runners[scene.victim].0.wait().unwrap().success());
    assert!(scene.end().contains("gave it back; offering the task again"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_runner_is_frozen_and_thawed() {
    let mut scene = Scene::begin(3, Some(bash("echo late >> parts/b")));
    send_signal(&scene.runners[scene.victim].0, Signal::STOP);

    eventually("its task is offered again", || {
        logs(&scene.project, &scene.id())
            .lines()
            .any(|line| line.contains("parts/b") && line.contains("lost its lease"))
    });
    scene.release.arrive();
    send_signal(&scene.runners[scene.victim].0, Signal::CONT);
    assert!(!scene.end().contains("echo late"));
}

#[test]
#[ignore = "needs nats-server"]
fn the_server_is_restarted() {
    let mut scene = Scene::begin(10, None);
    scene.nats.process.kill();
    scene.release.arrive();
    scene.wait_for_log("waiting for the server");
    scene.nats.start_again();
    scene.end();
    assert_eq!(scene.project.engine.requests().len(), MODEL_CALLS);
}

#[test]
#[ignore = "needs nats-server"]
fn the_coordinator_is_restarted() {
    let mut scene = Scene::begin(10, None);
    Process(scene.coordinator.take().unwrap()).kill();
    scene.release.arrive();
    let is_last_call = |request: &Request| request.task() == "parts/b" && request.turn() == 2;
    eventually("the runner goes on by itself", || scene.project.engine.requests().iter().any(is_last_call));
    scene.coordinator = Some(scene.project.spawn(&["resume", text(&scene.id()), "--json"]));
    scene.end();
    assert_eq!(scene.project.engine.requests().len(), MODEL_CALLS);
}

#[test]
#[ignore = "needs nats-server"]
fn a_check_that_was_edited_while_the_runner_worked_is_the_one_that_counts() {
    let mut scene = Scene::begin(10, None);
    Process(scene.coordinator.take().unwrap()).kill();
    scene.release.arrive();
    scene.project.write("../edited.toml", PLAN.replace("test -e {item}.new", "test {item} != parts/b"));
    let outcome = scene.project.brant(&["resume", text(&scene.id()), "../edited.toml", "--json"]).json(1);
    assert_eq!(statuses(&outcome)[..2], ["edit:parts/a=completed", "edit:parts/b=check_failed"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_runner_that_loses_its_engine_gives_its_task_back() {
    let (project, _nats) =
        with_nats(Project::new(&[]).replies([write("a", "a"), write("b", "b")]).env("BRANT_NATS__LEASE_SECS", 3));
    let calls = Gate::default();
    let counted = calls.clone();
    let dying = Server::start(move |request, stream| match &*request.path {
        _ if counted.arrivals() > 0 => respond(stream, 503, "", ""),
        "/v1/models" => respond(stream, 200, "", MODELS),
        "/v1/chat/completions" => {
            counted.arrive();
            send(stream, &request, write("a", "first"));
        }
        _ => respond(stream, 404, "", ""),
    });
    let _first = runner(&project, "first", &[("BRANT_ENGINE__URL", &dying.url)]);
    let running = project.spawn(&["run", "Write", "--json"]);
    calls.wait_for(1);
    let _second = runner(&project, "second", &[]);
    assert_eq!(project.files_at(&Ran::of(running).json(0)["branch"]), files(&[("a", "first"), ("b", "b")]));
    assert!(project.engine.requests()[0].last().contains("Your files were moved"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_runner_that_cannot_do_tasks_fails_none() {
    let (project, _nats) = with_nats(Project::new(&[]));
    project.write("../broken/runner/repositories", "a file in the way");
    let _runners = ["broken", "sound"].map(|name| runner(&project, name, &[]));
    let tasks: String =
        (0..8).map(|number| format!("[[task]]\nname = 't{number}'\nrun = 'touch {number}'\n")).collect();
    assert!(logs(&project, &project.plan(tasks).json(0)["id"]).contains("the runner broken can't do it"));
}
