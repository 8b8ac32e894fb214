//! Tells a hung engine from a busy one.
//!
//! Only the whole engine's token progress counts. A request that waits in its queue proves nothing,
//! and neither do keep-alives or `/health`, which a hung engine still sends.

use std::time::Duration;

use crate::config::EngineConfig;

/// Slower than any GPU reads a prompt.
const PREFILL_PER_TOKEN: Duration = Duration::from_millis(2);

/// One of brant's requests that the engine has.
pub struct Flight {
    pub prompt_tokens: u64,
    pub has_begun_to_reply: bool,
}

/// How long the engine may make no progress at all with these requests before it counts as hung.
pub fn patience(flights: &[Flight], has_metrics: bool, config: &EngineConfig) -> Duration {
    let [first_token, stall] = [config.first_token_secs, config.stall_secs].map(Duration::from_secs);
    // Many servers send nothing while a long call is written, and then only their metrics show that they work.
    if !has_metrics || !flights.iter().any(|flight| flight.has_begun_to_reply) {
        return first_token;
    }
    // Reading one long prompt can hold up the replies of all the others.
    let unread = flights
        .iter()
        .filter(|flight| !flight.has_begun_to_reply)
        .map(|flight| flight.prompt_tokens)
        .max()
        .unwrap_or(0);
    stall
        .saturating_add(PREFILL_PER_TOKEN.saturating_mul(unread.try_into().unwrap_or(u32::MAX)))
        .min(first_token.max(stall))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn a_prefill_gets_more_time_than_a_reply() {
        let flight = |prompt_tokens, has_begun_to_reply| Flight { prompt_tokens, has_begun_to_reply };
        let seconds = |flights: &[Flight]| patience(flights, true, &Config::defaults("").engine).as_secs();
        assert_eq!(
            [
                seconds(&[flight(10, false)]),
                seconds(&[flight(200_000, true)]),
                seconds(&[flight(10, true), flight(200_000, false)])
            ],
            [900, 120, 520]
        );
        assert_eq!(patience(&[flight(10, true)], false, &Config::defaults("").engine).as_secs(), 900);
    }
}
