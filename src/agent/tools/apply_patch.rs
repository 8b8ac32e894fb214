use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Call, Effect, Force, Tool, UNCHANGED, describe};
use crate::actors::ast::Edit;
use crate::model::Result;
use crate::protocols::schema;

pub const TOOL: Tool = Tool {
    name: "apply_patch",
    description: "Change several files at once, all or nothing. Send a unified diff, or:\n\
        *** Update File: a.py\n<<<<<<< SEARCH\nold lines\n=======\nnew lines\n>>>>>>> REPLACE\n\
        *** Create File: b.py\ncontent\n*** Delete File: c.py\n*** Rename File: d.py -> e.py",
    parameters: schema::of::<Arguments>,
    effect: Effect::Edits,
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    patch: String,
    #[serde(default)]
    dry_run: bool,
    #[serde(flatten)]
    force: Force,
}

async fn run(call: Call<'_>) -> Result<String> {
    let Arguments { patch, dry_run, force } = call.parse()?;
    let applied = call.workspace.edit(Edit::Patch(patch), force.options().dry_run(dry_run)).await;
    Ok(describe(&applied.map_err(|failure| failure.at(UNCHANGED))?))
}
