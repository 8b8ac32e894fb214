//! An entry of the queue, and who may take it.

use serde::{Deserialize, Serialize};

use super::wire::PROTOCOL;
use crate::engine::RunnerStatus;
use crate::model::Id;

/// A task that waits for a runner. It holds no prompt, since every runner sees it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Offer {
    pub protocol: u32,
    /// Names this one attempt at the task.
    pub ticket: Id,
    pub since_ms: i64,
    pub needs_model: bool,
    pub labels: Vec<String>,
    /// The runner that has its conversation in its cache.
    pub reserved_for: Option<String>,
    /// Runners that have failed at it, through faults of their own.
    pub shunned: Vec<String>,
    pub lease_secs: u32,
    /// Names the runner's cache of the repository.
    pub repository: Id,
    pub uses_sha256: bool,
}

impl Offer {
    pub fn suits(&self, runner: &String, labels: &[String]) -> bool {
        self.labels.iter().all(|label| labels.contains(label)) && !self.shunned.contains(runner)
    }

    /// Why none of these runners will ever take it.
    pub fn obstacle(&self, roster: &[RunnerStatus]) -> Option<String> {
        let understanding = || roster.iter().filter(|runner| runner.protocol == PROTOCOL);
        let suited = || understanding().filter(|runner| self.suits(&runner.name, &runner.labels));
        let has_engine = suited().any(|runner| runner.engines.iter().any(|engine| engine.error.is_none()));
        match (roster.len(), understanding().count(), suited().count()) {
            (0, ..) => Some("no runner is connected; start one with `brant runner`".to_owned()),
            (_, 0, _) => Some("every runner has another version of brant".to_owned()),
            (.., 0) if !self.shunned.is_empty() => Some("every runner that could take it has failed at it".to_owned()),
            (.., 0) => Some(format!("no runner was started with the label `{}`", self.labels.join("` and `"))),
            _ => (self.needs_model && !has_engine)
                .then(|| "no runner that could take it has a working engine".to_owned()),
        }
    }
}
