//! Files that a worker wrote and git ignores. They are not saved, so the model is told at once, and the user at the end.

use super::messages;
use super::worker::Worker;
use crate::model::{NoticeCode, Result};
use crate::protocols::text::some_of;

impl Worker {
    /// For the result of the call that has just run.
    pub(super) async fn news_of_ignored(&mut self) -> Result<Option<String>> {
        let writes = std::mem::take(&mut self.workspace()?.writes);
        // What other commands make is found at the end.
        let must_search = writes.has_writing_command();
        let mut ignored = self.ignored_files(writes.paths, must_search).await?;
        let known = &mut self.record.progress.ignored;
        ignored.retain(|path| !known.contains(path));
        known.extend(ignored.iter().cloned());
        Ok((!ignored.is_empty()).then(|| messages::ignored(&ignored)))
    }

    pub(super) async fn warn_of_ignored(&mut self) -> Result<()> {
        let mut left = Vec::new();
        for path in self.ignored_files(self.record.progress.ignored.clone(), true).await? {
            if self.workspace()?.has_file(&path).await? {
                left.push(path);
            }
        }
        if left.is_empty() {
            return Ok(());
        }
        let message = format!("git ignores files that the task wrote, so the work lacks them: {}", some_of(&left));
        self.executor.warn(NoticeCode::IgnoredFiles, message).await
    }

    async fn ignored_files(&mut self, mut paths: Vec<String>, must_search: bool) -> Result<Vec<String>> {
        if self.task().read_only || (paths.is_empty() && !must_search) {
            return Ok(Vec::new());
        }
        let worktree = self.workspace()?.ready().await?;
        let worktree = worktree.lock().await;
        if must_search {
            paths.extend(worktree.untracked_sources().await);
        }
        Ok(worktree.ignored_among(paths).await)
    }
}
