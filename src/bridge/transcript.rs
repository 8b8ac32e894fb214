//! What becomes of a command's lines: the log, the progress, the tails and the verdict.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use fancy_regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use super::{ToolCode, ToolError};
use crate::protocols::declared::Tool;
use crate::protocols::text::{clip, printable};

const TAIL_LINES: usize = 50;
const TAIL_BYTES: usize = 10_000;
const MAX_LINE_BYTES: usize = 1000;
const MAX_LOG_BYTES: usize = 1 << 30;
const LINES_PER_TICK: u64 = 50;
/// Patterns see the output in windows of this size, which overlap by a quarter.
const WINDOW_BYTES: usize = 256 << 10;

/// News of a declared tool while it runs.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "event", content = "value", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolProgress {
    /// A line of its output or its errors.
    Line(String),
    /// Its `progress` pattern gave a new figure, from 0 to 100.
    Percent(f64),
    /// This line matches its `failure` pattern.
    FailureHit(String),
    /// It has written this many lines, a multiple of 50.
    Tick(u64),
}

#[derive(Clone, Copy)]
pub enum Stream {
    Output,
    Errors,
}

pub struct Transcript<'a> {
    pub log_path: PathBuf,
    tool: &'a Tool,
    tell: &'a mut (dyn FnMut(ToolProgress) + Send),
    log: BufWriter<File>,
    logged_bytes: usize,
    lines: u64,
    /// Patterns see text without its colours, unless one of them names the escape character.
    looks_for_escapes: bool,
    /// For each stream, so that how the two interleave never changes the result.
    tails: [VecDeque<String>; 2],
    windows: [String; 2],
    found: Findings,
}

#[derive(Default)]
pub struct Findings {
    pub stdout_tail: String,
    pub stderr_tail: String,
    pub percent: Option<f64>,
    pub success_match: Option<String>,
    pub failure_match: Option<String>,
    needs_success: bool,
    has_undecided_pattern: bool,
}

impl<'a> Transcript<'a> {
    pub fn new(
        tool: &'a Tool,
        folder: &Path,
        tell: &'a mut (dyn FnMut(ToolProgress) + Send),
    ) -> Result<Self, ToolError> {
        let unwritable = |error| {
            ToolError::new(ToolCode::ToolsConfigError, format!("no log can be made in {}: {error}", folder.display()))
                .suggest("Set WLB_WORKSPACE to a folder that you can write.")
        };
        let (log, log_path) = new_log(folder).map_err(unwritable)?;
        let found = Findings { needs_success: tool.success.is_some(), ..Findings::default() };
        Ok(Self {
            log_path,
            tool,
            tell,
            log: BufWriter::new(log),
            logged_bytes: 0,
            lines: 0,
            looks_for_escapes: [&tool.progress, &tool.success, &tool.failure]
                .into_iter()
                .flatten()
                .any(|pattern| [r"\x1b", "\x1b"].iter().any(|escape| pattern.as_str().to_lowercase().contains(escape))),
            tails: Default::default(),
            windows: Default::default(),
            found,
        })
    }

    pub fn add(&mut self, stream: Stream, lines: Vec<String>) {
        for line in lines {
            // A log that can't be written is no reason to stop a flasher halfway.
            if self.logged_bytes < MAX_LOG_BYTES {
                self.logged_bytes += line.len() + 1;
                let _ = writeln!(
                    self.log,
                    "{line}{}",
                    if self.logged_bytes < MAX_LOG_BYTES { "" } else { "\n[the log ends at its limit of 1 GiB]" }
                );
            }
            let shown = printable(&line);
            let line = if self.looks_for_escapes { &line } else { &shown };
            let shown = clip(&shown, MAX_LINE_BYTES).into_owned();
            self.report(line, shown.clone());
            let (tail, window) = (&mut self.tails[stream as usize], &mut self.windows[stream as usize]);
            tail.push_back(shown);
            tail.drain(..tail.len().saturating_sub(TAIL_LINES));
            window.extend([line, "\n"]);
            if window.len() > WINDOW_BYTES {
                self.found.search(self.tool, window);
                let kept = window.ceil_char_boundary(window.len() - WINDOW_BYTES / 4);
                window.drain(..window[kept..].find('\n').map_or(window.len(), |end| kept + end + 1));
            }
        }
        let _ = self.log.flush();
    }

    fn report(&mut self, line: &str, shown: String) {
        (self.tell)(ToolProgress::Line(shown.clone()));
        let last_match =
            self.tool.progress.as_ref().and_then(|pattern| pattern.captures_iter(line).map_while(Result::ok).last());
        let percent =
            last_match.and_then(|groups| groups.get(1)?.as_str().trim().replace(',', ".").parse::<f64>().ok());
        if let Some(percent) = percent
            .filter(|percent| (0.0..=100.0).contains(percent) && self.found.percent.replace(*percent) != Some(*percent))
        {
            (self.tell)(ToolProgress::Percent(percent));
        }
        if self.tool.failure.as_ref().is_some_and(|pattern| pattern.is_match(line).unwrap_or(false)) {
            (self.tell)(ToolProgress::FailureHit(shown));
        }
        self.lines += 1;
        if self.lines.is_multiple_of(LINES_PER_TICK) {
            (self.tell)(ToolProgress::Tick(self.lines));
        }
    }

    pub fn finish(mut self) -> Findings {
        self.windows.iter().filter(|window| !window.is_empty()).for_each(|window| self.found.search(self.tool, window));
        let [stdout_tail, stderr_tail] = self.tails.map(|mut tail| {
            while tail.iter().map(String::len).sum::<usize>() > TAIL_BYTES {
                tail.pop_front();
            }
            Vec::from(tail).join("\n")
        });
        Findings { stdout_tail, stderr_tail, ..self.found }
    }
}

impl Findings {
    fn search(&mut self, tool: &Tool, text: &str) {
        let mut look = |pattern: &Option<Regex>, found: &mut Option<String>| match pattern
            .as_ref()
            .filter(|_| found.is_none())
            .map(|pattern| pattern.find(text))
        {
            Some(Ok(hit)) => *found = hit.map(|hit| clip(hit.as_str(), MAX_LINE_BYTES).into_owned()),
            Some(Err(_)) => self.has_undecided_pattern = true,
            None => {}
        };
        look(&tool.success, &mut self.success_match);
        look(&tool.failure, &mut self.failure_match);
    }

    /// Why a command that ended with `code` did not succeed.
    pub fn fault(&self, code: i64) -> Option<String> {
        match &self.failure_match {
            Some(hit) => Some(format!("printed what its failure pattern matches: {hit}")),
            None if self.has_undecided_pattern => {
                Some("can't be judged: one of its patterns backtracks too much".to_owned())
            }
            None if self.needs_success && self.success_match.is_none() => {
                Some(format!("exited with {code}, and never printed what its success pattern matches"))
            }
            None => (code != 0).then(|| format!("exited with {code}")),
        }
    }
}

/// Named by the time, and never the same for two runs.
fn new_log(folder: &Path) -> io::Result<(File, PathBuf)> {
    std::fs::create_dir_all(folder)?;
    loop {
        let time = humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string().replace(':', "-");
        let path = folder.join(time + ".log");
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => return Ok((file?, path)),
        }
    }
}
