//! An open repository, and the ways in which git is run on it.

use std::path::{Path, PathBuf};

use super::command::Git;
use super::location::{Location, locate};
use crate::config::{Config, Environment};
use crate::model::{Code, Failure, OrFail, Result, digest_of};
use crate::store::Store;

/// A folder that is no repository has no ignore rules to keep these out of a worker's sight.
const PRIVATE_EXCLUDES: &str = ".env\n.env.*\n__pycache__/\n";

/// `git merge-tree --write-tree` came with it.
const OLDEST_GIT: (u32, u32) = (2, 38);

#[derive(Debug)]
pub struct Repo {
    /// The user's checkout.
    pub root: PathBuf,
    /// Its name in the journal.
    pub key: String,
    /// This checkout's git directory, and the one that it shares with linked worktrees.
    pub(super) git_dir: PathBuf,
    pub common_dir: PathBuf,
    /// The folder is no repository, and its git directory is brant's own.
    pub is_private: bool,
    /// Where brant keeps its worktrees and layers for this checkout.
    pub state: PathBuf,
    /// Git's configuration, in the order in which it applies.
    pub(super) settings: Vec<(String, String)>,
    pub(super) merge_driver: Option<String>,
    pub(super) allowed_filters: Vec<String>,
    env: Environment,
}

/// Makes an empty repository at `dir`, unless one is there.
pub async fn init(dir: &Path, uses_sha256: bool, config: &Config) -> Result<()> {
    let format = if uses_sha256 { "--object-format=sha256" } else { "--object-format=sha1" };
    init_with(dir, format, &config.env).await
}

async fn init_with(dir: &Path, option: &str, env: &Environment) -> Result<()> {
    let Some(parent) = dir.parent().filter(|_| !dir.exists()) else { return Ok(()) };
    // Made aside and renamed, so that nobody finds half of one.
    let fresh = std::fs::create_dir_all(parent)
        .and_then(|()| tempfile::tempdir_in(parent))
        .or_fail(Code::Io, parent.display())?;
    Git::bare(env, fresh.path()).args(["init", "--quiet", "--template=", option]).run().await?;
    let _ = std::fs::rename(fresh.path(), dir);
    Ok(())
}

/// Such as `2.47.3`.
pub async fn version(dir: &Path, config: &Config) -> Result<String> {
    Ok(Git::bare(&config.env, dir).args(["version"]).text().await?.trim_start_matches("git version ").to_owned())
}

fn require_recent(version: &str) -> Result<()> {
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) >= OLDEST_GIT {
        return Ok(());
    }
    Err(Failure::new(Code::GitFailed, format!("git {version} is too old")).hint("Install git 2.38 or later."))
}

