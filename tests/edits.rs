//! Patches, text edits and structural rewrites: what they change, and all that they leave.

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use brant::{Code, EditOptions, EditReport, Files, Query, Rewrite};
use serde_json::json;

use crate::support::*;

/// Every entry under `root`, with its mode and its content or target.
pub fn snapshot(root: &Path) -> BTreeMap<String, (u32, Vec<u8>)> {
    let entries = ignore::WalkBuilder::new(root)
        .standard_filters(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    let describe = |path: std::path::PathBuf| {
        let content = path
            .read_link()
            .map(|target| target.into_os_string().into_encoded_bytes())
            .or_else(|_| std::fs::read(&path));
        (
            path.strip_prefix(root).unwrap().display().to_string(),
            (path.symlink_metadata().unwrap().permissions().mode(), content.unwrap_or_default()),
        )
    };
    entries.skip(1).map(|entry| describe(entry.unwrap().into_path())).collect()
}

/// The file `name` after `edit`, or the failure, in which case the file is seen to be untouched.
pub fn edited(
    name: &str,
    before: &[u8],
    edit: impl Fn(&Files, EditOptions) -> brant::Result<EditReport>,
) -> Result<Vec<u8>, brant::Failure> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), before).unwrap();
    let (files, untouched) = (Files::open(folder.path()).unwrap(), snapshot(folder.path()));
    let rehearsal = edit(&files, EditOptions::default().dry_run(true));
    assert_eq!(snapshot(folder.path()), untouched);
    let result = edit(&files, EditOptions::default());
    let summary = |result: &brant::Result<EditReport>| result.clone().map(|report| (report.files, report.diff));
    assert_eq!(summary(&rehearsal), summary(&result));
    assert!(result.is_ok() || snapshot(folder.path()) == untouched);
    result.map(|_| std::fs::read(folder.path().join(name)).unwrap_or_default())
}

fn replaced(before: impl AsRef<[u8]>, old: &str, new: &str) -> Result<Vec<u8>, brant::Failure> {
    edited("f", before.as_ref(), |files, options| files.replace("f", old, new, options))
}

