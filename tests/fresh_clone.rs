//! A check means what it means in a fresh clone, whatever the user's own build has left lying about.

use serde_json::{Value, json};

use crate::at_both_levels;
use crate::support::*;

at_both_levels!(
    what_setup_made_from_sources_is_made_again,
    a_tree_is_checked_out_as_git_would,
    the_verdict_on_random_changes_is_that_of_a_fresh_clone
);

/// Like make, it builds what is older than its source, and takes an object whose source is gone as it is.
const BUILD: &str = r#"set -e
mkdir -p build
for name in $(cat list); do
    if [ src/$name -nt build/$name ]; then
        test -x src/$name
        cp -L src/$name build/$name
    fi
    test "$(cat build/$name)" = good
done
test "$(ls -d */ | xargs)" = "build/ docs/ src/"
test "$(cat docs/note)" = note
"#;

fn shell(project: &Project, folder: &str, script: &str) -> bool {
    let mut command = project.command("bash");
    Ran::of(command.current_dir(project.repo.join(folder)).args(["-c", script]).spawn().unwrap()).code == 0
}

/// A project whose user has built it.
fn built(level: &str) -> Project {
    let files = [(".gitignore", "/build\n"), ("build.sh", BUILD), ("list", "a\nb\n"), ("docs/note", "note\n")];
    let project = Project::new(&files).env("BRANT_SANDBOX__MODE", level).env("BRANT_BUDGET__REPAIRS", 0);
    ["src/a", "src/b", "src/spare"].iter().for_each(|path| project.write(path, "good\n"));
    assert!(shell(&project, "", "chmod +x src/* && sleep 0.05 && bash build.sh && sleep 0.05"));
    project.commit();
    project
}

fn passes_in_a_clone(project: &Project, commit: &Value, check: &str) -> bool {
    let clone = format!("rm -rf clone && git clone -qn repo clone && cd clone && git checkout -q {}", text(commit));
    assert!(shell(project, "..", &clone));
    shell(project, "../clone", check)
}

fn one_command(command: &str, check: &str) -> String {
    format!("check = {}\ntask = [{{name = 'change', run = {}, allow_empty = true}}]", json!(check), json!(command))
}

/// `CLONE_SEEDS=0..500` runs more.
fn the_verdict_on_random_changes_is_that_of_a_fresh_clone(level: &str) {
    const CHANGES: &[&str] = &[
        "mv src/ONE src/OTHER",
        "mv src/ONE src/new && sed -i s/ONE/new/ list",
        "rm src/ONE",
        "rm src/ONE && sed -i /ONE/d list",
        "chmod -x src/ONE",
        "chmod +x list",
        "echo bad > src/ONE",
        "echo bad > src/ONE; touch -d 2001-01-01 src/ONE",
        "ln -sfn OTHER src/ONE",
        "ln -sfn missing src/ONE",
        "echo 'docs/* text eol=crlf' > .gitattributes",
        "echo 'ONE text eol=crlf' > src/.gitattributes",
        "echo 'other text eol=crlf' > .gitattributes",
        "rm docs/note",
        "mv docs notes && ln -s notes docs",
        "mkdir empty",
        "mkdir extra; touch extra/file",
        "echo true >> build.sh",
        "echo words > README",
    ];
    let range = std::env::var("CLONE_SEEDS").unwrap_or_else(|_| "0..24".into());
    let (from, to) = range.split_once("..").unwrap();
    // One project for all, so that each seed gets worktrees that others have used.
    let project = built(level);
    let mut verdicts = Vec::new();
    for seed in from.parse().unwrap()..to.parse().unwrap() {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut change = String::from("bash build.sh; ");
        for _ in 0..rng.usize(1..=2) {
            let mut names = ["a", "b", "spare"];
            rng.shuffle(&mut names);
            change +=
                &format!("({}); ", rng.choice(CHANGES).unwrap().replace("ONE", names[0]).replace("OTHER", names[1]));
        }
        let outcome: Value =
            serde_json::from_str(&project.plan(one_command(&(change.clone() + "true"), "bash build.sh")).stdout)
                .unwrap();
        let commit =
            Some(&outcome["tasks"][0]["commit"]).filter(|commit| !commit.is_null()).unwrap_or(&outcome["base"]);
        let passes = passes_in_a_clone(&project, commit, "bash build.sh");
        assert_eq!(outcome["status"] == "completed", passes, "seed {seed}: {change}\n{outcome:#}");
        verdicts.push(passes);
    }
    assert!(verdicts.contains(&true) && verdicts.contains(&false));
}

