//! Makes a repository's layers, finds them again, and clears the old ones.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{self, Time, blocking};
use super::layer::{About, Layer};
use super::pool::Worktree;
use crate::files::os_path;
use crate::git::Repo;
use crate::model::{Code, Globs, Oid, OrFail, Result, digest_of, is_lock_file};
use crate::sandbox::{Host, PACKAGE_CACHES, Place};

const MANIFESTS: &[&str] = &[
    "Cargo.toml",
    "Gemfile",
    "Pipfile",
    "build.gradle",
    "build.gradle.kts",
    "composer.json",
    "deno.json",
    "environment.yml",
    "go.mod",
    "go.work",
    "mix.exs",
    "package.json",
    "pnpm-workspace.yaml",
    "pom.xml",
    "pubspec.yaml",
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
];

/// Unused layers beyond these few are deleted when a new one is made.
const KEPT: [(&str, usize); 2] = [("seed-", 1), ("setup-", 4)];

/// Whether a change to this file can change what the setup command fetches.
pub fn is_manifest(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    MANIFESTS.contains(&name)
        || is_lock_file(name)
        || name.ends_with(".csproj")
        || (path.contains("requirements") && name.ends_with(".txt"))
}

/// A repository's layers.
pub struct Layers(pub Arc<Repo>);

impl Layers {
    fn folder(&self) -> PathBuf {
        self.0.state.join("layers")
    }

