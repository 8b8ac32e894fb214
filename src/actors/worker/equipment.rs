//! The tools that a task asks for beyond the usual ones.

use std::sync::Arc;

use futures_util::future::join_all;

use super::Worker;
use crate::actors::tools::{CustomTool, Toolbox};
use crate::bridge::DeclaredTools;
use crate::model::Result;

impl Worker {
    /// An extension that fails is a warning, since the task may well succeed without it.
    pub async fn equip(&mut self) -> Result<Arc<Toolbox>> {
        let (job, task) = (self.job().clone(), &self.record.task);
        if task.extensions.is_empty() && task.tools.is_empty() {
            return Ok(job.services.tools.clone());
        }
        let declared = DeclaredTools::new(job.config().clone(), job.store().clone(), job.git.repo.root.clone())
            .for_worker(&task.tools)?;
        let starting = join_all(task.extensions.iter().map(|asked| job.extensions.connect(asked, job.config())));
        let mut more = Vec::new();
        for server in self.queue_for(async { Ok(starting.await) }).await? {
            let server = match server {
                Ok(server) => server,
                Err(failure) => {
                    self.runner.note(failure.message.clone()).await?;
                    self.record.outcome.warn(failure.message);
                    continue;
                }
            };
            more.extend(server.tools.iter().map(|tool| {
                let (server, own_name) = (server.clone(), tool.own_name.clone());
                CustomTool::fallible(&tool.name, &tool.description, tool.schema.clone(), move |arguments| {
                    server.clone().call(own_name.clone(), arguments)
                })
            }));
        }
        // Whatever order a task or a server names them in, prompts should start alike.
        more.sort_by(|a, b| a.name.cmp(&b.name));
        more.dedup_by(|a, b| a.name == b.name);
        job.services.tools.with(&declared, more).map(Arc::new)
    }
}
