//! A coordinator and runners in separate homes, on a real NATS server.

mod faults;
pub mod servers;
mod trust;

use serde_json::{Value, json};

use self::servers::*;
use crate::support::*;

fn with_nats(project: Project) -> (Project, Nats) {
    let nats = Nats::start(&project, &[]);
    (project.env("BRANT_NATS__URL", nats.url()), nats)
}

fn logs(project: &Project, id: &Value) -> String {
    project.brant(&["logs", text(id)]).stdout
}

#[test]
fn a_server_that_is_not_there_is_named() {
    let stranger = Server::start(|_, _| {});
    let project = Project::new(&[]).env("BRANT_NATS__URL", stranger.url.replace("http", "nats"));
    assert_eq!(project.run(&["Go"]).json(2)["error"]["code"], "nats_failed");
    assert_eq!(Project::new(&[]).brant(&["runner", "--json"]).json(2)["error"]["message"], "nats.url is not set");
}

#[test]
#[ignore = "needs nats-server"]
fn a_task_waits_for_a_runner_with_its_labels_and_says_so() {
    let (project, _nats) = with_nats(Project::new(&[]).replies([write("a", "a")]));
    let id = project.run(&["Write a", "--label", "cuda", "--detach"]).json(0)["id"].clone();
    let waits_because = |why: &str| {
        eventually(why, || {
            let outcome = project.brant(&["show", text(&id), "--json"]).json(0);
            outcome["status"] == "queued" && outcome["warnings"].to_string().contains(why)
        })
    };
    waits_because("no runner is connected");
    let _plain = runner(&project, "plain", &[]);
    waits_because("with the label `cuda`");
    assert!(project.brant(&["runner", "--name", "plain"]).stderr.contains("connected already"));
    let _gpu = runner(&project, "gpu", &[("BRANT_NATS__LABELS", "['cuda']")]);
    assert_eq!(project.brant(&["wait", text(&id), "--json"]).json(0)["warnings"], json!([]));
    assert!(project.engine.requests().iter().all(|request| asker(request) == "gpu"));
    let runners = project.brant(&["engine", "status", "--json"]).json(0)["runners"].clone();
    assert_eq!((&runners[0]["labels"], &runners[1]["engines"][0]["model"]), (&json!(["cuda"]), &json!("scripted")));
    assert_eq!(project.daemon().get("/api/engine")["runners"][1]["name"], "plain");
}

#[test]
#[ignore = "needs nats-server"]
fn a_task_that_ran_on_a_runner_can_be_forked() {
    let (project, _nats) = with_nats(Project::new(&[]).script(crate::forks::straying));
    let _runner = runner(&project, "only", &[]);
    let id = project.run(&["Go"]).json(0)["id"].clone();
    let forked = project.brant(&["fork", text(&id), "--turn", "2", "--hint", "Write c", "--json"]).json(0);
    assert_eq!(project.files_at(&forked["branch"]), crate::forks::mended());
}

