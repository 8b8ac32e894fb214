//! Turns a job's events into phases, and phases into totals.

use std::collections::HashMap;

use super::graph::Graph;
use crate::model::{Code, Event, EventKind, Id, Phase, PhaseKind, Stats, Status, Task, Timeline, Timing, Work};
use crate::protocols::text::headline;

pub struct Drawing<'a> {
    work: &'a Work,
    phases: Vec<Phase>,
    lanes: HashMap<Id, Lane>,
    /// When tasks could first begin, which in a plan is after the base's check.
    ready_ms: u64,
    has_begun: bool,
    last_ms: u64,
}

/// The state of one task, or of the plan itself.
#[derive(Clone, Copy, Default)]
struct Lane {
    bar: usize,
    open: Option<usize>,
    last_ms: Option<u64>,
    unanswered_calls: usize,
    has_model: bool,
    replies: u32,
}

impl<'a> Drawing<'a> {
    /// `tasks` are the definitions of the work's tasks, in its order.
    pub fn new(work: &'a Work, tasks: &[Task], created_ms: u64) -> Self {
        let mut drawing = Self {
            work,
            phases: Vec::new(),
            lanes: HashMap::new(),
            ready_ms: created_ms,
            has_begun: false,
            last_ms: created_ms,
        };
        let root = work.id().is_plan().then(|| drawing.add(None, work.id(), PhaseKind::Plan, created_ms));
        drawing.lanes.extend(root.map(|bar| (work.id().clone(), Lane { bar, ..Lane::default() })));
        let after = Graph::new(tasks).map(|graph| graph.after).unwrap_or_default();
        for (place, (outcome, task)) in work.tasks().iter().zip(tasks).enumerate() {
            let bar = drawing.add(root, &outcome.id, PhaseKind::Task, created_ms);
            let phase = &mut drawing.phases[bar];
            phase.name = if outcome.plan_id.is_some() { &task.name } else { task.traced_name() }.to_owned();
            phase.detail = headline(task.default_name(), 100);
            let earlier = after.get(place).into_iter().flatten().filter_map(|other| work.tasks().get(*other));
            phase.after = earlier.map(|other| other.id.clone()).collect();
            drawing.lanes.insert(outcome.id.clone(), Lane { bar, has_model: task.needs_model(), ..Lane::default() });
        }
        drawing
    }

    /// Returns the place of the phase that the event begins or ends.
    pub fn take(&mut self, Event { id, at_ms, kind, .. }: &Event) -> Option<usize> {
        let lane = self.lanes.get_mut(id)?;
        lane.replies += u32::from(matches!(kind, EventKind::Reply { .. }));
        // A fork has a conversation before it starts, which took none of its time.
        if lane.last_ms.is_none() && kind.is_conversation() {
            return None;
        }
        let mut lane = *lane;
        let at = *at_ms;
        let was_open = lane.open;
        match kind {
            EventKind::Started { .. } => self.start(&mut lane, at),
            EventKind::Prompt { .. } => self.await_reply(&mut lane, at),
            EventKind::Compacted { .. } => {
                self.close(&mut lane, at, None).into_iter().for_each(|phase| phase.kind = PhaseKind::Compact);
                self.await_reply(&mut lane, at);
            }
            EventKind::Reply { calls, usage, timing, .. } => {
                if let Some(chat) = lane.open {
                    self.close(&mut lane, at, None);
                    self.phases[chat].usage = Some(*usage);
                    self.divide(chat, timing);
                }
                lane.unanswered_calls = calls.len();
            }
            EventKind::ToolStarted { tool, brief, .. } => {
                let phase = self.open(&mut lane, PhaseKind::Tool, at);
                (phase.name, phase.detail) = (headline(tool, 64), brief.clone());
            }
            EventKind::ToolFinished { ok, .. } => {
                self.close(&mut lane, at, (!ok).then_some("tool_error"));
                lane.unanswered_calls = lane.unanswered_calls.saturating_sub(1);
                self.await_reply(&mut lane, at);
            }
            EventKind::CheckStarted { command, .. } => {
                self.open(&mut lane, PhaseKind::Check, at).detail = headline(command, 100)
            }
            EventKind::CheckFinished { check } => {
                self.close(&mut lane, at, (!check.passed).then_some(Code::CheckFailed.as_str()));
                self.ready_ms = if self.has_begun { self.ready_ms } else { at };
            }
            EventKind::HandedIn => _ = self.open(&mut lane, PhaseKind::Landing, at),
            EventKind::Finished { error, .. } => {
                if lane.last_ms.is_none() && !id.is_plan() {
                    self.wait_to_begin(&mut lane, at);
                }
                self.close(&mut lane, at, error.as_ref().map(|failure| failure.code.as_str()));
            }
            EventKind::Note { .. } if lane.last_ms.is_none() => return None,
            EventKind::Instructions { .. }
            | EventKind::Delta { .. }
            | EventKind::Landed { .. }
            | EventKind::Note { .. } => {}
        }
        (lane.last_ms, self.last_ms) = (Some(at), at);
        self.lanes.insert(id.clone(), lane);
        if matches!(kind, EventKind::ToolStarted { .. } | EventKind::CheckStarted { .. }) {
            lane.open
        } else {
            was_open
        }
    }

