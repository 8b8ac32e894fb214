//! What an MCP tool is.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use rmcp::model::ToolAnnotations;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::call::Call;
use super::reply::Reply;
use crate::model::{Code, OrFail, Result};
use crate::protocols::schema;
use crate::server::views::merge;

pub struct Tool {
    pub name: String,
    pub description: String,
    pub hints: Hints,
    /// The schema is enforced before `run` is called.
    pub input: Value,
    pub output: Value,
    pub run: Box<dyn Fn(Call) -> Answer + Send + Sync>,
}

type Answer = BoxFuture<'static, Result<Reply>>;

/// What a tool may do, as MCP's annotations put it.
#[derive(Clone, Copy)]
pub struct Hints {
    pub read_only: bool,
    pub destructive: bool,
    pub idempotent: bool,
    pub open_world: bool,
}

impl Hints {
    pub const READS: Self = Self { read_only: true, destructive: false, idempotent: true, open_world: false };
    pub const ADDS: Self = Self { read_only: false, idempotent: false, ..Self::READS };
    pub const CHANGES: Self = Self { destructive: true, ..Self::ADDS };
    /// A worker's changes can be applied to the user's files, and its extensions can reach the web.
    pub const DISPATCHES: Self = Self { open_world: true, ..Self::CHANGES };
}

impl Tool {
    /// The type of the handler's arguments gives the tool's parameters, and its doc comment the description.
    pub fn new<A, F>(name: &str, hints: Hints, handler: fn(Call, A) -> F, output: Value) -> Self
    where
        A: JsonSchema + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<Reply>> + Send + 'static,
    {
        let (description, schema) = schema::described::<A>();
        let mut input = json!({"type": "object", "properties": {}, "required": [], "additionalProperties": false});
        merge(&mut input, schema);
        let run = move |call: Call| -> Answer {
            let arguments = A::deserialize(&call.arguments).or_fail(Code::InvalidInput, "the arguments");
            Box::pin(async move { handler(call, arguments?).await })
        };
        Self { name: name.to_owned(), description, hints, input, output, run: Box::new(run) }
    }

    /// Ends the description with text whose line breaks matter, which a doc comment would lose.
    pub fn with_lines(self, lines: &str) -> Self {
        Self { description: format!("{}\n{lines}", self.description), ..self }
    }

    pub fn listing(&self) -> rmcp::model::Tool {
        let schema = |schema: &Value| Arc::new(schema.as_object().cloned().unwrap_or_default());
        let Hints { read_only, destructive, idempotent, open_world } = self.hints;
        let hints = ToolAnnotations::new()
            .read_only(read_only)
            .destructive(destructive)
            .idempotent(idempotent)
            .open_world(open_world);
        rmcp::model::Tool::new(self.name.clone(), self.description.clone(), schema(&self.input))
            .with_raw_output_schema(schema(&self.output))
            .with_annotations(hints)
    }
}
