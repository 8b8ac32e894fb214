//! `brant chat`, through a pipe and in a real terminal.

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

/// "Write NAME" writes that file, "Hang" never ends, and anything else gets words.
fn project(hung_up: Gate) -> Project {
    Project::new(&[]).script(move |request| {
        let asked = request.last().lines().find_map(|line| line.strip_prefix("Write "));
        match asked {
            Some(name) => write(name, "text\n"),
            None if request.last().lines().any(|line| line == "Hang") => Reply::Hang(hung_up.clone()),
            None => say("All \x1b]0;title\x07\x1b[31mwell."),
        }
    })
}

#[test]
fn turns_add_up_and_can_be_undone_before_and_after_landing() {
    let project = project(Gate::default());
    let mut chat = project.command(env!("CARGO_BIN_EXE_brant")).arg("chat").stdin(Stdio::piped()).spawn().unwrap();
    let lines =
        "/undo\nWrite a\nWrite b\nHello\n/undo\nWrite c\n/diff\n/land\nWrite d\n/land\n/undo\nWrite e\n/new\n/diff\n";
    chat.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
    let ran = Ran::of(chat);
    assert_eq!(ran.code, 0, "{ran:?}");
    for said in [
        "nothing to undo",
        "All well.",
        "Undid \"Write b\"",
        "+++ b/c",
        "2 files, uncommitted: a, c",
        "The work is kept",
        "no change that",
    ] {
        assert!(ran.stdout.contains(said), "{said}: {}", ran.stdout);
    }
    assert_eq!(project.git(&["status", "--short"]), "?? a\n?? c");
    let told = |request: &Request| request.last().contains("Write c") && request.last().contains("has undone");
    assert!(project.engine.requests().iter().any(told));
}

#[test]
#[ignore = "needs tmux"]
fn in_a_terminal_ctrl_c_stops_the_turn_and_lines_can_be_edited() {
    let hung_up = Gate::default();
    let project = project(hung_up.clone()).env("LANG", "C.UTF-8");
    let tmux = |arguments: &[&str]| {
        let mut command = project.command("tmux");
        Ran::of(command.arg("-S").arg(project.top.join("tmux")).args(arguments).spawn().unwrap())
    };
    let screen = || tmux(&["capture-pane", "-p", "-S", "-"]).stdout.trim_end().to_owned();
    let enter = |keys: &[&str], shown: &str| {
        tmux(&[&["send-keys"], keys].concat());
        eventually(shown, || screen().contains(shown) && screen().ends_with("\n>"));
    };
    assert_eq!(tmux(&["new-session", "-d", "-x", "120", env!("CARGO_BIN_EXE_brant"), "chat"]).code, 0);
    enter(&[], "/help");
    enter(&["rite one", "C-a", "W", "Enter"], "Changed one.");
    enter(&["Up", "C-w", "two", "Enter"], "Changed two.");
    tmux(&["send-keys", "Hang", "Enter"]);
    eventually("the reply streams", || screen().ends_with("Hm"));
    enter(&["C-c"], "Stopped.");
    hung_up.wait_for(1);
    enter(&["dropped", "C-c"], "dropped");
    enter(&["/land", "Enter"], "uncommitted: one, two");
    tmux(&["send-keys", "C-d"]);
    eventually("it has left", || tmux(&["has-session"]).code != 0);
    assert_eq!(project.read("two"), "text\n");
    assert!(project.read("../state/chat-history").contains("Write two"));
}
