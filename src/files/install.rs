//! Puts many files in place, or none, and never over a byte that the caller has not seen.
//!
//! New contents are first written beside their targets, where a full disk harms nothing. Each is then exchanged
//! with its target in one step. So a save that came too late to be seen is among the files that were taken out,
//! and if there is one, everything goes back.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use cap_std::fs::{MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use rustix::fs::RenameFlags;
use serde::{Deserialize, Serialize};

use super::Files;
use super::entry::Entry;
use super::paths::{io_failure, join, not_found, os_path, parent};
use crate::model::{Code, Failure, OrFail, Result, random_hex};
use crate::protocols::text;

/// What each path is known to hold, and what it is to hold.
pub type Swaps = BTreeMap<String, Swap>;

pub struct Swap {
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

/// All that another process needs to clear up after a kill.
#[derive(Deserialize, Serialize)]
pub struct Installation {
    stage: Stage,
    /// Deletions come first, since they may be in the way.
    steps: Vec<Step>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
enum Stage {
    Writing,
    Exchanging,
    Done,
}

#[derive(Deserialize, Serialize)]
struct Step {
    path: String,
    /// Holds the new content until the exchange, and the old content after it.
    spare: String,
    is_new: bool,
    written: Option<Stamp>,
}

/// A file's inode, size and time. They survive a rename, and no edit.
type Stamp = (u64, u64, i64, i64);

impl Files {
    /// Reads what it takes to copy `written` from `source` and to remove `deleted`. Files keep their permissions.
    pub(crate) fn swaps_from(&self, source: &Self, written: &[String], deleted: &[String]) -> Result<Swaps> {
        let mut swaps = Swaps::new();
        for path in deleted {
            swaps.insert(path.clone(), Swap { before: self.entry(path)?, after: None });
        }
        for path in written {
            let is_under_deleted = folders_above(path).any(|folder| swaps.contains_key(folder));
            let before = if is_under_deleted { None } else { self.entry(path)? };
            let after = match (source.entry(path)?.ok_or_else(|| not_found(path))?, &before) {
                (Entry::File { bytes, mode: Some(new) }, Some(Entry::File { mode, .. })) => {
                    Entry::File { bytes, mode: *mode }.with_git_mode(new)
                }
                (entry, _) => entry,
            };
            swaps.insert(path.clone(), Swap { before, after: Some(after) });
        }
        Ok(swaps)
    }

    /// Fails with a conflict if a path no longer holds its `before`. `record` is told of each stage ahead of it.
    pub(crate) fn install(&self, swaps: &Swaps, record: impl Fn(&Installation) -> io::Result<()>) -> Result<()> {
        let mut changed: Vec<_> = swaps.iter().filter(|(_, swap)| swap.before != swap.after).collect();
        changed.sort_by_key(|(_, swap)| swap.after.is_some());
        let step = |(path, swap): (&String, &Swap)| Step {
            path: path.clone(),
            spare: self.spare_name(path, swaps),
            is_new: swap.before.is_none(),
            written: None,
        };
        let steps = changed.into_iter().map(step).collect();
        let mut installation = Installation { stage: Stage::Writing, steps };
        let installed = self.run(&mut installation, swaps, record);
        self.clear_up(&installation)?;
        installed.map_err(|failure| Failure { message: format!("{failure}; no file was changed"), ..failure })
    }

    /// Removes the spare files, and undoes an installation that was not done. A file that was edited since stays.
    pub(crate) fn clear_up(&self, installation: &Installation) -> Result<()> {
        let mut stranded = Vec::new();
        for step in installation.steps.iter().rev() {
            if matches!(installation.stage, Stage::Exchanging) && self.undo(step).is_err() {
                stranded.push(format!("{} is now {}", step.path, step.spare));
                continue;
            }
            let _ = self.dir.remove_file(os_path(&step.spare));
        }
        let may_leave_folder_empty = |step: &&Step| match installation.stage {
            Stage::Writing => false,
            Stage::Exchanging => step.is_new,
            Stage::Done => step.written.is_none(),
        };
        installation.steps.iter().filter(may_leave_folder_empty).for_each(|step| self.prune_above(&step.path));
        if stranded.is_empty() {
            return Ok(());
        }
        Err(Failure::new(Code::Io, format!("a change could not be undone: {}", text::some_of(&stranded)))
            .hint("Move those files back."))
    }

    fn run(
        &self,
        installation: &mut Installation,
        swaps: &Swaps,
        record: impl Fn(&Installation) -> io::Result<()>,
    ) -> Result<()> {
        let enter = |installation: &mut Installation, stage| {
            let last = std::mem::replace(&mut installation.stage, stage);
            record(installation).inspect_err(|_| installation.stage = last).or_fail(Code::Io, "recording the change")
        };
        enter(installation, Stage::Writing)?;
        for step in &mut installation.steps {
            if let Some(entry) = &swaps[&step.path].after {
                self.write_spare(step, entry).map_err(|error| io_failure(&step.path, &error))?;
                step.written = self.stamp(&step.spare);
            }
        }
        enter(installation, Stage::Exchanging)?;
        for step in &installation.steps {
            self.move_in(step, swaps).map_err(|error| match error.kind() {
                io::ErrorKind::AlreadyExists if self.entry(&step.path).is_ok_and(|entry| entry.is_none()) => {
                    Failure::new(
                        Code::FileExists,
                        format!("a folder or file that git ignores is in the way of {}", step.path),
                    )
                    .hint("Move it aside.")
                }
                io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound => saved_meanwhile(&step.path),
                _ => io_failure(&step.path, &error),
            })?;
        }
        for step in &installation.steps {
            if self.entry(&step.spare)? != swaps[&step.path].before {
                return Err(saved_meanwhile(&step.path));
            }
        }
        enter(installation, Stage::Done)
    }

