//! Finds the files that a benchmark or a check stands on, so that no candidate can win by changing them.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use crate::model::Globs;

/// What a runner reads without being told to: the words that call it, and globs.
const IMPLIED: &[(&[&str], &[&str])] = &[
    (&["make"], &["Makefile", "makefile", "GNUmakefile"]),
    (&["just"], &["justfile", "Justfile"]),
    (&["npm"], &["package.json"]),
    (&["pnpm"], &["package.json"]),
    (&["yarn"], &["package.json"]),
    (&["cargo", "bench"], &["**/benches/**"]),
    (&["cargo", "test"], &["**/tests/**"]),
    (&["pytest"], &["**/conftest.py", "**/test_*.py", "**/*_test.py"]),
    (&["unittest"], &["**/test*.py"]),
    (&["go", "test"], &["**/*_test.go"]),
];

/// Globs for the files among `files` that the commands name, less those that `exempt` covers.
pub fn named_by(commands: &[&str], files: &[String], exempt: &Globs) -> Vec<String> {
    let mut found = BTreeSet::new();
    for glob in commands.iter().flat_map(|command| guesses(command)) {
        let Ok(globs) = Globs::new(std::slice::from_ref(&glob)) else { continue };
        let (exempted, kept): (Vec<_>, Vec<_>) =
            files.iter().filter(|file| globs.covers(file)).partition(|file| exempt.covers(file));
        match (exempted.is_empty(), kept.is_empty()) {
            (true, false) => drop(found.insert(glob)),
            _ => found.extend(kept.into_iter().map(|file| globset::escape(file))),
        }
    }
    found.into_iter().collect()
}

fn guesses(command: &str) -> Vec<String> {
    let words = shlex::split(command).unwrap_or_else(|| vec![command.to_owned()]);
    // A word may be a whole inner command, an option with its value, or a test's name.
    let parts = words.iter().flat_map(|word| word.split(|c: char| c.is_whitespace() || ";&|<>()=:,'\"`".contains(c)));
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    let (mut folder, mut guesses) = (PathBuf::new(), Vec::new());
    for (before, part) in std::iter::once("").chain(parts.iter().copied()).zip(&parts) {
        match before {
            "cd" | "-C" => folder.push(part),
            "-m" => guesses.extend([".py", "/__main__.py"].map(|end| folder.join(part.replace('.', "/") + end))),
            "--bin" | "--example" | "--bench" | "--test" => guesses.push(format!("**/{part}.rs").into()),
            _ => guesses.push(folder.join(part)),
        }
    }
    guesses.extend(words.iter().filter(|word| word.contains(' ')).map(|word| folder.join(word)));
    let is_called =
        |names: &[&str]| names.iter().all(|name| parts.iter().any(|part| part.rsplit('/').next() == Some(name)));
    guesses.extend(
        IMPLIED
            .iter()
            .filter(|(names, _)| is_called(names))
            .flat_map(|(_, globs)| globs.iter().map(|glob| folder.join(glob))),
    );
    // The folder that a command runs in is the project itself.
    guesses
        .iter()
        .map(|path| tidy(path))
        .filter(|path| ![String::new(), tidy(&folder), tidy(&folder.join("*"))].contains(path))
        .collect()
}

fn tidy(path: &Path) -> String {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir if tidy.pop() => {}
            Component::CurDir => {}
            part => tidy.push(part),
        }
    }
    tidy.to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_command_names_is_protected_and_the_rest_is_not() {
        let files = [
            "bench",
            "my data.txt",
            "src/a.c",
            "src/bench.c",
            "pkg/speed.py",
            "pkg/lib.py",
            "tests/test_a.py",
            "Makefile",
        ]
        .map(String::from);
        let cases: [(&str, &[&str]); 7] = [
            ("./bench --input='my data.txt' . 'my data.txt' *", &["bench", "my data.txt"]),
            ("cd pkg && python speed.py . ../bench", &["bench", "pkg/speed.py"]),
            ("python -m pkg.speed", &["pkg/speed.py"]),
            ("sh -c 'pytest tests/test_a.py::one'", &["**/test_*.py", "tests/test_a.py"]),
            ("make run", &["Makefile"]),
            ("cc src/*.c;./a.out", &["src/bench.c"]),
            ("/usr/bin/bench ../bench", &[]),
        ];
        for (command, expected) in cases {
            assert_eq!(named_by(&[command], &files, &Globs::new(&["src/a.c".into()]).unwrap()), expected, "{command}");
        }
    }
}
