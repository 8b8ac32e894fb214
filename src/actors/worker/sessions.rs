//! Starts a `prompt` task: finds its conversation, its base, and what the model must be told first.

use super::agent::Agent;
use super::conversation::{Conversation, Next};
use super::{Worker, messages, note_work, saved_work};
use crate::actors::JobContext;
use crate::actors::tools::Toolbox;
use crate::engine::Model;
use crate::git::task_ref;
use crate::model::{Code, EventKind, Failure, Oid, Outcome, Result, digest_of};
use crate::policy::admission::Ask;
use crate::protocols::chat::estimate_tokens;
use crate::protocols::text::decode_document;
use crate::store::{Session, TaskRecord};
use crate::telemetry::spans;

/// What a task inherits from its session.
struct Inheritance {
    conversation: Conversation,
    /// What a fresh stage is told of the ones before it.
    handoff: Option<String>,
    previous: Option<TaskRecord>,
}

impl<'a> Agent<'a> {
    pub async fn start(worker: &'a mut Worker, prompt: &'a str) -> Result<Self> {
        let job = worker.job().clone();
        let (engine, model) =
            job.engine.clone().ok_or_else(|| Failure::new(Code::UnknownModel, "the job has no model"))?;
        let name = family(worker.record.outcome.session_id.as_deref().unwrap_or_default()).to_owned();
        worker.take_session_turn().await?;
        let tools = worker.equip().await?;
        let Inheritance { conversation, handoff, previous } = worker.inherit(&name, &model, &tools).await?;
        if job.config().project.setup.is_some() {
            // No model call is paid for if the project can't be set up.
            worker.runner.layer_for(&job.request.base).await?;
        }
        let (instructions, warning) = instructions(&job, &model).await?.clone();
        worker
            .record
            .outcome
            .warnings
            .extend(warning.filter(|warning| !worker.record.outcome.warnings.contains(warning)));

        let seat = engine.seat();
        let unsent = if conversation.messages.is_empty() { instructions.len() + prompt.len() } else { 0 };
        let head_tokens = estimate_tokens(tools.definitions.get().len() + instructions.len());
        let ask = Ask {
            tokens: conversation.tokens() + estimate_tokens(unsent),
            head_tokens,
            window_tokens: model.context_tokens,
        };
        let lease = worker.queue_for(seat.lease(ask)).await?;
        let is_new = worker.record.progress.conversation.is_none();
        let base = worker.choose_base(previous.as_ref()).await?;
        worker.begin(base.clone()).await?;

        let mut agent = Self {
            worker,
            prompt,
            model,
            tools,
            conversation,
            seat,
            lease: Some(lease),
            history: Default::default(),
            strikes: 0,
            timing: Default::default(),
        };
        let mut events = Vec::from_iter(
            agent.conversation.messages.is_empty().then_some(EventKind::Instructions { text: instructions }),
        );
        let mut words = Vec::from_iter(handoff);
        if is_new || agent.worker.record.progress.conversation.as_ref() != Some(&agent.conversation.id) {
            words.extend(previous.iter().filter(|last| last.progress.is_undone).map(|_| messages::UNDONE.to_owned()));
            words.extend(agent.changes_since(previous.as_ref().map(|previous| &previous.outcome), &base).await);
            words.push(agent.task_message()?);
        }
        words.extend(agent.worker.record.progress.news.take());
        // A move alone is no reason for one more model call.
        if !words.is_empty() || agent.conversation.is_mid_call || matches!(agent.conversation.next(), Next::Ask) {
            let root = agent.worker.workspace()?.root.clone();
            words.extend(messages::moved(&agent.conversation.messages, &words, &root));
        }
        // Calls that were only waiting can still run, unless the one before them ended unseen or there is news.
        if agent.conversation.is_mid_call || !words.is_empty() {
            events.extend(agent.conversation.unanswered.iter().enumerate().map(|(nth, call)| {
                let text = if nth == 0 && agent.conversation.is_mid_call {
                    messages::CALL_INTERRUPTED
                } else {
                    messages::CALL_NOT_RUN
                };
                EventKind::ToolFinished { call_id: call.id.clone(), ok: false, text: text.to_owned() }
            }));
        }
        events.extend((!words.is_empty()).then(|| EventKind::Prompt { text: words.join("\n\n") }));
        agent.worker.record.progress.conversation = Some(agent.conversation.id.clone());
        agent.record(events).await?;
        Ok(agent)
    }

