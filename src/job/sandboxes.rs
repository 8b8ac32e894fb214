//! Readies worktrees and sandboxes, so that the project's toolchain works in them as in the user's checkout.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::executor::{Executor, ended};
use crate::actors::git::Checkout;
use crate::model::{Code, Oid, OrFail, Result};
use crate::sandbox::{Command, Output, Sandbox, Spec};
use crate::toolchain::python::SITE_CUSTOMIZE;
use crate::worktree::{Layer, Sharing, View, Worktree};

impl Executor {
    pub fn sharing(&self, layer: Option<Arc<Layer>>, view: View) -> Option<Sharing> {
        layer.map(|layer| Sharing { layer, view, avoids_links: self.job.config().project.copy_shared })
    }

    pub(super) async fn check_out(&self, commit: &Oid, layer: Option<Arc<Layer>>, view: View) -> Result<Worktree> {
        let sharing = self.sharing(layer, view);
        let checkout = Checkout { files: commit.clone(), head: commit.clone(), sharing, host: self.job.host.clone() };
        self.job.git.check_out(self.job.git.lease().await?, checkout).await
    }

    /// The sandbox for a worker or a check in this worktree.
    pub fn spec(&self, worktree: &Worktree) -> Result<Spec> {
        let (host, pythons) = (&self.job.host, self.job.pythons());
        let mut spec =
            self.with_interpreters(Spec { network: self.job.config().sandbox.network, ..worktree.spec(host) });
        let root = host.visible_root(&spec.tree, &spec.checkout).to_owned();
        let has = |name: &str| worktree.shared_paths().any(|path| path == name);
        match ([".venv", "venv"].into_iter().find(|name| has(name)), &pythons.managed) {
            _ if pythons.has_active => {}
            (Some(own), _) => spec.programs.push(root.join(own).join("bin")),
            (None, Some(managed)) => {
                // Poetry would look for it by the project's path, in the private home.
                spec.variables.push(("VIRTUAL_ENV", managed.display().to_string()));
                spec.programs.push(managed.join("bin"));
                spec.readable.push(managed.clone());
            }
            (None, None) => {}
        }
        spec.programs.extend(has("node_modules").then(|| root.join("node_modules/.bin")));
        if has(".venv") && !host.has_overlays() {
            // uv would install the moved project again, from a cache that it doesn't have here.
            spec.variables.push(("UV_NO_SYNC", "1".into()));
        }
        if !pythons.redirect.is_empty() {
            let folder = spec.scratch.join("python");
            let write = || {
                std::fs::create_dir_all(&folder)?;
                std::fs::write(folder.join("sitecustomize.py"), SITE_CUSTOMIZE)?;
                std::fs::write(
                    folder.join("redirect.json"),
                    serde_json::to_vec(&(&root, &spec.checkout, &pythons.redirect))?,
                )
            };
            write().or_fail(Code::Io, folder.display())?;
            spec.variables.push(("PYTHONPATH", folder.display().to_string()));
            spec.readable.push(folder);
        }
        Ok(spec)
    }

    pub(super) fn with_interpreters(&self, mut spec: Spec) -> Spec {
        spec.readable.extend(self.job.pythons().interpreters.iter().cloned());
        spec
    }

    /// With a check's time limit.
    pub(super) fn command(&self, text: &str, log: PathBuf) -> Command {
        Command::new(text, Duration::from_secs(self.job.config().project.check_timeout_secs), log)
    }

    /// Runs one command in a sandbox of its own.
    pub(super) async fn run_once(&self, command: Command, spec: Spec) -> Result<Output> {
        let (output, sandbox) = Sandbox::start(&self.job.host, &spec).await?.run(&command, &self.cancel).await?;
        if let Some(sandbox) = sandbox {
            sandbox.stop().await;
        }
        let output = ended(output)?;
        // A full disk is no verdict on the work.
        if !output.end.is_success() {
            self.job.host.require_free_disk()?;
        }
        Ok(output)
    }
}
