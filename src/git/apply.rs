//! Puts finished work into the user's files, beside whatever they have changed since.

use super::Repo;
use crate::files::Files;
use crate::model::{Code, Failure, Oid, OrFail, Result};
use crate::protocols::text::some_of;

impl Repo {
    /// Merges the change from `base` to `commit` into the working files, all or nothing.
    /// Returns the paths that changed.
    pub async fn apply(&self, base: &Oid, commit: &Oid) -> Result<Vec<String>> {
        let current = self.working_tree().await?;
        let merge = self.merge(base, &current, commit).await?;
        if !merge.conflicts.is_empty() {
            return Err(conflict(&merge.conflicts));
        }
        let listed = async |filter| {
            self.git()
                .args([
                    "diff-tree",
                    "-r",
                    "-z",
                    "--name-only",
                    "--no-renames",
                    "--ignore-submodules",
                    filter,
                    &current,
                    &merge.tree,
                ])
                .paths()
                .await
        };
        let (added, updated, deleted) =
            tokio::try_join!(listed("--diff-filter=A"), listed("--diff-filter=MT"), listed("--diff-filter=D"))?;

        // Git writes the files aside first, so that they get the user's line endings and filters.
        let aside = tempfile::tempdir_in(&self.state).or_fail(Code::Io, self.state.display())?;
        let (index, fresh) = (aside.path().join("index"), aside.path().join("files/"));
        std::fs::create_dir(&fresh).or_fail(Code::Io, fresh.display())?;
        let written = [&added[..], &updated[..]].concat();
        let git = || self.git().index(&index).setting("core.sparseCheckout", "false");
        git().args(["read-tree", &merge.tree]).run().await?;
        git().args(["checkout-index", "-z", "--stdin", "--prefix"]).args([&fresh]).input_paths(&written).run().await?;

        let (checkout, fresh) = (Files::open(&self.root)?, Files::open(fresh)?);
        let install = move || {
            // A file in the way of a new one is ignored, so no commit would bring it back.
            let mut blocked = Vec::new();
            for path in added {
                if checkout
                    .entry(&path)?
                    .is_some_and(|own| fresh.entry(&path).ok().flatten().is_none_or(|new| new.bytes() != own.bytes()))
                {
                    blocked.push(path);
                }
            }
            if !blocked.is_empty() {
                return Err(conflict(&blocked));
            }
            checkout.take_from(&fresh, &written, &deleted)?;
            Ok([written, deleted].concat())
        };
        tokio::task::spawn_blocking(install).await.or_fail(Code::Crashed, "applying the work")?
    }
}

fn conflict(paths: &[String]) -> Failure {
    Failure::new(Code::Conflict, format!("your files have changed in the same places as the work: {}", some_of(paths)))
        .hint("No file was touched, and the work stays on its branch. Undo or commit your changes there, then land or merge it.")
}
