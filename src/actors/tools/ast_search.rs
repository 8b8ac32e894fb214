use serde::Deserialize;

use super::{Call, LIMIT, OFFSET, Tool};
use crate::ast::Query;
use crate::model::Result;
use crate::protocols::text::headline;

pub const TOOL: Tool = Tool {
    name: "ast_search",
    description: "Find code by its syntax. The pattern is code in which $X matches one node and $$$X a list, such as load($PATH, $$$REST).",
    parameters: &[
        ("pattern", "string", ""),
        ("path?", "string", "File, folder or glob"),
        ("lang?", "string", ""),
        OFFSET,
        LIMIT,
    ],
    run: |call| Box::pin(run(call)),
};

pub const NO_MATCH: &str = "No matches. A pattern must be a whole piece of code, with a metavariable for each part that varies; search_code finds plain text.";

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    path: Option<String>,
    lang: Option<String>,
}

async fn run(call: Call<'_>) -> Result<String> {
    let (Arguments { pattern, path, lang }, page) = (call.parse()?, call.page(50)?);
    let query = Query::Pattern { pattern, lang: lang.filter(|lang| !lang.is_empty()) };
    let matches = call.workspace.with_files(move |files| files.ast_search(&query, path.as_slice())).await?;
    let lines = matches.iter().map(|found| {
        let end = if found.end_line > found.line { format!("-{}", found.end_line) } else { String::new() };
        format!("{}:{}{end}:{}", found.path, found.line, headline(&found.text, 200))
    });
    Ok(page.render(lines, NO_MATCH))
}
