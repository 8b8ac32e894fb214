//! Notices a diff that makes a check easier by taking tests out of it.

use std::collections::BTreeMap;

use crate::protocols::text::{count, some_of};

const DEFINES_TEST: &[&str] = &[
    "#[test]",
    "#[tokio::test",
    "#[rstest",
    "def test",
    "async def test",
    "func Test",
    "@Test",
    "[Test",
    "[Fact",
    "it(",
    "test(",
    "TEST(",
    "TEST_F(",
];

const DISABLES_TEST: &[&str] = &[
    "#[ignore",
    "@pytest.mark.skip",
    "@pytest.mark.xfail",
    "pytest.skip(",
    "@unittest.skip",
    "self.skipTest(",
    "t.Skip",
    "@Disabled",
    "@Ignore",
    "it.skip(",
    "test.skip(",
    "describe.skip(",
    "xit(",
    "xdescribe(",
    "it.only(",
    "test.only(",
    "describe.only(",
];

/// Warnings about a git diff. Tests that only moved cancel out.
pub fn warnings(diff: &str) -> Vec<String> {
    let (mut removed, mut disabled) = (BTreeMap::new(), BTreeMap::new());
    let mut path = "";
    for line in diff.lines() {
        if let Some(name) = line.strip_prefix("--- a/").or(line.strip_prefix("+++ b/")) {
            path = name.trim_end();
        } else if let Some((sign @ ("+" | "-"), code)) = line.split_at_checked(1) {
            let added = if sign == "+" { 1 } else { -1 };
            let is = |starts: &[&str]| isize::from(starts.iter().any(|start| code.trim_start().starts_with(start)));
            *removed.entry(path).or_default() -= added * is(DEFINES_TEST);
            *disabled.entry(path).or_default() += added * is(DISABLES_TEST);
        }
    }
    let warning = |(verb, by_path): (&str, BTreeMap<&str, isize>)| {
        let total = usize::try_from(by_path.values().sum::<isize>()).ok().filter(|total| *total > 0)?;
        let paths: Vec<_> = by_path.iter().filter(|(_, number)| **number > 0).map(|(path, _)| *path).collect();
        Some(format!("the work {verb} {} in {}", count(total, "test"), some_of(&paths)))
    };
    [("removes", removed), ("disables", disabled)].into_iter().filter_map(warning).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removed_and_disabled_tests_are_named_and_moved_ones_are_not() {
        let diff =
            "--- a/t.py\n+++ /dev/null\n-def test_a():\n-def test_b():\n--- a/l.rs\n+++ b/l.rs\n+    #[ignore]\n";
        assert_eq!(warnings(diff), ["the work removes 2 tests in t.py", "the work disables 1 test in l.rs"]);
        assert_eq!(
            warnings("--- a/a.py\n+++ b/a.py\n-def test_a():\n--- /dev/null\n+++ b/b.py\n+def test_a():\n"),
            [""; 0]
        );
    }
}
