//! Runs a tool's command under a launcher on its host.
//!
//! The launcher kills the command's whole tree when its own input closes, which is how a timeout reaches
//! another machine. When the command ends it prints a mark and the exit code on both streams. So a Windows
//! code keeps its 32 bits, 255 isn't taken for ssh's own, and a background child can't hold the call open.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdin;

use super::arguments::Arguments;
use super::host::{Host, Route};
use super::transcript::{Stream, Transcript};
use super::{ToolCode, ToolError};
use crate::config::Config;
use crate::model::random_hex;
use crate::protocols::declared::{Command, Dialect, Interpreter, Lines, Refusal, Template, Tool, windows_command_line};
use crate::protocols::text::shell_quote;
use crate::protocols::windows_path::is_windows_path;
use crate::sandbox::Outside;

/// Its job comes on its input, and it has no comments, since cmd takes a line of at most 8,191 characters.
const WINDOWS_LAUNCHER: &str = include_str!("launcher.ps1");
/// A process that has left the group is found by a variable that it inherited. Once the watcher has begun to kill, the
/// command's end must not stop it, and it looks again for processes that were forked meanwhile.
const POSIX_LAUNCHER: &str = r#"mark=$1 dir=$2; shift 2; exec 3<&0 </dev/null
(read -r _ <&3; trap '' TERM; for _ in 1 2 3; do for file in $(grep -ls "BRANT_RUN=$mark" /proc/[0-9]*/environ); do file=${file%/*}; kill -9 "${file#/proc/}"; done; done; kill -9 0) >/dev/null 2>&1 &
(cd -- "$dir" && export BRANT_RUN="$mark" && exec "$@") 3<&-
code=$?; kill $!; wait $! 2>/dev/null; echo "$mark$code"; echo "$mark$code" >&2"#;
/// By itself PowerShell exits with 1 for any program that failed.
const KEEP_EXIT_CODE: &str = "\nif (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE }; exit 1 }";
const CMD_LINE_LIMIT: usize = 8000;
/// How long a launcher has to kill its command before it is killed itself.
const GRACE: Duration = Duration::from_secs(3);

pub struct Launch {
    /// The command, as its author would recognise it.
    pub shown: String,
    words: Vec<String>,
    dir: PathBuf,
    input: String,
    mark: String,
}

impl Launch {
    pub fn new(
        tool: &Tool,
        arguments: &Arguments,
        host: &Host,
        dir: &Path,
        config: &Config,
    ) -> Result<Self, ToolError> {
        let refused = |Refusal { name, why }| ToolError::new(ToolCode::ToolArgInvalid, format!("`{name}` {why}"));
        let powershell = |script: &str| {
            let missing = || {
                ToolError::new(
                    ToolCode::PowershellNotAvailable,
                    format!("the host `{}` has no PowerShell on its PATH", host.name),
                )
            };
            host.powershell.as_deref().map(|program| encoded(program, script)).ok_or_else(missing)
        };
        let mut workdir = match (&host.route, tool.declared.workdir.as_deref().unwrap_or(".")) {
            (Route::Ssh(_), given) => given.strip_prefix("~/").unwrap_or(given).to_owned(),
            (_, given) if is_windows_path(given) => given.to_owned(),
            (_, given) => host.translate(
                &dir.join(config.env.expand(given.as_ref())).components().collect::<PathBuf>().to_string_lossy(),
            ),
        };
        // On Windows, `argv` is the program and its one string of arguments.
        let for_host = |argv: Vec<String>| {
            if host.is_windows { vec![argv[0].clone(), windows_command_line(&argv[1..])] } else { argv }
        };
        let (shown, argv) = match (&tool.command, tool.declared.interpreter) {
            (Command::Argv(words), _) => {
                let argv = Template::argv(words, host.is_windows, arguments).map_err(refused)?;
                (argv.iter().map(|word| shell_quote(word)).collect::<Vec<_>>().join(" "), for_host(argv))
            }
            (Command::Script(template), Interpreter::Powershell) => {
                let script =
                    template.script(Dialect::PowerShell { on_windows: host.is_windows }, arguments).map_err(refused)?;
                let mut argv = powershell(&format!("{script}{KEEP_EXIT_CODE}"))?;
                // Windows knows it by its name, and not by WSL's path to it.
                if host.is_windows {
                    argv[0] = argv[0].rsplit('/').next().unwrap_or_default().to_owned();
                }
                (script, for_host(argv))
            }
            (Command::Script(template), _) if host.is_windows => {
                let line = template.script(Dialect::Cmd, arguments).map_err(refused)?;
                if line.len() > CMD_LINE_LIMIT {
                    return Err(ToolError::new(
                        ToolCode::ToolArgInvalid,
                        "the command is over cmd's limit of 8,000 characters",
                    ));
                }
                // cmd can't start in a network folder, and can map one.
                let enter = if workdir.starts_with(r"\\") {
                    format!("pushd \"{}\" || exit 1 & ", std::mem::replace(&mut workdir, r"C:\".into()))
                } else {
                    String::new()
                };
                (line.clone(), vec!["cmd.exe".into(), format!("/d /v:off /s /c \"{enter}{line}\"")])
            }
            (Command::Script(template), _) => {
                let script = template.script(Dialect::Posix, arguments).map_err(refused)?;
                (script.clone(), vec!["sh".into(), "-c".into(), script])
            }
        };

        let mark = format!("brant-end-{}:", random_hex(16));
        let (launcher, input) = match host.is_windows {
            true => (
                powershell(WINDOWS_LAUNCHER)?,
                format!("{}\n", json!({"program": argv[0], "arguments": argv[1], "dir": workdir, "mark": mark})),
            ),
            false => (
                ["sh", "-c", POSIX_LAUNCHER, "sh", &mark, &workdir]
                    .map(str::to_owned)
                    .into_iter()
                    .chain(argv)
                    .collect(),
                String::new(),
            ),
        };
        let (words, dir) = match &host.route {
            Route::Ssh(ssh) if host.is_windows => (ssh.words(&launcher.join(" ")), ssh.folder.clone()),
            Route::Ssh(ssh) => (
                ssh.words(&launcher.iter().map(|word| shell_quote(word)).collect::<Vec<_>>().join(" ")),
                ssh.folder.clone(),
            ),
            Route::Local | Route::Wsl(_) => (launcher, config.home.clone()),
        };
        Ok(Self { shown, words, dir, input, mark })
    }

    /// The command's exit code.
    pub async fn run(
        &self,
        host: &Host,
        timeout: Duration,
        config: &Config,
        transcript: &mut Transcript<'_>,
    ) -> Result<i64, ToolError> {
        let unstarted =
            |error| ToolError::new(ToolCode::ToolFailed, format!("`{}` can't be run: {error}", self.words[0]));
        let (outside, stdin, stdout, stderr) =
            Outside::spawn(&self.words, &self.dir, &config.env).map_err(unstarted)?;
        let mut running = Running(Some((outside, stdin)));
        let (mut out, mut err) = (Reader::new(stdout, &self.mark, host), Reader::new(stderr, &self.mark, host));
        let read = async {
            if let Some((_, stdin)) = &mut running.0 {
                // A launcher that has died already says why on its output.
                let _ = stdin.write_all(self.input.as_bytes()).await;
            }
            while !out.is_over || !err.is_over {
                tokio::select! {
                    lines = out.next(), if !out.is_over => transcript.add(Stream::Output, lines),
                    lines = err.next(), if !err.is_over => transcript.add(Stream::Errors, lines),
                }
            }
        };
        let is_late = tokio::time::timeout(timeout, read).await.is_err();
        let code = out.code;
        transcript.add(Stream::Output, out.finish());
        transcript.add(Stream::Errors, err.finish());
        match (code, running.0.take()) {
            (Some(code), Some((outside, _))) => {
                outside.release().await;
                return Ok(code);
            }
            (_, launcher) => end(launcher).await,
        }
        Err(match (is_late, &host.route) {
            (true, _) => ToolError::new(
                ToolCode::TimeoutShell,
                format!("the command was stopped after {} s", timeout.as_secs_f64()),
            ),
            (false, Route::Ssh(_)) => ToolError::new(
                ToolCode::SshConnectionLost,
                format!("the connection to `{}` ended before the command did", host.name),
            ),
            (false, _) => ToolError::new(ToolCode::ToolFailed, "the command was killed, and gave no exit code"),
        })
    }
}

fn encoded(program: &str, script: &str) -> Vec<String> {
    let script = BASE64_STANDARD.encode(script.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    [
        program,
        "-InputFormat",
        "None",
        "-OutputFormat",
        "Text",
        "-NoProfile",
        "-NonInteractive",
        "-EncodedCommand",
        &script,
    ]
    .map(str::to_owned)
    .into()
}

/// Ends the launcher in good order when the run is dropped.
struct Running(Option<(Outside, ChildStdin)>);

impl Drop for Running {
    fn drop(&mut self) {
        if let (Some(launcher), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(end(Some(launcher)));
        }
    }
}

async fn end(launcher: Option<(Outside, ChildStdin)>) {
    let Some((outside, stdin)) = launcher else { return };
    drop(stdin);
    outside.stop_within(GRACE).await;
}

/// One stream, up to the launcher's mark.
struct Reader<'a, R> {
    pipe: R,
    mark: &'a [u8],
    /// What may be the start of the mark.
    held: Vec<u8>,
    lines: Lines,
    code: Option<i64>,
    is_over: bool,
}

impl<'a, R: AsyncRead + Unpin> Reader<'a, R> {
    fn new(pipe: R, mark: &'a str, host: &Host) -> Self {
        Self {
            pipe,
            mark: mark.as_bytes(),
            held: Vec::new(),
            lines: Lines::new(host.code_page),
            code: None,
            is_over: false,
        }
    }

    async fn next(&mut self) -> Vec<String> {
        self.held.reserve(32 << 10);
        self.is_over = !matches!(self.pipe.read_buf(&mut self.held).await, Ok(1..));
        let found = memchr::memmem::find(&self.held, self.mark);
        let begun = || (1..self.mark.len()).rfind(|length| self.held.ends_with(&self.mark[..*length])).unwrap_or(0);
        let length = found.unwrap_or_else(|| self.held.len() - begun());
        let output: Vec<_> = self.held.drain(..length).collect();
        if let Some(end) = found.and(memchr::memchr(b'\n', &self.held)) {
            (self.code, self.is_over) =
                (String::from_utf8_lossy(&self.held[self.mark.len()..end]).trim().parse().ok(), true);
            self.held.clear();
        }
        self.lines.push(&output)
    }

    fn finish(mut self) -> Vec<String> {
        [self.lines.push(&self.held), self.lines.finish()].concat()
    }
}
