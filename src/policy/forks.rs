//! Where a fork leaves its task: how much of the conversation it keeps, and how it gets the files of that moment.

use std::collections::VecDeque;

use crate::model::{Checkpoint, Code, EventKind, Failure, Oid, Result, ToolCall};

/// If the latest few are gone, so are the older ones.
const MOST_CHECKPOINTS: usize = 8;

/// One of a task's events, as the journal has it.
pub struct Step {
    pub seq: u64,
    pub conversation: Option<String>,
    pub event: EventKind,
}

pub struct Cut {
    pub conversation: String,
    /// The last event that the fork keeps.
    pub last_seq: u64,
    pub base: Oid,
    /// The best comes first. Git may have dropped a checkpoint's commits since.
    pub recipes: Vec<Recipe>,
}

/// A way to the files: the checkpoint, and then the calls.
#[derive(Clone)]
pub struct Recipe {
    pub checkpoint: Checkpoint,
    pub calls: Vec<ToolCall>,
}

/// Turns count from 1. A turn is a reply and its calls, or a reply without calls and what the model was told of it.
pub fn cut(steps: &[Step], turn: u32) -> Result<Cut> {
    let replies: Vec<_> = (0..steps.len()).filter(|&at| matches!(steps[at].event, EventKind::Reply { .. })).collect();
    let reply = *replies.get((turn as usize).wrapping_sub(1)).ok_or_else(|| no_such_turn(turn, replies.len()))?;
    let base_at = |at: usize| if let EventKind::Started { base } = &steps[at].event { Some((at, base)) } else { None };
    let starts: Vec<_> = (0..reply).filter_map(base_at).collect();
    let (Some(&(start, base)), Some(conversation)) = (starts.last(), &steps[reply].conversation) else {
        let failure = Failure::new(Code::InvalidInput, format!("this task is a fork, and inherited turn {turn}"));
        return Err(failure.hint("Fork the task that it came from, which the first note in its log names."));
    };
    // Each start may bring other files, and a reviewer has a conversation of its own.
    let stretch = steps[start + 1..].iter().take_while(|step| !matches!(step.event, EventKind::Started { .. }));
    let own: Vec<_> = stretch.filter(|step| step.conversation.as_ref() == Some(conversation)).collect();
    let (kept, later) = own.split_at(end_of_turn(&own, steps[reply].seq));

    let next_reply = later.iter().find(|step| matches!(step.event, EventKind::Reply { .. }));
    let exact = next_reply.and_then(|step| checkpoint_of(step)).map(|checkpoint| (kept.len(), checkpoint));
    let earlier = kept.iter().enumerate().rev().filter_map(|(at, step)| Some((at, checkpoint_of(step)?)));
    // A fork begins with the files of the turns that it inherited.
    let began_at_base = starts.len() == 1 && replies[0] > start;
    let at_base = began_at_base.then(|| (0, Checkpoint { head: base.clone(), files: base.clone() }));
    let recipe = |(from, checkpoint): (usize, Checkpoint)| Recipe { checkpoint, calls: calls_that_ran(&kept[from..]) };
    Ok(Cut {
        conversation: conversation.clone(),
        last_seq: kept.last().map_or(steps[reply].seq, |step| step.seq),
        base: base.clone(),
        recipes: exact.into_iter().chain(earlier.take(MOST_CHECKPOINTS)).chain(at_base).map(recipe).collect(),
    })
}

/// How many of `steps` belong to the turn of the reply at `reply_seq`, or to earlier turns.
fn end_of_turn(steps: &[&Step], reply_seq: u64) -> usize {
    let after = steps.partition_point(|step| step.seq <= reply_seq);
    let is_call = |step: &&&Step| matches!(step.event, EventKind::ToolStarted { .. } | EventKind::ToolFinished { .. });
    match steps[after..].iter().take_while(is_call).count() {
        0 => after + usize::from(steps.get(after).is_some_and(|step| matches!(step.event, EventKind::Prompt { .. }))),
        calls => after + calls,
    }
}

fn checkpoint_of(step: &Step) -> Option<Checkpoint> {
    if let EventKind::Reply { checkpoint, .. } = &step.event { checkpoint.clone() } else { None }
}

