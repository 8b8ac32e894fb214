//! The `edit` toolset: the workers' edit tools, on the user's own files.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::call::Call;
use super::schemas::*;
use super::tool::{Hints, Reply, Tool};
use crate::ast::Query;
use crate::files::{EditOptions, EditReport, Files};
use crate::model::{Code, Failure, OrFail, Result, Rewrite};
use crate::protocols::text::{head_and_tail, some_of};
use crate::server::views;

const DIFF_BYTES: usize = 12_000;

pub fn tools() -> Vec<Tool> {
    let folder = || {
        text(
            "The folder that paths start from, inside the server's own or a configured root. Default: the first of those.",
            4096,
        )
    };
    let pattern = || {
        text(
            "One whole piece of code, in which $X matches a node and $$$X a list, such as load($PATH, $$$REST).",
            16_000,
        )
    };
    let path = || text("A file, folder or glob. Default: every file that isn't ignored.", 4096);
    let lang =
        || matching("The language, such as rust or python. Default: by each file's extension.", "^[A-Za-z+#]{1,20}$");
    let (dry_run, force) =
        (flag("Report the same result, and write nothing."), flag("Allow an edit that adds parse errors."));
    let change = choice("What happened to it.", &["created", "updated", "deleted", "renamed"]);
    let report = result(json!({
        "files": list(record(json!({"path": of("string"), "change": change}))),
        "file_count": of("integer"),
        "diff": of("string"),
        "matches": nullable("integer"),
        "dry_run": of("boolean"),
        "warnings": list(of("string")),
    }));
    let place = json!({"path": of("string"), "line": of("integer"), "column": of("integer"), "end_line": of("integer"), "text": of("string")});
    vec![
        Tool {
            name: "apply_patch".into(),
            description: "Create, change, delete and rename files on disk, all or nothing. Use it for edits that you can write out yourself. \
                Send a unified diff, a Codex patch, or:\n*** Update File: a.py\n<<<<<<< SEARCH\nold lines\n=======\nnew lines\n>>>>>>> REPLACE\n\
                *** Create File: b.py\ncontent\n*** Delete File: c.py\n*** Rename File: d.py -> e.py\nSearch text must match exactly one place."
                .into(),
            hints: Hints::CHANGES,
            input: parameters([("patch", text("The patch.", 16 << 20)), ("cwd?", folder()), ("dry_run?", dry_run.clone()), ("force?", force.clone())]),
            output: report.clone(),
            run: |call| Box::pin(apply_patch(call)),
        },
        Tool {
            name: "ast_search".into(),
            description: "Find code by its syntax, whatever its formatting. Changes nothing. Use it where a text search would also hit comments and strings, and to try a pattern before ast_replace.".into(),
            hints: Hints::READS,
            input: parameters([("pattern", pattern()), ("path?", path()), ("lang?", lang()), ("cwd?", folder()), ("offset?", offset()), ("limit?", limit(50, 500))]),
            output: result(json!({"matches": list(record(place)), "total": of("integer"), "next_offset": nullable("integer")})),
            run: |call| Box::pin(ast_search(call)),
        },
        Tool {
            name: "ast_replace".into(),
            description: "Rewrite every match of an ast_search pattern in the files on disk, all or nothing. Use it for one mechanical change in many places.".into(),
            hints: Hints::CHANGES,
            input: parameters([
                ("pattern", pattern()),
                ("rewrite", json!({"type": "string", "description": "The new code, which may use the pattern's $X and $$$X.", "maxLength": 16_000})),
                ("path?", path()),
                ("lang?", lang()),
                ("cwd?", folder()),
                ("dry_run?", dry_run),
                ("force?", force),
            ]),
            output: report,
            run: |call| Box::pin(ast_replace(call)),
        },
    ]
}

async fn apply_patch(call: Call) -> Result<Reply> {
    let (patch, options) = (call.get::<String>("patch")?, options(&call)?);
    with_files(&call, move |files| files.apply_patch(patch, options)).await.map(reply)
}

async fn ast_search(call: Call) -> Result<Reply> {
    let (query, path) = (
        Query::Pattern { pattern: call.get("pattern")?, lang: call.get("lang")? },
        call.get::<Option<String>>("path")?,
    );
    let found = with_files(&call, move |files| files.ast_search(&query, path.as_slice())).await?;
    let (matches, next) = views::page_of_values(found.iter().map(|found| json!(found)), call.range()?);
    Ok(Reply::of(json!({"matches": matches, "total": found.len(), "next_offset": next})))
}

async fn ast_replace(call: Call) -> Result<Reply> {
    let rewrite = Rewrite::Pattern { pattern: call.get("pattern")?, to: call.get("rewrite")?, lang: call.get("lang")? };
    let (path, options) = (call.get::<Option<String>>("path")?, options(&call)?);
    match with_files(&call, move |files| files.ast_replace(&rewrite, path.as_slice(), options)).await? {
        EditReport { matches: Some(0), .. } => Err(Failure::new(Code::NoMatch, "the pattern matches nothing")
            .hint("Try it with ast_search. Ignored files are not searched.")),
        report => Ok(reply(report)),
    }
}

fn options(call: &Call) -> Result<EditOptions> {
    Ok(EditOptions::default().dry_run(call.get("dry_run")?).force(call.get("force")?))
}

fn reply(mut report: EditReport) -> Reply {
    let file_count = report.files.len();
    report.files.truncate(100);
    report.warnings.truncate(20);
    report.diff = head_and_tail(&report.diff, DIFF_BYTES).into_owned();
    let mut value = json!(report);
    value["file_count"] = Value::from(file_count);
    Reply::of(value)
}

async fn with_files<T: Send + 'static>(
    call: &Call,
    work: impl FnOnce(Files) -> Result<T> + Send + 'static,
) -> Result<T> {
    /// Calls come in parallel, and two edits of one file would each miss the other's change.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let files = Files::open(confined_dir(call)?)?;
    let work = move || {
        let _turn = TURN.lock();
        work(files)
    };
    tokio::task::spawn_blocking(work).await.or_fail(Code::Crashed, "the edit")?
}

fn confined_dir(call: &Call) -> Result<PathBuf> {
    let config = call.orchestrator().config();
    let configured: Vec<_> = config.server.roots.iter().map(|root| config.env.expand(root)).collect();
    let roots = if configured.is_empty() { Vec::from_iter(call.server.dir.clone()) } else { configured };
    let roots: Vec<_> = roots.iter().filter_map(|root| root.canonicalize().ok()).collect();
    let inside = |dir: PathBuf| dir.canonicalize().ok().filter(|dir| roots.iter().any(|root| dir.starts_with(root)));
    let dir = match call.text("cwd") {
        Some(_) => inside(call.dir()?),
        None => call.server.dir.clone().and_then(inside).or_else(|| roots.first().cloned()),
    };
    dir.ok_or_else(|| {
        let allowed = some_of(&roots.iter().map(|root| root.to_string_lossy()).collect::<Vec<_>>());
        let message = if roots.is_empty() {
            "this server has no folder to edit".to_owned()
        } else {
            format!("only these folders may be edited: {allowed}")
        };
        Failure::new(Code::PathRefused, message)
            .hint("The user can name more in server.roots, or start the server in the project.")
    })
}
