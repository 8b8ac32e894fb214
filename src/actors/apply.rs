//! Puts work into the user's files.

use super::Git;
use crate::model::{Oid, Result};
use crate::store::{Step, Store, TaskRecord};

/// Returns the paths that changed.
pub async fn apply(store: &Store, git: &Git, base: Oid, commit: Oid) -> Result<Vec<String>> {
    let store = store.clone();
    git.run("apply", async move |repo| repo.apply(&store, &[(base, commit)]).await).await
}

/// The earlier work of a task's session that the user doesn't have yet, and the commits around that and its own.
pub async fn untaken(store: &Store, record: &TaskRecord) -> Result<(Vec<TaskRecord>, Option<(Oid, Oid)>)> {
    let (mut earlier, mut next) = (Vec::new(), record.progress.follows.clone());
    while let Some(id) = next.take() {
        let task = store.task(&id).await.map_err(|failure| failure.at(format!("{id}, which this work builds on")))?;
        if !task.outcome.applied {
            next.clone_from(&task.progress.follows);
            earlier.push(task);
        }
    }
    let base = earlier.last().unwrap_or(record).outcome.base.clone();
    let commit = record.outcome.commit.clone().or(record.outcome.base.clone());
    Ok((earlier, base.zip(commit).filter(|(base, commit)| base != commit)))
}

/// Applies a task, with the work that it builds on. The caller records `record`.
pub async fn apply_task(store: &Store, git: &Git, record: &mut TaskRecord) -> Result<Vec<String>> {
    let (earlier, Some((base, commit))) = untaken(store, record).await? else { return Ok(Vec::new()) };
    let paths = apply(store, git, base, commit).await?;
    record.outcome.applied = true;
    for mut task in earlier {
        task.outcome.applied = true;
        store.write(Step::task(&task)).await?;
    }
    Ok(paths)
}
