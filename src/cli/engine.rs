//! `brant engine` and `brant runner`.

use brant::{EngineState, EngineStatus, Orchestrator, Result, RunnerStatus};
use serde_json::json;

use super::args::Engine;
use super::context::{Context, Exit};
use super::output::{self, tokens};
use super::work::{Signals, raise_open_file_limit};

pub async fn run(context: &Context, action: Engine) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    match action {
        Engine::Status => {}
        Engine::Start => {
            output::say("Waiting until the engine is warm, which can take minutes.");
            orchestrator.start_engines().await?;
        }
        Engine::Stop { force } => orchestrator.stop_engines(force).await?,
    }
    let engines = orchestrator.engine_status().await?;
    let runners = if matches!(action, Engine::Status) { orchestrator.runners().await? } else { None };
    context.out.result(&json!({"engines": engines, "runners": runners}), |_| {
        // A coordinator needs no engine of its own.
        let own = engines.iter().filter(|engine| runners.is_none() || engine.error.is_none()).map(describe);
        let none = runners.iter().filter(|runners| runners.is_empty()).map(|_| "No runner is connected.".to_owned());
        own.chain(none).chain(runners.iter().flatten().map(describe_runner)).collect::<Vec<_>>().join("\n")
    });
    let is_running = |engine: &EngineStatus| engine.state == EngineState::Running;
    let is_as_wanted = match &runners {
        Some(runners) => runners.iter().any(|runner| runner.engines.iter().any(is_running)),
        None => matches!(action, Engine::Stop { .. }) || engines.iter().all(is_running),
    };
    Ok(if is_as_wanted { Exit::Success } else { Exit::Unsuccessful })
}

pub async fn runner(context: &Context, name: Option<String>, labels: Vec<String>) -> Result<Exit> {
    raise_open_file_limit();
    let (mut config, mut signals) = (context.config()?, Signals::listen());
    config.warnings.iter().for_each(|warning| output::warn(warning));
    config.nats.name = name.or(config.nats.name);
    config.nats.labels.extend(labels);
    let orchestrator = Orchestrator::start(config).await?;
    orchestrator.serve_as_runner(signals.next(), output::say).await?;
    orchestrator.shutdown().await;
    context.out.result(&json!({"stopped": true}), |_| String::new());
    Ok(Exit::Success)
}

fn describe_runner(RunnerStatus { name, labels, sandbox, tasks, engines, .. }: &RunnerStatus) -> String {
    let (tasks, engines) = (output::count(*tasks, "task"), engines.iter().map(describe).collect::<Vec<_>>().join("\n"));
    format!("runner {name}: {tasks}, sandbox: {sandbox}, labels: [{}]\n{}", labels.join(", "), output::indent(&engines))
}

fn describe(engine: &EngineStatus) -> String {
    let facts = [
        engine.error.as_ref().map(|error| error.message.clone()),
        engine
            .model
            .as_ref()
            .zip(engine.context_tokens)
            .map(|(model, window)| format!("{model}, with a window of {} tokens", tokens(window))),
        engine
            .cache_tokens
            .zip(engine.cache_in_use)
            .map(|(size, used)| format!("a cache of {} tokens, {:.0}% in use", tokens(size), used * 100.0)),
        engine
            .running
            .zip(engine.waiting)
            .map(|(running, waiting)| format!("requests: {running} running, {waiting} waiting")),
    ];
    let state = json!(engine.state);
    format!(
        "{}: {}\n{}",
        engine.url,
        state.as_str().unwrap_or_default(),
        output::indent(&facts.into_iter().flatten().collect::<Vec<_>>().join("\n"))
    )
}
