//! Takes out of a worktree all that its last user did to it.
//!
//! Whatever was touched since it was handed out is deleted, by a time that no command can forge.
//! So every file is looked at, but only what changed is written again.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::disk::{self, Time};
use crate::files::os_path;
use crate::model::Oid;

/// A worktree's state when it was handed out. The file's own time says when that was.
#[derive(Deserialize, Serialize)]
pub(super) struct Stamp {
    pub commit: Oid,
    /// A digest of the settings that decide how git writes files.
    pub settings: String,
    pub submodules: Vec<String>,
    /// The shared paths that it has copies or links at, and of what.
    pub placed: HashMap<String, String>,
    /// Each folder's inode and mode, since the files in a renamed folder show no sign of it.
    pub inodes: HashMap<String, (u64, u32)>,
}

impl Stamp {
    /// Takes the stamp away, so that a crash leaves none. Also gives its time.
    pub fn take(folder: &Path) -> io::Result<Option<(Self, Time)>> {
        let file = folder.join("stamp");
        let read =
            || Some((serde_json::from_slice(&fs::read(&file).ok()?).ok()?, disk::changed(&file.metadata().ok()?)));
        let found = read().filter(|(_, time)| *time <= disk::now() && folder.join("tree").is_dir());
        disk::remove(&file).map(|()| found)
    }

    pub fn write(mut self, folder: &Path) -> io::Result<()> {
        disk::walk(&folder.join("tree"), &mut |path, entry| {
            let is_folder = entry.file_type()?.is_dir();
            if is_folder {
                let about = entry.metadata()?;
                self.inodes.insert(path.to_string_lossy().into_owned(), (about.ino(), about.mode()));
            }
            Ok(is_folder)
        })?;
        fs::write(folder.join("stamp"), serde_json::to_vec(&self)?)
    }
}

/// Deletes all that was touched since the stamp, and the shared paths that are not `wanted` as they are.
/// Without a stamp, it deletes everything.
pub(super) fn clear(folder: &Path, stamp: Option<&(Stamp, Time)>, wanted: &HashMap<String, String>) -> io::Result<()> {
    let tree = folder.join("tree");
    let Some((stamp, handed_out)) = stamp else {
        for entry in fs::read_dir(folder)? {
            entry.and_then(|entry| if entry.file_name() == "lock" { Ok(()) } else { disk::remove(&entry.path()) })?;
        }
        return fs::create_dir(tree);
    };
    ["scratch", "git", "stashed"].iter().try_for_each(|name| disk::remove(&folder.join(name)))?;
    disk::unlock(&tree)?;
    let unwanted = stamp.placed.iter().filter(|(path, of)| wanted.get(*path) != Some(of));
    let unwanted: Vec<_> = unwanted.map(|(path, _)| os_path(path)).collect();
    let is_stale = |path: &Path, about: &fs::Metadata| {
        unwanted.iter().any(|gone| gone == path) || (!about.is_dir() && disk::changed(about) >= *handed_out)
    };
    purge(&tree, Path::new(""), stamp, &is_stale).map(drop)
}

/// Returns whether anything is left in the folder. Git would not have made an empty one.
fn purge(
    tree: &Path,
    folder: &Path,
    stamp: &Stamp,
    is_stale: &(impl Fn(&Path, &fs::Metadata) -> bool + Sync),
) -> io::Result<bool> {
    let mut known = Vec::new();
    let mut has_files = false;
    for entry in fs::read_dir(tree.join(folder))? {
        let entry = entry?;
        let (about, path) = (entry.metadata()?, folder.join(entry.file_name()));
        let stamped = stamp.inodes.get(&*path.to_string_lossy()).filter(|(inode, _)| *inode == about.ino());
        match (about.is_dir(), stamped) {
            _ if is_stale(&path, &about) => disk::remove(&entry.path())?,
            (false, _) => has_files = true,
            (true, None) => disk::remove(&entry.path())?,
            (true, Some(&(_, mode))) => {
                if about.mode() != mode {
                    fs::set_permissions(entry.path(), fs::Permissions::from_mode(mode))?;
                }
                known.push(path);
            }
        }
    }
    let purge_inner = |inner: &std::path::PathBuf| match purge(tree, inner, stamp, is_stale)? {
        true => Ok(true),
        false => fs::remove_dir(tree.join(inner)).map(|()| false),
    };
    known.par_iter().map(purge_inner).try_reduce(|| has_files, |one, other| Ok(one || other))
}
