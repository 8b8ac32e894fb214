//! Edits that would lose text, or put it where nobody finds it.

use brant::{Code, EditOptions, Files};
use serde_json::json;

use crate::edits::edited;
use crate::support::*;

fn functions(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("def function_{number}():\n    return {number}\n")).collect()
}

#[test]
fn a_placeholder_guts_no_file_unless_it_is_insisted_on() {
    let (before, gutted) = (functions(0..3), "def function_0():\n    return 9\n# ... rest of the file unchanged ...\n");
    let refusal = edited("m.py", before.as_bytes(), |files, options| files.write("m.py", gutted, options));
    assert!(refusal.unwrap_err().message.contains("5 lines would be lost"));
    let in_edit =
        |files: &Files, options| files.replace("m.py", &functions(1..3), "# ... existing code ...\n", options);
    assert_eq!(edited("m.py", before.as_bytes(), in_edit).unwrap_err().code, Code::InvalidInput);
    let forced = edited("m.py", before.as_bytes(), |files, options| files.write("m.py", gutted, options.force(true)));
    assert_eq!(forced.unwrap(), gutted.as_bytes());
}

#[test]
fn write_file_drops_no_lines_that_the_model_has_not_seen() {
    let (whole, part) = (functions(0..100), functions(0..10));
    let read_part = call("read_file", json!({"path": "m.py", "end_line": 20}));
    let insist = call("write_file", json!({"path": "m.py", "content": part, "force": true}));
    for (replies, is_written) in [
        (vec![read_part.clone(), write("m.py", &part)], false),
        (vec![bash("head -20 m.py"), write("m.py", &part)], false),
        (vec![read_part, insist], true),
        (vec![call("read_file", json!({"path": "m.py"})), write("m.py", &part)], true),
        (vec![write("m.py", &functions(0..200)), write("m.py", &functions(0..101))], true),
    ] {
        let project = Project::new(&[("m.py", &whole)]).replies(replies);
        let outcome = project.run(&["Edit", "--allow-weakening"]).json(0);
        let result = &project.engine.results()[1];
        assert_eq!(outcome["commit"].is_string(), is_written, "{result}");
        assert_eq!(result.contains("you have not read, such as `def function_10():`"), !is_written, "{result}");
    }
}

