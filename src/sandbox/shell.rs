//! One sandbox, and the commands that run in it.
//!
//! Starting a sandbox costs several times what a command does, so a shell stays in it and reads
//! commands from a socket. Each command writes to a pipe of its own, which a server that it leaves
//! in the background can keep without holding up the call.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use cap_std::fs::Dir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::keeper::{self, Keeper, Restrictions};
use super::output::{Capture, HEAD_BYTES};
use super::watchdog::Watchdog;
use super::{Host, Mechanism, Spec, landlock, seccomp};
use crate::model::{Code, Failure, OrFail, Result};
use crate::protocols::text::shell_quote;

/// Linux takes no argument longer than 128 KiB.
const MAX_COMMAND_BYTES: usize = 120 << 10;
const MAX_OUTPUT_BYTES: usize = 1 << 30;
/// Scripts often end with `kill 0`, which the shell that reads commands must survive.
const GREETING: &[u8] = b"trap : HUP INT TERM; exec 2>/dev/null; echo ready\n";

#[derive(Clone, Debug)]
pub struct Command {
    pub text: String,
    pub timeout: Duration,
    pub log: PathBuf,
    /// The log is written only for output of at least this many bytes.
    pub log_after: usize,
    /// How much is kept of the output's start, besides its end.
    pub head_bytes: usize,
}

#[derive(Debug)]
pub struct Output {
    pub end: End,
    /// Standard output and error together, bounded and printable.
    pub text: String,
    pub log: Option<PathBuf>,
    pub elapsed: Duration,
}

/// How a command ended. Unless it exited, everything else in the sandbox was stopped with it.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    Exited(i32),
    TimedOut(Duration),
    Stopped(String),
    Cancelled,
}

impl End {
    pub fn is_success(&self) -> bool {
        *self == Self::Exited(0)
    }
}

impl std::fmt::Display for End {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exit code {code}"),
            Self::TimedOut(after) => write!(f, "timed out after {:.1} s", after.as_secs_f64()),
            Self::Stopped(why) => write!(f, "stopped: {why}"),
            Self::Cancelled => f.write_str("cancelled"),
        }
    }
}

/// A running sandbox. Dropping it kills everything inside.
pub struct Sandbox {
    channel: Lines<BufReader<UnixStream>>,
    watchdog: Watchdog,
    root: Dir,
    pipe_path: PathBuf,
    shell: &'static str,
}

impl Sandbox {
    pub async fn start(host: &Host, spec: &Spec) -> Result<Self> {
        Self::launch(host, spec).await.or_fail(Code::SandboxFailed, "the sandbox did not start")
    }

    async fn launch(host: &Host, spec: &Spec) -> io::Result<Self> {
        [spec.home(), spec.temp(), spec.control()].iter().try_for_each(std::fs::create_dir_all)?;
        host.grants.furnish(&Dir::open_ambient_dir(spec.home(), cap_std::ambient_authority())?, spec);
        let (mut command, restrictions) = match &host.mechanism {
            Mechanism::Namespaces(bubblewrap) => (
                bubblewrap.command(&host.grants, spec)?,
                Restrictions { landlock: None, seccomp: Some(seccomp::for_namespaces()?) },
            ),
            Mechanism::Landlock(abi) => {
                let ruleset = landlock::ruleset(*abi, &host.grants, spec)?;
                let filter = seccomp::for_landlock(*abi, spec.network)?;
                (
                    landlock::command(&host.grants, spec)?,
                    Restrictions { landlock: Some(ruleset), seccomp: Some(filter) },
                )
            }
            Mechanism::None => (landlock::command(&host.grants, spec)?, Restrictions::default()),
        };
        // A socket, since a command could reopen a pipe through /proc and answer in the shell's place.
        let (mut ours, theirs) = UnixStream::pair()?;
        let theirs = theirs.into_std()?;
        theirs.set_nonblocking(false)?;
        let theirs = OwnedFd::from(theirs);
        command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
        ours.write_all(GREETING).await?;
        let keeper = Keeper::spawn(command, restrictions, &spec.lock)?;

        let mut channel = BufReader::new(ours).lines();
        let mut complaints = Vec::new();
        loop {
            match channel.next_line().await {
                Ok(Some(line)) if line == "ready" => break,
                Ok(Some(line)) => complaints.push(line),
                Ok(None) | Err(_) => return Err(io::Error::other(complaints.join("; "))),
            }
        }
        let root = Dir::open_ambient_dir(view_of_tree(host, spec, &keeper)?, cap_std::ambient_authority())?;
        let watchdog = Watchdog::start(keeper, host.limits.clone());
        Ok(Self {
            channel,
            watchdog,
            root,
            pipe_path: spec.control().join("output"),
            shell: host.grants.variables.shell,
        })
    }

    /// The worktree as commands see it, shared folders and all.
    pub fn root(&self) -> io::Result<Dir> {
        self.root.try_clone()
    }

