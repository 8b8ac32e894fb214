//! Waits for work and reads its events, whichever process runs it.

use std::collections::VecDeque;
use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::Duration;

use futures_util::Stream;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::watch;
use tokio::time::Instant;

use super::handle::{Orchestrator, POLL};
use crate::job::Services;
use crate::model::{Code, Event, Id, Live, OrFail, Result, Work};
use crate::protocols::text::printable;

/// How long a daemon's work is waited for while no daemon has it.
const RESTART_GRACE: Duration = Duration::from_secs(10);
/// Quick steps are read together, so that a reader doesn't compete with each write for the journal.
const GATHER: Duration = Duration::from_millis(25);

impl Orchestrator {
    /// Waits until the work has ended, whichever process runs it. Dropping the future cancels nothing.
    pub async fn wait(&self, id: &str) -> Result<Work> {
        let mut watcher = self.watcher(id, self.store().endings()).await?;
        while !watcher.is_over().await? {
            watcher.next_change().await;
        }
        self.work(&watcher.id).await
    }

    /// The events so far of a task, or of a plan and its tasks.
    pub async fn history(&self, id: &str) -> Result<impl Stream<Item = Result<Event>> + Send + Unpin + use<>> {
        self.events_after(id, 0, false).await
    }

    /// Like [`Orchestrator::history`], and then each new event until the work has ended.
    pub async fn events(&self, id: &str) -> Result<impl Stream<Item = Result<Event>> + Send + Unpin + use<>> {
        self.events_after(id, 0, true).await
    }

    /// Like [`Orchestrator::events`], from after the event whose `seq` is `cursor`. A reader that keeps the last
    /// number that it saw can go on from there, in any process.
    pub async fn events_since(
        &self,
        id: &str,
        cursor: u64,
    ) -> Result<impl Stream<Item = Result<Event>> + Send + Unpin + use<>> {
        self.events_after(id, cursor, true).await
    }

    /// What happens from now on to all work that this orchestrator runs, with the model's words as it writes them.
    /// A reader that falls a thousand items behind misses some; [`Orchestrator::events`] never does.
    pub fn live(&self) -> impl Stream<Item = Live> + Send + Unpin + use<> {
        let is_tenant = self.services.account.is_some();
        let start = (self.store().listen(), self.store().clone());
        Box::pin(futures_util::stream::unfold(start, move |(mut listener, store)| async move {
            loop {
                match listener.recv().await {
                    Ok(live) if is_tenant && !matches!(store.find_id(&live.id).await, Ok(Some(_))) => {}
                    Ok(live) => return Some((Arc::unwrap_or_clone(live), (listener, store))),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return None,
                }
            }
        }))
    }

    /// The end of the output of the work's latest check, which may be running.
    pub(crate) async fn check_log(&self, id: &str, most_bytes: u64) -> Result<String> {
        let work = self.work(id).await?;
        let own = std::fs::read_dir(self.store().logs(work.id())).into_iter().flatten().flatten();
        let own = own.filter(|log| log.file_name().as_encoded_bytes().starts_with(b"check-")).map(|log| log.path());
        let logs = own.chain(work.check().map(|check| check.log.clone()));
        let Some(latest) = logs.max_by_key(|log| log.metadata().and_then(|about| about.modified()).ok()) else {
            return Ok(String::new());
        };
        let (mut bytes, Ok(mut file)) = (Vec::new(), std::fs::File::open(&latest)) else { return Ok(String::new()) };
        let _ = file.seek(SeekFrom::End(-(most_bytes as i64)));
        file.take(most_bytes).read_to_end(&mut bytes).or_fail(Code::Io, latest.display())?;
        Ok(printable(&String::from_utf8_lossy(&bytes)))
    }

    /// Reads by cursor, so a slow reader loses nothing and holds up nobody.
    pub(crate) async fn events_after(
        &self,
        id: &str,
        cursor: u64,
        follow: bool,
    ) -> Result<impl Stream<Item = Result<Event>> + Send + Unpin + use<>> {
        let start = (self.watcher(id, self.store().subscribe()).await?, cursor, VecDeque::<Event>::new());
        Ok(Box::pin(futures_util::stream::try_unfold(start, move |(mut watcher, cursor, mut batch)| async move {
            loop {
                if let Some(event) = batch.pop_front() {
                    let cursor = event.seq;
                    return Ok(Some((event, (watcher, cursor, batch))));
                }
                // Asked before the read, so that the last events are never missed.
                let is_last = !follow || watcher.is_over().await?;
                batch = watcher.services.store.events(&watcher.id, cursor).await?.into();
                match (batch.is_empty(), is_last) {
                    (true, true) => return Ok(None),
                    (true, false) => {
                        let mut endings = watcher.services.store.endings();
                        watcher.next_change().await;
                        let _ = tokio::time::timeout(GATHER, endings.changed()).await;
                    }
                    (false, _) => {}
                }
            }
        })))
    }

    /// Whether the work is running, or will when a daemon next starts.
    pub(crate) async fn is_pending(&self, id: &str) -> Result<bool> {
        Ok(!self.watcher(id, self.store().endings()).await?.is_over().await?)
    }

    async fn watcher(&self, id: &str, changes: watch::Receiver<()>) -> Result<Watcher> {
        let id = self.resolve(id).await?;
        let job = self.store().job(&id).await?.id;
        Ok(Watcher { services: self.services.clone(), id, job, changes, orphaned_at: None })
    }
}

struct Watcher {
    services: Arc<Services>,
    id: Id,
    job: Id,
    changes: watch::Receiver<()>,
    orphaned_at: Option<Instant>,
}

impl Watcher {
    async fn is_over(&mut self) -> Result<bool> {
        let store = &self.services.store;
        // The correction comes first, since it is carried out in the write that opens its tasks.
        let is_corrected = self.id != self.job && store.has_intents(&self.job).await?;
        if !is_corrected && !store.is_open(&self.id).await? {
            return Ok(true);
        }
        if store.is_alive(&self.job) {
            self.orphaned_at = None;
            return Ok(false);
        }
        Ok(store.caller(&self.job).await?.is_none()
            || self.orphaned_at.get_or_insert_with(Instant::now).elapsed() > RESTART_GRACE)
    }

    async fn next_change(&mut self) {
        // This process says when its own work changes. Another's is found by looking again.
        let is_own = self.services.running.contains(&self.job);
        tokio::select! {
            _ = self.changes.changed() => {}
            () = tokio::time::sleep(POLL), if !is_own => {}
        }
    }
}
