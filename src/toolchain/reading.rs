//! Looks at files that may be absent, or not what their names say.

use std::path::{Path, PathBuf};

/// What a folder holds, in order. One that can't be read holds nothing.
pub fn inside(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// A command may have put a pipe in a file's place, and reading that would never end.
pub fn read(file: &Path) -> Option<String> {
    file.is_file().then(|| std::fs::read_to_string(file).ok()).flatten()
}
