//! Finds out which model a server has, and how large its window is.

use futures_util::future::join_all;
use reqwest::StatusCode;

use super::{Client, Fault, QUESTION_TIMEOUT, accepted, body};
use crate::model::{Code, Failure, Notice, NoticeCode, Result};
use crate::protocols::dialect::{Dialect, Part};
use crate::protocols::models::{ModelList, WINDOW_ROUTES};
use crate::protocols::text::some_of;

/// For a server that doesn't report its window.
const ASSUMED_CONTEXT_TOKENS: u64 = 32_768;

/// The model that requests name.
#[derive(Clone, Debug)]
pub struct Model {
    pub name: String,
    pub context_tokens: u64,
    /// What its server is known to take badly, before any refusal.
    pub dialect: Dialect,
    /// What had to be guessed.
    pub guesses: Vec<Notice>,
}

impl Model {
    pub fn known_window(&self) -> Option<u64> {
        self.guesses.iter().all(|guess| guess.code != NoticeCode::WindowAssumed).then_some(self.context_tokens)
    }
}

/// The model, from the first server that answers.
pub async fn model_of(clients: &[Client]) -> Result<Model> {
    let mut first_failure = None;
    for client in clients {
        match client.model().await {
            Err(failure) if failure.retryable => drop(first_failure.get_or_insert(failure)),
            answer => return answer,
        }
    }
    Err(first_failure.unwrap_or_else(|| Failure::new(Code::InvalidConfig, "no engine is configured")))
}

impl Client {
    /// Asks the server what it serves, and checks the configured model against that.
    pub async fn model(&self) -> Result<Model> {
        if self.is_own() {
            let (name, context_tokens) =
                self.config.model.clone().zip(self.config.context_tokens).ok_or_else(|| {
                    Failure::new(Code::InvalidConfig, "a model client can't be asked for its model or its window")
                        .hint("Set engine.model and engine.context_tokens.")
                })?;
            return Ok(Model { name, context_tokens, dialect: Dialect::default(), guesses: Vec::new() });
        }
        let (list, wanted) = (self.list_models().await?.data, self.config.model.as_ref());
        let served: Vec<_> = list.iter().map(|model| &model.id).collect();
        let Some(model) = list.iter().find(|model| wanted.is_none_or(|wanted| *wanted == model.id)) else {
            let message = format!("{} doesn't serve `{}`", self.address(), wanted.map_or("any model", String::as_str));
            let failure = Failure::new(Code::UnknownModel, message);
            let hint = (!served.is_empty()).then(|| format!("Set engine.model to one of: {}.", some_of(&served)));
            return Err(hint.into_iter().fold(failure, Failure::hint));
        };
        let window = match self.config.context_tokens.or(model.window()) {
            None => self.ask_for_window(&model.id).await,
            known => known,
        };
        let mut guesses = Vec::new();
        if wanted.is_none() && served.len() > 1 {
            let message = format!("the first of these models is used, and engine.model chooses: {}", some_of(&served));
            guesses.push(Notice::new(NoticeCode::ModelAssumed, message));
        }
        if window.is_none() {
            let message = format!(
                "the server doesn't tell its window, so {ASSUMED_CONTEXT_TOKENS} tokens are assumed; set engine.context_tokens"
            );
            guesses.push(Notice::new(NoticeCode::WindowAssumed, message));
        }
        // SGLang leaves the tools out of the prompt when calls are forbidden, and so reads all of it again.
        let dialect = Dialect::without(if model.is_on_sglang() { &[Part::ForbiddenCall] } else { &[] });
        Ok(Model { name: model.id.clone(), context_tokens: window.unwrap_or(ASSUMED_CONTEXT_TOKENS), dialect, guesses })
    }

    async fn list_models(&self) -> Result<ModelList> {
        let request = self.http.get(format!("{}/v1/models", self.root)).timeout(QUESTION_TIMEOUT);
        let not_an_engine = |why: &str| {
            let message = format!("{} is not an OpenAI-compatible server: /models {why}", self.address());
            Failure::new(Code::EngineUnreachable, message)
        };
        let response = self.send(request).await.map_err(Fault::into_failure)?;
        let response = match response.status() {
            StatusCode::NOT_FOUND => return Err(not_an_engine("is not there")),
            _ => accepted(response).await.map_err(Fault::into_failure)?,
        };
        serde_json::from_slice(&body(response).await).map_err(|_| not_an_engine("gave no list of models"))
    }

    async fn ask_for_window(&self, model: &str) -> Option<u64> {
        let asking = WINDOW_ROUTES.each_ref().map(async |route| {
            let request = self.http.get(format!("{}{}", self.root, route.path)).timeout(QUESTION_TIMEOUT);
            route.read(&serde_json::from_slice(&body(self.send(request).await.ok()?).await).ok()?, model)
        });
        join_all(asking).await.into_iter().flatten().next()
    }
}
