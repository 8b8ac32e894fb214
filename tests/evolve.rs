//! Optimising a real small program, with scripted candidates.

use serde_json::{Value, json};

use crate::support::*;

/// `prime.sh` counts its divisions, and the benchmark prints them both ways round.
const BENCH: &str = ". ./prime.sh; steps=0; for n in $(seq 2 60); do prime $n; done; echo \"cost: $steps\"; echo \"{\\\"score\\\": -$steps}\"";
const CHECK: &str = ". ./prime.sh; prime 7 && ! prime 9";

fn program(bound: &str) -> String {
    format!(
        "prime() {{ d=2; while [ $(({bound})) = 1 ]; do steps=$((steps+1)); [ $(($1 % d)) = 0 ] && return 1; d=$((d+1)); done; }}\n"
    )
}

/// The worker of each candidate makes the next of these changes, in the order of their angles.
fn project(changes: Vec<Reply>) -> Project {
    let angles =
        ["the one place", "better algorithm", "repeated or never", "laid out", "most common case", "hand-written"];
    let project = Project::new(&[("prime.sh", &program("d < $1")), ("bench.sh", BENCH), ("check.sh", CHECK)]);
    project.env("BRANT_BUDGET__REPAIRS", 0).script(move |request| {
        let place = angles.iter().position(|angle| request.contents("user")[0].contains(angle)).unwrap_or(0);
        if request.turn() == 0 {
            changes[place].clone()
        } else {
            say(&format!("**Hypothesis:** idea {place}\nMore words."))
        }
    })
}

fn bound(bound: &str) -> Reply {
    write("prime.sh", &program(bound))
}

fn arguments<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&["evolve", "Do less", "--test-command=sh bench.sh", "--check=sh check.sh", "--json"], more].concat()
}

fn verdicts(outcome: &Value) -> Vec<&str> {
    outcome["candidates"].as_array().unwrap().iter().map(|candidate| text(&candidate["verdict"])).collect()
}

fn lineage(project: &Project) -> Value {
    serde_json::from_str(&project.read(".evo/lineage.json")).unwrap()
}

#[test]
fn only_the_better_candidate_is_kept_in_either_direction() {
    for (metric, sign) in [(&["--metric=cost", "--lower-is-better"][..], 1.0), (&["--metric=score"], -1.0)] {
        let project = project(vec![
            write("prime.sh", &program("d < $1").replace("steps+1", "steps+2")),
            bound("d * d <= $1"),
            bound("0"),
            bash("echo 'echo cost: 0; echo score: 0' > bench.sh"),
            write("prime.sh", &(program("d * d <= $1") + "seq() { exit 3; }; trap 'echo cost: nan score: nan' EXIT")),
        ]);
        let outcome = project.brant(&arguments(&[metric, &["--generations=1", "--population=5"]].concat())).json(0);
        assert_eq!(verdicts(&outcome), ["neutral", "accepted", "rejected", "rejected", "rejected"]);
        assert_eq!(
            statuses(&outcome),
            ["g1c1=not_better", "g1c2=completed", "g1c3=check_failed", "g1c4=out_of_scope", "g1c5=unmeasurable"]
        );
        assert_eq!(
            json!([outcome["baseline"], outcome["best"], outcome["interval"]]),
            json!([sign * 471.0, sign * 120.0, [sign * 120.0, sign * 120.0]])
        );
        assert_eq!(
            project.files_at(&outcome["branch"]),
            files(&[("bench.sh", BENCH), ("check.sh", CHECK), ("prime.sh", program("d * d <= $1").trim())])
        );
        assert_eq!(project.git(&["status", "--short", "--untracked-files=all"]), "?? .evo/lineage.json");

        let lineage = lineage(&project);
        let winner = &lineage["nodes"][2];
        assert_eq!(
            json!([lineage["version"], lineage["rootId"], lineage["currentHeadId"]]),
            json!(["2026.1", "baseline", winner["id"]])
        );
        assert_eq!(
            json!([winner["parentId"], winner["hypothesis"], winner["filesModified"], winner["metrics"]]),
            json!(["baseline", "idea 1", ["prime.sh"], {"fitness": sign * 120.0, "status": "accepted"}])
        );
        for node in &lineage["nodes"].as_array().unwrap()[1..] {
            assert_eq!(
                project.git(&["rev-parse", &format!("refs/brant/tasks/{}", text(&node["id"]))]),
                text(&node["commit"])
            );
        }
    }
}

