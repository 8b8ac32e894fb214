//! The commands that start work and stay with it.

use std::path::Path;

use brant::{Code, Config, Failure, Id, Options, Orchestrator, Plan, Result, Status, Task};
use futures_util::TryStreamExt;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::args::{Landing, Run};
use super::progress::Progress;
use super::{Context, Exit, output, report};

pub async fn run(context: &Context, arguments: Run) -> Result<Exit> {
    let Run { prompt, check, session, scope, read_only, effort, landing } = arguments;
    let mut task = Task::prompt(if prompt == "-" { context.read_text(Path::new("-"))? } else { prompt });
    (task.check, task.session, task.scope, task.read_only, task.effort) = (check, session, scope, read_only, effort);
    attend(context, context.orchestrator().await?, async |orchestrator| {
        orchestrator.dispatch(task, options(context, landing)).await
    })
    .await
}

pub async fn plan(context: &Context, file: &Path, dry_run: bool, landing: Landing) -> Result<Exit> {
    let plan = Plan::from_toml(&file.display().to_string(), &context.read(file)?)?;
    let (orchestrator, options) = (context.orchestrator().await?, options(context, landing));
    if dry_run {
        context.out.result(&orchestrator.preview(&plan, &options).await?, report::preview);
        return Ok(Exit::Success);
    }
    attend(context, orchestrator, async |orchestrator| orchestrator.dispatch_plan(plan, options).await).await
}

pub async fn resume(context: &Context, id: &str, file: Option<&Path>) -> Result<Exit> {
    let edited = file.map(|file| Plan::from_toml(&file.display().to_string(), &context.read(file)?)).transpose()?;
    // The settings are those of the work's own repository, wherever this is run.
    let config = Config::load(context.orchestrator().await?.repository_of(id).await?)?;
    attend(context, Orchestrator::start(config).await?, async |orchestrator| orchestrator.resume(id, edited).await)
        .await
}

pub async fn draft(context: &Context, goal: &str) -> Result<Exit> {
    let (mut signals, orchestrator, options) =
        (Signals::listen(), context.orchestrator().await?, options(context, Landing::default()));
    output::say("A read-only worker is exploring the repository. `brant list` and `brant logs -f` show how far it is.");
    let plan = tokio::select! {
        plan = orchestrator.draft(goal, &options) => Some(plan?),
        () = signals.next() => None,
    };
    orchestrator.shutdown().await;
    let Some(plan) = plan else { return Ok(interrupted(context)) };
    context.out.result(&serde_json::json!({"plan": plan}), |_| plan.clone());
    output::say("Review the plan, save it, and run it with `brant plan FILE`.");
    Ok(Exit::Success)
}

fn interrupted(context: &Context) -> Exit {
    context.out.failure(&Failure::new(Code::Cancelled, "interrupted before any change was made").hint("Run it again."));
    Exit::Interrupted
}

pub fn options(context: &Context, landing: Landing) -> Options {
    let mut options = Options::new(&context.dir);
    (options.base, options.apply, options.traceparent) =
        (landing.base, landing.apply, std::env::var("TRACEPARENT").ok());
    options
}

/// Starts work, shows its progress, and prints its outcome. A signal cancels it; a second one leaves at once.
pub async fn attend(
    context: &Context,
    orchestrator: Orchestrator,
    start: impl AsyncFnOnce(&Orchestrator) -> Result<Id>,
) -> Result<Exit> {
    raise_open_file_limit();
    let (mut signals, began) = (Signals::listen(), std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis());
    let id = tokio::select! {
        id = start(&orchestrator) => id?,
        () = signals.next() => return Ok(interrupted(context)),
    };
    let mut progress = Progress::new(&orchestrator.work(&id).await?);
    // Resumed work has a past, which is not news.
    let events = orchestrator
        .events(&id)
        .await?
        .try_skip_while(move |event| std::future::ready(Ok(u128::from(event.at_ms) < began)));
    let (mut events, mut is_interrupted) = (events, false);
    let mut ticks = tokio::time::interval(std::time::Duration::from_millis(200));
    loop {
        tokio::select! {
            _ = ticks.tick() => progress.tick(),
            event = events.try_next() => match event? {
                Some(event) => progress.show(&event),
                None => break,
            },
            () = signals.next() => {
                if std::mem::replace(&mut is_interrupted, true) {
                    return Ok(Exit::Interrupted);
                }
                progress.say("Stopping the workers and saving their work. Press Ctrl-C again to leave at once.");
                orchestrator.cancel(&id).await?;
            }
        }
    }
    drop(progress);
    let work = orchestrator.work(&id).await?;
    if !context.out.json {
        output::say("");
    }
    context.out.result(&work, report::work);
    if let Err(failure) = orchestrator.apply_retention().await {
        output::warn(&format!("old work could not be cleared: {failure}"));
    }
    orchestrator.shutdown().await;
    Ok(match work.status() {
        Status::Completed => Exit::Success,
        _ if is_interrupted => Exit::Interrupted,
        _ => Exit::Unsuccessful,
    })
}

pub struct Signals(Vec<Signal>);

impl Signals {
    pub fn listen() -> Self {
        Self(
            [SignalKind::interrupt(), SignalKind::terminate()]
                .into_iter()
                .filter_map(|kind| signal(kind).ok())
                .collect(),
        )
    }

    pub async fn next(&mut self) {
        use std::task::Poll;
        std::future::poll_fn(|waker| {
            if self.0.iter_mut().any(|signal| signal.poll_recv(waker).is_ready()) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}

/// Each worker holds several descriptors, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const ENOUGH: u64 = 16_384;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < ENOUGH) {
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: Some(maximum.map_or(ENOUGH, |most| most.min(ENOUGH))), maximum },
        );
    }
}
