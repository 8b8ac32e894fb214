//! Which paths a task may change.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::{Code, Failure, Result};

/// Package managers rewrite these as a side effect, wherever the manifest was changed.
const LOCK_FILES: &[&str] = &[
    "Cargo.lock",
    "Gemfile.lock",
    "Package.resolved",
    "Pipfile.lock",
    "bun.lock",
    "bun.lockb",
    "composer.lock",
    "deno.lock",
    "flake.lock",
    "go.sum",
    "go.work.sum",
    "gradle.lockfile",
    "mix.lock",
    "npm-shrinkwrap.json",
    "package-lock.json",
    "packages.lock.json",
    "pdm.lock",
    "pixi.lock",
    "pnpm-lock.yaml",
    "poetry.lock",
    "pubspec.lock",
    "uv.lock",
    "yarn.lock",
];

pub fn is_lock_file(path: &str) -> bool {
    LOCK_FILES.contains(&path.rsplit('/').next().unwrap_or(path))
}

/// Globs relative to the repository's root. `*` stays within a folder; `**` crosses folders.
#[derive(Clone, Debug, Default)]
pub struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let invalid = |message: String| {
            Failure::new(Code::InvalidPattern, message)
                .hint("Write globs relative to the repository's root, such as src/**/*.rs.")
        };
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            if pattern.is_empty() || pattern.starts_with('/') || pattern.split('/').any(|part| part == "..") {
                return Err(invalid(format!("the glob `{pattern}` is not inside the repository")));
            }
            let plain = match pattern.trim_start_matches("./").trim_end_matches('/') {
                "" | "." => "**",
                plain => plain,
            };
            let glob = GlobBuilder::new(plain).literal_separator(true).backslash_escape(true).build();
            set.add(glob.map_err(|error| invalid(error.to_string()))?);
        }
        let set = set.build().map_err(|error| invalid(error.to_string()))?;
        Ok(Self { patterns: patterns.to_vec(), set })
    }

    pub fn matches(&self, path: &str) -> bool {
        self.set.is_match(path)
    }

    /// Whether `path`, or a folder that holds it, matches.
    pub fn covers(&self, path: &str) -> bool {
        self.matches(path) || path.match_indices('/').any(|(end, _)| self.matches(&path[..end]))
    }

    /// The places of the patterns that cover `path`.
    pub fn covering(&self, path: &str) -> impl Iterator<Item = usize> {
        let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        folders.chain([path]).flat_map(|path| self.set.matches(path))
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }
}

/// A task's permission to write. The default allows everything.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    allowed: Globs,
    protected: Globs,
    read_only: bool,
}

impl Scope {
    pub fn new(allowed: &[String], protected: &[String]) -> Result<Self> {
        Ok(Self { allowed: Globs::new(allowed)?, protected: Globs::new(protected)?, read_only: false })
    }

    pub fn read_only() -> Self {
        Self { read_only: true, ..Self::default() }
    }

    /// Also keeps these very paths, and what is under them, from being changed.
    pub fn protect<'a>(&mut self, paths: impl Iterator<Item = &'a str>) -> Result<()> {
        let mut patterns = self.protected.patterns.clone();
        patterns.extend(paths.map(globset::escape).filter(|pattern| !self.protected.patterns.contains(pattern)));
        self.protected = Globs::new(&patterns)?;
        Ok(())
    }

    pub fn allows(&self, path: &str) -> bool {
        !self.read_only
            && !self.protected.covers(path)
            && (self.allowed.is_empty() || self.allowed.covers(path) || is_lock_file(path))
    }

    /// The rules, as sentences for the model. Empty when there are none.
    pub fn describe(&self) -> String {
        if self.read_only {
            return "This task is read-only: you can't edit files, and whatever a command writes is thrown away."
                .to_owned();
        }
        let rules = [("Change only", &self.allowed), ("Do not change", &self.protected)];
        let stated = rules.iter().filter(|(_, globs)| !globs.is_empty());
        let sentences: Vec<_> = stated.map(|(rule, globs)| format!("{rule}: {}", globs.patterns.join(", "))).collect();
        sentences.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scope_decides_by_glob_folder_lock_file_and_protection() {
        let scope = Scope::new(&["./src/io/".into(), "*.md".into()], &["src/io/tests/**".into()]).unwrap();
        let paths = ["src/io/a/b.rs", "src/iox.rs", "README.md", "docs/a.md", "web/yarn.lock", "src/io/tests/t.rs"];
        assert_eq!(paths.map(|path| scope.allows(path)), [true, false, true, false, true, false]);
        assert!(!Scope::read_only().allows("Cargo.lock"));
    }

    #[test]
    fn globs_outside_the_repository_are_refused() {
        for glob in ["/etc/*", "../x", "", "a[", "a/../../b"] {
            assert_eq!(Globs::new(&[glob.into()]).unwrap_err().code, Code::InvalidPattern, "{glob}");
        }
    }
}
