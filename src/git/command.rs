//! One run of the `git` program.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::config::Environment;
use crate::model::{Code, Failure, Oid, OrFail, Result};
use crate::protocols::text;

/// These can't redirect git to another repository, as the rest of `GIT_*` can when brant runs in a hook.
const HARMLESS_VARIABLES: &[&str] = &[
    "GIT_AUTHOR_",
    "GIT_COMMITTER_",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_EXEC_PATH",
    "GIT_CEILING_",
];

const ALWAYS: &[(&str, &str)] = &[
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.untrackedCache", "false"),
    ("core.splitIndex", "false"),
    ("core.safecrlf", "false"),
    ("core.useReplaceRefs", "false"),
    ("i18n.commitEncoding", "UTF-8"),
    ("i18n.logOutputEncoding", "UTF-8"),
    ("index.sparse", "false"),
    ("gc.auto", "0"),
];

pub struct Git {
    /// Boxed, since every future that runs git holds several of these.
    command: Box<Command>,
    settings: usize,
    input: Option<Vec<u8>>,
    input_file: Option<std::fs::File>,
}

impl Git {
    /// Git that finds its own way from `dir`.
    pub(super) fn bare(env: &Environment, dir: &Path) -> Self {
        let is_kept =
            |name: &str| !name.starts_with("GIT_") || HARMLESS_VARIABLES.iter().any(|prefix| name.starts_with(prefix));
        // With a full path it is spawned without a fork, whose cost grows with brant's memory.
        let mut command = Command::new(env.find_program("git").unwrap_or_else(|| "git".into()));
        command.env_clear().envs(env.iter().filter(|(name, _)| is_kept(name))).current_dir(dir);
        // A relative folder on PATH would find programs in the worktree.
        let folders: Vec<_> =
            env.get("PATH").unwrap_or("/usr/bin:/bin").split(':').filter(|folder| folder.starts_with('/')).collect();
        command
            .env("PATH", folders.join(":"))
            .env("LC_ALL", "C")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_LITERAL_PATHSPECS", "1");
        // Ctrl-C at the terminal must not reach the git that is saving the work.
        command.process_group(0).kill_on_drop(true);
        ALWAYS.iter().fold(
            Self { command: Box::new(command), settings: 0, input: None, input_file: None },
            |git, (key, value)| git.setting(key, value),
        )
    }

    pub(super) fn on(env: &Environment, git_dir: &Path, tree: &Path) -> Self {
        let mut git = Self::bare(env, tree);
        git.command.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", tree);
        git
    }

    /// Through the environment, where a key may hold any character.
    pub fn setting(mut self, key: &str, value: &str) -> Self {
        let nth = self.settings;
        self.settings += 1;
        self.command.env(format!("GIT_CONFIG_KEY_{nth}"), key).env(format!("GIT_CONFIG_VALUE_{nth}"), value);
        self.command.env("GIT_CONFIG_COUNT", self.settings.to_string());
        self
    }

    /// It runs to its end even if brant stops waiting, since a kill would leave its lock files behind.
    pub(super) fn unstoppable(mut self) -> Self {
        self.command.kill_on_drop(false);
        self
    }

    pub(super) fn variable(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub(super) fn author(self, name: &str, email: &str, date: &str) -> Self {
        self.variable("GIT_AUTHOR_NAME", name).variable("GIT_AUTHOR_EMAIL", email).variable("GIT_AUTHOR_DATE", date)
    }

    pub fn index(mut self, file: &Path) -> Self {
        self.command.env("GIT_INDEX_FILE", file);
        self
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    /// For `check-ignore`, which refuses to be told that its paths are literal.
    pub fn with_pathspecs(mut self) -> Self {
        self.command.env_remove("GIT_LITERAL_PATHSPECS");
        self
    }

    pub fn input_file(self, file: std::fs::File) -> Self {
        Self { input_file: Some(file), ..self }
    }

    /// Sends paths for `-z --stdin`.
    pub fn input_paths(self, paths: &[String]) -> Self {
        self.input(paths.iter().flat_map(|path| text::to_bytes(path).into_iter().chain([0])).collect::<Vec<_>>())
    }

    pub async fn run(self) -> Result<()> {
        self.bytes().await.map(drop)
    }

    pub async fn oid(self) -> Result<Oid> {
        self.text().await.map(Oid::new)
    }

    pub async fn text(self) -> Result<String> {
        Ok(text::from_bytes(&self.bytes().await?).trim_end_matches('\n').to_owned())
    }

    pub async fn paths(self) -> Result<Vec<String>> {
        Ok(split_paths(&self.bytes().await?))
    }

    pub async fn bytes(self) -> Result<Vec<u8>> {
        Box::pin(self.finish(&[0])).await.map(|(_, output)| output)
    }

    /// For commands whose exit code 1 is an answer: whether it was 0, and the output.
    pub async fn ask(self) -> Result<(bool, Vec<u8>)> {
        Box::pin(self.finish(&[0, 1])).await
    }

    async fn finish(mut self, expected: &[i32]) -> Result<(bool, Vec<u8>)> {
        let stdin = if self.input.is_some() {
            Stdio::piped()
        } else {
            self.input_file.take().map_or(Stdio::null(), Stdio::from)
        };
        let spawned = self.command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.or_fail(Code::GitFailed, "git can't be run")?;
        let feed = child.stdin.take().zip(self.input);
        let feed = async move {
            if let Some((mut stdin, input)) = feed {
                // If git stops reading, its exit code tells why.
                let _ = stdin.write_all(&input).await;
            }
        };
        let output = tokio::join!(feed, child.wait_with_output()).1.or_fail(Code::GitFailed, "git")?;
        if output.status.code().is_some_and(|code| expected.contains(&code)) {
            return Ok((output.status.success(), output.stdout));
        }
        let name = self.command.as_std().get_args().next().unwrap_or_default().display();
        let complaint = String::from_utf8_lossy(&output.stderr);
        let code = if complaint.contains("No space left on device") { Code::DiskFull } else { Code::GitFailed };
        Err(Failure::new(code, format!("git {name} failed: {}", text::clip(complaint.trim(), 1000))))
    }
}

/// Records changed files in the index. Those that are gone go first, since one may have been in the way.
pub async fn update_index(git: impl Fn() -> Git, present: &[String], gone: &[String]) -> Result<()> {
    for (flags, paths) in [(&["--force-remove"][..], gone), (&["--add", "--remove", "--replace"], present)] {
        if !paths.is_empty() {
            git().args(["update-index"]).args(flags).args(["-z", "--stdin"]).input_paths(paths).run().await?;
        }
    }
    Ok(())
}

pub fn split_paths(output: &[u8]) -> Vec<String> {
    output.split(|byte| *byte == 0).filter(|path| !path.is_empty()).map(text::from_bytes).collect()
}
