//! The `core` toolset. A lead pays for these words in every request, so a test holds them under 10 KB.

use std::time::Duration;

use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::call::Call;
use super::correct;
use super::parameters::{Cwd, Effort, Page, SessionId, WorkId};
use super::reply::Reply;
use super::schemas::*;
use super::tool::{Hints, Tool};
use crate::model::{Budget, Code, Event, Failure, Fix, Need, OrFail, Result, Status, Task};
use crate::protocols::headline::LogWriter;
use crate::protocols::text::{decode_document, printable};
use crate::server::{Submission, views};

const MAX_PLAN_BYTES: usize = 16 << 20;
const PLAN_SYNTAX: &str = "check = \"cargo test\"\n\
    [[task]]\nname = \"errors\"\nfor_each = \"crates/*\"\nprompt = \"In {item}, return errors in place of unwrap().\"\nscope = [\"{item}/**\"]\n\
    [[task]]\nname = \"format\"\nrun = \"cargo fmt\"\nafter = [\"errors\"]\n\
    A task has one of prompt, run (a command) and rewrite = { pattern, to, lang } (ast-grep). It may have its own check, allow_empty = true, \
    or staged = true if it breaks the build until the tasks after it are done. \
    for_each = { command = \"tsc\" } makes a task for each file that a tool reports, until it is clean. \
    goal = \"CMD\" at the top must pass at the end.";

pub fn tools() -> Vec<Tool> {
    let planned = outcome(json!({"waves": list(list(of("string"))), "task_count": of("integer")}));
    let listed = result(json!({"work": list(row()), "next_offset": nullable("integer")}));
    let landed = result(json!({"id": of("string"), "files_changed": list(of("string")), "file_count": of("integer")}));
    let health = result(json!({"engines": engines(), "runners": or_null(list(of("object")))}));
    vec![
        Tool::new("dispatch_task", Hints::DISPATCHES, dispatch_task, outcome(json!({}))),
        Tool::new("run_plan", Hints::DISPATCHES, run_plan, planned).with_lines(PLAN_SYNTAX),
        correct::tool(),
        Tool::new("wait_task", Hints::READS, wait_task, outcome(json!({}))),
        Tool::new("list_tasks", Hints::READS, list_tasks, listed),
        Tool::new("read_task", Hints::READS, read_task, outcome(json!({"text": of("string")}))),
        Tool::new("steer_task", Hints::ADDS, steer_task, outcome(json!({}))),
        Tool::new("cancel_task", Hints { idempotent: true, ..Hints::ADDS }, cancel_task, outcome(json!({}))),
        Tool::new("land_task", Hints { idempotent: true, ..Hints::CHANGES }, land_task, landed),
        Tool::new("engine_status", Hints::READS, engine_status, health),
    ]
}

/// Hand ONE concern to a local coding worker: one bug, one function, one module's refactor, or one question. For more,
/// make several calls, which run in parallel, or use run_plan. The worker is a small model
/// that sees nothing of your conversation: name the files, the wanted behaviour and what to leave alone, and give a
/// `check`. It works in a sandboxed copy of the repository, uncommitted files included. The result is a new git branch;
/// your files change only with `apply` or land_task. Returns the outcome if the work ends within about 45 s. Otherwise
/// run the returned wait_command in a shell: it sleeps until the end and prints the outcome. If it fails there, call
/// wait_task.
#[derive(Deserialize, JsonSchema)]
struct DispatchTask {
    /// The whole task.
    #[schemars(length(min = 1, max = 1 << 20))]
    prompt: String,
    cwd: Option<Cwd>,
    session_id: Option<SessionId>,
    /// A shell command that must pass at the repository's root, such as the tests. Its failures go back to the worker.
    #[schemars(length(min = 1, max = 10_000))]
    check: Option<String>,
    /// Globs of the only paths that it may change.
    #[schemars(length(max = 100), inner(length(min = 1, max = 1000)))]
    scope: Option<Vec<String>>,
    /// For a question: nothing can be changed, and `summary` has the answer.
    #[serde(default)]
    read_only: bool,
    /// Also put completed work into the working files, uncommitted.
    #[serde(default)]
    apply: bool,
    reasoning_effort: Option<Effort>,
    /// The most time at work. Default: 4 hours.
    #[schemars(range(min = 1000, max = 604_800_000))]
    timeout_ms: Option<u64>,
    /// MCP servers for the worker, by name: search (the web), context7 (library docs), or the user's own.
    #[schemars(length(max = 8), inner(length(min = 1, max = 1000)))]
    extensions: Option<Vec<String>>,
    /// Declared tools for the worker, of those that the user opens to workers.
    #[schemars(length(max = 32), inner(length(min = 1, max = 1000)))]
    tools: Option<Vec<String>>,
    /// A JSON Schema for the answer, which is then `output`.
    #[schemars(extend("maxProperties" = 100))]
    output_schema: Option<serde_json::Map<String, serde_json::Value>>,
}