#[test]
fn the_model_and_the_user_hear_of_a_source_file_that_git_ignores() {
    let start = [(".gitignore", "lib/\ndist/\n"), ("src/app.ts", "1\n"), ("src/old.py", "1\n")];
    for (reply, path) in [
        (write("src/lib/util.js", "1\n"), "src/lib/util.js"),
        (write("dist/notes.md", "1\n"), "dist/notes.md"),
        (bash("mkdir lib; echo 1 > lib/new.py; git add -f lib"), "lib/new.py"),
        (bash("mkdir lib; git mv src/old.py lib"), "lib/old.py"),
    ] {
        let project = Project::new(&start).replies([reply]);
        let outcome = project.run(&["Write"]).json(0);
        assert!(project.engine.results()[0].contains(&format!("Git ignores {path},")), "{path}");
        assert!(outcome["warnings"].to_string().contains(&format!("the work lacks them: {path}")), "{outcome}");
    }
    let build = bash("mkdir lib dist; echo 1 > lib/app.js; echo 1 > dist/bundle.js");
    let unignore = write(".gitignore", "dist/\n");
    for replies in
        [vec![build], vec![write("lib/a.py", "1\n"), unignore], vec![write("lib/a.py", "1\n"), bash("rm -r lib")]]
    {
        let outcome = Project::new(&start).replies(replies).run(&["Write"]).json(0);
        assert!(!outcome["notices"].to_string().contains("ignored_files"), "{outcome}");
    }
    let plan = Project::new(&start).plan(r#"task = [{ name = "a", run = "mkdir lib; mv src/old.py lib" }]"#).json(0);
    assert!(plan["tasks"][0]["notices"].to_string().contains("ignored_files"), "{plan}");
}

#[test]
fn a_path_that_is_nearly_right_makes_no_twin() {
    let (report, cafe) = ("文档/2026年报告v2.md", "caf\u{e9}.md");
    let project = Project::new(&[(report, "old"), (cafe, "old"), ("README.md", "old")]).replies([
        call("read_file", json!({"path": "文档/2026 年报告 v2.md"})),
        write("文档 /2026 年报告 v2.md", "new"),
        write("cafe\u{301}.md", "new"),
        call("read_file", json!({"path": "readme.md"})),
        write("Readme.md", "new"),
        bash("echo new > readme.md"),
        say("Done."),
        bash("mv readme.md README.md"),
    ]);
    let outcome = project.run(&["Write"]).json(0);
    assert_eq!(outcome["files_changed"], json!(["README.md", cafe, report]));
    let results = project.engine.results();
    for (result, name) in [(0, report), (3, "`README.md`"), (4, "`README.md`")] {
        assert!(results[result].contains(name), "{}", results[result]);
    }
    let (opened, options) = (Files::open(&project.repo).unwrap(), EditOptions::default());
    for (path, advice) in [("2026年报告v2.md", report), ("READM.md", "README.md"), ("`README.md`", "the path alone")]
    {
        assert!(opened.replace(path, "a", "b", options).unwrap_err().hint.contains(advice), "{path}");
    }
    project.write("src/pkg/a.py", "");
    assert!(opened.write("pkg/a.py", "", options).unwrap().warnings[0].contains("src/pkg/a.py"));
    let rename = "*** Rename File: README.md -> readme.md\n";
    opened.apply_patch(rename, options).unwrap();
}

#[test]
fn new_text_is_not_written_in_a_guessed_encoding() {
    let gbk = b"// \xBC\xC6\xCB\xE3\nint total = 1;\n";
    let set = |value: &'static str| move |files: &Files, options| files.replace("m.c", "1;", value, options);
    assert_eq!(edited("m.c", gbk, set("2;")).unwrap(), b"// \xBC\xC6\xCB\xE3\nint total = 2;\n");
    for value in ["2; // 5°C", "2; // 度"] {
        assert!(edited("m.c", gbk, set(value)).unwrap_err().message.contains("not UTF-8"));
    }
    let in_its_own_bytes = b"*** Update File: m.c\n@@\n-int total = 1;\n+int total = 1; // \xB6\xC8\n";
    let patched = edited("m.c", gbk, |files, options| files.apply_patch(in_its_own_bytes, options));
    assert!(patched.unwrap().ends_with(b"// \xB6\xC8\n"));
}

#[test]
fn line_numbers_are_taken_off_or_refused() {
    let edit = |old: &'static str, new: &'static str| {
        edited("m.md", b"one\ntwo\n", move |files, options| files.replace("m.md", old, new, options))
    };
    for (old, new) in [("1|one\n2|two", "1|ONE\n2|two"), ("1|one", "ONE"), ("     1\tone", "     1\tONE")] {
        assert_eq!(edit(old, new).unwrap(), b"ONE\ntwo\n");
    }
    assert!(edit("one\ntwo", "1|ONE\n2|two").unwrap_err().message.contains("line numbers"));
}

#[test]
fn an_object_is_written_to_a_json_file_and_refused_elsewhere() {
    let content = json!({"b": 1, "a": [2]});
    let project = Project::new(&[])
        .replies(["c.json", "c.py"].map(|path| call("write_file", json!({"file_path": path, "content": content}))));
    let outcome = project.run(&["Write"]).json(0);
    assert_eq!(project.files_at(&outcome["branch"]), files(&[("c.json", &format!("{content:#}"))]));
    assert!(project.engine.results()[1].contains("is an object, and must be one string"));
    let events = project.brant(&["logs", "last", "--json"]).json(0);
    assert!(events.to_string().contains(r#""ok":false,"code":"invalid_input""#), "{events}");
}

#[test]
fn padded_patches_apply_and_a_coloured_one_is_refused_as_that() {
    let apply = |before: &str, patch: &str| {
        let after = edited("a", before.as_bytes(), |files, options| files.apply_patch(patch, options));
        after.map(|bytes| String::from_utf8(bytes).unwrap())
    };
    for patch in [
        "*** Begin Patch\n  *** Update File: a\n@@\n-a\n+b\n*** End Patch\n",
        " *** Begin Patch \n*** Update File: a\n@@\n-a\n+b\n *** End Patch\n",
        "    *** Update File: a\n    @@\n    -a\n    +b\n",
        "*** Update File: a\n  <<<<<<< SEARCH\na\n  =======\nb\n  >>>>>>> REPLACE\n",
        "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a\n+b\n   \n",
    ] {
        assert_eq!(apply("a\n", patch).unwrap(), "b\n", "{patch}");
    }
    let as_context = "*** Update File: a\n@@\n *** Delete File: a\n-a\n+b\n *** End Patch\n*** End Patch\n";
    let patched = apply("*** Delete File: a\na\n*** End Patch\n", as_context);
    assert_eq!(patched.unwrap(), "*** Delete File: a\nb\n*** End Patch\n");

    let project = Project::new(&[("a", "a\n")]);
    project.write("a", "b\n");
    assert!(apply("a\n", &project.git(&["diff", "--color=always"])).unwrap_err().hint.contains("--no-color"));
}

#[test]
fn a_plan_in_a_fence_runs_and_one_amid_prose_is_refused_as_markdown() {
    let fenced = "\n```toml\n[[task]]\nname = \"a\"\nrun = \"touch a\"\n```\n";
    let project = Project::new(&[]);
    assert_eq!(project.plan(fenced).json(0)["status"], "completed");
    let refusal = |plan: String| project.plan(plan).json(2)["error"]["message"].to_string();
    assert!(refusal(format!("Here is the plan:{fenced}")).contains("Markdown"));
    assert!(refusal(fenced.replace("run", "ran")).contains(":5: unknown key"));
}

#[test]
fn a_few_small_files_in_scope_are_handed_over() {
    let large = functions(0..400);
    let project = Project::new(&[("a.py", "x = 1\n"), ("large.py", &large)]).replies([]);
    project.run(&["Edit", "--scope", "a.py", "--scope", "new.py"]).json(0);
    project.run(&["Edit", "--scope", "large.py"]).json(0);
    let requests = project.engine.requests();
    assert!(requests[0].last().ends_with("a.py:\n1|x = 1"), "{}", requests[0].last());
    assert!(requests[1].raw.len() < 6000, "{}", requests[1].raw.len());
}
