//! What coordinators and runners say to each other, as JSON.

use serde::{Deserialize, Serialize};

use super::logs::Logs;
use crate::model::{EventKind, Failure, Id, Oid};
use crate::store::{Request, SentCommand, Session, StoredState, StoredTask};

/// A runner takes only offers of its own protocol.
pub const PROTOCOL: u32 = 1;

/// From the coordinator.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Down {
    /// The offer was not a dead coordinator's. The dossier may take much longer.
    Welcome,
    Dossier(Box<Dossier>),
    Commands(Vec<SentCommand>),
    Cancel,
}

/// From the runner.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Up {
    /// With commits that need not be sent.
    Hello {
        runner: String,
        known: Vec<Oid>,
    },
    Report(Box<Report>),
    /// It could not begin, or could not report.
    Failed {
        runner: String,
        failure: Failure,
    },
}

/// All that a worker would read from the coordinator's journal and repository.
#[derive(Deserialize, Serialize)]
pub struct Dossier {
    pub job: Id,
    pub checkout: String,
    pub request: Request,
    pub record: StoredTask,
    pub start: Oid,
    /// The work so far.
    pub files: Oid,
    pub session: Option<Session>,
    /// The names of other sessions that its next stage must not take.
    #[serde(default)]
    pub namesakes: Vec<String>,
    pub earlier: Vec<StoredTask>,
    pub conversation: Vec<EventKind>,
    pub commands: Vec<SentCommand>,
    /// The only settings that cross: `project`, `budget` and `session`.
    /// The sandbox, the engine, extensions and declared tools are the runner's own.
    pub settings: [serde_json::Value; 3],
    /// Those that the news for the model may point to.
    pub logs: Option<Logs>,
    pub traceparent: Option<String>,
    /// An object, unless the runner has every commit.
    pub bundle: Option<String>,
    /// Where the history of a shallow clone ends.
    pub shallow: Vec<Oid>,
}

/// New steps, with the state and the files that go with the last of them.
#[derive(Deserialize, Serialize)]
pub struct Report {
    pub events: Vec<EventKind>,
    #[serde(flatten)]
    pub state: StoredState,
    pub session: Option<Session>,
    pub files: Option<Oid>,
    pub bundle: Option<String>,
    /// Present in the last report.
    pub logs: Option<Logs>,
}
