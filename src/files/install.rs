//! Puts many files in place, or none.
//!
//! New contents are first written beside their targets, where a full disk harms nothing. Then only
//! renames follow, and each is undone if a later one fails.

use std::collections::BTreeMap;
use std::io::{self, Write};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};

use super::Files;
use super::paths::{join, not_found, os_path, parent};
use crate::model::{Code, Failure, Result, random_hex};

pub const LINK_MODE: u32 = 0o120_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// A file without a mode gets the usual one for new files.
    File {
        bytes: Vec<u8>,
        mode: Option<u32>,
    },
    Link(Vec<u8>),
}

impl Entry {
    pub fn bytes(&self) -> &[u8] {
        let (Self::File { bytes, .. } | Self::Link(bytes)) = self;
        bytes
    }

    /// The same content as git's `mode` describes it.
    pub fn with_git_mode(&self, git_mode: u32) -> Self {
        let bytes = self.bytes().to_vec();
        let own = if let Self::File { mode, .. } = self { *mode } else { None };
        match (git_mode, git_mode & 0o100 != 0) {
            (LINK_MODE, _) => Self::Link(bytes),
            // Git knows only whether a file runs, so whoever may read it may run it.
            (_, true) => Self::File { bytes, mode: Some(own.map_or(0o755, |own| own | (own & 0o444) >> 2)) },
            (_, false) => Self::File { bytes, mode: own.map(|own| own & !0o111) },
        }
    }
}

impl Files {
    /// Copies `written` from `source` and removes `deleted`, all or nothing. Files keep their permissions.
    pub(crate) fn take_from(&self, source: &Self, written: &[String], deleted: &[String]) -> Result<()> {
        let mut entries = Vec::new();
        for path in written {
            entries.push(match (source.entry(path)?.ok_or_else(|| not_found(path))?, self.entry(path)?) {
                (Entry::File { bytes, mode: Some(new) }, Some(Entry::File { mode, .. })) => {
                    Entry::File { bytes, mode }.with_git_mode(new)
                }
                (entry, _) => entry,
            });
        }
        let writes = written.iter().zip(&entries).map(|(path, entry)| (path.as_str(), Some(entry)));
        install(&self.dir, &writes.chain(deleted.iter().map(|path| (path.as_str(), None))).collect())
    }
}

enum Undo {
    RemoveFile(String),
    MoveBack { backup: String, path: String },
    RemoveFolder(String),
    MakeFolder(String, Permissions),
}

/// Writes each entry, and deletes each path that has none.
pub fn install(dir: &Dir, changes: &BTreeMap<&str, Option<&Entry>>) -> Result<()> {
    let mut installer = Installer { dir, changes, undo: Vec::new() };
    let result = installer.run();
    let mut stranded = Vec::new();
    for step in installer.undo.into_iter().rev() {
        // Leftovers are harmless; only a file that can't be put back is worth a word.
        let _ = match (step, &result) {
            (Undo::MoveBack { backup, .. }, Ok(())) => dir.remove_file(os_path(&backup)),
            (_, Ok(())) => Ok(()),
            (Undo::RemoveFile(path), Err(_)) => dir.remove_file(os_path(&path)),
            (Undo::RemoveFolder(path), Err(_)) => dir.remove_dir(os_path(&path)),
            (Undo::MakeFolder(path, mode), Err(_)) => {
                dir.create_dir(os_path(&path)).and_then(|()| dir.set_permissions(os_path(&path), mode))
            }
            (Undo::MoveBack { backup, path }, Err(_)) => dir
                .rename(os_path(&backup), dir, os_path(&path))
                .inspect_err(|_| stranded.push(format!("{path} is now {backup}")))
                // Renaming a file onto another name of itself leaves both.
                .and_then(|()| dir.remove_file(os_path(&backup))),
        };
    }
    result.map_err(|failure| {
        if stranded.is_empty() {
            failure
        } else {
            failure.hint(format!("Undoing failed too: {}.", stranded.join("; ")))
        }
    })
}

struct Installer<'a> {
    dir: &'a Dir,
    changes: &'a BTreeMap<&'a str, Option<&'a Entry>>,
    undo: Vec<Undo>,
}

