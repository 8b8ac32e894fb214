//! What servers say of their models. Only some put the window into `/v1/models`.

use serde::Deserialize;
use serde_json::{Map, Value};

/// The reply to `GET /v1/models`.
#[derive(Deserialize)]
pub struct ModelList {
    pub data: Vec<ServedModel>,
}

#[derive(Deserialize)]
pub struct ServedModel {
    pub id: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl ServedModel {
    /// As vLLM and SGLang, llama.cpp, and LiteLLM give it.
    pub fn window(&self) -> Option<u64> {
        let of_llama_cpp = self.rest.get("meta").and_then(|meta| meta.get("n_ctx"));
        [self.rest.get("max_model_len"), of_llama_cpp, self.rest.get("max_input_tokens")].into_iter().find_map(tokens)
    }

    pub fn is_on_sglang(&self) -> bool {
        self.rest.get("owned_by").is_some_and(|owner| owner == "sglang")
    }
}

/// A server's own route, which tells a model's window as it is loaded.
pub struct WindowRoute {
    pub path: &'static str,
    /// The list of models, and the field with a model's name. Without them the answer is about its only model.
    list: Option<(&'static str, &'static str)>,
    pointer: &'static str,
}

pub const WINDOW_ROUTES: [WindowRoute; 4] = [
    // Ollama
    WindowRoute { path: "/api/ps", list: Some(("models", "name")), pointer: "/context_length" },
    // LM Studio
    WindowRoute { path: "/api/v0/models", list: Some(("data", "id")), pointer: "/loaded_context_length" },
    // LiteLLM
    WindowRoute { path: "/model/info", list: Some(("data", "model_name")), pointer: "/model_info/max_input_tokens" },
    // Older llama.cpp
    WindowRoute { path: "/props", list: None, pointer: "/default_generation_settings/n_ctx" },
];

impl WindowRoute {
    pub fn read(&self, answer: &Value, model: &str) -> Option<u64> {
        let about = match self.list {
            Some((list, name)) => answer.get(list)?.as_array()?.iter().find(|entry| entry[name] == model)?,
            None => answer,
        };
        tokens(about.pointer(self.pointer))
    }
}

fn tokens(value: Option<&Value>) -> Option<u64> {
    value?.as_u64().filter(|tokens| *tokens > 0)
}
