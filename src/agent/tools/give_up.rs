use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Call, Effect, Tool};
use crate::model::{Code, Failure, Result};
use crate::protocols::schema;
use crate::protocols::text::clip;

pub const TOOL: Tool = Tool {
    name: "give_up",
    description: "End the task as failed, when it can't be done.",
    parameters: schema::of::<Arguments>,
    effect: Effect::Reads,
    run: |call| Box::pin(run(call)),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    reason: String,
}

async fn run(call: Call<'_>) -> Result<String> {
    let Arguments { reason } = call.parse()?;
    Err(Failure::new(Code::GaveUp, format!("the worker gave up: {}", clip(reason.trim(), 1000))))
}
