//! The syntax gate on data files, and on Python's indentation.

use brant::Code;

use crate::edits::edited;

#[track_caller]
fn is_refused(name: &str, before: &str, after: &str) -> bool {
    let result = edited(name, before.as_bytes(), |files, options| files.write(name, after, options));
    result.inspect_err(|failure| assert_eq!(failure.code, Code::SyntaxError)).is_err()
}

#[test]
fn a_data_file_that_parsed_must_still_parse() {
    for (name, before, after) in [
        ("a.ipynb", r#"{"cells": []}"#, r#"{"cells": ["print("x")"]}"#),
        ("a.json", "{}", "{} {}"),
        ("package.json", "{}", "{} // Why"),
        ("ci.yml", "a: 1\n", "a: ${{ b }}\na: 2\n"),
        ("a.json", r#"{"a": "b"}"#, "{\"a\": \"b\nc\"}"),
        (".babelrc", r#"{"a": 1}"#, r#"{"a": 1 "b": 2}"#),
        ("app.webmanifest", r#"{"a": 1}"#, r#"{"a": 1,}"#),
        ("Cargo.toml", "[a]\nb = 1\n", "[a]\nb = 1\nb = 2\n"),
        ("new.toml", "", "a = b\n"),
        ("Pipfile", "[packages]\na = \"*\"\n", "[packages]\na = *\n"),
        ("ci.yml", "a: 1\n", "a: 1\na: 2\n"),
        (".clang-format", "A: 1\nB: 2\n", "A: 1\n  B: 2\n"),
        ("m.py", "def f():\n    a = 1\n    return a\n", "def f():\n    a = 1\nb = 2\n    return a\n"),
        ("m.py", "if a:\n    b\n", "if a:\nb\n"),
    ] {
        assert!(is_refused(name, before, after), "{name}: {after}");
    }
}

#[test]
fn what_is_no_fault_or_was_one_already_passes() {
    for (name, before, after) in [
        ("tsconfig.json", "{}\n", "{\n  // Why\n}\n"),
        ("log.jsonl", "{}\n", "{}\n{}\n"),
        ("broken.toml", "a = b\n", "a = c\n"),
        (".flake8", "[flake8]\nmax = 1\n", "[flake8]\nignore = E203\n"),
        ("Makefile", "a: b\nc: d\n", "a: b\n\techo: x: y\n"),
        ("stack.yaml", "a: 1\n", "a: !Ref b\nc: &d {e: .inf}\nf:\n  <<: *d\n? [1, 2]\n: 3\n---\ng: 1\n"),
        ("m.py", "if a:\nb\n", "if a:\nc\n"),
    ] {
        assert!(!is_refused(name, before, after), "{name}: {after}");
    }
}