    pub fn finish(mut self, now_ms: u64) -> Timeline {
        let tasks = self.work.tasks().iter().map(|task| (&task.id, task.status, task.error.as_ref()));
        let plan = self.work.id().is_plan().then(|| (self.work.id(), self.work.status(), self.work.error()));
        for (id, status, error) in tasks.chain(plan) {
            let Some(mut lane) = self.lanes.get(id).copied() else { continue };
            let (error, is_open) = (error.map(|failure| failure.code.as_str()), !status.is_finished());
            let end = match status {
                _ if is_open => now_ms,
                // Nobody recorded when it died.
                Status::Interrupted => self.last_ms,
                _ => lane.last_ms.unwrap_or(self.last_ms),
            };
            if lane.last_ms.is_none() && !id.is_plan() {
                self.wait_to_begin(&mut lane, end);
            }
            self.close(&mut lane, end, error).into_iter().for_each(|phase| phase.is_open = is_open);
            let bar = &mut self.phases[lane.bar];
            (bar.end_ms, bar.is_open, bar.error) = (end.max(bar.start_ms), is_open, error.map(str::to_owned));
        }
        let trace_id = match self.work {
            Work::Task(task) => &task.trace_id,
            Work::Plan(plan) => &plan.trace_id,
        };
        Timeline { trace_id: trace_id.clone(), phases: self.phases }
    }

    fn start(&mut self, lane: &mut Lane, at: u64) {
        let is_task = self.phases[lane.bar].kind == PhaseKind::Task;
        self.has_begun |= is_task;
        match (lane.last_ms, lane.open.map(|open| self.phases[open].kind)) {
            (None, _) if is_task => self.wait_to_begin(lane, at),
            (None, _) | (_, Some(PhaseKind::Landing)) => {}
            (Some(last), _) => _ = self.close(lane, last, Some(Code::Interrupted.as_str())),
        }
        self.close(lane, at, None);
    }

    /// A task's own time begins when those that it comes after are done.
    fn wait_to_begin(&mut self, lane: &mut Lane, until: u64) {
        let done_at = |id: &Id| {
            let other = self.lanes.get(id);
            let is_working =
                other.and_then(|other| other.open).is_some_and(|open| self.phases[open].kind != PhaseKind::Landing);
            other.and_then(|other| other.last_ms).filter(|_| !is_working).unwrap_or(until)
        };
        // An optimisation makes its tasks as it goes.
        let is_made_late = matches!(self.work, Work::Plan(plan) if plan.evolution.is_some());
        let earliest = if is_made_late { until } else { self.ready_ms };
        let ready = self.phases[lane.bar].after.iter().map(done_at).fold(earliest, u64::max).min(until);
        self.phases[lane.bar].start_ms = ready;
        self.open(lane, PhaseKind::Queue, ready);
    }

