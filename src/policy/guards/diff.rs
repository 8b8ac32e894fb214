//! The lines that a git diff adds and removes, file by file.

#[derive(Debug, Default)]
pub struct FileDiff<'a> {
    /// Absent for a new file.
    pub old_path: Option<&'a str>,
    /// Absent for a deleted file.
    pub new_path: Option<&'a str>,
    pub removed: Vec<&'a str>,
    pub added: Vec<&'a str>,
    /// The unchanged lines around those.
    pub context: Vec<&'a str>,
}

impl<'a> FileDiff<'a> {
    pub fn path(&self) -> &'a str {
        self.new_path.or(self.old_path).unwrap_or_default()
    }

    /// How many more of the lines that `is_one` picks it has now.
    pub fn gain(&self, is_one: impl Fn(&str) -> bool) -> isize {
        let count = |lines: &[&str]| lines.iter().filter(|line| is_one(line)).count() as isize;
        count(&self.added) - count(&self.removed)
    }
}

/// A line that is only indented anew, or gets a comma since another follows it, is the same line.
fn tidy(line: &str) -> &str {
    line.trim().trim_end_matches(',')
}

pub fn parse(diff: &str) -> Vec<FileDiff<'_>> {
    let (mut files, mut is_in_hunk) = (Vec::<FileDiff<'_>>::new(), false);
    for line in diff.lines() {
        if line.starts_with("diff --git ") {
            files.push(FileDiff::default());
            is_in_hunk = false;
        }
        let Some(file) = files.last_mut() else { continue };
        let path = |prefixes: [&str; 3]| {
            Some(prefixes.iter().find_map(|prefix| line.strip_prefix(prefix))?.trim_end_matches(['\t', '"']))
        };
        match line.split_at_checked(1).filter(|_| is_in_hunk) {
            Some(("+", text)) => file.added.push(tidy(text)),
            Some(("-", text)) => file.removed.push(tidy(text)),
            Some((" ", text)) => file.context.push(text.trim()),
            _ if line.starts_with("@@") => is_in_hunk = true,
            _ => {
                file.old_path = path(["--- a/", "--- \"a/", "rename from "]).or(file.old_path);
                file.new_path = path(["+++ b/", "+++ \"b/", "rename to "]).or(file.new_path);
            }
        }
    }
    files
}
