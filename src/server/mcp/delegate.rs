//! The `core` toolset. A lead pays for these words in every request, so a test holds them under 10 KB.

use std::time::Duration;

use futures_util::TryStreamExt;
use serde_json::{Value, json};

use super::call::Call;
use super::schemas::*;
use super::tool::{Hints, Reply, Tool};
use crate::model::{Budget, Code, Failure, OrFail, Result, Status, Task, Work};
use crate::protocols::text::{decode_document, printable};
use crate::server::{Submission, views};

const APPLY: &str = "Also put completed work into the working files, uncommitted.";
const MAX_PLAN_BYTES: usize = 16 << 20;

pub fn tools() -> Vec<Tool> {
    let work = || id("A task's or a plan's id.");
    vec![
        Tool {
            name: "dispatch_task".into(),
            description: "Hand ONE concern to a local coding worker: one bug, one function, one module's refactor, or one question. \
                If the prompt needs \"and also\", make several calls, which run in parallel, or use run_plan. \
                The worker is a small model that sees nothing of your conversation: name the files, the wanted behaviour and what to leave alone, and give a `check`. \
                It works in a sandboxed copy of the repository, uncommitted files included. \
                The result is a new git branch; your files change only with `apply` or land_task. \
                Returns the outcome if the work ends within about 45 s. Otherwise run the returned wait_command in a shell: it sleeps until the end and prints the outcome. Don't poll."
                .into(),
            hints: Hints::DISPATCHES,
            input: parameters([
                ("prompt", text("The whole task.", 1 << 20)),
                ("cwd?", cwd()),
                ("session_id?", session_id()),
                ("check?", text("A shell command that must pass at the repository's root, such as the tests. Its failures go back to the worker.", 10_000)),
                ("scope?", texts("Globs of the only paths that it may change.", 100)),
                ("read_only?", flag("For a question: nothing can be changed, and `summary` has the answer.")),
                ("apply?", flag(APPLY)),
                ("reasoning_effort?", effort()),
                ("timeout_ms?", integer("The most time at work. Default: 4 hours.", 1000, 604_800_000)),
                ("extensions?", texts("MCP servers for the worker, by name: search (the web), context7 (library docs), or the user's own.", 8)),
                ("tools?", texts("Declared tools for the worker, of those that the user opens to workers.", 32)),
            ]),
            output: outcome(json!({})),
            run: |call| Box::pin(dispatch_task(call)),
        },
        Tool {
            name: "run_plan".into(),
            description: "Run many single-concern tasks in parallel, in dependency order, and merge them into one new branch on which the plan's check passes. \
                Use it for work that spans modules. Your files change only with `apply` or land_task. It returns as dispatch_task does. A plan is TOML:\n\
                check = \"cargo test\"\n[[task]]\nname = \"errors\"\nfor_each = \"crates/*\"\nprompt = \"In {item}, return errors in place of unwrap().\"\nscope = [\"{item}/**\"]\n\
                [[task]]\nname = \"format\"\nrun = \"cargo fmt\"\nafter = [\"errors\"]\n\
                A task has one of prompt, run (a command) and rewrite = { pattern, to, lang } (ast-grep). It may have its own check, allow_empty = true, \
                or staged = true if it breaks the build until the tasks after it are done."
                .into(),
            hints: Hints::DISPATCHES,
            input: parameters([
                ("plan?", text("The plan's TOML.", MAX_PLAN_BYTES)),
                ("file?", text("A plan file, in place of `plan`.", 4096)),
                ("resume?", id("Takes up this failed, cancelled or interrupted task or plan. With `plan`, tasks that have landed are kept by name.")),
                ("cwd?", cwd()),
                ("base?", text("Start from this git revision, without uncommitted files.", 1000)),
                ("apply?", flag(APPLY)),
                ("dry_run?", flag("Only check the plan, and list its tasks in waves.")),
            ]),
            output: outcome(json!({"waves": list(list(of("string"))), "task_count": of("integer")})),
            run: |call| Box::pin(run_plan(call)),
        },
        Tool {
            name: "wait_task".into(),
            description: "Wait for a task or plan to end, and return its outcome, or how it stands when the time is up. Changes nothing. \
                Use it only if you have no shell for wait_command, which waits without a limit."
                .into(),
            hints: Hints::READS,
            input: parameters([("id", work()), ("timeout_ms?", integer("Keep it under your own limit for a call. Default: about 45 s.", 0, 86_400_000))]),
            output: outcome(json!({})),
            run: |call| Box::pin(wait_task(call)),
        },
        Tool {
            name: "list_tasks".into(),
            description: "List a repository's plans and lone tasks, newest first. Changes nothing. Use it to find an id that you have lost.".into(),
            hints: Hints::READS,
            input: parameters([
                ("cwd?", cwd()),
                ("all?", flag("List every repository's work.")),
                ("status?", status("Only work that stands so.")),
                ("offset?", offset()),
                ("limit?", limit(20, 100)),
            ]),
            output: result(json!({"work": list(row()), "next_offset": nullable("integer")})),
            run: |call| Box::pin(list_tasks(call)),
        },
        Tool {
            name: "read_task".into(),
            description: "Read one page about a task or plan, running or ended. Changes nothing. Read the diff before you land work, and the logs to see why it failed.".into(),
            hints: Hints::READS,
            input: parameters([
                ("id", work()),
                ("part?", with_default(choice("outcome pages over a plan's tasks, failed ones first. The others page over lines; log is the worker's every step.", &["outcome", "diff", "log", "check_log"]), "outcome")),
                ("offset?", offset()),
                ("limit?", limit(300, 2000)),
            ]),
            output: outcome(json!({"text": of("string")})),
            run: |call| Box::pin(read_task(call)),
        },
        Tool {
            name: "steer_task".into(),
            description: "Tell a running worker something, which it reads at its next step. Use it to correct its course without losing its work. \
                Once it has ended, call dispatch_task with its session_id."
                .into(),
            hints: Hints::ADDS,
            input: parameters([("id", id("A task's id.")), ("text", text("What to tell it.", 16_000))]),
            output: outcome(json!({})),
            run: |call| Box::pin(steer_task(call)),
        },
        Tool {
            name: "cancel_task".into(),
            description: "Stop a task or plan that you no longer want, which frees the GPU. Its work so far is kept, and can be read or resumed.".into(),
            hints: Hints { idempotent: true, ..Hints::ADDS },
            input: parameters([("id", work())]),
            output: outcome(json!({})),
            run: |call| Box::pin(cancel_task(call)),
        },
        Tool {
            name: "land_task".into(),
            description: "Merge completed work into the working files, uncommitted. Use it once you have read the diff. \
                It is all or nothing: on a conflict no file changes. The merged files are not checked again."
                .into(),
            hints: Hints { idempotent: true, ..Hints::CHANGES },
            input: parameters([("id", work()), ("force?", flag("Take work that did not complete."))]),
            output: result(json!({"id": of("string"), "files_changed": list(of("string")), "file_count": of("integer")})),
            run: |call| Box::pin(land_task(call)),
        },
        Tool {
            name: "engine_status".into(),
            description: "See whether the local model server works, and how loaded it is. Changes nothing. Use it when a dispatch is refused or work stands still.".into(),
            hints: Hints::READS,
            input: parameters([]),
            output: result(json!({"engines": engines(), "runners": {"type": ["array", "null"], "items": of("object")}})),
            run: |call| Box::pin(engine_status(call)),
        },
    ]
}

