//! The `anser` toolset: Anser's three tools, as thin adapters.

use std::collections::BTreeSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use super::parameters::{Cwd, Effort, SessionId};
use super::reply::Reply;
use super::schemas::*;
use super::tool::{Hints, Tool};
use crate::model::{Budget, Code, Evolve, Failure, Result, Status, Task, Work};
use crate::protocols::text::{decode_document, headline, shell_quote};
use crate::server::{Submission, views};

const LEAST_TIMEOUT_SECS: u64 = 600;
const MAX_SKILL_BYTES: u64 = 256 << 10;

pub fn tools() -> Vec<Tool> {
    let fields = json!({
        "found": of("boolean"),
        "taskId": of("string"),
        "sessionId": nullable("string"),
        "cwd": of("string"),
        "done": of("boolean"),
        "isError": of("boolean"),
        "elapsed_s": of("integer"),
        "result": or_null(record(json!({"isError": of("boolean"), "text": of("string")}))),
    });
    let mut of_many = json!({"cancelled": list(of("string")), "statuses": of("object")});
    views::merge(&mut of_many, fields.clone());
    let state = choice("The main server's state.", &["stopped", "running", "wedged"]);
    let health = result(json!({"state": state.clone(), "status": state, "engines": engines()}));
    let mut tools = vec![
        Tool::new("qwen_coworker", Hints::DISPATCHES, qwen_coworker, outcome(fields)),
        Tool::new("qwen_task", Hints::ADDS, qwen_task, outcome(of_many)),
        Tool::new("qwen_server", Hints { idempotent: true, ..Hints::CHANGES }, qwen_server, health),
    ];
    // Anser ignores parameters that it doesn't know, and later callers send some.
    for tool in &mut tools {
        tool.input.as_object_mut().map(|fields| fields.remove("additionalProperties"));
    }
    tools
}

/// Hand one concern to a local coding worker. It works in a sandboxed copy, and its completed work is then written into
/// the files in `cwd`, uncommitted. Returns the result if it ends within about 45 s. Otherwise run the returned
/// wait_command in a shell, which sleeps until the end.
#[derive(Deserialize, JsonSchema)]
struct QwenCoworker {
    /// The whole task: one concern, with the files and the wanted behaviour.
    #[schemars(length(min = 1, max = 1 << 20))]
    prompt: String,
    cwd: Option<Cwd>,
    session_id: Option<SessionId>,
    /// Command lines or names of MCP servers for the worker, of those that the user allows.
    #[schemars(length(max = 8), inner(length(min = 1, max = 1000)))]
    extensions: Option<Vec<String>>,
    /// Must pass before the work is applied. With metric_name, it prints the metric.
    #[schemars(length(min = 1, max = 10_000))]
    test_command: Option<String>,
    /// Makes the work one measured candidate, which is applied only if this figure improves.
    #[schemars(length(min = 1, max = 200))]
    metric_name: Option<String>,
    /// Whether the metric should rise.
    #[schemars(extend("default" = true))]
    higher_is_better: Option<bool>,
    /// Why the change should improve the metric.
    #[schemars(length(min = 1, max = 10_000))]
    hypothesis: Option<String>,
    /// The most time at work. Default: 4 hours. Less than 10 minutes is raised to that.
    #[schemars(range(max = 604_800_000))]
    timeout_ms: Option<u64>,
    reasoning_effort: Option<Effort>,
    #[schemars(description = "Adds each skills/<name>/SKILL.md that the repository has to the prompt.")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 1000)))]
    skills: Option<Vec<String>>,
    /// Has no effect.
    #[serde(rename = "allow_large_prompt")]
    _allow_large_prompt: Option<bool>,
}

async fn qwen_coworker(call: Call, given: QwenCoworker) -> Result<Reply> {
    let dir = call.dir(given.cwd.as_ref())?;
    let mut check = given.test_command;
    // Anser runs it in `cwd`, and brant runs checks at the repository's root.
    let (root, real) = (
        crate::git::Location::of(&dir, &call.orchestrator().config().env).await?.root,
        dir.canonicalize().unwrap_or_default(),
    );
    if let Some(folder) = real.strip_prefix(root).ok().filter(|folder| !folder.as_os_str().is_empty()) {
        let folder = format!("./{}", folder.display());
        check = check.map(|command| format!("cd {} || exit; {command}", shell_quote(&folder)));
    }
    let name = headline(&given.prompt, 40);
    let mut prompt = given.prompt;
    prompt.extend(given.skills.iter().flatten().filter_map(|name| skill(&dir, name)));
    let session = given.session_id.map(|id| id.0);
    let effort = given.reasoning_effort.map(|effort| effort.0);
    let extensions = given.extensions.unwrap_or_default();
    let timeout_secs = given.timeout_ms.map(|ms| ms.div_ceil(1000).max(LEAST_TIMEOUT_SECS));
    let budget = Budget { timeout_secs, ..Budget::default() };
    let mut submission = Submission { cwd: Some(dir), apply: true, ..Submission::default() };
    if let Some(metric) = given.metric_name {
        let unmeasured = || Failure::new(Code::InvalidInput, "`metric_name` needs a `test_command` that prints it");
        submission.evolve = Some(Evolve {
            generations: 1,
            population: 1,
            lower_is_better: given.higher_is_better == Some(false),
            hypothesis: given.hypothesis,
            // Named now, since the caller is told it before the candidate exists.
            session: session.or_else(|| Some(format!("s-{}", crate::model::random_hex(12)))),
            effort,
            extensions,
            task_budget: budget,
            ..Evolve::new(prompt, check.ok_or_else(unmeasured)?, metric)
        });
    } else {
        submission.task = Some(Task { name, check, session, effort, extensions, budget, ..Task::prompt(prompt) });
    }
    let id = call.submit(submission).await?;
    let work = call.wait(&id, call.sync_window()).await?;
    let reply = view(&call, &work).await?;
    let field = |name: &str| reply.value[name].as_str().unwrap_or_default().to_owned();
    let text = match reply.value["result"]["text"].as_str() {
        Some(text) => text.to_owned(),
        None => format!(
            "### Qwen Task Dispatched (Background Execution)\n- **Task ID**: `{id}`\n- **Session**: `{}`\n- **Working Directory**: `{}`\n\n\
             taskId: {id}\nRun this wait_command in a shell. It sleeps until the task ends, and prints the result.\n```\n{}\n```",
            field("sessionId"),
            field("cwd"),
            field("wait_command"),
        ),
    };
    Ok(Reply { is_error: reply.value["isError"] == true, ..reply.text(text) })
}