    /// An unused name in the nearest folder above `path` that stays a folder.
    fn spare_name(&self, path: &str, swaps: &Swaps) -> String {
        let stays = |folder: &&str| !swaps.contains_key(*folder) && self.dir.is_dir(os_path(folder));
        let nearest = folders_above(path).take_while(stays).last();
        join(nearest.unwrap_or_default(), &format!(".brant-{}", random_hex(12)))
    }

    fn write_spare(&self, step: &Step, entry: &Entry) -> io::Result<()> {
        let (bytes, mode) = match entry {
            Entry::Link(target) => {
                return self.dir.symlink_contents(os_path(&text::from_bytes(target)), os_path(&step.spare));
            }
            Entry::File { bytes, mode } => (bytes, mode),
        };
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(mode.unwrap_or(0o666));
        let mut file = self.dir.open_with(os_path(&step.spare), &options)?;
        file.write_all(bytes)?;
        if let Ok(old) = self.dir.symlink_metadata(os_path(&step.path)) {
            // Only root can give a file away, and only root needs to.
            let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
        }
        mode.map_or(Ok(()), |mode| file.set_permissions(Permissions::from_mode(mode)))
    }

    fn move_in(&self, step: &Step, swaps: &Swaps) -> io::Result<()> {
        if step.is_new {
            return self.put(&step.spare, &step.path);
        }
        if step.written.is_some() {
            return self.exchange(step);
        }
        self.rename(&step.path, &step.spare)?;
        if folders_above(&step.path).any(|folder| swaps.contains_key(folder)) {
            self.prune_above(&step.path);
        }
        Ok(())
    }

    fn undo(&self, step: &Step) -> io::Result<()> {
        let is_ours = |path: &str| step.written.is_some() && self.stamp(path) == step.written;
        if self.stamp(&step.halfway()).is_some() {
            self.rename(&step.halfway(), &step.spare)?;
        }
        let was_taken_out = self.stamp(&step.spare).is_some() && !is_ours(&step.spare);
        match (was_taken_out, is_ours(&step.path)) {
            (true, true) => {
                self.exchange(step)?;
                // The file was saved once more, just now.
                if is_ours(&step.spare) { Ok(()) } else { self.exchange(step) }
            }
            (true, false) if self.dir.is_dir(os_path(&step.path)) || self.stamp(&step.path).is_none() => {
                self.put(&step.spare, &step.path)
            }
            (false, true) if step.is_new => {
                self.dir.remove_file(os_path(&step.path)).map(|()| self.prune_above(&step.path))
            }
            _ => Ok(()),
        }
    }

    /// Moves a file to where there is none.
    fn put(&self, from: &str, to: &str) -> io::Result<()> {
        self.dir.create_dir_all(os_path(parent(to)))?;
        self.rename_with(from, to, RenameFlags::NOREPLACE, || match self.stamp(to) {
            Some(_) => Err(io::ErrorKind::AlreadyExists.into()),
            None => self.rename(from, to),
        })
    }

    fn exchange(&self, step: &Step) -> io::Result<()> {
        self.rename_with(&step.spare, &step.path, RenameFlags::EXCHANGE, || {
            self.rename(&step.path, &step.halfway())?;
            self.put(&step.spare, &step.path)?;
            self.rename(&step.halfway(), &step.spare)
        })
    }

    /// NFS and WSL's Windows drives take no flags, and there it is done `by_hand`.
    fn rename_with(
        &self,
        from: &str,
        to: &str,
        flags: RenameFlags,
        by_hand: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let folder = |path| self.dir.open_dir(os_path(parent(path)));
        let name = |path| os_path(path).file_name().map(Path::new).map(Path::to_owned).unwrap_or_default();
        match rustix::fs::renameat_with(folder(from)?, name(from), folder(to)?, name(to), flags) {
            Err(rustix::io::Errno::INVAL) => by_hand(),
            renamed => Ok(renamed?),
        }
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.dir.rename(os_path(from), &self.dir, os_path(to))
    }

    /// Removes the folders above `path` that are empty, as git does.
    fn prune_above(&self, path: &str) {
        folders_above(path).rev().for_each(|folder| drop(self.dir.remove_dir(os_path(folder))));
    }

    fn stamp(&self, path: &str) -> Option<Stamp> {
        let about = self.dir.symlink_metadata(os_path(path)).ok()?;
        Some((about.ino(), about.len(), about.mtime(), about.mtime_nsec()))
    }
}

impl Step {
    /// Where the old content waits during an exchange by hand.
    fn halfway(&self) -> String {
        format!("{}-old", self.spare)
    }
}

/// From the top down.
fn folders_above(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

pub fn saved_meanwhile(path: &str) -> Failure {
    Failure::new(Code::Conflict, format!("another program is changing {path}")).hint("Try again once it is done.")
}

#[cfg(test)]
mod tests;