    /// A snapshot of the user's ignored folders that `names` match, if they have any.
    pub async fn seed(&self, names: &[String]) -> Result<Option<Arc<Layer>>> {
        let repo = &self.0;
        let wanted = Globs::new(
            &names
                .iter()
                .map(|name| if name.contains('/') { name.clone() } else { format!("**/{name}") })
                .collect::<Vec<_>>(),
        )?;
        let ignored = repo
            .git()
            .args(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"])
            .paths()
            .await?;
        let mut folders: Vec<_> = ignored
            .iter()
            .filter_map(|path| path.strip_suffix('/'))
            .filter(|path| wanted.matches(path))
            .map(str::to_owned)
            .collect();
        folders.dedup_by(|inner, outer| Path::new(inner).starts_with(outer));
        if folders.is_empty() {
            return Ok(None);
        }
        let (root, listed) = (repo.root.clone(), folders.clone());
        let name =
            format!("seed-{}", blocking("reading the shared folders", move || fingerprint(&root, &listed)).await?);
        if let Some(layer) = self.find(&name) {
            return Ok(Some(layer));
        }
        // File times come from a clock that lags this one by a few milliseconds.
        let began = disk::now() - 20_000_000;
        let tree = repo.working_tree().await?;
        let sources = repo.entries(&tree).await?;
        let (draft, root, earlier) = (self.draft()?, repo.root.clone(), self.newest_first("seed-").into_iter().next());
        let copy = move || {
            let places: Vec<_> = folders.iter().map(|folder| Place::Tree(folder.clone())).collect();
            for (folder, place) in folders.iter().zip(&places) {
                let earlier = earlier.as_ref().map(|layer| place.under(&layer.join("0")));
                copy_folder(&root.join(folder), &place.under(&draft.path().join("0")), earlier.as_deref())?;
            }
            // Read after the copy: a source that was edited meanwhile may be in some artefact.
            let sources = source_times(&root, sources.iter().map(|entry| entry.path.as_str()), began);
            Ok((draft, About { places, origin: root, tree, sources, made_at: disk::now(), lock_files: Vec::new() }))
        };
        let (draft, about) = blocking("copying the shared folders", copy).await?;
        self.publish(draft, &about, &name).await.map(Some)
    }

    /// The name of the layer that `command` makes from these manifests.
    pub async fn setup_name(&self, command: &str, commit: &Oid, host: &Host) -> Result<String> {
        let mut key = format!("{command}\0{}\0{}", host.level(), host.has_overlays());
        // A script that the command names is part of the command.
        for entry in self
            .0
            .entries(commit)
            .await?
            .iter()
            .filter(|entry| is_manifest(&entry.path) || command.contains(&entry.path))
        {
            key.extend(["\0", &entry.path, &entry.oid]);
        }
        Ok(format!("setup-{}", digest_of(key.as_bytes())))
    }

    pub fn find(&self, name: &str) -> Option<Arc<Layer>> {
        let folder = self.folder().join(name);
        let lock = File::open(folder.join("about.json")).ok()?;
        lock.try_lock_shared().ok()?;
        let about = serde_json::from_slice(&fs::read(folder.join("about.json")).ok()?).ok()?;
        let _ = disk::set_modified(&folder, disk::now());
        Some(Arc::new(Layer { folder, about, _lock: lock }))
    }

    /// Makes a layer of what the setup command left in a worktree that had `commit` checked out.
    pub async fn keep_setup(&self, name: &str, worktree: &Worktree, commit: &Oid, host: &Host) -> Result<Arc<Layer>> {
        let began = disk::changed(&worktree.folder.join("stamp").metadata().or_fail(Code::Io, "a worktree's stamp")?);
        // Without a ref or an ignore rule to say otherwise, what setup made is a dependency.
        let made = worktree.git().args(["ls-files", "-z", "--others", "--directory"]).paths().await?;
        let changed = worktree.git().args(["ls-files", "-z", "--modified"]).paths().await?;
        let lock_files: Vec<_> = made.iter().chain(&changed).filter(|path| is_lock_file(path)).cloned().collect();
        let made = made
            .iter()
            .map(|path| path.trim_end_matches('/'))
            .filter(|path| !is_lock_file(path) && !path.ends_with("__pycache__"));
        let mut places: Vec<_> =
            made.map(|path| Place::Tree(path.to_owned())).chain(worktree.shared.iter().cloned()).collect();
        places.extend(PACKAGE_CACHES.iter().map(|cache| Place::Home((*cache).to_owned())));
        places.sort();
        places.dedup();

        let (draft, spec, seed) = (self.draft()?, worktree.spec(host), worktree.layer.clone());
        let moves: Vec<_> =
            places.into_iter().map(|place| (worktree.real_path(&place), spec.upper(&place), place)).collect();
        let (tree, sources) = tokio::try_join!(self.0.tree_of(commit), self.0.entries(commit))?;
        let origin = host.visible_root(&spec.tree, &spec.checkout).to_owned();
        let gather = move || {
            let mut places = Vec::new();
            for (real, upper, place) in moves {
                if upper.is_dir() {
                    disk::move_to(&upper, &place.under(&draft.path().join("1")))?;
                    for lower in seed.iter().flat_map(|seed| seed.stack(&place)) {
                        copy_folder(&lower, &place.under(&draft.path().join("0")), Some(&lower))?;
                    }
                } else if is_own(&real) {
                    disk::move_to(&real, &place.under(&draft.path().join("0")))?;
                } else {
                    continue;
                }
                places.push(place);
            }
            let mut lock_files = lock_files;
            lock_files.retain(|path| {
                is_own(&spec.tree.join(path))
                    && disk::move_to(&spec.tree.join(path), &draft.path().join("locks").join(path)).is_ok()
            });
            let sources = source_times(&spec.tree, sources.iter().map(|entry| entry.path.as_str()), began);
            Ok((draft, About { places, origin, tree, sources, made_at: disk::now(), lock_files }))
        };
        let (draft, about) = blocking("keeping what setup made", gather).await?;
        self.publish(draft, &about, name).await
    }

    fn draft(&self) -> Result<tempfile::TempDir> {
        let folder = self.folder();
        fs::create_dir_all(&folder)
            .and_then(|()| tempfile::Builder::new().prefix("draft-").tempdir_in(&folder))
            .or_fail(Code::Io, folder.display())
    }

    async fn publish(&self, draft: tempfile::TempDir, about: &About, name: &str) -> Result<Arc<Layer>> {
        let write = || fs::write(draft.path().join("about.json"), serde_json::to_vec(about)?);
        write().or_fail(Code::Io, draft.path().display())?;
        // If another process was quicker, its layer is as good.
        let renamed = fs::rename(draft.path(), self.folder().join(name));
        let layer = self
            .find(name)
            .ok_or_else(|| renamed.err().unwrap_or(io::ErrorKind::NotFound.into()))
            .or_fail(Code::Io, name)?;
        let old: Vec<_> =
            KEPT.iter().flat_map(|(prefix, kept)| self.newest_first(prefix).into_iter().skip(*kept)).collect();
        blocking("clearing old layers", move || {
            disk::remove(draft.path()).and_then(|()| old.iter().try_for_each(|layer| remove_if_unused(layer)))
        })
        .await?;
        Ok(layer)
    }

    fn newest_first(&self, prefix: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let mut layers: Vec<_> = entries
            .filter(|entry| entry.file_name().as_bytes().starts_with(prefix.as_bytes()))
            .map(|entry| entry.path())
            .collect();
        layers.sort_by_cached_key(|layer| std::cmp::Reverse(layer.metadata().map(|about| disk::modified(&about)).ok()));
        layers
    }
}

/// Whether `path` is there, with no link on the way that a command could have aimed elsewhere.
fn is_own(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}

pub(super) fn remove_if_unused(layer: &Path) -> io::Result<()> {
    let lock = File::open(layer.join("about.json"));
    if lock.as_ref().is_ok_and(|lock| lock.try_lock().is_err()) {
        return Ok(());
    }
    disk::remove(&layer.join("about.json")).and_then(|()| disk::remove(layer))
}

fn fingerprint(root: &Path, folders: &[String]) -> io::Result<String> {
    let mut hash = sha1_smol::Sha1::new();
    for folder in folders {
        hash.update(folder.as_bytes());
        disk::walk(&root.join(folder), &mut |path, entry| {
            let about = entry.metadata()?;
            [path.as_os_str().as_bytes(), &about.len().to_le_bytes(), &disk::modified(&about).to_le_bytes()]
                .iter()
                .for_each(|part| hash.update(part));
            Ok(true)
        })?;
    }
    Ok(hash.digest().to_string())
}

/// Copies a folder. Files that an `earlier` copy has unchanged are linked, so a refresh is cheap.
fn copy_folder(from: &Path, to: &Path, earlier: Option<&Path>) -> io::Result<()> {
    fs::create_dir_all(to)?;
    disk::walk(from, &mut |inside, entry| {
        let (about, target) = (entry.metadata()?, to.join(inside));
        let twin = earlier
            .map(|earlier| earlier.join(inside))
            .filter(|twin| twin.symlink_metadata().is_ok_and(|old| disk::is_same_file(&old, &about)));
        if about.is_dir() {
            fs::create_dir(target)?;
        } else if entry.file_name() != ".env" && twin.is_none_or(|twin| fs::hard_link(twin, &target).is_err()) {
            disk::copy_entry(&entry.path(), &target, &about)?;
        }
        Ok(true)
    })
}

/// The modification times of the sources that nobody has touched since `since`.
fn source_times<'a>(root: &Path, paths: impl Iterator<Item = &'a str>, since: Time) -> HashMap<String, Time> {
    let time = |path: &str| {
        let about = root
            .join(os_path(path))
            .symlink_metadata()
            .ok()
            .filter(|about| !about.is_dir() && disk::changed(about) < since)?;
        Some((path.to_owned(), disk::modified(&about)))
    };
    paths.filter_map(time).collect()
}