async fn dispatch_task(call: Call, given: DispatchTask) -> Result<Reply> {
    let task = Task {
        session: given.session_id.map(|id| id.0),
        check: given.check,
        scope: given.scope.unwrap_or_default(),
        read_only: given.read_only,
        effort: given.reasoning_effort.map(|effort| effort.0),
        budget: Budget { timeout_secs: given.timeout_ms.map(|ms| ms.div_ceil(1000)), ..Budget::default() },
        extensions: given.extensions.unwrap_or_default(),
        tools: given.tools.unwrap_or_default(),
        output_schema: given.output_schema.map(Into::into),
        ..Task::prompt(given.prompt)
    };
    let cwd = Some(call.dir(given.cwd.as_ref())?);
    call.run(Submission { cwd, task: Some(task), apply: given.apply, ..Submission::default() }).await
}

/// Run many single-concern tasks in parallel, in dependency order, and merge them into one new branch on which the
/// plan's check passes. It returns as dispatch_task does. A plan is TOML:
#[derive(Deserialize, JsonSchema)]
struct RunPlan {
    /// The plan's TOML.
    #[schemars(length(min = 1, max = MAX_PLAN_BYTES))]
    plan: Option<String>,
    /// A plan file, in place of `plan`.
    #[schemars(length(min = 1, max = 4096))]
    file: Option<String>,
    /// In place of `plan`: work until this compiler or linter command passes.
    #[schemars(length(min = 1, max = 4096))]
    fix: Option<String>,
    /// With `fix`: the tests.
    #[schemars(length(min = 1, max = 4096))]
    check: Option<String>,
    /// Takes up this failed, cancelled or interrupted task or plan. With `plan`, tasks that have landed are kept by
    /// name.
    #[schemars(length(min = 1, max = 4096))]
    resume: Option<String>,
    cwd: Option<Cwd>,
    /// Start from this git revision, without uncommitted files.
    #[schemars(length(min = 1, max = 1000))]
    base: Option<String>,
    /// Also put completed work into the working files, uncommitted.
    #[serde(default)]
    apply: bool,
    /// Only check the plan, and list its tasks in waves.
    #[serde(default)]
    dry_run: bool,
}

