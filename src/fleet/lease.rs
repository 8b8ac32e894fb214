//! A runner's hold on an attempt. Only the coordinator's clock decides that it has lapsed.

use std::time::Duration;

use async_nats::jetstream::kv::{Operation, UpdateErrorKind};
use tokio::sync::watch;
use tokio::time::Instant;

use super::bus::{Bus, OrRetry};
use super::offer::Offer;
use crate::model::{Id, Result};

/// So many renewals fit in a lease.
pub const RENEWALS: u32 = 4;

pub struct Lease {
    ticket: Id,
    revision: u64,
    length: Duration,
}

impl Lease {
    /// Nothing if another runner was quicker, or the offer has been revoked.
    pub async fn claim(bus: &Bus, offer: &Offer) -> Result<Option<Self>> {
        let (ticket, length) = (offer.ticket.clone(), Duration::from_secs(offer.lease_secs.max(1).into()));
        // Unlike `create`, this also fails on a key that has been deleted.
        match bus.leases.update(ticket.as_str(), "held".into(), 0).await {
            Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => Ok(None),
            revision => Ok(Some(Self { ticket, revision: revision.or_retry()?, length })),
        }
    }

    /// Returns once the lease has been revoked. While the server is away, the work goes on.
    pub async fn keep(mut self, bus: &Bus) {
        loop {
            tokio::time::sleep(self.length / RENEWALS).await;
            match bus.leases.update(self.ticket.as_str(), "held".into(), self.revision).await {
                Ok(revision) => self.revision = revision,
                Err(error) if error.kind() != UpdateErrorKind::WrongLastRevision => {}
                Err(_) => match bus.leases.entry(self.ticket.as_str()).await {
                    // The answer to an earlier renewal was lost.
                    Ok(Some(entry)) if entry.operation == Operation::Put => self.revision = entry.revision,
                    Ok(_) => return,
                    Err(_) => {}
                },
            }
        }
    }
}

/// The coordinator's view of a lease.
pub struct Watch {
    revision: Option<u64>,
    renewed_at: Instant,
    reconnections: watch::Receiver<()>,
    pub length: Duration,
}

impl Watch {
    pub fn new(bus: &Bus, length: Duration) -> Self {
        Self { revision: None, renewed_at: Instant::now(), reconnections: bus.reconnections.clone(), length }
    }

    /// Time in which the server was away is not held against the runner.
    pub fn forgive(&mut self) {
        self.renewed_at = Instant::now();
    }

    pub async fn has_lapsed(&mut self, bus: &Bus, ticket: &Id, is_claimed: bool) -> Result<bool> {
        let entry = Box::pin(bus.leases.entry(ticket.as_str())).await.or_retry()?;
        let Some(entry) = entry else { return Ok(is_claimed) };
        if self.revision.replace(entry.revision) != Some(entry.revision)
            || self.reconnections.borrow_and_update().has_changed()
        {
            self.forgive();
        }
        Ok(entry.operation != Operation::Put || self.renewed_at.elapsed() > self.length)
    }
}
