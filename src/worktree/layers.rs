//! Makes a repository's layers, finds them again, and clears the old ones.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{self, blocking};
use super::draft::{Draft, Twins};
use super::inputs::setup_inputs;
use super::layer::{Kind, Layer};
use super::pool::Worktree;
use super::seed::{ignored_paths, select, shared_globs};
use super::sharing::has_only_edits;
use crate::files::os_path;
use crate::git::Repo;
use crate::model::{Code, Oid, OrFail, Result, digest_of, is_lock_file};
use crate::sandbox::{CACHES, Host};
use crate::toolchain::{self, name_of};

/// Installers make these, beside the folders that hold packages. Nothing in them comes from the project's sources.
const INSTALLED: &[&str] = &[".bundle", ".eggs", ".gradle", ".husky", ".nox", ".pixi", ".pnpm-store", ".tox", ".yarn"];
const LITTER: &[&str] = &["__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"];

/// Unused layers beyond these few are deleted when a new one is made.
const KEPT: [(&str, usize); 2] = [("seed-", 1), ("setup-", 4)];

/// A repository's layers.
pub struct Layers(pub Arc<Repo>);

impl Layers {
    fn folder(&self) -> PathBuf {
        self.0.state.join("layers")
    }

    /// A snapshot of the user's ignored files that `names` match, if they have any, and the names that match none.
    pub async fn seed(&self, names: &[String], has_setup: bool) -> Result<(Option<Arc<Layer>>, Vec<String>)> {
        let (root, selection) =
            (self.0.root.clone(), select(&self.0.root, ignored_paths(&self.0).await?, names, has_setup)?);
        let unmatched = selection.unmatched.clone();
        if selection.paths.is_empty() {
            return Ok((None, unmatched));
        }
        let paths = selection.paths.clone();
        let name =
            format!("seed-{}", blocking("reading the shared folders", move || selection.fingerprint(&root)).await?);
        if let Some(layer) = self.find(&name) {
            return Ok((Some(layer), unmatched));
        }
        // File times come from a clock that lags this one by a few milliseconds.
        let began = disk::now() - 20_000_000;
        let mut draft = self.draft(self.0.root.clone(), &self.0.root, self.0.working_tree().await?).await?;
        let earlier = self.newest_first("seed-").first().and_then(|folder| open(folder.clone()));
        let copy = move || {
            for (path, kind) in paths {
                disk::unless_gone(draft.add(&path, kind, Twins::InEarlier(earlier.as_ref())))?;
            }
            Ok(draft.finish(began))
        };
        let layer = self.publish(blocking("copying the shared folders", copy).await?, &name).await?;
        Ok((Some(layer), unmatched))
    }

    /// The name of the layer that `command` makes from these manifests.
    pub async fn setup_name(&self, command: &str, shared: &[String], commit: &Oid, host: &Host) -> Result<String> {
        let mut key = format!("{command}\0{shared:?}\0{}\0{}", host.level(), host.has_overlays());
        key += &format!("{:?}", setup_inputs(&self.0, command, commit).await?);
        Ok(format!("setup-{}", digest_of(key.as_bytes())))
    }

    pub fn find(&self, name: &str) -> Option<Arc<Layer>> {
        let layer = open(self.folder().join(name))?;
        let _ = disk::set_modified(&layer.folder, disk::now());
        Some(Arc::new(layer))
    }

