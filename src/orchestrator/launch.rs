//! Sets a recorded job going, and passes on to it what anyone sends.

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::handle::{Orchestrator, POLL};
use crate::actors::root::Root;
use crate::actors::{Order, plan};
use crate::agent::Assignment;
use crate::evolve;
use crate::job::Job;
use crate::model::Result;
use crate::store::Lock;
use crate::telemetry::spans;

impl Orchestrator {
    pub(super) async fn launch(&self, job: Job, lock: Lock, span: Span) -> Result<()> {
        let (job, root) = (Arc::new(job), self.shared.root.clone());
        let (to_plan, mail) = mpsc::unbounded_channel();
        let run = match (&job.request.evolve, job.id.is_plan()) {
            (Some(request), _) => evolve::run(root.clone(), job.clone(), request.clone()).boxed(),
            (None, true) => plan::run(root.clone(), job.clone(), mail).boxed(),
            (None, false) => {
                let task = job.store().task(&job.id).await?;
                let start = watch::channel(job.request.base.clone()).1;
                let worked = root.assign(Assignment::new(&job, &job.id, task.session(), start, span.clone()));
                finish_task(job.clone(), worked).boxed()
            }
        };
        #[cfg(test)]
        self.shared.plans.insert(job.id.clone(), to_plan.clone());
        job.services.running.insert(job.id.clone());
        let cancel_all = self.reach.cancel.clone();
        let finish = async move {
            let ended = tokio::select! {
                biased;
                () = job.services.dropped.cancelled() => Ok(()),
                result = run => result,
                never = relay(&job, &root, to_plan) => match never {},
                never = stop_on(cancel_all, &job) => match never {},
            };
            job.store().keep_unrecorded(&job.id, ended.err());
            job.services.running.remove(&job.id);
            drop(lock);
            job.store().wake_watchers();
        };
        let finish = finish.instrument(span);
        match self.services.account {
            Some(_) => self.shared.all.jobs.spawn(self.reach.jobs.track_future(finish)),
            None => self.shared.all.jobs.spawn(finish),
        };
        Ok(())
    }
}

async fn finish_task(job: Arc<Job>, worked: impl Future<Output = Result<()>>) -> Result<()> {
    worked.await?;
    job.store().task(&job.id).await?.error().inspect(|failure| spans::record_failure(&Span::current(), failure));
    Ok(())
}

async fn stop_on(shutdown: CancellationToken, job: &Job) -> Infallible {
    shutdown.cancelled().await;
    let _ = job.store().cancel(&job.id).await;
    job.stop.cancel();
    std::future::pending().await
}

/// This process says when it has sent a command. Other processes' are found by looking again.
async fn relay(job: &Job, root: &Root, to_plan: mpsc::UnboundedSender<plan::Message>) -> Infallible {
    let (mut sendings, mut last) = (job.store().sendings(), 0);
    loop {
        for sent in job.store().sent_after(&job.id, last).await.unwrap_or_default() {
            last = sent.number;
            root.order(&sent.to, if sent.is_cancel { Order::Stop } else { Order::Listen });
            if sent.is_cancel {
                if sent.to == job.id {
                    job.stop.cancel();
                }
                let _ = to_plan.send(plan::Message::Cancelled(sent.to));
                job.store().wake_watchers();
            }
        }
        let _ = tokio::time::timeout(POLL, sendings.changed()).await;
    }
}
