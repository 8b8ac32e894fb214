use serde::Deserialize;

use super::{Call, FORCE, Tool, describe};
use crate::model::Result;

pub const TOOL: Tool = Tool {
    name: "write_file",
    description: "Create a file, or replace all of it.",
    parameters: &[("path", "string", ""), ("content", "string", ""), FORCE],
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize)]
struct Arguments {
    path: String,
    content: String,
}

async fn run(call: Call<'_>) -> Result<String> {
    let (Arguments { path, content }, options) = (call.parse()?, call.parse()?);
    Ok(describe(&call.workspace.with_files(move |files| files.write(&path, &content, options)).await?))
}
