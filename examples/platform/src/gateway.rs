//! The platform's own way to the model: a gateway that takes each tenant's key, and doesn't stream.

use brant::{ModelClient, ModelError, ModelRequest, ReplyPart, ReplyParts};
use futures_util::{TryFutureExt, stream};
use reqwest::StatusCode;
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Gateway {
    http: reqwest::Client,
    url: String,
}

impl Gateway {
    pub fn new(base_url: &str) -> Self {
        Self { http: reqwest::Client::new(), url: format!("{base_url}/chat/completions") }
    }

    async fn ask(self, ModelRequest { body, api_key, .. }: ModelRequest) -> Result<Value, ModelError> {
        let body = json!({"model": body["model"], "messages": body["messages"], "tools": body["tools"]});
        let request = self.http.post(self.url).bearer_auth(api_key.unwrap_or_default()).json(&body);
        let response = request.send().await.and_then(reqwest::Response::error_for_status).map_err(classify)?;
        response.json().await.map_err(classify)
    }
}

impl ModelClient for Gateway {
    fn complete(&self, request: ModelRequest) -> ReplyParts {
        let parts = self.clone().ask(request).map_ok(|answer| stream::iter(parts_of(&answer).into_iter().map(Ok)));
        Box::pin(parts.try_flatten_stream())
    }
}

/// brant tries again after a passing error.
fn classify(error: reqwest::Error) -> ModelError {
    match error.status() {
        Some(status) if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS => {
            ModelError::Final(error.to_string())
        }
        _ => ModelError::Passing { message: error.to_string(), retry_after: None },
    }
}

fn parts_of(answer: &Value) -> Vec<ReplyPart> {
    let choice = &answer["choices"][0];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut parts = vec![ReplyPart::Text(text(&choice["message"]["content"]))];
    for call in choice["message"]["tool_calls"].as_array().into_iter().flatten() {
        // brant tells the model what is wrong with arguments that are no object.
        let arguments = serde_json::from_str(&text(&call["function"]["arguments"])).unwrap_or_default();
        parts.push(ReplyPart::Call { name: text(&call["function"]["name"]), arguments });
    }
    if choice["finish_reason"] == "length" {
        parts.push(ReplyPart::CutOff);
    }
    parts
}
