//! How conversations go: how long each kind of command takes, how much a turn adds, and when they end.

use std::collections::VecDeque;
use std::time::Duration;

use super::costs::Average;
use super::request::Errand;

const PAUSES_KEPT: usize = 256;
const LENGTHS_KEPT: usize = 16;
/// How far ahead to look before the first turn, and at most.
const FIRST_HORIZON_TURNS: f64 = 4.0;
const LONGEST_HORIZON_TURNS: f64 = 16.0;

#[derive(Default)]
pub struct Habits {
    pauses: VecDeque<(Errand, Duration)>,
    pause: Average,
    growth: Average,
    /// How many turns the latest finished conversations had.
    lengths: VecDeque<u64>,
}

impl Habits {
    pub fn note_pause(&mut self, errand: Errand, pause: Duration) {
        self.pauses.push_front((errand, pause));
        self.pauses.truncate(PAUSES_KEPT);
        self.pause.add(pause.as_secs_f64());
    }

    pub fn note_growth(&mut self, tokens: u64) {
        self.growth.add(tokens as f64);
    }

    pub fn note_end(&mut self, turns: u64) {
        if turns > 0 {
            self.lengths.push_front(turns);
            self.lengths.truncate(LENGTHS_KEPT);
        }
    }

    /// By the errands that lasted as long as this one has so far, at best of the same command, or else its kind.
    /// One that has outlasted them all is taken to be half done.
    pub fn time_left(&self, errand: Errand, so_far: Duration) -> Duration {
        let mean_left = |is_alike: &dyn Fn(Errand) -> bool| {
            let alike = self.pauses.iter().filter(|(other, _)| is_alike(*other));
            let left = alike.filter_map(|(_, pause)| pause.checked_sub(so_far));
            left.clone().sum::<Duration>().checked_div(left.count() as u32)
        };
        mean_left(&|other| errand.command.is_some() && other.command == errand.command)
            .or_else(|| mean_left(&|other| other.kind == errand.kind))
            .or_else(|| mean_left(&|_| true))
            .unwrap_or(so_far)
    }

    /// The tokens that a turn adds.
    pub fn growth(&self) -> Option<f64> {
        self.growth.get()
    }

    /// How many turns a conversation takes in `time`, if each request takes `request_secs`.
    pub fn turns_in(&self, time: Duration, request_secs: f64) -> f64 {
        match self.pause.get() {
            Some(pause) => (time.as_secs_f64() / (request_secs + pause)).min(LONGEST_HORIZON_TURNS),
            None => FIRST_HORIZON_TURNS,
        }
    }

    /// By the middle one of the finished conversations that got further than `turns`.
    pub fn turns_left(&self, turns: u64) -> f64 {
        let mut longer: Vec<_> = self.lengths.iter().filter(|length| **length > turns).collect();
        longer.sort_unstable();
        longer.get(longer.len() / 2).map_or(f64::INFINITY, |length| (*length - turns) as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_command_has_its_own_time() {
        let command = |text: &str| Errand::of(&["bash"], &[text.to_owned()]);
        let mut habits = Habits::default();
        for (text, seconds) in [("cargo test a::b", 60), ("cd x && cargo test", 80), ("cargo fmt", 1), ("cat a.rs", 0)]
        {
            habits.note_pause(command(text), Duration::from_secs(seconds));
        }
        let left = |text: &str, so_far| habits.time_left(command(text), Duration::from_secs(so_far)).as_secs();
        assert_eq!([left("cargo test -q", 0), left("cargo test", 70), left("cat b/c.rs", 0)], [70, 10, 0]);
        assert_eq!(left("cargo test a::b | tail", 0), 60);
        assert_eq!([left("cargo fmt", 10), left("make", 0), left("make", 200)], [60, 35, 200]);
    }
}
