//! What the coordinator tells a runner of a task, and what it believes of the runner's reports.

use super::bus::Bus;
use super::logs::Logs;
use super::transfer::{self, Sender};
use super::wire::{Dossier, Report};
use crate::actors::JobContext;
use crate::actors::worker::{Worker, conversation_id, family};
use crate::git::task_ref;
use crate::model::{Code, EventKind, Failure, Id, Oid, Outcome, Result, Status};
use crate::store::{Progress, Session, Step};
use crate::telemetry::spans;

pub async fn session_of(job: &JobContext, outcome: &Outcome) -> Result<Option<Session>> {
    let Some(name) = &outcome.session_id else { return Ok(None) };
    job.store().session(&job.git.repo.root, family(name)).await
}

/// Fixes the task's base, and gathers the rest.
pub async fn compile(worker: &mut Worker, bus: &Bus, ticket: &Id, known: &[Oid]) -> Result<Dossier> {
    let (job, session) = (worker.job().clone(), session_of(worker.job(), &worker.record.outcome).await?);
    let (mut earlier, previous, conversation) = match &session {
        Some(session) => {
            let (earlier, previous) = worker.forerunners(session).await?;
            (earlier, previous, job.store().conversation(&conversation_id(&job, &session.current)).await?)
        }
        None => Default::default(),
    };
    if !worker.record.task.needs_model() {
        worker.discard_work().await?;
    }
    let start = worker.choose_base(previous.as_ref()).await?;
    let (_, files) = worker.settle_on(start.clone()).await?;
    job.store().write(Step::task(&worker.record)).await?;

    let last_seen = previous.iter().flat_map(|previous| [&previous.outcome.commit, &previous.outcome.base]).flatten();
    let tips: Vec<_> = [&job.request.base, &start, &files].into_iter().chain(last_seen).cloned().collect();
    earlier.retain(|task| previous.as_ref().is_none_or(|previous| previous.outcome.id != task.outcome.id));
    earlier.extend(previous);
    let shallow = std::fs::read_to_string(job.git.repo.common_dir.join("shallow")).unwrap_or_default();
    let config = job.config();
    Ok(Dossier {
        job: job.id.clone(),
        checkout: job.git.repo.root.clone(),
        request: job.request.clone(),
        record: worker.record.clone(),
        start,
        files,
        session,
        earlier,
        conversation,
        commands: job.store().commands_after(&worker.assignment.id, 0).await?,
        settings: (config.project.clone(), config.budget.clone(), config.session.clone()),
        logs: worker.record.progress.news.as_ref().map(|_| Logs::latest(&worker.runner.logs())),
        traceparent: spans::traceparent(&worker.assignment.span),
        bundle: spans::within(spans::git("bundle"), transfer::pack(bus, ticket, &job.git.repo, &tips, known)).await?,
        shallow: shallow.lines().map(Oid::new).collect(),
    })
}

/// Takes the report's files and state, and returns the write that records them. It never takes a verdict.
pub async fn absorb(worker: &mut Worker, bus: &Bus, report: Report) -> Result<impl FnOnce(Step) -> Step + use<>> {
    let (job, Report { mut events, outcome, progress, session, files, bundle, .. }) = (worker.job().clone(), report);
    let (repo, id) = (&job.git.repo, worker.assignment.id.clone());
    if let Some(bundle) = &bundle {
        spans::within(spans::git("unbundle"), transfer::unpack(bus, bundle, repo, Sender::Runner)).await?;
    }
    let mut head = worker.record.progress.head.clone();
    if let Some((files, theirs)) = files.zip(progress.head.clone()) {
        let base = worker.base();
        if !matches!(
            tokio::try_join!(repo.is_ancestor(&base, &theirs), repo.is_ancestor(&theirs, &files)),
            Ok((true, true))
        ) {
            return Err(Failure::new(
                Code::RunnerFailed,
                "the runner sent work that doesn't come from the task's base",
            ));
        }
        repo.set_ref(&task_ref(&id), &files).await?;
        worker.keep(files).await?;
        head = Some(theirs);
    }
    if let Some(session) = &session {
        keep_session(worker, session).await?;
    }
    let own = &mut worker.record;
    let Progress { attempt, runner, follows, predecessor, returns, conflicts, .. } = std::mem::take(&mut own.progress);
    let (handed_in, has_unsaved_work, is_stale, is_undone, saved) = Default::default();
    own.progress = Progress {
        attempt,
        runner,
        follows,
        predecessor,
        returns,
        conflicts,
        head,
        handed_in,
        has_unsaved_work,
        is_stale,
        is_undone,
        saved,
        ..progress
    };
    if events.iter().any(|event| matches!(event, EventKind::Started { .. })) {
        (own.outcome.status, own.outcome.sandbox) = (Status::Running, outcome.sandbox);
    }
    (own.outcome.summary, own.outcome.usage) = (outcome.summary, outcome.usage);
    // A check's path would be read here, so it is kept only if it leads to this task's logs.
    own.outcome.check = outcome.check.map(|mut check| {
        check.log = job.store().logs(&id).join(check.log.file_name().unwrap_or_default());
        check
    });
    outcome.warnings.into_iter().for_each(|warning| own.outcome.warn(warning));
    events
        .retain(|event| !matches!(event, EventKind::Finished { .. } | EventKind::HandedIn | EventKind::Landed { .. }));
    let conversation = session.map(|session| conversation_id(&job, &session.current));
    Ok(move |step| conversation.iter().fold(events.iter().fold(step, Step::event), |step, id| step.within(id)))
}

async fn keep_session(worker: &mut Worker, session: &Session) -> Result<()> {
    let (known, name) = (
        session_of(worker.job(), &worker.record.outcome).await?,
        worker.record.outcome.session_id.as_deref().map(family),
    );
    let is_member = |id: &Id| {
        *id == worker.assignment.id
            || known.iter().any(|known| known.tasks.contains(id) || known.last_writer.as_ref() == Some(id))
    };
    if name != Some(family(&session.current)) || !session.tasks.iter().chain(&session.last_writer).all(is_member) {
        return Err(Failure::new(Code::RunnerFailed, "the runner reported on another session than the task's"));
    }
    if known.as_ref() != Some(session) {
        worker.job().store().save_session(&worker.job().git.repo.root, family(&session.current), session).await?;
    }
    worker.record.outcome.session_id = Some(session.current.clone());
    Ok(())
}
