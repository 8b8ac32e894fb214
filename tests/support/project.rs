//! A repository, a home and a state folder that belong to one test, and the real binary on them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::{Engine, Reply, Request, http_error, steps};

pub struct Project {
    pub top: PathBuf,
    pub repo: PathBuf,
    pub engine: Engine,
    env: BTreeMap<String, String>,
    _folder: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Its one JSON document, once its exit code is seen to be `code`.
    #[track_caller]
    pub fn json(&self, code: i32) -> Value {
        assert_eq!(self.code, code, "{}\n{}", self.stderr, self.stdout);
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl Project {
    /// A repository with one commit of `files`, and an engine that no request should reach.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let project = Self::folder("repo", files);
        project.git(&["init", "--quiet", "--initial-branch=main"]);
        project.commit();
        project
    }

    /// Like `new`, without git.
    pub fn folder(name: &str, files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let path = |name: &str| top.join(name).display().to_string();
        let env = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", path("home")),
            ("BRANT_HOME", path("state")),
            ("BRANT_SERVER__PORT", "0".into()),
            ("TMPDIR", path("")),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("GIT_CEILING_DIRECTORIES", path("")),
        ];
        let env = env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let project = Self {
            repo: top.join(name),
            top,
            engine: Engine::new(|_| http_error(400, "unscripted")),
            env,
            _folder: folder,
        };
        [&project.repo, &project.top.join("home")].iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
        files.iter().for_each(|(path, content)| project.write(path, content));
        project
    }

    pub fn script(mut self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        self.engine = Engine::new(script);
        self
    }

    /// Every conversation gets these replies, and then "Done."
    pub fn replies(self, replies: impl Into<Vec<Reply>>) -> Self {
        let replies = replies.into();
        self.script(move |request| steps(request, &replies))
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.insert(name.to_owned(), value.to_string());
        self
    }

    /// Lets commands use this machine's compilers, which live under the real home.
    pub fn with_toolchains(self) -> Self {
        let names = ["HOME", "RUSTUP_HOME", "CARGO_HOME", "RUSTUP_TOOLCHAIN", "PYENV_ROOT"];
        let config = self.top.join("home/.config");
        let project = self.env("XDG_CONFIG_HOME", config.display()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        names.iter().fold(project, |project, name| {
            std::env::var(name).into_iter().fold(project, |project, value| project.env(name, value))
        })
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.repo.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.repo.join(path)).unwrap()
    }

    pub fn commit(&self) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message=A commit"]);
    }

    pub fn environment(&self) -> impl Iterator<Item = (String, String)> {
        std::iter::once(("BRANT_ENGINE__URL".to_owned(), self.engine.url.clone())).chain(self.env.clone())
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .envs(self.environment())
            .current_dir(&self.repo)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let ran = Ran::of(
            self.command("git")
                .args(["-c", "user.name=Test", "-c", "user.email=test@localhost"])
                .args(arguments)
                .spawn()
                .unwrap(),
        );
        assert_eq!(ran.code, 0, "git {arguments:?}: {}", ran.stderr);
        ran.stdout.trim_end().to_owned()
    }

    /// Every file of the commit or branch that `revision` names.
    #[track_caller]
    pub fn files_at(&self, revision: &Value) -> BTreeMap<String, String> {
        let revision = revision.as_str().expect("a revision");
        let paths = self.git(&["ls-tree", "-r", "-z", "--name-only", revision]);
        paths
            .split_terminator('\0')
            .map(|path| (path.to_owned(), self.git(&["show", &format!("{revision}:{path}")])))
            .collect()
    }

    pub fn spawn(&self, arguments: &[&str]) -> Child {
        self.command(env!("CARGO_BIN_EXE_brant")).args(arguments).spawn().unwrap()
    }

    pub fn brant(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.spawn(arguments))
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.brant(&[&["run", "--json"], arguments].concat())
    }

    /// Starts a plan, whose file lies outside the repository.
    pub fn spawn_plan(&self, plan: impl AsRef<[u8]>, arguments: &[&str]) -> Child {
        self.write("../plan.toml", plan);
        self.spawn(&[&["plan", "../plan.toml", "--json"], arguments].concat())
    }

    pub fn plan(&self, plan: impl AsRef<[u8]>) -> Ran {
        Ran::of(self.spawn_plan(plan, &[]))
    }

    pub fn config(&self) -> brant::Config {
        brant::Config::load_with(&self.repo, self.environment().collect()).unwrap()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if self.top.join("state/daemon/info.json").exists() {
            let _ = self.command(env!("CARGO_BIN_EXE_brant")).arg("stop").current_dir(&self.top).output();
        }
    }
}

pub fn files(files: &[(&str, &str)]) -> BTreeMap<String, String> {
    files.iter().map(|&(path, content)| (path.to_owned(), content.to_owned())).collect()
}

/// `name=status` of each task of a plan, with the error's code where that says more.
pub fn statuses(plan: &Value) -> Vec<String> {
    let describe = |task: &Value| match (text(&task["name"]), text(&task["status"])) {
        (name, "failed") => format!("{name}={}", text(&task["error"]["code"])),
        (name, status) => format!("{name}={status}"),
    };
    plan["tasks"].as_array().unwrap().iter().map(describe).collect()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn send_signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

/// The live processes that have `word` on their command line.
pub fn processes_with(word: &str) -> Vec<rustix::process::Pid> {
    let has_word = |entry: &std::fs::DirEntry| {
        String::from_utf8_lossy(&std::fs::read(entry.path().join("cmdline")).unwrap_or_default()).contains(word)
    };
    let entries = std::fs::read_dir("/proc").unwrap().flatten().filter(has_word);
    entries.filter_map(|entry| rustix::process::Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)).collect()
}

pub fn codes(outcome: &Value) -> Vec<&str> {
    outcome["notices"].as_array().unwrap().iter().map(|notice| text(&notice["code"])).collect()
}
