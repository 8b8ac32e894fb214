use serde::Deserialize;

use super::{Call, LIMIT, OFFSET, Tool};
use crate::files::TextQuery;
use crate::model::Result;

pub const TOOL: Tool = Tool {
    name: "search_code",
    description: "Find lines that hold a text, or match a regex.",
    parameters: &[
        ("query", "string", ""),
        ("path?", "string", "File or folder"),
        ("glob?", "string", "Such as *.py"),
        ("regex?", "boolean", ""),
        OFFSET,
        LIMIT,
    ],
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize)]
struct Arguments {
    query: String,
    #[serde(default)]
    path: String,
    glob: Option<String>,
    #[serde(default)]
    regex: bool,
}

async fn run(call: Call<'_>) -> Result<String> {
    let (Arguments { query, path, glob, regex }, page) = (call.parse()?, call.page(50)?);
    let place = path.clone();
    let search = move |files: &crate::files::Files| {
        let glob = glob.as_deref().filter(|glob| !glob.is_empty());
        files.search_text(&TextQuery { text: &query, is_regex: regex, path: Some(&path), glob }, page)
    };
    call.workspace.with_readable(&place, search).await
}
