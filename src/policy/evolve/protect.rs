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

/// A script or a recipe also names the code that is to change, so of its files only these are taken.
const TELLING: &[&str] = &["bench", "test", "perf", "measure", "spec"];

/// What one repository has, and what the user has freed.
pub struct Files<'a> {
    pub root: &'a Path,
    pub paths: &'a [String],
    pub exempt: &'a Globs,
}

impl Files<'_> {
    /// Globs for what a command names, and for what its runner would read, even if a candidate had to create that.
    pub fn named_by(&self, command: &str) -> Vec<String> {
        let (named, implied) = guesses(command, self.root);
        let keep = |glob: String, must_exist: bool| {
            let Ok(globs) = Globs::new(std::slice::from_ref(&glob)) else { return Vec::new() };
            let (freed, kept): (Vec<_>, Vec<_>) =
                self.paths.iter().filter(|path| globs.covers(path)).partition(|path| self.exempt.covers(path));
            if freed.is_empty() && !(must_exist && kept.is_empty()) {
                vec![glob]
            } else {
                kept.into_iter().map(|path| globset::escape(path)).collect()
            }
        };
        named
            .into_iter()
            .flat_map(|glob| keep(glob, true))
            .chain(implied.into_iter().flat_map(|glob| keep(glob, false)))
            .collect()
    }

    /// The benchmarks and tests that a script calls in turn.
    pub fn called_by(&self, script: &str) -> Vec<String> {
        let words: BTreeSet<_> = script
            .split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c))
            .map(|word| word.trim_start_matches("./"))
            .collect();
        let is_named = |path: &&String| {
            [Some(path.as_str()), path.rsplit('/').next()].into_iter().flatten().any(|name| words.contains(name))
        };
        let is_telling = |path: &&String| TELLING.iter().any(|word| path.to_lowercase().contains(word));
        self.paths
            .iter()
            .filter(is_named)
            .filter(is_telling)
            .filter(|path| !self.exempt.covers(path))
            .map(|path| globset::escape(path))
            .collect()
    }
}

/// Every path that the command may mean, and the globs that its runners imply.
fn guesses(command: &str, root: &Path) -> (Vec<String>, Vec<String>) {
    let mut words = shlex::split(command).unwrap_or_else(|| vec![command.to_owned()]);
    // These say where the code under test is.
    words.retain(|word| word.split_once('=').is_none_or(|(name, _)| !name.ends_with("PATH")));
    // A word may be a whole inner command, an option with its value, or a test's name.
    let parts = words.iter().flat_map(|word| word.split(|c: char| c.is_whitespace() || ";&|<>()=:,'\"`".contains(c)));
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    let (mut folder, mut named) = (root.to_owned(), Vec::new());
    for (before, part) in std::iter::once("").chain(parts.iter().copied()).zip(&parts) {
        match before {
            "cd" | "-C" => folder.push(part),
            "-I" => {}
            "-m" => named.extend([".py", "/__main__.py"].map(|end| folder.join(part.replace('.', "/") + end))),
            "--bin" | "--example" | "--bench" | "--test" => named.push(root.join(format!("**/{part}.rs"))),
            _ => named.push(folder.join(part.trim_start_matches("$PWD/"))),
        }
    }
    named.extend(words.iter().filter(|word| word.contains(' ')).map(|word| folder.join(word)));
    let is_called =
        |names: &[&str]| names.iter().all(|name| parts.iter().any(|part| part.rsplit('/').next() == Some(name)));
    let implied = IMPLIED
        .iter()
        .filter(|(names, _)| is_called(names))
        .flat_map(|(_, globs)| globs.iter().map(|glob| folder.join(glob)));
    // The folder that a command runs in is the project itself.
    let whole = [root, &folder, &folder.join("*")].map(tidy);
    let inside = |path: PathBuf| {
        Some(
            Some(tidy(&path))
                .filter(|path| !whole.contains(path))?
                .strip_prefix(root)
                .ok()?
                .to_string_lossy()
                .into_owned(),
        )
    };
    (named.into_iter().filter_map(inside).collect(), implied.filter_map(inside).collect())
}

fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir if tidy.pop() => {}
            Component::CurDir => {}
            part => tidy.push(part),
        }
    }
    tidy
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
        let cases: [(&str, &[&str]); 8] = [
            ("./bench --input='my data.txt' . 'my data.txt' *", &["bench", "my data.txt"]),
            ("cd pkg && python speed.py . ../bench", &["bench", "pkg/speed.py"]),
            ("python -m pkg.speed", &["pkg/speed.py"]),
            (
                "sh -c 'pytest tests/test_a.py::one'",
                &["**/*_test.py", "**/conftest.py", "**/test_*.py", "tests/test_a.py"],
            ),
            ("make run", &["GNUmakefile", "Makefile", "makefile"]),
            ("PYTHONPATH=pkg /repo/bench", &["bench"]),
            ("cc src/*.c;./a.out", &["src/bench.c"]),
            ("/usr/bin/bench ../bench", &[]),
        ];
        let files =
            Files { root: Path::new("/repo"), paths: &files, exempt: &Globs::new(&["src/a.c".into()]).unwrap() };
        for (command, expected) in cases {
            assert_eq!(Vec::from_iter(BTreeSet::from_iter(files.named_by(command))), expected, "{command}");
        }
        assert_eq!(files.called_by("run:\n\tcc src/bench.c pkg/lib.py && ./a.out"), ["src/bench.c"]);
    }
}
