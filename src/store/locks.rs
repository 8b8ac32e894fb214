//! File locks, which tell other processes who is at work. The kernel frees them when a process dies.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::time::Duration;

use super::Store;
use crate::model::{Code, Id, OrFail, Result, digest_of};

const COMMANDS: &str = "commands";
const PAUSE: &str = "pause of commands";

#[derive(Debug)]
pub struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that was forked a moment ago has the file open too.
        let _ = self.0.unlock();
    }
}

impl Store {
    pub(super) fn lock_path(&self, name: &str) -> PathBuf {
        self.home.join("locks").join(digest_of(name.as_bytes()))
    }

    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        self.try_with(name, File::try_lock)
    }

    pub fn try_share(&self, name: &str) -> Result<Option<Lock>> {
        self.try_with(name, File::try_lock_shared)
    }

    fn try_with(&self, name: &str, lock: fn(&File) -> Result<(), TryLockError>) -> Result<Option<Lock>> {
        let path = self.lock_path(name);
        let file = std::fs::create_dir_all(self.home.join("locks"))
            .and_then(|()| File::create(&path))
            .or_fail(Code::Io, path.display())?;
        match lock(&file) {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).or_fail(Code::Io, path.display()),
        }
    }

    /// Waits for a lock, in a way that can be cancelled.
    pub async fn lock(&self, name: &str) -> Result<Lock> {
        loop {
            match self.try_lock(name)? {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    /// Lets one command run beside any others, unless some process is measuring or waiting to.
    pub fn try_command(&self) -> Result<Option<Lock>> {
        if self.is_held(PAUSE) { Ok(None) } else { self.try_share(COMMANDS) }
    }

    /// Keeps every process from starting commands, and waits for those that are running.
    pub async fn pause_commands(&self) -> Result<[Lock; 2]> {
        Ok([self.lock(PAUSE).await?, self.lock(COMMANDS).await?])
    }

    /// Says that a daemon is about to go on with the job, which so stops being `interrupted`.
    pub fn claim(&self, job: &Id) -> Option<Lock> {
        self.try_lock(&format!("claim\0{job}")).ok().flatten()
    }

    /// Whether a live process runs the job, or is about to.
    pub fn is_alive(&self, job: &Id) -> bool {
        self.is_held(job) || self.is_held(&format!("claim\0{job}"))
    }

    /// Whether a live process holds this lock. A job's lock has the job's id for a name.
    pub fn is_held(&self, name: &str) -> bool {
        File::open(self.lock_path(name)).is_ok_and(|file| file.try_lock_shared().map(|()| Lock(file)).is_err())
    }
}
