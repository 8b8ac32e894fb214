//! The JSON in which states are stored, and sent to runners. Readers pass over fields that they don't know.
//!
//! A task's state is its `progress`. Its `outcome` is a copy for queries, and for runners of format 1. That format
//! spread the state over both and had no phases, versions or codes for warnings, so a reader derives them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::model::{Evolve, Notice, NoticeCode, Task};
use crate::policy::lifecycle::{PlanState, TaskState};
use crate::policy::sessions::split_stage;

type Object = Map<String, Value>;

/// How the warnings of format 1 begin, for those that a program acts on.
const WARNING_CODES: &[(&str, NoticeCode)] = &[
    ("the work starts from a snapshot", NoticeCode::SnapshotBase),
    ("this folder is no git repository", NoticeCode::NoRepository),
    ("this builds on", NoticeCode::BuildsOnSession),
    ("this includes", NoticeCode::IncludesUnfinished),
    ("it is queued because", NoticeCode::WaitingForRunner),
    ("nothing was applied", NoticeCode::NotApplied),
    ("the latest changes could not be saved", NoticeCode::UnsavedChanges),
];

/// The fields that a plain task is written without, so that runners of format 1 can read it.
const OCCASIONAL_TASK_FIELDS: &[&str] = &[
    "run",
    "rewrite",
    "sweep",
    "rounds",
    "pilot",
    "attempts",
    "review",
    "allow_weakening",
    "output_schema",
    "engine",
    "last_engine",
    "message",
    "squash",
    "added",
];

#[derive(Clone, Deserialize, Serialize)]
pub struct StoredState {
    pub outcome: Object,
    pub progress: Object,
}

/// A task with its state.
#[derive(Clone, Deserialize, Serialize)]
pub struct StoredTask {
    pub task: Value,
    #[serde(flatten)]
    pub state: StoredState,
}

impl StoredState {
    pub fn of_task(state: &TaskState) -> Self {
        Self { outcome: object(&state.clone().outcome()), progress: object(state) }
    }

    pub fn of_plan(state: &PlanState) -> Self {
        let mut outcome = object(state);
        let progress = outcome.remove("landing").map(|landing| object(&landing)).unwrap_or_default();
        let shown = state.clone().outcome();
        outcome.insert("status".into(), json!(shown.status));
        outcome.insert("warnings".into(), json!(shown.warnings));
        outcome.insert("tasks".into(), json!([]));
        Self { outcome, progress }
    }

    pub fn into_task(self, task: Task) -> serde_json::Result<TaskState> {
        let mut fields = Value::Object(self.outcome.into_iter().chain(self.progress).collect());
        if fields["phase"].is_null() {
            let is_handed_in = fields["handed_in"] == true;
            fields["handed_in"] = is_handed_in.into();
            fields["phase"] = json!(match fields["status"].as_str() {
                Some("completed") => "completed",
                _ if fields["is_landing"] == true => "landing",
                Some("queued" | "running") if is_handed_in => "handed_in",
                Some("running") => "working",
                Some("queued") => "queued",
                _ => "ended",
            });
            let session = fields["session_id"].as_str().map(|name| split_stage(name).map_or(name, |(first, _)| first));
            fields["session"] = json!(session);
            complete_format_1(&mut fields);
        }
        Ok(TaskState::deserialize(fields)?.with_task(task))
    }

    pub fn into_plan(self) -> serde_json::Result<PlanState> {
        let mut fields = Value::Object(self.outcome);
        if !self.progress.is_empty() {
            fields["landing"] = self.progress.into();
        }
        if fields["phase"].is_null() {
            let status = fields["status"].as_str().filter(|status| ["queued", "running", "completed"].contains(status));
            fields["phase"] = json!(status.unwrap_or("ended"));
            // A plan's own conflict can only have been with the user's files.
            let has_all_landed = fields["status"] == "completed" || fields["status"] == "conflict";
            fields["is_confirmed"] = has_all_landed.into();
            complete_format_1(&mut fields);
        }
        PlanState::deserialize(fields)
    }
}

impl StoredTask {
    pub fn of(state: &TaskState) -> Self {
        Self { task: json!(state.task()), state: StoredState::of_task(state) }
    }

    pub fn read(self) -> serde_json::Result<TaskState> {
        self.state.into_task(read_task(self.task)?)
    }
}

fn read_task(stored: Value) -> serde_json::Result<Task> {
    let mut known = json!(Task::prompt(""));
    for name in OCCASIONAL_TASK_FIELDS {
        known[name] = Value::Null;
    }
    known_fields(stored, &known)
}

fn complete_format_1(fields: &mut Value) {
    let notice = |warning: &str| {
        let known = WARNING_CODES.iter().find(|(start, _)| warning.starts_with(start));
        Notice::new(known.map_or(NoticeCode::Other, |(_, code)| *code), warning)
    };
    let warnings = fields["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str);
    fields["notices"] = json!(warnings.map(notice).collect::<Vec<_>>());
    fields["version"] = 0.into();
}

fn object(value: &impl Serialize) -> Object {
    if let Value::Object(fields) = json!(value) { fields } else { Object::new() }
}

/// Reads the fields that `known` has too. The public types refuse others, since in a request those are misspellings.
pub fn known_fields<T: DeserializeOwned>(mut given: Value, known: &impl Serialize) -> serde_json::Result<T> {
    fn prune(given: &mut Value, known: &Value) {
        if let (Value::Object(given), Value::Object(known)) = (given, known) {
            given.retain(|name, value| known.get(name).inspect(|known| prune(value, known)).is_some());
        }
    }
    prune(&mut given, &json!(known));
    T::deserialize(given)
}

pub fn read_tasks<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Task>, D::Error> {
    let tasks = Vec::<Value>::deserialize(deserializer)?.into_iter().map(read_task);
    tasks.collect::<Result<_, _>>().map_err(serde::de::Error::custom)
}

pub fn read_evolve<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Evolve>, D::Error> {
    known_fields(Value::deserialize(deserializer)?, &Evolve::default()).map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Action, Added, Budget, Source, Sweep};

    #[test]
    fn a_task_is_read_with_every_field_that_it_was_stored_with() {
        let (text, texts) = (Some("text".to_owned()), vec!["text".to_owned()]);
        // With no `..`, so that a new field can't be forgotten.
        let task = Task {
            name: "name".into(),
            action: Action::Run("true".into()),
            after: texts.clone(),
            for_each: text.clone(),
            sweep: Some(Sweep::new(Source::Command("lint".into()))),
            rounds: Some(2),
            pilot: Some(3),
            attempts: Some(4),
            review: text.clone(),
            allow_weakening: true,
            output_schema: Some(json!({"type": "string"})),
            engine: text.clone(),
            last_engine: text.clone(),
            message: text.clone(),
            squash: true,
            scope: texts.clone(),
            check: text.clone(),
            staged: true,
            allow_empty: true,
            read_only: true,
            session: text.clone(),
            effort: text,
            budget: Budget { turns: Some(5), tokens: Some(6), timeout_secs: Some(7) },
            extensions: texts.clone(),
            tools: texts.clone(),
            labels: texts,
            added: Some(Added::Closing),
            origin: None,
        };
        let mut stored = json!(task);
        stored["from_a_later_release"] = true.into();
        assert_eq!(read_task(stored).unwrap(), task);
    }
}