#[test]
#[ignore = "needs nats-server"]
fn rounds_attempts_and_reviews_work_on_runners() {
    let build = "! grep -Hn old 1 && ! grep -Hn old 2";
    let project = Project::new(&[("1", "old\n"), ("2", "old\n")]).script(|request| match request.task() {
        "Review this change. The task was:" => say("APPROVE"),
        "Mend 2" if !request.contents("user")[0].contains("earlier attempt") => {
            call("give_up", json!({"reason": "No."}))
        }
        task => steps(request, &[write(&task[5..], "new\n")]),
    });
    let (project, _nats) = with_nats(project);
    let _runner = runner(&project, "one", &[]);
    let task =
        format!("name = 'm'\nprompt = 'Mend {{item}}'\nfor_each.command = '{build}'\nattempts = 2\nreview = true");
    let outcome = project.plan(format!("goal = '{build}'\n[[task]]\n{task}")).json(0);
    assert_eq!(statuses(&outcome), ["m=completed", "m:1=completed", "m:2 (round 2)=completed"]);
    assert_eq!(outcome["tasks"][2]["attempts"], 2);
    let requests = project.engine.requests();
    let reviews = requests.iter().filter(|request| request.task().starts_with("Review"));
    assert_eq!(reviews.map(asker).collect::<Vec<_>>(), ["one", "one"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_session_stays_with_its_runner_and_outlives_it() {
    let project =
        Project::new(&[]).env("BRANT_NATS__LEASE_SECS", 3).env("BRANT_SESSION__ROLL_AFTER", 9).script(|request| {
            request
                .last()
                .lines()
                .find_map(|line| line.strip_prefix("Write "))
                .map_or(say("Done."), |name| write(name, name))
        });
    let (project, _nats) = with_nats(project);
    let mut runners = ["0", "1", "2"].map(|name| runner(&project, name, &[]));
    ["Write a", "Write b", "Write c"].iter().for_each(|prompt| drop(project.run(&[prompt, "--session", "s"]).json(0)));
    let first = asker(&project.engine.requests()[0]).to_owned();
    assert!(project.engine.requests().iter().all(|request| asker(request) == first));
    runners[first.parse::<usize>().unwrap()].kill();
    let outcome = project.run(&["Write d", "--session", "s"]).json(0);
    assert_eq!(project.files_at(&outcome["branch"]), files(&[("a", "a"), ("b", "b"), ("c", "c"), ("d", "d")]));
    for pair in project.engine.requests().windows(2) {
        assert!(pair[1].messages().starts_with(pair[0].messages()));
    }
}

#[test]
#[ignore = "needs nats-server"]
fn steering_cancelling_and_the_trace_cross_and_the_work_comes_back() {
    let project = Project::new(&[]).script(|request| match request.contents("user").concat().contains("Now sleep") {
        true => bash("echo half > half; exec sleep 1000.5"),
        false => bash(&format!("sleep 0.1; echo {}", request.turn())),
    });
    let (collector, spans) = crate::tracing::collector();
    let (project, _nats) =
        with_nats(project.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url).env("OTEL_BSP_SCHEDULE_DELAY", 50));
    let _runner = runner(&project, "only", &[]);
    let outcome = project.run(&["Count", "--detach"]).json(0);
    let id = &outcome["id"];
    eventually("a step is seen", || logs(&project, id).contains("echo 0"));
    project.brant(&["steer", text(id), "Now sleep", "--json"]).json(0);
    let has_begun = || {
        ignore::WalkBuilder::new(project.top.join("only"))
            .standard_filters(false)
            .build()
            .flatten()
            .any(|entry| entry.file_name() == "half")
    };
    eventually("it sleeps", has_begun);
    project.brant(&["cancel", text(id)]);
    let ended = project.brant(&["wait", text(id), "--json"]).json(1);
    assert_eq!((text(&ended["status"]), project.files_at(&ended["commit"])), ("cancelled", files(&[("half", "half")])));
    eventually("the runner's span is under the task's", || {
        let spans = spans.lock().unwrap();
        let find = |name| spans.iter().find(|span| span.name == name);
        find("runner only")
            .zip(find("invoke_agent prompt"))
            .is_some_and(|(runner, task)| runner.parent_span_id == task.span_id)
    });
    assert!(project.engine.requests()[0].headers["traceparent"].contains(text(&outcome["trace_id"])));
}

#[test]
#[ignore = "needs nats-server"]
fn a_large_shallow_history_crosses_once_and_a_large_reply_crosses_too() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = |random: &mut fastrand::Rng, bytes| {
        std::iter::repeat_with(|| random.alphanumeric()).take(bytes).collect::<String>()
    };
    let (old, new) = (noise(&mut random, 4 << 20), noise(&mut random, 1200 << 10));
    let project =
        Project::new(&[("old", &old)]).replies([write("new", &new)]).env("BRANT_ENGINE__CONTEXT_TOKENS", 9_000_000);
    project.commit();
    project.write(".git/shallow", project.git(&["rev-parse", "HEAD"]) + "\n");
    let (project, _nats) = with_nats(project);
    let _runner = runner(&project, "only", &[]);
    assert!(project.files_at(&project.run(&["Write"]).json(0)["branch"])["new"] == new);
    project.write("small", "small");
    project.commit();
    assert_eq!(
        project.plan("task = [{name = 'a', run = 'git log --oneline | wc -l'}]").json(0)["tasks"][0]["summary"],
        "2"
    );
    let cached = ignore::WalkBuilder::new(project.top.join("only/runner")).standard_filters(false).build().flatten();
    assert_eq!(cached.filter(|entry| entry.path().extension().is_some_and(|end| end == "pack")).count(), 1);
}
