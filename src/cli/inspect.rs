//! The commands that only look.

use std::io::IsTerminal;

use brant::{FileStat, Result};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;

use super::context::{Context, Exit};
use super::output::{self, count, indent, table};
use super::report::{self, Layout};

pub async fn show(context: &Context, id: &str, all: bool) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    let work = orchestrator.work(id).await?;
    report::print(context, &orchestrator, &work, if all { Layout::Whole } else { Layout::NeedsFirst }).await?;
    Ok(Exit::Success)
}

pub async fn needs(context: &Context, id: &str) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    let work = orchestrator.work(id).await?;
    context.out.result(&orchestrator.overview(work.id()).await?, |overview| match &overview.needs[..] {
        [] => "Nothing needs you.".to_owned(),
        needs => report::needs(work.tasks(), needs),
    });
    Ok(Exit::Success)
}

pub async fn report(context: &Context, id: &str) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    let id = orchestrator.resolve(id).await?;
    let report = orchestrator.report(&id).await?;
    context.out.result(&json!({"id": id, "report": report}), |_| report.clone());
    Ok(Exit::Success)
}

pub async fn diff_stat(context: &Context, id: &str) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    let id = orchestrator.resolve(id).await?;
    let files = orchestrator.diff_stat(&id).await?;
    let row = |file: &FileStat| {
        let path = file.old_path.as_ref().map_or_else(|| file.path.clone(), |old| format!("{old} => {}", file.path));
        let lines = file.added.zip(file.removed).map(|(added, removed)| format!("+{added} -{removed}"));
        [path.replace('\n', " "), lines.unwrap_or_else(|| "binary".to_owned())]
    };
    let sum = |lines: fn(&FileStat) -> Option<u64>| files.iter().filter_map(lines).sum::<u64>();
    let total = [
        format!("{} changed", count(files.len(), "file")),
        format!("+{} -{}", sum(|it| it.added), sum(|it| it.removed)),
    ];
    context.out.result(&json!({"id": id, "files": files}), |_| {
        table(&files.iter().map(row).chain([total]).collect::<Vec<_>>())
    });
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

pub async fn logs(context: &Context, id: &str, follow: bool, brief: bool) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    let events = if follow {
        orchestrator.events(id).await?.left_stream()
    } else {
        orchestrator.history(id).await?.right_stream()
    };
    let mut events = events.try_filter(|event| std::future::ready(!brief || event.kind.headline().is_some()));
    if context.out.json {
        context.out.result(&json!({"events": events.try_collect::<Vec<_>>().await?}), |_| String::new());
        return Ok(Exit::Success);
    }
    let mut began = None;
    let mut log = brant::server::LogWriter::default();
    while let Some(event) = events.try_next().await? {
        let seconds = event.at_ms.saturating_sub(*began.get_or_insert(event.at_ms)) as f64 / 1e3;
        if let Some((heading, body)) = log.entry(&event) {
            let body = if brief { String::new() } else { indent(&body) };
            output::print(&format!("[{seconds:.1}s] {}: {heading}\n{body}", event.name));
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
