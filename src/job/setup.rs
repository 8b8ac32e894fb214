//! The folders that a job's worktrees share, and the setup command that fills them.

use std::sync::Arc;

use super::context::unless_cancelled;
use super::executor::Executor;
use crate::config::Config;
use crate::model::{Code, Failure, Notice, NoticeCode, Oid, Result};
use crate::sandbox::Spec;
use crate::telemetry::spans;
use crate::worktree::{Layer, Layers, View, Worktree};

impl Executor {
    /// The dependency and build folders for `commit`, after the setup command if there is one.
    pub async fn layer_for(&self, commit: &Oid) -> Result<Option<Arc<Layer>>> {
        let (layers, project) = (Layers(self.job.git.repo.clone()), &self.job.config().project);
        let seed = self.seed().await?;
        let Some(command) = &project.setup else { return Ok(seed) };
        let name = layers.setup_name(command, &project.shared, commit, &self.job.host).await?;
        if let Some(layer) = layers.find(&name) {
            return Ok(Some(layer));
        }
        let _only_one = unless_cancelled(&self.cancel, async { Ok(self.job.setup_turn.lock().await) }).await?;
        if let Some(layer) = layers.find(&name) {
            return Ok(Some(layer));
        }
        let setup = async {
            let _turn = self.job.command_turn(&self.cancel).await?;
            self.note(format!("setup: {command}")).await?;
            let worktree = self.check_out(commit, seed, View::Setup).await?;
            self.run_setup(command, &worktree).await?;
            layers.keep_setup(&name, &project.shared, (&worktree, commit), &self.job.host).await.map(Some)
        };
        spans::within(spans::setup(), Box::pin(setup)).await
    }

    /// The snapshot of the user's own folders.
    async fn seed(&self) -> Result<Option<Arc<Layer>>> {
        let make = async || {
            let (layers, project) = (Layers(self.job.git.repo.clone()), &self.job.config().project);
            let (layer, mut unmatched) =
                spans::within(spans::git("seed"), layers.seed(&project.shared, project.setup.is_some())).await?;
            // Few projects have all of the defaults, and an entry may name what setup makes.
            let defaults = Config::defaults("").project.shared;
            unmatched.retain(|name| !defaults.contains(name) && project.setup.is_none() && !self.job.is_on_runner());
            let nothing = |name| {
                let message = format!("project.shared names `{name}`, and git ignores no such file or folder here");
                Notice::new(NoticeCode::NothingShared, message)
            };
            let unreadable = layer.as_ref().and_then(|layer| Notice::unreadable(layer.unreadable()));
            for notice in unmatched.iter().map(nothing).chain(unreadable).collect::<Vec<_>>() {
                self.job.warn(notice).await?;
            }
            Ok(layer)
        };
        unless_cancelled(&self.cancel, self.job.seed.get_or_try_init(make)).await.cloned()
    }

    pub(super) async fn run_setup(&self, command: &str, worktree: &Worktree) -> Result<()> {
        // On a runner the command comes in a message, and no message may open the sandbox.
        let config = self.job.config();
        let is_allowed = !self.job.is_on_runner() || config.nats.setup_network || config.sandbox.network;
        let network = is_allowed && !config.is_offline;
        let spec = Spec { network, is_setup: true, ..worktree.spec(&self.job.host) };
        let output = self.run_once(self.command(command, self.new_log("setup")?), self.with_interpreters(spec)).await?;
        if output.end.is_success() {
            return Ok(());
        }
        let message = format!("the setup command `{command}` failed:\n{}", self.digest(&output, &worktree.tree()));
        let fix = match network {
            true => {
                "Correct the manifest or project.setup. It has credentials only by sandbox.setup_read and sandbox.setup_env."
            }
            false => "It had no network, which nats.setup_network = true on the runner would give it.",
        };
        let log = output.log.unwrap_or_default();
        Err(Failure::new(Code::SetupFailed, message).hint(format!("{fix} The log is {}.", log.display())))
    }
}
