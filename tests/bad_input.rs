//! Wrong input is refused before any work, with its cause and its fix.

use serde_json::json;

use crate::support::*;

/// `message | hint` of a refusal, once it is seen to have started nothing.
#[track_caller]
fn refusal(project: &Project, ran: &Ran) -> String {
    let error = &ran.json(2)["error"];
    assert!(project.engine.requests().is_empty() && ran.stderr.contains(text(&error["hint"])));
    format!("{} | {}", text(&error["message"]), text(&error["hint"])).replace(&project.top.display().to_string(), "")
}

#[test]
fn bad_plans_name_the_line_and_the_fix() {
    let project = Project::new(&[("src/a.rs", "")]);
    let task = |name: &str, rest: &str| format!("[[task]]\nname = '{name}'\nprompt = 'p'\n{rest}\n");
    let cases = [
        (
            task("a", "after = ['b']") + &task("b", "after = ['a']"),
            "../plan.toml:1: these tasks wait for each other: a -> b -> a | Remove one of these `after` entries.",
        ),
        (task("a", "aftr = ['b']"), "../plan.toml:4: unknown key `aftr` | Did you mean `after`?"),
        (task("a", "") + &task("a", ""), "../plan.toml:5: two tasks are named `a` | Give each task its own name."),
        (
            task("parser", "") + &task("b", "after = ['parsr']"),
            "../plan.toml:5: task `b` comes after `parsr`, and no task has that name | Did you mean `parser`?",
        ),
        (
            task("a", "for_each = 'crates/*'"),
            "../plan.toml:1: the `for_each` of task `a`, `crates/*`, matches nothing | Globs start at",
        ),
        (task("a", "run = 'true'"), "../plan.toml:1: task `a` needs exactly one of `prompt`, `rewrite` and `run` | "),
        (task("a", "scope = ['../x']"), "../plan.toml:1: task `a`: the glob `../x` is not inside the repository | "),
        (task("a", "scope = 'src'"), "../plan.toml:4: invalid type: string \"src\", expected a sequence | "),
        (
            "task = [{name = 'a', rewrite = {pattern = 'f($A)', to = 'g($B)', lang = 'rust'}}]".into(),
            "../plan.toml:1: task `a`: the rewrite uses $B, which",
        ),
        (format!("branch = 'main'\n{}", task("a", "")), "the branch `main` exists already"),
        (format!("branch = 'a..b'\n{}", task("a", "")), "`a..b` can't be a branch's name | "),
        (format!("check = ' '\n{}", task("a", "")), "the plan's `check`: the command is empty"),
        (
            task("s", "staged = true")
                + &task("a", "after = ['s']")
                + &task("b", "after = ['a']")
                + &task("c", "after = ['s', 'b']"),
            "../plan.toml:",
        ),
        ("check = 'true'".into(), "the plan has no tasks | "),
        ("\n[[task]\n".into(), "../plan.toml:2: "),
    ];
    for (plan, expected) in cases {
        let said = refusal(&project, &project.plan(&plan));
        assert!(said.starts_with(expected), "{plan}\n{said}");
    }
    assert_eq!(project.brant(&["list", "--json"]).json(0), json!({"tasks": [], "plans": []}));
}

#[test]
fn an_unreachable_engine_and_an_unknown_model_are_refused() {
    let project = Project::new(&[]).env("BRANT_ENGINE__MODEL", "nope");
    let url = project.engine.url.clone();
    assert_eq!(
        refusal(&project, &project.run(&["Hello"])),
        format!("{url} doesn't serve `nope` | Set engine.model to one of: scripted.")
    );

    // Bound and not listening, so that the port stays this test's own.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    let project = project.env("BRANT_ENGINE__URL", &url);
    let said = refusal(&project, &project.run(&["Hello"]));
    assert!(
        said.starts_with(&format!("the engine at {url}/v1 doesn't answer: Connection refused"))
            && said.contains("set engine.url"),
        "{said}"
    );
}

