//! Progress on stderr: a live line for each running task on a terminal, and plain lines elsewhere.

use std::collections::HashMap;

use brant::{Event, EventKind, Id, Status, Work};
use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::output::{self, count, first_line, tokens};

const NAME_WIDTH: usize = 32;

pub struct Progress {
    /// Absent without a terminal.
    live: Option<Live>,
    name_width: usize,
    tokens: HashMap<Id, u64>,
}

struct Live {
    all: MultiProgress,
    lines: HashMap<Id, ProgressBar>,
    total: ProgressBar,
}

impl Progress {
    pub fn new(work: &Work) -> Self {
        let tasks = work.tasks();
        let (sandbox, evolution) = match work {
            Work::Plan(plan) => (Some(plan.sandbox), plan.evolution.as_ref()),
            _ => (tasks.last().map(|task| task.sandbox), None),
        };
        let what = evolution.map_or_else(
            || count(tasks.len(), "task"),
            |evolution| format!("protected: [{}]", first_line(&evolution.protected.join(", "), 200)),
        );
        output::say(&format!(
            "{}: {what}, sandbox: {}",
            work.id(),
            sandbox.map(|level| level.to_string()).unwrap_or_default()
        ));
        let name_width =
            tasks.iter().map(|task| console::measure_text_width(&task.name)).max().unwrap_or(0).clamp(5, NAME_WIDTH);
        let all = MultiProgress::new();
        let live = (!all.is_hidden()).then(|| {
            let done = tasks.iter().filter(|task| task.status == Status::Completed).count();
            let total = ProgressBar::new(tasks.len() as u64).with_position(done as u64).with_style(template(
                if evolution.is_some() {
                    "  {pos} candidates ended, {elapsed}"
                } else {
                    "  {pos} of {len} tasks ended, {elapsed}"
                },
            ));
            let total = all.add(total);
            Live { all, lines: HashMap::new(), total }
        });
        Self { live, name_width, tokens: HashMap::new() }
    }

    /// Moves the spinners and clocks on.
    pub fn tick(&self) {
        self.live.iter().flat_map(|live| live.lines.values().chain([&live.total])).for_each(ProgressBar::tick);
    }

    pub fn say(&self, text: &str) {
        match &self.live {
            Some(live) => drop(live.all.println(text)),
            None => output::say(text),
        }
    }

    pub fn show(&mut self, event: &Event) {
        if let EventKind::Reply { usage, .. } = &event.kind {
            *self.tokens.entry(event.id.clone()).or_default() += usage.total_tokens();
        }
        // A plan may add tasks as it goes.
        self.name_width = self.name_width.max(console::measure_text_width(&event.name).min(NAME_WIDTH));
        let name = console::pad_str(
            &first_line(&event.name, self.name_width),
            self.name_width,
            console::Alignment::Left,
            None,
        )
        .into_owned();
        let used = self.tokens.get(&event.id).map(|used| format!("{} tokens", tokens(*used))).unwrap_or_default();
        match &mut self.live {
            Some(live) => live.show(event, &name, &used),
            None => event.kind.headline().iter().for_each(|what| output::say(&format!("{name}  {what}"))),
        }
    }
}

impl Live {
    fn show(&mut self, event: &Event, name: &str, used: &str) {
        let is_plan = event.id.starts_with("p-");
        let line = self.lines.entry(event.id.clone()).or_insert_with(|| {
            let line =
                ProgressBar::new_spinner().with_style(template("{spinner:.cyan} {prefix}  {elapsed:>3}  {wide_msg}"));
            self.all.add(line)
        });
        line.set_prefix(format!("{name}  {used:>13}"));
        let what = event.kind.headline().unwrap_or_default();
        match &event.kind {
            EventKind::Finished { status, .. } => {
                if !is_plan {
                    let mark =
                        if *status == Status::Completed { style("✓").green() } else { style("✗").red() }.for_stderr();
                    let _ = self
                        .all
                        .println(format!("{mark} {name}  {used:>13}  {:>2}s  {what}", line.elapsed().as_secs()));
                    self.total.inc(1);
                    self.total.set_length(self.total.length().unwrap_or(0).max(self.total.position()));
                }
                line.finish_and_clear();
                self.lines.remove(&event.id).inspect(|line| self.all.remove(line));
            }
            EventKind::Note { .. } => drop(self.all.println(format!("  {name}  {what}"))),
            EventKind::Prompt { .. } | EventKind::ToolFinished { .. } => line.set_message("thinking"),
            EventKind::Reply { .. } | EventKind::Instructions { .. } => {}
            _ => line.set_message(what),
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.lines.values().chain([&self.total]).for_each(ProgressBar::finish_and_clear);
    }
}

fn template(text: &str) -> ProgressStyle {
    ProgressStyle::with_template(text).expect("a valid template")
}
