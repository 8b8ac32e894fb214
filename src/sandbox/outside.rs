//! Runs a program that the user has allowed outside the sandbox. None of its processes outlives it.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use super::keeper::{Keeper, Restrictions, children};
use crate::config::Environment;

/// Linux's limit.
const MAX_WORD_BYTES: usize = 128 << 10;

/// Dropping it kills the program and all that it started, as brant's own death does.
pub struct Outside {
    keeper: Keeper,
}

impl Outside {
    /// The program gets `env` less the engine's key. A relative folder on PATH is dropped, since it could be a worker's.
    pub fn spawn(
        words: &[String],
        dir: &Path,
        env: &Environment,
    ) -> io::Result<(Self, ChildStdin, ChildStdout, ChildStderr)> {
        // If the exec itself failed, `spawn` would wait for the keeper, which waits for brant.
        if words.iter().any(|word| word.len() >= MAX_WORD_BYTES)
            || words.iter().map(String::len).sum::<usize>() > 4 * MAX_WORD_BYTES
        {
            return Err(io::Error::other("the command is too long"));
        }
        words
            .first()
            .and_then(|program| env.find_program(program))
            .ok_or_else(|| io::Error::other("there is no such program"))?;
        let folders: Vec<_> =
            env.get("PATH").unwrap_or("/usr/bin:/bin").split(':').filter(|folder| folder.starts_with('/')).collect();
        let is_own = |name: &str| name == "QWEN_API_KEY" || (name.starts_with("BRANT_") && name.contains("__"));
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"exec "$@""#, "sh"]).args(words).current_dir(dir).env_clear();
        command.envs(env.iter().filter(|(name, _)| !is_own(name))).env("PATH", folders.join(":"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut keeper = Keeper::spawn(command, Restrictions::default(), &File::open("/dev/null")?)?;
        match (keeper.process.stdin.take(), keeper.process.stdout.take(), keeper.process.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => Ok((Self { keeper }, stdin, stdout, stderr)),
            _ => Err(io::Error::other("its pipes are missing")),
        }
    }

    /// Lets its processes live on, such as a build server that it started.
    pub async fn release(mut self) {
        let _ = self.keeper.process.kill().await;
    }

    /// Like [`Self::stop`], once it has ended by itself or `grace` is over.
    pub async fn stop_within(self, grace: Duration) {
        let ended = async {
            // One child is the keeper's own.
            while children(self.keeper.id()).len() > 1 {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let _ = tokio::time::timeout(grace, ended).await;
        self.stop().await;
    }

    /// Like dropping it, and returns when all of its processes are gone.
    pub async fn stop(self) {
        self.keeper.stop().await;
    }
}
