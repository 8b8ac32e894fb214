//! A layer while it is made. Folders go in as parts, by what they hold.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::disk::{self, Time};
use super::layer::{About, Kind, Layer, Part};
use crate::files::os_path;
use crate::model::Oid;
use crate::toolchain::{cargo, node, python};

pub(super) struct Draft {
    pub folder: tempfile::TempDir,
    pub about: About,
    /// The project's files, and the paths of those that git tracks.
    files: PathBuf,
    tracked: Vec<String>,
    tracked_folders: HashSet<PathBuf>,
}

/// Where unchanged files can be linked from, which is much cheaper than a copy.
#[derive(Clone, Copy)]
pub(super) enum Twins<'a> {
    /// The user may write into the files later.
    InEarlier(Option<&'a Layer>),
    /// The files are brant's own.
    InSource,
}

impl Draft {
    /// `files` holds `tree`, and commands saw it at `origin`.
    pub fn new(folder: tempfile::TempDir, files: PathBuf, origin: PathBuf, tree: Oid, tracked: Vec<String>) -> Self {
        let about = About {
            parts: Vec::new(),
            origin,
            tree,
            sources: HashMap::new(),
            made_at: 0,
            lock_files: Vec::new(),
            unreadable: Vec::new(),
            prepared: Vec::new(),
        };
        let above = |path: &String| os_path(path).ancestors().skip(1).map(Path::to_owned).collect::<Vec<_>>();
        Self { tracked_folders: tracked.iter().flat_map(above).collect(), folder, about, files, tracked }
    }

    /// Adds a folder or a file of the project's. Cargo's `target` is split, whatever `kind` says.
    pub fn add(&mut self, path: &str, kind: Kind, twins: Twins<'_>) -> io::Result<()> {
        let source = self.files.join(os_path(path));
        if let Some(foreign) = cargo::Dependencies::in_target(&source) {
            self.copy(path, &source, Kind::ForeignCrates, twins, |inside| foreign.has(inside))?;
            return self.copy(path, &source, Kind::OwnCrates, twins, |inside| !foreign.has(inside)).map(drop);
        }
        let is_node = source.ends_with("node_modules");
        let is_wanted =
            |inside: &Path| !(inside.ends_with(".env") || (is_node && inside.ancestors().any(node::is_cache)));
        let copy = self.copy(path, &source, kind, twins, is_wanted)?;
        match kind {
            Kind::Prepared => self.about.prepared.push(path.to_owned()),
            _ if copy.is_symlink() => {}
            _ if is_node => link_local_packages(&source, &copy)?,
            _ if python::is_environment(&source) => self.make_editable(path, &copy, twins)?,
            _ => {}
        }
        Ok(())
    }

    pub fn add_cache(&mut self, name: &str, source: &Path) -> io::Result<()> {
        self.copy(name, source, Kind::Cache, Twins::InSource, |_| true)?;
        self.about.parts.pop_if(|part| part.files == 0);
        Ok(())
    }

    pub fn carry_over(&mut self, layer: &Layer, part: &Part) -> io::Result<()> {
        self.copy(&part.path, &layer.source_of(part), part.kind, Twins::InSource, |_| true).map(drop)
    }

    /// Notes the time of each source that nobody has touched since `began`. One that was may be in some artefact.
    pub fn finish(mut self, began: Time) -> Self {
        let time = |path: &String| {
            let about = self.files.join(os_path(path)).symlink_metadata().ok()?;
            (!about.is_dir() && disk::changed(&about) < began).then(|| (path.clone(), disk::modified(&about)))
        };
        self.about.sources = self.tracked.iter().filter_map(time).collect();
        self.about.made_at = disk::now();
        self.about.unreadable.sort();
        self.about.unreadable.dedup();
        self
    }

    /// Returns the copy's path.
    fn copy(
        &mut self,
        path: &str,
        source: &Path,
        kind: Kind,
        twins: Twins<'_>,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> io::Result<PathBuf> {
        let file = os_path(path);
        let anchor = file.ancestors().skip(1).find(|folder| self.tracked_folders.contains(*folder));
        let number = fs::read_dir(self.folder.path())?.count();
        let mut part = Part {
            number,
            path: path.into(),
            kind,
            anchor: anchor.unwrap_or(Path::new("")).into(),
            files: 0,
            bytes: 0,
        };
        let target = self.folder.path().join(number.to_string()).join(&file);
        let twin = match twins {
            Twins::InSource => Some(source.to_owned()),
            Twins::InEarlier(earlier) => earlier.and_then(|layer| {
                let same = layer.about.parts.iter().find(|old| old.path == path && old.kind == kind)?;
                Some(layer.source_of(same))
            }),
        };
        let mut copy = |from: &Path, to: &Path, twin: Option<PathBuf>, about: &fs::Metadata| {
            fs::create_dir_all(if about.is_dir() { to } else { to.parent().unwrap_or(to) })?;
            let twin = twin.filter(|twin| twin.symlink_metadata().is_ok_and(|old| disk::is_same_file(&old, about)));
            if twin.is_none_or(|twin| fs::hard_link(twin, to).is_err()) {
                disk::copy_entry(from, to, about)?;
            }
            part.files += usize::from(!about.is_dir());
            part.bytes += about.len();
            Ok(())
        };
        let about = source.symlink_metadata()?;
        let unreadable = match copy(source, &target, twin.clone(), &about) {
            Err::<_, io::Error>(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.about.unreadable.push(path.to_owned());
                return Ok(target);
            }
            copied if !about.is_dir() => copied.map(|()| Vec::new())?,
            copied => copied.and_then(|()| {
                disk::walk_readable(source, &mut |inside, entry| {
                    if is_wanted(inside) {
                        let twin = twin.as_ref().map(|twin| twin.join(inside));
                        copy(&entry.path(), &target.join(inside), twin, &entry.metadata()?)?;
                    }
                    Ok(true)
                })
            })?,
        };
        self.about.unreadable.extend(unreadable.iter().map(|inside| file.join(inside).display().to_string()));
        self.about.parts.push(part);
        Ok(target)
    }

    /// Replaces each installed copy of the project's own code with a pointer to its source.
    fn make_editable(&mut self, path: &str, environment: &Path, twins: Twins<'_>) -> io::Result<()> {
        let sources = python::Sources { files: &self.files, origin: &self.about.origin };
        for copy in python::copies(environment, sources).iter().filter(|copy| disk::is_own(&copy.path)) {
            if copy.is_compiled && matches!(twins, Twins::InSource) {
                self.about.prepared.push(path.to_owned());
                continue;
            }
            let root = self.about.origin.join(&copy.root);
            let name = crate::model::digest_of(root.as_os_str().as_encoded_bytes());
            let pointer = copy.site().join(format!("brant-{name}.pth"));
            [&copy.path, &pointer].into_iter().try_for_each(|path| disk::remove(path))?;
            fs::write(pointer, format!("{}\n", root.display()))?;
        }
        Ok(())
    }
}

/// Replaces each installed copy of one of the project's own packages with a link to its source.
fn link_local_packages(source: &Path, copy: &Path) -> io::Result<()> {
    let Some(package) = source.parent().and_then(node::Package::in_folder) else { return Ok(()) };
    for (name, folder) in package.local_dependencies() {
        let installed = copy.join(name);
        if disk::is_own(&installed) && source.with_file_name(folder).is_dir() {
            disk::remove(&installed)?;
            std::os::unix::fs::symlink(node::link_target(name, folder), installed)?;
        }
    }
    Ok(())
}
