//! One attempt's messages, in order and once each, whichever side or server restarts.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use async_nats::Subscriber;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::RawMessageErrorKind;
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bus::{Bus, OrRetry};
use super::wire::{Down, Up};
use crate::model::{Code, Id, OrFail, Result};

/// Well under the server's default limit of 1 MiB. Anything larger goes through the object store.
const LARGEST_MESSAGE: usize = 256 << 10;
const OBJECT: &[u8] = b"@";

pub trait Mail: Serialize + DeserializeOwned {
    const WAY: &str;
}

impl Mail for Up {
    const WAY: &str = "up";
}

impl Mail for Down {
    const WAY: &str = "down";
}

/// Sending under the same `name` again delivers nothing more.
pub async fn send<M: Mail>(bus: &Bus, ticket: &Id, name: &str, message: &M) -> Result<()> {
    let mut payload = serde_json::to_vec(message).or_fail(Code::InvalidInput, "a message for NATS")?;
    if payload.len() > LARGEST_MESSAGE {
        payload = [OBJECT, bus.upload(ticket, &payload[..]).await?.as_bytes()].concat();
    }
    let message = PublishMessage::build().message_id(format!("{ticket}.{}.{name}", M::WAY)).payload(payload.into());
    let sent = Box::pin(bus.jetstream.send_publish(subject::<M>(bus, "mail", ticket), message));
    sent.await.or_retry()?.await.or_retry()?;
    bus.client.publish(subject::<M>(bus, "nudge", ticket), "".into()).await.or_retry()
}

fn subject<M: Mail>(bus: &Bus, kind: &str, ticket: &Id) -> String {
    format!("{}.{kind}.{ticket}.{}", bus.prefix, M::WAY)
}

/// It has no consumer on the server: the reader's cursor is in its journal, with what the message changed.
pub struct Inbox<M> {
    bus: Arc<Bus>,
    subject: String,
    nudges: Subscriber,
    /// The object that held the last message.
    object: Option<String>,
    mail: PhantomData<fn() -> M>,
}

impl<M: Mail> Inbox<M> {
    pub async fn open(bus: Arc<Bus>, ticket: &Id) -> Result<Self> {
        let nudges = bus.client.subscribe(subject::<M>(&bus, "nudge", ticket)).await.or_retry()?;
        Ok(Self { subject: subject::<M>(&bus, "mail", ticket), bus, nudges, object: None, mail: PhantomData })
    }

    /// The first message after `cursor`, and the cursor for the next.
    pub async fn after(&mut self, cursor: u64) -> Result<Option<(u64, M)>> {
        while let Some(Some(_)) = self.nudges.next().now_or_never() {}
        let found = match Box::pin(self.bus.mail.get_first_raw_message_by_subject(&self.subject, cursor + 1)).await {
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => return Ok(None),
            found => found.or_retry()?,
        };
        let mut large = Vec::new();
        self.object = found.payload.strip_prefix(OBJECT).map(|name| String::from_utf8_lossy(name).into_owned());
        if let Some(object) = &self.object {
            self.bus.download(object, &mut large).await?;
        }
        let message = serde_json::from_slice(if large.is_empty() { &found.payload } else { &large });
        Ok(Some((found.sequence, message.or_fail(Code::RunnerFailed, "a message can't be read")?)))
    }

    /// For when the last message will never be read again.
    pub async fn discard_last(&mut self) {
        if let Some(object) = self.object.take() {
            self.bus.discard(&object).await;
        }
    }

    /// Returns whether there is news. A nudge can be lost, so the reader also looks now and then.
    pub async fn wait(&mut self, longest: Duration) -> bool {
        tokio::select! {
            Some(_) = self.nudges.next() => true,
            () = tokio::time::sleep(longest) => false,
        }
    }
}
