use serde::Deserialize;

use super::{Call, DRY_RUN, FORCE, Tool, ast_search, describe};
use crate::model::{Result, Rewrite};

pub const TOOL: Tool = Tool {
    name: "ast_replace",
    description: "Rewrite every match of an ast_search pattern. The rewrite can use its $X and $$$X.",
    parameters: &[
        ("pattern", "string", ""),
        ("rewrite", "string", ""),
        ("path?", "string", ""),
        ("lang?", "string", ""),
        DRY_RUN,
        FORCE,
    ],
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    rewrite: String,
    path: Option<String>,
    lang: Option<String>,
}

async fn run(call: Call<'_>) -> Result<String> {
    let (Arguments { pattern, rewrite, path, lang }, options) = (call.parse()?, call.parse()?);
    let rewrite = Rewrite::Pattern { pattern, to: rewrite, lang: lang.filter(|lang| !lang.is_empty()) };
    let report = call.workspace.with_files(move |files| files.ast_replace(&rewrite, path.as_slice(), options)).await?;
    Ok(if report.matches == Some(0) { ast_search::NO_MATCH.to_owned() } else { describe(&report) })
}
