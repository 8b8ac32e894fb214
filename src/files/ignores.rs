//! Reads `.gitignore` rules.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::protocols::text;

/// The rules that reach `root` from the rest of its repository, outermost first.
pub fn outer_ignores(root: &Path) -> Vec<Gitignore> {
    let Some(top) = root.ancestors().find(|folder| folder.join(".git").exists()) else { return Vec::new() };
    let above = root.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
    let mut sources: Vec<_> = above.map(|folder| (folder, ".gitignore")).collect();
    sources.push((top, ".git/info/exclude"));
    sources
        .into_iter()
        .rev()
        .filter_map(|(folder, name)| parse_ignores(folder, &std::fs::read(folder.join(name)).ok()?))
        .collect()
}

pub fn parse_ignores(base: &Path, bytes: &[u8]) -> Option<Gitignore> {
    let mut builder = GitignoreBuilder::new(base);
    for line in text::decode_document(bytes)?.lines() {
        // Git passes over a line that it can't read.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok()
}
