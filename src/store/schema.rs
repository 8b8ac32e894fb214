//! The journal's tables, and the steps from each version of them to the next.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use reqwest::Url;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::model::{Code, Failure, OrFail, Result};

/// Step N takes a journal from version N to N + 1. A released step never changes.
const MIGRATIONS: &[&str] = &[FORMAT_1, FORMAT_2];

const FORMAT_1: &str = "
    CREATE TABLE jobs (
        id TEXT PRIMARY KEY,
        repo TEXT NOT NULL,
        request TEXT NOT NULL,
        created_ms INTEGER NOT NULL,
        caller TEXT
    );
    CREATE TABLE work (
        id TEXT PRIMARY KEY,
        job_id TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
        name TEXT NOT NULL,
        task TEXT,
        status TEXT NOT NULL,
        outcome TEXT NOT NULL,
        progress TEXT NOT NULL
    );
    CREATE INDEX work_of_job ON work (job_id);
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        work_id TEXT NOT NULL REFERENCES work ON DELETE CASCADE,
        job_id TEXT NOT NULL,
        conversation TEXT,
        at_ms INTEGER NOT NULL,
        body TEXT NOT NULL
    );
    CREATE INDEX events_of_work ON events (work_id, seq);
    CREATE INDEX events_of_job ON events (job_id, seq);
    CREATE INDEX events_of_conversation ON events (conversation, seq) WHERE conversation IS NOT NULL;
    CREATE TABLE commands (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        work_id TEXT NOT NULL REFERENCES work ON DELETE CASCADE,
        job_id TEXT NOT NULL,
        kind TEXT NOT NULL,
        body TEXT
    );
    CREATE INDEX commands_of_work ON commands (work_id);
    CREATE INDEX commands_of_job ON commands (job_id);
    CREATE TABLE tool_runs (
        seq INTEGER PRIMARY KEY,
        body TEXT NOT NULL
    );
    CREATE TABLE sessions (
        repo TEXT NOT NULL,
        name TEXT NOT NULL,
        state TEXT NOT NULL,
        PRIMARY KEY (repo, name)
    );
";

const FORMAT_2: &str = "
    CREATE TABLE checkouts (
        key TEXT PRIMARY KEY,
        path TEXT NOT NULL,
        identity TEXT UNIQUE
    );
    INSERT INTO checkouts (key, path) SELECT DISTINCT repo, repo FROM jobs;
    CREATE TABLE verdicts (
        seq INTEGER PRIMARY KEY,
        job_id TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
        session TEXT,
        tree TEXT NOT NULL,
        command TEXT NOT NULL,
        passed INTEGER NOT NULL,
        result TEXT NOT NULL
    );
    CREATE INDEX verdicts_of_tree ON verdicts (tree, command);
    CREATE INDEX verdicts_of_job ON verdicts (job_id);
    UPDATE work SET progress = json_set(progress,
        '$.last_steer', (SELECT coalesce(max(seq), 0) FROM commands WHERE work_id = work.id AND kind = 'steer'),
        '$.extra_turns', (SELECT min(coalesce(sum(body), 0), 1 << 31) FROM commands WHERE work_id = work.id AND kind = 'extend'))
    WHERE task IS NOT NULL;
    UPDATE work SET progress = json_set(progress, '$.is_landing', json('true')) WHERE id IN
        (SELECT value ->> 0 FROM work plan, json_each(plan.progress, '$.tasks') WHERE plan.task IS NULL);
";

const LOCK_PATIENCE: Duration = Duration::from_secs(15);

/// Where nothing may be written, as in a lead agent's sandbox, the journal can still be read.
pub fn open(path: &Path) -> Result<Connection> {
    let here = |error| failure(error).at(path.display());
    // SQLite's switch to WAL doesn't wait for a rival, so processes that start together take turns.
    let turn = match std::fs::File::create(path.with_extension("lock")) {
        Err(error) if is_forbidden(&error) && path.exists() => None,
        turn => Some(turn.and_then(|turn| turn.lock().map(|()| turn)).or_fail(Code::JournalFailed, path.display())?),
    };
    let mut connection = if turn.is_some() { Connection::open(path) } else { open_to_read(path) }.map_err(here)?;
    connection.busy_timeout(LOCK_PATIENCE).map_err(here)?;
    let version =
        connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).map_err(here)? as usize;
    let Some(steps) = MIGRATIONS.get(version..) else {
        let message =
            format!("{} has format {version}, and this brant knows formats up to {}", path.display(), MIGRATIONS.len());
        return Err(Failure::new(Code::JournalTooNew, message));
    };
    if turn.is_some() || !steps.is_empty() {
        migrate(&mut connection, steps).map_err(here)?;
    }
    Ok(connection)
}

fn is_forbidden(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}

/// A reader needs the write-ahead log, and can't make it. It is absent only while nobody has the journal open.
fn open_to_read(path: &Path) -> rusqlite::Result<Connection> {
    let is_in_use = path.with_extension("sqlite-wal").exists();
    let mut address = Url::from_file_path(path).map_err(|()| rusqlite::Error::InvalidPath(path.into()))?;
    address.set_query(Some(if is_in_use { "mode=ro" } else { "immutable=1" }));
    Connection::open_with_flags(address.as_str(), OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)
}

fn migrate(connection: &mut Connection, steps: &[&str]) -> rusqlite::Result<()> {
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;")?;
    if steps.is_empty() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    steps.iter().try_for_each(|step| transaction.execute_batch(step))?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    transaction.commit()
}

pub fn failure(error: rusqlite::Error) -> Failure {
    let failure = Failure::new(Code::JournalFailed, format!("the journal: {error}"));
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => Failure::new(Code::DiskFull, failure.message),
        Some(ErrorCode::DatabaseBusy) => failure.hint("Another program holds it locked. Close that program."),
        Some(ErrorCode::ReadOnly) => failure.hint("Run this outside your sandbox, or where BRANT_HOME can be written."),
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            failure.hint("Move the file aside. Finished work is still on its git refs.")
        }
        _ => failure,
    }
}
