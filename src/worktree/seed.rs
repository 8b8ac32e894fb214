//! Chooses which of the user's ignored files go into a layer.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::disk;
use super::layer::Kind;
use crate::files::os_path;
use crate::git::Repo;
use crate::model::{Globs, Result};
use crate::toolchain::{self, GENERATED, name_of, node};

pub(super) struct Selection {
    pub paths: Vec<(String, Kind)>,
    /// The entries of `project.shared` that chose nothing.
    pub unmatched: Vec<String>,
}

/// What git ignores in the user's checkout. A folder stands for all that it holds.
pub async fn ignored_paths(repo: &Repo) -> Result<Vec<String>> {
    let listing = repo.git().args(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]);
    Ok(listing.paths().await?.iter().map(|path| path.trim_end_matches('/').to_owned()).collect())
}

/// The paths that `project.shared` stands for.
pub fn shared_globs(names: &[String]) -> Result<Globs> {
    let generated = GENERATED.iter().filter(|_| !names.is_empty()).map(|glob| (*glob).to_owned());
    Globs::new(&names.iter().map(|name| glob_of(name)).chain(generated).collect::<Vec<_>>())
}

fn glob_of(name: &str) -> String {
    if name.trim_end_matches('/').contains('/') { name.to_owned() } else { format!("**/{name}") }
}

pub(super) fn select(root: &Path, mut ignored: Vec<String>, names: &[String], has_setup: bool) -> Result<Selection> {
    // Git doesn't list what lies inside an ignored folder.
    let is_inside_ignored = |name: &&str| {
        ignored.iter().any(|folder| Path::new(name).starts_with(folder)) && disk::is_own(&root.join(name))
    };
    let literal = names.iter().map(|name| name.trim_start_matches("./").trim_end_matches('/'));
    let nested: Vec<_> =
        literal.chain(GENERATED.iter().copied()).filter(is_inside_ignored).map(str::to_owned).collect();
    ignored.extend(nested);
    ignored.sort_by(|one, other| Path::new(one).cmp(Path::new(other)));

    let wanted = shared_globs(names)?;
    let has_node =
        ignored.iter().any(|path| wanted.matches(path) && matches!(name_of(path), "node_modules" | ".pnp.cjs"));
    let named = Globs::new(&names.iter().map(|name| glob_of(name)).collect::<Vec<_>>())?;
    // Setup must generate these itself, or the user's would hide that it no longer does.
    let is_for_setup =
        |path: &str| has_setup && !named.matches(path) && (path.ends_with(".py") || path.ends_with(".egg-info"));
    let kind = |path: &String| {
        let file = root.join(os_path(path));
        match wanted.matches(path) && !is_for_setup(path) {
            _ if has_node && is_imported(&file) => Some(Kind::Output),
            true if toolchain::holds_output(&file) => Some(Kind::Incremental),
            true => Some(Kind::Dependencies),
            false => None,
        }
    };
    let mut paths: Vec<_> = ignored.iter().filter_map(|path| Some((path.clone(), kind(path)?))).collect();
    paths.dedup_by(|(inner, _), (outer, _)| Path::new(inner).starts_with(outer));

    let mut unmatched = Vec::new();
    for name in names {
        let glob = Globs::new(&[glob_of(name)])?;
        unmatched.extend((!ignored.iter().any(|path| glob.matches(path))).then(|| name.clone()));
    }
    Ok(Selection { paths, unmatched })
}

/// Whether the package beside it names it as its entry.
fn is_imported(path: &Path) -> bool {
    let package = path.parent().filter(|_| !toolchain::holds_packages(path)).and_then(node::Package::in_folder);
    package.is_some_and(|package| package.entry_folders().iter().any(|name| path.ends_with(name)))
}

impl Selection {
    /// It changes whenever one of the files does.
    pub fn fingerprint(&self, root: &Path) -> io::Result<String> {
        let mut hash = sha1_smol::Sha1::new();
        for (path, kind) in &self.paths {
            let mut add = |inside: &Path, about: &std::fs::Metadata| {
                [inside.as_os_str().as_bytes(), &about.len().to_le_bytes(), &disk::modified(about).to_le_bytes()]
                    .iter()
                    .for_each(|part| hash.update(part));
            };
            let source = root.join(os_path(path));
            let Some(about) = disk::unless_gone(source.symlink_metadata())? else { continue };
            add(Path::new(&format!("{kind:?} {path}")), &about);
            if about.is_dir() {
                let denied = disk::walk_readable(&source, &mut |inside, entry| {
                    add(inside, &entry.metadata()?);
                    Ok(true)
                })?;
                denied.iter().for_each(|path| hash.update(path.as_os_str().as_bytes()));
            }
        }
        Ok(hash.digest().to_string())
    }
}
