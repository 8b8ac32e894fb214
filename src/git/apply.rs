//! Puts finished work into the user's files, beside whatever they have changed since.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Repo;
use crate::files::{Files, Installation, saved_meanwhile};
use crate::model::{Code, Failure, Oid, OrFail, Result, digest_of};
use crate::protocols::text::some_of;
use crate::store::{Lock, Store};

/// A file that is saved meanwhile is merged again, but one that keeps changing ends in an error.
const TRIES: usize = 4;

enum Applied {
    Changed(Vec<String>),
    Overtaken(Failure),
}

/// Undoes what processes that were killed while they applied work have left in any checkout.
pub fn undo_interrupted(store: &Store) -> Result<()> {
    for record in std::fs::read_dir(records(store)).into_iter().flatten().flatten() {
        if let Some(installation) = read(&record.path())
            && installation.root.is_dir()
            && let Some(_turn) = store.try_lock(&lock_name(&installation.root))?
        {
            undo(&record.path())?;
        }
    }
    Ok(())
}

impl Repo {
    /// Waits until no other process is applying work, and returns with the working files whole.
    pub async fn hold_checkout(&self, store: &Store) -> Result<Lock> {
        let turn = store.lock(&lock_name(&self.root)).await?;
        undo(&self.record(store)).map(|()| turn)
    }

    /// Merges each change, from one commit to the next, into the working files: all or nothing.
    /// Returns the paths that changed.
    pub async fn apply(&self, store: &Store, changes: &[(Oid, Oid)]) -> Result<Vec<String>> {
        let mut tries_left = TRIES;
        loop {
            tries_left -= 1;
            match self.try_to_apply(store, changes).await? {
                Applied::Changed(paths) => return Ok(paths),
                Applied::Overtaken(failure) if tries_left == 0 => return Err(failure),
                Applied::Overtaken(_) => {}
            }
        }
    }

    async fn try_to_apply(&self, store: &Store, changes: &[(Oid, Oid)]) -> Result<Applied> {
        let turn = self.hold_checkout(store).await?;
        let index = self.copy_index()?;
        self.reveal_hidden_edits(&index).await?;
        let current = self.scan(&index).await?;
        let mut merged = current.clone();
        for (base, commit) in changes {
            let merge = self.merge(base, &merged, commit).await?;
            if !merge.conflicts.is_empty() {
                return Err(conflict(&merge.conflicts));
            }
            merged = merge.tree;
        }
        let listed = |kinds| {
            let diff = self.git().args(["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules"]);
            diff.args([kinds, current.as_str(), merged.as_str()]).paths()
        };
        let (added, updated, deleted) =
            tokio::try_join!(listed("--diff-filter=A"), listed("--diff-filter=MT"), listed("--diff-filter=D"))?;
        let written = [&added[..], &updated[..]].concat();
        let aside = self.write_aside(&merged, &written).await?;

        let checkout = Files::open(&self.root)?;
        let swaps = checkout.swaps_from(&Files::open(aside.path().join("files"))?, &written, &deleted)?;
        // Git finds these files as it did before they were read, so what was read is what was merged.
        let touched: HashSet<_> =
            self.on(&index).args(["ls-files", "-z", "--modified"]).paths().await?.into_iter().collect();
        if let Some(path) = swaps.keys().find(|path| touched.contains(*path)) {
            return Ok(Applied::Overtaken(saved_meanwhile(path)));
        }
        // A file in the way of a new one is ignored, so no commit would bring it back.
        let is_blocked = |path: &String| {
            swaps[path]
                .before
                .as_ref()
                .zip(swaps[path].after.as_ref())
                .is_some_and(|(own, new)| own.bytes() != new.bytes())
        };
        let blocked: Vec<_> = added.into_iter().filter(is_blocked).collect();
        if !blocked.is_empty() {
            return Err(conflict(&blocked));
        }

        let record = self.record(store);
        let install = move || {
            let installed = checkout.install(&swaps, |installation| write(&record, installation));
            let _ = std::fs::remove_file(&record);
            drop(turn);
            installed
        };
        match tokio::task::spawn_blocking(install).await.or_fail(Code::Crashed, "applying the work")? {
            Ok(()) => Ok(Applied::Changed([written, deleted].concat())),
            Err(failure) if failure.code == Code::Conflict => Ok(Applied::Overtaken(failure)),
            Err(failure) => Err(failure),
        }
    }

    /// Has git write these files of `tree` under `files/`, with the user's line endings and filters.
    async fn write_aside(&self, tree: &Oid, paths: &[String]) -> Result<tempfile::TempDir> {
        let aside = tempfile::tempdir_in(&self.state).or_fail(Code::Io, self.state.display())?;
        let files = aside.path().join("files/");
        std::fs::create_dir(&files).or_fail(Code::Io, files.display())?;
        let git = || self.git().index(&aside.path().join("index")).setting("core.sparseCheckout", "false");
        git().args(["read-tree", tree]).run().await?;
        git().args(["checkout-index", "-z", "--stdin", "--prefix"]).args([&files]).input_paths(paths).run().await?;
        Ok(aside)
    }

    fn record(&self, store: &Store) -> PathBuf {
        records(store).join(digest_of(self.root.as_os_str().as_encoded_bytes()))
    }
}

/// Not in the checkout, where a commit could plant one.
fn records(store: &Store) -> PathBuf {
    store.home().join("applying")
}

fn lock_name(root: &Path) -> String {
    format!("apply\0{}", root.display())
}

fn read(record: &Path) -> Option<Installation> {
    serde_json::from_slice(&std::fs::read(record).ok()?).ok()
}

fn write(record: &Path, installation: &Installation) -> std::io::Result<()> {
    let folder = record.parent().unwrap_or(record);
    std::fs::create_dir_all(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    std::fs::write(&draft, serde_json::to_vec(installation)?)?;
    Ok(draft.into_temp_path().persist(record)?)
}

fn undo(record: &Path) -> Result<()> {
    let Some(installation) = read(record) else { return Ok(()) };
    let undone = Files::open(&installation.root)?.clear_up(&installation);
    std::fs::remove_file(record).or_fail(Code::Io, record.display()).and(undone)
}

fn conflict(paths: &[String]) -> Failure {
    Failure::new(Code::Conflict, format!("your files have changed in the same places as the work: {}", some_of(paths)))
        .hint("No file was touched, and the work stays on its branch. Undo or commit your changes there, then land or merge it.")
}
