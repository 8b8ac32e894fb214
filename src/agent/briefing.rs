//! What a session does for a task before its worker starts: it joins or rolls the conversation, and chooses the base.

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::conversation::Conversation;
use super::messages;
use crate::git::{start_ref, task_ref};
use crate::job::{Job, Record, describe_work, saved_work};
use crate::model::{Code, Id, Notice, NoticeCode, Oid, Result, digest_of};
use crate::policy::lifecycle::{Progress, TaskPhase, TaskState, Transition};
use crate::policy::sessions::stage_name;
use crate::store::{Session, Store};
use crate::telemetry::spans;

/// A task for a session to run.
#[derive(Clone)]
pub struct Assignment {
    pub job: Arc<Job>,
    pub id: Id,
    pub session: Option<String>,
    /// The commit to start from. It is read when the work begins, which may be much later.
    pub start: watch::Receiver<Oid>,
    pub stop: CancellationToken,
    pub span: Span,
}

impl Assignment {
    pub fn new(job: &Arc<Job>, id: &Id, session: Option<&str>, start: watch::Receiver<Oid>, span: Span) -> Self {
        spans::record_session(&span, session);
        let session = session.map(str::to_owned);
        Self { job: job.clone(), id: id.clone(), session, start, stop: job.stop.child_token(), span }
    }
}

/// An assignment with all of that settled.
pub struct Briefing {
    pub record: Record,
    pub start: watch::Receiver<Oid>,
    /// Absent without a model, or if a runner's session is to join the task.
    pub inheritance: Option<Inheritance>,
}

/// What a task inherits from its session.
pub struct Inheritance {
    pub conversation: Conversation,
    /// What a fresh stage is told of the ones before it.
    pub handoff: Option<String>,
    /// The files as the session's last task left them.
    pub last_seen: Option<Oid>,
    pub was_undone: bool,
}

/// Nothing if the task needs no worker any more.
pub async fn brief(assignment: &Assignment, tool_bytes: usize) -> Result<Option<Briefing>> {
    let Assignment { job, id, .. } = assignment;
    let record = Record::read(job.store(), id).await?;
    let mut briefing = Briefing { record, start: assignment.start.clone(), inheritance: None };
    let record = &mut briefing.record;
    match record.state().phase() {
        TaskPhase::Completed | TaskPhase::Ended => return Ok(None),
        TaskPhase::HandedIn | TaskPhase::Landing => return Ok((*id == job.id).then_some(briefing)),
        TaskPhase::Queued | TaskPhase::Working | TaskPhase::Stopping => record.step(Transition::Assign).await?,
    }
    let Some(name) = &assignment.session else { return Ok(Some(briefing)) };
    let session = job.store().session(&job.git.repo.key, name).await?.unwrap_or_else(|| Session::new(name));
    let (earlier, previous) = job.store().members(&session, Some(id)).await;
    let last_seen = match &previous {
        Some(previous) => latest_progress(job, previous).await.map(|last| last.commit.or(last.base))?,
        None => None,
    };
    if !job.has_runners() {
        let (conversation, handoff) =
            join(job, record, name, session, (&earlier, previous.as_ref()), tool_bytes).await?;
        let was_undone = previous.as_ref().is_some_and(TaskState::is_undone);
        briefing.inheritance = Some(Inheritance { conversation, handoff, last_seen, was_undone });
    }
    let goes_on = *id == job.id && !job.request.has_fixed_base && record.progress.head.is_none();
    if let Some(previous) = previous.filter(|_| goes_on) {
        briefing.start = watch::channel(choose_base(job, record, previous).await?).1;
    }
    Ok(Some(briefing))
}