fn calls_that_ran(steps: &[&Step]) -> Vec<ToolCall> {
    let mut waiting = VecDeque::new();
    let mut ran = Vec::new();
    for step in steps {
        match &step.event {
            EventKind::Reply { calls, .. } => waiting = calls.iter().collect(),
            EventKind::ToolFinished { ok, .. } => ran.extend(waiting.pop_front().filter(|_| *ok).cloned()),
            _ => {}
        }
    }
    ran
}

fn no_such_turn(turn: u32, turns: usize) -> Failure {
    let hint = match turns {
        0 => "Its model has not replied yet.".to_owned(),
        _ => format!("Its turns are 1 to {turns}; `brant logs` shows them."),
    };
    Failure::new(Code::InvalidInput, format!("the task has no turn {turn}")).hint(hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `S` starts, `P` tells the model something, `+` and `-` are results, and a letter is a reply that calls that tool,
    /// or `.` one that calls none. A digit after a reply is its checkpoint.
    fn steps(story: &str) -> Vec<Step> {
        let event = |word: &str| match word.split_at(1) {
            ("S", base) => EventKind::Started { base: Oid::new(base) },
            ("P", _) => EventKind::Prompt { text: String::new() },
            (sign @ ("+" | "-"), _) => {
                EventKind::ToolFinished { call_id: String::new(), ok: sign == "+", code: None, text: String::new() }
            }
            (name, files) => EventKind::Reply {
                reasoning: String::new(),
                text: String::new(),
                calls: Vec::from_iter((name != ".").then(|| ToolCall { name: name.into(), ..ToolCall::default() })),
                usage: Default::default(),
                timing: Default::default(),
                response: Default::default(),
                checkpoint: (!files.is_empty()).then(|| Checkpoint { head: Oid::new(""), files: Oid::new(files) }),
            },
        };
        let step = |(seq, word): (u64, &str)| Step {
            seq,
            conversation: (!word.starts_with('S')).then(String::new),
            event: event(word),
        };
        (1..).zip(story.split(' ')).map(step).collect()
    }

    /// The part of the story that is kept, and each recipe as its checkpoint and calls.
    fn check(story: &str, turn: u32) -> String {
        let Cut { last_seq, recipes, .. } = match cut(&steps(story), turn) {
            Ok(cut) => cut,
            Err(failure) => return failure.message,
        };
        let kept: Vec<_> = story.split(' ').take(last_seq as usize).collect();
        let describe = |Recipe { checkpoint, calls }: &Recipe| {
            calls.iter().fold(checkpoint.files.to_string(), |text, call| text + &call.name)
        };
        format!("{} | {}", kept.join(" "), recipes.iter().map(describe).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_turn_ends_with_its_results_and_has_the_files_of_the_next_reply() {
        assert_eq!(check("S0 P a0 + P b1 + .2", 1), "S0 P a0 + | 1 0a 0a");
        assert_eq!(check("S0 P a0 + .1 P b1 +", 2), "S0 P a0 + .1 P | 1 1 0a 0a");
    }

    #[test]
    fn calls_that_no_checkpoint_followed_run_again_unless_they_failed() {
        assert_eq!(check("S0 P a0 + b1 - c + d", 3), "S0 P a0 + b1 - c + | 1c 0ac 0ac");
        assert_eq!(check("S0 P a + b +", 2), "S0 P a + b + | 0ab");
    }

    #[test]
    fn nothing_is_taken_from_across_a_new_start() {
        assert_eq!(check("S0 P a0 + . S5 P b6 +", 2), "S0 P a0 + . | 0a 0a");
        assert_eq!(check("S0 P a0 + . S5 P b6 +", 3), "S0 P a0 + . S5 P b6 + | 6b");
    }

    #[test]
    fn a_forks_files_are_never_made_from_its_base() {
        assert_eq!(check("P a0 + S0 b1 +", 2), "P a0 + S0 b1 + | 1b");
    }

    #[test]
    fn only_its_own_turns_can_be_forked() {
        assert_eq!(check("S0 P a0 +", 0), "the task has no turn 0");
        assert_eq!(check("S0 P a0 +", 2), "the task has no turn 2");
        assert_eq!(check("P a0 + S0 b1 +", 1), "this task is a fork, and inherited turn 1");
    }
}
