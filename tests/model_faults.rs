//! The model misbehaves, or outgrows its window or its budget.

use serde_json::json;

use crate::support::*;

fn raw(field: &str, text: &str, finish: &'static str) -> Reply {
    Reply::Stream { deltas: vec![json!({field: text})], finish }
}

const TEXT_CALL: &str =
    "<tool_call>\n{\"name\": \"write_file\", \"arguments\": {\"path\": \"a\", \"content\": \"a\"}}\n</tool_call>";

#[test]
fn a_call_written_as_text_is_run_and_never_taken_for_the_answer() {
    let xml = "<tool_call>\n<function=write_file>\n<parameter=path>\na\n</parameter>\n<parameter=content>\na\n</parameter>\n</function>\n</tool_call>";
    for reply in [
        raw("content", TEXT_CALL, "stop"),
        raw("reasoning", xml, "stop"),
        raw("content", &format!("<think>Hm.</think>{xml}"), "stop"),
    ] {
        let project = Project::new(&[]).replies([reply]);
        assert_eq!(project.files_at(&project.run(&["Write"]).json(0)["branch"]), files(&[("a", "a")]));
    }
    let only_thought =
        Reply::Stream { deltas: vec![json!({"reasoning": TEXT_CALL}), json!({"content": "No need."})], finish: "stop" };
    assert_eq!(Project::new(&[]).replies([only_thought]).run(&["Write"]).json(0)["commit"], json!(null));
}

#[test]
fn no_empty_cut_off_broken_or_looping_reply_completes() {
    let Reply::Stream { deltas, .. } = write("a", "a") else { unreachable!() };
    let cases = [
        (raw("content", "", "stop"), "bad_replies", 4),
        (raw("reasoning", "Only thinking.", "stop"), "bad_replies", 4),
        (raw("content", "All is do", "length"), "bad_replies", 4),
        (Reply::Stream { deltas, finish: "length" }, "bad_replies", 4),
        (raw("content", &TEXT_CALL[..40], "stop"), "bad_replies", 4),
        (Reply::Ramble, "looping", 2),
        (bash("date +%N"), "looping", 9),
    ];
    for (reply, code, requests) in cases {
        let project = Project::new(&[]).script(move |_| reply.clone());
        let outcome = project.run(&["Write"]).json(1);
        assert_eq!(
            (text(&outcome["error"]["code"]), &outcome["commit"], project.engine.requests().len()),
            (code, &json!(null), requests)
        );
        let last = project.engine.requests().pop().unwrap();
        assert!(
            last.raw.len() < 10_000
                && last.contents("tool").iter().filter(|result| result.contains("You keep making")).count()
                    == usize::from(requests == 9)
        );
    }
}

#[test]
fn a_model_that_stumbles_once_goes_on() {
    let project = Project::new(&[]).replies([
        raw("content", "All is do", "length"),
        Reply::Ramble,
        write("a", "a"),
        Reply::Ramble,
    ]);
    assert_eq!(project.run(&["Write"]).json(0)["files_changed"], json!(["a"]));
}

#[test]
fn each_request_extends_the_last_and_all_share_one_head() {
    let project = Project::new(&[("AGENTS.md", "Rules.")])
        .script(|request| steps(request, &[write(request.task(), "é"), bash("ls"), say("First."), bash("touch fix")]));
    project
        .plan("task = [{name = 'a', prompt = 'a', session = 's', check = 'test -e fix'}, {name = 'b', prompt = 'b'}]")
        .json(0);
    project.run(&["More", "--session", "s"]).json(0);
    let (own, other): (Vec<_>, Vec<_>) =
        project.engine.requests().into_iter().partition(|request| request.task() == "a");
    assert_eq!(own.len(), 6);
    for pair in own.windows(2) {
        assert!(pair[1].raw.starts_with(pair[0].raw.strip_suffix(b"]}").unwrap()));
    }
    let head = memchr::memmem::find(&own[0].raw, br#"{"role":"user""#).unwrap();
    assert_eq!(own[0].raw[..head], other[0].raw[..head]);
}

/// Reads 30 large files, on a server that refuses a prompt over `window` tokens.
fn reader(window: usize) -> Project {
    let reads = std::sync::atomic::AtomicUsize::new(0);
    Project::new(&[]).script(move |request| match request.body["tool_choice"].as_str() {
        _ if request.raw.len() / 4 > window => http_error(400, "This model's maximum context length is 16384 tokens."),
        Some("none") => say("My notes."),
        _ => match reads.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            read @ ..30 => bash(&format!("echo {read} >> a; seq {read} 1500")),
            _ => say("Done."),
        },
    })
}

