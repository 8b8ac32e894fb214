//! A runner's view of the offers.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use async_nats::jetstream::kv::Operation;
use futures_util::StreamExt;
use tokio::sync::watch;

use super::bus::{Bus, OFFER_LIFE};
use super::offer::Offer;
use super::wire::PROTOCOL;
use crate::model::Id;

#[derive(Default)]
pub struct Board(watch::Sender<HashMap<String, Offer>>);

impl Board {
    /// It starts afresh after each reconnection, and now and then, since an offer expires without a word.
    pub async fn follow(&self, bus: &Bus) -> Infallible {
        let mut reconnections = bus.reconnections.clone();
        loop {
            reconnections.mark_unchanged();
            let read = async {
                if let Ok(mut entries) = Box::pin(bus.offers.watch_with_history(">")).await {
                    self.0.send_modify(HashMap::clear);
                    while let Some(Ok(entry)) = entries.next().await {
                        let offer = serde_json::from_slice::<Offer>(&entry.value).ok();
                        let offer =
                            offer.filter(|offer| entry.operation == Operation::Put && offer.protocol == PROTOCOL);
                        self.0.send_modify(|offers| match offer {
                            Some(offer) => drop(offers.insert(entry.key, offer)),
                            None => drop(offers.remove(&entry.key)),
                        });
                    }
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            };
            tokio::select! {
                _ = tokio::time::timeout(OFFER_LIFE, read) => {}
                Ok(()) = reconnections.changed() => {}
            }
        }
    }

    pub async fn wait_for(&self, fits: impl Fn(&Offer) -> bool) {
        let _ = self.0.subscribe().wait_for(|offers| offers.values().any(&fits)).await;
    }

    /// A coordinator that lives will put its offers again.
    pub fn forget(&self, repository: &Id) {
        self.0.send_modify(|offers| offers.retain(|_, offer| offer.repository != *repository));
    }

    /// Takes the oldest that fits off this runner's board.
    pub fn take(&self, fits: impl Fn(&Offer) -> bool) -> Option<Offer> {
        let mut taken = None;
        self.0.send_if_modified(|offers| {
            let oldest = offers.iter().filter(|(_, offer)| fits(offer)).min_by_key(|(_, offer)| offer.since_ms);
            taken = oldest.map(|(key, _)| key.clone()).and_then(|key| offers.remove(&key));
            false
        });
        taken
    }
}