    fn await_reply(&mut self, lane: &mut Lane, at: u64) {
        if lane.has_model && lane.unanswered_calls == 0 && lane.open.is_none() {
            self.open(lane, PhaseKind::Chat, at);
        }
    }

    /// Lays a call's parts out backwards from its end.
    fn divide(&mut self, chat: usize, timing: &Timing) {
        let parts = [
            (PhaseKind::Retry, timing.retry_ms),
            (PhaseKind::Queue, timing.queue_ms),
            (PhaseKind::FirstToken, timing.first_token_ms),
            (PhaseKind::Decode, timing.decode_ms),
        ];
        let Phase { id, turn, start_ms, end_ms, .. } = self.phases[chat].clone();
        let mut at = parts.iter().fold(end_ms, |at, (_, took)| at.saturating_sub(*took));
        // A runner's steps are dated on arrival, which for a backlog is all at once.
        self.phases[chat].start_ms = start_ms.min(at);
        for (kind, took) in parts.into_iter().filter(|(kind, took)| *took > 0 || *kind >= PhaseKind::FirstToken) {
            let part = self.add(Some(chat), &id, kind, at);
            at = at.saturating_add(took).min(end_ms);
            self.phases[part].end_ms = at;
            self.phases[part].turn = turn;
        }
    }

    fn open(&mut self, lane: &mut Lane, kind: PhaseKind, at: u64) -> &mut Phase {
        self.close(lane, at, None);
        let id = self.phases[lane.bar].id.clone();
        let phase = *lane.open.insert(self.add(Some(lane.bar), &id, kind, at));
        let turn = lane.replies + u32::from(matches!(kind, PhaseKind::Chat | PhaseKind::Queue));
        self.phases[phase].turn = lane.has_model.then_some(turn.max(1));
        &mut self.phases[phase]
    }

    fn close(&mut self, lane: &mut Lane, at: u64, error: Option<&str>) -> Option<&mut Phase> {
        let phase = &mut self.phases[lane.open.take()?];
        (phase.end_ms, phase.error) = (at.max(phase.start_ms), error.map(str::to_owned));
        Some(phase)
    }

    fn add(&mut self, parent: Option<usize>, id: &Id, kind: PhaseKind, at: u64) -> usize {
        self.phases.push(Phase {
            parent,
            id: id.clone(),
            kind,
            turn: None,
            name: String::new(),
            detail: String::new(),
            start_ms: at,
            end_ms: at,
            is_open: false,
            error: None,
            usage: None,
            after: Vec::new(),
        });
        self.phases.len() - 1
    }
}

#[derive(Default)]
pub struct Tally {
    stats: Stats,
    /// When requests were in flight.
    flights: Vec<(u64, u64)>,
    /// Only of the calls whose time is known.
    timed: crate::model::Usage,
}

impl Tally {
    pub fn add(&mut self, work: &Work, timeline: &Timeline) {
        for task in work.tasks() {
            *self.stats.tasks.entry(task.status.as_str()).or_default() += 1;
        }
        self.stats.usage += work.usage();
        for phase in &timeline.phases {
            self.timed += phase.usage.unwrap_or_default();
            if matches!(phase.kind, PhaseKind::FirstToken | PhaseKind::Decode) {
                self.flights.push((phase.start_ms, phase.end_ms));
            }
            // A finished call is counted by its parts.
            if !matches!(phase.kind, PhaseKind::Plan | PhaseKind::Task) && phase.usage.is_none() {
                *self.stats.seconds.entry(phase.kind).or_default() += phase.seconds();
            }
        }
    }

