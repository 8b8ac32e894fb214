//! A request to start work, the same whether it runs in the caller's process or in the daemon.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Code, Evolve, Failure, Fix, Id, Plan, Result, Task};
use crate::orchestrator::{Options, Orchestrator, Retry};

/// Work to start: exactly one of `task`, `plan`, `fix`, `evolve`, `resume` and `correction`.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Submission {
    /// The repository, or any folder in it.
    pub cwd: Option<PathBuf>,
    /// The caller's variables, from which its settings are resolved. Without them, the daemon's are used.
    pub env: Option<BTreeMap<String, String>>,
    /// One task.
    pub task: Option<Task>,
    /// A plan's TOML.
    pub plan: Option<String>,
    /// What to call the plan in error messages.
    pub plan_name: Option<String>,
    /// Work until a command passes, in place of `plan`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<Fix>,
    /// An optimisation.
    pub evolve: Option<Evolve>,
    /// The id of work to take up again, perhaps with an edited `plan`.
    pub resume: Option<String>,
    /// A correction of work that has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correction: Option<Correction>,
    /// The revision to start from.
    pub base: Option<String>,
    /// Also put completed work into the working files.
    pub apply: bool,
    /// A W3C trace context to join.
    pub traceparent: Option<String>,
}

/// A correction or a fork, with what the command of the same name takes.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[expect(missing_docs, reason = "the methods of the same names say what they are")]
pub enum Correction {
    Retry {
        ids: Vec<String>,
        hint: Option<String>,
        #[serde(default)]
        fresh: bool,
    },
    Reject {
        id: String,
        reason: Option<String>,
    },
    Settle {
        id: String,
    },
    Rebase {
        id: String,
        onto: Option<String>,
    },
    Fork {
        id: String,
        turn: u32,
        hint: Option<String>,
    },
}

impl Correction {
    fn ids(&mut self) -> &mut [String] {
        match self {
            Self::Retry { ids, .. } => ids,
            Self::Reject { id, .. } | Self::Settle { id } | Self::Rebase { id, .. } | Self::Fork { id, .. } => {
                std::slice::from_mut(id)
            }
        }
    }

    async fn start(self, orchestrator: &Orchestrator) -> Result<Id> {
        match self {
            Self::Retry { ids, hint, fresh } => orchestrator.retry(&ids, Retry { hint, fresh }).await,
            Self::Reject { id, reason } => orchestrator.reject(&id, reason.as_deref()).await,
            Self::Settle { id } => orchestrator.settle(&id).await,
            Self::Rebase { id, onto } => Box::pin(orchestrator.rebase(&id, onto.as_deref())).await,
            Self::Fork { id, turn, hint } => Box::pin(orchestrator.fork(&id, turn, hint.as_deref())).await,
        }
    }
}

impl Submission {
    /// The work that it goes on with, if it starts none.
    pub fn earlier_work(&self) -> Option<String> {
        self.resume.clone().or_else(|| self.correction.clone()?.ids().first().cloned())
    }

    /// Puts ids in place of names, which the daemon would look for in another repository than its caller's.
    pub async fn resolve_names(&mut self, orchestrator: &Orchestrator) -> Result<()> {
        for id in self.resume.iter_mut().chain(self.correction.iter_mut().flat_map(Correction::ids)) {
            *id = orchestrator.resolve(id).await?.to_string();
        }
        Ok(())
    }

    /// The folder whose settings hold. Resumed work has its own, wherever the caller is.
    pub async fn dir(&self, orchestrator: &Orchestrator) -> Result<PathBuf> {
        match (&self.earlier_work(), &self.cwd) {
            (Some(id), _) => Ok(orchestrator.origin(id).await?.repository),
            (None, Some(dir)) => Ok(dir.clone()),
            (None, None) => {
                Err(Failure::new(Code::InvalidInput, "`cwd` is missing").hint("Give the repository's absolute path."))
            }
        }
    }

    /// The plan, parsed.
    pub fn plan(&self) -> Result<Option<Plan>> {
        let name = self.plan_name.as_deref().unwrap_or("the plan");
        match (&self.plan, &self.fix) {
            (Some(_), Some(_)) => Err(Failure::new(Code::InvalidInput, "give `plan` or `fix`, and not both")),
            (Some(text), None) => Plan::from_toml(name, text.as_bytes()).map(Some),
            (None, fix) => Ok(fix.clone().map(Plan::from)),
        }
    }

    /// Where the work is done, and what becomes of it.
    pub fn options(&self) -> Options {
        let (base, traceparent) = (self.base.clone(), self.traceparent.clone());
        Options { instructions: None, dir: self.cwd.clone().unwrap_or_default(), base, apply: self.apply, traceparent }
    }

    /// Starts the work in an orchestrator that has the caller's settings.
    pub async fn start(self, orchestrator: &Orchestrator) -> Result<Id> {
        let options = self.options();
        let plan = self.plan()?;
        let has_more = plan.is_some() || self.task.is_some() || self.evolve.is_some() || self.resume.is_some();
        match self.correction {
            Some(_) if has_more || options.apply || options.base.is_some() => {
                return Err(Failure::new(Code::InvalidInput, "a `correction` takes no other work, `apply` or `base`"));
            }
            Some(correction) => return Box::pin(correction.start(orchestrator)).await,
            None => {}
        }
        match (plan, self.task, self.evolve, self.resume) {
            (None, Some(task), None, None) => Box::pin(orchestrator.dispatch(task, options)).await,
            (Some(plan), None, None, None) => Box::pin(orchestrator.dispatch_plan(plan, options)).await,
            (None, None, Some(evolve), None) => Box::pin(orchestrator.evolve(evolve, options)).await,
            (.., Some(_)) if options.apply || options.base.is_some() => {
                Err(Failure::new(Code::InvalidInput, "resumed work keeps the `apply` and `base` that it had")
                    .hint("Leave them out, and land the work afterwards."))
            }
            (edited, None, None, Some(id)) => orchestrator.resume(&id, edited).await,
            _ => Err(Failure::new(
                Code::InvalidInput,
                "give exactly one of `task`, `plan`, `fix`, `evolve`, `resume` and `correction`",
            )),
        }
    }
}