    pub fn task_message(&mut self) -> Result<String> {
        let (job, task) = (self.worker.job().clone(), self.worker.record.task.clone());
        let workspace = self.worker.workspace()?;
        Ok(messages::task(self.prompt, &task, &job, &workspace.scope, &workspace.root))
    }

    /// How the files differ from those that the session last saw.
    async fn changes_since(&self, previous: Option<&Outcome>, files: &Oid) -> Option<String> {
        let last_seen = previous.and_then(|previous| previous.commit.as_ref().or(previous.base.as_ref()))?;
        let changed = self.worker.job().git.repo.changed_paths(last_seen, files).await.ok()?;
        (!changed.is_empty()).then(|| messages::changed_meanwhile(&changed))
    }
}

impl Worker {
    pub async fn take_session_turn(&mut self) -> Result<()> {
        let Some(session) = &self.record.task.session else { return Ok(()) };
        let name = conversation_id(self.job(), family(session));
        self.session_turn = Some(self.queue_for(self.job().store().lock(&name)).await?);
        Ok(())
    }

    /// Joins the session, and rolls it to a fresh stage if it is due.
    async fn inherit(&mut self, name: &str, model: &Model, tools: &Toolbox) -> Result<Inheritance> {
        let (job, id) = (self.job().clone(), self.assignment.id.clone());
        let (store, repo) = (job.store(), &job.git.repo.root);
        let load = async |current: &str| {
            let id = conversation_id(&job, current);
            Ok(Conversation::new(id.clone(), tools.definitions.get().len(), store.conversation(&id).await?))
        };
        let fresh =
            || Session { current: name.to_owned(), stage: 1, tasks: Vec::new(), handoff: None, last_writer: None };
        let mut session = store.session(repo, name).await?.unwrap_or_else(fresh);
        let (earlier, previous) = self.forerunners(&session).await?;
        let mut conversation = load(&session.current).await?;
        if !session.tasks.contains(&id) {
            if !earlier.is_empty()
                && (earlier.len() >= job.config().session.roll_after
                    || conversation.tokens() * 2 > model.context_tokens)
            {
                let stage = session.stage + 1;
                let handoff = messages::handoff(session.handoff.as_deref(), &earlier);
                session = Session {
                    current: format!("{name}_stage{stage}"),
                    stage,
                    tasks: Vec::new(),
                    handoff: Some(handoff),
                    last_writer: previous.as_ref().map(|task| task.outcome.id.clone()),
                };
                conversation = load(&session.current).await?;
                let note = self.runner.note(format!("the session rolled to {}", session.current));
                spans::within(spans::roll(stage), note).await?;
            }
            session.tasks.push(id);
            store.save_session(repo, name, &session).await?;
        } else if session.tasks.last() != Some(&id) && self.record.progress.conversation.is_some() {
            // Later tasks have spoken since, so the model is given this one again.
            self.record.progress.conversation = Some(String::new());
        }
        self.record.outcome.session_id = Some(session.current);
        Ok(Inheritance {
            handoff: session.handoff.filter(|_| conversation.messages.is_empty()),
            conversation,
            previous,
        })
    }