fn a_tree_is_checked_out_as_git_would(level: &str) {
    let project = Project::new(&[("out/keep", ""), ("a", "a\n")]).env("BRANT_SANDBOX__MODE", level);
    for (change, check) in [
        ("rm out/keep", "test -d out"),
        ("chmod 700 out; touch new", "test $(stat -c %a out) != 700"),
        ("echo 'a text eol=crlf' > .gitattributes", "test $(wc -c < a) = 2"),
    ] {
        let outcome: Value = serde_json::from_str(&project.plan(one_command(change, check)).stdout).unwrap();
        assert_eq!(outcome["status"] == "completed", change.starts_with("chmod"), "{change}: {outcome:#}");
    }
}

fn what_setup_made_from_sources_is_made_again(level: &str) {
    let project = Project::new(&[(".gitignore", "generated\n"), ("source", "1\n")]).env("BRANT_SANDBOX__MODE", level);
    let project = project.env("BRANT_PROJECT__SETUP", "cat s* > generated");
    assert_eq!(
        statuses(&project.plan(one_command("echo 2 > source", "grep 1 generated")).json(1)),
        ["change=check_failed"]
    );
    let outcome = project.plan(one_command("echo 2 > source", "cmp source generated")).json(0);
    assert_eq!((&outcome["check"]["build"], codes(&outcome)), (&json!("clean"), vec!["build_added"]));
}

#[test]
fn setup_runs_again_when_a_file_that_it_reads_has_changed() {
    let files = [
        (".gitignore", "vendor/\n"),
        ("bootstrap.sh", "sh ci/install.sh"),
        ("ci/install.sh", "set -e; test -e README.rst; mkdir -p vendor; cat ci/list.txt patches/* > vendor/all"),
        ("ci/list.txt", "six\n"),
        ("patches/a.patch", "patched\n"),
        ("README.rst", ""),
    ];
    let project = Project::new(&files).env("BRANT_PROJECT__SETUP", "sh bootstrap.sh");
    for (change, code) in
        [("echo > ci/list.txt", 1), ("echo > patches/a.patch", 1), ("rm README.rst", 1), ("echo words > README.rst", 0)]
    {
        project.plan(one_command(change, "grep six vendor/all && grep patched vendor/all")).json(code);
    }
}

