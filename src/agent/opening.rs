//! Opens a `prompt` task's conversation: waits for the engine, and says what the model must be told first.

use super::briefing::{Inheritance, steering_in};
use super::conversation::Next;
use super::dialogue::Agent;
use super::messages;
use super::worker::Worker;
use crate::engine::Model;
use crate::job::{Access, Job, unless_cancelled};
use crate::model::{EventKind, NoticeCode, Oid, Result};
use crate::policy::admission::Ask;
use crate::protocols::chat::estimate_tokens;
use crate::protocols::text::decode_document;
use crate::telemetry::spans;

/// A scope of so few and small files is handed over at the start, which saves the turn that would read them.
const MOST_FILES_HANDED: usize = 4;
const MOST_BYTES_HANDED: usize = 8000;

impl<'a> Agent<'a> {
    pub async fn start(worker: &'a mut Worker, prompt: &'a str) -> Result<Self> {
        let job = worker.job().clone();
        spans::begin_turn(worker.record.progress.replies + 1);
        let Access { engine, model, config } =
            job.engines.for_attempt(worker.task(), &worker.record.progress, job.config())?.clone();
        let tools = worker.equip().await?;
        let Inheritance { mut conversation, handoff, last_seen, was_undone } = worker.inheritance().await?;
        conversation.count_tools(tools.definitions.get().len());
        if job.config().project.setup.is_some() {
            // No model call is paid for if the project can't be set up.
            worker.executor.layer_for(&job.request.base).await?;
        }
        let (mut instructions, warning) = instructions(&job, &model).await?.clone();
        instructions.extend(job.request.instructions.iter().map(|more| format!("\n\n{}", more.trim())));
        // In the system message, so that all tasks after the same pilots share it in the engine's cache.
        instructions.extend(worker.record.progress.examples.as_deref().map(messages::examples));
        if let Some(warning) = warning {
            worker.executor.warn(NoticeCode::InstructionsCut, warning).await?;
        }

        job.store().warn(&job.id, model.guesses.clone()).await?;
        engine.remember(&model.dialect);

        let seat = engine.seat();
        let unsent = if conversation.messages.is_empty() { instructions.len() + prompt.len() } else { 0 };
        let head_tokens = estimate_tokens(tools.definitions.get().len() + instructions.len());
        let ask = Ask {
            tokens: conversation.tokens() + estimate_tokens(unsent),
            head_tokens,
            tenant: job.services.tenant_number(),
            window_tokens: model.context_tokens,
        };
        let lease = unless_cancelled(&worker.signals.stop, seat.lease(ask)).await?;
        worker.begin().await?;

        let mut agent = Self {
            worker,
            prompt,
            model,
            config,
            is_reviewing: false,
            tools,
            conversation,
            engine,
            seat,
            lease: Some(lease),
            history: Default::default(),
            strikes: 0,
            bad_outputs: 0,
            timing: Default::default(),
        };
        let mut events = Vec::from_iter(
            agent.conversation.messages.is_empty().then_some(EventKind::Instructions { text: instructions }),
        );
        let progress = &mut agent.worker.record.progress;
        if std::mem::take(&mut progress.starts_afresh) {
            let note = progress.news.take().unwrap_or_default();
            progress.conversation = Some(agent.conversation.id.clone());
            events.push(EventKind::Compacted { text: format!("{}\n\n{note}", agent.restated_task().await?) });
            return agent.record(events).await.map(|()| agent);
        }
        let has_rolled = handoff.is_some();
        let mut words = Vec::from_iter(handoff);
        if agent.worker.record.progress.conversation.as_ref() != Some(&agent.conversation.id) {
            words.extend(was_undone.then(|| messages::UNDONE.to_owned()));
            words.extend(agent.changes_since(last_seen).await);
            words.push(if has_rolled { agent.restated_task().await? } else { agent.task_message()? });
            words.extend(Box::pin(agent.files_in_scope()).await?);
        }
        words.extend(agent.worker.record.progress.news.take());
        // A move alone is no reason for one more model call.
        if !words.is_empty() || agent.conversation.is_mid_call || matches!(agent.conversation.next(), Next::Ask) {
            let root = agent.worker.workspace()?.root.clone();
            words.extend(messages::moved(&agent.conversation.messages, &words, &root));
        }
        // Calls that were only waiting can still run, unless the one before them ended unseen or there is news.
        if agent.conversation.is_mid_call || !words.is_empty() {
            let mut interrupted = match agent.conversation.is_mid_call {
                true => Some(messages::call_interrupted(&agent.new_files().await?)),
                false => None,
            };
            events.extend(agent.conversation.unanswered.iter().map(|call| {
                let text = interrupted.take().unwrap_or_else(|| messages::CALL_NOT_RUN.to_owned());
                EventKind::ToolFinished { call_id: call.id.clone(), ok: false, code: None, text }
            }));
        }
        events.extend((!words.is_empty()).then(|| EventKind::Prompt { text: words.join("\n\n") }));
        agent.worker.record.progress.conversation = Some(agent.conversation.id.clone());
        agent.record(events).await?;
        Ok(agent)
    }

