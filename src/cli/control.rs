//! The commands that act on work which exists already.

use brant::server::Daemon;
use brant::{Cleanup, Result, Status};
use serde_json::json;

use super::context::{Context, Exit};
use super::output::{count, indent, say};
use super::report;
use super::work::Signals;

pub async fn wait(context: &Context, id: &str) -> Result<Exit> {
    let (mut signals, orchestrator) = (Signals::listen(), context.orchestrator().await?);
    let (work, exit) = tokio::select! {
        work = Daemon::wait(&orchestrator, id) => (work?, Exit::Unsuccessful),
        () = signals.next() => (orchestrator.work(id).await?, Exit::Interrupted),
    };
    report::print(context, &orchestrator, &work, report::Layout::TasksFirst).await?;
    Ok(if work.status() == Status::Completed { Exit::Success } else { exit })
}

pub async fn steer(context: &Context, id: &str, text: &str) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    orchestrator.steer(id, text).await?;
    context.out.result(&orchestrator.work(id).await?, |work| {
        format!("The worker of {} will read that at its next step.", work.id())
    });
    Ok(Exit::Success)
}

pub async fn cancel(context: &Context, id: &str) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    let work = orchestrator.cancel_and_settle(id).await?;
    match work.status().is_finished() {
        true => report::print(context, &orchestrator, &work, report::Layout::TasksFirst).await?,
        false => context.out.result(&work, |work| format!("{} has been asked to stop.", work.id())),
    }
    Ok(Exit::Success)
}

pub async fn gc(context: &Context, older_than_days: Option<u32>, unlanded: bool) -> Result<Exit> {
    let mut cleanup = Cleanup::default();
    (cleanup.older_than_days, cleanup.unlanded) = (older_than_days, unlanded);
    context.out.result(&context.orchestrator().await?.clean(cleanup).await?, |cleared| {
        let kept = (!cleared.kept.is_empty()).then(|| {
            format!("\nKept {} with work that has not landed; --unlanded deletes those too.", cleared.kept.len())
        });
        format!(
            "Deleted {} and the records of {}.{}",
            count(cleared.worktrees, "worktree"),
            count(cleared.removed.len(), "job"),
            kept.unwrap_or_default()
        )
    });
    Ok(Exit::Success)
}

pub async fn land(context: &Context, id: &str, force: bool) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    let mut signals = Signals::listen();
    let mut landing = std::pin::pin!(orchestrator.land(id, force));
    let mut is_interrupted = false;
    let files = loop {
        tokio::select! {
            files = &mut landing => break files?,
            () = signals.next() => {
                if std::mem::replace(&mut is_interrupted, true) {
                    return Ok(Exit::Interrupted);
                }
                say("Finishing, so that your files are whole. Press Ctrl-C again to leave that to the next command.");
            }
        }
    };
    let work = orchestrator.work(id).await?;
    let result = json!({"id": work.id(), "files_changed": files});
    context.out.result(&result, |_| match files.len() {
        0 if work.change().is_none() => "There is nothing to land: this work has no changes of its own.".to_owned(),
        0 => "Your files have all of this work already.".to_owned(),
        number => format!("Changed {}, uncommitted:\n{}", count(number, "file"), indent(&files.join("\n"))),
    });
    Ok(Exit::Success)
}
