//! Runs the model's tool calls, and records their results.

use std::time::Duration;

use super::dialogue::Agent;
use super::messages;
use super::tools::{Allowance, Effect, brief, effect_of, ends_the_task};
use crate::actors::git::UNFINISHED;
use crate::model::{Code, EventKind, Failure, NoticeCode, Result, ToolCall};
use crate::policy::loops::Repetition;
use crate::protocols::attributes;
use crate::protocols::text::{clip, head_and_tail, headline};
use crate::telemetry::spans;

impl Agent<'_> {
    /// Runs a call. Most failures are only news for the model; a few end the task.
    pub async fn run(&mut self, call: &ToolCall) -> Result<()> {
        if self.worker.signals.stop.is_cancelled() {
            return Err(Failure::cancelled());
        }
        spans::begin_turn(self.worker.record.progress.replies);
        self.ready_for_call().await?;
        self.record(vec![EventKind::ToolStarted {
            call_id: call.id.clone(),
            tool: call.name.clone(),
            brief: brief(call),
        }])
        .await?;
        self.worker.record.state().error().cloned().map_or(Ok(()), Err)?;
        // A name that is no tool's could be any text of the model's.
        let name = if self.tools.has(&call.name) { &call.name } else { "unknown" };
        let (job, span) = (self.worker.job().clone(), spans::tool(name, &clip(&call.id, 100)));
        job.trace_content(&span, attributes::ARGUMENTS, || call.arguments.clone());
        let result = spans::within(span.clone(), self.execute(call)).await;

        if let Err(failure @ Failure { code: Code::ExtensionFailed, .. }) = &result {
            self.worker.executor.warn(NoticeCode::ExtensionFailed, &failure.message).await?;
        }
        let (code, mut text) = match result {
            Ok(text) => (None, text),
            Err(failure) if failure.code == Code::GaveUp => {
                self.worker.record.progress.summary.clone_from(&failure.message);
                self.record(vec![EventKind::ToolFinished {
                    call_id: call.id.clone(),
                    ok: true,
                    code: None,
                    text: "The task was stopped.".into(),
                }])
                .await?;
                return Err(failure);
            }
            Err(failure) if ends_the_task(&failure) => return Err(failure),
            Err(Failure { code, message, hint, .. }) => {
                (Some(code), format!("Error: {message}\n{hint}").trim_end().to_owned())
            }
        };
        // The tools keep to the allowance but for a closing line; this holds for any that doesn't.
        text = head_and_tail(&text, self.result_bytes() + 1000).into_owned();
        text.extend(Box::pin(self.worker.news_of_ignored()).await?);
        job.trace_content(&span, attributes::RESULT, || text.clone());
        let repetition = self.history.record(call, &text);
        if repetition == Repetition::Warn {
            text.push_str(messages::REPEATING_CALLS);
        }
        self.save_on_runner().await?;
        self.record(vec![EventKind::ToolFinished { call_id: call.id.clone(), ok: code.is_none(), code, text }]).await?;
        if repetition == Repetition::Stop {
            return Err(Failure::new(
                Code::Looping,
                format!("the model kept calling `{}` with the same result", clip(&call.name, 80)),
            ));
        }
        Ok(())
    }

    /// A fork of a turn that had no checkpoint starts from an earlier one, and makes the changes since again.
    pub async fn rebuild_files(&mut self) -> Result<()> {
        while let Some(call) = self.worker.record.progress.replay.first().cloned() {
            self.ready_for_call().await?;
            match spans::within(spans::tool(&call.name, &clip(&call.id, 100)), self.execute(&call)).await {
                Ok(_) => {}
                Err(failure) if ends_the_task(&failure) => return Err(failure),
                Err(failure) => {
                    let why = headline(&failure.message, 200);
                    let message =
                        format!("the files may differ from the turn's: {} failed this time: {why}", call.name);
                    self.worker.executor.warn(NoticeCode::FilesRebuilt, message).await?;
                }
            }
            let is_last = self.worker.record.progress.replay.len() == 1;
            if self.saves_each_step() {
                self.save_on_runner().await?;
            } else if is_last {
                // A fork of this fork has no earlier checkpoint to fall back on.
                self.worker.workspace()?.save(UNFINISHED).await?;
            }
            self.worker.record.progress.replay.remove(0);
            self.worker.record.report().await?;
        }
        Ok(())
    }

    async fn ready_for_call(&mut self) -> Result<()> {
        // A lease that is held through a long command looks like a hung engine.
        self.lease = None;
        self.worker.workspace()?.ready().await?;
        self.worker.record.progress.has_unsaved_work = true;
        Ok(())
    }

    async fn execute(&mut self, call: &ToolCall) -> Result<String> {
        let allowance =
            Allowance { result_bytes: self.result_bytes(), time: self.time_left().max(Duration::from_secs(1)) };
        let workspace = self.worker.workspace()?;
        let result = self.tools.run(call, workspace, &self.conversation.messages, allowance).await;
        if effect_of(&call.name) != Effect::Reads {
            workspace.note_change();
        }
        let (head, busy) = (workspace.head.clone(), std::mem::take(&mut workspace.busy));
        self.worker.record.progress.head = Some(head);
        self.worker.record.progress.active_ms += busy.as_millis() as u64;
        result
    }

    /// The next runner would have no worktree to find, so the files travel with each step.
    fn saves_each_step(&self) -> bool {
        self.worker.job().is_on_runner() && !self.worker.task().read_only
    }

    async fn save_on_runner(&mut self) -> Result<()> {
        if self.saves_each_step() {
            self.worker.record.progress.saved = Some(self.worker.workspace()?.save(UNFINISHED).await?);
        }
        Ok(())
    }
}
