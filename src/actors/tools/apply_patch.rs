use serde::Deserialize;

use super::{Call, DRY_RUN, FORCE, Tool, describe};
use crate::model::Result;

pub const TOOL: Tool = Tool {
    name: "apply_patch",
    description: "Change several files at once, all or nothing. Send a unified diff, or:\n\
        *** Update File: a.py\n<<<<<<< SEARCH\nold lines\n=======\nnew lines\n>>>>>>> REPLACE\n\
        *** Create File: b.py\ncontent\n*** Delete File: c.py\n*** Rename File: d.py -> e.py",
    parameters: &[("patch", "string", ""), DRY_RUN, FORCE],
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize)]
struct Arguments {
    patch: String,
}

async fn run(call: Call<'_>) -> Result<String> {
    let (Arguments { patch }, options) = (call.parse()?, call.parse()?);
    let applied = call.workspace.with_files(move |files| files.apply_patch(patch, options)).await;
    Ok(describe(&applied.map_err(|failure| failure.at("no file was changed"))?))
}
