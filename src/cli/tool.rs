//! `brant tool`.

use brant::{Code, DeclaredTools, Failure, Result, ToolEnvelope, ToolProgress};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Map, Value};

use super::args::Tool;
use super::context::{Context, Exit};
use super::output::{self, first_line, table};
use super::work::Signals;

pub async fn run(context: &Context, action: Tool) -> Result<Exit> {
    let tools = context.orchestrator().await?.declared_tools(context.absolute_dir()?).with_local_workspace();
    let (envelope, describe): (_, fn(&Value) -> String) = match action {
        Tool::List => (tools.list(), listing),
        Tool::Show { name } => {
            (tools.show(&name), |data| toml::to_string(&without_nulls(&data["spec"])).unwrap_or_default())
        }
        Tool::Run { name, arg } => {
            match run_with_progress(&tools, &name, arg.into_iter().map(|(key, value)| (key, value.into())).collect())
                .await
            {
                Some(envelope) => (envelope, |run| text(&run["stdout_tail"]).to_owned()),
                None => {
                    context.out.failure(
                        &Failure::new(Code::Cancelled, "the tool was stopped")
                            .hint("It may have done part of its work."),
                    );
                    return Ok(Exit::Interrupted);
                }
            }
        }
    };
    envelope.data["warnings"].as_array().into_iter().flatten().for_each(|warning| output::warn(text(warning)));
    let run = envelope.run();
    context
        .out
        .result(&envelope, |_| if envelope.ok || run.get("tool").is_some() { describe(run) } else { String::new() });
    Some(text(&run["stderr_tail"]))
        .filter(|errors| !errors.is_empty() && !context.out.json)
        .into_iter()
        .for_each(output::say);
    envelope.artifacts.iter().for_each(|log| output::say(&format!("The whole output is in {}", log.display())));
    let Some(error) = &envelope.error else { return Ok(Exit::Success) };
    output::say(&format!("error: {error}\nhint: {}", error.suggestion));
    Ok(if matches!(error.category, "input" | "config") { Exit::BadInput } else { Exit::Unsuccessful })
}

/// `None` if a signal stopped it.
async fn run_with_progress(tools: &DeclaredTools, name: &str, arguments: Map<String, Value>) -> Option<ToolEnvelope> {
    let style = |template| ProgressStyle::with_template(template).expect("a valid template");
    let (mut signals, bar) =
        (Signals::listen(), ProgressBar::new(100).with_style(style("{spinner:.cyan} {elapsed:>3} {wide_msg}")));
    let show = |progress| match (progress, bar.is_hidden()) {
        (ToolProgress::FailureHit(line), _) => bar.suspend(|| output::say(&format!("failure: {line}"))),
        (ToolProgress::Percent(percent), true) => output::say(&format!("{percent}%")),
        (ToolProgress::Tick(lines), true) => output::say(&format!("{lines} lines")),
        (ToolProgress::Percent(percent), false) => {
            bar.set_style(style("{bar:30.cyan} {pos:>3}% {elapsed:>3} {wide_msg}"));
            bar.set_position(percent as u64);
        }
        (ToolProgress::Line(line), false) => bar.set_message(line),
        _ => {}
    };
    let envelope = tokio::select! {
        envelope = tools.run(name, arguments, show) => Some(envelope),
        () = signals.next() => None,
    };
    bar.finish_and_clear();
    if envelope.is_none() {
        // A launcher on Windows needs a moment to kill its command.
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    }
    envelope
}

fn listing(data: &Value) -> String {
    let row = |tool: &Value| {
        let args: Vec<_> = tool["args"].as_array().into_iter().flatten().map(text).collect();
        [text(&tool["name"]).to_owned(), args.join(" "), first_line(text(&tool["description"]), 80)]
    };
    let section = |heading: String, tools: &Value| {
        let rows: Vec<_> = tools.as_array().into_iter().flatten().map(row).collect();
        format!("{heading}\n{}", output::indent(&if rows.is_empty() { "none".to_owned() } else { table(&rows) }))
    };
    format!(
        "{}\n{}",
        section(format!("In {}:", text(&data["tools_file"])), &data["tools"]),
        section("Presets:".into(), &data["presets"])
    )
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// TOML has no null.
fn without_nulls(value: &Value) -> Value {
    let Some(fields) = value.as_object() else { return value.clone() };
    fields
        .iter()
        .filter(|(name, value)| !value.is_null() && *name != "input_schema")
        .map(|(name, value)| (name.clone(), without_nulls(value)))
        .collect()
}
