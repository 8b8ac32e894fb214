//! The `anser` toolset: Anser's three tools, as thin adapters.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::call::Call;
use super::delegate::task_of;
use super::schemas::*;
use super::tool::{Hints, Reply, Tool};
use crate::model::{Action, Code, Evolve, Failure, Result, Status, Task, Work};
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
    let actions = ["status", "list", "cancel", "cancel_all", "stats", "extend_lease"];
    let state = choice("The main server's state.", &["stopped", "running", "wedged"]);
    let mut coworker = parameters([
        ("prompt", text("The whole task: one concern, with the files and the wanted behaviour.", 1 << 20)),
        ("cwd?", cwd()),
        ("session_id?", session_id()),
        (
            "extensions?",
            texts("Command lines or names of MCP servers for the worker, of those that the user allows.", 8),
        ),
        (
            "test_command?",
            text("Must pass before the work is applied. With metric_name, it prints the metric.", 10_000),
        ),
        (
            "metric_name?",
            text("Makes the work one measured candidate, which is applied only if this figure improves.", 200),
        ),
        ("higher_is_better?", with_default(flag("Whether the metric should rise."), true)),
        ("hypothesis?", text("Why the change should improve the metric.", 10_000)),
        (
            "timeout_ms?",
            integer("The most time at work. Default: 4 hours. Less than 10 minutes is raised to that.", 0, 604_800_000),
        ),
        ("reasoning_effort?", effort()),
        ("skills?", texts("Adds each skills/<name>/SKILL.md that the repository has to the prompt.", 16)),
        ("allow_large_prompt?", flag("Has no effect.")),
    ]);
    let mut task = parameters([
        ("action", choice("What to do. status, cancel and extend_lease need task_id.", &actions)),
        ("task_id?", text("The task's id.", 100)),
        ("turns?", with_default(integer("For extend_lease: how many more turns.", 1, 10_000), 25)),
    ]);
    let mut server = parameters([
        ("action", choice("What to do.", &["status", "start", "stop"])),
        ("force?", flag("Stop it although work is using it.")),
    ]);
    // Anser ignores parameters that it doesn't know, and later callers send some.
    for input in [&mut coworker, &mut task, &mut server] {
        input.as_object_mut().map(|fields| fields.remove("additionalProperties"));
    }
    vec![
        Tool {
            name: "qwen_coworker".into(),
            description: "Hand one concern to a local coding worker. It works in a sandboxed copy, and its completed work is then written into the files in `cwd`, uncommitted. \
                Returns the result if it ends within about 45 s. Otherwise run the returned wait_command in a shell, which sleeps until the end."
                .into(),
            hints: Hints::DISPATCHES,
            input: coworker,
            output: outcome(fields),
            run: |call| Box::pin(qwen_coworker(call)),
        },
        Tool {
            name: "qwen_task".into(),
            description: "Look at or control background tasks. status, list and stats change nothing. cancel and cancel_all stop work and keep what it has done; \
                cancel_all stops every client's. extend_lease gives a task more turns, and resumes it if it had run out."
                .into(),
            hints: Hints::ADDS,
            input: task,
            output: outcome(of_many),
            run: |call| Box::pin(qwen_task(call)),
        },
        Tool {
            name: "qwen_server".into(),
            description: "See, start or stop the local model server, with the commands that the user has configured. Use start when a dispatch finds no engine; \
                it can take minutes, so ask for the status until that is running. stop refuses while work runs, unless forced."
                .into(),
            hints: Hints { idempotent: true, ..Hints::CHANGES },
            input: server,
            output: result(json!({"state": state.clone(), "status": state, "engines": engines()})),
            run: |call| Box::pin(qwen_server(call)),
        },
    ]
}

