//! Notices a model that repeats itself, in its calls or in its words.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::model::ToolCall;

const WARN_AT: usize = 5;
const STOP_AT: usize = 9;
const LONGEST_CYCLE: usize = 4;

#[derive(Debug, PartialEq)]
pub enum Repetition {
    None,
    Warn,
    Stop,
}

/// The latest calls. A step repeats only if its result does too, so tests after a new edit never do.
#[derive(Default)]
pub struct CallHistory(VecDeque<u64>);

impl CallHistory {
    pub fn record(&mut self, call: &ToolCall, result: &str) -> Repetition {
        let mut hasher = DefaultHasher::new();
        (&call.name, &call.arguments).hash(&mut hasher);
        // Timings and log names differ on every run.
        result.bytes().filter(|byte| !byte.is_ascii_digit()).for_each(|byte| hasher.write_u8(byte));
        self.0.push_front(hasher.finish());
        self.0.truncate(STOP_AT * LONGEST_CYCLE);

        let steps = &self.0;
        let repeating =
            |cycle: usize| cycle + (cycle..steps.len()).take_while(|&at| steps[at] == steps[at - cycle]).count();
        match (1..=LONGEST_CYCLE)
            .map(|cycle| (cycle, repeating(cycle)))
            .find(|(cycle, length)| *length >= WARN_AT * cycle)
        {
            Some((cycle, length)) if length >= STOP_AT * cycle => Repetition::Stop,
            Some((cycle, length)) if length == WARN_AT * cycle => Repetition::Warn,
            _ => Repetition::None,
        }
    }
}

/// How much of a text's end must be one phrase over and over, and at least how often.
const RAMBLE_BYTES: usize = 8192;
const RAMBLE_REPEATS: usize = 5;

/// Where the repeats begin, if `text` ends in them.
pub fn rambles_from(text: &str) -> Option<usize> {
    let tail = &text.as_bytes()[text.len().checked_sub(RAMBLE_BYTES)?..];
    let period = (1..=RAMBLE_BYTES / RAMBLE_REPEATS).find(|&period| tail[period..] == tail[..RAMBLE_BYTES - period])?;
    let bytes = text.as_bytes();
    let first = (period..bytes.len()).rfind(|&at| bytes[at] != bytes[at - period]).map_or(period, |at| at + 1);
    Some(text.floor_char_boundary(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(steps: impl Iterator<Item = (String, String)>) -> Vec<(usize, Repetition)> {
        let mut history = CallHistory::default();
        let verdicts =
            steps.map(|(arguments, result)| history.record(&ToolCall { arguments, ..ToolCall::default() }, &result));
        (1..).zip(verdicts).filter(|(_, verdict)| *verdict != Repetition::None).take(2).collect()
    }

    #[test]
    fn a_cycle_is_warned_of_once_and_then_stopped() {
        assert_eq!(
            verdicts((0..50).map(|n| ("test".into(), format!("failed in {n} ms")))),
            [(5, Repetition::Warn), (9, Repetition::Stop)]
        );
        assert_eq!(
            verdicts((0..50).map(|n| (format!("{}", n % 3), "same".into()))),
            [(15, Repetition::Warn), (27, Repetition::Stop)]
        );
    }

    #[test]
    fn tests_after_new_edits_are_no_loop() {
        assert_eq!(
            verdicts((0..200).map(|n| (if n % 2 == 0 { format!("edit {n}") } else { "test".into() }, "failed".into()))),
            []
        );
    }

    #[test]
    fn a_repeated_phrase_is_cut_after_its_first_time() {
        let text = format!("Let me think:{}", " Wait, é again.".repeat(800));
        assert_eq!(&text[..rambles_from(&text).unwrap()], "Let me think: Wait, é again.");
        assert_eq!(rambles_from(&(0..3000).map(|n| format!("step {n}. ")).collect::<String>()), None);
    }
}