async fn run_plan(
    call: Call,
    RunPlan { plan, file, fix, check, resume, cwd, base, apply, dry_run }: RunPlan,
) -> Result<Reply> {
    if check.is_some() && fix.is_none() {
        return Err(Failure::new(Code::InvalidInput, "`check` goes with `fix`").hint("A plan has its own `check`."));
    }
    let fix = fix.map(|command| Fix { check, ..Fix::new(command) });
    let dir = || call.dir(cwd.as_ref());
    let plan = match (plan, &file) {
        (None, Some(file)) => Some(read_plan(&dir()?.join(file))?),
        (plan, None) if resume.is_some() || fix.is_some() || plan.is_some() => plan,
        _ => return Err(Failure::new(Code::InvalidInput, "give exactly one of `plan`, `file` and `fix`, or `resume`")),
    };
    let dir = if resume.is_some() { dir().ok() } else { Some(dir()?) };
    let submission = Submission { cwd: dir, plan, plan_name: file, fix, resume, base, apply, ..Submission::default() };
    if !dry_run {
        return call.run(submission).await;
    }
    let plan =
        submission.plan()?.ok_or_else(|| Failure::new(Code::InvalidInput, "a dry run needs `plan` or `file`"))?;
    let mut preview = call.configured(cwd.as_ref())?.preview(&plan, &submission.options()).await?;
    preview.waves.iter_mut().for_each(|wave| wave.truncate(50));
    preview.warnings.truncate(20);
    preview.notices.truncate(20);
    let (waves, _) = views::page_of_values(preview.waves.iter().map(|wave| json!(wave)), views::FIRST_PAGE);
    Ok(Reply::of(
        json!({"base": preview.base, "task_count": preview.tasks.len(), "waves": waves, "warnings": preview.warnings, "notices": preview.notices}),
    ))
}

fn read_plan(path: &std::path::Path) -> Result<String> {
    let about = path.metadata().or_fail(Code::NotFound, path.display())?;
    let unusable =
        || Failure::new(Code::InvalidPlan, format!("{} is not a text file of at most 16 MiB", path.display()));
    let bytes =
        (about.is_file() && about.len() <= MAX_PLAN_BYTES as u64).then(|| std::fs::read(path)).ok_or_else(unusable)?;
    decode_document(&bytes.or_fail(Code::Io, path.display())?).ok_or_else(unusable)
}

/// Wait for a task or plan to end, and return its outcome, or how it stands when the time is up. Changes nothing. Use
/// it only if you can't run wait_command, which waits without a limit.
#[derive(Deserialize, JsonSchema)]
struct WaitTask {
    id: WorkId,
    /// Keep it under your own limit for a call. Default: about 45 s.
    #[schemars(range(max = 86_400_000))]
    timeout_ms: Option<u64>,
}

async fn wait_task(call: Call, WaitTask { id: WorkId(id), timeout_ms }: WaitTask) -> Result<Reply> {
    let window = timeout_ms.map_or(call.sync_window(), Duration::from_millis);
    call.server.verdict(&call.wait(&id, window).await?).await
}

/// List a repository's plans and lone tasks, newest first. Changes nothing. Use it to find an id.
#[derive(Deserialize, JsonSchema)]
struct ListTasks {
    cwd: Option<Cwd>,
    /// List every repository's work.
    #[serde(default)]
    all: bool,
    /// Only work that stands so.
    status: Option<Status>,
    #[serde(flatten)]
    page: Page<20, 100>,
}

async fn list_tasks(call: Call, ListTasks { cwd, all, status, page }: ListTasks) -> Result<Reply> {
    let is_anywhere = all || (cwd.is_none() && call.server.dir.is_none());
    let dir = (!is_anywhere).then(|| call.dir(cwd.as_ref())).transpose()?;
    Ok(Reply::of(json!(views::list(call.orchestrator(), dir.as_deref(), page.range(), status).await?)))
}

