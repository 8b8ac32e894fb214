//! Runners on other machines.

use std::sync::Arc;

use super::handle::Orchestrator;
use crate::engine::RunnerStatus;
use crate::fleet;
use crate::job::Services;
use crate::model::{Code, Failure, Result};

impl Orchestrator {
    /// The runners that answer now, or nothing if `nats.url` is not set.
    pub async fn runners(&self) -> Result<Option<Vec<RunnerStatus>>> {
        if self.config().nats.url.is_none() {
            return Ok(None);
        }
        self.services.bus().await?.roster().await.map(Some)
    }

    /// Takes tasks from the coordinators at `nats.url`, until `stop`. Then it hands back those that it has.
    /// Its workers have this orchestrator's tools and settings. `tell` gets a line for each thing that happens.
    pub async fn serve_as_runner(
        &self,
        stop: impl Future<Output = ()>,
        tell: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<()> {
        self.require_host("serve as a runner")?;
        if self.config().nats.url.is_none() {
            return Err(Failure::new(Code::InvalidConfig, "nats.url is not set")
                .hint("Set it (BRANT_NATS__URL) to a NATS server with JetStream; docs/runners.md shows how."));
        }
        let (root, stopping) = (self.shared.root.clone(), self.reach.cancel.child_token());
        let _if_dropped = stopping.clone().drop_guard();
        let serving =
            Box::pin(fleet::serve(root, self.services.clone(), self.host().await?, stopping.clone(), Arc::new(tell)));
        let stopped = async {
            stop.await;
            stopping.cancel();
            std::future::pending().await
        };
        let tidied = async {
            loop {
                let _ = Box::pin(self.apply_retention()).await;
                tokio::time::sleep(std::time::Duration::from_secs(3600)).await;
            }
        };
        tokio::select! {
            ended = serving => ended,
            never = stopped => never,
            never = tidied => never,
        }
    }

    pub(super) async fn join_fleet(&self) -> Result<()> {
        let Services { tools, hooks, account, .. } = &*self.services;
        if self.shared.root.tools.is_customised() || !tools.is_empty() || !hooks.names().is_empty() || account.is_some()
        {
            return Err(Failure::new(
                Code::InvalidConfig,
                "this program's own tools, hooks and tenants can't reach workers on runners",
            )
            .hint("Unset nats.url, or add them to the orchestrators that serve as runners."));
        }
        self.services.bus().await.map(drop)
    }
}
