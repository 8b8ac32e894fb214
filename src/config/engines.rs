//! The `[engines.NAME]` sections.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::environment::Secret;
use crate::model::{Code, Failure, Result, did_you_mean};

/// Another model, for the tasks that name it. It has the patience and the rate limits of `[engine]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct NamedEngine {
    /// The server's address, with or without `/v1`.
    pub url: String,
    /// The model's name. The default is the first that the server lists.
    pub model: Option<String>,
    /// The model's window. The default is what the server reports.
    pub context_tokens: Option<u64>,
    /// Sent as a bearer token. The key of `[engine]` never goes to another server.
    pub api_key: Option<Secret>,
    /// The default is that of `[engine]`.
    pub max_concurrent: Option<usize>,
    /// The default is that of `[engine]`.
    pub reasoning_effort: Option<String>,
    /// More fields for every request.
    pub extra: serde_json::Map<String, serde_json::Value>,
}

pub(super) fn find<'a>(engines: &'a BTreeMap<String, NamedEngine>, name: &str) -> Result<&'a NamedEngine> {
    engines.get(name).ok_or_else(|| {
        let add = || format!("Add [engines.{name}], with its url, to ~/.config/brant/config.toml.");
        Failure::new(Code::InvalidConfig, format!("no engine is named `{name}`"))
            .hint(did_you_mean(name, engines.keys().map(String::as_str)).unwrap_or_else(add))
    })
}
