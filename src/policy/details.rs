//! What a job's events say of its phases beyond their times, as attributes for replayed spans.

use std::collections::{HashMap, VecDeque};

use crate::config::Config;
use crate::model::{Event, EventKind, Id, PhaseKind, Timeline, ToolCall, Work};
use crate::protocols::attributes::{self, Attribute};
use crate::protocols::chat::Message;

pub struct Details<'a> {
    config: &'a Config,
    exchanges: HashMap<Id, Exchange>,
    by_phase: HashMap<usize, Vec<Attribute>>,
}

/// What a task's next spans will need.
#[derive(Default)]
struct Exchange {
    unanswered: Vec<Message>,
    calls: VecDeque<ToolCall>,
}

impl<'a> Details<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self { config, exchanges: HashMap::new(), by_phase: HashMap::new() }
    }

    /// `phase` is the place of the phase that the event began or ended.
    pub fn take(&mut self, Event { id, kind, .. }: Event, phase: Option<usize>) {
        let exchange = self.exchanges.entry(id).or_default();
        let content = |name, text: &dyn Fn() -> String| self.config.traced(text).map(|text| (name, text.into()));
        let mut found = Vec::<Attribute>::new();
        match kind {
            EventKind::Instructions { text } => exchange.unanswered = vec![Message::System(text)],
            EventKind::Compacted { text } => exchange.unanswered = vec![Message::User(text)],
            EventKind::Prompt { text } => exchange.unanswered.push(Message::User(text)),
            EventKind::Reply { reasoning, text, calls, response, .. } => {
                let input = std::mem::take(&mut exchange.unanswered);
                found.extend(attributes::of_response(&response));
                found.extend(content(attributes::INPUT, &|| attributes::latest_input(&input)));
                found.extend(content(attributes::OUTPUT, &|| attributes::output(&reasoning, &text, &calls, &response)));
                exchange.calls = calls.into();
            }
            EventKind::ToolStarted { call_id, brief, .. } => {
                // A `run` task has a command, and no call.
                let arguments = exchange.calls.front().map_or(&brief, |call| &call.arguments);
                found.push(("gen_ai.tool.call.id", call_id.into()));
                found.extend(content(attributes::ARGUMENTS, &|| arguments.clone()));
            }
            EventKind::ToolFinished { call_id, text, .. } => {
                found.extend(content(attributes::RESULT, &|| text.clone()));
                exchange.calls.pop_front();
                exchange.unanswered.push(Message::Tool { call_id, text });
            }
            EventKind::CheckStarted { command, .. } => {
                found.extend(content(attributes::CHECK_COMMAND, &|| command.clone()));
            }
            EventKind::CheckFinished { check } => {
                found.extend(check.digest.and_then(|digest| content(attributes::CHECK_DIGEST, &|| digest.clone())));
            }
            _ => {}
        }
        if let Some(phase) = phase {
            self.by_phase.entry(phase).or_default().extend(found);
        }
    }

    pub fn finish(mut self, work: &Work, timeline: &Timeline) -> HashMap<usize, Vec<Attribute>> {
        let tasks: HashMap<_, _> = work.tasks().iter().map(|task| (&task.id, task)).collect();
        for (place, phase) in timeline.phases.iter().enumerate() {
            let Some(task) = tasks.get(&phase.id) else { continue };
            let plan = task.plan_id.as_ref().filter(|_| phase.kind == PhaseKind::Task);
            let found = self.by_phase.entry(place).or_default();
            found.extend(plan.map(|plan| (attributes::PLAN, plan.as_str().into())));
            found.extend(task.session_id.as_deref().map(|session| (attributes::SESSION, session.into())));
        }
        self.by_phase
    }
}
