//! `brant engine`.

use brant::{EngineState, EngineStatus, Result};
use serde_json::json;

use super::args::Engine;
use super::output::{self, tokens};
use super::{Context, Exit};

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
    context.out.result(&json!({"engines": engines}), |_| engines.iter().map(describe).collect::<Vec<_>>().join("\n"));
    let is_as_wanted =
        matches!(action, Engine::Stop { .. }) || engines.iter().all(|engine| engine.state == EngineState::Running);
    Ok(if is_as_wanted { Exit::Success } else { Exit::Unsuccessful })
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