    /// The other tasks of the session's stage, and the session's last one that could change files.
    pub async fn forerunners(&self, session: &Session) -> Result<(Vec<TaskRecord>, Option<TaskRecord>)> {
        let (earlier, mut previous) = self.job().store().members(session, Some(&self.assignment.id)).await;
        // A task whose process died left its work on a ref or in a worktree, and not in its outcome.
        if let Some(last) =
            previous.as_mut().filter(|last| !last.outcome.status.is_finished() && !last.progress.handed_in)
            && let Some(commit) = saved_work(self.job(), &last.outcome.id).await?
        {
            note_work(self.job(), last, commit).await?;
        }
        Ok((earlier, previous))
    }

    /// A lone task goes on from its session's work, unless the user has that by now.
    pub async fn choose_base(&mut self, previous: Option<&TaskRecord>) -> Result<Oid> {
        let job = self.job().clone();
        let continues =
            !self.assignment.is_in_plan() && !job.request.has_fixed_base && self.record.progress.head.is_none();
        let Some(previous) = previous.filter(|_| continues) else { return Ok(self.assignment.start.borrow().clone()) };
        let Some(previous) = job.store().standing(previous.clone()).await? else { return snapshot(&job).await };
        let TaskRecord { outcome, progress, .. } = &previous;
        self.record.progress.predecessor = Some(outcome.id.clone());
        let is_discarded = outcome.error.as_ref().is_some_and(|failure| failure.code == Code::NotBetter);
        let untaken = match outcome.commit.as_ref().or(progress.follows.as_ref().and(outcome.base.as_ref())) {
            Some(last) if !outcome.applied && !is_discarded && !job.git.repo.is_in_head(last).await? => last.clone(),
            // Taken now, since that work may have been applied while this task waited.
            _ => return snapshot(&job).await,
        };
        let own = &mut self.record;
        if own.task.read_only {
            return Ok(untaken);
        }
        if outcome.branch.is_some() || outcome.commit.is_none() {
            own.progress.follows = Some(outcome.id.clone());
            own.outcome
                .warn(format!("this builds on {}, which is not in your files yet and is landed with it", outcome.id));
            return Ok(untaken);
        }
        // Work that never landed becomes this task's own, so that a scope and a check cover it.
        job.git.repo.set_ref(&task_ref(&own.outcome.id), &untaken).await?;
        (own.outcome.base, own.progress.head, own.progress.follows) =
            (outcome.base.clone(), progress.head.clone(), progress.follows.clone());
        own.task.check = own.task.check.take().or_else(|| previous.task.check.clone());
        job.store().redefine(&own.outcome.id, &own.task).await?;
        own.progress.conflicts.clone_from(&progress.conflicts);
        own.outcome.warn(format!("this includes the unfinished work of {}", outcome.id));
        Ok(untaken)
    }
}

async fn snapshot(job: &JobContext) -> Result<Oid> {
    job.git.run("snapshot", async |repo| Ok(repo.base(None).await?.commit)).await
}

/// The name that all stages of a session share.
pub fn family(session: &str) -> &str {
    match session.rsplit_once("_stage") {
        Some((name, stage)) if !name.is_empty() && stage.parse::<u32>().is_ok_and(|stage| stage > 1) => name,
        _ => session,
    }
}

pub fn conversation_id(job: &JobContext, session: &str) -> String {
    let checkout = job.coordinators_checkout.as_ref().unwrap_or(&job.git.repo.root);
    digest_of(format!("{}\0{session}", checkout.display()).as_bytes())
}

/// The system message of all the job's workers, and a warning if AGENTS.md doesn't fit in it.
async fn instructions<'a>(job: &'a JobContext, model: &Model) -> Result<&'a (String, Option<String>)> {
    let read = async || {
        let notes = job.git.repo.read_file(&job.request.base, "AGENTS.md").await?;
        let limit = usize::try_from(model.context_tokens / 2).unwrap_or(usize::MAX).min(32 << 10);
        Ok(messages::instructions(notes.and_then(|bytes| decode_document(&bytes)).as_deref(), limit))
    };
    job.instructions.get_or_try_init(read).await
}
