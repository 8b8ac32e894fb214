//! The live page: its routes, and then the page itself in a real browser.

mod browser;
mod routes;

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use self::browser::{browse, nothing};
use crate::support::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[test]
#[ignore = "needs Chromium, Node.js, and `npm install` in page/"]
fn a_person_corrects_and_ships_a_plan_from_the_page_alone() {
    let project = Project::new(&[("app.py", "def answer():\n    return 1\n")]).script(|request| {
        let word = ["howdy", "hello"].into_iter().find(|word| request.last().contains(&format!("Say {word}")));
        match (request.turn(), word) {
            (0, _) => call("give_up", json!({"reason": "Which greeting?"})),
            (_, Some(word)) => write(request.task().trim_start_matches("Write "), word),
            (_, None) => say("Greeted."),
        }
    });
    let plan = r#"
        name = "night"
        check = "test -e app.py"
        task = [
            {name = "good", run = "sed -i s/1/2/ app.py; echo 'answer()' >> app.py"},
            {name = "bad", run = "echo unwanted > bad.txt"},
            {name = "unsure", prompt = "Write greeting"},
            {name = "doubtful", prompt = "Write farewell"},
            {name = "manual", run = "exit 1"},
            {name = "later", run = "echo later > later", after = ["manual"]},
        ]"#;
    let id = Ran::of(project.spawn_plan(plan, &["--detach"])).json(0)["id"].clone();
    project.brant(&["wait", text(&id), "--json"]).json(1);
    let daemon = project.daemon();
    let route = |name: &str| format!("/api/work/{}/{name}", text(&id));

    browse(&project, "morning", json!({}), |request| {
        match request {
            "move main" => {
                project.write("upstream", "new");
                project.commit();
            }
            "report" => return daemon.text(&route("report")).into(),
            "make a conflict" => {
                project.write("greeting", "mine\n");
                let (status, refusal) = daemon.post(&route("land"), json!({}));
                assert_eq!((status, text(&refusal["error"]["code"])), (409, "conflict"));
                return refusal["error"].clone();
            }
            "undo the conflict" => std::fs::remove_file(project.repo.join("greeting")).unwrap(),
            other => return nothing(other),
        }
        Value::Null
    });

    let expected = [
        ("app.py", "def answer():\n    return 2\nanswer()"),
        ("farewell", "hello"),
        ("greeting", "howdy"),
        ("later", "later"),
        ("upstream", "new"),
    ];
    let outcome = project.brant(&["show", text(&id), "--json"]).json(0);
    assert_eq!(project.files_at(&outcome["branch"]), files(&expected));
    assert_eq!(project.git(&["status", "--short"]), " M app.py\n?? farewell\n?? greeting\n?? later");
}

#[test]
#[ignore = "needs Chromium, Node.js, and `npm install` in page/"]
fn a_person_watches_steers_and_cancels_in_many_windows() {
    let stage = Gate::default();
    let engine_stage = stage.clone();
    let engine = Server::start(move |request, stream| {
        if !request.path.ends_with("completions") {
            return respond(stream, if request.path == "/v1/models" { 200 } else { 404 }, "", MODELS);
        }
        let reply = match (request.task(), request.turn()) {
            ("Write first", 0) => write("first", MARKUP),
            ("Write first", 1) => return think_aloud(stream, &engine_stage),
            ("Write first", _) => say(&format!("Goodbye {MARKUP}")),
            _ => Reply::Hang(Gate::default()),
        };
        send(stream, &request, reply);
    });
    let project = Project::new(&[]);
    let signals = project.top.join("signals");
    std::fs::create_dir(&signals).unwrap();
    let project = project.env("BRANT_ENGINE__URL", &engine.url).env("BRANT_SANDBOX__READ", json!([signals]));
    let check = json!(format!(
        "printf '\\033[31mthe check is red so far\\n'; until test -e {}/pass; do sleep 0.05; done",
        signals.display()
    ));
    let plan = format!(
        "task = [{{name = 'first', prompt = 'Write first', check = {check}}}, {{name = 'second', run = 'touch second', after = ['first']}}]"
    );
    let start = |plan: &str| Ran::of(project.spawn_plan(plan, &["--detach"])).json(0)["id"].clone();
    let given = json!({
        "plan": start(&plan),
        "waiting_plan": start("name = 'stuck'\ntask = [{name = 'waits', prompt = 'Wait'}]"),
        "waiting_task": project.run(&["Wait", "--detach"]).json(0)["id"],
    });

    browse(&project, "running", given.clone(), |request| {
        match request {
            "think again" | "reply" => stage.arrive(),
            "let the check pass" => {
                std::fs::write(signals.join("pass"), "").unwrap();
                project.brant(&["wait", text(&given["plan"]), "--json"]).json(0);
            }
            other => return nothing(other),
        }
        Value::Null
    });

    assert_eq!(project.brant(&["logs", text(&given["plan"])]).stdout.matches("Say goodbye").count(), 1);
    project.brant(&["cancel", text(&given["waiting_plan"])]);
}

