//! Brings an engine back after a hang or a crash.

use std::time::Duration;

use crate::actors::address::RestartBudget;
use crate::engine::Client;
use crate::store::Store;

const PAUSE: Duration = Duration::from_secs(1);
const QUICK_LOOK: Duration = Duration::from_secs(10);

/// Returns when the engine generates tokens again. Without a restart command, or past the budget of
/// restarts, it only waits: failing the queue task by task would help nobody.
pub async fn recover(client: &Client, store: &Store, restarts: &mut RestartBudget) {
    let name = format!("engine\0{}", client.address());
    loop {
        // One process at a time restarts an engine. Whoever had to wait first looks whether that worked.
        let turn = match store.try_lock(&name) {
            Ok(None) => {
                let turn = store.lock(&name).await.ok();
                if client.warm_up(QUICK_LOOK).await.is_ok() {
                    return;
                }
                turn
            }
            turn => turn.ok().flatten(),
        };
        let is_back = if client.can_restart() && restarts.take() {
            client.restart().await.is_ok()
        } else {
            drop(turn);
            client.warm_up(client.startup_time()).await.is_ok()
        };
        if is_back {
            return;
        }
        tokio::time::sleep(PAUSE).await;
    }
}