#[test]
fn a_long_task_is_compacted_before_its_window_fills() {
    let project = reader(16_384).env("BRANT_ENGINE__CONTEXT_TOKENS", 16_384);
    assert_eq!(project.files_at(&project.run(&["The task"]).json(0)["branch"])["a"].lines().count(), 30);
    let requests = project.engine.requests();
    assert!(
        requests.len() <= 38
            && requests.iter().all(|request| request.raw.len() / 4 <= 16_384
                && request.task() == "The task"
                && request.contents("system").len() == 1)
    );
    assert!(requests.last().unwrap().contents("user")[0].contains("Your notes:\nMy notes.\n\nYou have changed: a."));
}

#[test]
fn an_overflow_is_recovered_from_unless_the_task_itself_is_too_long() {
    let project = reader(16_384);
    project.run(&["The task"]).json(0);
    assert_eq!(project.engine.requests().iter().filter(|request| request.raw.len() / 4 > 16_384).count(), 1);
    assert_eq!(project.run(&[&"long ".repeat(20_000)]).json(1)["error"]["code"], "context_overflow");
}

#[test]
fn a_spent_budget_ends_with_a_summary_and_the_work() {
    for (limit, value, command) in [("TURNS", 2, ":"), ("TOKENS", 2000, ":"), ("TIMEOUT_SECS", 1, "sleep 100")] {
        let project = Project::new(&[]).env(&format!("BRANT_BUDGET__{limit}"), value).script(move |request| {
            match request.body["tool_choice"].as_str() {
                Some("none") => say("Half done."),
                _ => bash(&format!("touch f{}; {command}", request.turn())),
            }
        });
        let outcome = project.run(&["Work"]).json(1);
        assert_eq!(
            [&outcome["status"], &outcome["summary"], &outcome["files_changed"][0]],
            ["budget_exhausted", "Half done.", "f0"],
            "{limit}"
        );
        assert!(project.engine.requests().len() <= 3);
    }
}

#[test]
fn a_session_rolls_with_a_handoff_and_its_old_name_keeps_working() {
    let project = Project::new(&[]).env("BRANT_SESSION__ROLL_AFTER", 2).script(|request| {
        match request.last().rsplit_once("Make ") {
            Some((_, name)) => write(&name[..1], "x"),
            None => say("I chose tabs."),
        }
    });
    let turns = [("a", "s"), ("b", "s"), ("c", "s"), ("d", "s_stage2"), ("e", "s")];
    let outcomes = turns.map(|(file, session)| {
        project.run(&[&format!("Make {file}"), "--session", session, "--check", "true"]).json(0)
    });
    assert_eq!(
        outcomes.each_ref().map(|outcome| text(&outcome["session_id"])),
        ["s", "s", "s_stage2", "s_stage2", "s_stage3"]
    );
    assert_eq!(project.files_at(&outcomes[4]["branch"]).len(), 5);
    let last = project.engine.requests().pop().unwrap();
    assert!(
        last.turn() == 1
            && last.contents("user")[0]
                .contains("Task: Make a\nResult (completed): I chose tabs.\nFiles changed: a\nCheck: `true` passed")
    );
}

#[test]
fn a_half_full_session_rolls_early() {
    let project = Project::new(&[]).replies([]).env("BRANT_ENGINE__CONTEXT_TOKENS", 16_384);
    project.run(&[&"long ".repeat(7000), "--session", "s"]).json(0);
    assert_eq!(project.run(&["Next", "--session", "s"]).json(0)["session_id"], "s_stage2");
}

#[test]
fn two_processes_take_turns_in_one_session() {
    let (first_asked, second_waits) = (Gate::default(), Gate::default());
    let (asked, waits) = (first_asked.clone(), second_waits.clone());
    let project = Project::new(&[]).script(move |request| {
        asked.arrive();
        waits.wait_for(1);
        say(&format!("Reply {}.", request.turn()))
    });
    let first = project.spawn(&["run", "One", "--session", "s", "--json"]);
    first_asked.wait_for(1);
    let second = project.spawn(&["run", "Two", "--session", "s", "--json"]);
    eventually("the second is queued", || project.brant(&["list"]).stdout.contains("queued"));
    second_waits.arrive();
    assert_eq!([first, second].map(|child| Ran::of(child).json(0)["summary"].clone()), ["Reply 0.", "Reply 1."]);
}