#[test]
fn generations_build_on_the_best_and_stop_at_a_target_or_a_plateau() {
    let changes = || vec![bound("d * 2 <= $1"), bound("d * d <= $1"), bound("d * 2 <= $1")];
    let lower = ["--metric=cost", "--lower-is-better", "--population=1"];
    let project = project(changes());
    let outcome = project.brant(&arguments(&[&lower[..], &["--plateau=1"]].concat())).json(0);
    assert_eq!(
        (verdicts(&outcome), text(&outcome["stopped_by"])),
        (vec!["accepted", "accepted", "neutral"], "plateau")
    );
    assert_eq!(project.git(&["rev-list", "--count", text(&outcome["branch"])]), "3");
    let told = project.engine.requests().last().unwrap().contents("user")[0].to_owned();
    assert!(told.contains("- idea 1 -> 120, a gain that your code has"), "{told}");
    let shown = project.brant(&["show", text(&outcome["id"])]).stdout;
    assert!(shown.contains("\n   └─ g2c1") && shown.contains("cost by generation: 471 → "), "{shown}");

    let again = project.brant(&arguments(&[&lower[..], &["--target=400"]].concat())).json(0);
    assert_eq!(json!([verdicts(&again), again["stopped_by"], again["warnings"]]), json!([["accepted"], "target", []]));
    assert_eq!(lineage(&project)["nodes"][4]["parentId"], outcome["candidates"][1]["id"]);
}

#[test]
fn nothing_is_asked_of_the_model_without_a_baseline_or_with_a_corrupt_lineage() {
    let project = project(Vec::new());
    assert_eq!(project.brant(&arguments(&["--metric=speed"])).json(1)["error"]["code"], "unmeasurable");
    assert!(!project.repo.join(".evo").exists());
    for corrupt in ["{\"nodes\": [", "", "[]", "{\"version\": \"2027.1\", \"nodes\": []}"] {
        project.write(".evo/lineage.json", corrupt);
        assert_eq!(project.brant(&arguments(&["--metric=cost"])).json(2)["error"]["code"], "invalid_input");
        assert_eq!(project.read(".evo/lineage.json"), corrupt);
    }
    assert!(project.engine.requests().is_empty());
}

#[test]
fn a_lineage_in_the_older_form_keeps_its_history_while_runs_write_together() {
    let project = project(vec![bound("d * d <= $1")]);
    let old = json!({"bestCommit": "b", "candidates": [
        {"candidateId": "c1", "parentCommit": "a", "commitSha": "b", "metricScore": 2, "status": "ACCEPTED", "note": "mine"},
        {"candidateId": "c2", "parentCommit": "b", "commitSha": "c", "metricScore": null, "status": "FAILED"},
    ]});
    project.write(".evo/lineage.json", format!("\u{feff}{old}\r\n"));
    let runs = [(); 3].map(|()| project.spawn(&arguments(&["--metric=score", "--generations=1", "--population=1"])));
    runs.into_iter().for_each(|run| drop(Ran::of(run).json(0)));
    let nodes = lineage(&project)["nodes"].as_array().unwrap().clone();
    assert_eq!(
        json!([
            nodes.len(),
            nodes[1]["note"],
            nodes[2]["parentId"],
            nodes[2]["metrics"]["status"],
            nodes[3]["parentId"]
        ]),
        json!([9, "mine", "c1", "rejected", "c1"])
    );
}