/// Has one thought until the first arrival at `stage`, and another until the second.
fn think_aloud(stream: &mut TcpStream, stage: &Gate) {
    respond(stream, 200, "", "");
    for beat in 0.. {
        let Some(words) = ["Half a thought", "Another thought"].get(stage.arrivals()) else { break };
        // No two are alike, or brant would take them for a loop.
        if stream.write_all(thought(&format!("{words} {beat}. ")).as_bytes()).is_err() {
            return;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    let end = json!({"choices": [{"delta": {"content": "Done."}, "finish_reason": "stop"}]});
    let _ = stream.write_all(format!("data: {end}\n\ndata: [DONE]\n\n").as_bytes());
}

#[test]
#[ignore = "needs Chromium, Node.js, and `npm install` in page/"]
fn the_table_reaches_every_task_of_a_large_plan() {
    let project = Project::new(&[]);
    let item =
        |number| format!("[[task]]\nname = 'item-{number}'\nrun = 'true'\nafter = ['gate']\nscope = ['{number}']\n");
    let plan = "[[task]]\nname = 'gate'\nrun = 'false'\n".to_owned() + &(1..1200).map(item).collect::<String>();
    project.plan(plan).json(1);
    browse(&project, "large", json!({}), nothing);
}

#[test]
#[ignore = "needs Chromium, Node.js, and `npm install` in page/"]
fn logs_say_what_they_are_and_findings_what_is_left() {
    let project = Project::new(&[("easy.txt", "old\n"), ("stubborn.txt", "old\n")]);
    let plan = r#"
        check = "test ! -e broken"
        task = [
            {name = "loud", run = "echo the first words; seq 60000; echo the last words; false"},
            {name = "silent", run = "exit 3"},
            {name = "breaker", run = "touch broken"},
            {name = "mend", for_each.command = "! grep -Hn old *.txt", run = "test {item} = easy.txt && echo new > {item}"},
        ]"#;
    browse(&project, "logs", json!({"plan": project.plan(plan).json(1)["id"]}), nothing);
}

#[test]
#[ignore = "needs Chromium, Node.js, and `npm install` in page/"]
fn figures_and_the_engines_load_are_exact() {
    let engine = Server::start(|request, stream| match request.path.as_str() {
        "/v1/models" => respond(stream, 200, "", MODELS),
        "/metrics" => {
            let metrics = format!(
                "vllm:num_requests_running 3\nvllm:num_requests_waiting 1\nvllm:kv_cache_usage_perc 0.25\n\
                 vllm:cache_config_info{{kv_cache_size_tokens=\"123456\"}} 1\nvllm:generation_tokens_total {}",
                brant::server::now_ms()
            );
            respond(stream, 200, "", &metrics)
        }
        "/v1/chat/completions" => {
            send(stream, &request, steps(&request, &[bash("cp better score"), say("Hypothesis: a higher number")]))
        }
        _ => respond(stream, 404, "", ""),
    });
    let tools = "[tool.greet]\ninterpreter = 'raw'\ncommand = 'echo hello from the tool'";
    let project =
        Project::new(&[("bench.sh", "echo score: $(cat score)"), ("../home/.wlb-workspace/wlb-tools.toml", tools)])
            .env("BRANT_ENGINE__URL", &engine.url);
    let optimise = |before: &str, after: &str| {
        project.write("score", before);
        project.write("better", after);
        project.commit();
        let flags = ["--test-command=sh bench.sh", "--metric=score", "--generations=1", "--population=1", "--json"];
        let outcome = project.brant(&[&["evolve", "More"], &flags[..]].concat()).json(0);
        json!({"id": outcome["id"], "tokens": outcome["usage"]["input_tokens"]})
    };
    let mut counted = optimise("123456", "123456789");
    counted["baseline"] = "123456".into();
    counted["best"] = "123456789".into();
    let mut measured = optimise("0.00012345678", "1234.56789");
    measured["baseline"] = "0.000123457".into();
    measured["best"] = "1234.57".into();
    let shown = project.brant(&["show", text(&measured["id"])]).stdout;
    assert!(shown.contains("0.000123457 → 1234.57"), "{shown}");
    project.brant(&["tool", "run", "greet", "--json"]).json(0);
    browse(&project, "figures", json!({"optimisations": [counted, measured]}), nothing);
}

#[test]
#[cfg(feature = "nats")]
#[ignore = "needs nats-server, Chromium, Node.js, and `npm install` in page/"]
fn each_runner_has_a_card() {
    use crate::fleet::servers::{Nats, runner};
    let project = Project::new(&[]).replies([Reply::Hang(Gate::default())]);
    let nats = Nats::start(&project, &[]);
    let project = project.env("BRANT_NATS__URL", nats.url());
    let mut runners = Vec::new();
    browse(&project, "runners", json!({}), |_| {
        runners.push(runner(&project, "gpu-box", &[("BRANT_NATS__LABELS", "['cuda']")]));
        project.run(&["Wait", "--detach"]).json(0)
    });
}

#[test]
#[ignore = "needs Chromium, Node.js, and `npm install` in page/"]
fn a_task_is_forked_from_a_turn_of_its_transcript() {
    let project = Project::new(&[]).script(crate::forks::straying);
    let task = project.run(&["Go"]).json(0)["id"].clone();
    browse(&project, "forks", json!({"task": task}), nothing);
    let forked = project.brant(&["show", "last", "--json"]).json(0);
    assert_eq!(project.files_at(&forked["branch"]), crate::forks::mended());
}
