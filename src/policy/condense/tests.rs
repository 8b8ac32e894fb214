use std::path::PathBuf;

use super::*;
use crate::protocols::text::printable;

fn fixtures() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/failures")
}

fn logs() -> Vec<(String, String)> {
    logs_in(fixtures())
}

fn logs_in(folder: PathBuf) -> Vec<(String, String)> {
    let paths = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|kind| kind == "log"));
    let mut logs: Vec<_> = paths
        .map(|path| {
            (path.file_stem().unwrap().display().to_string(), printable(&std::fs::read_to_string(&path).unwrap()))
        })
        .collect();
    logs.sort();
    logs
}

/// `UPDATE_DIGESTS=1 cargo test digests` rewrites the expected file, for review.
#[test]
fn real_logs_give_the_expected_digests() {
    let section = |(name, log): (String, String)| {
        format!("## {name}\n{}\n\n", digest(log.trim(), "/project", 2048).unwrap_or_else(|| panic!("{name}")))
    };
    let (digests, path) = (logs().into_iter().map(section).collect::<String>(), fixtures().join("digests.txt"));
    if std::env::var_os("UPDATE_DIGESTS").is_some() {
        std::fs::write(&path, &digests).unwrap();
    }
    assert_eq!(digests, std::fs::read_to_string(path).unwrap());
}

#[test]
fn real_logs_give_the_expected_findings() {
    let files = "app/config.py,app/old notes.py,app/typed.py,test_config.py,test_import.py,test_many.py,src/lib.rs,src/main.js,\
        src/main.ts,src/config.js,config.test.js,config.spec.mjs,check.js,calc/calc.go,calc/calc_test.go,app/Config.java,\
        app/ConfigTest.java,app/Broken.java,main.c,link.c,sort.cpp";
    let (tracked, folder) = (Tracked::new(files.split(',')), fixtures().with_file_name("findings"));
    let section = |(name, log): (String, String)| {
        let has_failed = !["grep", "paths", "clippy", "gcc-warning"].contains(&name.as_str());
        let found = diagnostics(&Run { command: "", output: &log, has_failed, root: "/project" }, &tracked);
        let lines = found.iter().take(5).map(|found| format!("{}\n", found.to_string().lines().next().unwrap()));
        format!("## {name}: {}\n{}\n", found.len(), lines.collect::<String>())
    };
    let found: String = logs_in(folder.clone()).into_iter().chain(logs()).map(section).collect();
    if std::env::var_os("UPDATE_DIGESTS").is_some() {
        std::fs::write(folder.join("findings.txt"), &found).unwrap();
    }
    assert_eq!(found, std::fs::read_to_string(folder.join("findings.txt")).unwrap());
}

#[test]
fn a_path_is_found_from_the_folder_that_its_tool_ran_in() {
    let tracked = Tracked::new(["src/a.ts", "web/src/a.ts", "web/src/only.ts", "lib/b.ts"].into_iter());
    let paths = |command, output| {
        let found = diagnostics(&Run { command, output, has_failed: true, root: "/project" }, &tracked);
        found.into_iter().map(|found| found.path).collect::<Vec<_>>()
    };
    assert_eq!(
        paths("cd web && tsc", "src/a.ts(1,1): error x\n../lib/b.ts(1,1): error y"),
        ["lib/b.ts", "web/src/a.ts"]
    );
    assert_eq!(
        paths("npm test", "src/a.ts:1:x\nsrc/only.ts:1:x\na.ts:1:x\n/usr/src/a.ts:1:x"),
        ["src/a.ts", "web/src/only.ts"]
    );
}

#[test]
fn the_bound_holds_for_any_mixture_of_lines() {
    let all: String = logs().into_iter().map(|(_, log)| log).collect();
    let (lines, mut rng) = (all.lines().collect::<Vec<_>>(), fastrand::Rng::with_seed(3));
    for _ in 0..100 {
        let runs = (0..30).map(|_| rng.usize(..lines.len() - 8)).flat_map(|start| &lines[start..start + 8]);
        let (mixture, limit) = (runs.copied().collect::<Vec<_>>().join("\n"), rng.usize(150..3000));
        assert!(condense(&mixture, "/project", limit).len() <= limit, "{mixture}");
    }
}

#[test]
fn short_output_is_kept_and_unknown_output_keeps_its_ends() {
    assert_eq!(condense(" short\n", "/project", 2048), " short");
    let digest = condense(&(0..9000).map(|line| format!("{line}\n")).collect::<String>(), "/project", 2048);
    assert!(digest.starts_with("0\n1\n") && digest.contains("bytes left out") && digest.ends_with("\n8999"));
}
