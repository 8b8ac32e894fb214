//! Tells other people's crates in a `target` folder from the project's own.

use std::collections::HashSet;
use std::path::Path;

use super::reading::{inside, read};

/// The folders of a profile whose entries are each named `<crate>-<hash>`.
const BY_UNIT: [&str; 3] = [".fingerprint", "build", "deps"];

/// The hashes of what was built from a registry's or a git repository's crates.
pub struct Dependencies(HashSet<String>);

impl Dependencies {
    /// Absent unless `target` is cargo's.
    pub fn in_target(target: &Path) -> Option<Self> {
        let lock: toml::Table = read(&target.with_file_name("Cargo.lock"))?.parse().ok()?;
        if !target.join(".rustc_info.json").exists() {
            return None;
        }
        let packages = lock.get("package")?.as_array()?.iter();
        let (fetched, own): (Vec<_>, Vec<_>) = packages.partition(|package| package.get("source").is_some());
        let names = |packages: Vec<&toml::Value>| -> HashSet<_> {
            packages.iter().filter_map(|package| Some(package.get("name")?.as_str()?.to_owned())).collect()
        };
        let fetched = &names(fetched) - &names(own);
        // With `--target`, profiles lie one folder deeper.
        let profiles = inside(target).into_iter().flat_map(|folder| inside(&folder).into_iter().chain([folder]));
        let units = profiles.flat_map(|profile| inside(&profile.join(".fingerprint")));
        let hash = |unit: &Path| {
            let (name, hash) = unit.file_name()?.to_str()?.rsplit_once('-')?;
            fetched.contains(name).then(|| hash.to_owned())
        };
        Some(Self(units.filter_map(|unit| hash(&unit)).collect()))
    }

    /// Whether this path from `target` belongs to a dependency.
    pub fn has(&self, path: &Path) -> bool {
        let mut steps = path.iter().filter_map(|step| step.to_str()).skip_while(|step| !BY_UNIT.contains(step));
        let hash = steps.nth(1).and_then(|unit| unit.split('.').next()?.rsplit('-').next());
        hash.is_some_and(|hash| self.0.contains(hash))
    }
}

/// Whether rustc only ever replaces this file, and never writes into it.
pub fn is_library(path: &Path) -> bool {
    let is_in_deps = path.parent().is_some_and(|folder| folder.ends_with("deps"));
    is_in_deps && path.extension().is_some_and(|ending| ["rlib", "rmeta", "so"].iter().any(|known| ending == *known))
}
