//! What the user said outlives the conversation in which they said it.

use crate::support::*;

const WISH: &str = "Never touch the API";

/// Steers a lone task of the session `s` during its first request, and waits for its end.
fn run_steered(project: &Project, gate: &Gate) {
    let child = project.spawn(&["run", "First", "--session", "s", "--json"]);
    eventually("the model is asked", || !project.engine.requests().is_empty());
    project.brant(&["steer", "last", WISH, "--json"]).json(0);
    gate.arrive();
    Ran::of(child).json(0);
}

#[test]
fn steering_outlives_compaction() {
    let (gate, turns) = (Gate::default(), std::sync::atomic::AtomicUsize::new(0));
    let held = gate.clone();
    let project = Project::new(&[]).env("BRANT_ENGINE__CONTEXT_TOKENS", 16384).script(move |request| {
        held.wait_for(1);
        match turns.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            turn if request.body["tool_choice"] == "none" || turn > 14 => say("Half way."),
            _ => bash("head -c 6000 /dev/urandom | base64"),
        }
    });
    run_steered(&project, &gate);
    let last = project.engine.requests().pop().unwrap();
    let opening = last.contents("user")[0];
    assert!(opening.contains("grew too long") && opening.contains(WISH), "{opening}");
}

#[test]
fn steering_outlives_every_roll_of_its_session() {
    let gate = Gate::default();
    let held = gate.clone();
    let project = Project::new(&[]).env("BRANT_SESSION__ROLL_AFTER", 1).script(move |_| {
        held.wait_for(1);
        say("It is fine.")
    });
    run_steered(&project, &gate);
    for prompt in ["Second", "Third"] {
        project.run(&[prompt, "--session", "s"]).json(0);
        let last = project.engine.requests().pop().unwrap();
        assert!(last.messages().len() == 2 && last.last().contains(WISH), "{}", last.last());
    }
}
