//! File locks, which tell other processes who is at work. The kernel frees them when a process dies.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::journal::Store;
use crate::model::{Code, Id, OrFail, Result, digest_of};

const COMMANDS: &str = "commands";
const PAUSE: &str = "pause of commands";

#[derive(Debug)]
pub struct Lock {
    file: File,
    /// Present if nobody else can have the lock, so that its file can go with it.
    path: Option<PathBuf>,
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.path.iter().for_each(|path| drop(std::fs::remove_file(path)));
        // Closing is not enough while a child that was forked a moment ago has the file open too.
        let _ = self.file.unlock();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Exclusive,
    Shared,
}

impl Store {
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        acquire(&self.lock_path(name), Mode::Exclusive, File::try_lock)
    }

    pub fn try_share(&self, name: &str) -> Result<Option<Lock>> {
        acquire(&self.lock_path(name), Mode::Shared, File::try_lock_shared)
    }

    /// Waits for a lock, in a way that can be cancelled.
    pub async fn lock(&self, name: &str) -> Result<Lock> {
        if let Some(lock) = self.try_lock(name)? {
            return Ok(lock);
        }
        let path = self.lock_path(name);
        let (granted, grant) = tokio::sync::oneshot::channel();
        // Not one of Tokio's threads, which a runtime waits for when it shuts down.
        let wait =
            move || granted.send(acquire(&path, Mode::Exclusive, |file| file.lock().map_err(TryLockError::Error)));
        std::thread::Builder::new().spawn(wait).or_fail(Code::Io, "waiting for a lock")?;
        grant.await.or_fail(Code::Crashed, "waiting for a lock")??.ok_or("it was refused").or_fail(Code::Io, "a lock")
    }

    /// Lets one command run beside any others, unless some process is measuring or waiting to.
    pub fn try_command(&self) -> Result<Option<Lock>> {
        if self.is_held(PAUSE) { Ok(None) } else { self.try_share(COMMANDS) }
    }

    /// Waits until the measurement that keeps commands from starting is over.
    pub async fn wait_out_pause(&self) -> Result<()> {
        self.lock(PAUSE).await.map(drop)
    }

    /// Keeps every process from starting commands, and waits for those that are running.
    pub async fn pause_commands(&self) -> Result<[Lock; 2]> {
        let pause = self.lock(PAUSE).await?;
        Ok([self.lock(COMMANDS).await?, pause])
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
        let is_locked = |file: File| file.try_lock_shared().map(|()| Lock { file, path: None }).is_err();
        File::open(self.lock_path(name)).is_ok_and(is_locked)
    }

    /// Deletes the files of the locks that nobody holds, as a killed process leaves them.
    pub fn clear_locks(&self) {
        for file in std::fs::read_dir(self.home().join("locks")).into_iter().flatten().flatten() {
            drop(acquire(&file.path(), Mode::Exclusive, File::try_lock));
        }
    }

    fn lock_path(&self, name: &str) -> PathBuf {
        self.home().join("locks").join(digest_of(name.as_bytes()))
    }
}

fn acquire(path: &Path, mode: Mode, lock: fn(&File) -> Result<(), TryLockError>) -> Result<Option<Lock>> {
    let attempt = || loop {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file = File::create(path)?;
        match lock(&file) {
            // Its last holder deleted it after it was opened here.
            Ok(()) if Some(file.metadata()?.ino()) != path.metadata().ok().map(|about| about.ino()) => {}
            Ok(()) => return Ok(Some(Lock { file, path: (mode == Mode::Exclusive).then(|| path.to_owned()) })),
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(TryLockError::Error(error)) => return Err(error),
        }
    };
    attempt().or_fail(Code::Io, path.display())
}
