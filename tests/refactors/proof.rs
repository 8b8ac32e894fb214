use serde_json::json;

use super::{codes, openings, project};
use crate::support::*;

const SILENCE: &str = "echo 'import os  # noqa' > a.py";

#[test]
fn a_worker_that_weakens_the_check_is_told_once_and_then_the_user_is() {
    let project = project(&[("a.py", "import os\n")]).replies([bash(SILENCE)]);
    let plan = |top: &str, task: &str| project.plan(format!("{top}\ntask = [{{name = 'a', prompt = 'a'{task}}}]"));
    let warned = plan("", "").json(0);
    assert_eq!(warned["tasks"][0]["warnings"], json!(["the work adds 1 suppression in a.py"]));
    assert_eq!(project.engine.requests().iter().filter(|request| request.last().contains("easier to pass")).count(), 1);
    assert_eq!(statuses(&plan("guards = 'refuse'", "").json(1)), ["a=guard_refused"]);
    assert_eq!(codes(&plan("guards = 'refuse'", ", allow_weakening = true").json(0)["tasks"][0]), [""; 0]);
}

#[test]
fn a_silenced_finding_is_not_a_mended_one_unless_the_worker_thinks_again() {
    let project = project(&[("a.py", "import os\n")]).script(|request| match request.last() {
        told if told.contains("easier to pass") && request.task() == "heed" => write("a.py", "\n"),
        _ => steps(request, &[bash(SILENCE)]),
    });
    let plan = |prompt| {
        project.plan(format!(
            "[[task]]\nname = 'lint'\nprompt = '{prompt}'\nfor_each.command = 'grep -Hnx \"import os\" a.py'"
        ))
    };
    assert_eq!(statuses(&plan("ignore").json(1)), ["lint=findings_left", "lint:a.py=guard_refused"]);
    assert_eq!(codes(&plan("heed").json(0)["tasks"][1]), [""; 0]);
}

#[test]
fn tests_that_stop_running_are_counted() {
    let project = project(&[("tests/list", "one\ntwo\n")]).replies([write("tests/list", "one\n")]);
    let check = "echo $(wc -l < tests/list) passed";
    let warning = json!([format!("`{check}` passed 2 tests before the work, and passes 1 after it")]);
    assert_eq!(project.run(&["Work", "--check", check]).json(0)["warnings"], warning);
    assert_eq!(
        project.plan(format!("check = '{check}'\ntask = [{{name = 'a', prompt = 'a'}}]")).json(0)["warnings"],
        warning
    );
}

#[test]
fn a_reviewer_sees_only_the_task_and_the_diff_and_can_return_the_work_a_few_times() {
    let project = project(&[]).script(|request| match (request.task(), request.last()) {
        ("Review this change. The task was:", _) if request.turn() == 0 => call("read_file", json!({"path": "a"})),
        ("Review this change. The task was:", read) => {
            say(if read == "1|whole" { "APPROVE" } else { "REJECT: half is missing" })
        }
        ("heed", told) if told.contains("half is missing") => write("a", "whole"),
        _ => steps(request, &[write("a", "half")]),
    });
    let plan = |prompt| project.plan(format!("task = [{{name = 'a', prompt = '{prompt}', review = 'Be strict.'}}]"));
    assert_eq!(project.files_at(&plan("heed").json(0)["branch"])["a"], "whole");
    let reviews: Vec<_> = openings(&project).into_iter().skip(1).collect();
    assert!(
        reviews.len() == 2
            && reviews[0].last().contains("heed\n\nThe user asks of you:\nBe strict.")
            && reviews[0].last().contains("+half")
    );
    let tools: Vec<_> =
        reviews[0].body["tools"].as_array().unwrap().iter().map(|tool| text(&tool["function"]["name"])).collect();
    assert_eq!(tools, ["read_file", "list_dir", "search_code", "ast_search"]);
    assert_eq!(statuses(&plan("ignore").json(1)), ["a=review_refused"]);
    assert_eq!(openings(&project).len(), 3 + 1 + 3);
}

#[test]
fn each_attempt_starts_clean_with_a_note_and_the_last_is_on_another_engine() {
    let large = Engine::new(|request| steps(request, &[bash("ls; echo right > a")]));
    let project = project(&[])
        .replies([bash("echo wrong > a; touch litter")])
        .env("BRANT_BUDGET__REPAIRS", 0)
        .env("BRANT_BUDGET__RETURNS", 0);
    let project = project.env("BRANT_ENGINES__LARGE__URL", &large.url).env("BRANT_BUDGET__LAST_ENGINE", "large");
    let lone = project.run(&["Work", "--check", "grep right a", "--attempts", "3"]).json(0);
    assert_eq!(
        (&lone["attempts"], &lone["files_changed"], large.results()),
        (&json!(3), &json!(["a"]), vec!["lint.sh".to_owned()])
    );
    let second = &openings(&project)[1];
    assert!(
        second.messages().len() == 2
            && second.last().contains("An earlier attempt")
            && second.last().contains("It had changed: a, litter.")
    );
    assert_eq!(project.git(&["show", &format!("refs/brant/attempts/{}-1:a", text(&lone["id"]))]), "wrong");

    let plan = project.plan("check = '! grep wrong a'\ntask = [{name = 'a', prompt = 'a', attempts = 2}, {name = 'b', prompt = 'b', engine = 'large', after = ['a'], allow_empty = true}]").json(0);
    assert_eq!([&plan["tasks"][0]["attempts"], &plan["tasks"][1]["attempts"]], [2, 1]);
    assert_eq!(project.run(&["Work", "--engine", "lagre"]).json(2)["error"]["hint"], "Did you mean `large`?");
    project.brant(&["gc", "--older-than", "0", "--json"]).json(0);
    assert_eq!(project.git(&["for-each-ref", "refs/brant/attempts"]), "");
}
