//! What commands of a task or a plan share: their logs, their digests and their record.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::context::Job;
use crate::model::{Code, EventKind, Failure, Id, Notice, NoticeCode, OrFail, Result};
use crate::policy::condense::condense;
use crate::sandbox::{End, Output};
use crate::telemetry::spans;

/// A task or plan on whose behalf commands run.
#[derive(Clone)]
pub struct Executor {
    pub job: Arc<Job>,
    pub id: Id,
    pub cancel: CancellationToken,
}

impl Executor {
    pub fn of(job: &Arc<Job>) -> Self {
        Self { job: job.clone(), id: job.id.clone(), cancel: job.stop.clone() }
    }

    /// A failed command's output in short, ending with how it ended.
    pub fn digest(&self, output: &Output, tree: &Path) -> String {
        let (root, end) = (self.job.host.visible_root(tree, &self.job.git.repo.root), format!("[{}]", output.end));
        let digest = condense(
            &output.text,
            &root.to_string_lossy(),
            self.job.config().project.digest_bytes.saturating_sub(end.len() + 1),
        );
        format!("{digest}\n{end}").trim_start().to_owned()
    }

    pub fn logs(&self) -> PathBuf {
        self.job.store().logs(&self.id)
    }

    pub fn new_log(&self, name: &str) -> Result<PathBuf> {
        std::fs::create_dir_all(self.logs()).or_fail(Code::Io, self.logs().display())?;
        // Digits only, so that two runs of a command can be seen to be alike.
        let number = fastrand::u32(..1 << 28);
        Ok(self.logs().join(format!("{name}-{number}.log")))
    }

    pub async fn record(&self, event: EventKind) -> Result<()> {
        self.job.store().record(&self.id, event).await
    }

    pub async fn note(&self, text: String) -> Result<()> {
        self.record(EventKind::Note { text }).await
    }

    pub async fn warn(&self, code: NoticeCode, message: impl Into<String>) -> Result<()> {
        self.job.store().warn(&self.id, [Notice::new(code, message)]).await
    }

    /// Gives this task a log of another's, since a worker can read only its own.
    pub async fn copy_log(&self, name: &str, log: &Path) -> Option<PathBuf> {
        let copy = self.new_log(name).ok()?;
        (std::fs::hard_link(log, &copy).is_ok() || tokio::fs::copy(log, &copy).await.is_ok()).then_some(copy)
    }
}

/// Puts a command's exit code on the current span. One that was cancelled has no result.
pub fn ended(output: Output) -> Result<Output> {
    match output.end {
        End::Cancelled => return Err(Failure::cancelled()),
        End::Exited(code) => spans::record_exit(code),
        _ => {}
    }
    Ok(output)
}
