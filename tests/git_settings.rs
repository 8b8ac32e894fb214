//! The user's git settings are honoured or refused by name, and never change a result.

use serde_json::{Value, json};

use crate::support::*;

fn with_settings(files: &[(&str, &str)], settings: &[(&str, &str)]) -> Project {
    let project = Project::new(files);
    settings.iter().for_each(|(key, value)| drop(project.git(&["config", key, value])));
    project
}

fn command(run: &str) -> String {
    format!("task = [{{name = 'change', run = {}}}]", json!(run))
}

fn program(project: Project, name: &str, script: &str) -> Project {
    let path = project.top.join("bin").join(name);
    project.write(&path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", project.top.join("bin").display(), std::env::var("PATH").unwrap());
    project.env("PATH", path)
}

#[test]
fn a_rename_of_case_keeps_the_file() {
    let project = with_settings(&[("Utils.py", "x")], &[("core.ignorecase", "true")]);
    assert_eq!(
        project.files_at(&project.plan(command("mv Utils.py utils.py")).json(0)["commit"]),
        files(&[("utils.py", "x")])
    );
}

#[test]
fn conflicts_look_the_same_whatever_the_user_merges_with() {
    for setting in [("merge.conflictStyle", "zdiff3"), ("merge.default", "union")] {
        let project = with_settings(&[("f", "old\n")], &[setting]).script(|request| match request.last() {
            told if told.contains("with conflicts in") => bash("grep -c '^[<=>|]' f; echo both > f"),
            _ => steps(request, &[write("f", &format!("{}\n", request.task()))]),
        });
        let outcome =
            project.plan("check = 'true'\ntask = [{name = 'a', prompt = 'a'}, {name = 'b', prompt = 'b'}]").json(0);
        assert_eq!(project.files_at(&outcome["commit"]), files(&[("f", "both")]), "{setting:?}");
        assert_eq!(project.engine.results().last().unwrap(), "3");
    }
}

const BASE64: [(&str, &str); 3] =
    [("filter.crypt.clean", "base64"), ("filter.crypt.smudge", "base64 -d"), ("filter.crypt.required", "true")];

#[test]
fn a_required_filter_is_refused_before_any_model_call_or_else_run() {
    let project =
        with_settings(&[(".gitattributes", "*.secret filter=crypt\n")], &BASE64).replies([write("a.secret", "hush")]);
    let error = &project.run(&["Add it"]).json(2)["error"];
    assert!(text(&error["hint"]).ends_with("set sandbox.git_filters = [\"crypt\"]."), "{error}");
    assert_eq!(project.engine.requests().len(), 0);
    let project = project.env("BRANT_SANDBOX__GIT_FILTERS", "['crypt']");
    let outcome = project.run(&["Add it", "--check", "grep hush a.secret"]).json(0);
    assert_eq!(project.files_at(&outcome["commit"])["a.secret"], "aHVzaA==");
}

#[test]
fn work_that_switches_a_filter_on_does_not_land_unfiltered_in_silence() {
    let switch_on = command("echo 'a filter=crypt' > .gitattributes; echo hush > a");
    assert_eq!(statuses(&with_settings(&[], &BASE64).plan(&switch_on).json(1)), ["change=invalid_config"]);
    let optional = with_settings(&[], &BASE64[..2]).plan(&switch_on).json(0);
    assert_eq!(optional["tasks"][0]["notices"][0]["code"], "filter_skipped");
}

#[test]
fn a_git_that_is_too_old_is_refused_before_any_model_call() {
    let project = program(Project::new(&[]), "git", "test \"$1\" = version && echo git version 2.34.1");
    assert_eq!(project.run(&["Work"]).json(1)["error"]["message"], "git 2.34.1 is too old");
}

#[test]
fn landed_commits_are_signed_or_a_warning_says_why_not() {
    let signer = "cat >/dev/null; echo >> \"$0.log\"; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signature";
    let project = with_settings(&[], &[("commit.gpgsign", "true"), ("gpg.program", "signer")]);
    let commit = call("commit", json!({"message": "First"}));
    let project = program(project, "signer", signer).replies([write("a", "a"), commit, write("b", "b")]);
    let signatures = |outcome: &Value| {
        let commits = project.git(&["rev-list", &format!("main..{}", text(&outcome["branch"]))]);
        commits
            .lines()
            .map(|commit| project.git(&["cat-file", "commit", commit]).contains("\ngpgsig "))
            .collect::<Vec<_>>()
    };
    let lone = project.run(&["Work", "--check", "true"]).json(0);
    assert_eq!(
        (signatures(&lone), project.git(&["rev-parse", text(&lone["branch"])])),
        (vec![true; 2], text(&lone["commit"]).into())
    );
    let plan =
        project.plan("check = 'true'\ntask = [{name = 'a', run = 'touch a'}, {name = 'b', run = 'touch b'}]").json(0);
    assert_eq!((signatures(&plan), project.read("../bin/signer.log").len()), (vec![true; 2], 4));
    project.brant(&["land", text(&plan["tasks"][1]["id"]), "--json"]).json(0);

    project.git(&["config", "gpg.program", "false"]);
    let unsigned = project.run(&["Work", "--base", "main"]).json(0);
    assert_eq!((signatures(&unsigned), &unsigned["notices"][0]["code"]), (vec![false; 2], &json!("unsigned")));
}

#[test]
#[ignore = "needs git-lfs and bubblewrap"]
fn large_files_are_clean_and_can_be_restored() {
    for level in ["namespaces", "landlock"] {
        let look = "touch big.bin; git status --short; echo other > big.bin; git checkout -q big.bin; cat big.bin; echo new > new.bin";
        let project = Project::new(&[]).env("BRANT_SANDBOX__MODE", level).replies([bash(look)]);
        project.git(&["lfs", "install"]);
        project.git(&["lfs", "track", "*.bin"]);
        project.write("big.bin", "content\n");
        project.commit();
        let outcome = project.run(&["Look", "--check", "grep new new.bin && git diff --exit-code"]).json(0);
        assert_eq!(project.engine.results(), ["content"], "{level}");
        assert!(project.files_at(&outcome["commit"])["new.bin"].starts_with("version https://git-lfs"));
    }
}
