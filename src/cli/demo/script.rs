//! A stand-in for a model server, on loopback. It replays `config/demo/script.toml`.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use brant::{Code, Failure, Result};
use serde::Deserialize;
use serde_json::{Value, json};

/// Long enough for a person to follow the progress lines.
const PAUSE: Duration = Duration::from_millis(350);

#[derive(Deserialize)]
struct Script {
    reply: Vec<Reply>,
}

#[derive(Deserialize)]
struct Reply {
    /// Text from the prompt of the task that it belongs to.
    task: String,
    #[serde(default)]
    text: String,
    #[serde(default)]
    call: Vec<Call>,
}

#[derive(Deserialize)]
struct Call {
    tool: String,
    #[serde(flatten)]
    arguments: Value,
}

/// Serves the script until the program ends, and returns its URL.
pub async fn serve() -> Result<String> {
    let script: Script =
        toml::from_str(include_str!("../../../config/demo/script.toml")).expect("the bundled script is valid");
    let models = get(async || Json(json!({"data": [{"id": "bundled-script"}]})));
    let routes = Router::new()
        .route("/v1/models", models)
        .route("/v1/chat/completions", post(complete))
        .with_state(Arc::new(script));
    let bound =
        tokio::net::TcpListener::bind("127.0.0.1:0").await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) =
        bound.map_err(|error| Failure::new(Code::Io, format!("no loopback port can be opened: {error}")))?;
    tokio::spawn(async move { axum::serve(listener, routes).await });
    Ok(format!("http://{address}/v1"))
}

async fn complete(State(script): State<Arc<Script>>, Json(request): Json<Value>) -> impl IntoResponse {
    tokio::time::sleep(PAUSE).await;
    let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let prompt = messages
        .iter()
        .find(|message| message["role"] == "user")
        .and_then(|message| message["content"].as_str())
        .unwrap_or_default();
    let turn = messages.iter().filter(|message| message["role"] == "assistant").count();
    let reply = script.reply.iter().filter(|reply| prompt.contains(&reply.task)).nth(turn);
    let call = |(index, call): (usize, &Call)| json!({"index": index, "id": format!("call_{turn}_{index}"), "function": {"name": call.tool, "arguments": call.arguments.to_string()}});
    let delta = match reply {
        Some(reply) => {
            json!({"content": reply.text, "tool_calls": reply.call.iter().enumerate().map(call).collect::<Vec<_>>()})
        }
        None => json!({"content": "The script has no more replies."}),
    };
    let chunk = json!({"choices": [{"delta": delta, "finish_reason": "stop"}]});
    ([(CONTENT_TYPE, "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}
