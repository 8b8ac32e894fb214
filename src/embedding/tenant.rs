//! The customers of a platform that share one orchestrator.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::config::Secret;
use crate::model::{Code, Failure, Result};

/// One of several parties who share an orchestrator. `Orchestrator::tenant` gives its handle.
#[derive(Clone, Debug)]
pub struct Tenant {
    pub(crate) name: String,
    pub(crate) api_key: Option<Secret>,
    tokens: Option<u64>,
}

impl Tenant {
    /// Its name is recorded with its work, and finds that work again after a restart.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), api_key: None, tokens: None }
    }

    /// Its requests carry this key in place of `engine.api_key`.
    #[must_use]
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into().into()), ..self }
    }

    /// Its tasks end as `budget_exhausted` once its work has used this many tokens, read and written.
    /// All of its work that the journal still holds is counted.
    #[must_use]
    pub fn token_budget(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }
}

/// A tenant while its orchestrator runs.
#[derive(Debug)]
pub struct Account {
    pub tenant: Tenant,
    /// Its name at the engine's queue. The orchestrator's own work has 0.
    pub number: u64,
    /// All handles of one name share it.
    pub spent: Arc<AtomicU64>,
}

impl Account {
    pub fn spend(&self, tokens: u64) {
        self.spent.fetch_add(tokens, Ordering::Relaxed);
    }

    pub fn require_tokens(&self) -> Result<()> {
        let Tenant { name, tokens, .. } = &self.tenant;
        let Some(tokens) = tokens.filter(|tokens| self.spent.load(Ordering::Relaxed) >= *tokens) else { return Ok(()) };
        Err(Failure::new(Code::BudgetExhausted, format!("`{name}` has used up its budget of {tokens} tokens"))
            .hint("The work is kept. Resume it with a larger budget for the tenant."))
    }
}
