//! The tools that a task asks for beyond the usual ones.

use std::sync::Arc;

use futures_util::future::join_all;

use super::tools::Toolbox;
use super::worker::Worker;
use crate::bridge::DeclaredTools;
use crate::embedding::CustomTool;
use crate::job::unless_cancelled;
use crate::model::{NoticeCode, Result};

impl Worker {
    /// An extension that fails is a warning, since the task may well succeed without it.
    pub async fn equip(&self) -> Result<Arc<Toolbox>> {
        let (job, task) = (self.job(), self.task());
        if task.extensions.is_empty() && task.tools.is_empty() && job.services.tools.is_empty() {
            return Ok(self.tools.clone());
        }
        let declared = DeclaredTools::new(job.config().clone(), job.store().clone(), job.git.repo.root.clone())
            .for_worker(&task.tools)?;
        let starting = join_all(task.extensions.iter().map(|asked| job.extensions.connect(asked, job.config())));
        let mut more = job.services.tools.clone();
        for server in unless_cancelled(&self.signals.stop, async { Ok(starting.await) }).await? {
            let server = match server {
                Ok(server) => server,
                Err(failure) => {
                    self.executor.note(failure.message.clone()).await?;
                    self.executor.warn(NoticeCode::ExtensionFailed, failure.message).await?;
                    continue;
                }
            };
            more.extend(server.tools.iter().map(|tool| {
                let (server, own_name) = (server.clone(), tool.own_name.clone());
                CustomTool::fallible(&tool.name, &tool.description, tool.schema.clone(), move |arguments, _| {
                    server.clone().call(own_name.clone(), arguments)
                })
            }));
        }
        // Whatever order a task or a server names them in, prompts should start alike.
        more.sort_by(|a, b| a.name.cmp(&b.name));
        more.dedup_by(|a, b| a.name == b.name);
        self.tools.with(&declared, more).map(Arc::new)
    }
}
