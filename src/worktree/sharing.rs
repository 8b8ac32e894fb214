//! Which parts of a layer a worktree gets, and how: overlaid, linked package by package, or copied.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk;
use super::layer::{Kind, Layer, Part};
use crate::git::Repo;
use crate::model::{Build, Oid, Result, SandboxLevel};
use crate::sandbox::Host;
use crate::toolchain::{cargo, is_build_rule, name_of, node, python};

/// The kernel takes one page of options for an overlay, and they name each lower folder.
const OVERLAY_OPTION_BYTES: usize = 2800;

/// Who is to use a worktree, which decides how much of the project's own cached output it may have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    /// The setup command gets installed packages, as files of its own to change.
    Setup,
    /// A check that runs the setup command again first.
    Repeat,
    Check(Build),
    /// A worker gets all that can speed it up, since its runs decide nothing.
    Work,
    /// A check, if the user has chosen to trust all of it.
    Everything,
}

#[derive(Clone, Debug)]
pub struct Sharing {
    pub layer: Arc<Layer>,
    pub view: View,
    /// The user wants copies in place of links.
    pub avoids_links: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Method {
    Overlay,
    Links,
    Copy,
}

/// The parts of a layer that one worktree has.
#[derive(Clone, Debug)]
pub(super) struct Shared {
    pub layer: Arc<Layer>,
    pub parts: Vec<(Part, Method)>,
    pub build: Build,
}

impl Sharing {
    pub(super) async fn choose(&self, repo: &Repo, commit: &Oid, host: &Host) -> Result<Shared> {
        let layer = &self.layer;
        let has = |kind| layer.about.parts.iter().any(|part| part.kind == kind);
        let is_warm = self.view == View::Check(Build::Warm);
        let is_sound = is_warm && has(Kind::Incremental) && has_only_edits(repo, layer, commit).await;
        let is_prepared = has(Kind::Prepared) && repo.tree_of(commit).await? == layer.about.tree;
        // Build folders hold absolute paths, so they are of no use where the tree has moved.
        let may_reuse = host.keeps_paths() && (is_warm || self.view == View::Work);
        let is_wanted = |part: &&Part| match (part.kind, self.view) {
            (_, View::Everything) | (Kind::Cache | Kind::Dependencies, _) => true,
            (_, View::Setup) => false,
            (Kind::ForeignCrates, _) | (Kind::Output | Kind::Prepared, View::Work) => true,
            (Kind::OwnCrates, _) => may_reuse,
            (Kind::Incremental, view) => may_reuse && (is_sound || view == View::Work),
            (Kind::Prepared, _) => is_prepared,
            (Kind::Output, _) => false,
        };
        let mut parts = with_room(repo, commit, layer.about.parts.iter().filter(is_wanted).collect()).await?;
        parts.sort_by_key(|part| Reverse(part.files));
        let is_own_output = |part: &&Part| match part.kind {
            Kind::OwnCrates | Kind::Incremental | Kind::Output => true,
            Kind::Prepared => !is_prepared,
            Kind::Cache | Kind::Dependencies | Kind::ForeignCrates => false,
        };
        let build = if parts.iter().any(is_own_output) { Build::Warm } else { Build::Clean };
        let overlays = OVERLAY_OPTION_BYTES / (layer.folder.as_os_str().len() + 16);
        let methods =
            parts.iter().enumerate().map(|(nth, part)| ((*part).clone(), self.method(part, nth < overlays, host)));
        Ok(Shared { layer: layer.clone(), parts: methods.collect(), build })
    }

    fn method(&self, part: &Part, has_overlay_left: bool, host: &Host) -> Method {
        let is_changed = matches!(self.view, View::Setup | View::Repeat);
        // Without confinement, a command could write through a link into the layer.
        let may_link = !is_changed && host.level() != SandboxLevel::None;
        match part.kind {
            Kind::Cache if host.has_overlays() => Method::Overlay,
            Kind::Cache if may_link && !self.avoids_links => Method::Links,
            _ if !part.is_large() || self.view == View::Setup => Method::Copy,
            _ if host.has_overlays() && has_overlay_left => Method::Overlay,
            _ if may_link && !self.avoids_links && self.can_link(part) => Method::Links,
            _ => Method::Copy,
        }
    }

