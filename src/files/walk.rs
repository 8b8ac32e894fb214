//! Lists a tree as git sees it: `.gitignore` is honoured and symlinks aren't followed.
//!
//! The `ignore` crate's walker opens paths itself, so only its rules are used here.

use ignore::gitignore::Gitignore;

use super::Files;
use super::ignores::parse_ignores;
use super::paths::{LastLink, io_failure, join, os_path, path_text};
use crate::model::{Globs, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    File,
    Folder,
    Other,
}

/// A file to search.
pub struct Candidate {
    pub path: String,
    /// The caller named this very file.
    pub named: bool,
}

impl Files {
    /// What lies under a resolved folder, in order, down to `max_depth` levels.
    pub(super) fn walk(&self, folder: &str, max_depth: usize) -> Vec<(String, Kind)> {
        let mut rules = self.outer_ignores.clone();
        if !folder.is_empty() {
            let above = std::iter::once("").chain(folder.match_indices('/').map(|(end, _)| &folder[..end]));
            rules.extend(above.filter_map(|above| self.ignores_in(above)));
        }
        let mut found = Vec::new();
        self.descend(folder, max_depth.min(200), &mut rules, &mut found);
        found
    }

    fn descend(&self, folder: &str, depth: usize, rules: &mut Vec<Gitignore>, found: &mut Vec<(String, Kind)>) {
        let Ok(entries) = self.dir.read_dir(os_path(folder)) else { return };
        let describe = |entry: cap_std::fs::DirEntry| {
            let kind = entry.file_type().ok()?;
            let kind = if kind.is_dir() {
                Kind::Folder
            } else if kind.is_file() {
                Kind::File
            } else {
                Kind::Other
            };
            Some((path_text(entry.file_name().as_ref()), kind))
        };
        let mut entries: Vec<_> = entries.flatten().filter_map(describe).filter(|(name, _)| name != ".git").collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let outer = rules.len();
        if entries.iter().any(|(name, _)| name == ".gitignore") {
            rules.extend(self.ignores_in(folder));
        }
        for (name, kind) in entries {
            let path = join(folder, &name);
            let absolute = self.root.join(os_path(&path));
            let verdict = rules
                .iter()
                .rev()
                .map(|rule| rule.matched(&absolute, kind == Kind::Folder))
                .find(|verdict| !verdict.is_none());
            if verdict.is_some_and(|verdict| verdict.is_ignore()) {
                continue;
            }
            found.push((path.clone(), kind));
            if kind == Kind::Folder && depth > 1 {
                self.descend(&path, depth - 1, rules, found);
            }
        }
        rules.truncate(outer);
    }

    fn ignores_in(&self, folder: &str) -> Option<Gitignore> {
        let base = if folder.is_empty() { self.root.clone() } else { self.root.join(os_path(folder)) };
        parse_ignores(&base, &self.read_bytes(&join(folder, ".gitignore")).ok()?)
    }

    /// The files that files, folders and globs name, in order and once each. No name means all.
    pub(super) fn candidates(&self, names: &[impl AsRef<str>]) -> Result<Vec<Candidate>> {
        let under = |folder: &str| {
            let files = self.walk(folder, usize::MAX).into_iter().filter(|(_, kind)| *kind == Kind::File);
            files.map(|(path, _)| Candidate { path, named: false })
        };
        let mut candidates: Vec<_> = if names.is_empty() { under("").collect() } else { Vec::new() };
        for name in names {
            let path = self.resolve(name.as_ref(), LastLink::Follow)?;
            match (self.dir.metadata(os_path(&path)), path.find(['*', '?', '[', '{'])) {
                (Ok(about), _) if about.is_dir() => candidates.extend(under(&path)),
                (Ok(_), _) => candidates.push(Candidate { path, named: true }),
                (Err(error), None) => return Err(io_failure(&path, &error)),
                (Err(_), Some(wildcard)) => {
                    let glob = Globs::new(&[anywhere(&path)])?;
                    candidates
                        .extend(under(super::paths::parent(&path[..wildcard])).filter(|file| glob.covers(&file.path)));
                }
            }
        }
        candidates.sort_by(|a, b| (&a.path, b.named).cmp(&(&b.path, a.named)));
        candidates.dedup_by(|a, b| a.path == b.path);
        Ok(candidates)
    }
}

/// As in `.gitignore`, a glob without a slash matches in any folder.
pub fn anywhere(glob: &str) -> String {
    if glob.contains('/') { glob.to_owned() } else { format!("**/{glob}") }
}