/// A name can't lead out of `skills`, and neither can a link.
fn skill(dir: &Path, name: &str) -> Option<String> {
    let skills = cap_std::fs::Dir::open_ambient_dir(dir, cap_std::ambient_authority()).ok()?.open_dir("skills").ok()?;
    let path = Path::new(name).join("SKILL.md");
    skills.metadata(&path).ok().filter(|about| about.is_file() && about.len() <= MAX_SKILL_BYTES)?;
    Some(format!("\n\nFollow this guide, `{name}`:\n{}", decode_document(&skills.read(path).ok()?)?.trim()))
}

async fn view(call: &Call, work: &Work) -> Result<Reply> {
    let mut value = views::anser(call.orchestrator(), work).await?;
    if !work.status().is_finished() {
        value["wait_command"] = call.server.wait_command(work.id()).await?.into();
    }
    Ok(Reply::of(value))
}

/// Look at or control background tasks. status, list and stats change nothing. cancel and cancel_all stop work and keep
/// what it has done; cancel_all stops every client's. extend_lease gives a task more turns, and resumes it if it had
/// run out.
#[derive(Deserialize, JsonSchema)]
struct QwenTask {
    /// What to do. status, cancel and extend_lease need task_id.
    action: TaskAction,
    /// The task's id.
    #[schemars(length(min = 1, max = 100))]
    task_id: Option<String>,
    /// For extend_lease: how many more turns.
    #[serde(default)]
    #[schemars(range(min = 1, max = 10_000), extend("default" = 25))]
    turns: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum TaskAction {
    Status,
    List,
    Cancel,
    CancelAll,
    Stats,
    ExtendLease,
}

async fn qwen_task(call: Call, QwenTask { action, task_id, turns }: QwenTask) -> Result<Reply> {
    let orchestrator = call.orchestrator();
    let id = || task_id.as_deref().ok_or_else(|| Failure::new(Code::InvalidInput, "this action needs `task_id`"));
    match action {
        TaskAction::List => {
            let (recent, _) = views::recent(orchestrator, None, views::FIRST_PAGE, |_| true).await?;
            Ok(Reply::of(json!({"tasks": recent.iter().map(views::row).collect::<Vec<_>>()})))
        }
        TaskAction::Stats => {
            let (statuses, usage) = orchestrator.store().totals().await?;
            Ok(Reply::of(json!({"statuses": Value::from_iter(statuses), "usage": usage})))
        }
        TaskAction::CancelAll => {
            let mut jobs = BTreeSet::from_iter(orchestrator.store().live_jobs().await?);
            jobs.extend(orchestrator.store().jobs_with_callers().await?);
            futures_util::future::try_join_all(jobs.iter().map(|job| orchestrator.cancel_and_settle(job))).await?;
            Ok(Reply::of(json!({"cancelled": jobs})))
        }
        TaskAction::Cancel => view(&call, &orchestrator.cancel_and_settle(id()?).await?).await,
        TaskAction::ExtendLease => {
            let work = orchestrator.work(id()?).await?;
            if work.status() == Status::BudgetExhausted {
                orchestrator.set_turns(work.id(), turns).await?;
                call.submit(Submission { resume: Some(work.id().to_string()), ..Submission::default() }).await?;
            } else {
                orchestrator.extend(work.id(), turns).await?;
            }
            view(&call, &orchestrator.work(work.id()).await?).await
        }
        TaskAction::Status => {
            call.server.revive(id()?).await?;
            view(&call, &orchestrator.work(id()?).await?).await
        }
    }
}

/// See, start or stop the local model server, with the commands that the user has configured. Use start when a dispatch
/// finds no engine; it can take minutes, so ask for the status until that is running. stop refuses while work runs,
/// unless forced.
#[derive(Deserialize, JsonSchema)]
struct QwenServer {
    /// What to do.
    action: ServerAction,
    /// Stop it although work is using it.
    #[serde(default)]
    force: bool,
    #[schemars(skip)]
    cwd: Option<Cwd>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ServerAction {
    Status,
    Start,
    Stop,
}

async fn qwen_server(call: Call, QwenServer { action, force, cwd }: QwenServer) -> Result<Reply> {
    let orchestrator = call.configured(cwd.as_ref())?;
    let window = call.sync_window().max(std::time::Duration::from_secs(5));
    match action {
        // The server goes on starting after the call has returned.
        ServerAction::Start => tokio::time::timeout(window, orchestrator.start_engines()).await.unwrap_or(Ok(()))?,
        ServerAction::Stop => orchestrator.stop_engines(force).await?,
        ServerAction::Status => {}
    }
    let engines = orchestrator.engine_status().await?;
    let state = engines.first().map(|engine| engine.state);
    Ok(Reply::of(json!({"state": state, "status": state, "engines": engines})))
}
