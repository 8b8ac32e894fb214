use schemars::JsonSchema;
use serde::Deserialize;

use super::ast_search;
use super::tool::{Call, Effect, Force, Tool, summarise};
use crate::actors::ast::Edit;
use crate::model::{Result, Rewrite};
use crate::policy::edit::sample_of_diff;
use crate::protocols::schema;

pub const TOOL: Tool = Tool {
    name: "ast_replace",
    description: "Rewrite every match of an ast_search pattern. The rewrite can use its $X and $$$X.",
    parameters: schema::of::<Arguments>,
    effect: Effect::Edits,
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    pattern: String,
    rewrite: String,
    path: Option<String>,
    lang: Option<String>,
    #[serde(default)]
    dry_run: bool,
    #[serde(flatten)]
    force: Force,
}

async fn run(call: Call<'_>) -> Result<String> {
    let Arguments { pattern, rewrite, path, lang, dry_run, force } = call.parse()?;
    let rewrite = Rewrite::Pattern { pattern, to: rewrite, lang: lang.filter(|lang| !lang.is_empty()) };
    let report = call.workspace.edit(Edit::Rewrite(rewrite, path), force.options().dry_run(dry_run)).await?;
    if report.matches == Some(0) {
        return Ok(ast_search::NO_MATCH.to_owned());
    }
    // Unlike with other edits, the model has not seen these lines.
    Ok(format!("{}{}", summarise(&report), sample_of_diff(&report.diff, call.allowance.result_bytes / 2)))
}