fn patched(before: &str, patch: &str) -> Result<String, brant::Failure> {
    edited("f", before.as_bytes(), |files, options| files.apply_patch(patch, options))
        .map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn a_tolerant_match_changes_only_what_the_edit_means() {
    let cases = [
        ("a\r\nb\r\nc", "a\nb", "a\nx\ny", "a\r\nx\r\ny\r\nc"),
        ("a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nC", "a\r\nb\nC\r\n"),
        ("a\r\nb\r\n", "\nb", "\nx\nb", "a\r\nx\r\nb\r\n"),
        ("a\nb", "b\n", "b\nc\n", "a\nb\nc"),
        ("keep  \nold \n", "keep\nold\n", "keep\nnew\n", "keep  \nnew\n"),
        (
            "\tif a {\n\t\tb\n\t}\n",
            "if a {\n    b\n}",
            "if a {\n    if c {\n        b\n    }\n}",
            "\tif a {\n\t\tif c {\n\t\t\tb\n\t\t}\n\t}\n",
        ),
        (
            "    def f():\n        a\n",
            "def f():\n    a\n",
            "def f():\n    a\n\ndef g():\n    b\n",
            "    def f():\n        a\n\n    def g():\n        b\n",
        ),
        ("  a:\n    b\n", "    a:\n        b", "    a:\n        b:\n            c", "  a:\n    b:\n      c\n"),
        ("    a \n    b\n", "a\n    b", "x\n    y\n    b", "    x\n    y\n    b\n"),
        ("“hi” – x\nsay(‘a’)…\n", "\"hi\" - x\nsay('a')", "\"hi\" - x\nsay('b')", "“hi” – x\nsay('b')…\n"),
        ("x \nx\n", "x\n", "y\n", "x \ny\n"),
        ("<<<<<<< a\n1\n=======\n2\n>>>>>>> b\n", "<<<<<<< a\n1\n=======\n2\n>>>>>>> b\n", "3\n", "3\n"),
    ];
    for (before, old, new, after) in cases {
        assert_eq!(String::from_utf8(replaced(before, old, new).unwrap()).unwrap(), after, "{before:?}");
    }
}

#[test]
fn encodings_survive_and_what_they_cannot_hold_is_refused() {
    assert_eq!(replaced(b"caf\xE9 \x81\nold\n", "old", "thé").unwrap(), b"caf\xE9 \x81\nth\xE9\n");
    assert_eq!(replaced(b"\xEF\xBB\xBFold", "old", "new").unwrap(), b"\xEF\xBB\xBFnew");
    assert_eq!(replaced(b"\xFE\xFF\0a\0\r\0\n", "a", "b\nc").unwrap(), b"\xFE\xFF\0b\0\r\0\n\0c\0\r\0\n");
    assert_eq!(replaced(b"\xC3\xA9\xC3\xA9 \xFF old", "old", "→").unwrap(), b"\xC3\xA9\xC3\xA9 \xFF \xE2\x86\x92");
    assert_eq!(
        replaced(b"caf\xE9", "caf", "→").unwrap_err().message,
        "f: the file is not UTF-8, and was read as Latin-1, which has no `→`"
    );
    assert_eq!(replaced(b"old\0", "old", "new").unwrap_err().code, Code::NotText);
    let rewritten = edited("f", b"\xEF\xBB\xBFa\r\nb\r\n", |files, options| files.write("f", "a\nx\nb\n", options));
    assert_eq!(rewritten.unwrap(), b"\xEF\xBB\xBFa\r\nx\r\nb\r\n");
}

#[test]
fn a_miss_shows_the_nearest_text_and_an_ambiguity_its_places() {
    let text = "one\nlet total = price * count;\nprint(total);\nfour\nprint(total);\n";
    assert_eq!(
        replaced(text, "let total = price * amount;", "x").unwrap_err().message,
        "f: the text is not in the file. This is the nearest, and it differs from line 2:\n1|one\n2|let total = price * count;\n3|print(total);"
    );
    assert_eq!(
        replaced(text, "print(total)", "x").unwrap_err().message,
        "f: the text matches 2 places, which start at these lines:\n3|print(total);\n5|print(total);"
    );
    assert_eq!(replaced("aaa", "aa", "b").unwrap_err().code, Code::AmbiguousMatch);
    assert_eq!(
        edited("f", b"a\nb a\r\nb", |files, options| files.replace_all("f", "a\nb", "c", options)).unwrap(),
        b"c c"
    );
}

#[test]
fn patches_are_read_as_models_write_them() {
    let before = "a\n\nb\n-- c\nd\n";
    let cases = [
        "*** update file: f\n<<<<<<< SEARCH\nb\n=======\nB\n>>>>>>> REPLACE",
        "Here it is:\n```\n*** Begin Patch\r\n*** Update File: f\r\n<<<<<< SEARCH\r\nb\r\n=======\r\nB\r\n>>>>>>>> REPLACE\r\n*** End Patch\r\n```\nDone.",
        "*** Begin Patch\n*** Update File: f\n@@ a\n\n-b\n+B\n*** End Patch\n",
        "*** Update File: f\n-b\n+B\n -- c\n d\n*** End of File\n",
        "```diff\n--- a/f\n+++ b/f\n@@ -40,9 +40,1 @@\n a\n\n-b\n+B\n```\nThat is all.",
        "--- f\n+++ f\n@@ ... @@\n-b\n+B\n",
        "--- f.orig\t2026-01-01\n+++ f\t2026-01-02\n@@ -3 +3 @@\n-b\n+B\n",
        "--- old/f\n+++ new/f\n@@ -3,2 +3,2 @@\n-b\n--- c\n+B\n+-- c\n",
        "From 1 Mon\nSubject: x\n---\n f | 2 +-\n\ndiff --git a/f b/f\nindex 1..2 100644\n--- a/f\n+++ b/f\n@@ -3 +3 @@\n-b\n+B\n-- \n2.47.3\n",
    ];
    for patch in cases {
        assert_eq!(patched(before, patch).as_deref(), Ok("a\n\nB\n-- c\nd\n"), "{patch}");
    }
    assert_eq!(
        patched(before, "*** Update File: f\n<<<<<<< SEARCH\nb\n=======\n>>>>>>> REPLACE").unwrap(),
        "a\n\n-- c\nd\n"
    );
    assert_eq!(
        patched("def a():\n  x\ndef b():\n  x\n", "*** Update File: f\n@@ def b\n-  x\n+  y\n").unwrap(),
        "def a():\n  x\ndef b():\n  y\n"
    );
}

#[test]
fn a_patch_that_is_unclear_is_refused_and_never_half_applied() {
    let create = "*** Create File: new\nx\n";
    let cases = [
        (format!("{create}*** Copy File: f -> g"), Code::InvalidPatch),
        (
            format!("{create}*** Update File: f\n<<<<<<< SEARCH\na\n=======\nb\n=======\nc\n>>>>>>> REPLACE"),
            Code::InvalidPatch,
        ),
        (format!("{create}*** Update File: f\n<<<<<<< SEARCH\na\n=======\nb"), Code::InvalidPatch),
        (format!("{create}*** Update File: f\n-x\n+y"), Code::AmbiguousMatch),
        (format!("{create}*** Create File: f\nx"), Code::FileExists),
        (format!("{create}*** Rename File: new -> f"), Code::FileExists),
        (format!("{create}*** Create File: f/under\nx"), Code::FileExists),
        (format!("{create}*** Delete File: g"), Code::NotFound),
        (format!("{create}*** Create File: ../out\nx"), Code::PathRefused),
        (format!("{create}*** Create File: .git/hooks/x\nx"), Code::PathRefused),
        ("--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n".into(), Code::NoMatch),
        ("--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\nOnly in b: g\n".into(), Code::InvalidPatch),
        ("diff --git a/f b/f\nindex 1..2\nBinary files a/f and b/f differ\n".into(), Code::InvalidPatch),
        ("just words".into(), Code::InvalidPatch),
        ("x".repeat((64 << 20) + 1), Code::TooLarge),
    ];
    for (patch, code) in cases {
        assert_eq!(patched("a\nx\nx\n", &patch).unwrap_err().code, code, "{:.200}", patch);
    }
}

#[test]
fn operations_build_on_each_other_and_keep_modes_and_links() {
    let project = Project::folder("files", &[("run.sh", "echo a\n"), ("real", "a\n"), ("dir/only", "x")]);
    std::fs::set_permissions(project.repo.join("run.sh"), std::fs::Permissions::from_mode(0o750)).unwrap();
    symlink("real", project.repo.join("link")).unwrap();
    let block = "<<<<<<< SEARCH\na\n=======\nb\n>>>>>>> REPLACE";
    let patch = format!(
        "*** Rename File: run.sh -> bin/go.sh\n*** Update File: bin/go.sh\n{block}\n*** Update File: link\n{block}\n*** Delete File: dir/only\n*** Add File: dir\n+now a file"
    );
    project.write("../p", patch);
    let report = project.brant(&["patch", "../p", "--json"]).json(0);
    assert_eq!(report["files"][0], json!({"path": "bin/go.sh", "change": "renamed", "from": "run.sh"}));
    let after = snapshot(&project.repo);
    assert_eq!(after.keys().collect::<Vec<_>>(), ["bin", "bin/go.sh", "dir", "link", "real"]);
    assert_eq!(
        [&after["bin/go.sh"], &after["link"]],
        [&(0o100_750, b"echo b\n".to_vec()), &(0o120_777, b"real".to_vec())]
    );
    assert_eq!([project.read("real"), project.read("dir")], ["b\n", "now a file\n"]);
}

/// A name that is too long is found out only when its folder is made, after the other files are in place.
#[test]
fn an_io_error_halfway_puts_every_file_back() {
    let project = Project::folder("files", &[("a", "a\n"), ("gone/b", "b\n")]);
    let before = snapshot(&project.repo);
    let patch = format!(
        "*** Update File: a\n-a\n+A\n*** Delete File: gone/b\n*** Create File: new/c\nc\n*** Create File: z/{}/d\nd",
        "x".repeat(300)
    );
    let failure = Files::open(&project.repo).unwrap().apply_patch(patch, EditOptions::default()).unwrap_err();
    assert!(failure.message.ends_with("no file was changed"), "{failure}");
    assert_eq!(snapshot(&project.repo), before);
}

#[test]
fn gits_own_diff_gives_its_result_byte_for_byte() {
    let long: String = (0..40).map(|line| format!("line {line}\n")).collect();
    let project = Project::new(&[
        ("moved", &long),
        ("gone", "x\n"),
        ("empty", ""),
        ("ends", "a\nb"),
        ("lf", "a\nb\n"),
        ("run", "x\n"),
        ("was file", "x\n"),
    ]);
    let noise = |seed| {
        std::iter::repeat_with({
            let mut rng = fastrand::Rng::with_seed(seed);
            move || rng.u8(..)
        })
        .take(3000)
        .collect::<Vec<_>>()
    };
    [("latin", b"caf\xE9\nx\n".to_vec()), ("delta.bin", noise(1))]
        .iter()
        .for_each(|(path, bytes)| project.write(path, bytes));
    symlink("gone", project.repo.join("link")).unwrap();
    project.commit();
    project.git(&["clone", "--quiet", ".", "../copy"]);

    project.git(&["rm", "--quiet", "moved", "gone", "empty", "link", "was file"]);
    let changes = [
        ("to/é \"q\"", format!("{long}more\n").into_bytes()),
        ("ends", b"a\nb\n".into()),
        ("lf", b"a\r\nb".into()),
        ("latin", b"caf\xE9\nth\xE9\n".into()),
    ];
    let more = [
        ("delta.bin", [noise(1), vec![0, 1]].concat()),
        ("new.bin", noise(2)),
        ("was file/inside", b"y\n".into()),
        ("new empty", Vec::new()),
    ];
    changes.iter().chain(&more).for_each(|(path, bytes)| project.write(path, bytes));
    symlink("ends", project.repo.join("link")).unwrap();
    std::fs::set_permissions(project.repo.join("run"), std::fs::Permissions::from_mode(0o755)).unwrap();
    project.commit();
    project.git(&["diff", "--binary", "-M", "--output=../p", "HEAD~", "HEAD"]);
    project.brant(&["-C", "../copy", "patch", "../p", "--json"]).json(0);
    assert_eq!(snapshot(&project.top.join("copy")), snapshot(&project.repo));
}

#[test]
fn the_gate_refuses_new_parse_errors_only() {
    let edit = |before: &str, old: &str, new: &str, force| {
        edited("f.rs", before.as_bytes(), |files, options| files.replace("f.rs", old, new, options.force(force)))
    };
    let (sound, broken) = ("fn a() {\n    b(1);\n}\n", "fn a() {\n    b(1);\n}\nfn c( {\n");
    assert_eq!(
        edit(sound, "b(1)", "b(1", false).unwrap_err().message,
        "f.rs: the edit would add a syntax error at line 2 (`)` is missing):\n1|fn a() {\n2|    b(1;\n3|}"
    );
    assert_eq!(
        [edit(sound, "b(1)", "b(1", true), edit(broken, "b(1)", "b(2)", false), edit(broken, "b(1)", "b(1", false)]
            .map(|result| result.is_ok()),
        [true, true, false]
    );
}

#[test]
fn structural_rewrites_span_languages_and_skip_ignored_files() {
    let project = Project::folder(
        "files",
        &[
            (".gitignore", "skip/\n"),
            ("a.py", "old(1,\r\n    2)\r\n"),
            ("web/b.ts", "old(old(3)); // old(4)\n"),
            ("skip/c.py", "old(5)\n"),
        ],
    );
    assert_eq!(
        project.brant(&["ast", "search", "old($$$A)", "web/*.ts"]).stdout,
        "web/b.ts:1:1: old(old(3))\nweb/b.ts:1:5: old(3)\n"
    );
    let report = project.brant(&["ast", "replace", "old($$$A)", "run(\n$$$A)", "--json"]).json(0);
    assert_eq!(
        [&report["matches"], &report["warnings"]],
        [&json!(2), &json!(["left alone: 1 match inside other matches"])]
    );
    assert_eq!(
        ["a.py", "web/b.ts", "skip/c.py"].map(|path| project.read(path)),
        ["run(\r\n1,\r\n    2)\r\n", "run(\nold(3)); // old(4)\n", "old(5)\n"]
    );
    assert_eq!(project.brant(&["ast", "replace", "absent($A)", "x", "--json"]).json(1)["error"]["code"], "no_match");
}

#[test]
fn a_rewrite_that_breaks_one_file_changes_none() {
    let project = Project::folder("files", &[("a.js", "old(1)\n"), ("b.py", "old(1)\n")]);
    assert_eq!(
        project.brant(&["ast", "replace", "old($A)", "(x) => $A", "--json"]).json(1)["error"]["code"],
        "syntax_error"
    );
    assert_eq!(project.read("a.js"), "old(1)\n");
}

#[test]
fn yaml_rules_work_on_the_command_line_and_in_a_plan() {
    let rule = "id: r\nlanguage: python\nrule:\n  pattern: print($A)\n  inside: {kind: function_definition, stopBy: end}\nfix: log($A)\n";
    let project = Project::new(&[("a.py", "print(1)\ndef f():\n    print(2)\n")]);
    project.write("../rule.yml", format!("\u{FEFF}{}", rule.replace('\n', "\r\n")));
    assert_eq!(project.brant(&["ast", "search", "--rule", "../rule.yml"]).stdout, "a.py:3:5: print(2)\n");
    let outcome = project.plan(format!("[[task]]\nname = 'r'\nrewrite.rule = '''{rule}'''")).json(0);
    project.brant(&["ast", "replace", "--rule", "../rule.yml", "--json"]).json(0);
    assert_eq!(
        [&project.files_at(&outcome["branch"])["a.py"], project.read("a.py").trim_end()],
        ["print(1)\ndef f():\n    log(2)"; 2]
    );
}

#[test]
fn bad_patterns_are_errors_that_say_so() {
    let project = Project::folder("files", &[("a.rs", "fn a() { f(1); }\n"), ("README.md", "text\n")]);
    let files = Files::open(&project.repo).unwrap();
    for (pattern, lang) in [
        ("f($A", None),
        ("f($A", Some("rust")),
        ("", None),
        ("fn a() {} fn b() {}", None),
        ("$$$A", None),
        ("f($A)", Some("cobol")),
        ("f(1))", None),
    ] {
        let result = files.ast_search(&Query::Pattern { pattern: pattern.into(), lang: lang.map(Into::into) }, &["."]);
        assert_eq!(result.map_err(|failure| failure.code), Err(Code::InvalidPattern), "{pattern}");
    }
    let rewrite = |to: &str| {
        files
            .ast_replace(
                &Rewrite::Pattern { pattern: "f($$$A)".into(), to: to.into(), lang: None },
                &["."],
                EditOptions::default(),
            )
            .unwrap_err()
            .message
    };
    assert_eq!(rewrite("g($B)"), "the rewrite uses $B, which the pattern doesn't define");
    assert_eq!(rewrite("g($A)"), "the rewrite and the pattern disagree on whether A is a list");
    assert_eq!(
        files.ast_search(&Query::Rules("id: x\nlanguage: rust\nrule: {kind: nope}".into()), &["."]).unwrap_err().code,
        Code::InvalidPattern
    );
}

#[test]
fn reads_are_paged_and_say_how_to_get_the_rest() {
    let big: String = (0..900).map(|n| format!("def function_{n}():\n    return '{}'\n", "x".repeat(30))).collect();
    let project = Project::new(&[("big.py", &big), ("doc.txt", "%PDF-1.7\n"), ("one-line.js", &"x;".repeat(100_000))])
        .replies([calls(&[
            ("read_file", json!({"path": "big.py"})),
            ("read_file", json!({"path": "doc.txt"})),
            ("read_file", json!({"path": "one-line.js"})),
            ("search_code", json!({"query": r"n_89\d\(\):$", "regex": true, "glob": "*.py", "offset": 1, "limit": 2})),
            ("list_dir", json!({"limit": 2})),
            (
                "edit_file",
                json!({"file_path": "big.py", "target_content": "function_0(", "replacement_content": "first("}),
            ),
        ])]);
    project.run(&["Read"]).json(0);
    let results = project.engine.results();
    assert!(results[0].len() < 25_000 && results[0].starts_with("1|def function_0():\n"));
    assert!(
        results[0].contains(" of 1800. For more, call again with start_line=")
            && results[0].contains("\n3-4 def function_1():\n")
    );
    assert!(results[1].starts_with("Error: doc.txt is not a text file") && results[2].len() < 2200);
    assert_eq!(
        results[3],
        "big.py:1783:def function_891():\nbig.py:1785:def function_892():\n[next_offset: 3. There is more: call again with offset=3.]"
    );
    assert_eq!(results[4], "big.py\ndoc.txt\n[next_offset: 2. There is more: call again with offset=2.]");
    assert!(results[5].contains("-def function_0():\n+def first():"));
}