impl Repo {
    pub async fn open(dir: &Path, config: &Config, store: &Store) -> Result<Self> {
        let (location, version) = tokio::join!(Location::of(dir, &config.env), version(&config.home, config));
        // First, since an old git fails in ways that don't name the cause.
        version.iter().try_for_each(|version| require_recent(version))?;
        let location = location?;
        let root = location.root.clone();
        if config.home.starts_with(&root) {
            let message =
                format!("brant's state, {}, lies inside the project, {}", config.home.display(), root.display());
            return Err(Failure::new(Code::InvalidConfig, message)
                .hint("Run brant in the project's own folder, or set BRANT_HOME to a folder outside it."));
        }
        let key = location.key(store, &config.env).await?;
        let state = config.home.join("repos").join(&digest_of(key.as_bytes())[..12]);
        std::fs::create_dir_all(&state).or_fail(Code::Io, state.display())?;
        let is_private = location.git_dirs.is_none();
        let (git_dir, common_dir) = location.git_dirs.unwrap_or_else(|| (state.join("git"), state.join("git")));
        let mut repo = Self {
            root,
            key,
            git_dir,
            common_dir,
            is_private,
            state,
            settings: Vec::new(),
            merge_driver: config.landing.merge_driver.clone(),
            allowed_filters: config.sandbox.git_filters.clone(),
            env: config.env.clone(),
        };
        if is_private {
            repo.init_private(config).await?;
        }
        let listed = repo.git().args(["config", "--list", "-z"]).text().await?;
        let settings = listed.split('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        repo.settings = settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        Ok(repo)
    }

    async fn init_private(&self, config: &Config) -> Result<()> {
        init_with(&self.git_dir, "--bare", &self.env).await?;
        // A script that is called `build` is a source.
        let pattern = |name: &String| if self.root.join(name).is_file() && name.contains('.') { "\n" } else { "/\n" };
        let excludes =
            config.project.shared.iter().fold(PRIVATE_EXCLUDES.to_owned(), |all, name| all + name + pattern(name));
        let info = self.git_dir.join("info");
        std::fs::create_dir_all(&info)
            .and_then(|()| std::fs::write(info.join("exclude"), excludes))
            .or_fail(Code::Io, info.display())
    }

    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// Git takes a key without a value as true too, which [`Self::open`] has spelt out.
    pub fn is_on(&self, key: &str) -> bool {
        self.setting(key).is_some_and(|value| ["true", "yes", "on", "1"].contains(&value.to_lowercase().as_str()))
    }

    /// A digest of all that decides, besides a commit's own attributes, how git writes its files.
    pub fn checkout_settings(&self) -> String {
        let is_relevant = |key: &str| key.starts_with("core.") || key.starts_with("filter.");
        let settings: Vec<_> = self.settings.iter().filter(|(key, _)| is_relevant(key)).collect();
        let attributes =
            [self.users_file("attributes", "core.attributesfile"), self.common_dir.join("info/attributes")]
                .map(|file| std::fs::read(file).ok());
        digest_of(format!("{settings:?} {attributes:?} {:?}", self.allowed_filters).as_bytes())
    }

    /// The user's own ignore rules, which no commit holds.
    pub fn ignore_files(&self) -> [PathBuf; 2] {
        [self.users_file("ignore", "core.excludesfile"), self.common_dir.join("info/exclude")]
    }

    /// A file of rules for all of the user's repositories, which `setting` may move.
    fn users_file(&self, name: &str, setting: &str) -> PathBuf {
        let usual = || self.env.folder("XDG_CONFIG_HOME", ".config").unwrap_or_default().join("git").join(name);
        self.setting(setting).map_or_else(usual, |path| self.env.expand(Path::new(path)))
    }

    /// Each remote's name and address.
    pub fn remotes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.settings.iter().filter_map(|(key, url)| Some((key.strip_prefix("remote.")?.strip_suffix(".url")?, &**url)))
    }

    /// Git on the user's checkout.
    pub fn git(&self) -> Git {
        let mut git = Git::on(&self.env, &self.git_dir, &self.root);
        for (key, fallback) in [("user.name", "brant"), ("user.email", "brant@localhost")] {
            if self.setting(key).is_none_or(str::is_empty) && !self.settings.is_empty() {
                git = git.setting(key, fallback);
            }
        }
        git
    }

    /// Git on files that a worker could write, with an index of brant's.
    pub fn git_on(&self, git_dir: &Path, tree: &Path, index: &Path) -> Git {
        let git = self.without_unsafe_filters(Git::on(&self.env, git_dir, tree).index(index));
        let fixed = [
            ("core.sparseCheckout", "false"),
            ("core.ignoreCase", "false"),
            ("core.ignoreStat", "false"),
            ("core.checkStat", "default"),
            ("core.trustCtime", "true"),
            ("core.symlinks", "true"),
            ("core.fileMode", "true"),
            ("submodule.recurse", "false"),
            // A worker's `.lfsconfig` could name any server, so only objects on this machine are used.
            ("lfs.url", "file:///dev/null"),
            ("lfs.skipDownloadErrors", "true"),
        ];
        fixed.into_iter().fold(git, |git, (key, value)| git.setting(key, value))
    }

    /// The folders that hold this repository's objects, its own first.
    pub fn object_folders(&self) -> Vec<PathBuf> {
        let own = self.common_dir.join("objects");
        let borrowed = std::fs::read_to_string(own.join("info/alternates")).unwrap_or_default();
        let borrowed: Vec<_> = borrowed
            .lines()
            .filter_map(|line| own.join(line).canonicalize().ok().filter(|_| !line.is_empty()))
            .collect();
        std::iter::once(own).chain(borrowed).collect()
    }

    /// The git directory of the user's own checkout of a submodule.
    pub async fn submodule_git_dir(&self, path: &str) -> Option<PathBuf> {
        let folder = self.root.join(path);
        let [root, git_dir, _] = locate(&folder, &self.env).await.ok()??;
        (root == folder).then_some(git_dir)
    }
}