    /// For a conversation that begins anew: the task, and all that the user has added.
    pub async fn restated_task(&mut self) -> Result<String> {
        let (job, state) = (self.worker.job(), self.worker.record.state());
        let session = match state.session() {
            Some(name) => job.store().session(&job.git.repo.key, name).await?,
            None => None,
        };
        let earlier = match &session {
            Some(session) => steering_in(job.store(), session, state.id()).await?,
            None => Vec::new(),
        };
        let steering = messages::steering_so_far(&earlier, &self.steering_read().await?, self.result_bytes());
        Ok([self.task_message()?].into_iter().chain(steering).collect::<Vec<_>>().join("\n\n"))
    }

    /// What the user has said to this task, and its model was given.
    pub async fn steering_read(&self) -> Result<Vec<String>> {
        let texts = self.worker.job().store().steering(self.worker.id(), 0).await?.into_iter();
        Ok(texts.filter(|(number, _)| *number <= self.worker.record.progress.steered).map(|(_, text)| text).collect())
    }

    /// They are read from git, since the worktree is still being filled. A sweep's item has its code already.
    async fn files_in_scope(&self) -> Result<Option<String>> {
        let (task, progress) = (self.worker.task(), &self.worker.record.progress);
        let is_due = task.scope.len() <= MOST_FILES_HANDED && task.item().is_none() && progress.commit.is_none();
        let Some(base) = progress.base.as_ref().filter(|_| is_due) else { return Ok(None) };
        let mut files = Vec::new();
        for path in &task.scope {
            let bytes = self.worker.job().git.repo.read_file(base, path).await?;
            files.extend(bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map(|text| (path, text)));
        }
        let bytes: usize = files.iter().map(|(_, text)| text.len()).sum();
        let fits = bytes > 0 && bytes <= MOST_BYTES_HANDED.min(self.result_bytes());
        Ok(fits.then(|| messages::files_in_scope(&files)))
    }

    fn task_message(&mut self) -> Result<String> {
        let (job, task) = (self.worker.job().clone(), self.worker.task().clone());
        let is_in_group = self.worker.record.progress.is_in_group;
        let workspace = self.worker.workspace()?;
        Ok(messages::task(self.prompt, (&task, is_in_group), &job, &workspace.scope, &workspace.root))
    }

    async fn new_files(&self) -> Result<Vec<String>> {
        let Some((base, commit)) = self.worker.record.progress.change() else { return Ok(Vec::new()) };
        let differences = self.worker.job().git.repo.differences(&base, &commit).await?;
        Ok(differences.into_iter().filter(|one| one.is_addition()).map(|one| one.path).collect())
    }

    /// How the files differ from those that the session last saw.
    async fn changes_since(&self, last_seen: Option<Oid>) -> Option<String> {
        let files = self.worker.start.borrow().clone();
        let changed = self.worker.job().git.repo.changed_paths(&last_seen?, &files).await.ok()?;
        (!changed.is_empty()).then(|| messages::changed_meanwhile(&changed))
    }
}

/// The system message of all the job's workers, and a warning if AGENTS.md doesn't fit in it.
async fn instructions<'a>(job: &'a Job, model: &Model) -> Result<&'a (String, Option<String>)> {
    let read = async || {
        let notes = job.git.repo.read_file(&job.request.base, "AGENTS.md").await?;
        let limit = usize::try_from(model.context_tokens / 2).unwrap_or(usize::MAX).min(32 << 10);
        Ok(messages::instructions(notes.and_then(|bytes| decode_document(&bytes)).as_deref(), limit))
    };
    job.instructions.get_or_try_init(read).await
}
