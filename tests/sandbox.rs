//! What commands can rely on in the sandbox, and the limits that they are held to.

use serde_json::json;

use crate::support::*;

/// Runs `test` under Landlock, and as an ignored test under namespaces.
#[macro_export]
macro_rules! at_both_levels {
    ($($test:ident),*) => {
        mod landlock {
            $(#[test] fn $test() { super::$test("landlock") })*
        }
        mod namespaces {
            $(#[test] #[ignore = "needs bubblewrap"] fn $test() { super::$test("namespaces") })*
        }
    };
}

at_both_levels!(
    a_background_server_lives_between_commands,
    a_timeout_kills_the_whole_tree,
    limits_stop_a_command_and_not_the_task,
    no_process_outlives_a_killed_brant,
    git_works_on_metadata_of_its_own,
    stashed_work_is_not_lost,
    a_large_shared_folder_is_private_and_can_be_removed,
    only_setup_gets_credentials_and_only_when_granted,
    a_reused_worktree_keeps_nothing,
    shared_folders_are_private_copies,
    setup_runs_once_for_each_manifest,
    the_user_can_open_more_by_name
);

fn project(level: &str, files: &[(&str, &str)]) -> Project {
    Project::new(files).env("BRANT_SANDBOX__MODE", level)
}

fn a_background_server_lives_between_commands(level: &str) {
    let server = "mkfifo $TMPDIR/in $TMPDIR/out; while read -r line < $TMPDIR/in; do echo noise; echo got $line > $TMPDIR/out; done &";
    let ask = |word| bash(&format!("echo {word} > $TMPDIR/in; cat $TMPDIR/out"));
    let project = project(level, &[]).replies([
        bash(server),
        ask("a"),
        ask("b"),
        bash("trap 'kill 0' EXIT"),
        bash("read -r line; echo $?"),
    ]);
    project.run(&["Serve"]).json(0);
    let results = project.engine.results();
    assert_eq!([&results[1], &results[2], &results[4]], ["got a", "got b", "1"]);
}

fn a_timeout_kills_the_whole_tree(level: &str) {
    let word = format!("linger{}", fastrand::u64(..));
    let command = format!("setsid tail -F {word} 2>/dev/null & sleep 1000");
    let project = project(level, &[]).script(move |request| match request.turn() {
        0 => call("bash", json!({"command": command, "timeout_ms": 300})),
        1 => bash(&format!("echo {} left", processes_with(&word).len())),
        _ => say("Done."),
    });
    project.run(&["Hang"]).json(0);
    assert_eq!(
        project.engine.results(),
        ["[timed out after 0.3 s]\n[Background processes were stopped too.]", "0 left"]
    );
}

fn limits_stop_a_command_and_not_the_task(level: &str) {
    let commands = [
        "for n in $(seq 60); do sleep 100 & done; wait",
        "x=$(head -c 90000000 /dev/zero | tr '\\0' x); sleep 100; echo $?",
        "seq 2000000",
        "kill -9 $PPID",
        "echo fine",
    ];
    let project = project(level, &[])
        .replies(commands.map(bash))
        .env("BRANT_SANDBOX__MAX_PROCESSES", 20)
        .env("BRANT_SANDBOX__MAX_MEMORY_MIB", 50);
    project.run(&["Overdo it"]).json(0);
    let results = project.engine.results();
    assert!(results[0].contains("more than 20 processes") && results[1].contains("more than 50 MiB"), "{results:?}");
    assert!(
        results[2].len() < 25_000
            && results[2].starts_with("1\n2\n")
            && results[2].contains("\n2000000\n[The full output is in")
    );
    let log = results[2].rsplit("is in ").next().unwrap().trim_end_matches(']');
    assert!(std::fs::metadata(log).unwrap().len() < 6 << 20);
    assert_eq!(results[4], "fine");
}

fn no_process_outlives_a_killed_brant(level: &str) {
    let word = format!("linger{}", fastrand::u64(..));
    let project =
        project(level, &[]).replies([bash(&format!("touch made; (setsid tail -F {word} &); tail -F {word}"))]);
    let mut child = project.spawn(&["run", "Linger"]);
    eventually("both run", || processes_with(&format!("-F\0{word}")).len() == 2);
    child.kill().unwrap();
    child.wait().unwrap();
    eventually("all are gone", || processes_with(&word).is_empty());
    let task = &project.brant(&["list", "--json"]).json(0)["tasks"][0];
    assert_eq!(task["status"], "interrupted");
    assert!(project.brant(&["diff", text(&task["id"])]).stdout.starts_with("diff --git a/made b/made"));
}

fn git_works_on_metadata_of_its_own(level: &str) {
    let look = "echo new > a; git status --short; git diff | tail -n 1; git remote get-url origin; git describe; git rev-parse -q --verify origin/main >/dev/null && git branch --format='%(refname)' | tail -n 1";
    let change = "git stash -q; cat a; git stash pop -q; git add a; git restore --staged a; git checkout -q a; git mv b c; git rm -q d; git commit -qm Mine; git tag mine; git status --short";
    let files = [("a", "old\n"), ("b", "b\n"), ("d", "d\n")];
    let project = project(level, &files).replies([bash(look), bash("pwd"), bash(change)]);
    project.git(&["remote", "add", "origin", "https://user:password@localhost/x"]);
    project.git(&["tag", "--annotate", "v1", "--message=One"]);
    project.git(&["update-ref", "refs/remotes/origin/main", "HEAD"]);
    let outcome = project.run(&["Look", "--check", "test $(git tag) = v1"]).json(0);
    let results = project.engine.results();
    assert_eq!([&results[0], &results[2]], [" M a\n+new\nhttps://localhost/x\nv1\nrefs/heads/main", "old"]);
    assert_eq!(project.files_at(&outcome["branch"]), crate::support::files(&[("a", "old"), ("c", "b")]));
    assert_eq!(
        [project.git(&["tag"]), project.git(&["stash", "list"]), project.git(&["status", "-s"])],
        ["v1", "", ""]
    );
    assert_eq!(results[1] == project.repo.display().to_string(), level == "namespaces");
    assert!(project.engine.requests()[0].last().contains(&format!("The repository is at {}.", results[1])));
}

fn stashed_work_is_not_lost(level: &str) {
    let stash = [write("a", "work\n"), bash("git stash -q; echo more > b")];
    let project = project(level, &[("a", "old\n")]).script(move |request| match request.last() {
        told if told.starts_with("You left changes in `git stash`") && request.task() == "heed" => {
            bash("git stash pop")
        }
        _ => steps(request, &stash),
    });
    let expected = files(&[("a", "work"), ("b", "more")]);
    assert_eq!(project.files_at(&project.run(&["heed"]).json(0)["branch"]), expected);
    assert_eq!(project.files_at(&project.run(&["ignore"]).json(1)["commit"]), expected);
}

fn a_large_shared_folder_is_private_and_can_be_removed(level: &str) {
    let spoil = "(echo x > node_modules/p1/f; chmod u+w node_modules/p2/f; echo x > node_modules/p2/f) 2>/dev/null; \
        cat node_modules/p0/f; rm -r node_modules && mv src lib && mkdir node_modules && ls -A node_modules | wc -l";
    let project = project(level, &[(".gitignore", "node_modules/\n"), ("src/a", "")]).replies([bash(spoil)]);
    (0..300).for_each(|package| project.write(format!("node_modules/p{package}/f"), "users\n"));
    let check = "test $(cat node_modules/*/f | grep -c users) = 300";
    for _ in 0..2 {
        assert_eq!(project.run(&["Spoil", "--check", check]).json(0)["files_changed"], json!(["lib/a", "src/a"]));
        assert_eq!(project.engine.results(), ["users\n0"]);
    }
    let writes = "echo x > node_modules/p1/f";
    assert_eq!(project.run(&["Spoil", "--check", writes]).code, i32::from(level == "landlock"));
    project.env("BRANT_PROJECT__COPY_SHARED", true).run(&["Spoil", "--check", writes]).json(0);
}

fn only_setup_gets_credentials_and_only_when_granted(level: &str) {
    let look = "echo $(cat ~/.npmrc ~/.netrc 2>/dev/null) $NPM_TOKEN $PIP_INDEX_URL";
    let project = project(level, &[]).replies([bash(look)]).env("NPM_TOKEN", "variable");
    let project = project.env("PIP_INDEX_URL", "https://me:secret@localhost/");
    project.write("../home/.npmrc", "registry=r\n_authToken=file\n");
    project.write("../home/.netrc", "netrc\n");
    let harmless = "registry=r https://localhost/";
    let project = project.env("BRANT_PROJECT__SETUP", format!("test \"$({look})\" = '{harmless}'"));
    project.run(&["Look"]).json(0);

    let all = "registry=r _authToken=file netrc variable https://localhost/";
    // Its output makes it run again in the check's own worktree.
    let project = project.env("BRANT_PROJECT__SETUP", format!("test \"$({look})\" = '{all}' && touch made"));
    let project = project.env("BRANT_SANDBOX__SETUP_READ", "['~/.npmrc', '~/.netrc']");
    let project =
        project.env("BRANT_SANDBOX__SETUP_ENV", "['NPM_TOKEN']").replies([bash(&format!("{look}; touch new"))]);
    project.run(&["Look", "--check", &format!("test \"$({look})\" = '{harmless}'")]).json(0);
    assert_eq!(project.engine.results(), [harmless]);
}

fn a_reused_worktree_keeps_nothing(level: &str) {
    let spoil = "touch ignored $HOME/x $TMPDIR/x; mkdir -p locked/in; chmod 0 locked; mv d e; cp -p a $TMPDIR/a; echo b > a; touch -r $TMPDIR/a a; \
        mkdir p; mkfifo p/.gitignore; git init -q nested; touch nested/kept";
    let look = "find . $HOME/x $TMPDIR/x -not -name .git 2>/dev/null | sort | xargs; cat a";
    let project = project(level, &[(".gitignore", "ignored\n"), ("a", "a\n"), ("d/f", "")])
        .script(move |request| steps(request, &[bash(request.task())]));
    assert!(project.files_at(&project.run(&[spoil]).json(0)["commit"]).contains_key("nested/kept"));
    project.run(&[look]).json(0);
    assert_eq!(project.engine.results(), [". ./.gitignore ./a ./d ./d/f\na"]);
    let pools: Vec<_> = std::fs::read_dir(project.top.join("state/repos")).unwrap().collect();
    assert_eq!(pools[0].as_ref().unwrap().path().join("worktrees").read_dir().unwrap().count(), 1);
}

fn shared_folders_are_private_copies(level: &str) {
    let read = call("read_file", json!({"path": "web/node_modules/dep"}));
    let project = project(level, &[(".gitignore", "node_modules/\n.env\nother/\n"), ("web/a", "")]);
    let project = project.replies([read.clone(), bash("echo tampered > web/node_modules/dep; ls -A | xargs"), read]);
    ["web/node_modules/dep", ".env", "other/x"].iter().for_each(|path| project.write(path, "users"));
    for _ in 0..2 {
        project.run(&["Tamper", "--check", "grep -q users web/node_modules/dep"]).json(0);
        assert_eq!(project.engine.results(), ["1|users", ".git .gitignore web", "1|tampered"]);
    }
    assert_eq!(project.read("web/node_modules/dep"), "users");
}

fn setup_runs_once_for_each_manifest(level: &str) {
    let fetches = Gate::default();
    let counted = fetches.clone();
    let registry = Server::start(move |_, stream| {
        counted.arrive();
        respond(stream, 200, "", "");
    });
    let fetch = format!(
        "exec 3<>/dev/tcp/{}; printf 'GET / HTTP/1.1\\r\\n\\r\\n' >&3; cat <&3",
        registry.url["http://".len()..].replace(':', "/")
    );
    let setup = format!(
        "set -e; grep -v broken requirements.txt; {fetch}; mkdir -p deps; cp requirements.txt deps/; cp requirements.txt uv.lock"
    );
    let project = project(level, &[(".gitignore", "deps/\n"), ("requirements.txt", "one\n"), ("uv.lock", "one\n")])
        .env("BRANT_PROJECT__SETUP", setup)
        .env("BRANT_PROJECT__SHARED", "['deps']");
    let project = project.script(move |request| match request.task() {
        "add" => steps(request, &[write("requirements.txt", "two\n"), bash("cat deps/*")]),
        _ => steps(request, &[bash(&format!("cat deps/*; ({fetch}) 2>/dev/null || echo offline"))]),
    });
    for _ in 0..2 {
        project.run(&["look", "--check", "grep one deps/*"]).json(0);
        assert_eq!((project.engine.results(), fetches.arrivals()), (vec!["one\noffline".to_owned()], 1));
    }
    let outcome = project.run(&["add", "--check", "grep two deps/*"]).json(0);
    assert!(project.engine.results()[1].ends_with("]\ntwo"));
    assert_eq!(&project.files_at(&outcome["branch"])["uv.lock"], "two");

    project.write("requirements.txt", "broken\n");
    let requests = project.engine.requests().len();
    assert_eq!(project.run(&["look"]).json(1)["error"]["code"], "setup_failed");
    assert_eq!(project.engine.requests().len(), requests);
}

fn the_user_can_open_more_by_name(level: &str) {
    let project =
        project(level, &[]).env("BRANT_SANDBOX__READ", "['~/docs']").env("BRANT_SANDBOX__WRITE", "['~/cache']");
    let project = project.env("BRANT_SANDBOX__ENV", "['SHOWN']").env("SHOWN", "shown").env("HIDDEN", "hidden");
    let project = project.replies([bash(
        "cat ~/docs/a ~/.cargo/c*; echo $SHOWN $HIDDEN; (echo x > ~/docs/a) 2>/dev/null; echo new > ~/cache/b",
    )]);
    let home = [
        ("docs/a", "read\n"),
        ("cache/b", ""),
        (".cargo/config.toml", "[registry]\ntoken = 'hidden'\n"),
        (".cargo/credentials.toml", "hidden"),
    ];
    home.iter().for_each(|(path, content)| project.write(format!("../home/{path}"), content));
    project.run(&["Look"]).json(0);
    assert_eq!(project.engine.results(), ["read\n[registry]\nshown"]);
    assert_eq!([project.read("../home/docs/a"), project.read("../home/cache/b")], ["read\n", "new\n"]);
}

#[test]
fn commands_wait_their_turn_and_the_wait_is_not_timed() {
    let project = Project::new(&[]).env("BRANT_SANDBOX__MAX_COMMANDS", 1).env("BRANT_SANDBOX__WRITE", "['~/turns']");
    project.write("../home/turns/log", "");
    let project = project.replies([call(
        "bash",
        json!({"command": "echo in >> ~/turns/log; sleep 1; echo out >> ~/turns/log", "timeout_ms": 4500}),
    )]);
    project
        .plan(
            (0..6)
                .map(|task| format!("[[task]]\nname = 't{task}'\nprompt = 'p'\nallow_empty = true\n"))
                .collect::<String>(),
        )
        .json(0);
    assert_eq!(project.read("../home/turns/log"), "in\nout\n".repeat(6));
}

#[test]
fn no_task_starts_below_the_floor_of_free_disk() {
    let project = Project::new(&[]).env("BRANT_SANDBOX__MIN_FREE_DISK_MIB", 1_u64 << 40);
    assert_eq!(project.run(&["Build"]).json(1)["error"]["code"], "disk_full");
}

#[test]
fn without_a_mechanism_brant_refuses_unless_told_to_confine_nothing() {
    let project = Project::new(&[]).replies([]).env("BRANT_LANDLOCK_ABI", 0);
    project.write("../bin/bwrap", "#!/bin/sh\necho 'no user namespaces' >&2; exit 1");
    std::fs::set_permissions(project.top.join("bin/bwrap"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    let path = format!("{}:{}", project.top.join("bin").display(), std::env::var("PATH").unwrap());
    let project = project.env("PATH", path);
    assert_eq!(
        project.run(&["Hello"]).json(2)["error"]["message"],
        "commands can't be confined: bubblewrap doesn't work here (no user namespaces), and this kernel has no Landlock"
    );
    let project = project.env("BRANT_LANDLOCK_ABI", 99);
    assert_eq!(project.run(&["Hello"]).json(0)["sandbox"], "landlock");
    assert_eq!(project.env("BRANT_SANDBOX__MODE", "none").run(&["Hello"]).json(0)["sandbox"], "none");
}