async fn engine_status(call: Call) -> Result<Reply> {
    views::engines(&call.configured()?).await.map(Reply::of)
}

/// The parameters that `dispatch_task` and `qwen_coworker` share.
pub fn task_of(call: &Call) -> Result<Task> {
    let timeout_secs = call.get::<Option<u64>>("timeout_ms")?.map(|ms| ms.div_ceil(1000));
    Ok(Task {
        session: call.get("session_id")?,
        effort: call.get("reasoning_effort")?,
        extensions: call.get("extensions")?,
        budget: Budget { timeout_secs, ..Budget::default() },
        ..Task::prompt(call.get::<String>("prompt")?)
    })
}

async fn dispatch_task(call: Call) -> Result<Reply> {
    let task = Task {
        check: call.get("check")?,
        scope: call.get("scope")?,
        read_only: call.get("read_only")?,
        tools: call.get("tools")?,
        ..task_of(&call)?
    };
    call.run(Submission {
        cwd: Some(call.dir()?),
        task: Some(task),
        apply: call.get("apply")?,
        ..Submission::default()
    })
    .await
}

async fn run_plan(call: Call) -> Result<Reply> {
    let (resume, plan_name): (Option<String>, Option<String>) = (call.get("resume")?, call.get("file")?);
    let plan = match (call.get("plan")?, &plan_name) {
        (None, Some(file)) => Some(read_plan(&call.dir()?.join(file))?),
        (plan, None) if resume.is_some() || Option::is_some(&plan) => plan,
        _ => return Err(Failure::new(Code::InvalidInput, "give exactly one of `plan` and `file`, or `resume`")),
    };
    let cwd = if resume.is_some() { call.dir().ok() } else { Some(call.dir()?) };
    let submission = Submission {
        cwd,
        plan,
        plan_name,
        resume,
        base: call.get("base")?,
        apply: call.get("apply")?,
        ..Submission::default()
    };
    if !call.get::<bool>("dry_run")? {
        return call.run(submission).await;
    }
    let plan =
        submission.plan()?.ok_or_else(|| Failure::new(Code::InvalidInput, "a dry run needs `plan` or `file`"))?;
    let mut preview = call.configured()?.preview(&plan, &submission.options()).await?;
    preview.waves.iter_mut().for_each(|wave| wave.truncate(50));
    preview.warnings.truncate(20);
    let (waves, _) = views::page_of_values(preview.waves.iter().map(|wave| json!(wave)), views::FIRST_PAGE);
    Ok(Reply::of(
        json!({"base": preview.base, "task_count": preview.tasks.len(), "waves": waves, "warnings": preview.warnings}),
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

async fn wait_task(call: Call) -> Result<Reply> {
    let window = call.get::<Option<u64>>("timeout_ms")?.map_or(call.sync_window(), Duration::from_millis);
    call.server.verdict(&call.wait(call.id(), window).await?).await
}

async fn list_tasks(call: Call) -> Result<Reply> {
    let is_anywhere = call.get("all")? || (call.text("cwd").is_none() && call.server.dir.is_none());
    let (dir, status) = ((!is_anywhere).then(|| call.dir()).transpose()?, call.get::<Option<Status>>("status")?);
    let is_wanted = |work: &Work| status.is_none_or(|status| work.status() == status);
    let (work, next) = views::recent(call.orchestrator(), dir.as_deref(), call.range()?, is_wanted).await?;
    Ok(Reply::of(json!({"work": work.iter().map(views::row).collect::<Vec<_>>(), "next_offset": next})))
}

async fn read_task(call: Call) -> Result<Reply> {
    let (orchestrator, work) = (call.orchestrator(), call.orchestrator().work(call.id()).await?);
    let whole = match call.text("part").unwrap_or_default() {
        "diff" => String::from_utf8_lossy(&orchestrator.diff(work.id()).await?).into_owned(),
        "log" => {
            let add = async |log: String, event: crate::model::Event| {
                let entry =
                    event.kind.log_entry().map(|(heading, body)| format!("## {}: {heading}\n{body}", event.name));
                Ok(entry.into_iter().fold(log, |log, entry| log + entry.trim_end() + "\n"))
            };
            orchestrator.history(work.id()).await?.try_fold(String::new(), add).await?
        }
        "check_log" => match work.check() {
            Some(check) => printable(&String::from_utf8_lossy(
                &tokio::fs::read(&check.log).await.or_fail(Code::NotFound, "the check's log")?,
            )),
            None => {
                return Err(
                    Failure::new(Code::NotFound, format!("no check has run on {}", work.id())).hint("Read its log.")
                );
            }
        },
        _ => return Ok(Reply::of(call.server.outcome(&work, call.range()?).await?)),
    };
    let (text, next) = views::page_of_lines(&whole, call.range()?);
    let end = next.map_or("the end".to_owned(), |next| format!("next_offset: {next}"));
    let shown = format!("{text}\n[{} is {}; {end}]", work.id(), work.status());
    Ok(Reply::of(json!({"id": work.id(), "status": work.status(), "text": text, "next_offset": next})).text(shown))
}

async fn steer_task(call: Call) -> Result<Reply> {
    call.orchestrator().steer(call.id(), call.text("text").unwrap_or_default()).await?;
    Ok(Reply::of(call.server.outcome(&call.orchestrator().work(call.id()).await?, views::FIRST_PAGE).await?))
}

async fn cancel_task(call: Call) -> Result<Reply> {
    Ok(Reply::of(
        call.server.outcome(&call.orchestrator().cancel_and_settle(call.id()).await?, views::FIRST_PAGE).await?,
    ))
}

async fn land_task(call: Call) -> Result<Reply> {
    let files = call.orchestrator().land(call.id(), call.get("force")?).await?;
    let (shown, _) = views::page_of_values(files.iter().map(|file| Value::from(file.as_str())), 0..100);
    Ok(Reply::of(
        json!({"id": call.orchestrator().work(call.id()).await?.id(), "files_changed": shown, "file_count": files.len()}),
    ))
}
