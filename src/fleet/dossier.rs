//! What the coordinator tells a runner of a task, and what it believes of the runner's reports.

use serde_json::json;

use super::bus::Bus;
use super::logs::Logs;
use super::transfer::{self, Sender};
use super::wire::{Dossier, Report};
use crate::agent::{Worker, conversation_id};
use crate::git::task_ref;
use crate::job::Job;
use crate::model::{Code, EventKind, Failure, Id, Oid, OrFail, Result};
use crate::policy::lifecycle::{Progress, TaskState};
use crate::policy::sessions::stage_name;
use crate::store::{Session, StoredTask};
use crate::telemetry::spans;

/// What is left to record of a report.
pub struct Absorbed {
    pub conversation: Option<String>,
    pub events: Vec<EventKind>,
    pub failure: Option<Failure>,
}

pub async fn session_of(job: &Job, task: &TaskState) -> Result<Option<Session>> {
    let Some(name) = task.session() else { return Ok(None) };
    job.store().session(&job.git.repo.key, name).await
}

/// Starts the task, and gathers the rest.
pub async fn compile(worker: &mut Worker, bus: &Bus, ticket: &Id, known: &[Oid]) -> Result<Dossier> {
    let job = worker.job().clone();
    let (store, session) = (job.store(), session_of(&job, worker.record.state()).await?);
    let ((mut earlier, previous), conversation) = match &session {
        Some(session) => (
            store.members(session, Some(worker.id())).await,
            store.conversation(&conversation_id(&job, &session.current)).await?,
        ),
        None => Default::default(),
    };
    if !worker.task().needs_model() {
        worker.discard_work().await?;
    }
    let (head, files) = worker.take_up().await?;
    // A command or a rewrite starts afresh on the runner too, and must find the same base.
    let start = if worker.task().needs_model() { worker.start.borrow().clone() } else { head };

    let last_seen = previous.iter().flat_map(|task| [&task.progress().commit, &task.progress().base]).flatten();
    let tips: Vec<_> = [&job.request.base, &start, &files].into_iter().chain(last_seen).cloned().collect();
    earlier.retain(|task| previous.as_ref().is_none_or(|previous| previous.id() != task.id()));
    earlier.extend(previous);
    let shallow = std::fs::read_to_string(job.git.repo.common_dir.join("shallow")).unwrap_or_default();
    let config = job.config();
    Ok(Dossier {
        job: job.id.clone(),
        checkout: job.git.repo.key.clone(),
        request: job.request.clone(),
        record: StoredTask::of(worker.record.state()),
        start,
        files,
        session,
        namesakes: store.namesakes(&job.git.repo.key, worker.record.state().session().unwrap_or_default()).await?,
        earlier: earlier.iter().map(StoredTask::of).collect(),
        conversation,
        commands: store.commands_after(worker.id(), 0).await?,
        settings: [json!(config.project), json!(config.budget), json!(config.session)],
        logs: worker.record.progress.news.as_ref().map(|_| Logs::latest(&worker.executor.logs())),
        traceparent: spans::traceparent(&worker.span),
        bundle: spans::within(spans::git("bundle"), transfer::pack(bus, ticket, &job.git, &tips, known)).await?,
        shallow: shallow.lines().map(Oid::new).collect(),
    })
}

/// Takes the report's files and its account of the model's work. It never takes a verdict.
pub async fn absorb(worker: &mut Worker, bus: &Bus, report: Report) -> Result<Absorbed> {
    let Report { mut events, state, session, files, bundle, .. } = report;
    let (job, id) = (worker.job().clone(), worker.id().clone());
    let state = state.into_task(worker.task().clone()).or_fail(Code::RunnerFailed, "a report can't be read")?;
    let (repo, theirs) = (&job.git.repo, state.progress().clone());
    if let Some(bundle) = &bundle {
        spans::within(spans::git("unbundle"), transfer::unpack(bus, bundle, repo, Sender::Runner)).await?;
    }
    let is_known = |(files, head): &(Oid, Oid)| {
        let own = &worker.record.progress;
        own.commit.as_ref() == Some(files) && own.head.as_ref() == Some(head)
    };
    if let Some((files, head)) = files.zip(theirs.head).filter(|work| !is_known(work)) {
        let base = worker.base();
        if !matches!(
            tokio::try_join!(repo.is_ancestor(&base, &head), repo.is_ancestor(&head, &files)),
            Ok((true, true))
        ) {
            return Err(Failure::new(
                Code::RunnerFailed,
                "the runner sent work that doesn't come from the task's base",
            ));
        }
        job.git.keep([(task_ref(&id), files.clone())]).await?;
        worker.keep(files).await?;
        worker.record.progress.head = Some(head);
    }
    if let Some(session) = &session {
        keep_session(worker, session).await?;
    }
    // A check's path would be read here, so it is kept only if it leads to this task's logs.
    let check = theirs.check.map(|mut check| {
        check.log = job.store().logs(&id).join(check.log.file_name().unwrap_or_default());
        check
    });
    let own = std::mem::take(&mut worker.record.progress);
    worker.record.progress = Progress {
        check,
        summary: theirs.summary,
        output: theirs.output,
        description: theirs.description,
        usage: theirs.usage,
        sandbox: theirs.sandbox,
        conversation: theirs.conversation,
        news: theirs.news,
        repairs: theirs.repairs,
        scope_repairs: theirs.scope_repairs,
        nudges: theirs.nudges,
        cautions: theirs.cautions,
        reviews: theirs.reviews,
        approved: theirs.approved,
        starts_afresh: theirs.starts_afresh,
        had_changes: theirs.had_changes,
        active_ms: theirs.active_ms,
        steered: theirs.steered,
        replies: theirs.replies,
        replay: theirs.replay,
        ..own
    };
    let known = worker.record.state().notices();
    job.store()
        .warn(&id, Vec::from_iter(state.notices().iter().filter(|notice| !known.contains(notice)).cloned()))
        .await?;
    events.retain(|event| {
        !matches!(
            event,
            EventKind::Started { .. } | EventKind::HandedIn | EventKind::Landed { .. } | EventKind::Finished { .. }
        )
    });
    let conversation = session.map(|session| conversation_id(&job, &session.current));
    Ok(Absorbed { conversation, events, failure: state.error().cloned() })
}

async fn keep_session(worker: &mut Worker, session: &Session) -> Result<()> {
    let (job, known) = (worker.job(), session_of(worker.job(), worker.record.state()).await?);
    let is_member = |id: &Id| {
        id == worker.id()
            || known.iter().any(|known| known.tasks.contains(id) || known.last_writer.as_ref() == Some(id))
    };
    let is_its_stage = |name: &&str| session.current == *name || session.current == stage_name(name, session.stage);
    let name = worker.record.state().session().filter(is_its_stage);
    let Some(name) = name.filter(|_| session.tasks.iter().chain(&session.last_writer).all(is_member)) else {
        return Err(Failure::new(Code::RunnerFailed, "the runner reported on another session than the task's"));
    };
    if known.as_ref() != Some(session) {
        job.store().save_session(&job.git.repo.key, name, session).await?;
    }
    worker.record.progress.session_id = Some(session.current.clone());
    Ok(())
}
