use serde::Deserialize;

use super::{Call, LIMIT, OFFSET, Tool};
use crate::model::Result;

pub const TOOL: Tool = Tool {
    name: "list_dir",
    description: "List files and folders, without ignored ones.",
    parameters: &[("path?", "string", ""), ("max_depth?", "integer", "Default 2"), OFFSET, LIMIT],
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize)]
struct Arguments {
    #[serde(default)]
    path: String,
    max_depth: Option<usize>,
}

async fn run(call: Call<'_>) -> Result<String> {
    let (Arguments { path, max_depth }, page) = (call.parse()?, call.page(200)?);
    call.workspace.with_files(move |files| files.list(&path, max_depth.unwrap_or(2), page)).await
}
