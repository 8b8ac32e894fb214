use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Call, Effect, Tool};
use crate::actors::ast::Read;
use crate::model::Result;
use crate::protocols::schema;

pub const TOOL: Tool = Tool {
    name: "read_file",
    description: "Read a text file. Each line starts with its number and |, which are not part of the file.",
    parameters: schema::of::<Arguments>,
    effect: Effect::Reads,
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    path: String,
    start_line: Option<usize>,
    // Models write -1 for "to the end".
    end_line: Option<i64>,
}

async fn run(call: Call<'_>) -> Result<String> {
    let Arguments { path, start_line, end_line } = call.parse()?;
    let last = end_line.and_then(|line| line.try_into().ok());
    call.workspace.read(Read::Lines { path, first: start_line, last, max_bytes: call.allowance.result_bytes }).await
}
