//! Makes a reply usable, or says why it isn't.

use std::collections::HashSet;

use super::messages;
use crate::model::{Code, ToolCall};
use crate::policy::answers::announces_a_step;
use crate::policy::loops::rambles_from;
use crate::protocols::stream::Reply;
use crate::protocols::text_calls::{self, Found};

#[derive(Clone, Copy, PartialEq)]
pub enum Complaint {
    Empty,
    CutOff,
    BrokenCall,
    QuotedCall,
    Announcement,
    Rambling,
}

impl Complaint {
    /// The code and the words for the user, and the advice for the model.
    pub fn explain(self) -> (Code, &'static str, &'static str) {
        let bad = |what, advice| (Code::BadReplies, what, advice);
        match self {
            Self::Empty => bad("the model's reply was empty", messages::EMPTY_REPLY),
            Self::CutOff => bad("the model's reply was cut off", messages::CUT_OFF),
            Self::BrokenCall => bad("the model's tool call could not be read", messages::BROKEN_CALL),
            Self::QuotedCall => bad("the model wrote its tool call as text", messages::QUOTED_CALL),
            Self::Announcement => bad("the model announced a step and made no call", messages::ONLY_ANNOUNCED),
            Self::Rambling => (Code::Looping, "the model repeated one phrase", messages::RAMBLING),
        }
    }
}

/// Recovers calls that came as text. A model that was warned, and quotes a call again, may mean it as an example.
pub fn repair(reply: &mut Reply, is_tool: impl Fn(&str) -> bool, was_warned: bool) -> Result<(), Complaint> {
    for text in [&mut reply.reasoning, &mut reply.text] {
        if let Some(start) = rambles_from(text) {
            text.truncate(start);
            return Err(Complaint::Rambling);
        }
    }
    let has_ended_thinking = separate_thinking(reply);
    if reply.cut_off {
        return Err(Complaint::CutOff);
    }
    if !reply.calls.is_empty() {
        return Ok(());
    }
    if reply.text.trim().is_empty() {
        return match text_calls::find(&reply.reasoning, is_tool) {
            // The model forgot to end its thinking. A call that it went on to think about is only a thought.
            Found::Calls { before, calls, after: "" } if !has_ended_thinking => {
                (reply.reasoning, reply.calls) = (before.to_owned(), calls);
                Ok(())
            }
            Found::Calls { .. } | Found::Quoted => Err(Complaint::QuotedCall),
            Found::Broken => Err(Complaint::BrokenCall),
            Found::Nothing => Err(Complaint::Empty),
        };
    }
    match text_calls::find(&reply.text, is_tool) {
        Found::Calls { before, calls, .. } => {
            (reply.text, reply.calls) = (before.to_owned(), calls);
            Ok(())
        }
        Found::Broken => Err(Complaint::BrokenCall),
        Found::Quoted if !was_warned || reply.text.trim_end().ends_with("```") => Err(Complaint::QuotedCall),
        _ if announces_a_step(&reply.text) => Err(Complaint::Announcement),
        Found::Quoted | Found::Nothing => Ok(()),
    }
}

/// A server without a reasoning parser leaves the thinking in the text. Returns whether its end was there too.
pub fn separate_thinking(reply: &mut Reply) -> bool {
    let Some((thinking, said)) = text_calls::split_thinking(&reply.text) else { return false };
    let has_ended = said.is_some();
    reply.reasoning.push_str(thinking);
    reply.text = said.unwrap_or_default().to_owned();
    has_ended
}

/// Gives every call an id of its own.
pub fn number_calls(calls: &mut [ToolCall], calls_before: usize) {
    let mut seen = HashSet::new();
    for (call, number) in calls.iter_mut().zip(calls_before..) {
        if call.id.is_empty() || !seen.insert(call.id.clone()) {
            call.id = format!("call_brant_{number}");
        }
    }
}
