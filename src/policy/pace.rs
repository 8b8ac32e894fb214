//! Rate limits that delay and never drop, and the wait between retries.

use std::time::Duration;

/// Spreads units evenly over each minute. Times are measured from any fixed start.
#[derive(Clone, Debug)]
pub struct Pace {
    per_minute: Option<u64>,
    /// When all that has been spent is paid off.
    clear_at: Duration,
}

impl Pace {
    pub fn new(per_minute: Option<u64>) -> Self {
        Self { per_minute, clear_at: Duration::ZERO }
    }

    /// Spending is allowed from this time on, however much: a large request is paid off afterwards.
    pub fn ready_at(&self) -> Duration {
        self.clear_at
    }

    pub fn spend(&mut self, units: u64, now: Duration) {
        if self.per_minute.is_some() {
            self.clear_at = self.clear_at.max(now).saturating_add(self.cost(units));
        }
    }

    /// Corrects an estimate that was spent earlier.
    pub fn settle(&mut self, estimated: u64, actual: u64) {
        self.clear_at = self.clear_at.saturating_add(self.cost(actual)).saturating_sub(self.cost(estimated));
    }

    fn cost(&self, units: u64) -> Duration {
        self.per_minute.map_or(Duration::ZERO, |limit| Duration::from_secs_f64(60.0 * units as f64 / limit as f64))
    }
}

/// The wait before retry number `attempt`, from 0. `jitter`, from 0 to 1, keeps workers from retrying in step.
pub fn backoff(attempt: u32, retry_after: Option<Duration>, jitter: f64) -> Duration {
    const LONGEST_ASKED: Duration = Duration::from_secs(600);
    let own = Duration::from_millis(250 << attempt.min(7)).mul_f64(0.75 + jitter / 2.0);
    retry_after.map_or(own, |asked| asked.min(LONGEST_ASKED).max(own))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn spending_is_paid_off_at_the_rate_and_idle_time_is_not_saved_up() {
        let mut pace = Pace::new(Some(600));
        pace.spend(100, 100 * SECOND);
        assert_eq!(pace.ready_at(), 110 * SECOND);
        pace.settle(100, 1200);
        assert_eq!(pace.ready_at(), 220 * SECOND);
    }

    #[test]
    fn backoff_doubles_and_honours_the_server() {
        assert_eq!([0, 2, 40].map(|attempt| backoff(attempt, None, 0.5)), [SECOND / 4, SECOND, 32 * SECOND]);
        assert_eq!(backoff(0, Some(7 * SECOND), 0.5), 7 * SECOND);
    }
}
