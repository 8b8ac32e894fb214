//! Orders what threads and processes do, without any timing.

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A counter that threads can wait on, which orders events without any timing.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<usize>, Condvar)>);

impl Gate {
    pub fn arrive(&self) {
        *self.0.0.lock().unwrap() += 1;
        self.0.1.notify_all();
    }

    pub fn arrivals(&self) -> usize {
        *self.0.0.lock().unwrap()
    }

    pub fn wait_for(&self, arrivals: usize) {
        let (count, changed) = &*self.0;
        let timed_out = changed
            .wait_timeout_while(count.lock().unwrap(), PATIENCE, |count| *count < arrivals)
            .unwrap()
            .1
            .timed_out();
        assert!(!timed_out, "fewer than {arrivals} arrived");
    }

    /// Arrives, and waits until `arrivals` have.
    pub fn meet(&self, arrivals: usize) {
        self.arrive();
        self.wait_for(arrivals);
    }
}
