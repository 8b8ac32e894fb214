use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Call, Effect, Paging, Tool};
use crate::ast::Query;
use crate::model::Result;
use crate::protocols::schema;
use crate::protocols::text::headline;

pub const TOOL: Tool = Tool {
    name: "ast_search",
    description: "Find code by its syntax. The pattern is code in which $X matches one node and $$$X a list, such as load($PATH, $$$REST).",
    parameters: schema::of::<Arguments>,
    effect: Effect::Reads,
    run: |call| Box::pin(run(call)),
};

pub const NO_MATCH: &str = "No matches. A pattern must be a whole piece of code, with a metavariable for each part that varies; search_code finds plain text.";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    pattern: String,
    /// File, folder or glob
    path: Option<String>,
    lang: Option<String>,
    #[serde(flatten)]
    paging: Paging,
}

async fn run(call: Call<'_>) -> Result<String> {
    let Arguments { pattern, path, lang, paging } = call.parse()?;
    let query = Query::Pattern { pattern, lang: lang.filter(|lang| !lang.is_empty()) };
    let matches = call.workspace.search(query, path).await?;
    let lines = matches.iter().map(|found| {
        let end = if found.end_line > found.line { format!("-{}", found.end_line) } else { String::new() };
        format!("{}:{}{end}:{}", found.path, found.line, headline(&found.text, 200))
    });
    Ok(call.page(paging, 50).render(lines, NO_MATCH))
}
