//! How a daemon makes itself known: a lock, and the files under `daemon/` in BRANT_HOME.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::model::{Code, OrFail, Result, random_hex};

/// The name of the lock that the one daemon of a home holds.
pub const LOCK: &str = "daemon";

/// Shared by the daemons that have handed over to a newer one, and are finishing their work.
pub const DRAINING: &str = "draining daemons";

pub struct Registry(PathBuf);

/// The latest daemon. It is alive only while the lock is held.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Entry {
    pub pid: u32,
    pub port: u16,
    pub program: Program,
}

/// A `brant` binary, as it was when it was looked at.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Program {
    pub path: PathBuf,
    pub modified: SystemTime,
}

impl Program {
    /// Whatever now lies where this process's binary did.
    pub fn installed() -> Result<Self> {
        let own = std::env::current_exe().or_fail(Code::DaemonFailed, "finding brant's binary")?;
        let path = own.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(own.clone(), PathBuf::from);
        let modified =
            path.metadata().and_then(|about| about.modified()).or_fail(Code::DaemonFailed, path.display())?;
        Ok(Self { path, modified })
    }

    /// Whether it runs. One that is still being copied doesn't.
    pub async fn works(&self) -> bool {
        let version = tokio::process::Command::new(&self.path).arg("--version").output().await;
        version.is_ok_and(|version| version.status.success())
    }
}

impl Registry {
    pub fn of(home: &Path) -> Result<Self> {
        let folder = home.join("daemon");
        std::fs::create_dir_all(&folder).or_fail(Code::Io, folder.display()).map(|()| Self(folder))
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub fn entry(&self) -> Option<Entry> {
        serde_json::from_slice(&std::fs::read(self.0.join("info.json")).ok()?).ok()
    }

    pub fn enter(&self, entry: &Entry) -> Result<()> {
        let _ = std::fs::remove_file(self.0.join("stopped"));
        self.write("info.json", &serde_json::to_string(entry).or_fail(Code::Io, "the path of brant's binary")?)
    }

    /// Whether the user has stopped the daemon, and none has started since.
    pub fn is_stopped(&self) -> bool {
        self.0.join("stopped").exists()
    }

    pub fn mark_stopped(&self) -> Result<()> {
        self.write("stopped", "")
    }

    pub fn token(&self) -> Option<String> {
        let text = std::fs::read_to_string(self.0.join("token")).ok()?;
        Some(text.trim().to_owned())
            .filter(|token| token.len() >= 16 && token.bytes().all(|byte| byte.is_ascii_alphanumeric()))
    }

    /// The token stays the same from one daemon to the next, so that a client's registration goes on working.
    pub fn renew_token(&self) -> Result<String> {
        let token = self.token().unwrap_or_else(|| random_hex(32));
        self.write("token", &token).map(|()| token)
    }

    /// Atomically, and for the owner alone.
    fn write(&self, name: &str, text: &str) -> Result<()> {
        let (path, file) = (self.0.join(name), tempfile::NamedTempFile::new_in(&self.0));
        let written = file.and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| Ok(file.persist(&path)?)));
        written.map(drop).or_fail(Code::Io, path.display())
    }
}