    /// Runs a command. The sandbox comes back unless it had to be stopped.
    pub async fn run(mut self, command: &Command, cancel: &CancellationToken) -> Result<(Output, Option<Self>)> {
        let began = std::time::Instant::now();
        self.watchdog.set_busy(true);
        let mut capture = Capture::new(command.log.clone(), command.log_after, command.head_bytes);
        let end = self
            .converse(command, &mut capture, cancel)
            .await
            .or_fail(Code::SandboxFailed, "the command's output can't be read")?;
        self.watchdog.set_busy(false);
        let ((text, log), elapsed) = (capture.finish(), began.elapsed());
        Ok(match end {
            End::Exited(_) => (Output { end, text, log, elapsed }, Some(self)),
            _ => (Output { end: self.stop().await.map_or(end, End::Stopped), text, log, elapsed }, None),
        })
    }

    /// Whether it has been stopped from inside, or by a limit, since its last command.
    pub fn has_died(&mut self) -> bool {
        let socket = self.channel.get_ref().get_ref();
        matches!(
            rustix::net::recv(socket, &mut [0], rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT),
            Ok((0, _))
        )
    }

    /// Kills everything inside, and says which limit had done so already, if one had.
    pub async fn stop(self) -> Option<String> {
        drop(self.root);
        self.watchdog.stop().await
    }

    async fn converse(
        &mut self,
        command: &Command,
        capture: &mut Capture,
        cancel: &CancellationToken,
    ) -> io::Result<End> {
        let _ = std::fs::remove_file(&self.pipe_path);
        rustix::fs::mkfifoat(rustix::fs::CWD, &self.pipe_path, 0o600.into())?;
        let mut output = pipe::OpenOptions::new().open_receiver(&self.pipe_path)?;
        // With a writer of our own, reading waits for the command to open its end.
        let writer = pipe::OpenOptions::new().open_sender(&self.pipe_path)?;
        let pipe_path = shell_quote(&self.pipe_path.to_string_lossy()).into_owned();
        let line =
            format!("{} -c -- {} </dev/null >{pipe_path} 2>&1; echo $?\n", self.shell, shell_quote(&command.text));
        let died = || End::Stopped("the sandbox's own shell was killed".into());
        if self.channel.get_mut().write_all(line.as_bytes()).await.is_err() {
            return Ok(died());
        }
        let mut buffer = vec![0; 16 << 10];
        let timeout = tokio::time::sleep(command.timeout);
        tokio::pin!(timeout);
        let end = loop {
            tokio::select! {
                read = output.read(&mut buffer) => capture.push(&buffer[..read?]),
                line = self.channel.next_line() => break line.ok().flatten().and_then(|code| code.parse().ok()).map_or_else(died, End::Exited),
                () = &mut timeout => break End::TimedOut(command.timeout),
                () = cancel.cancelled() => break End::Cancelled,
            }
            if capture.total > MAX_OUTPUT_BYTES {
                break End::Stopped("it wrote more than 1 GiB of output".into());
            }
        };
        drop(writer);
        // What the command wrote is in the pipe by now, which holds 1 MiB at most.
        for _ in 0..=(1 << 20) / buffer.len() {
            match rustix::io::read(&output, &mut buffer) {
                Ok(0) => return Ok(end),
                Ok(length) => capture.push(&buffer[..length]),
                Err(_) => break,
            }
        }
        // Something in the background still writes, and would die of a closed pipe.
        tokio::spawn(async move { tokio::io::copy(&mut output, &mut tokio::io::sink()).await });
        Ok(end)
    }
}

impl Command {
    /// With a log, however short its output.
    pub fn new(text: &str, timeout: Duration, log: PathBuf) -> Self {
        Self { text: text.to_owned(), timeout, log, log_after: 0, head_bytes: HEAD_BYTES }
    }

    pub fn validate(text: &str) -> Result<()> {
        if text.len() > MAX_COMMAND_BYTES {
            return Err(Failure::new(Code::TooLarge, "the command is over the limit of 120 KiB")
                .hint("Put it in a script file."));
        }
        if text.trim().is_empty() || text.contains('\0') {
            return Err(Failure::new(Code::InvalidInput, "the command is empty, or holds a NUL character"));
        }
        Ok(())
    }
}

/// Under namespaces, the way in is through the root of a process inside.
fn view_of_tree(host: &Host, spec: &Spec, keeper: &Keeper) -> io::Result<PathBuf> {
    if !host.keeps_paths() {
        return Ok(spec.tree.clone());
    }
    let shell = keeper::children(keeper.id()).into_iter().flat_map(keeper::children).flat_map(keeper::children).next();
    let shell = shell.ok_or_else(|| io::Error::other("its shell is not to be found in /proc"))?;
    Ok(PathBuf::from(format!("/proc/{shell}/root")).join(spec.checkout.strip_prefix("/").unwrap_or(&spec.checkout)))
}
