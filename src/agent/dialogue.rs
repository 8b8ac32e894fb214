//! The worker's loop for a `prompt` task: ask the model, run its calls, review its result.

use std::sync::Arc;
use std::time::Duration;

use super::conversation::{Conversation, Next};
use super::messages;
use super::review::Review;
use super::tools::Toolbox;
use super::worker::Worker;
use crate::actors::engine::{Engine, Lease, Seat};
use crate::config::EngineConfig;
use crate::engine::Model;
use crate::model::{Code, EventKind, Failure, Result, Timing};
use crate::policy::loops::CallHistory;
use crate::protocols::output;
use crate::protocols::text::clip;
use crate::telemetry::spans;

const SUMMARY_BYTES: usize = 8000;

pub struct Agent<'a> {
    pub worker: &'a mut Worker,
    pub prompt: &'a str,
    pub model: Model,
    pub config: EngineConfig,
    /// Its conversation and its tools are the reviewer's for now.
    pub is_reviewing: bool,
    pub tools: Arc<Toolbox>,
    pub conversation: Conversation,
    pub engine: Engine,
    pub seat: Seat,
    /// The lease that admitted the task, until its first request uses it.
    pub lease: Option<Lease>,
    pub history: CallHistory,
    /// Unusable replies since the last good one.
    pub strikes: u32,
    /// Answers that did not fit the task's schema, since the last that did.
    pub bad_outputs: u32,
    /// Of the latest reply.
    pub timing: Timing,
}

pub async fn work(worker: &mut Worker, prompt: &str) -> Result<()> {
    let mut agent = Agent::start(worker, prompt).await?;
    Box::pin(agent.rebuild_files()).await?;
    loop {
        agent.take_steering().await?;
        match agent.conversation.next() {
            Next::Ask => agent.ask().await?,
            Next::Run(call) => agent.run(&call).await?,
            Next::Review(answer) => match agent.review(&answer).await? {
                Review::Accepted if agent.take_steering().await? => {}
                Review::Accepted => return Ok(()),
                Review::Returned(reason) => agent.tell(reason).await?,
            },
        }
    }
}

impl Agent<'_> {
    /// Adds to the conversation and saves the task's state, in one write.
    pub async fn record(&mut self, events: Vec<EventKind>) -> Result<()> {
        // A coordinator would take them for part of the task's own conversation.
        let kept = if self.is_reviewing && self.worker.job().is_on_runner() { Vec::new() } else { events.clone() };
        let replies = kept.iter().filter(|event| matches!(event, EventKind::Reply { .. }));
        self.worker.record.progress.replies += replies.count() as u32;
        self.worker.record.report_with(Some(self.conversation.id.clone()), kept).await?;
        events.into_iter().for_each(|event| self.conversation.apply(event));
        Ok(())
    }

    pub async fn tell(&mut self, text: String) -> Result<()> {
        self.record(vec![EventKind::Prompt { text }]).await
    }

    /// Passes on what the user has said meanwhile, unless calls are waiting for their results.
    async fn take_steering(&mut self) -> Result<bool> {
        if !self.conversation.unanswered.is_empty() || !self.worker.record.state().has_unread_steering() {
            return Ok(false);
        }
        let texts = self.worker.job().store().steering(self.worker.id(), self.worker.record.progress.steered).await?;
        let Some((last, _)) = texts.last() else { return Ok(false) };
        self.worker.record.progress.steered = *last;
        self.tell(texts.iter().map(|(_, text)| messages::steering(text)).collect::<Vec<_>>().join("\n\n"))
            .await
            .map(|()| true)
    }

    async fn review(&mut self, answer: &str) -> Result<Review> {
        spans::begin_turn(self.worker.record.progress.replies);
        self.set_summary(answer);
        if let Some(advice) = self.take_output(answer)? {
            return Ok(Review::Returned(advice));
        }
        // Most tasks end here, and their room in the engine's cache is of use to others now.
        self.lease = None;
        self.seat.vacate();
        match self.worker.review().await? {
            Review::Accepted => Box::pin(self.get_second_opinion()).await,
            returned => Ok(returned),
        }
    }

    /// Keeps the answer as the task's typed result. Gives what to tell the model if it doesn't fit.
    fn take_output(&mut self, answer: &str) -> Result<Option<String>> {
        let Some(schema) = &self.worker.task().output_schema else { return Ok(None) };
        let output = output::read(answer, schema);
        self.worker.record.progress.output = output.as_ref().ok().cloned();
        self.bad_outputs = if output.is_ok() { 0 } else { self.bad_outputs + 1 };
        match output {
            Ok(_) => Ok(None),
            Err(why) if self.bad_outputs <= self.worker.job().config().budget.repairs => {
                Ok(Some(messages::bad_output(&why)))
            }
            Err(why) => Err(Failure::new(Code::BadOutput, format!("the worker's answer {why}"))),
        }
    }

    pub fn set_summary(&mut self, text: &str) {
        self.worker.record.progress.summary = clip(text.trim(), SUMMARY_BYTES).into_owned();
    }

    /// About an eighth of the window, so that a few results never fill it.
    pub fn result_bytes(&self) -> usize {
        usize::try_from(self.model.context_tokens / 2).unwrap_or(usize::MAX).clamp(2000, 24_000)
    }

    pub fn time_left(&self) -> Duration {
        let allowed = self.worker.task().budget.timeout_secs.unwrap_or(self.worker.job().config().budget.timeout_secs);
        Duration::from_secs(allowed).saturating_sub(Duration::from_millis(self.worker.record.progress.active_ms))
    }
}