async fn qwen_coworker(call: Call) -> Result<Reply> {
    let (dir, mut task) = (call.dir()?, Task { check: call.get("test_command")?, ..task_of(&call)? });
    // Anser runs it in `cwd`, and brant runs checks at the repository's root.
    let (root, real) =
        (crate::git::root_of(&dir, call.orchestrator().config()).await?, dir.canonicalize().unwrap_or_default());
    if let Some(folder) = real.strip_prefix(root).ok().filter(|folder| !folder.as_os_str().is_empty()) {
        task.check = task
            .check
            .map(|command| format!("cd {} || exit; {command}", shell_quote(&format!("./{}", folder.display()))));
    }
    task.budget.timeout_secs = task.budget.timeout_secs.map(|seconds| seconds.max(LEAST_TIMEOUT_SECS));
    if let Action::Prompt(prompt) = &mut task.action {
        task.name = headline(prompt, 40);
        prompt.extend(call.get::<Vec<String>>("skills")?.iter().filter_map(|name| skill(&dir, name)));
    }
    let submission = Submission { cwd: Some(dir), apply: true, ..Submission::default() };
    let submission = match call.text("metric_name") {
        Some(metric) => Submission { evolve: Some(one_candidate(&call, task, metric)?), ..submission },
        None => Submission { task: Some(task), ..submission },
    };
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

fn one_candidate(call: &Call, task: Task, metric: &str) -> Result<Evolve> {
    let (Action::Prompt(goal), Some(command)) = (task.action, task.check) else {
        return Err(Failure::new(Code::InvalidInput, "`metric_name` needs a `test_command` that prints it"));
    };
    Ok(Evolve {
        generations: 1,
        population: 1,
        lower_is_better: !call.get::<bool>("higher_is_better")?,
        hypothesis: call.get("hypothesis")?,
        // Named now, since the caller is told it before the candidate exists.
        session: task.session.or_else(|| Some(format!("s-{}", crate::model::random_hex(12)))),
        effort: task.effort,
        extensions: task.extensions,
        task_budget: task.budget,
        ..Evolve::new(goal, command, metric)
    })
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

async fn qwen_task(call: Call) -> Result<Reply> {
    let orchestrator = call.orchestrator();
    let id = || call.text("task_id").ok_or_else(|| Failure::new(Code::InvalidInput, "this action needs `task_id`"));
    match call.text("action").unwrap_or_default() {
        "list" => {
            let (recent, _) = views::recent(orchestrator, None, views::FIRST_PAGE, |_| true).await?;
            Ok(Reply::of(json!({"tasks": recent.iter().map(views::row).collect::<Vec<_>>()})))
        }
        "stats" => {
            let (statuses, usage) = orchestrator.store().totals().await?;
            Ok(Reply::of(json!({"statuses": Value::from_iter(statuses), "usage": usage})))
        }
        "cancel_all" => {
            let mut jobs = BTreeSet::from_iter(orchestrator.store().live_jobs().await?);
            jobs.extend(orchestrator.store().jobs_with_callers().await?);
            futures_util::future::try_join_all(jobs.iter().map(|job| orchestrator.cancel_and_settle(job))).await?;
            Ok(Reply::of(json!({"cancelled": jobs})))
        }
        "cancel" => view(&call, &orchestrator.cancel_and_settle(id()?).await?).await,
        "extend_lease" => {
            let work = orchestrator.work(id()?).await?;
            if work.status() == Status::BudgetExhausted {
                let mut task = orchestrator.store().task(work.id()).await?.task;
                task.budget.turns = call.get("turns")?;
                orchestrator.store().redefine(work.id(), &task).await?;
                call.submit(Submission { resume: Some(work.id().to_string()), ..Submission::default() }).await?;
            } else {
                orchestrator.extend(work.id(), call.get("turns")?).await?;
            }
            view(&call, &orchestrator.work(work.id()).await?).await
        }
        _ => {
            call.server.revive(id()?).await?;
            view(&call, &orchestrator.work(id()?).await?).await
        }
    }
}

async fn qwen_server(call: Call) -> Result<Reply> {
    let orchestrator = call.configured()?;
    match call.text("action").unwrap_or_default() {
        // The server goes on starting after the call has returned.
        "start" => tokio::time::timeout(
            call.sync_window().max(std::time::Duration::from_secs(5)),
            orchestrator.start_engines(),
        )
        .await
        .unwrap_or(Ok(()))?,
        "stop" => orchestrator.stop_engines(call.get("force")?).await?,
        _ => {}
    }
    let engines = orchestrator.engine_status().await?;
    let state = engines.first().map(|engine| engine.state);
    Ok(Reply::of(json!({"state": state, "status": state, "engines": engines})))
}