    fn can_link(&self, part: &Part) -> bool {
        let is_node = |part: &&Part| name_of(&part.path) == "node_modules";
        // Node looks for a package's dependencies above its real path, where an outer `node_modules` would be missing.
        let is_above =
            |outer: &Part| outer.path != part.path && part.file().starts_with(outer.file().with_file_name(""));
        match is_node(&part) {
            true => !self.layer.about.parts.iter().filter(is_node).any(is_above),
            false => part.kind == Kind::ForeignCrates || python::is_environment(&self.layer.source_of(part)),
        }
    }
}

/// Whether a build tool can be trusted to see how `commit` differs from the sources of the layer's artefacts.
pub(super) async fn has_only_edits(repo: &Repo, layer: &Layer, commit: &Oid) -> bool {
    let differences = repo.differences(&layer.about.tree, commit).await;
    differences.is_ok_and(|all| all.iter().all(|one| one.is_edit_or_addition() && !is_build_rule(&one.path)))
}

/// Those of `parts` whose folder is still in `commit`, and whose path it has not taken.
async fn with_room<'a>(repo: &Repo, commit: &Oid, mut parts: Vec<&'a Part>) -> Result<Vec<&'a Part>> {
    let in_tree = parts.iter().filter(|part| part.kind != Kind::Cache);
    let mut paths: Vec<_> =
        in_tree.flat_map(|part| part.file().ancestors().map(Path::to_owned).collect::<Vec<_>>()).collect();
    paths.retain(|path| !path.as_os_str().is_empty());
    paths.sort();
    paths.dedup();
    if paths.is_empty() {
        return Ok(parts);
    }
    let listed = repo.git().args(["ls-tree", "-t", "-z", commit, "--"]).args(&paths).paths().await?;
    let entries = listed.iter().filter_map(|line| line.split_once('\t'));
    let is_folder: HashMap<_, _> =
        entries.map(|(about, path)| (crate::files::os_path(path), about.contains(" tree "))).collect();
    parts.retain(|part| {
        let has_anchor = part.anchor.as_os_str().is_empty() || is_folder.contains_key(&part.anchor);
        let is_blocked = part.file().ancestors().any(|above| is_folder.get(above) == Some(&false));
        part.kind == Kind::Cache || (has_anchor && !is_blocked && !is_folder.contains_key(&part.file()))
    });
    Ok(parts)
}

impl Shared {
    pub fn in_tree(&self) -> impl Iterator<Item = &(Part, Method)> {
        self.parts.iter().filter(|(part, _)| part.kind != Kind::Cache)
    }

    /// For each path that has copies or links, a text that says of what.
    pub fn placed(&self) -> HashMap<String, String> {
        let mut placed = HashMap::<_, String>::new();
        for (part, method) in self.in_tree().filter(|(_, method)| *method != Method::Overlay) {
            *placed.entry(part.path.clone()).or_default() += &format!("{method:?} {:?}\n", self.layer.root_of(part));
        }
        placed
    }

    pub fn roots(&self, method: Method) -> Vec<PathBuf> {
        self.in_tree().filter(|(_, used)| *used == method).map(|(part, _)| self.layer.root_of(part)).collect()
    }

    /// Makes the copies and links that are missing. Commands will see `tree` at `root`.
    pub fn place(&self, tree: &Path, home: &Path, root: &Path) -> io::Result<()> {
        for (part, method) in &self.parts {
            let target = match (part.kind, method) {
                (Kind::Cache, Method::Copy) => home.join(&part.path),
                (Kind::Cache, _) | (_, Method::Overlay) => continue,
                _ => tree.join(part.file()),
            };
            self.place_part(part, *method, &target, root)?;
        }
        Ok(())
    }

    fn place_part(&self, part: &Part, method: Method, target: &Path, root: &Path) -> io::Result<()> {
        let (source, origin) = (self.layer.source_of(part), &self.layer.about.origin);
        let (is_node, is_python) = (source.ends_with("node_modules"), python::is_environment(&source));
        // Returns whether there is more to place inside.
        let place = |inside: &Path, from: &Path, to: &Path, about: &fs::Metadata| {
            let is_package = (is_node && node::is_package(inside)) || (is_python && python::is_package(inside));
            let is_linked =
                method == Method::Links && if about.is_dir() { is_package } else { cargo::is_library(inside) };
            let names_origin =
                (is_python && python::names_its_place(inside)) || (is_node && inside.starts_with(".bin"));
            // Whatever was touched has been deleted, so what is still there is right.
            match to.symlink_metadata() {
                Ok(_) => {}
                Err(_) if is_linked => std::os::unix::fs::symlink(from, to)?,
                Err(_) if about.is_dir() => fs::create_dir(to)?,
                Err(_) if origin != root && (about.is_symlink() || names_origin) => relocate(from, to, origin, root)?,
                Err(_) => disk::copy_entry(from, to, about)?,
            }
            Ok(about.is_dir() && !is_linked)
        };
        fs::create_dir_all(target.parent().unwrap_or(target))?;
        if place(Path::new(""), &source, target, &source.symlink_metadata()?)? {
            disk::walk_readable(&source, &mut |inside, entry| {
                place(inside, &entry.path(), &target.join(inside), &entry.metadata()?)
            })?;
        }
        Ok(())
    }
}

fn relocate(from: &Path, to: &Path, old_root: &Path, new_root: &Path) -> io::Result<()> {
    const LARGEST_SCRIPT: u64 = 1 << 20;
    if let Ok(target) = from.read_link() {
        return std::os::unix::fs::symlink(
            target.strip_prefix(old_root).map_or(target.clone(), |inside| new_root.join(inside)),
            to,
        );
    }
    let (old_root, new_root, about) = (old_root.to_string_lossy(), new_root.to_string_lossy(), from.metadata()?);
    match (about.len() < LARGEST_SCRIPT).then(|| fs::read_to_string(from)) {
        Some(Ok(text)) if text.contains(&*old_root) => {
            fs::write(to, text.replace(&*old_root, &new_root))?;
            fs::set_permissions(to, about.permissions())
        }
        _ => disk::copy_entry(from, to, &about),
    }
}
