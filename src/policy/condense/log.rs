//! A command's output, and what each language's reader needs to find failures in it.

use std::sync::LazyLock;

use regex::Regex;

/// How far a failure's report may reach, which keeps the time linear.
const MAX_SECTION_LINES: usize = 400;

/// Dependencies' code, which is not the project's to mend.
const FOREIGN: [&str; 6] = ["node_modules/", "site-packages/", ".venv/", "vendor/", "target/", "library/"];

pub struct Finding {
    pub test: Option<String>,
    pub message: String,
    /// `file:line`.
    pub place: Option<String>,
}

pub struct Log<'a> {
    pub text: &'a str,
    pub lines: Vec<&'a str>,
    /// Where the project lay, with a closing slash.
    pub root: String,
}

impl<'a> Log<'a> {
    pub fn new(text: &'a str, root: &str) -> Self {
        let lines = text.lines().map(|line| &line[..line.floor_char_boundary(1000)]).collect();
        Self { text, lines, root: format!("{root}/") }
    }

    /// Each line that `start` makes something of, with the lines up to the next such one or to one that `ends`.
    pub fn sections<T>(
        &self,
        start: impl Fn(&'a str) -> Option<T>,
        ends: impl Fn(&str) -> bool,
    ) -> Vec<(usize, T, &[&'a str])> {
        let section = |(at, line): (usize, &&'a str)| {
            let heading = start(line)?;
            let length = self.lines[at + 1..]
                .iter()
                .take(MAX_SECTION_LINES)
                .take_while(|line| !ends(line) && start(line).is_none())
                .count();
            Some((at, heading, &self.lines[at + 1..at + 1 + length]))
        };
        self.lines.iter().enumerate().filter_map(section).collect()
    }

    /// The `file:line` that a line names, if that is the project's own code.
    pub fn own_place(&self, line: &str) -> Option<String> {
        static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([^\s("'`:]+\.[A-Za-z]\w*)(?::|", line )(\d+)"#));
        let line = line.replace(&format!("file://{}", self.root), "").replace(&self.root, "");
        let found = PLACE.captures(&line)?;
        let is_foreign = |folder: &&str| found[1].starts_with(folder) || found[1].contains(&format!("/{folder}"));
        self.place(&found[1], &found[2]).filter(|place| !place.starts_with("..") && !FOREIGN.iter().any(is_foreign))
    }

    /// For a path that a tool gave apart from its other words, and that may so hold spaces.
    pub fn place(&self, path: &str, line: &str) -> Option<String> {
        let path = self.relative(path);
        let is_outside = path.is_empty() || path.starts_with(['/', '<']) || path.contains("node_modules/");
        (!is_outside && !line.is_empty()).then(|| format!("{path}:{line}"))
    }

    /// `path` from the project's root, if it lies there.
    pub fn relative<'p>(&self, path: &'p str) -> &'p str {
        let path = path.trim_start_matches("file://");
        path.strip_prefix(&self.root).unwrap_or(path).trim_start_matches("./")
    }
}

pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid regex")
}

/// The lines that say something, less the indentation that they share.
pub fn join<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let lines: Vec<_> = lines.into_iter().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    let margin = lines.iter().map(|line| line.len() - line.trim_start_matches([' ', '\t']).len()).min().unwrap_or(0);
    lines.iter().map(|line| &line[margin..]).collect::<Vec<_>>().join("\n")
}
