//! Saves a worker's files while its model thinks, and knows whether the last save is still true.
//!
//! A checkpoint guards against the loss of the worktree itself, and lets a fork start from its turn. Both can do without
//! it, so it may fail, or come too late.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::model::{Oid, Result};

/// Quick turns share one checkpoint. No real model replies sooner.
const DELAY: Duration = Duration::from_millis(200);

pub struct Checkpoints {
    knowledge: watch::Sender<Knowledge>,
    saving: Option<AbortOnDropHandle<()>>,
    /// The last change may not come out the same if it is made again.
    is_urgent: bool,
    /// Until when a reply waits for an urgent save.
    deadline: Option<Instant>,
}

struct Knowledge {
    changes: u64,
    /// The commit that has the files as they are now.
    files: Option<Oid>,
}

impl Checkpoints {
    pub fn new(files: Oid) -> Self {
        let knowledge = watch::Sender::new(Knowledge { changes: 0, files: Some(files) });
        Self { knowledge, saving: None, is_urgent: false, deadline: None }
    }

    pub fn note_change(&mut self, is_urgent: bool) {
        self.is_urgent |= is_urgent;
        self.knowledge.send_modify(|known| *known = Knowledge { changes: known.changes + 1, files: None });
    }

    pub fn note_save(&mut self, files: Oid) {
        self.knowledge.send_modify(|known| known.files = Some(files));
    }

    pub fn call_off(&mut self) {
        self.saving = None;
    }

    /// Calls `save` in the background, until its result holds the latest change.
    pub fn catch_up<F: Future<Output = Result<Oid>> + Send>(&mut self, save: impl Fn() -> F + Send + 'static) {
        let is_urgent = std::mem::take(&mut self.is_urgent);
        self.deadline = is_urgent.then(|| Instant::now() + DELAY);
        let is_under_way = self.saving.as_ref().is_some_and(|saving| !saving.is_finished());
        if self.knowledge.borrow().files.is_some() || (is_under_way && !is_urgent) {
            return;
        }
        let knowledge = self.knowledge.clone();
        let keep_saving = async move {
            let mut may_wait = !is_urgent;
            while knowledge.borrow().files.is_none() {
                if std::mem::replace(&mut may_wait, true) {
                    tokio::time::sleep(DELAY).await;
                }
                let changes = knowledge.borrow().changes;
                let Ok(files) = save().await else { return };
                knowledge.send_modify(|known| known.files = (known.changes == changes).then_some(files));
            }
        };
        self.saving = Some(AbortOnDropHandle::new(tokio::spawn(keep_saving.in_current_span())));
    }

    /// The commit that has the files as they are now, if there is one yet.
    pub async fn current(&mut self) -> Option<Oid> {
        // Even a deadline that has passed would cost a tick of the timer.
        if let Some(deadline) = self.deadline.take().filter(|deadline| *deadline > Instant::now()) {
            let mut knowledge = self.knowledge.subscribe();
            let _ = tokio::time::timeout_at(deadline, knowledge.wait_for(|known| known.files.is_some())).await;
        }
        self.knowledge.borrow().files.clone()
    }
}
