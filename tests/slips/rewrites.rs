//! What a structural rewrite might do beyond what its pattern says.

use brant::{EditOptions, Files, Rewrite};
use serde_json::json;

use crate::support::*;

/// The file afterwards, and the warnings.
fn rewritten(name: &str, before: &str, rewrite: &Rewrite) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), before).unwrap();
    let report = Files::open(folder.path()).unwrap().ast_replace(rewrite, &[name], EditOptions::default()).unwrap();
    (std::fs::read_to_string(folder.path().join(name)).unwrap(), report.warnings.join("\n"))
}

fn pattern(pattern: &str, to: &str) -> Rewrite {
    Rewrite::Pattern { pattern: pattern.into(), to: to.into(), lang: None }
}

#[test]
fn the_inside_of_a_string_stays_as_it_is() {
    let rule = "id: r\nlanguage: python\nrule: { pattern: run($$$X) }\nfix: execute($$$X)";
    for (name, before, rewrite) in [
        ("m.py", "def f():\n    run(\"\"\"a\nb\n      c\"\"\", 1)\n", pattern("run($$$X)", "execute($$$X)")),
        ("m.py", "def f():\r\n    run('''a\r\n\r\nb''')\r\n", Rewrite::Rules(rule.into())),
        ("m.js", "function f() {\n    run(`a\n${b}`);\n}\n", pattern("run($X)", "execute($X)")),
        ("m.rs", "fn f() {\n    run(g(r\"a\n b\"));\n}\n", pattern("run($X)", "execute($X)")),
        (
            "m.go",
            "package m\nfunc f() {\n    x := run(`a\nb`, 1)\n}\n",
            pattern("x := run($X, 1)", "x := execute($X, 1)"),
        ),
    ] {
        assert_eq!(rewritten(name, before, &rewrite), (before.replace("run(", "execute("), String::new()));
    }
    let wrap = pattern("run($X)", "if ready:\n    run($X, '''p\nq''')");
    let (after, _) = rewritten("m.py", "def f():\n    run(['''a\nb''',\n        1])\n", &wrap);
    assert_eq!(after, "def f():\n    if ready:\n        run(['''a\nb''',\n            1], '''p\nq''')\n");
}

#[test]
fn a_dropped_comment_and_a_split_expression_are_named() {
    let warning = |source: &str, from: &str, to: &str| rewritten("m.js", source, &pattern(from, to)).1;
    let dropped = warning("\nmove(a, /* in metres */ b);\n", "move($A, $B)", "shift($B, $A)");
    assert_eq!(dropped, "the rewrite drops comments: `/* in metres */` at m.js:2");
    assert_eq!(warning("move(a, /* in metres */ b);\n", "move($$$A)", "shift($$$A)"), "");

    for (source, from, to, is_split) in [
        ("y = twice(a + b);", "twice($X)", "$X * 2", true),
        ("y = size(a || b);", "size($X)", "$X.length", true),
        ("y = !isEmpty(a);", "isEmpty($X)", "$X.length === 0", true),
        ("y = sum(a, b).toFixed();", "sum($A, $B)", "$A + $B", true),
        ("if (c) f(a);", "f($X);", "g($X); h();", true),
        ("if (c) { f(a); }", "f($X);", "g($X); h();", false),
        ("y = twice(a + b);", "twice($X)", "($X) * 2", false),
        ("y = twice(a * b) + 1;", "twice($X)", "$X * 2", false),
        ("if (isEmpty(a) && b) {}", "isEmpty($X)", "$X.length === 0", false),
    ] {
        assert_eq!(warning(source, from, to).contains("needs brackets, at m.js:1"), is_split, "{source} {to}");
    }
}

#[test]
fn calls_are_rewritten_whatever_their_arguments() {
    let (after, _) = rewritten("m.py", "f()\nf(a,)\nf(',,')\n", &pattern("f($$$A)", "g($$$A, k=1)"));
    assert_eq!(after, "g(k=1)\ng(a, k=1)\ng(',,', k=1)\n");
    for (name, source, call) in [
        ("m.go", "package m\nfunc f() error { return errors.New(a) }\n", "errors.New"),
        ("m.c", "int f() { old(a); return old(b); }\n", "old"),
    ] {
        let (after, _) = rewritten(name, source, &pattern(&format!("{call}($X)"), "made($X)"));
        assert_eq!(after, source.replace(call, "made"));
    }
}

#[test]
fn a_wide_rewrite_shows_a_place_in_every_file() {
    let names: Vec<_> = (0..20).map(|number| format!("m{number}.py")).collect();
    let source = "old(1)\na\nb\nc\nd\ne\nf\n".repeat(50);
    let start: Vec<_> = names.iter().map(|name| (name.as_str(), source.as_str())).collect();
    let rewrite = call("ast_replace", json!({"pattern": "old($X)", "rewrite": "new($X)"}));
    let project = Project::new(&start).replies([rewrite]);
    project.run(&["Rename"]).json(0);
    let result = &project.engine.results()[0];
    assert!(names.iter().all(|name| result.contains(&format!("{name}, near line 1:\n-old(1)\n+new(1)"))), "{result}");
    assert!(result.ends_with("more places.]"), "{result}");
}
