use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Call, Effect, Paging, Tool};
use crate::actors::ast::Read;
use crate::model::Result;
use crate::protocols::schema;

pub const TOOL: Tool = Tool {
    name: "search_code",
    description: "Find lines that hold a text, or match a regex.",
    parameters: schema::of::<Arguments>,
    effect: Effect::Reads,
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    query: String,
    /// File or folder
    #[serde(default)]
    path: String,
    /// Such as *.py
    glob: Option<String>,
    #[serde(default)]
    regex: bool,
    #[serde(flatten)]
    paging: Paging,
}

async fn run(call: Call<'_>) -> Result<String> {
    let Arguments { query, path, glob, regex, paging } = call.parse()?;
    let glob = glob.filter(|glob| !glob.is_empty());
    let page = call.page(paging, 50);
    call.workspace.read(Read::Text { text: query, is_regex: regex, path, glob, page }).await
}
