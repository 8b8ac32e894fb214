//! The `edit` toolset: the workers' edit tools, on the user's own files.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use super::parameters::{Cwd, Page};
use super::reply::Reply;
use super::schemas::*;
use super::tool::{Hints, Tool};
use crate::ast::Query;
use crate::files::{EditOptions, EditReport, Files};
use crate::model::{Code, Failure, OrFail, Result, Rewrite};
use crate::protocols::text::{head_and_tail, some_of};
use crate::server::views;

const DIFF_BYTES: usize = 12_000;
const PATCH_SYNTAX: &str = "*** Update File: a.py\n<<<<<<< SEARCH\nold lines\n=======\nnew lines\n>>>>>>> REPLACE\n\
    *** Create File: b.py\ncontent\n*** Delete File: c.py\n*** Rename File: d.py -> e.py\n\
    Search text must match exactly one place.";

pub fn tools() -> Vec<Tool> {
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
    let found = json!({"matches": list(record(place)), "total": of("integer"), "next_offset": nullable("integer")});
    vec![
        Tool::new("apply_patch", Hints::CHANGES, apply_patch, report.clone()).with_lines(PATCH_SYNTAX),
        Tool::new("ast_search", Hints::READS, ast_search, result(found)),
        Tool::new("ast_replace", Hints::CHANGES, ast_replace, report),
    ]
}

/// The folder that paths start from, inside the server's own or a configured root. Default: the first of those.
#[derive(Deserialize, JsonSchema)]
struct Folder(Cwd);

/// One whole piece of code, in which $X matches a node and $$$X a list, such as load($PATH, $$$REST).
#[derive(Deserialize, JsonSchema)]
struct Pattern(#[schemars(length(min = 1, max = 16_000))] String);

#[derive(Deserialize, JsonSchema)]
struct Searched {
    /// A file, folder or glob. Default: every file that isn't ignored.
    #[schemars(length(min = 1, max = 4096))]
    path: Option<String>,
    /// The language, such as rust or python. Default: by each file's extension.
    #[schemars(pattern("^[A-Za-z+#]{1,20}$"))]
    lang: Option<String>,
    cwd: Option<Folder>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Writing {
    /// Report the same result, and write nothing.
    dry_run: bool,
    /// Allow an edit that adds parse errors.
    force: bool,
}

impl Writing {
    fn options(&self) -> EditOptions {
        EditOptions::default().dry_run(self.dry_run).force(self.force)
    }
}

/// Create, change, delete and rename files on disk, all or nothing. Use it for edits that you can write out yourself.
/// Send a unified diff, a Codex patch, or:
#[derive(Deserialize, JsonSchema)]
struct ApplyPatch {
    /// The patch.
    #[schemars(length(min = 1, max = 16 << 20))]
    patch: String,
    cwd: Option<Folder>,
    #[serde(flatten)]
    writing: Writing,
}

async fn apply_patch(call: Call, ApplyPatch { patch, cwd, writing }: ApplyPatch) -> Result<Reply> {
    with_files(&call, cwd, move |files| files.apply_patch(patch, writing.options())).await.map(reply)
}

/// Find code by its syntax, whatever its formatting. Changes nothing. Use it where a text search would also hit
/// comments and strings, and to try a pattern before ast_replace.
#[derive(Deserialize, JsonSchema)]
struct AstSearch {
    pattern: Pattern,
    #[serde(flatten)]
    searched: Searched,
    #[serde(flatten)]
    page: Page<50, 500>,
}

async fn ast_search(call: Call, AstSearch { pattern, searched, page }: AstSearch) -> Result<Reply> {
    let query = Query::Pattern { pattern: pattern.0, lang: searched.lang };
    let found =
        with_files(&call, searched.cwd, move |files| files.ast_search(&query, searched.path.as_slice())).await?;
    let (matches, next) = views::page_of_values(found.iter().map(|found| json!(found)), page.range());
    Ok(Reply::of(json!({"matches": matches, "total": found.len(), "next_offset": next})))
}

/// Rewrite every match of an ast_search pattern in the files on disk, all or nothing. Use it for one mechanical change
/// in many places.
#[derive(Deserialize, JsonSchema)]
struct AstReplace {
    pattern: Pattern,
    /// The new code, which may use the pattern's $X and $$$X.
    #[schemars(length(max = 16_000))]
    rewrite: String,
    #[serde(flatten)]
    searched: Searched,
    #[serde(flatten)]
    writing: Writing,
}

async fn ast_replace(call: Call, AstReplace { pattern, rewrite, searched, writing }: AstReplace) -> Result<Reply> {
    let rewrite = Rewrite::Pattern { pattern: pattern.0, to: rewrite, lang: searched.lang };
    let replace = move |files: Files| files.ast_replace(&rewrite, searched.path.as_slice(), writing.options());
    match with_files(&call, searched.cwd, replace).await? {
        EditReport { matches: Some(0), .. } => Err(Failure::new(Code::NoMatch, "the pattern matches nothing")
            .hint("Try it with ast_search. Ignored files are not searched.")),
        report => Ok(reply(report)),
    }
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
    cwd: Option<Folder>,
    work: impl FnOnce(Files) -> Result<T> + Send + 'static,
) -> Result<T> {
    /// Calls come in parallel, and two edits of one file would each miss the other's change.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let files = Files::open(confined_dir(call, cwd)?)?;
    let work = move || {
        let _turn = TURN.lock();
        work(files)
    };
    tokio::task::spawn_blocking(work).await.or_fail(Code::Crashed, "the edit")?
}

fn confined_dir(call: &Call, cwd: Option<Folder>) -> Result<PathBuf> {
    let config = call.orchestrator().config();
    let configured: Vec<_> = config.server.roots.iter().map(|root| config.env.expand(root)).collect();
    let roots = if configured.is_empty() { Vec::from_iter(call.server.dir.clone()) } else { configured };
    let roots: Vec<_> = roots.iter().filter_map(|root| root.canonicalize().ok()).collect();
    let inside = |dir: PathBuf| dir.canonicalize().ok().filter(|dir| roots.iter().any(|root| dir.starts_with(root)));
    let dir = match cwd {
        Some(Folder(cwd)) => inside(call.dir(Some(&cwd))?),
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
