use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Call, Effect, Force, Tool, UNCHANGED, describe};
use crate::actors::ast::Edit;
use crate::model::{Code, Failure, Result};
use crate::protocols::arguments::parse_object;
use crate::protocols::chat::Message;
use crate::protocols::schema;
use crate::protocols::text::clip;

/// A few lines: the result's diff shows that much.
const MOST_UNSEEN_BYTES: usize = 200;

pub const TOOL: Tool = Tool {
    name: "write_file",
    description: "Create a file, or replace all of it.",
    parameters: schema::of::<Arguments>,
    effect: Effect::Edits,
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
    let (write, options) = (|| Edit::Write { path: path.clone(), content: content.clone() }, force.options());
    if !options.force {
        let rehearsal = call.workspace.edit(write(), options.dry_run(true)).await;
        let is_safe = rehearsal.and_then(|it| require_seen(&it.diff, call.seen).map_err(|failure| failure.at(&path)));
        is_safe.map_err(|failure| failure.at(UNCHANGED))?;
    }
    Ok(describe(&call.workspace.edit(write(), options).await?))
}

/// A model that has read the first page of a file tends to write back only that.
fn require_seen(diff: &str, seen: &[Message]) -> Result<()> {
    let mut removed = diff.lines().skip(2).filter_map(|line| line.strip_prefix('-')).map(str::trim).peekable();
    let texts: Vec<_> = if removed.peek().is_some() { seen.iter().flat_map(texts_of).collect() } else { Vec::new() };
    let (mut first, mut bytes) = (None, 0);
    for line in removed.filter(|line| !texts.iter().any(|text| text.contains(line))) {
        let first = first.get_or_insert(line);
        bytes += line.len();
        if bytes > MOST_UNSEEN_BYTES {
            let message = format!("that would delete lines which you have not read, such as `{}`", clip(first, 100));
            let hint = "Use edit_file to change a part. To replace the whole file, read all of it or pass force.";
            return Err(Failure::new(Code::InvalidInput, message).hint(hint));
        }
    }
    Ok(())
}

fn texts_of(message: &Message) -> Vec<Cow<'_, str>> {
    match message {
        Message::System(text) | Message::User(text) | Message::Tool { text, .. } => vec![text.into()],
        Message::Assistant { calls, .. } => {
            let values = calls.iter().flat_map(|call| parse_object(&call.arguments).unwrap_or_default().into_values());
            values.filter_map(|value| Some(value.as_str()?.to_owned().into())).collect()
        }
    }
}
