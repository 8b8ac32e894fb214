//! The environment that commands get. No other variable of the user's reaches them.

use std::collections::BTreeMap;
use std::path::Path;

use super::spec::Spec;
use crate::config::{Config, Environment};
use crate::protocols::text::without_credentials;

/// Variables that name a toolchain's folder, which is then readable.
pub const TOOLCHAINS: &[&str] = &[
    "ASDF_DATA_DIR",
    "CARGO_HOME",
    "CONDA_PREFIX",
    "GOROOT",
    "GRADLE_HOME",
    "JAVA_HOME",
    "MAVEN_HOME",
    "MISE_DATA_DIR",
    "NVM_DIR",
    "PNPM_HOME",
    "PYENV_ROOT",
    "RUSTUP_HOME",
    "UV_PYTHON_INSTALL_DIR",
    "VIRTUAL_ENV",
    "VOLTA_HOME",
];

pub const CERTIFICATES: &[&str] = &[
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

const PLAIN: &[&str] = &[
    "CC",
    "CFLAGS",
    "CGO_ENABLED",
    "CMAKE_GENERATOR",
    "CMAKE_PREFIX_PATH",
    "CONDA_DEFAULT_ENV",
    "CPPFLAGS",
    "CXX",
    "CXXFLAGS",
    "GOFLAGS",
    "GOTOOLCHAIN",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "LDFLAGS",
    "LOGNAME",
    "NO_COLOR",
    "PATH",
    "PKG_CONFIG_PATH",
    "PYENV_VERSION",
    "RUSTFLAGS",
    "RUSTUP_TOOLCHAIN",
    "TERM",
    "TZ",
    "USER",
    "UV_PYTHON",
];

/// These pass without the logins in their addresses.
const REGISTRIES: &[&str] = &[
    "COREPACK_NPM_REGISTRY",
    "GONOSUMDB",
    "GOPRIVATE",
    "GOPROXY",
    "GOSUMDB",
    "NPM_CONFIG_REGISTRY",
    "PIP_EXTRA_INDEX_URL",
    "PIP_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_INDEX",
    "UV_INDEX_URL",
    "YARN_NPM_REGISTRY_SERVER",
    "npm_config_registry",
];

const PROXIES: &[&str] = &["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];

/// Nothing may wait for a person. Colours are left alone, since tests look at their variables, and output is a pipe.
const UNATTENDED: &[(&str, &str)] = &[
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("npm_config_update_notifier", "false"),
];

/// Otherwise tools spend minutes on retries, or refuse a cache that they can't hold against its registry.
const OFFLINE: &[(&str, &str)] = &[
    ("CARGO_NET_OFFLINE", "true"),
    ("GOPROXY", "off"),
    ("MAVEN_ARGS", "--offline"),
    ("PIP_RETRIES", "0"),
    ("UV_OFFLINE", "1"),
    ("npm_config_fetch_retries", "0"),
    ("pnpm_config_verify_deps_before_run", "false"),
];

/// What setup installs outside the project is lost.
const SETUP: &[(&str, &str)] = &[("POETRY_VIRTUALENVS_IN_PROJECT", "true"), ("PIPENV_VENV_IN_PROJECT", "1")];

#[derive(Debug)]
pub struct Variables {
    pub shell: &'static str,
    env: Environment,
    /// What `sandbox.env` and `sandbox.setup_env` name.
    inherited: Vec<String>,
    setup_inherited: Vec<String>,
}

impl Variables {
    pub fn new(config: &Config) -> Self {
        let bash = ["/bin/bash", "/usr/bin/bash"].into_iter().find(|shell| Path::new(shell).exists());
        Self {
            shell: bash.unwrap_or("/bin/sh"),
            env: config.env.clone(),
            inherited: config.sandbox.env.clone(),
            setup_inherited: config.sandbox.setup_env.clone(),
        }
    }

    /// Whether commands get the user's value of this variable, or one that brant chooses.
    pub fn has(&self, name: &str) -> bool {
        [PLAIN, TOOLCHAINS, REGISTRIES, &["HOME", "TMPDIR", "SHELL", "PWD"]].iter().any(|names| names.contains(&name))
            || UNATTENDED.iter().chain(OFFLINE).any(|(fixed, _)| *fixed == name)
            || self.inherited.iter().any(|granted| granted == name)
    }

    pub fn for_sandbox(&self, home: &Path, temp: &Path, spec: &Spec) -> BTreeMap<String, String> {
        let inherit = |name: &str| Some((name.to_owned(), self.env.get(name)?.to_owned()));
        let online = PROXIES.iter().chain(CERTIFICATES).filter(|_| spec.network);
        let toolchains = TOOLCHAINS.iter().filter(|name| !(spec.has_own_crates() && **name == "CARGO_HOME"));
        let mut env: BTreeMap<_, _> =
            PLAIN.iter().chain(toolchains).chain(online).filter_map(|name| inherit(name)).collect();
        let registries = REGISTRIES.iter().filter_map(|name| inherit(name));
        env.extend(registries.map(|(name, address)| (name, without_credentials(&address))));

        let offline = OFFLINE.iter().filter(|_| !spec.network);
        let fixed = UNATTENDED.iter().chain(offline).chain(SETUP.iter().filter(|_| spec.is_setup));
        env.extend(fixed.map(|&(name, value)| (name.to_owned(), value.to_owned())));
        env.entry("TERM".into()).or_insert_with(|| "dumb".into());
        env.insert("HOME".into(), home.display().to_string());
        env.insert("TMPDIR".into(), temp.display().to_string());
        // The JVM asks the user database for the home folder, and that may name another.
        env.insert("GRADLE_USER_HOME".into(), home.join(".gradle").display().to_string());
        if !home.to_string_lossy().contains(char::is_whitespace) {
            env.insert("MAVEN_OPTS".into(), format!("-Duser.home={}", home.display()));
        }
        // Without it, bash looks the user up at every start.
        env.insert("SHELL".into(), self.shell.into());

        let granted = self.inherited.iter().chain(self.setup_inherited.iter().filter(|_| spec.is_setup));
        env.extend(granted.filter_map(|name| inherit(name)));
        for (name, value) in &spec.variables {
            let granted = env.remove(*name).filter(|_| name.ends_with("PATH"));
            env.insert((*name).to_owned(), granted.map_or(value.clone(), |granted| format!("{value}:{granted}")));
        }
        let path = env.remove("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        let mut folders: Vec<_> = spec.programs.iter().map(|folder| folder.display().to_string()).collect();
        folders.insert(if spec.prefers_programs { folders.len() } else { 0 }, path);
        env.insert("PATH".into(), folders.join(":"));
        env
    }
}
