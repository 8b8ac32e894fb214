use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Call, Force, Tool, describe};
use crate::actors::ast::Edit;
use crate::model::Result;
use crate::protocols::schema;

pub const TOOL: Tool = Tool {
    name: "write_file",
    description: "Create a file, or replace all of it.",
    parameters: schema::of::<Arguments>,
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    path: String,
    content: String,
    #[serde(flatten)]
    force: Force,
}

async fn run(call: Call<'_>) -> Result<String> {
    let Arguments { path, content, force } = call.parse()?;
    Ok(describe(&call.workspace.edit(Edit::Write { path, content }, force.options()).await?))
}