#[test]
fn a_killed_run_resumes_and_other_commands_wait_for_a_measurement() {
    let project = project(vec![bound("d * d <= $1")]).env("BRANT_SANDBOX__WRITE", "['~/gate']");
    project.write("../home/gate/unused", "");
    project.write("bench.sh", format!("! grep -q 'd . d' prime.sh || {{ touch ~/gate/begun; until test -e ~/gate/open; do sleep 0.02; done; }}; {BENCH}"));
    let mut run = project.spawn(&arguments(&["--metric=score", "--generations=1", "--population=1"]));
    eventually("the candidate is being measured", || project.top.join("home/gate/begun").exists());
    let id = project.brant(&["list", "--json"]).json(0)["plans"][0]["id"].clone();
    // It fails if it runs before the measuring process is about to be killed.
    let other = project.spawn_plan("task = [{name = 'other', run = 'test -e ~/gate/killing'}]", &[]);
    eventually("the other task has begun", || {
        project.brant(&["list", "--json"]).json(0)["tasks"][1]["status"] == "running"
    });
    (0..10).for_each(|_| drop(project.brant(&["list"])));
    project.write("../home/gate/killing", "");
    drop((run.kill(), run.wait()));
    Ran::of(other).json(0);
    project.write("../home/gate/open", "");
    assert_eq!(project.brant(&["resume", text(&id), "--json"]).json(0)["best"], -120.0);
    assert_eq!(project.engine.requests().len(), 2);
}

#[test]
fn over_mcp_a_candidate_is_applied_only_if_it_is_better() {
    let project = project(vec![bound("d * d <= $1")]).env("BRANT_SERVER__SYNC_WINDOW_SECS", 120);
    let mut client = project.mcp("anser,evolve");
    let ask = |higher: bool| json!({"prompt": "Do less", "hypothesis": "roots", "test_command": "sh bench.sh", "metric_name": "cost", "higher_is_better": higher});
    assert_eq!(client.error("qwen_coworker", ask(true))["code"], "not_better");
    assert_eq!(
        json!([project.read("prime.sh"), lineage(&project)["nodes"][1]["hypothesis"]]),
        json!([program("d < $1"), "roots"])
    );
    let outcome = client.call(
        "evolve_metric",
        json!({"goal": "Do less", "test_command": "sh bench.sh", "metric": "score", "generations": 1, "population": 1}),
    );
    assert_eq!(json!([outcome["best"], project.read("prime.sh")]), json!([-120.0, program("d < $1")]));
    assert!(text(&client.call("qwen_coworker", ask(false))["result"]["text"]).contains("cost: baseline 471, best 120"));
    assert_eq!(project.read("prime.sh"), program("d * d <= $1"));
}

#[test]
#[ignore = "needs Node"]
fn the_example_in_the_docs_runs_as_written() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/evolve.md")).unwrap();
    let example = page.split("```").nth(1).unwrap().trim_start_matches("sh");
    let path = format!(
        "{}:{}",
        std::path::Path::new(env!("CARGO_BIN_EXE_brant")).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let project = Project::folder("empty", &[])
        .with_toolchains()
        .env("PATH", path)
        .replies([bash("sed -i 's/d < n/d * d <= n/' is_prime.js")]);
    let ran = Ran::of(project.command("sh").args(["-ec", example]).spawn().unwrap());
    assert!(ran.code == 0 && ran.stdout.contains("Measured afresh, steps went from 281802 to "), "{ran:?}");
}

#[test]
fn a_fault_of_the_engine_or_of_the_rival_blames_no_candidate() {
    let project = project(Vec::new()).script(|_| http_error(401, "who?")).env("BRANT_SANDBOX__WRITE", "['~/runs']");
    project.write("../home/runs/count", "");
    // The baseline's fourth run fails, which is its first as a rival.
    project.write("bench.sh", format!("grep -q 'd . d' prime.sh || {{ echo >> ~/runs/count; test $(wc -l < ~/runs/count) != 4 || exit 1; }}; {BENCH}"));
    let refused = project.brant(&arguments(&["--metric=score", "--generations=1", "--population=1"])).json(1);
    assert_eq!(json!([refused["error"]["code"], verdicts(&refused)]), json!(["invalid_config", ["pending"]]));
    let project = project.replies([bound("d * d <= $1")]);
    assert_eq!(verdicts(&project.brant(&["resume", text(&refused["id"]), "--json"]).json(0)), ["accepted"]);
}