impl Installer<'_> {
    fn run(&mut self) -> Result<()> {
        let failure =
            |path: &str, error: io::Error| Failure::new(Code::Io, format!("{path}: {error}; no file was changed"));
        let mut ready = Vec::new();
        for (path, entry) in self.changes.iter().filter_map(|(path, entry)| Some((*path, (*entry)?))) {
            ready.push((path, self.write_beside(path, entry).map_err(|error| failure(path, error))?));
        }
        for (path, _) in self.changes.iter().filter(|(_, entry)| entry.is_none()) {
            self.delete(path).map_err(|error| failure(path, error))?;
        }
        for (path, written) in ready {
            self.move_in(&written, path).map_err(|error| failure(path, error))?;
        }
        Ok(())
    }

    /// An unused name in the nearest folder above `path` that stays a folder.
    fn spare_name(&self, path: &str) -> String {
        let folders = std::iter::successors(Some(parent(path)), |folder| (!folder.is_empty()).then(|| parent(folder)));
        let mut nearest = None;
        for folder in folders {
            if self.changes.contains_key(folder) {
                nearest = None;
            } else if nearest.is_none() && self.dir.is_dir(os_path(folder)) {
                nearest = Some(folder);
            }
        }
        join(nearest.unwrap_or_default(), &format!(".brant-{}", random_hex(12)))
    }

    fn write_beside(&mut self, path: &str, entry: &Entry) -> io::Result<String> {
        let spare = self.spare_name(path);
        self.undo.push(Undo::RemoveFile(spare.clone()));
        match entry {
            Entry::Link(target) => {
                self.dir.symlink_contents(os_path(&crate::protocols::text::from_bytes(target)), os_path(&spare))?
            }
            Entry::File { bytes, mode } => {
                let mut file = self.dir.open_with(
                    os_path(&spare),
                    OpenOptions::new().write(true).create_new(true).mode(mode.unwrap_or(0o666)),
                )?;
                file.write_all(bytes)?;
                if let Ok(old) = self.dir.symlink_metadata(os_path(path)) {
                    // Only root can give a file away, and only root needs to.
                    let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
                }
                if let Some(mode) = mode {
                    file.set_permissions(Permissions::from_mode(*mode))?;
                }
            }
        }
        Ok(spare)
    }

    /// Deletes a file and, as git does, the folders that this leaves empty.
    fn delete(&mut self, path: &str) -> io::Result<()> {
        let mut emptied = Vec::new();
        let mut folder = parent(path);
        while !folder.is_empty() && self.dir.read_dir(os_path(folder))?.take(2).count() == 1 {
            emptied.push(folder);
            folder = parent(folder);
        }
        // The backup waits at the top, where it keeps no folder from being emptied.
        let mut backup = self.spare_name("");
        if self.dir.rename(os_path(path), self.dir, os_path(&backup)).is_err() {
            backup = self.spare_name(path);
            self.dir.rename(os_path(path), self.dir, os_path(&backup))?;
        }
        self.undo.push(Undo::MoveBack { backup, path: path.to_owned() });
        for folder in emptied {
            let mode = self.dir.metadata(os_path(folder))?.permissions();
            if self.dir.remove_dir(os_path(folder)).is_ok() {
                self.undo.push(Undo::MakeFolder(folder.to_owned(), mode));
            }
        }
        Ok(())
    }

    fn move_in(&mut self, written: &str, path: &str) -> io::Result<()> {
        for folder in path.match_indices('/').map(|(end, _)| &path[..end]) {
            if !self.dir.is_dir(os_path(folder)) {
                self.dir.create_dir(os_path(folder))?;
                self.undo.push(Undo::RemoveFolder(folder.to_owned()));
            }
        }
        match self.dir.symlink_metadata(os_path(path)) {
            Ok(old) if old.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(_) => {
                // With a second name as the backup, the path never goes missing, even if the process is killed.
                let backup = self.spare_name(path);
                let (from, to) = (os_path(path), os_path(&backup));
                self.dir.hard_link(&from, self.dir, &to).or_else(|_| self.dir.rename(&from, self.dir, &to))?;
                self.undo.push(Undo::MoveBack { backup, path: path.to_owned() });
            }
            Err(_) => self.undo.push(Undo::RemoveFile(path.to_owned())),
        }
        self.dir.rename(os_path(written), self.dir, os_path(path))
    }
}
