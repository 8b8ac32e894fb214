use serde::Deserialize;

use super::{Call, FORCE, Tool, describe};
use crate::files::Files;
use crate::model::Result;

pub const TOOL: Tool = Tool {
    name: "edit_file",
    description: "Replace old_str with new_str in a file. old_str must match one place only, unless replace_all.",
    parameters: &[
        ("path", "string", ""),
        ("old_str", "string", ""),
        ("new_str", "string", ""),
        ("replace_all?", "boolean", ""),
        FORCE,
    ],
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize)]
struct Arguments {
    path: String,
    old_str: String,
    new_str: String,
    #[serde(default)]
    replace_all: bool,
}

async fn run(call: Call<'_>) -> Result<String> {
    let (Arguments { path, old_str, new_str, replace_all }, options) = (call.parse()?, call.parse()?);
    let replace = if replace_all { Files::replace_all } else { Files::replace };
    Ok(describe(&call.workspace.with_files(move |files| replace(files, &path, &old_str, &new_str, options)).await?))
}
