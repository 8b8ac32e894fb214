//! Puts finished work into the user's files, beside whatever they have changed since.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Repo;
use crate::files::{Entry, Files, Installation, Swaps, saved_meanwhile};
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
pub async fn undo_interrupted(store: &Store) -> Result<()> {
    if std::fs::read_dir(records(store)).into_iter().flatten().next().is_none() {
        return Ok(());
    }
    for checkout in store.checkouts().await? {
        let (record, root) = (record_of(store, &checkout.key), Path::new(&checkout.path));
        if record.exists()
            && root.is_dir()
            && let Some(_turn) = store.try_lock(&lock_name(&checkout.key))?
        {
            undo(&record, root)?;
        }
    }
    Ok(())
}

impl Repo {
    /// The hint when work conflicts with the user's changes.
    pub const UNDO_HINT: &str = "No file was touched. Undo your changes there, and land again.";

    /// Waits until no other process is applying work, and returns with the working files whole.
    pub async fn hold_checkout(&self, store: &Store) -> Result<Lock> {
        let turn = store.lock(&lock_name(&self.key)).await?;
        undo(&record_of(store, &self.key), &self.root).map(|()| turn)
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
        let mut swaps = checkout.swaps_from(&Files::open(aside.path().join("files"))?, &written, &deleted)?;
        if !added.is_empty() && !deleted.is_empty() {
            self.carry_modes(&current, &merged, &mut swaps).await?;
        }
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

        let record = record_of(store, &self.key);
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

    pub async fn tree_with_hidden_edits(&self) -> Result<Oid> {
        let index = self.copy_index()?;
        self.reveal_hidden_edits(&index).await?;
        self.scan(&index).await
    }

    /// A file that the user keeps private stays so under a new name.
    async fn carry_modes(&self, from: &Oid, to: &Oid, swaps: &mut Swaps) -> Result<()> {
        let renames = self.git().args(["diff-tree", "-r", "-z", "-M", "--name-status", "--diff-filter=R", from, to]);
        for [_, old, new] in renames.paths().await?.as_chunks().0 {
            if let Some(Entry::File { mode: Some(old), .. }) = swaps.get(old).and_then(|swap| swap.before.as_ref())
                && let allowed = *old | (*old & 0o444) >> 2
                && let Some(Entry::File { mode: Some(new), .. }) =
                    swaps.get_mut(new).and_then(|swap| swap.after.as_mut())
            {
                *new &= allowed;
            }
        }
        Ok(())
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
}

/// Not in the checkout, where a commit could plant one.
fn records(store: &Store) -> PathBuf {
    store.home().join("applying")
}

fn record_of(store: &Store, checkout: &str) -> PathBuf {
    records(store).join(digest_of(checkout.as_bytes()))
}

fn lock_name(checkout: &str) -> String {
    format!("apply\0{checkout}")
}

fn write(record: &Path, installation: &Installation) -> std::io::Result<()> {
    let folder = record.parent().unwrap_or(record);
    std::fs::create_dir_all(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    std::fs::write(&draft, serde_json::to_vec(installation)?)?;
    Ok(draft.into_temp_path().persist(record)?)
}

fn undo(record: &Path, root: &Path) -> Result<()> {
    let Ok(recorded) = std::fs::read(record) else { return Ok(()) };
    // Only a power cut can leave one that is not whole.
    let undone =
        serde_json::from_slice(&recorded).map_or(Ok(()), |installation| Files::open(root)?.clear_up(&installation));
    std::fs::remove_file(record).or_fail(Code::Io, record.display()).and(undone)
}

fn conflict(paths: &[String]) -> Failure {
    Failure::new(Code::Conflict, format!("your files have changed in the same places as the work: {}", some_of(paths)))
        .hint(Repo::UNDO_HINT)
}
