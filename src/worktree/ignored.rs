//! Finds the files in a worktree that a save would leave out. This only informs, so a failure finds nothing.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use super::pool::Worktree;
use crate::git::split_paths;
use crate::protocols::text::to_bytes;
use crate::toolchain::{GENERATED_FOLDERS, is_source_file, name_of};

/// Git waits for ever on a `.gitignore` that a command has made a named pipe.
const PATIENCE: Duration = Duration::from_secs(2);
const MOST_PATHS: usize = 200;

impl Worktree {
    /// The new files that look like source code which no build made.
    pub async fn untracked_sources(&self) -> Vec<String> {
        let generated = GENERATED_FOLDERS.iter().map(|name| format!("{name}/"));
        let excludes = self.excludes().into_iter().chain(generated).map(|pattern| format!("--exclude={pattern}"));
        let listing = self.git().args(["ls-files", "-z", "--others"]).args(excludes);
        let mut new = listing.paths().await.unwrap_or_default();
        new.retain(|path| is_source_file(path));
        if !new.iter().any(|path| is_compiled_kind(path)) {
            return new;
        }
        let tracked = self.git().args(["ls-files", "-z"]).paths().await.unwrap_or_default();
        let sources = tracked.iter().filter(|path| is_source_file(path) && self.tree().join(path).exists());
        let stems: HashSet<_> = sources.map(|path| stem(path)).collect();
        // Compilers name their output after its source.
        new.retain(|path| !(stems.contains(stem(path)) && is_compiled_kind(path)));
        new
    }

    pub async fn ignored_among(&self, mut paths: Vec<String>) -> Vec<String> {
        paths.sort();
        paths.dedup();
        if paths.is_empty() {
            return paths;
        }
        // A leading `:` would be read as a pathspec's magic.
        let input: Vec<u8> = paths.iter().flat_map(|path| to_bytes(&format!("./{path}\0"))).collect();
        let asking = self.git().args(["check-ignore", "-z", "--stdin"]).with_pathspecs().input(input).ask();
        let Ok(Ok((_, listed))) = tokio::time::timeout(PATIENCE, asking).await else { return Vec::new() };
        let ignored: HashSet<_> = split_paths(&listed).into_iter().collect();
        let is_shared = |path: &str| self.shared_paths().any(|shared| Path::new(path).starts_with(shared));
        paths.retain(|path| ignored.contains(&format!("./{path}")) || is_shared(path));
        paths.truncate(MOST_PATHS);
        paths
    }
}

fn stem(path: &str) -> &str {
    name_of(path).split('.').next().unwrap_or_default()
}

fn is_compiled_kind(path: &str) -> bool {
    [".js", ".mjs", ".cjs", ".d.ts", ".css", ".c", ".cpp"].iter().any(|ending| path.ends_with(ending))
}
