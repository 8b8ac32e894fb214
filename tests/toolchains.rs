//! Commands find the user's tools, and `doctor` and `init` say what a check lacks when they don't.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::at_both_levels;
use crate::support::*;

at_both_levels!(
    a_link_on_the_path_leads_to_its_program_and_to_nothing_else,
    a_worker_has_the_projects_own_programs,
    doctor_finds_the_fewest_settings_that_mend_the_check
);

fn program(project: &Project, path: &str, script: &str) {
    project.write(path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(project.repo.join(path), PermissionsExt::from_mode(0o755)).unwrap();
}

fn a_link_on_the_path_leads_to_its_program_and_to_nothing_else(level: &str) {
    let project = Project::new(&[]).env("BRANT_SANDBOX__MODE", level);
    let home = project.top.join("home");
    program(&project, "../home/tool/bin/real", "cat $(dirname $(readlink -f $0))/../share/data");
    ["tool/share/data", "tool/notes", "private/key"]
        .iter()
        .for_each(|path| project.write(home.join(path), format!("{path}\n")));
    project.write("../home/links/README", "");
    project.write("../home/.local/bin/README", "");
    symlink("../tool/bin/real", home.join("links/tool")).unwrap();
    symlink(home.join("links/tool"), home.join(".local/bin/tool")).unwrap();
    symlink(home.join("private/key"), home.join(".local/bin/key")).unwrap();
    let look = format!("tool; cat {0}/tool/notes {0}/private/key 2>/dev/null; true", home.display());
    let path = format!("{}/.local/bin:{}", home.display(), std::env::var("PATH").unwrap());
    let project = project.env("PATH", path).replies([bash(&look)]);
    project.run(&["Look"]).json(0);
    assert_eq!(project.engine.results(), ["tool/share/data"]);
}

fn a_worker_has_the_projects_own_programs(level: &str) {
    let project = Project::new(&[(".gitignore", ".venv\nnode_modules\n")]).env("BRANT_SANDBOX__MODE", level);
    program(&project, ".venv/bin/date", "echo venv");
    program(&project, "node_modules/.bin/linter", "echo node");
    let project = project.replies([bash("date; linter")]);
    project.run(&["Look", "--check", "linter && test \"$(date)\" != venv"]).json(0);
    assert_eq!(project.engine.results(), ["venv\nnode"]);
}

fn check_finding(project: &Project) -> Value {
    let report: Value = serde_json::from_str(&project.brant(&["doctor", "--json"]).stdout).unwrap();
    report["findings"].as_array().unwrap().iter().find(|finding| finding["name"] == "check").unwrap().clone()
}

fn doctor_finds_the_fewest_settings_that_mend_the_check(level: &str) {
    let project = Project::new(&[(".gitignore", ".env\nnotes\nfixtures/\n")]).env("BRANT_SANDBOX__MODE", level);
    [".env", "notes", "fixtures/a", "../home/data/table"].iter().for_each(|path| project.write(path, "x"));
    let table = project.top.join("home/data/table").display().to_string();
    project.write("test.sh", format!("set -eu; cat {table}; echo $REGION; ls fixtures/a; test -e .env"));
    let project =
        project.env("REGION", "north").env("BRANT_PROJECT__SHARED", "[]").env("BRANT_PROJECT__CHECK", "bash test.sh");
    let finding = check_finding(&project);
    let settings = [
        ("project.shared", json!([".env", "fixtures"])),
        ("sandbox.env", json!(["REGION"])),
        ("sandbox.read", json!([table])),
    ];
    let expected = settings.clone().map(|(key, value)| json!({"key": key, "value": value, "needs_consent": true}));
    assert_eq!((&finding["status"], &finding["settings"]), (&json!("failed"), &json!(expected)), "{finding:#}");

    let variable = |key: &str| format!("BRANT_{}", key.replace('.', "__").to_uppercase());
    let project = settings.iter().fold(project, |project, (key, value)| project.env(&variable(key), value));
    assert_eq!(check_finding(&project)["status"], "ok");

    let server = Server::start(|_, stream| respond(stream, 200, "", ""));
    let connect = format!(
        "exec 3<>/dev/tcp/{}; printf 'GET / HTTP/1.1\\r\\n\\r\\n' >&3",
        server.url["http://".len()..].replace(':', "/")
    );
    let project = project.env("BRANT_PROJECT__CHECK", format!("set -e; {connect}"));
    assert_eq!(
        check_finding(&project)["settings"],
        json!([{"key": "sandbox.network", "value": true, "needs_consent": true}])
    );
    assert_eq!(project.brant(&["list", "--json"]).json(0)["tasks"], json!([]));
}

#[test]
fn init_writes_what_the_check_needs_and_the_first_run_can_be_merged() {
    let project = Project::new(&[(".gitignore", "parser_table.py\n.env\n"), ("check.sh", "cat parser_table.py")]);
    let project = project.env("BRANT_ENGINE__SEARCH_PORTS", "[]").env("BRANT_PROJECT__CHECK", "sh check.sh");
    ["parser_table.py", ".env"].iter().for_each(|path| project.write(path, "x"));
    assert!(project.brant(&["init"]).stdout.contains("it needs parser_table.py, which git ignores"));
    assert!(project.read(".brant.toml").ends_with("\"build\", \"parser_table.py\"]\n"));
    let project = project.replies([write("new", "new")]);
    let outcome = project.run(&["Add it"]).json(0);
    assert_eq!(outcome["warnings"], json!([]));
    project.git(&["merge", "--ff-only", text(&outcome["branch"])]);
    assert_eq!(project.git(&["status", "--short"]), "?? .brant.toml");
}

/// An environment outside the checkout, or inside it, with a copy of the project or a pointer to it.
#[test]
#[ignore = "needs bubblewrap, and Debian's python3 with venv and wheel"]
fn an_installed_project_never_stands_in_for_its_sources() {
    for (environment, option) in [(".venv", ""), ("../home/env", ""), ("../home/env", "-e")] {
        let files = [
            (".gitignore", ".venv\nbuild\n*.egg-info\n__pycache__\n"),
            ("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\n"),
            ("src/app/__init__.py", "answer = 42\n"),
        ];
        let mut project = Project::new(&files);
        let install = format!(
            "/usr/bin/python3 -m venv --system-site-packages {environment} && {environment}/bin/pip install -q --no-index --no-build-isolation {option} ."
        );
        assert_eq!(Ran::of(project.command("bash").args(["-c", &install]).spawn().unwrap()).code, 0);
        let active = project.repo.join(environment).canonicalize().unwrap();
        project =
            project.env("PATH", format!("{}/bin:/usr/bin:/bin", active.display())).env("VIRTUAL_ENV", active.display());
        for level in ["namespaces", "landlock", "none"] {
            project = project.env("BRANT_SANDBOX__MODE", level);
            for (change, code) in [("touch new", 0), ("sed -i s/42/41/ src/app/*.py", 1), ("mv src/app src/other", 1)] {
                let plan = format!(
                    "check = \"python -c 'import app; assert app.answer == 42'\"\ntask = [{{name = 'a', run = '{change}'}}]"
                );
                let ran = project.plan(plan);
                assert_eq!(
                    (ran.code, ran.stdout.contains("base_check_failed")),
                    (code, false),
                    "{environment} {option} {level} {change}: {ran:?}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs bubblewrap, cmake and npm"]
fn output_that_a_check_needs_is_built_from_the_work() {
    let cmake = [
        (".gitignore", "/build\n"),
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.20)\nproject(a C)\noption(TESTS \"\" OFF)\nif(TESTS)\nenable_testing()\nadd_executable(a source.c)\nadd_test(a a)\nendif()\n",
        ),
        ("source.c", "int main(void) { return 42 != 6 * 7; }\n"),
    ];
    let npm = [
        (".gitignore", "node_modules\ndist\n"),
        (
            "package.json",
            r#"{"workspaces": ["lib"], "scripts": {"build": "mkdir -p lib/dist; cp source.js lib/dist/index.js"}}"#,
        ),
        ("lib/package.json", r#"{"name": "lib", "version": "1.0.0", "main": "dist/index.js"}"#),
        ("source.js", "module.exports = 42;\n"),
    ];
    for (files, build, check) in [
        (&cmake[..], "cmake -B build -DTESTS=ON && cmake --build build", "ctest --test-dir build"),
        (
            &npm[..],
            "npm install --offline --no-audit && npm run build",
            "node -e 'process.exit(+(require(`lib`) != 6 * 7))'",
        ),
    ] {
        let mut project = Project::new(files);
        assert_eq!(Ran::of(project.command("bash").args(["-c", build]).spawn().unwrap()).code, 0);
        project.commit();
        for level in ["namespaces", "landlock"] {
            project = project.env("BRANT_SANDBOX__MODE", level);
            let plan = |change: &str| format!("check = {}\ntask = [{{name = 'a', run = '{change}'}}]", json!(check));
            assert_eq!(project.plan(plan("touch new")).json(0)["check"]["build"], "clean");
            assert_eq!(
                statuses(&project.plan(plan("sed -i s/42/41/ source.*")).json(1)),
                ["a=check_failed"],
                "{level}: {check}"
            );
        }
    }
}