/// Read one page about a task or plan, running or ended. Changes nothing. Read the diff before you land work, and the
/// logs to see why it failed.
#[derive(Deserialize, JsonSchema)]
struct ReadTask {
    id: WorkId,
    /// outcome pages over tasks, failed ones first, and the others over lines. needs is what is left to do, and report a
    /// pull request's text.
    #[serde(default)]
    part: Part,
    #[serde(flatten)]
    page: Page<300, 2000>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Part {
    #[default]
    Outcome,
    Diff,
    Log,
    CheckLog,
    Needs,
    Report,
}

async fn read_task(call: Call, ReadTask { id: WorkId(id), part, page }: ReadTask) -> Result<Reply> {
    let orchestrator = call.orchestrator();
    let work = orchestrator.work(&id).await?;
    let whole = match part {
        Part::Outcome => return Ok(Reply::of(call.server.outcome(&work, page.range()).await?)),
        Part::Diff => String::from_utf8_lossy(&orchestrator.diff(work.id()).await?).into_owned(),
        Part::Report => orchestrator.report(work.id()).await?,
        Part::Needs => {
            let entry = |need: &Need| format!("{}\n{}\n", need.text, need.command.as_deref().unwrap_or_default());
            orchestrator.overview(work.id()).await?.needs.iter().map(entry).collect()
        }
        Part::Log => {
            let mut writer = LogWriter::default();
            let entry = |event: Event| {
                let text =
                    |(heading, body)| format!("## {}: {heading}\n{body}", event.name).trim_end().to_owned() + "\n";
                writer.entry(&event).map(text).unwrap_or_default()
            };
            let entries: Vec<_> = orchestrator.history(work.id()).await?.map_ok(entry).try_collect().await?;
            entries.concat()
        }
        Part::CheckLog => {
            let unchecked = || Failure::new(Code::NotFound, format!("no check has run on {}", work.id()));
            let check = work.check().ok_or_else(|| unchecked().hint("Read its log."))?;
            let log = tokio::fs::read(&check.log).await.or_fail(Code::NotFound, "the check's log")?;
            printable(&String::from_utf8_lossy(&log))
        }
    };
    let (text, next) = views::page_of_lines(&whole, page.range());
    let end = next.map_or("the end".to_owned(), |next| format!("next_offset: {next}"));
    let shown = format!("{text}\n[{} is {}; {end}]", work.id(), work.status());
    Ok(Reply::of(json!({"id": work.id(), "status": work.status(), "text": text, "next_offset": next})).text(shown))
}

/// Tell a running worker something, which it reads at its next step. Once it has ended, use correct_plan or its
/// session_id.
#[derive(Deserialize, JsonSchema)]
struct SteerTask {
    id: WorkId,
    /// What to tell it.
    #[schemars(length(min = 1, max = 16_000))]
    text: String,
}

async fn steer_task(call: Call, SteerTask { id: WorkId(id), text }: SteerTask) -> Result<Reply> {
    call.orchestrator().steer(&id, &text).await?;
    Ok(Reply::of(call.server.outcome(&call.orchestrator().work(&id).await?, views::FIRST_PAGE).await?))
}

/// Stop a task or plan that you no longer want, which frees the GPU. Its work so far is kept, and can be read or
/// resumed.
#[derive(Deserialize, JsonSchema)]
struct CancelTask {
    id: WorkId,
}

async fn cancel_task(call: Call, CancelTask { id: WorkId(id) }: CancelTask) -> Result<Reply> {
    let work = call.orchestrator().cancel_and_settle(&id).await?;
    Ok(Reply::of(call.server.outcome(&work, views::FIRST_PAGE).await?))
}

/// Merge completed work into the working files, uncommitted. Use it once you have read the diff. It is all or nothing:
/// on a conflict no file changes. The merged files are not checked again.
#[derive(Deserialize, JsonSchema)]
struct LandTask {
    id: WorkId,
    /// Take work that did not complete.
    #[serde(default)]
    force: bool,
}

async fn land_task(call: Call, LandTask { id: WorkId(id), force }: LandTask) -> Result<Reply> {
    let files = call.orchestrator().land(&id, force).await?;
    let (shown, _) = views::page_of_values(files.iter().map(|file| Value::from(file.as_str())), 0..100);
    let work = call.orchestrator().work(&id).await?;
    Ok(Reply::of(json!({"id": work.id(), "files_changed": shown, "file_count": files.len()})))
}

/// See whether the local model server works, and how loaded it is. Changes nothing. Use it when a dispatch is refused
/// or work stands still.
#[derive(Deserialize, JsonSchema)]
struct EngineStatus {}

async fn engine_status(call: Call, _: EngineStatus) -> Result<Reply> {
    Ok(Reply::of(json!(views::engines(&call.configured(None)?).await?)))
}