#[test]
fn bad_settings_name_their_source() {
    let cases = [
        (
            "../home/.config/brant/config.toml",
            "[engine]\n\nurll = 'x'",
            "/home/.config/brant/config.toml:3: unknown key `urll` | Did you mean `url`?",
        ),
        (
            "../home/.config/brant/config.toml",
            "[budget]\nturns = 2.6",
            "/home/.config/brant/config.toml:2: budget.turns: invalid type",
        ),
        (
            "../home/.config/brant/config.toml",
            "[engine]\nmax_concurrent = 0",
            "/home/.config/brant/config.toml:2: engine.max_concurrent can't be 0",
        ),
        (
            ".brant.toml",
            "[project]\n[sandbox]\nmode = 'none'",
            "/repo/.brant.toml:2: a repository's file may not set [sandbox]",
        ),
        (".brant.toml", "engine.url = 'http://x'", "/repo/.brant.toml:1: a repository's file may not set [engine]"),
        (".brant.toml", "check = 'true'", "/repo/.brant.toml:1: `check` stands outside any section"),
    ];
    for (path, content, expected) in cases {
        let project = Project::new(&[]);
        project.write(path, content);
        let said = refusal(&project, &project.run(&["Hello"]));
        assert!(said.starts_with(expected), "{said}");
    }
    let project = Project::new(&[]).env("BRANT_SANDBOX__MODE", "jail");
    assert!(
        refusal(&project, &project.run(&["Hello"]))
            .starts_with("BRANT_SANDBOX__MODE: sandbox.mode: unknown variant `jail`")
    );
}

#[test]
fn later_layers_of_configuration_win() {
    let project =
        Project::new(&[(".brant.toml", "[project]\ncheck = 'repository'\nsetup = 'repository'"), ("sub/a", "")]);
    project.write(
        "../home/.config/brant/config.toml",
        "[project]\ncheck = 'user'\nprotect = ['user']\n[engine]\nextra = { topK = 20 }",
    );
    let project = project
        .env("BRANT_PROJECT__SETUP", "true")
        .env("BRANT_SANDBOX__ENV", "['A']")
        .env("BRANT_BUDGET__TRUNS", 1)
        .env("BRANT_STRAY", 1);
    let ran = project.brant(&["-C", "sub", "config", "--json"]);
    let config = ran.json(0);
    let picked =
        ["/budget/turns", "/project/protect", "/engine/extra", "/project/check", "/project/setup", "/sandbox/env"]
            .map(|key| config.pointer(key));
    assert_eq!(json!(picked), json!([100, ["user"], {"topK": 20}, "repository", "true", ["A"]]));
    assert_eq!(ran.stderr, "warning: BRANT_BUDGET__TRUNS is no setting, and was ignored. Did you mean `turns`?\n");
}

#[test]
fn files_saved_on_windows_read_like_clean_ones() {
    let plan = "[[task]]\nname = 'é'\nrun = '''\necho a > a\necho é >> a\n'''\n".replace('\n', "\r\n");
    let utf16: Vec<u8> = format!("\u{FEFF}{plan}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let project = Project::new(&[(".brant.toml", "\u{FEFF}[project]\r\ncheck = 'true'\r\n")]);
    for bytes in [format!("\u{FEFF}{plan}").into_bytes(), utf16] {
        let outcome = project.plan(bytes).json(0);
        assert_eq!((&*project.files_at(&outcome["branch"])["a"], text(&outcome["check"]["command"])), ("a\né", "true"));
    }
}

#[test]
fn wrong_usage_exits_2_with_one_json_document() {
    let project = Project::new(&[]);
    let cases: [&[&str]; 7] = [
        &["run"],
        &["run", " "],
        &["run", "x", "--base", "nope"],
        &["run", "x", "--session", "a b"],
        &["show", "t-nope"],
        &["plan", "missing.toml"],
        &["-C", "nowhere", "list"],
    ];
    for arguments in cases {
        refusal(&project, &project.brant(&[arguments, &["--json"]].concat()));
    }
}
