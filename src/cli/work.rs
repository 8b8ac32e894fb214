//! The commands that start work and stay with it.

use std::collections::HashSet;
use std::path::Path;

use brant::server::{Daemon, Submission, now_ms};
use brant::{Code, Config, Event, EventKind, Failure, Id, Orchestrator, Result, Status, Task};
use futures_util::TryStreamExt;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::args::{Evolve, Fix, Landing, Run};
use super::context::{Context, Exit};
use super::progress::Progress;
use super::{output, report};

pub async fn run(context: &Context, arguments: Run) -> Result<Exit> {
    let Run { prompt, check, session, scope, read_only, effort, extension, tool, label, landing, .. } = arguments;
    let mut task = Task::prompt(if prompt == "-" { context.read_text(Path::new("-"))? } else { prompt });
    (task.check, task.session, task.scope, task.read_only) = (check, session, scope, read_only);
    (task.effort, task.extensions, task.tools, task.labels) = (effort, extension, tool, label);
    task.attempts = arguments.attempts;
    task.review = arguments.review.then(String::new);
    task.engine = arguments.engine;
    task.allow_weakening = arguments.allow_weakening;
    if let Some(file) = arguments.output_schema {
        let not_json = |error| {
            brant::Failure::new(brant::Code::InvalidInput, format!("{} is not JSON: {error}", file.display()))
                .hint("Give a file that holds a JSON Schema.")
        };
        task.output_schema = Some(serde_json::from_str(&context.read_text(&file)?).map_err(not_json)?);
    }
    start(context, Submission { task: Some(task), ..submission(context, &landing) }, landing.detach).await
}

pub async fn plan(context: &Context, file: &Path, dry_run: bool, landing: Landing) -> Result<Exit> {
    start_plan(context, with_plan(context, file, submission(context, &landing))?, dry_run, landing.detach).await
}

pub async fn fix(context: &Context, given: Fix) -> Result<Exit> {
    let mut fix = brant::Fix::new(given.command);
    fix.check = given.check;
    fix.prompt = given.prompt;
    fix.scope = given.scope;
    let submission = Submission { fix: Some(fix), ..submission(context, &given.landing) };
    start_plan(context, submission, given.dry_run, given.landing.detach).await
}

async fn start_plan(context: &Context, submission: Submission, dry_run: bool, detach: bool) -> Result<Exit> {
    match submission.plan()?.filter(|_| dry_run) {
        Some(plan) => context
            .out
            .result(&context.orchestrator().await?.preview(&plan, &submission.options()).await?, report::preview),
        None => return start(context, submission, detach).await,
    }
    Ok(Exit::Success)
}

pub async fn evolve(context: &Context, given: Evolve) -> Result<Exit> {
    let mut evolve = brant::Evolve::new(given.goal, given.test_command, given.metric);
    (evolve.metric_regex, evolve.lower_is_better, evolve.check) =
        (given.metric_regex, given.lower_is_better, given.check);
    (evolve.generations, evolve.population, evolve.plateau) = (given.generations, given.population, given.plateau);
    (evolve.target, evolve.budget_tokens, evolve.budget_secs) = (given.target, given.budget_tokens, given.budget_secs);
    (evolve.protect, evolve.unprotect, evolve.effort) = (given.protect, given.unprotect, given.effort);
    let submission = Submission { evolve: Some(evolve), ..submission(context, &given.landing) };
    start(context, submission, given.landing.detach).await
}

pub async fn resume(context: &Context, id: String, file: Option<&Path>, detach: bool) -> Result<Exit> {
    let submission = Submission { resume: Some(id), ..submission(context, &Landing::default()) };
    start(
        context,
        file.into_iter().try_fold(submission, |submission, file| with_plan(context, file, submission))?,
        detach,
    )
    .await
}

fn with_plan(context: &Context, file: &Path, submission: Submission) -> Result<Submission> {
    Ok(Submission { plan: Some(context.read_text(file)?), plan_name: Some(file.display().to_string()), ..submission })
}

