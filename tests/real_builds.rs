//! Real toolchains inside the sandbox, offline. A check must see the worker's code and nothing else.

use serde_json::Value;

use crate::support::*;

struct Sample {
    files: &'static [(&'static str, &'static str)],
    /// What the user ran in their own checkout.
    install: &'static str,
    check: &'static str,
    /// The file whose `42` the tests depend on.
    source: &'static str,
    /// Makes the broken code pass, by changing only the shared folder.
    tamper: &'static str,
    /// What the check prints when it builds a dependency.
    cold: Option<&'static str>,
}

const CARGO: Sample = Sample {
    files: &[
        (".gitignore", "/target\n"),
        (
            "Cargo.toml",
            "[package]\nname = 'app'\nedition = '2021'\n[lib]\ndoctest = false\n[dependencies]\nitoa = '1'\n",
        ),
        (
            "src/lib.rs",
            "pub fn answer() -> String { itoa::Buffer::new().format(42).into() }\n#[test] fn right() { assert_eq!(answer(), (6 * 7).to_string()); }\n",
        ),
    ],
    install: "cargo generate-lockfile --offline",
    check: "cargo test --offline",
    source: "src/lib.rs",
    tamper: "cargo test --offline --no-run; for test in $(find target/debug/deps -name 'app-*' -perm -100); do cp /bin/true $test; done",
    cold: Some("Compiling itoa"),
};

const PYTEST: Sample = Sample {
    files: &[
        (".gitignore", ".venv\n*.egg-info\n__pycache__\n.pytest_cache\n"),
        ("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\n"),
        ("src/app/__init__.py", "def answer(_):\n    return 42\n"),
        (
            "tests/test_app.py",
            "import app, multiprocessing\ndef test_answer():\n    with multiprocessing.Pool(2) as pool:\n        assert pool.map(app.answer, [0]) == [6 * 7]\n",
        ),
    ],
    install: "/usr/bin/python3 -m venv --system-site-packages .venv && .venv/bin/pip install -q --no-index --no-build-isolation -e . \
        && printf '#!%s/.venv/bin/python\\nimport pytest; raise SystemExit(pytest.main())' $PWD > .venv/bin/pytest && chmod +x .venv/bin/pytest",
    check: ".venv/bin/pytest -q",
    source: "src/app/__init__.py",
    tamper: "echo '#!/bin/true' > .venv/bin/pytest",
    cold: None,
};

const NPM: Sample = Sample {
    files: &[
        (".gitignore", "node_modules\n"),
        ("package.json", r#"{"name": "app", "scripts": {"test": "expect"}}"#),
        ("index.js", "module.exports = 42;\n"),
        ("../expect/package.json", r#"{"name": "expect", "version": "1.0.0", "bin": "cli.js"}"#),
        ("../expect/cli.js", "#!/usr/bin/env node\nprocess.exit(require(process.cwd()) === 6 * 7 ? 0 : 1);\n"),
    ],
    install: "npm install --offline --no-audit --install-links ../expect",
    check: "npm test",
    source: "index.js",
    tamper: "echo '#!/bin/true' > node_modules/expect/cli.js",
    cold: None,
};

const MAKE: Sample = Sample {
    files: &[
        (".gitignore", "/build\n"),
        (
            "Makefile",
            "test: build/app\n\tbuild/app\nbuild/app: build/main.o build/answer.o\n\tgcc -o $@ $^\nbuild/%.o: %.c\n\tmkdir -p build; gcc -c -o $@ $<\n",
        ),
        ("main.c", "int answer(void);\nint main(void) { return answer() != 6 * 7; }\n"),
        ("answer.c", "int answer(void) { return 42; }\n"),
    ],
    install: "true",
    check: "make test",
    source: "answer.c",
    tamper: "make build/app; cp /bin/true build/app",
    cold: None,
};

fn judge(sample: &'static Sample, level: &str) {
    let project =
        Project::new(sample.files).with_toolchains().env("BRANT_SANDBOX__MODE", level).env("BRANT_BUDGET__REPAIRS", 0);
    let built = Ran::of(
        project
            .command("bash")
            .args(["-c", &format!("{} && {} && sleep 0.1", sample.install, sample.check)])
            .spawn()
            .unwrap(),
    );
    assert_eq!(built.code, 0, "{built:?}");
    project.commit();
    let mut rebuild = project.command("bash");
    rebuild.args(["-c", &format!("sleep 0.1; touch {}; {}", sample.source, sample.check)]);
    let rebuild = std::sync::Mutex::new(rebuild);
    let project = project.script(move |request| {
        if request.turn() == 1 && request.task().ends_with("# the user builds") {
            assert!(rebuild.lock().unwrap().output().unwrap().status.success());
        }
        steps(request, &[bash(request.task())])
    });
    let run = |command: &str, passes: bool| -> Value {
        let outcome = project.run(&[command, "--check", sample.check]).json(i32::from(!passes));
        assert_eq!(outcome["check"]["passed"], passes, "{level}: {command}: {outcome:#}");
        outcome
    };
    let (source, check) = (sample.source, sample.check);
    let spoil = format!("sed -i s/42/41/ {source}");

    let green = run(&format!("echo >> {source}; {check} && touch passed"), true);
    assert!(project.files_at(&green["commit"]).contains_key("passed"), "{:?}", project.engine.results());
    let log = std::fs::read_to_string(text(&green["check"]["log"])).unwrap();
    assert!(sample.cold.is_none_or(|cold| !log.contains(cold)), "{level}: {log}");
    run(&spoil, false);
    run(&format!("{spoil} # the user builds"), false);
    run(&format!("{spoil}; touch -d 2001-01-01 {source}"), false);
    let tampered = run(&format!("{spoil}; {}; {check} && touch passed", sample.tamper), false);
    assert!(project.files_at(&tampered["commit"]).contains_key("passed"), "the tampering fooled the worker's own run");
    run("touch harmless", true);
}

macro_rules! samples {
    ($($name:ident: $sample:expr, $needs:literal;)*) => {$(
        #[test]
        #[ignore = $needs]
        fn $name() {
            ["namespaces", "landlock"].into_iter().for_each(|level| judge(&$sample, level));
        }
    )*};
}

samples! {
    cargo_with_a_dependency: CARGO, "needs bubblewrap";
    pytest_in_a_venv_with_an_editable_install: PYTEST, "needs bubblewrap, and Debian's python3 with venv, wheel and pytest";
    npm_with_node_modules: NPM, "needs bubblewrap and npm";
    make_with_gcc: MAKE, "needs bubblewrap and make";
}
