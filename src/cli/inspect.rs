//! The commands that only look.

use std::io::IsTerminal;

use brant::Result;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;

use super::context::{Context, Exit};
use super::output::{self, indent};
use super::report;

pub async fn list(context: &Context, all: bool) -> Result<Exit> {
    let listing = context.orchestrator().await?.list((!all).then_some(&context.dir)).await?;
    context.out.result(&listing, report::listing);
    Ok(Exit::Success)
}

pub async fn show(context: &Context, id: &str) -> Result<Exit> {
    context.out.result(&context.orchestrator().await?.work(id).await?, report::work);
    Ok(Exit::Success)
}

pub async fn diff(context: &Context, id: &str) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    let diff = orchestrator.diff(id).await?;
    if context.out.json || std::io::stdout().is_terminal() {
        let text = String::from_utf8_lossy(&diff);
        context.out.result(&json!({"id": orchestrator.work(id).await?.id(), "diff": text}), |_| text.to_string());
    } else {
        // Byte for byte, for `git apply`.
        output::write(&diff);
    }
    Ok(Exit::Success)
}

pub async fn logs(context: &Context, id: &str, follow: bool) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    let mut events = if follow {
        orchestrator.events(id).await?.left_stream()
    } else {
        orchestrator.history(id).await?.right_stream()
    };
    if context.out.json {
        context.out.result(&json!({"events": events.try_collect::<Vec<_>>().await?}), |_| String::new());
        return Ok(Exit::Success);
    }
    let mut began = None;
    while let Some(event) = events.try_next().await? {
        let seconds = event.at_ms.saturating_sub(*began.get_or_insert(event.at_ms)) as f64 / 1e3;
        if let Some((heading, body)) = event.kind.log_entry() {
            output::print(&format!("[{seconds:.1}s] {}: {heading}\n{}", event.name, indent(&body)));
        }
    }
    Ok(Exit::Success)
}

pub fn config(context: &Context) -> Result<Exit> {
    let config = context.config()?;
    config.warnings.iter().for_each(|warning| output::warn(warning));
    context.out.result(&config, |config| {
        format!("# State is kept in {}\n\n{}", config.home.display(), toml::to_string(config).unwrap_or_default())
    });
    Ok(Exit::Success)
}