/// Rolls the session to a fresh stage if that is due. Returns its conversation, and a handoff if that is empty.
async fn join(
    job: &Job,
    record: &mut Record,
    name: &str,
    mut session: Session,
    (earlier, previous): (&[TaskState], Option<&TaskState>),
    tool_bytes: usize,
) -> Result<(Conversation, Option<String>)> {
    let (store, id) = (job.store(), record.state().id().clone());
    let model = &job.engines.for_attempt(record.state().task(), &record.progress, job.config())?.model;
    let mut conversation = Conversation::read(store, conversation_id(job, &session.current), tool_bytes).await?;
    if !session.tasks.contains(&id) {
        let is_full =
            earlier.len() >= job.config().session.roll_after || conversation.tokens() * 2 > model.context_tokens;
        if is_full && !earlier.is_empty() {
            let taken = store.namesakes(&job.git.repo.key, name).await?;
            let stage =
                (session.stage + 1..).find(|stage| !taken.contains(&stage_name(name, *stage))).unwrap_or_default();
            session = Session {
                current: stage_name(name, stage),
                stage,
                tasks: Vec::new(),
                handoff: Some(messages::handoff(session.handoff.as_deref(), earlier)),
                last_writer: previous.map(|task| task.id().clone()),
                steering: steering_in(store, &session, &id).await?,
            };
            conversation = Conversation::read(store, conversation_id(job, &session.current), tool_bytes).await?;
            spans::within(spans::roll(stage), store.note(&id, format!("the session rolled to {}", session.current)))
                .await?;
        }
        session.tasks.push(id);
        store.save_session(&job.git.repo.key, name, &session).await?;
    } else if session.tasks.last() != Some(&id) {
        // Later tasks have spoken since, so the model is given this one again.
        record.progress.conversation = None;
    }
    record.progress.session_id = Some(session.current);
    let handoff = session.handoff.filter(|_| conversation.messages.is_empty());
    Ok((conversation, handoff))
}

/// What the user has said to a session's tasks, apart from one.
pub async fn steering_in(store: &Store, session: &Session, but: &Id) -> Result<Vec<String>> {
    let mut texts = session.steering.clone();
    for task in session.tasks.iter().filter(|task| *task != but) {
        texts.extend(store.steering(task, 0).await?.into_iter().map(|(_, text)| text));
    }
    Ok(texts)
}

/// A task whose process died left its work on a ref or in a worktree, and not in its state.
async fn latest_progress(job: &Job, task: &TaskState) -> Result<Progress> {
    let mut progress = task.progress().clone();
    if task.may_have_more_work()
        && let Some(saved) = saved_work(&job.git, task.id(), &progress).await?
    {
        describe_work(&job.git.repo, &mut progress, saved.commit).await?;
    }
    Ok(progress)
}

/// A lone task goes on from its session's work, unless the user has that by now.
async fn choose_base(job: &Job, record: &mut Record, previous: TaskState) -> Result<Oid> {
    let id = record.state().id().clone();
    // Taken now, since the session's work may have been applied while this task waited.
    let snapshot = async || {
        let base = job.git.snapshot(None).await?.commit;
        job.git.keep([(start_ref(&id), base.clone())]).await.map(|()| base)
    };
    let Some(previous) = job.store().standing(previous).await? else { return snapshot().await };
    let last = latest_progress(job, &previous).await?;
    record.progress.predecessor = Some(previous.id().clone());
    let is_discarded = previous.error().is_some_and(|failure| failure.code == Code::NotBetter);
    let untaken = match last.commit.as_ref().or(last.follows.as_ref().and(last.base.as_ref())) {
        Some(tip) if !previous.is_applied() && !is_discarded && !job.git.repo.is_in_head(tip).await? => tip.clone(),
        _ => return snapshot().await,
    };
    job.git.keep([(task_ref(&id), untaken.clone())]).await?;
    if record.state().task().read_only {
        return Ok(untaken);
    }
    let notice = if previous.has_landed() || last.commit.is_none() {
        record.progress.follows = Some(previous.id().clone());
        let message = format!("this builds on {}, which is not in your files yet and is landed with it", previous.id());
        Notice::new(NoticeCode::BuildsOnSession, message)
    } else {
        // Work that never landed becomes this task's own, so that a scope and a check cover it.
        if let Some(check) = previous.task().check.clone() {
            record.step(Transition::InheritCheck(check)).await?;
        }
        let own = &mut record.progress;
        own.base = last.base;
        own.head = last.head;
        own.follows = last.follows;
        own.conflicts = last.conflicts;
        Notice::new(NoticeCode::IncludesUnfinished, format!("this includes the unfinished work of {}", previous.id()))
    };
    job.store().warn(&id, [notice]).await.map(|()| untaken)
}

pub fn conversation_id(job: &Job, session: &str) -> String {
    let checkout = job.coordinators_checkout.as_ref().unwrap_or(&job.git.repo.key);
    digest_of(format!("{checkout}\0{session}").as_bytes())
}
