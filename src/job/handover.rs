//! Puts checked work to the embedding program's hooks.

use super::context::unless_cancelled;
use super::executor::Executor;
use crate::embedding::{Handover, Hook};
use crate::model::{Code, Failure, Id, Oid, Result};
use crate::policy::lifecycle::Progress;
use crate::protocols::text::clip;

const REASON_BYTES: usize = 4000;

impl Executor {
    /// The hook's reason for returning the work, if it has one. `change` is what the hook is shown.
    pub async fn objection_of(
        &self,
        hook: &Hook<Handover>,
        (task, progress): (&Id, &Progress),
        (base, commit): (Oid, Oid),
    ) -> Result<Option<String>> {
        let handover = Handover {
            task: task.clone(),
            tenant: self.job.request.tenant.clone(),
            repository: self.job.git.repo.common_dir.clone(),
            base,
            commit,
            files_changed: progress.files_changed.clone(),
            summary: progress.summary.clone(),
            output: progress.output.clone(),
        };
        let reason = unless_cancelled(&self.cancel, async { Ok(hook.judge(handover).await.err()) }).await?;
        Ok(reason.map(|reason| clip(&reason, REASON_BYTES).into_owned()))
    }
}

pub fn hook_failure(reason: &str) -> Failure {
    Failure::new(Code::HookRefused, format!("a hook returned the work: {reason}"))
}
