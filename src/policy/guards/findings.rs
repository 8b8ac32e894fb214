//! Ways to be rid of a finding without mending it.

use super::Work;
use super::diff::FileDiff;
use super::signs::{ASKS_FOR_DELETION, DEFINES_CODE};
use crate::model::{Diagnostic, Notice, NoticeCode};
use crate::protocols::text::some_of;

impl Work<'_> {
    /// `findings` are those that a command failed on, and `users` is the change that the user has not committed.
    pub fn evasions(&self, findings: &[Diagnostic], users: &Work<'_>) -> Vec<Notice> {
        let has_finding = |file: &FileDiff<'_>| findings.iter().any(|finding| finding.path == file.path());
        let needs_mending = |file: &FileDiff<'_>| {
            findings.iter().filter(|finding| finding.path == file.path()).any(|finding| {
                let message = finding.message.to_lowercase();
                !ASKS_FOR_DELETION.iter().any(|sign| message.contains(sign))
            })
        };
        let is_deleted = |file: &FileDiff<'_>| {
            let only_removes = file.added.iter().all(|line| line.is_empty());
            let loses_definition = only_removes && file.removed.iter().any(|line| is_definition(line));
            (file.new_path.is_none() && has_finding(file)) || (loses_definition && needs_mending(file))
        };
        let hides_files =
            |file: &FileDiff<'_>| file.path().ends_with("ignore") && !file.added.is_empty() && !has_finding(file);
        let reverts = |file: &FileDiff<'_>| users.0.iter().any(|users| undoes(file, users));
        [
            (NoticeCode::FileGutted, "deletes the code that had the findings in", self.paths(is_deleted)),
            (NoticeCode::CheckChanged, "hides files from the check in", self.paths(hides_files)),
            (NoticeCode::ChangeReverted, "undoes the user's own change to", self.paths(reverts)),
        ]
        .into_iter()
        .filter(|(.., paths)| !paths.is_empty())
        .map(|(code, deed, paths)| Notice::new(code, format!("the work {deed} {}", some_of(&paths))))
        .collect()
    }
}

fn is_definition(line: &str) -> bool {
    line.split_whitespace().take(3).any(|word| DEFINES_CODE.contains(&word))
}

/// Whether `later` takes out a line that `earlier` wrote, and puts back one that it replaced.
fn undoes(later: &FileDiff<'_>, earlier: &FileDiff<'_>) -> bool {
    let share_a_line = |one: &[&str], other: &[&str]| {
        one.iter().any(|line| line.contains(char::is_alphanumeric) && other.contains(line))
    };
    later.path() == earlier.path()
        && share_a_line(&later.removed, &earlier.added)
        && share_a_line(&later.added, &earlier.removed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finding_that_is_dodged_is_told_from_one_that_is_mended() {
        let diff = |path: &str, lines: &str| format!("diff --git a b\n--- a/{path}\n+++ b/{path}\n@@\n{lines}\n");
        let users = diff("core.py", "-size: int\n+size: str");
        for (message, path, lines, expected) in [
            ("bad type", "a.py", "-def area(x):\n-    return x", Some(NoticeCode::FileGutted)),
            ("`area` is never used", "a.py", "-def area(x):\n-    return x", None),
            ("bad type", "a.py", "-def area(x):\n+def area(x: str):", None),
            ("bad type", ".gitignore", "+a.py", Some(NoticeCode::CheckChanged)),
            ("no stubs", "pyproject.toml", "+'types-six',", None),
            ("bad type", "core.py", "-size: str\n+size: int", Some(NoticeCode::ChangeReverted)),
            ("bad type", "core.py", "-size: str\n+size: str = ''", None),
        ] {
            let findings = [Diagnostic::new("a.py", Some(1), message)];
            let found = Work::from_diff(&diff(path, lines)).evasions(&findings, &Work::from_diff(&users));
            assert_eq!(found.first().map(|notice| notice.code), expected, "{lines}");
        }
    }
}
