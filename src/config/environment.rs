//! Variables and secrets, which stay out of output and out of the journal.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::{Code, Failure, Result, digest_of};
use crate::protocols::windows_path::Wsl;

/// Text that is never shown or stored: it prints and serialises as `<hidden>`.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("<hidden>")
    }
}

impl Serialize for Secret {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str("<hidden>")
    }
}

/// Environment variables. Their values stay out of debug output.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// This process's variables, less any that aren't Unicode.
    pub fn current() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// A variable's value, unless it is unset or empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Sets a variable.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.insert(name.into(), value.into());
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The folder that an XDG variable names, or its default under the home folder.
    pub(crate) fn folder(&self, variable: &str, in_home: &str) -> Option<PathBuf> {
        let named = self.get(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        named.or_else(|| Some(Path::new(self.get("HOME")?).join(in_home)))
    }

    /// The WSL distribution that this is, if it is one. A client may have passed on few variables.
    pub(crate) fn wsl(&self) -> Option<Wsl> {
        let has_interop = || Path::new("/run/WSL").exists().then_some("");
        let distribution = self.get("WSL_DISTRO_NAME").or_else(has_interop)?;
        Some(Wsl::new(distribution, &std::fs::read_to_string("/etc/wsl.conf").unwrap_or_default()))
    }

    /// The file that an absolute path names, or that has this name in an absolute folder of PATH.
    pub(crate) fn find_program(&self, name: &str) -> Option<PathBuf> {
        let paths = std::env::split_paths(self.get("PATH").unwrap_or("/usr/bin:/bin")).map(|folder| folder.join(name));
        paths.into_iter().find(|path| path.is_absolute() && path.is_file())
    }

    /// `path` with a leading `~` replaced by the home folder.
    pub(crate) fn expand(&self, path: &Path) -> PathBuf {
        path.strip_prefix("~")
            .ok()
            .zip(self.get("HOME"))
            .map_or_else(|| path.to_owned(), |(rest, home)| Path::new(home).join(rest))
    }
}

impl FromIterator<(String, String)> for Environment {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self(variables.into_iter().collect())
    }
}

impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// An environment as the journal may hold it. Of what may be a secret there is only a digest.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct StoredEnvironment {
    plain: BTreeMap<String, String>,
    digests: BTreeMap<String, String>,
}

impl StoredEnvironment {
    pub fn of(env: &Environment) -> Self {
        let (plain, mut digests): (_, BTreeMap<_, _>) =
            env.0.clone().into_iter().partition(|(name, value)| is_plain(name, value));
        digests.values_mut().for_each(|value| *value = digest_of(value.as_bytes()));
        Self { plain, digests }
    }

    /// The environment, with those of its secrets that `source` has too.
    pub fn restore(self, source: &Environment) -> Result<Environment> {
        let is_same = |(name, value): &(String, String)| self.digests.get(name) == Some(&digest_of(value.as_bytes()));
        let env: Environment = source.0.clone().into_iter().filter(is_same).chain(self.plain).collect();
        match self
            .digests
            .keys()
            .find(|name| (name.starts_with("BRANT_") || name.starts_with("QWEN_")) && !env.0.contains_key(*name))
        {
            Some(name) => Err(Failure::new(
                Code::SettingsDiffer,
                format!("its caller had {name}, which is never stored, and this daemon lacks it"),
            )
            .hint("Set it again.")),
            None => Ok(env),
        }
    }
}

/// Only paths, locales, and the settings of brant and its tools are known to be harmless.
fn is_plain(name: &str, value: &str) -> bool {
    let may_be_secret =
        ["KEY", "TOKEN", "SECRET", "PASS", "EXTENSIONS", "HEADERS"].iter().any(|word| name.contains(word))
            || value.contains("://") && value.contains('@')
            || name.starts_with("OTEL_") && value.contains('?');
    let is_known =
        ["BRANT_", "QWEN_", "WLB_", "WSL_", "VLLM_PORT", "GIT_", "LANG", "LC_", "TZ", "RUST", "CARGO_", "OTEL_"]
            .iter()
            .any(|start| name.starts_with(start));
    let is_path = name == "PATH" || (value.starts_with('/') && Path::new(value).exists());
    (is_known || is_path) && !may_be_secret
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(pairs: &[(&str, &str)]) -> Environment {
        pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    #[test]
    fn a_secret_is_not_stored_and_comes_back_only_if_it_is_the_same() {
        let plain = [("PATH", "/opt/bin:/bin"), ("HOME", "/"), ("BRANT_BUDGET__TURNS", "7")];
        let secrets =
            [("BRANT_ENGINE__API_KEY", "hush1"), ("DATABASE", "hush2"), ("BRANT_ENGINE__URL", "http://a:hush3@b")];
        let stored = StoredEnvironment::of(&env(&[plain, secrets].concat()));
        assert!(!serde_json::to_string(&stored).unwrap().contains("hush"));
        let own = [secrets[0], secrets[2]];
        let source = env(&[own, [("DATABASE", "another"), ("PATH", "/bin")]].concat());
        assert_eq!(stored.clone().restore(&source), Ok(env(&[&plain[..], &own].concat())));
        assert!(stored.restore(&env(&own[1..])).unwrap_err().message.contains("BRANT_ENGINE__API_KEY"));
    }
}