    /// Makes a layer of what the setup command left in a worktree that had `commit` checked out.
    /// What the user's own layer has besides goes into it too.
    pub async fn keep_setup(
        &self,
        name: &str,
        shared: &[String],
        (worktree, commit): (&Worktree, &Oid),
        host: &Host,
    ) -> Result<Arc<Layer>> {
        let began = disk::changed(&worktree.folder.join("stamp").metadata().or_fail(Code::Io, "a worktree's stamp")?);
        let made = worktree.git().args(["ls-files", "-z", "--others", "--directory"]).paths().await?;
        let changed = worktree.git().args(["ls-files", "-z", "--modified"]).paths().await?;
        let lock_files: Vec<_> = made.iter().chain(&changed).filter(|path| is_lock_file(path)).cloned().collect();
        let shared = shared_globs(shared)?;
        let (spec, seed) = (worktree.spec(host), worktree.layer().cloned());
        let mut draft = self
            .draft(spec.tree.clone(), host.visible_root(&spec.tree, &spec.checkout), self.0.tree_of(commit).await?)
            .await?;
        let keeps_builds = match &seed {
            Some(seed) => has_only_edits(&self.0, seed, commit).await,
            None => false,
        };
        let gather = move || {
            for path in made.iter().map(|path| path.trim_end_matches('/')) {
                let file = spec.tree.join(os_path(path));
                let is_named = shared.matches(path) && !toolchain::holds_output(&file);
                let is_fetched = is_named || toolchain::holds_packages(&file) || INSTALLED.contains(&name_of(path));
                if !is_lock_file(path) && !LITTER.contains(&name_of(path)) {
                    draft.add(path, if is_fetched { Kind::Dependencies } else { Kind::Prepared }, Twins::InSource)?;
                }
            }
            let is_made =
                |path: &String| made.iter().any(|made| Path::new(path).starts_with(made) && !is_lock_file(made));
            for (seed, part) in seed.iter().flat_map(|seed| seed.about.parts.iter().map(move |part| (seed, part))) {
                let is_outdated = part.kind == Kind::Incremental && !keeps_builds;
                let was_removed = part.kind == Kind::Dependencies && !is_lock_file(&part.path);
                if !is_made(&part.path) && !is_outdated && !was_removed {
                    draft.carry_over(seed, part)?;
                }
            }
            for cache in CACHES {
                let filled =
                    [spec.upper(cache.name), spec.home().join(cache.name)].into_iter().find(|path| disk::is_own(path));
                filled.iter().try_for_each(|filled| draft.add_cache(cache.name, filled))?;
            }
            let mut draft = draft.finish(began);
            for path in lock_files.into_iter().filter(|path| disk::is_own(&spec.tree.join(path))) {
                disk::move_to(&spec.tree.join(&path), &draft.folder.path().join("locks").join(&path))?;
                draft.about.lock_files.push(path);
            }
            Ok(draft)
        };
        self.publish(blocking("keeping what setup made", gather).await?, name).await
    }

    async fn draft(&self, files: PathBuf, origin: &Path, tree: Oid) -> Result<Draft> {
        let tracked = self.0.entries(&tree).await?.into_iter().map(|entry| entry.path).collect();
        let all = self.folder();
        let folder = fs::create_dir_all(&all)
            .and_then(|()| tempfile::Builder::new().prefix("draft-").tempdir_in(&all))
            .or_fail(Code::Io, all.display())?;
        Ok(Draft::new(folder, files, origin.to_owned(), tree, tracked))
    }

    async fn publish(&self, Draft { folder: draft, about, .. }: Draft, name: &str) -> Result<Arc<Layer>> {
        let write = || fs::write(draft.path().join("about.json"), serde_json::to_vec(&about)?);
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

fn open(folder: PathBuf) -> Option<Layer> {
    let lock = File::open(folder.join("about.json")).ok()?;
    lock.try_lock_shared().ok()?;
    let about = serde_json::from_slice(&fs::read(folder.join("about.json")).ok()?).ok()?;
    Some(Layer { folder, about, _lock: lock })
}

pub(super) fn remove_if_unused(layer: &Path) -> io::Result<()> {
    let lock = File::open(layer.join("about.json"));
    if lock.as_ref().is_ok_and(|lock| lock.try_lock().is_err()) {
        return Ok(());
    }
    disk::remove(&layer.join("about.json")).and_then(|()| disk::remove(layer))
}
