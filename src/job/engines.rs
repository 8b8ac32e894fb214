//! The models that a job's tasks use.

use std::collections::HashMap;

use crate::actors::engine::Engine;
use crate::config::{Config, EngineConfig};
use crate::engine::Model;
use crate::model::{Code, Failure, Result, Task};
use crate::policy::lifecycle::Progress;

#[derive(Clone)]
pub struct Access {
    pub engine: Engine,
    pub model: Model,
    pub config: EngineConfig,
}

/// By their names in `[engines]`. The usual one has none. It holds only those that some task needs.
#[derive(Clone, Default)]
pub struct Engines(pub HashMap<Option<String>, Access>);

impl Engines {
    /// Each engine that some attempt at `task` may use.
    pub fn names_for(task: &Task, config: &Config) -> Vec<Option<String>> {
        let last = task.last_engine.as_ref().or(config.budget.last_engine.as_ref());
        let last = last.filter(|_| task.attempts.is_some_and(|attempts| attempts > 1)).cloned();
        [task.engine.clone()].into_iter().chain(last.map(Some)).filter(|_| task.needs_model()).collect()
    }

    /// The one for the task's present attempt.
    pub fn for_attempt(&self, task: &Task, progress: &Progress, config: &Config) -> Result<&Access> {
        let name = progress.engine(task, config.budget.last_engine.as_ref()).cloned();
        self.0.get(&name).ok_or_else(|| {
            Failure::new(
                Code::EngineUnreachable,
                "the task needs its worker, and no engine answered when this run began",
            )
            .hint("Start the server, and then `brant resume` the work.")
        })
    }
}
