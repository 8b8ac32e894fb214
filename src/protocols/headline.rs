//! Events as people who watch read them.

use std::collections::HashMap;

use super::text::{headline, printable};
use crate::model::{Event, EventKind, Id};

/// Writes the full log of a task or plan, in which each reply has the number of its turn.
#[derive(Default)]
pub struct LogWriter {
    turns: HashMap<Id, u32>,
}

impl LogWriter {
    /// A heading, and what stands under it. It must be given every event, in order.
    pub fn entry(&mut self, event: &Event) -> Option<(String, String)> {
        let (heading, body) = event.kind.log_entry()?;
        if !matches!(event.kind, EventKind::Reply { .. }) {
            return Some((heading, body));
        }
        let turn = self.turns.entry(event.id.clone()).and_modify(|turn| *turn += 1).or_insert(1);
        Some((format!("{heading}, turn {turn}"), body))
    }
}

impl EventKind {
    /// The event on one printable line, unless it is only of interest in the full log.
    pub fn headline(&self) -> Option<String> {
        let text = match self {
            Self::Started { base } => format!("started from {}", base.short()),
            Self::ToolStarted { tool, brief, .. } => format!("{tool} {brief}"),
            Self::CheckStarted { command, .. } => format!("checking: {command}"),
            Self::CheckFinished { check } => format!("check {}", if check.passed { "passed" } else { "failed" }),
            Self::Compacted { .. } => "began the conversation anew".to_owned(),
            Self::HandedIn => "waiting to land".to_owned(),
            Self::Landed { branch, commit } => format!("landed on {branch} as {}", commit.short()),
            Self::Note { text } => text.clone(),
            Self::Finished { status, error: Some(error) } => format!("{status}: {error}"),
            Self::Finished { status, error: None } => status.to_string(),
            Self::Instructions { .. }
            | Self::Prompt { .. }
            | Self::Reply { .. }
            | Self::Delta { .. }
            | Self::ToolFinished { .. } => {
                return None;
            }
        };
        Some(headline(&printable(&text), 200))
    }

    /// The event in the full log: a heading, and what stands under it.
    pub fn log_entry(&self) -> Option<(String, String)> {
        let body = match self {
            Self::Prompt { text } => return Some(("to the model".into(), text.clone())),
            Self::ToolFinished { ok, text, .. } => {
                return Some((if *ok { "result" } else { "error" }.into(), text.clone()));
            }
            Self::Reply { reasoning, text, calls, .. } => {
                let thinking = reasoning.lines().map(|line| format!("| {line}"));
                let calls = calls.iter().map(|call| format!("-> {} {}", call.name, call.arguments));
                let lines: Vec<_> = thinking.chain(text.lines().map(str::to_owned)).chain(calls).collect();
                return Some(("from the model".into(), lines.join("\n")));
            }
            Self::CheckFinished { check } => {
                format!("{}\nlog: {}", check.digest.as_deref().unwrap_or_default(), check.log.display())
            }
            Self::Compacted { text } => text.clone(),
            _ => String::new(),
        };
        Some((self.headline()?, body.trim_start().to_owned()))
    }
}