/// Runs the work in the daemon if there is one, and else in this process.
pub async fn start(context: &Context, mut submission: Submission, detach: bool) -> Result<Exit> {
    let mut orchestrator = context.orchestrator().await?;
    if submission.earlier_work().is_some() {
        submission.resolve_names(&orchestrator).await?;
        orchestrator = orchestrator.with_config(Config::load(submission.dir(&orchestrator).await?)?)?;
    }
    if !detach && Daemon::find(&orchestrator).await?.is_none() {
        return attend(context, orchestrator, async |orchestrator| submission.start(orchestrator).await).await;
    }
    // A Ctrl-C from here on waits for the id, since the daemon would start the work all the same.
    let (signals, began) = (Signals::listen(), now_ms());
    let (id, daemon) = Daemon::submit(&orchestrator, submission).await?;
    if !detach {
        return follow(context, orchestrator, &id, signals, began).await;
    }
    let mut outcome = serde_json::json!(orchestrator.work(&id).await?);
    outcome["wait_command"] = daemon.wait_command(&id, orchestrator.config()).into();
    context.out.result(&outcome, |_| id.to_string());
    output::say(&format!(
        "The daemon has the work. `brant wait {id}` waits for it, and `brant logs -f {id}` follows it."
    ));
    Ok(Exit::Success)
}

pub async fn draft(context: &Context, goal: &str) -> Result<Exit> {
    let (mut signals, orchestrator, options) =
        (Signals::listen(), context.orchestrator().await?, submission(context, &Landing::default()).options());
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

pub fn submission(context: &Context, landing: &Landing) -> Submission {
    let (cwd, traceparent) = (Some(context.dir.clone()), std::env::var("TRACEPARENT").ok());
    Submission { cwd, base: landing.base.clone(), apply: landing.apply, traceparent, ..Submission::default() }
}

/// Starts work in this process, and follows it.
pub async fn attend(
    context: &Context,
    orchestrator: Orchestrator,
    start: impl AsyncFnOnce(&Orchestrator) -> Result<Id>,
) -> Result<Exit> {
    raise_open_file_limit();
    let (mut signals, began) = (Signals::listen(), now_ms());
    let id = tokio::select! {
        id = start(&orchestrator) => id?,
        () = signals.next() => return Ok(interrupted(context)),
    };
    follow(context, orchestrator, &id, signals, began).await
}

/// Resumed work has a past, and a fork has a conversation before it starts. Neither is news.
fn news_since(began: i64) -> impl FnMut(&Event) -> bool {
    let mut started = HashSet::new();
    move |event| {
        if matches!(event.kind, EventKind::Started { .. }) {
            started.insert(event.id.clone());
        }
        let is_inherited = event.kind.is_conversation() && !started.contains(&event.id);
        event.at_ms as i64 >= began && !is_inherited
    }
}

/// Shows the work's progress, and prints its outcome. A signal cancels it; a second one leaves at once.
async fn follow(
    context: &Context,
    orchestrator: Orchestrator,
    id: &Id,
    mut signals: Signals,
    began: i64,
) -> Result<Exit> {
    let mut progress = Progress::new(&orchestrator.work(id).await?);
    let mut is_news = news_since(began);
    let events = orchestrator.events(id).await?.try_filter(move |event| std::future::ready(is_news(event)));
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
                orchestrator.cancel(id).await?;
            }
        }
    }
    drop(progress);
    let work = orchestrator.work(id).await?;
    if !context.out.json {
        output::say("");
    }
    report::print(context, &orchestrator, &work, report::Layout::TasksFirst).await?;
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

    /// Only Ctrl-C. A handler is never removed, so a program that goes on must leave SIGTERM alone.
    pub fn listen_for_interrupts() -> Self {
        Self(Vec::from_iter(signal(SignalKind::interrupt())))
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
pub fn raise_open_file_limit() {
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
