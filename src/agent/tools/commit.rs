use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Call, Effect, Tool};
use crate::model::{Code, Failure, Result};
use crate::protocols::schema;
use crate::protocols::text::clip;

pub const TOOL: Tool = Tool {
    name: "commit",
    description: "Commit all changes so far. Optional: what is left is committed at the end.",
    parameters: schema::of::<Arguments>,
    effect: Effect::Edits,
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    message: String,
}

async fn run(call: Call<'_>) -> Result<String> {
    let Arguments { message } = call.parse()?;
    if message.trim().is_empty() {
        return Err(Failure::new(Code::InvalidInput, "the message is empty").hint("Say what the commit changes."));
    }
    let committed = call.workspace.commit(&clip(&message, 4000)).await?;
    Ok(if committed {
        format!("Committed as {}.", call.workspace.head.short())
    } else {
        "There is nothing to commit.".to_owned()
    })
}
