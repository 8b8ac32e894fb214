//! Walking, copying and removing whole folders. No link is ever followed.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT};

use crate::model::{Code, OrFail};

/// Nanoseconds since 1970.
pub type Time = i64;
const SECOND: Time = 1_000_000_000;

pub fn now() -> Time {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as Time)
}

pub fn modified(about: &Metadata) -> Time {
    about.mtime().saturating_mul(SECOND).saturating_add(about.mtime_nsec())
}

/// When the file was last touched in any way. No command can set this back.
pub fn changed(about: &Metadata) -> Time {
    about.ctime().saturating_mul(SECOND).saturating_add(about.ctime_nsec())
}

pub fn set_modified(path: &Path, time: Time) -> io::Result<()> {
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: time.div_euclid(SECOND), tv_nsec: time.rem_euclid(SECOND) },
    };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Calls `visit` with each entry's path from `root`. It returns whether to go into a folder.
pub fn walk(root: &Path, visit: &mut impl FnMut(&Path, &fs::DirEntry) -> io::Result<bool>) -> io::Result<()> {
    match walk_readable(root, visit)?.first() {
        Some(path) => Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("{} can't be read", path.display()))),
        None => Ok(()),
    }
}

/// Like [`walk`], but it passes over what brant has no permission for, and returns those paths.
pub fn walk_readable(
    root: &Path,
    visit: &mut impl FnMut(&Path, &fs::DirEntry) -> io::Result<bool>,
) -> io::Result<Vec<PathBuf>> {
    /// The user may be building in a folder while it is read.
    fn if_there<T>(result: io::Result<T>, path: &Path, denied: &mut Vec<PathBuf>) -> io::Result<Option<T>> {
        if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
            denied.push(path.to_owned());
            return Ok(None);
        }
        unless_gone(result)
    }
    let mut pending = vec![PathBuf::new()];
    let mut denied = Vec::new();
    while let Some(folder) = pending.pop() {
        for entry in if_there(fs::read_dir(root.join(&folder)), &folder, &mut denied)?.into_iter().flatten() {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            if if_there(visit(&path, &entry), &path, &mut denied)? == Some(true) && entry.file_type()?.is_dir() {
                pending.push(path);
            }
        }
    }
    Ok(denied)
}

/// Whether `path` is there, with no link on the way that a command could have aimed elsewhere.
pub fn is_own(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}

pub fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Gives the owner back the use of a folder, which a command or a package cache may have taken.
pub fn unlock(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o755))
}

/// Removes whatever is at `path`, if anything is.
pub fn remove(path: &Path) -> io::Result<()> {
    match unless_gone(path.symlink_metadata())? {
        None => Ok(()),
        Some(about) if !about.is_dir() => fs::remove_file(path),
        Some(_) => fs::remove_dir_all(path).or_else(|_| {
            unlock(path)?;
            walk(path, &mut |_, entry| {
                if entry.file_type()?.is_dir() { unlock(&entry.path()).map(|()| true) } else { Ok(false) }
            })?;
            fs::remove_dir_all(path)
        }),
    }
}

/// Copies a file or a link with its time, which build tools go by. Other kinds are left out.
pub fn copy_entry(from: &Path, to: &Path, about: &Metadata) -> io::Result<()> {
    if about.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(from)?, to)
    } else if about.is_file() {
        fs::copy(from, to)?;
        // An artefact from the future would look newer than any edit.
        set_modified(to, modified(about).min(now()))
    } else {
        Ok(())
    }
}

pub fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    a.is_file() && (a.len(), modified(a), a.mode()) == (b.len(), modified(b), b.mode())
}

pub fn move_to(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, to))
}

/// Runs file system work off the async threads.
pub async fn blocking<T: Send + 'static>(
    doing: &str,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> crate::model::Result<T> {
    let result = tokio::task::spawn_blocking(work).await.or_fail(Code::Crashed, doing)?;
    let is_full = result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::StorageFull);
    result.or_fail(if is_full { Code::DiskFull } else { Code::Io }, doing)
}