/// The build doesn't know that its objects depend on `header`, so only a clean one sees an edit to it.
fn with_a_missing_rule() -> Project {
    let build = "mkdir -p build; test -e build/object || cp header build/object; grep -q good build/object";
    let project = Project::new(&[(".gitignore", "/build\n"), ("build.sh", build), ("header", "good\n")]);
    assert!(shell(&project, "", "bash build.sh"));
    project.env("BRANT_SANDBOX__MODE", "namespaces")
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_tip_that_passes_only_on_cached_output_goes_back_to_the_task_that_broke_it() {
    let project = with_a_missing_rule().script(|request| match request.last() {
        told if told.starts_with("spoil") => write("header", "bad\n"),
        told if told.contains("The task `spoil` has landed") => write("header", "good again\n"),
        _ => say("Done."),
    });
    let plan = "check = 'bash build.sh'
        task = [{name = 'first', run = 'touch first'}, {name = 'spoil', prompt = 'spoil', after = ['first']}, {name = 'last', run = 'touch last', after = ['spoil']}]";
    let outcome = project.plan(plan).json(0);
    assert_eq!(statuses(&outcome), ["first", "spoil", "last", "clean-build-1"].map(|name| format!("{name}=completed")));
    assert_eq!([&outcome["tasks"][1]["check"]["build"], &outcome["check"]["build"]], ["warm", "clean"]);
    assert_eq!(outcome["tasks"][3]["session_id"], outcome["tasks"][1]["session_id"]);
    assert_eq!(codes(&outcome), ["stale_build"]);
    assert!(passes_in_a_clone(&project, &outcome["commit"], "bash build.sh"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_that_passes_only_on_cached_output_is_named_and_its_plan_can_be_mended() {
    let project = with_a_missing_rule();
    let failed = project.plan(one_command("echo bad > header", "bash build.sh")).json(1);
    assert!(text(&failed["error"]["message"]).starts_with("`change` passed only on cached build output"), "{failed:#}");
    assert_eq!(
        project.brant(&["land", text(&failed["tasks"][0]["id"]), "--json"]).json(1)["error"]["code"],
        "not_completed"
    );
    project
        .write("../plan.toml", "check = 'bash build.sh'\ntask = [{name = 'mend', run = 'echo good enough > header'}]");
    project.brant(&["resume", text(&failed["id"]), "../plan.toml", "--json"]).json(0);

    let own = "task = [{name = 'change', run = 'echo bad > header', check = 'bash build.sh'}]";
    assert!(text(&project.plan(own).json(1)["error"]["message"]).contains("passed only on cached build output"));
    let trusting = project.env("BRANT_PROJECT__CLEAN_CHECK", false);
    assert_eq!(trusting.plan(one_command("echo bad > header", "bash build.sh")).json(0)["check"]["build"], "warm");
}

#[test]
fn single_files_are_shared_by_name_and_a_name_that_matches_nothing_is_reported() {
    let project = Project::new(&[(".gitignore", ".env\ndata/\n_version.py\n"), ("app/a", "")]);
    [".env", "data/wanted", "data/other", "app/_version.py"].iter().for_each(|path| project.write(path, "x"));
    let listing = |expected: &str| format!("test \"$(ls .env data/* app/_version.py | xargs)\" = '{expected}'");
    project.plan(one_command("touch new", &listing("app/_version.py"))).json(0);
    let project = project.env("BRANT_PROJECT__SHARED", "['.env', 'data/wanted', 'misspelt', 'target']");
    let outcome = project.plan(one_command("touch new", &listing(".env app/_version.py data/wanted"))).json(0);
    assert_eq!(
        outcome["warnings"],
        json!(["project.shared names `misspelt`, and git ignores no such file or folder here"])
    );
    assert_eq!(outcome["tasks"][0]["files_changed"], json!(["new"]));
}

#[test]
fn a_link_that_works_only_here_gets_a_warning() {
    let project = Project::new(&[("src/a", "")]);
    let outcome =
        project.plan(one_command("ln -s $PWD/src/a b; ln -s ../../x src/c; ln -s ../src/a src/fine", "true")).json(0);
    assert_eq!(codes(&outcome["tasks"][0]), ["link_leaves_repository"; 2]);
}

#[test]
#[ignore = "needs root"]
fn a_file_that_the_user_cannot_read_is_named_and_fails_nothing() {
    use std::os::unix::process::CommandExt;
    let project = Project::new(&[(".gitignore", "node_modules/\n")]).env("PATH", "/usr/bin:/bin");
    ["node_modules/roots", "node_modules/closed/a", "node_modules/open", "untracked"]
        .iter()
        .for_each(|path| project.write(path, "x"));
    project.write("../plan.toml", one_command("touch new", "test -e node_modules/open"));
    std::fs::copy(env!("CARGO_BIN_EXE_brant"), project.top.join("brant")).unwrap();
    assert!(shell(
        &project,
        "",
        "chown -R 65534 ..; set -- node_modules/{roots,closed} untracked; chown 0 $@; chmod 700 $@"
    ));
    let mut command = project.command("../brant");
    let outcome =
        Ran::of(command.args(["plan", "../plan.toml", "--json"]).uid(65_534).gid(65_534).spawn().unwrap()).json(0);
    let named = ["untracked", "node_modules/closed and 1 more"]
        .map(|paths| format!("brant may not read {paths}, and went on without"));
    assert_eq!(outcome["warnings"], json!(named));
}
