use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Call, Effect, Force, Tool, UNCHANGED, describe};
use crate::actors::ast::Edit;
use crate::model::{Code, Result};
use crate::protocols::schema;

pub const TOOL: Tool = Tool {
    name: "edit_file",
    description: "Replace old_str with new_str in a file. old_str must match one place only, unless replace_all.",
    parameters: schema::of::<Arguments>,
    effect: Effect::Edits,
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    path: String,
    old_str: String,
    new_str: String,
    #[serde(default)]
    replace_all: bool,
    #[serde(flatten)]
    force: Force,
}

async fn run(call: Call<'_>) -> Result<String> {
    let Arguments { path, old_str, new_str, replace_all, force } = call.parse()?;
    let edit = Edit::Replace { path, old: old_str, new: new_str, is_everywhere: replace_all };
    let edited = call.workspace.edit(edit, force.options()).await.map_err(|failure| match failure.code {
        Code::AmbiguousMatch => failure
            .hint("To change all, call again with replace_all true. To change one, put more of its lines in old_str."),
        _ => failure,
    });
    Ok(describe(&edited.map_err(|failure| failure.at(UNCHANGED))?))
}
