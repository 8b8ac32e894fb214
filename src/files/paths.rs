//! Turns a caller's path into a plain one from the root.
//!
//! This gives each file one name, so that a symlink can't lead around the scope. It is not what
//! confines: cap-std is, and it holds even if a link changes after it was looked at.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use cap_std::fs::{OpenOptions, OpenOptionsExt};

use super::{Files, MAX_FILE_BYTES};
use crate::model::{Code, Failure, Result};
use crate::policy::twins::spelling;
use crate::protocols::text;

const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

/// Paths are text here, with any bytes that aren't UTF-8 carried as `text::from_bytes` does.
pub fn os_path(path: &str) -> PathBuf {
    OsString::from_vec(text::to_bytes(if path.is_empty() { "." } else { path })).into()
}

pub fn path_text(path: &Path) -> String {
    text::from_bytes(path.as_os_str().as_bytes())
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

#[derive(Clone, Copy, PartialEq)]
pub enum LastLink {
    /// The path means the file that the link leads to.
    Follow,
    /// The path means the link itself.
    Keep,
}

impl Files {
    pub(super) fn resolve(&self, given: &str, last_link: LastLink) -> Result<String> {
        let refuse = |why: &str| Failure::new(Code::PathRefused, format!("`{}` {why}", text::clip(given, 200)));
        let outside = || refuse("is outside the project").hint(format!("Use a path inside {}.", self.root.display()));
        if given.len() > MAX_PATH_BYTES || given.contains('\0') {
            return Err(refuse("is not a path"));
        }
        let is_quoted = ['`', '"'].iter().any(|mark| given.starts_with(*mark) && given.ends_with(*mark));
        if is_quoted && !self.has(given) {
            return Err(refuse("has quotation marks around it").hint("Give the path alone."));
        }
        let is_windows = given.contains('\\')
            || matches!(given.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
        if is_windows && self.dir.symlink_metadata(os_path(given)).is_err() {
            return Err(refuse("is a Windows path").hint("Write it from the project's root, with forward slashes."));
        }
        let steps = |path: &str| {
            let inside = if path.starts_with('/') {
                path_text(os_path(path).strip_prefix(&self.root).ok()?)
            } else {
                path.to_owned()
            };
            Some(inside.rsplit('/').filter(|step| !matches!(*step, "" | ".")).map(str::to_owned).collect::<Vec<_>>())
        };
        let mut pending = steps(given).filter(|_| given != "~" && !given.starts_with("~/")).ok_or_else(outside)?;
        let (mut resolved, mut links) = (String::new(), 0);
        while let Some(step) = pending.pop() {
            if step == ".." {
                resolved = Some(parent(&resolved).to_owned()).filter(|_| !resolved.is_empty()).ok_or_else(outside)?;
                continue;
            }
            let next = join(&resolved, &self.real_name(&resolved, step));
            match self
                .dir
                .read_link_contents(os_path(&next))
                .ok()
                .filter(|_| !pending.is_empty() || last_link == LastLink::Follow)
            {
                None => resolved = next,
                Some(_) if links == MAX_LINKS => return Err(refuse("is a loop of symlinks")),
                Some(target) => {
                    links += 1;
                    pending.extend(steps(&path_text(&target)).ok_or_else(outside)?);
                    resolved.truncate(if target.is_absolute() { 0 } else { resolved.len() });
                }
            }
        }
        Ok(resolved)
    }

    /// The one entry of `folder` that differs from `name` only in spaces or Unicode form, or else `name`.
    fn real_name(&self, folder: &str, name: String) -> String {
        if (name.is_ascii() && name.trim() == name) || self.has(&join(folder, &name)) {
            return name;
        }
        let wanted = spelling(&name);
        let alike: Vec<_> = self.names_in(folder).filter(|(other, _)| spelling(other) == wanted).collect();
        <[_; 1]>::try_from(alike).map_or(name, |[(real, _)]| real)
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.dir.symlink_metadata(os_path(path)).is_ok()
    }

    /// Each with whether it is a folder.
    pub(super) fn names_in(&self, folder: &str) -> impl Iterator<Item = (String, bool)> + use<> {
        let entries = self.dir.read_dir(os_path(folder)).into_iter().flatten().flatten();
        entries.map(|entry| (path_text(entry.file_name().as_ref()), entry.file_type().is_ok_and(|kind| kind.is_dir())))
    }

    pub(super) fn require_writable(&self, path: &str) -> Result<()> {
        if path.split('/').any(|step| step.eq_ignore_ascii_case(".git")) {
            return Err(Failure::new(Code::PathRefused, format!("{path} is git's own, and can't be changed"))
                .hint("Leave .git alone."));
        }
        if !self.scope.allows(path) {
            return Err(Failure::new(Code::OutOfScope, format!("{path} is not this task's to change"))
                .hint(self.scope.describe()));
        }
        Ok(())
    }

    /// The bytes of a resolved path.
    pub(super) fn read_bytes(&self, path: &str) -> Result<Vec<u8>> {
        // Opening a named pipe would otherwise wait for ever.
        let file = self.dir.open_with(os_path(path), OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK));
        let (file, about) = file
            .and_then(|file| file.metadata().map(|about| (file, about)))
            .map_err(|error| io_failure(path, &error))?;
        if !about.is_file() {
            let kind = if about.is_dir() { "a folder" } else { "a pipe, socket or device" };
            return Err(Failure::new(Code::InvalidInput, format!("`{path}` is {kind}")).hint("Name a file."));
        }
        if about.len() > MAX_FILE_BYTES {
            return Err(too_large(path));
        }
        let mut bytes = Vec::with_capacity(about.len() as usize);
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map_err(|error| io_failure(path, &error))?;
        Ok(bytes)
    }
}

pub fn too_large(path: &str) -> Failure {
    Failure::new(Code::TooLarge, format!("{path} is over the limit of 64 MiB for a file"))
        .hint("Use a shell command for it.")
}

pub fn not_text(path: &str) -> Failure {
    Failure::new(Code::NotText, format!("{path} is not a text file"))
}

pub fn not_found(path: &str) -> Failure {
    Failure::new(Code::NotFound, format!("{path} does not exist")).hint("Paths start at the project's root.")
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

pub fn io_failure(path: &str, error: &io::Error) -> Failure {
    if is_absent(error) { not_found(path) } else { Failure::new(Code::Io, format!("{path}: {error}")) }
}
