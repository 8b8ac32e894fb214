//! Takes a task back from the runners.

use super::mailbox::send;
use super::wire::Down;
use crate::job::Services;
use crate::policy::lifecycle::Ticket;

/// Stops an attempt that no worker attends. What its runner reports is left for a `resume` to read.
pub async fn call_off(services: &Services, attempt: &mut Option<Ticket>) {
    let Some(Ticket { id: ticket, cursor, .. }) = attempt.clone().filter(|_| services.config.nats.url.is_some()) else {
        return;
    };
    let Ok(bus) = services.bus().await else { return };
    if cursor > 0 {
        let _ = send(&bus, &ticket, "cancel", &Down::Cancel).await;
    } else {
        *attempt = None;
        bus.revoke(&ticket).await;
    }
}
