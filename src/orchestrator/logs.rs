//! The logs of a task's or a plan's commands, each with what it is a log of.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use futures_util::TryStreamExt;
use serde::Serialize;

use super::handle::Orchestrator;
use crate::model::{Action, CheckResult, Code, EventKind, Failure, Result, Work};

/// A file's time comes from a coarser clock than the journal's.
const CLOCK_SLACK_MS: u64 = 20;

/// One run of a command.
#[derive(Debug, Serialize)]
pub struct Log {
    /// The name of its file, which is absent if the command printed nothing or the log has been cleared.
    name: String,
    kind: Kind,
    command: Option<String>,
    /// Absent where the journal doesn't say.
    ending: Option<Ending>,
    /// Whether the work's outcome reports this run, and not an earlier one or one on another tree.
    is_reported: bool,
    at_ms: u64,
    /// The file's size, if there is a file.
    bytes: Option<u64>,
    /// What the journal has of the output.
    digest: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Check,
    Goal,
    /// The command of a `run` task.
    Run,
    Setup,
    Findings,
    Benchmark,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Ending {
    Running,
    Passed,
    Failed,
    /// It was cancelled, or its process was killed.
    Stopped,
}

impl Orchestrator {
    /// What is running comes first, then what the outcome reports with failures ahead, and then the rest from the newest.
    pub(crate) async fn logs(&self, id: &str) -> Result<Vec<Log>> {
        let work = self.store().work(&self.resolve(id).await?).await?;
        let run_command = match &work {
            Work::Task(task) if let Action::Run(command) = &self.store().task(&task.id).await?.task().action => {
                Some(command.clone())
            }
            _ => None,
        };
        let mut logs = self.recorded_runs(&work, run_command.as_deref()).await?;
        let folder = self.store().logs(work.id());

        for (kind, check) in reported(&work) {
            let name = name_of(&check.log);
            let log = logs.entry(name.clone()).or_insert_with(|| Log::new(name, kind, 0));
            log.kind = kind;
            log.is_reported = true;
            log.finish(check);
            log.measure(&check.log);
        }

        let mut latest_run = logs.remove(RUN);
        let mut files: Vec<_> = std::fs::read_dir(&folder).into_iter().flatten().flatten().collect();
        files.sort_by_cached_key(|file| Reverse(modified_ms(&file.path())));
        for path in files.iter().map(std::fs::DirEntry::path) {
            let name = name_of(&path);
            let kind = match name.split('-').next() {
                Some("check") => Kind::Check,
                Some("command") if run_command.is_some() => Kind::Run,
                Some("setup") => Kind::Setup,
                Some("findings") => Kind::Findings,
                Some("measure") => Kind::Benchmark,
                _ => continue,
            };
            // The journal doesn't name a command's log, but only the latest run can have written since it began.
            let wrote_it = |run: &mut Log| kind == Kind::Run && modified_ms(&path) + CLOCK_SLACK_MS >= run.at_ms;
            let log = match latest_run.take_if(wrote_it) {
                Some(run) => logs.entry(name.clone()).or_insert(Log { name, ..run }),
                None => logs.entry(name.clone()).or_insert_with(|| Log::new(name, kind, 0)),
            };
            log.measure(&path);
        }

        let mut logs: Vec<_> = logs.into_values().chain(latest_run).collect();
        logs.sort_by_key(|log| {
            let is_reported_failure = log.is_reported && log.ending == Some(Ending::Failed);
            Reverse((log.ending == Some(Ending::Running), is_reported_failure, log.is_reported, log.at_ms))
        });
        Ok(logs)
    }

    /// The file of one of [`Orchestrator::logs`].
    pub(crate) async fn log_path(&self, id: &str, name: &str) -> Result<PathBuf> {
        let id = self.resolve(id).await?;
        let mut own = std::fs::read_dir(self.store().logs(&id)).into_iter().flatten().flatten();
        if let Some(file) = own.find(|file| file.file_name() == name) {
            return Ok(file.path());
        }
        // A task's verdict may come from a check of its plan's, or the other way round.
        let work = self.store().work(&id).await?;
        let found = reported(&work).map(|(_, check)| check.log.clone()).find(|log| name_of(log) == name);
        found.ok_or_else(|| Failure::new(Code::NotFound, format!("{id} has no log `{name}`")))
    }

    /// Each check by the name of its log, and the latest run of the task's own command as [`RUN`].
    async fn recorded_runs(&self, work: &Work, run_command: Option<&str>) -> Result<HashMap<String, Log>> {
        let mut logs = HashMap::<String, Log>::new();
        let mut events = self.history(work.id()).await?;
        while let Some(event) = events.try_next().await? {
            let started = |name: String, kind, command| Log {
                command: Some(command),
                ending: Some(Ending::Running),
                ..Log::new(name, kind, event.at_ms)
            };
            match event.kind {
                _ if event.id != *work.id() => {}
                EventKind::CheckStarted { command, log } => {
                    logs.insert(name_of(&log), started(name_of(&log), Kind::Check, command));
                }
                EventKind::CheckFinished { check } => {
                    logs.get_mut(&name_of(&check.log)).into_iter().for_each(|log| log.finish(&check));
                }
                EventKind::ToolStarted { .. } if let Some(command) = run_command => {
                    let log = Log { is_reported: true, ..started(RUN.to_owned(), Kind::Run, command.to_owned()) };
                    logs.insert(RUN.to_owned(), log);
                }
                EventKind::ToolFinished { ok, text, .. } if let Some(log) = logs.get_mut(RUN) => {
                    log.ending = Some(if ok { Ending::Passed } else { Ending::Failed });
                    log.digest = Some(text);
                }
                EventKind::Started { .. } | EventKind::Finished { .. } => logs.values_mut().for_each(Log::stop),
                _ => {}
            }
        }
        if work.status().is_finished() {
            logs.values_mut().for_each(Log::stop);
        }
        Ok(logs)
    }
}

/// Stands for the log of a `run` task's command until its file is found.
const RUN: &str = "command";

impl Log {
    fn new(name: String, kind: Kind, at_ms: u64) -> Self {
        Self { name, kind, command: None, ending: None, is_reported: false, at_ms, bytes: None, digest: None }
    }

    fn finish(&mut self, check: &CheckResult) {
        self.command = Some(check.command.clone());
        self.ending = Some(if check.passed { Ending::Passed } else { Ending::Failed });
        self.digest = check.digest.clone().filter(|_| self.is_reported);
    }

    fn stop(&mut self) {
        if self.ending == Some(Ending::Running) {
            self.ending = Some(Ending::Stopped);
        }
    }

    fn measure(&mut self, file: &Path) {
        self.bytes = file.metadata().ok().filter(std::fs::Metadata::is_file).map(|about| about.len());
        if self.at_ms == 0 {
            self.at_ms = modified_ms(file);
        }
    }
}

/// The checks that the outcome reports. A plan's goal may be its check too.
fn reported(work: &Work) -> impl Iterator<Item = (Kind, &CheckResult)> {
    let goal = if let Work::Plan(plan) = work { plan.goal.as_ref() } else { None };
    goal.map(|goal| (Kind::Goal, goal)).into_iter().chain(work.check().map(|check| (Kind::Check, check)))
}

fn name_of(log: &Path) -> String {
    log.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn modified_ms(file: &Path) -> u64 {
    let modified = file.metadata().and_then(|about| about.modified()).ok();
    modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map_or(0, |since| since.as_millis() as u64)
}
