use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Call, Effect, Paging, Tool};
use crate::actors::ast::Read;
use crate::model::Result;
use crate::protocols::schema;

pub const TOOL: Tool = Tool {
    name: "list_dir",
    description: "List files and folders, without ignored ones.",
    parameters: schema::of::<Arguments>,
    effect: Effect::Reads,
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[serde(default)]
    path: String,
    /// Default 2
    max_depth: Option<usize>,
    #[serde(flatten)]
    paging: Paging,
}

async fn run(call: Call<'_>) -> Result<String> {
    let Arguments { path, max_depth, paging } = call.parse()?;
    let page = call.page(paging, 200);
    call.workspace.read(Read::Folder { path, depth: max_depth.unwrap_or(2), page }).await
}
