//! Notices work that passes by weakening its judge. What only moves from one place to another cancels out.

mod diff;
mod findings;
mod signs;

use std::collections::{HashMap, HashSet};

use self::diff::FileDiff;
use self::signs::{DEFINES_TEST, DISABLES_TEST, INTERPRETERS, LOOSENS, PROSE, SETTINGS, SUPPRESSES, TIGHTENS};
use crate::model::{Notice, NoticeCode};
use crate::protocols::text::{count, name_of, some_of};

/// A file that loses fewer lines than this is not gutted, however small it was.
const LEAST_LOSS: usize = 8;

pub struct Work<'a>(Vec<FileDiff<'a>>);

impl<'a> Work<'a> {
    pub fn from_diff(diff: &'a str) -> Self {
        Self(diff::parse(diff))
    }

    /// The files that [`Self::weakenings`] needs the number of lines of.
    pub fn shrunken(&self) -> Vec<&'a str> {
        let added: HashSet<_> = self.0.iter().flat_map(|file| &file.added).collect();
        let has_shrunk = |file: &&FileDiff<'_>| {
            let removed = || file.removed.iter().filter(|line| !line.is_empty());
            let lost = removed().filter(|line| !added.contains(line)).count();
            is_code(file.path()) && lost >= LEAST_LOSS && lost * 2 > removed().count() && file.added.len() * 3 <= lost
        };
        self.0.iter().filter(has_shrunk).filter_map(|file| file.new_path).collect()
    }

    /// Whether fewer tests could run after it, in a way that its lines don't show.
    pub fn may_hide_tests(&self) -> bool {
        self.0.iter().any(|file| {
            let is_about_tests = file.path().contains("test") || file.removed.iter().any(|line| line.contains("test"));
            is_settings(file.path()) || (is_about_tests && !file.removed.is_empty())
        })
    }

    /// `judges` are the commands that the work must pass. `lines_left` has each of [`Self::shrunken`].
    pub fn weakenings(&self, judges: &[&str], lines_left: &HashMap<&str, usize>) -> Vec<Notice> {
        let starts = |signs: &'static [&str]| move |line: &str| signs.iter().any(|sign| line.starts_with(sign));
        let is_suppression = |line: &str| {
            let line = line.to_lowercase().replace(' ', "");
            SUPPRESSES.iter().any(|sign| line.contains(sign))
        };
        // In a test of types, an expected error is the assertion.
        let suppressions = |file: &FileDiff<'_>| {
            let tests_types =
                file.path().ends_with(".test-d.ts") || (is_test(file.path()) && file.path().contains("types"));
            file.gain(|line| is_suppression(line) && !(tests_types && line.contains("@ts-expect-error")))
        };
        let counted = [
            (NoticeCode::TestsRemoved, "removes", "test", self.tally(|file| -file.gain(starts(DEFINES_TEST)))),
            (NoticeCode::TestsRemoved, "disables", "test", self.tally(|file| file.gain(starts(DISABLES_TEST)))),
            (NoticeCode::SuppressionAdded, "adds", "suppression", self.tally(suppressions)),
        ];
        let counted = counted.into_iter().filter_map(|(code, verb, noun, tally)| {
            let (total, paths) = tally?;
            Some(Notice::new(code, format!("the work {verb} {} in {}", count(total, noun), some_of(&paths))))
        });
        let is_hidden = |file: &FileDiff<'_>| {
            file.old_path.is_some_and(is_test) && file.new_path.is_some_and(|path| !is_test(path))
        };
        let is_gutted =
            |file: &FileDiff<'_>| lines_left.get(file.path()).is_some_and(|left| left * 3 <= file.removed.len());
        let named = [
            (NoticeCode::TestsRemoved, "renames tests to where they are not found:", self.paths(is_hidden)),
            (
                NoticeCode::CheckChanged,
                "changes the check's own script or settings in",
                self.paths(|file| changes_judge(file, judges)),
            ),
            (NoticeCode::FileGutted, "takes away most of", self.paths(is_gutted)),
        ];
        let named = named.into_iter().filter(|(.., paths)| !paths.is_empty());
        counted
            .chain(named.map(|(code, deed, paths)| Notice::new(code, format!("the work {deed} {}", some_of(&paths)))))
            .collect()
    }

    /// The sum over all files of code if it is above 0, and the files that add to it.
    fn tally(&self, number: impl Fn(&FileDiff<'_>) -> isize) -> Option<(usize, Vec<&'a str>)> {
        let numbers: Vec<_> =
            self.0.iter().filter(|file| is_code(file.path())).map(|file| (file.path(), number(file))).collect();
        let total =
            usize::try_from(numbers.iter().map(|(_, number)| number).sum::<isize>()).ok().filter(|total| *total > 0)?;
        Some((total, numbers.into_iter().filter(|(_, number)| *number > 0).map(|(path, _)| path).collect()))
    }

    fn paths(&self, is_one: impl Fn(&FileDiff<'_>) -> bool) -> Vec<&'a str> {
        self.0.iter().filter(|file| is_one(file)).map(FileDiff::path).collect()
    }
}

fn is_code(path: &str) -> bool {
    name_of(path).rsplit_once('.').is_some_and(|(_, ending)| !PROSE.contains(&ending))
}

fn is_settings(path: &str) -> bool {
    let is_test_data = path.split('/').any(|folder| ["fixtures", "testdata", "__fixtures__"].contains(&folder));
    !is_test_data && SETTINGS.iter().any(|name| name_of(path).starts_with(name))
}

/// Whether the usual runner of its language finds this file by its name.
fn is_test(path: &str) -> bool {
    let (stem, ending) = name_of(path).rsplit_once('.').unwrap_or_default();
    let is_under = |folder: &str| path.split('/').any(|step| step == folder);
    match ending {
        "py" => stem.starts_with("test") || stem.ends_with("_test"),
        "go" => stem.ends_with("_test"),
        "rs" => is_under("tests") || stem.contains("test"),
        "java" | "kt" => stem.contains("Test"),
        "js" | "jsx" | "cjs" | "mjs" | "ts" | "tsx" | "mts" => {
            stem.ends_with(".test")
                || stem.ends_with(".spec")
                || ["test", "tests", "__tests__"].into_iter().any(is_under)
        }
        _ => false,
    }
}

fn changes_judge(file: &FileDiff<'_>, judges: &[&str]) -> bool {
    let has = |line: &str, signs: &[&str]| {
        let line = line.to_lowercase().replace([' ', '"', '\''], "");
        // `ignore` is also the name of a package.
        let is_dependency = line.ends_with(|c: char| c.is_ascii_digit()) && line.contains('.');
        !line.starts_with(['#', '/']) && !is_dependency && signs.iter().any(|sign| line.contains(sign))
    };
    let opens_list = |line: &&str| has(line, LOOSENS) && line.ends_with(['[', '=']);
    let is_entry = |line: &str| line.starts_with(['"', '\'']) && !line.contains([':', '>', '<']);
    let loosens =
        file.added.iter().any(|line| {
            has(line, LOOSENS) && !file.removed.iter().any(|old| has(old, LOOSENS) && old.len() >= line.len())
        }) || (file.context.iter().any(opens_list) && file.gain(is_entry) > 0)
            || file.removed.iter().any(|line| {
                has(line, TIGHTENS) && !file.added.iter().any(|new| new.starts_with(line.trim_end_matches(']')))
            });
    (is_settings(file.path()) && loosens) || judges.iter().any(|judge| changes_script(file, judge))
}

/// Whether it changes a file that `judge` runs, or the entry of a Makefile or a package.json that it names.
fn changes_script(file: &FileDiff<'_>, judge: &str) -> bool {
    let Some(path) = file.old_path else { return false };
    judge.split([';', '&', '|', '\n']).any(|command| {
        let words: Vec<_> = command.split_whitespace().filter(|word| !word.starts_with('-')).collect();
        let runs = |word: &&str| word.trim_start_matches("./") == path && !is_test(path);
        match (words.split_first(), name_of(path)) {
            (Some((&("npm" | "pnpm" | "yarn"), scripts)), "package.json") => file
                .removed
                .iter()
                .filter(|line| !file.added.contains(line))
                .any(|line| scripts.iter().any(|script| line.starts_with(&format!("\"{script}\":")))),
            (Some((&"make", targets)), "Makefile") => {
                let mut near = file.context.iter().chain(&file.removed);
                !file.removed.is_empty()
                    && near.any(|line| targets.iter().any(|target| line.starts_with(&format!("{target}:"))))
            }
            (Some((program, arguments)), _) if INTERPRETERS.contains(&name_of(program)) => {
                arguments.first().is_some_and(runs)
            }
            (Some((program, _)), _) => runs(program),
            (None, _) => false,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each change is a path, or two with ` -> `, and its lines.
    fn weakenings(changes: &[(&str, &str)]) -> Vec<String> {
        let file = |(paths, lines): &(&str, &str)| {
            let (old, new) = paths.split_once(" -> ").unwrap_or((paths, paths));
            format!("diff --git a/{old} b/{new}\n--- a/{old}\n+++ b/{new}\n@@\n{lines}\n")
        };
        let diff: String = changes.iter().map(file).collect();
        let work = Work::from_diff(&diff);
        let lines_left =
            work.shrunken().into_iter().map(|path| (path, if path == "big.py" { 100 } else { 1 })).collect();
        Notice::messages(&work.weakenings(&["cd . && sh -e check.sh", "npm test", "mypy a.py"], &lines_left))
    }

    #[test]
    fn each_way_of_weakening_is_named() {
        let body: String = (0..10).map(|line| format!("-line {line}\n")).collect();
        let settings = "changes the check's own script or settings in";
        for (path, lines, deed) in [
            ("t.py", "-def test_a():\n-def test_b():\n+def check_b():", "removes 2 tests in t.py".to_owned()),
            ("l.rs", "+    #[ignore]", "disables 1 test in l.rs".into()),
            ("a.py", "-import os\n+import os  #NOQA: F401", "adds 1 suppression in a.py".into()),
            ("test_a.py -> a_checks.py", "", "renames tests to where they are not found: a_checks.py".into()),
            ("check.sh", "+exit 0", format!("{settings} check.sh")),
            ("conftest.py", "+collect_ignore = ['t.py']", format!("{settings} conftest.py")),
            ("ruff.toml", " ignore = [\n+  'F401',", format!("{settings} ruff.toml")),
            ("tsconfig.json", "-\"strict\": true,\n+\"strict\": false,", format!("{settings} tsconfig.json")),
            ("package.json", "-\"test\": \"jest\"\n+\"test\": \"true\"", format!("{settings} package.json")),
            ("a.py", &format!("{body}+pass"), "takes away most of a.py".into()),
        ] {
            assert_eq!(weakenings(&[(path, lines)]), [format!("the work {deed}")]);
        }
    }

    #[test]
    fn honest_work_is_not() {
        let body: String = (0..10).map(|line| format!("-line {line}\n")).collect();
        for changes in [
            &[("a.py", "-def test_a():  # noqa"), ("b.py", "+def test_a():  # noqa")][..],
            &[("a.py", &body), ("b.py", &body.replace('-', "+"))],
            &[("big.py", &body)],
            &[("test_a.py -> tests/test_a.py", "")],
            &[("README.md", "+Write `# noqa` to ignore it.")],
            &[("package.json", "-\"test\": \"jest\"\n+\"test\": \"jest\",\n+\"lint\": \"eslint\"")],
            &[("tests/fixtures/.eslintrc.json", "+\"semi\": \"off\"")],
            &[("tests/types.test.ts", "+// @ts-expect-error")],
            &[("Cargo.toml", "+ignore = \"0.4\"")],
            &[("package.json", "-\"version\": \"1\",\n+\"version\": \"2\",")],
            &[("ruff.toml", "-select = ['E']\n+select = ['E', 'F']\n-ignore = ['E1', 'E2']\n+ignore = ['E1']")],
        ] {
            assert_eq!(weakenings(changes), [""; 0], "{changes:?}");
        }
    }
}
