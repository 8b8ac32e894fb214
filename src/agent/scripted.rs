//! The tasks that need no model: `rewrite` and `run`.

use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;

use super::worker::Worker;
use crate::actors::ast::Edit;
use crate::files::EditOptions;
use crate::job::take_turn;
use crate::model::{Code, EventKind, Failure, NoticeCode, Result, Rewrite};
use crate::protocols::text::{count, head_and_tail, headline};
use crate::telemetry::spans;

impl Worker {
    pub async fn rewrite(&mut self, rewrite: Rewrite) -> Result<()> {
        let _turn = self.begin_afresh("rewrite", "").await?;
        let edit = Edit::RewriteWithin(rewrite, self.task().scope.clone());
        let report =
            spans::within(spans::tool("ast_replace", ""), self.workspace()?.edit(edit, EditOptions::default())).await?;
        let matches = report.matches.unwrap_or(0);
        for warning in &report.warnings {
            self.executor.warn(NoticeCode::RewriteIncomplete, warning).await?;
        }
        let has_matched_before = self.record.state().returns() > 0 || self.record.progress.had_changes;
        if matches == 0 && !self.task().allow_empty && !has_matched_before {
            return Err(Failure::new(Code::NoChanges, "the rewrite matches nothing")
                .hint("Try its pattern with `brant ast search`, or set allow_empty = true."));
        }
        let summary = match matches {
            0 => "The rewrite matches nothing.".to_owned(),
            _ => format!("Rewrote {} in {}.", count(matches, "match"), count(report.files.len(), "file")),
        };
        self.end_step(true, summary).await?;
        self.review().await.map(drop)
    }

    pub async fn run_command(&mut self, command: &str) -> Result<()> {
        let _turn = self.begin_afresh("run", command).await?;
        let seconds = self.task().budget.timeout_secs.unwrap_or(self.job().config().project.check_timeout_secs);
        let workspace = self.workspace()?;
        let output =
            spans::within(spans::tool("bash", ""), workspace.run(command, Duration::from_secs(seconds), 1)).await?;
        if output.end.is_success() {
            self.end_step(true, head_and_tail(output.text.trim(), 2000).into_owned()).await?;
            return self.review().await.map(drop);
        }
        let digest = workspace.executor.digest(&output, &workspace.root);
        self.end_step(false, digest.clone()).await?;
        let said = Some(headline(&output.text, 200)).filter(|said| !said.is_empty());
        let said = said.map(|said| format!(": {said}")).unwrap_or_default();
        let message = format!("`{}` failed ({}){said}", headline(command, 100), output.end);
        let failure = Failure::new(Code::CommandFailed, message);
        Err(output.log.into_iter().fold(failure, |failure, log| failure.hint(format!("The log is {}.", log.display()))))
    }

    /// Half of a command's changes are of no use, so these tasks always start from a clean tree.
    pub async fn discard_work(&mut self) -> Result<()> {
        if self.record.progress.head.take().is_some() {
            self.job().git.recover(self.id()).await?;
        }
        self.record.progress.commit = None;
        self.record.progress.files_changed.clear();
        Ok(())
    }

    async fn begin_afresh(&mut self, tool: &str, brief: &str) -> Result<OwnedSemaphorePermit> {
        let job = self.job().clone();
        let turn = take_turn(&job.rooms.scripted_tasks, "tasks", &self.signals.stop).await?;
        self.discard_work().await?;
        self.begin().await?;
        self.executor
            .record(EventKind::ToolStarted {
                call_id: String::new(),
                tool: tool.to_owned(),
                brief: headline(brief, 100),
            })
            .await?;
        Ok(turn)
    }

    async fn end_step(&mut self, ok: bool, text: String) -> Result<()> {
        self.record.progress.summary.clone_from(&text);
        self.executor.record(EventKind::ToolFinished { call_id: String::new(), ok, code: None, text }).await
    }
}