    pub fn finish(mut self) -> Stats {
        let ratio = |part: u64, whole: f64| (whole > 0.0).then(|| part as f64 / whole);
        let spent = |kind| self.stats.seconds.get(&kind).copied().unwrap_or_default();
        self.flights.sort_unstable();
        let (busy_ms, _) = self.flights.iter().fold((0, 0), |(busy, until), &(start, end): &(u64, u64)| {
            (busy + end.saturating_sub(start.max(until)), end.max(until))
        });
        let (timed, usage) = (self.timed, self.stats.usage);
        Stats {
            cache_hit_rate: ratio(usage.cached_tokens, usage.input_tokens as f64),
            prefill_tokens_per_sec: ratio(
                timed.input_tokens.saturating_sub(timed.cached_tokens),
                spent(PhaseKind::FirstToken),
            ),
            decode_tokens_per_sec: ratio(timed.output_tokens, spent(PhaseKind::Decode)),
            output_tokens_per_sec: ratio(timed.output_tokens, busy_ms as f64 / 1e3),
            ..self.stats
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Failure, Oid, SandboxLevel, ToolCall, Usage};
    use crate::policy::lifecycle::TaskState;

    #[test]
    fn a_killed_task_has_its_phases_and_its_totals() {
        let task = Task::prompt("Secret").named("Secret");
        let mut outcome = TaskState::new(Id::for_task(), task.clone(), None, SandboxLevel::None, "").outcome();
        let usage = Usage { turns: 1, input_tokens: 1000, cached_tokens: 600, output_tokens: 50 };
        outcome.usage = usage;
        outcome.status = Status::Interrupted;
        outcome.error = Some(Failure::new(Code::Interrupted, ""));
        let timing = Timing { retry_ms: 0, queue_ms: 300, first_token_ms: 200, decode_ms: 500 };
        let (text, call_id) = (String::new(), String::new());
        let events = [
            (100, EventKind::Started { base: Oid::new("") }),
            (100, EventKind::Prompt { text: text.clone() }),
            (
                1100,
                EventKind::Reply {
                    reasoning: text.clone(),
                    text: text.clone(),
                    calls: vec![ToolCall::default()],
                    usage,
                    timing,
                    response: Default::default(),
                    checkpoint: None,
                },
            ),
            (1100, EventKind::ToolStarted { call_id: call_id.clone(), tool: "bash".into(), brief: text.clone() }),
            (3100, EventKind::ToolFinished { call_id, ok: false, code: None, text: text.clone() }),
            (3600, EventKind::Note { text }),
        ];
        let work = Work::Task(Box::new(outcome));
        let mut drawing = Drawing::new(&work, &[task], 0);
        for (at_ms, kind) in events {
            drawing.take(&Event { seq: 0, at_ms, id: work.id().clone(), name: String::new(), kind });
        }
        let timeline = drawing.finish(9999);
        let row = |phase: &Phase| {
            let Phase { kind, name, start_ms, end_ms, error, .. } = phase;
            format!("{} {name} {start_ms}-{end_ms} {}", kind.as_str(), error.as_deref().unwrap_or("ok"))
        };
        assert_eq!(
            timeline.phases.iter().map(row).collect::<Vec<_>>(),
            [
                "task prompt 0-3600 interrupted",
                "queue  0-100 ok",
                "chat  100-1100 ok",
                "queue  100-400 ok",
                "first_token  400-600 ok",
                "decode  600-1100 ok",
                "tool bash 1100-3100 tool_error",
                "chat  3100-3600 interrupted",
            ]
        );
        let mut tally = Tally::default();
        [(); 2].iter().for_each(|()| tally.add(&work, &timeline));
        let stats = tally.finish();
        let rates = [
            stats.cache_hit_rate,
            stats.prefill_tokens_per_sec,
            stats.decode_tokens_per_sec,
            stats.output_tokens_per_sec,
        ];
        assert_eq!(rates, [0.6, 2000.0, 100.0, 100.0 / 0.7].map(Some));
    }
}
