//! The commands that act on work which exists already.

use brant::Result;
use serde_json::json;

use super::output::{count, indent};
use super::{Context, Exit};

pub async fn land(context: &Context, id: &str, force: bool) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    let files = orchestrator.land(id, force).await?;
    let work = orchestrator.work(id).await?;
    let result = json!({"id": work.id(), "files_changed": files});
    context.out.result(&result, |_| match files.len() {
        0 if work.change().is_none() => "There is nothing to land: this work has no changes of its own.".to_owned(),
        0 => "Your files have all of this work already.".to_owned(),
        number => format!("Changed {}, uncommitted:\n{}", count(number, "file"), indent(&files.join("\n"))),
    });
    Ok(Exit::Success)
}
