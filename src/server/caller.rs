//! What differs between callers: how they spell a folder, and what their shell can run.

use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::model::{Code, Failure, Result};
use crate::protocols::text::{clip, shell_quote};
use crate::protocols::windows_path::is_windows_path;

/// The folder that a caller means. `own` is the one that the server was started in.
pub fn folder(given: Option<&str>, own: Option<&Path>, config: &Config) -> Result<PathBuf> {
    let invalid = |why: &str| {
        Failure::new(Code::InvalidInput, format!("`cwd` {why}"))
            .hint("Give the repository's absolute path on this machine.")
    };
    let dir = match (given, own) {
        (Some(path), _) if is_windows_path(path) => {
            let wsl =
                config.env.wsl().ok_or_else(|| invalid("is a Windows path, and brant is not running under WSL"))?;
            wsl.to_linux(path).ok_or_else(|| invalid("is a network share or lies in another WSL distribution"))?
        }
        (Some(path), own) => own.unwrap_or(Path::new("")).join(config.env.expand(Path::new(path))),
        (None, own) => own.ok_or_else(|| invalid("is missing"))?.to_owned(),
    };
    match (dir.is_absolute(), dir.is_dir()) {
        (false, _) => Err(invalid("is relative")),
        (true, false) => Err(invalid(&format!("is not a folder: {}", clip(&dir.to_string_lossy(), 300)))),
        (true, true) => Ok(dir),
    }
}

/// A command that blocks until the work has ended, and prints its outcome, whatever becomes of the daemon.
pub fn wait_command(id: &str, port: Option<u16>, is_windows: bool, config: &Config) -> String {
    let curl = |port: u16, retries: u32| {
        format!(
            "-fsS --noproxy 127.0.0.1 --retry {retries} --retry-delay 1 --retry-all-errors http://127.0.0.1:{port}/task/{id}/wait"
        )
    };
    let program = super::registry::Program::installed().map_or("brant".into(), |program| program.path);
    let [home, program] = [&config.home, &program].map(|path| shell_quote(&path.to_string_lossy()).into_owned());
    let own = format!("BRANT_HOME={home} {program} wait {id} --json");
    match port {
        // No one line has a fallback in both cmd and Windows PowerShell.
        Some(port) if is_windows => format!("curl.exe {}", curl(port, 300)),
        Some(port) if config.env.find_program("curl").is_some() => format!("curl {} || {own}", curl(port, 2)),
        _ => own,
    }
}
