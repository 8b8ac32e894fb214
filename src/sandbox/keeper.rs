//! Starts a sandbox under a keeper, which makes sure that no process outlives it.
//!
//! The keeper is a small shell outside the confinement. Orphans are handed to it, however they left
//! their process group. It waits for brant's end of a pipe to close, as it does even on SIGKILL,
//! and then kills until it has no child left. It is a shell because brant may be a library in
//! someone else's program, with no helper binary to run.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use seccompiler::BpfProgram;
use tokio::process::{Child, Command};

/// Waiting for a subshell is what makes a shell reap its other children.
const SCRIPT: &CStr = c"(read -r _)
while children=; read -r children </proc/$$/task/$$/children; [ -n \"$children\" ]; do
    for child in $children; do kill -9 -$child $child; done
    (:)
done";

const NICENESS: i32 = 5;

#[derive(Default)]
pub struct Restrictions {
    pub landlock: Option<OwnedFd>,
    pub seccomp: Option<BpfProgram>,
}

pub struct Keeper {
    pub(super) process: Child,
    lifeline: PipeWriter,
}

impl Keeper {
    /// Runs `command` under `restrictions`. The keeper holds `lock` open for as long as it lives.
    pub fn spawn(mut command: Command, restrictions: Restrictions, lock: &File) -> io::Result<Self> {
        let (keepers_end, lifeline) = io::pipe()?;
        let (pipe, lock) = (keepers_end.as_raw_fd(), lock.as_raw_fd());
        // SAFETY: the closure runs after a fork, and makes only system calls, on memory and
        // descriptors that were ready before it.
        unsafe { command.pre_exec(move || split(pipe, lock, &restrictions)) };
        Ok(Self { process: command.spawn()?, lifeline })
    }

    pub fn id(&self) -> u32 {
        self.process.id().unwrap_or_default()
    }

    /// Kills everything in the sandbox, and returns when it is gone.
    pub async fn stop(mut self) {
        drop(self.lifeline);
        // An error means that it has been waited for already.
        let _ = self.process.wait().await;
    }
}

fn succeeded(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Forks again: the parent becomes the keeper, and the child returns to run the confined command.
unsafe fn split(pipe: RawFd, lock: RawFd, restrictions: &Restrictions) -> io::Result<()> {
    // SAFETY: plain system calls; every pointer is to a static or to this frame.
    unsafe {
        // Descriptors that brant inherited must not leak in.
        if libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC) < 0 {
            (3..4096).for_each(|descriptor| _ = libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC));
        }
        succeeded(libc::setsid())?;
        succeeded(libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))?;
        let child = libc::fork();
        succeeded(child)?;
        if child == 0 {
            return confine(restrictions);
        }
        libc::dup2(pipe, 0);
        libc::dup2(libc::open(c"/dev/null".as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC), 1);
        libc::dup2(1, 2);
        libc::fcntl(lock, libc::F_SETFD, 0);
        libc::chdir(c"/".as_ptr());
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
            libc::signal(signal, libc::SIG_IGN);
        }
        let arguments = [c"brant-keeper".as_ptr(), c"-c".as_ptr(), SCRIPT.as_ptr(), std::ptr::null()];
        libc::execve(c"/bin/sh".as_ptr(), arguments.as_ptr(), [std::ptr::null()].as_ptr());
        let error = io::Error::last_os_error();
        libc::kill(child, libc::SIGKILL);
        Err(error)
    }
}

unsafe fn confine(restrictions: &Restrictions) -> io::Result<()> {
    // SAFETY: plain system calls; every pointer is to a static, to this frame or to `restrictions`.
    unsafe {
        succeeded(libc::setsid())?;
        // When cores or memory run short, builds should yield before the model server does.
        libc::nice(NICENESS);
        let score = libc::open(c"/proc/self/oom_score_adj".as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
        libc::write(score, c"1000".as_ptr().cast(), 4);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        if let Some(ruleset) = &restrictions.landlock {
            // Root keeps its name and loses its powers, and no program can give them back.
            let (version_3_for_self, no_capabilities) = ([0x2008_0522_u32, 0], [0_u32; 6]);
            succeeded(libc::syscall(libc::SYS_capset, version_3_for_self.as_ptr(), no_capabilities.as_ptr()))?;
            succeeded(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))?;
            succeeded(libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0))?;
        }
    }
    let filter = restrictions.seccomp.as_ref().map_or(Ok(()), |filter| seccompiler::apply_filter(filter));
    filter.map_err(|_| io::Error::last_os_error())
}

/// The processes that `process` started and that are still there.
pub fn children(process: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok());
    lists.flat_map(|list| list.split_whitespace().filter_map(|id| id.parse().ok()).collect::<Vec<_>>()).collect()
}
