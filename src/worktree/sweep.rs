//! Deletes the worktrees and layers that nobody is using. They are only caches.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::disk::{self, blocking};
use super::layers::remove_if_unused;
use crate::model::Result;

/// A layer that is still being made has no lock yet.
const DRAFT_TIME: Duration = Duration::from_secs(86_400);

/// Clears what has been idle for `age` under `home`. Returns the number of worktrees.
pub async fn sweep(home: &Path, age: Duration) -> Result<usize> {
    let repos = inside(&home.join("repos"));
    let is_idle = |path: &Path, age| {
        path.metadata().and_then(|about| about.modified()).is_ok_and(|at| at.elapsed().is_ok_and(|idle| idle >= age))
    };
    blocking("clearing worktrees", move || {
        let mut cleared = 0;
        for folder in repos
            .iter()
            .flat_map(|repo| inside(&repo.join("worktrees")))
            .filter(|folder| folder.join("tree").exists() && is_idle(folder, age))
        {
            let lock = File::create(folder.join("lock"))?;
            // One with an owner holds work that is on no ref yet. The lock file stays, since others may have it open.
            if lock.try_lock().is_ok() && !folder.join("owner").exists() {
                disk::remove(&folder.join("stamp"))?;
                inside(&folder)
                    .iter()
                    .filter(|path| !path.ends_with("lock"))
                    .try_for_each(|path| disk::remove(path))?;
                cleared += 1;
            }
        }
        let layers = repos.iter().flat_map(|repo| inside(&repo.join("layers")));
        let is_old = |layer: &PathBuf| is_idle(layer, if layer.join("about.json").exists() { age } else { DRAFT_TIME });
        layers.filter(is_old).try_for_each(|layer| remove_if_unused(&layer)).map(|()| cleared)
    })
    .await
}

fn inside(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
