//! `land` and `--apply` never cost the user a byte, and leave no change half made.

use rustix::process::Signal;
use serde_json::Value;

use crate::edits::snapshot;
use crate::support::*;

const LINES: &str = "one\n2\n3\n4\n5\n";

fn plan(project: &Project, command: &str) -> Value {
    project.plan(format!("task = [{{name = 'a', run = '{command}'}}]")).json(0)
}

#[test]
fn edits_that_are_hidden_from_git_are_merged_or_refused() {
    for flag in ["--skip-worktree", "--assume-unchanged"] {
        let project = Project::new(&[("conf", LINES)]);
        project.git(&["update-index", flag, "conf"]);
        project.write("conf", "mine\n2\n3\n4\n5\n");
        let outcome = plan(&project, "sed -i s/one/ONE/ conf");
        assert_eq!(project.files_at(&outcome["base"])["conf"], LINES.trim_end(), "hidden edits stay private");
        let land = || project.brant(&["land", text(&outcome["id"]), "--json"]);
        assert_eq!(land().json(1)["error"]["code"], "conflict");
        project.write("conf", "one\n2\n3\n4\nmine\n");
        land().json(0);
        assert_eq!(project.read("conf"), "ONE\n2\n3\n4\nmine\n");
    }
}

#[test]
fn a_save_made_meanwhile_is_merged_too() {
    let project = Project::new(&[("a", LINES), (".gitattributes", "a filter=saves\n")]);
    let outcome = plan(&project, "sed -i s/one/ONE/ a");
    project.git(&["config", "filter.saves.smudge", "grep -q saved a || sed -i s/5/saved/ a; cat"]);
    project.brant(&["land", text(&outcome["id"]), "--json"]).json(0);
    assert_eq!(project.read("a"), "ONE\n2\n3\n4\nsaved\n");
}

#[test]
fn the_checkout_is_whole_after_a_signal_and_one_command_after_a_kill() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let mut project = Project::new(&[]);
        (1000..1600).for_each(|name| project.write(name.to_string(), "old\n"));
        project.commit();
        let outcome = plan(&project, "sed -i s/old/new/ 1*");
        let mut landing = project.spawn(&["land", text(&outcome["id"])]);
        while project.read("1000") == "old\n" && landing.try_wait().unwrap().is_none() {}
        send_signal(&landing, signal);
        Ran::of(landing);
        if signal == Signal::KILL {
            let old = std::mem::replace(&mut project.repo, project.top.join("moved"));
            std::fs::rename(old, &project.repo).unwrap();
            project.brant(&["list"]);
        }
        let files = snapshot(&project.repo);
        assert!(files.len() == 600 && files.values().all(|file| *file == files["1000"]), "{signal:?}");
    }
}

#[test]
fn a_private_file_stays_private_when_it_is_renamed_and_an_ignored_one_in_the_way_is_named() {
    let project = Project::new(&[("conf", LINES), ("d/f", ""), (".gitignore", "*.env\n")]);
    let outcome = plan(&project, "mv conf renamed; rm -r d; echo f > d");
    std::fs::set_permissions(project.repo.join("conf"), std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    project.write("d/x.env", "secret");
    let before = snapshot(&project.repo);
    let land = || project.brant(&["land", text(&outcome["id"]), "--json"]);
    assert_eq!((&land().json(1)["error"]["code"], snapshot(&project.repo)), (&"file_exists".into(), before));
    std::fs::remove_file(project.repo.join("d/x.env")).unwrap();
    land().json(0);
    assert_eq!(snapshot(&project.repo)["renamed"].0 & 0o777, 0o600);
}
