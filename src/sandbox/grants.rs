//! What a sandbox may see of the machine, and the environment that it gets. All else is hidden.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::config::{Config, Environment};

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
    ".local/bin",
    ".local/lib",
    ".local/pipx/venvs",
    ".local/share/fnm",
    ".local/share/mise",
    ".local/share/pipx/venvs",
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

/// Each is named below the level at which its tool keeps credentials.
pub const PACKAGE_CACHES: &[&str] = &[
    ".cache/node/corepack",
    ".cache/pip",
    ".cache/uv",
    ".cache/yarn",
    ".cargo/git",
    ".cargo/registry",
    ".gradle/caches",
    ".gradle/wrapper",
    ".local/share/pnpm/store",
    ".m2/repository",
    ".npm/_cacache",
    ".nuget/packages",
    "go/pkg/mod",
];

/// Variables that name a toolchain's folder, which is then readable.
const TOOLCHAIN_VARIABLES: &[&str] =
    &["CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT", "NVM_DIR", "GOROOT", "JAVA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX"];

const PLAIN_VARIABLES: &[&str] = &[
    "PATH",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "USER",
    "LOGNAME",
    "CC",
    "CXX",
    "RUSTFLAGS",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
];

const PROXY_VARIABLES: &[&str] = &["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];
const CERTIFICATE_VARIABLES: &[&str] =
    &["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "PIP_CERT"];

/// Nothing may wait for a person, or write for a screen.
const UNATTENDED: &[(&str, &str)] = &[
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("npm_config_update_notifier", "false"),
];

#[derive(Debug)]
pub struct Grants {
    pub user_home: PathBuf,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Hidden even where a readable folder holds them.
    pub hidden: Vec<PathBuf>,
    /// The user's cargo settings, which decide where packages come from.
    pub cargo_config: Option<CargoConfig>,
    pub shell: &'static str,
    env: Environment,
    inherited: Vec<String>,
}

#[derive(Debug)]
pub struct CargoConfig {
    pub path: PathBuf,
    /// The settings without tokens and outside build folders, if it had any.
    pub cleaned: Option<String>,
}

impl Grants {
    pub fn new(config: &Config) -> Self {
        let env = &config.env;
        let user_home = PathBuf::from(
            env.get("HOME").filter(|home| home.starts_with('/') && *home != "/").unwrap_or("/home/worker"),
        );
        let expand = |path: &PathBuf| path.strip_prefix("~").map_or_else(|_| path.clone(), |rest| user_home.join(rest));
        let named = |variables: &'static [&str]| variables.iter().filter_map(|name| env.get(name)).map(PathBuf::from);

        let mut readable: Vec<PathBuf> = SYSTEM.iter().map(PathBuf::from).collect();
        readable.extend(TOOLCHAINS.iter().map(|path| user_home.join(path)));
        readable.extend(named(TOOLCHAIN_VARIABLES).filter(|path| *path != user_home.join(".cargo")));
        readable.extend(named(CERTIFICATE_VARIABLES).chain(Path::new("/etc/resolv.conf").canonicalize()));
        readable.extend(
            std::env::split_paths(env.get("PATH").unwrap_or_default())
                .flat_map(|folder| installation(folder, &user_home)),
        );
        // A folder on PATH may be the home itself, or a link to it.
        let real_home = user_home.canonicalize().unwrap_or_else(|_| user_home.clone());
        readable.retain(|path| {
            path.is_absolute()
                && path.canonicalize().is_ok_and(|real| {
                    SYSTEM.iter().any(|system| path == Path::new(system)) || !real_home.starts_with(real)
                })
        });
        readable.extend(config.sandbox.read.iter().map(expand).filter(|path| path.exists()));
        readable.sort();
        readable.dedup_by(|inner, outer| inner.starts_with(&outer) && !real_home.starts_with(&outer));

        let cargo_home = env.get("CARGO_HOME").map_or_else(|| user_home.join(".cargo"), PathBuf::from);
        let cargo_config = ["config.toml", "config"].iter().find_map(|name| CargoConfig::read(cargo_home.join(name)));
        let mut hidden = vec![config.home.clone(), cargo_home.join("credentials.toml"), cargo_home.join("credentials")];
        hidden.extend(cargo_config.iter().filter(|config| config.cleaned.is_some()).map(|config| config.path.clone()));
        hidden.extend(env.folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("brant")));
        hidden.extend(SYSTEM_SECRETS.iter().filter(|_| rustix::process::geteuid().is_root()).map(PathBuf::from));
        hidden.extend(Some(user_home.clone()).filter(|home| !readable.contains(home)));

        Self {
            writable: config.sandbox.write.iter().map(expand).filter(|path| path.exists()).collect(),
            shell: ["/bin/bash", "/usr/bin/bash"]
                .into_iter()
                .find(|shell| Path::new(shell).exists())
                .unwrap_or("/bin/sh"),
            hidden: hidden.into_iter().filter_map(|path| path.canonicalize().ok()).collect(),
            env: env.clone(),
            inherited: config.sandbox.env.clone(),
            user_home,
            readable,
            cargo_config,
        }
    }

    /// The user's package caches, by their names under the home folder.
    pub fn caches(&self) -> impl Iterator<Item = &'static str> {
        PACKAGE_CACHES.iter().copied().filter(|cache| self.user_home.join(cache).is_dir())
    }

    pub fn environment(&self, home: &Path, temp: &Path, spec: &super::Spec) -> BTreeMap<String, String> {
        let online = PROXY_VARIABLES.iter().chain(CERTIFICATE_VARIABLES).filter(|_| spec.network);
        let toolchains = TOOLCHAIN_VARIABLES.iter().filter(|name| !(spec.own_caches && **name == "CARGO_HOME"));
        let inherit = |name: &str| Some((name.to_owned(), self.env.get(name)?.to_owned()));
        let mut env: BTreeMap<_, _> =
            PLAIN_VARIABLES.iter().chain(toolchains).chain(online).filter_map(|name| inherit(name)).collect();
        env.extend(UNATTENDED.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        env.extend(
            [("HOME", home), ("TMPDIR", temp)].map(|(name, path)| (name.to_owned(), path.display().to_string())),
        );
        // Without it, bash looks the user up at every start.
        env.insert("SHELL".into(), self.shell.into());
        env.entry("PATH".into()).or_insert_with(|| "/usr/local/bin:/usr/bin:/bin".into());
        if !spec.network {
            // Otherwise cargo spends a minute on retries before it says so.
            env.insert("CARGO_NET_OFFLINE".into(), "true".into());
        }
        env.extend(self.inherited.iter().filter_map(|name| inherit(name)));
        env
    }
}

/// A folder on PATH, with the folders beside it that its programs load.
fn installation(folder: PathBuf, home: &Path) -> Vec<PathBuf> {
    // WSL puts Windows' folders on PATH, and their programs would run outside any sandbox.
    if folder.starts_with("/mnt") && folder.iter().nth(2).is_some_and(|drive| drive.len() == 1) {
        return Vec::new();
    }
    let prefix = folder
        .parent()
        .filter(|prefix| folder.ends_with("bin") && !home.starts_with(prefix) && *prefix != home.join(".local"));
    let beside = ["lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"];
    let mut folders: Vec<_> = prefix.iter().flat_map(|prefix| beside.map(|name| prefix.join(name))).collect();
    folders.push(folder);
    folders
}

impl CargoConfig {
    fn read(path: PathBuf) -> Option<Self> {
        fn clean(table: &mut toml::Table) {
            table
                .retain(|key, _| !matches!(key, "token" | "secret-key" | "target-dir" | "build-dir" | "rustc-wrapper"));
            table.iter_mut().filter_map(|(_, value)| value.as_table_mut()).for_each(clean);
        }
        let original: toml::Table = std::fs::read_to_string(&path).ok()?.parse().ok()?;
        let mut cleaned = original.clone();
        clean(&mut cleaned);
        Some(Self { path, cleaned: (cleaned != original).then(|| cleaned.to_string()) })
    }

    /// Gives a private home its own copy.
    pub fn copy_into(&self, home: &Path) -> std::io::Result<()> {
        let text = self.cleaned.clone().map_or_else(|| std::fs::read_to_string(&self.path), Ok)?;
        let home = cap_std::fs::Dir::open_ambient_dir(home, cap_std::ambient_authority())?;
        home.create_dir_all(".cargo")?;
        // What is there may be a pipe that a command left, and writing to it would never end.
        let _ = home.remove_file(".cargo/config.toml");
        home.write(".cargo/config.toml", text)
    }
}
