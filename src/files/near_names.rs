//! Finds the file that a nearly right path means, so that no twin is made beside it.

use std::collections::HashMap;

use super::Files;
use super::paths::{join, not_found, parent};
use crate::model::{Failure, did_you_mean};
use crate::policy::twins::key;
use crate::protocols::text::{name_of, some_of};

/// For each folder, its entries by their key and whether they are folders.
pub type Listings = HashMap<String, HashMap<(String, bool), String>>;

impl Files {
    /// For a path that does not exist, the twin of its first missing step. Each folder is read once for `listings`.
    pub(super) fn twin_of(&self, path: &str, listings: &mut Listings) -> Option<String> {
        let mut ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
        let missing = &path[..ends.find(|&end| !self.has(&path[..end]))?];
        let (folder, name) = missing.rsplit_once('/').unwrap_or(("", missing));
        let list = || self.names_in(folder).map(|(name, is_folder)| ((key(&name), is_folder), name)).collect();
        let twin = listings.entry(folder.to_owned()).or_insert_with(list).get(&(key(name), missing != path))?;
        Some(join(folder, twin))
    }

    /// That a path does not exist, and which one may be meant.
    pub(super) fn missing(&self, path: &str) -> Failure {
        if let Some(twin) = self.twin_of(path, &mut Listings::new()) {
            return not_found(path).hint(format!("There is `{twin}`."));
        }
        let name = |path: &str| key(name_of(path));
        let (wanted, entries) = (name(path), self.walk("", usize::MAX));
        let namesakes: Vec<_> = entries.iter().map(|(path, _)| path).filter(|path| name(path) == wanted).collect();
        let siblings = entries.iter().map(|(other, _)| other.as_str()).filter(|other| parent(other) == parent(path));
        let hint = (!namesakes.is_empty()).then(|| format!("That name is at: {}.", some_of(&namesakes)));
        hint.or_else(|| did_you_mean(path, siblings)).into_iter().fold(not_found(path), Failure::hint)
    }

    /// A warning for a file in a new top folder, if it may be one that exists further down.
    pub(super) fn misplaced(&self, path: &str) -> Option<String> {
        path.split_once('/').filter(|(top, _)| !self.has(top))?;
        let (other, _) =
            self.walk("", usize::MAX).into_iter().find(|(other, _)| other.ends_with(&format!("/{path}")))?;
        Some(format!("{path} is a new file, and {other} is as it was. If you meant that one, delete the new one"))
    }
}
