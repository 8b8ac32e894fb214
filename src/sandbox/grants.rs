//! What a sandbox may see of the machine. All else is hidden.

use std::path::{Path, PathBuf};

use super::caches::{CACHES, Cache};
use super::programs::installation;
use super::registries::{self, Settings};
use super::spec::Spec;
use super::variables::{self, Variables};
use crate::config::Config;

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/nix/store",
    "/snap",
    "/home/linuxbrew/.linuxbrew",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
];

/// Only root can read these, but brant may be run as root.
const SYSTEM_SECRETS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/sudoers",
    "/etc/sudoers.d",
    "/etc/ssl/private",
    "/etc/apt/auth.conf",
    "/etc/apt/auth.conf.d",
    "/etc/ssh",
];

const TOOLCHAINS: &[&str] = &[
    ".asdf",
    ".bun/bin",
    ".cargo/bin",
    ".deno/bin",
    ".ghcup",
    ".jdks",
    ".local/bin",
    ".local/lib",
    ".local/pipx/venvs",
    ".local/share/fnm",
    ".local/share/mise",
    ".local/share/pipx/venvs",
    ".local/share/pnpm/.tools",
    ".local/share/pnpm/global",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".sdkman/candidates",
    ".tool-versions",
    ".volta",
    "go/bin",
];

#[derive(Debug)]
pub struct Grants {
    pub user_home: PathBuf,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Hidden even where a readable folder holds them.
    pub hidden: Vec<PathBuf>,
    /// The user's package caches, each with its folder.
    pub caches: Vec<(&'static Cache, PathBuf)>,
    pub registries: Vec<Settings>,
    pub variables: Variables,
    /// What `sandbox.read` and `sandbox.setup_read` name.
    granted: Vec<PathBuf>,
    setup_granted: Vec<PathBuf>,
}

impl Grants {
    pub fn new(config: &Config) -> Self {
        let env = &config.env;
        let user_home = PathBuf::from(
            env.get("HOME").filter(|home| home.starts_with('/') && *home != "/").unwrap_or("/home/worker"),
        );
        let expand = |path: &PathBuf| path.strip_prefix("~").map_or_else(|_| path.clone(), |rest| user_home.join(rest));
        let existing = |paths: &[PathBuf]| paths.iter().map(expand).filter(|path| path.exists()).collect::<Vec<_>>();
        let named = |variables: &'static [&str]| variables.iter().filter_map(|name| env.get(name)).map(PathBuf::from);

        let mut found: Vec<_> = TOOLCHAINS.iter().map(|path| user_home.join(path)).collect();
        found.extend(named(variables::TOOLCHAINS).filter(|path| *path != user_home.join(".cargo")));
        found.extend(named(variables::CERTIFICATES).chain(Path::new("/etc/resolv.conf").canonicalize()));
        let programs = std::env::split_paths(env.get("PATH").unwrap_or_default());
        found.extend(programs.flat_map(|folder| installation(&folder, &user_home)));
        let granted = existing(&config.sandbox.read);
        let system = SYSTEM.iter().map(PathBuf::from).filter(|path| path.exists());
        let mut readable: Vec<_> = system.chain(short_of_home(found, &user_home)).chain(granted.clone()).collect();
        readable.sort();
        let real_home = user_home.canonicalize().unwrap_or_else(|_| user_home.clone());
        readable.dedup_by(|inner, outer| inner.starts_with(&outer) && !real_home.starts_with(&outer));

        let cargo_home = env.get("CARGO_HOME").map_or_else(|| user_home.join(".cargo"), PathBuf::from);
        let registries = Settings::of_user(env, &user_home, &cargo_home);
        let mut hidden = vec![config.home.clone(), cargo_home.join("credentials.toml"), cargo_home.join("credentials")];
        hidden.extend(registries.iter().filter(|settings| !settings.is_harmless).map(|settings| settings.path.clone()));
        hidden.extend(env.folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("brant")));
        hidden.extend(SYSTEM_SECRETS.iter().filter(|_| rustix::process::geteuid().is_root()).map(PathBuf::from));
        hidden.push(user_home.clone());
        hidden.retain(|path| !granted.contains(path) || *path == config.home);

        Self {
            writable: existing(&config.sandbox.write),
            variables: Variables::new(config),
            hidden: hidden.into_iter().filter_map(|path| path.canonicalize().ok()).collect(),
            caches: CACHES.iter().filter_map(|cache| Some((cache, cache.find(env, &user_home)?))).collect(),
            setup_granted: existing(&config.sandbox.setup_read),
            user_home,
            readable,
            granted,
            registries,
        }
    }

    /// What this sandbox may read that others may not.
    pub fn also_readable<'a>(&'a self, spec: &'a Spec) -> impl Iterator<Item = &'a PathBuf> {
        spec.readable.iter().chain(self.setup_granted.iter().filter(|_| spec.is_setup))
    }

    /// The folders that the programs in `folder` need, and that a sandbox doesn't have anyway.
    pub fn installation(&self, folder: &Path) -> Vec<PathBuf> {
        let needed = short_of_home(installation(folder, &self.user_home), &self.user_home);
        needed.filter(|path| !self.readable.iter().any(|known| path.starts_with(known))).collect()
    }

    /// The user's settings for cargo, if they have any.
    pub fn cargo_settings(&self) -> Option<&Settings> {
        self.registries.iter().find(|settings| settings.name == registries::CARGO)
    }

    /// Writes the registries' settings into a private home.
    pub fn furnish(&self, home: &cap_std::fs::Dir, spec: &Spec) {
        for settings in &self.registries {
            let mut granted = self.granted.iter().chain(self.setup_granted.iter().filter(|_| spec.is_setup));
            // An earlier command may have put something in its way, and then goes without.
            let _ = settings.copy_into(home, granted.any(|path| *path == settings.path));
        }
    }
}

/// Those of `paths` that exist and don't hold the home folder. A folder on PATH may be the home itself, or a link to it.
fn short_of_home(paths: Vec<PathBuf>, home: &Path) -> impl Iterator<Item = PathBuf> {
    let home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
    paths
        .into_iter()
        .filter(move |path| path.is_absolute() && path.canonicalize().is_ok_and(|real| !home.starts_with(real)))
}
