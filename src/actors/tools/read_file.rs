use serde::Deserialize;

use super::{Call, Tool};
use crate::model::Result;

pub const TOOL: Tool = Tool {
    name: "read_file",
    description: "Read a text file. Each line starts with its number and |, which are not part of the file.",
    parameters: &[("path", "string", ""), ("start_line?", "integer", ""), ("end_line?", "integer", "")],
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize)]
struct Arguments {
    path: String,
    start_line: Option<usize>,
    /// Models write -1 for "to the end".
    end_line: Option<i64>,
}

async fn run(call: Call<'_>) -> Result<String> {
    let Arguments { path, start_line, end_line } = call.parse()?;
    let (end_line, max_bytes) = (end_line.and_then(|line| line.try_into().ok()), call.allowance.result_bytes);
    call.workspace
        .with_readable(&path.clone(), move |files| files.read_lines(&path, start_line, end_line, max_bytes))
        .await
}
