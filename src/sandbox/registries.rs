//! The user's settings that say where packages come from, without their credentials.
//!
//! Every sandbox gets them, and not only setup's, since caches are kept by a registry's address.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use cap_std::fs::Dir;
use regex::Regex;

use crate::config::Environment;
use crate::protocols::text::{decode_document, without_credentials};

pub const CARGO: &str = ".cargo/config.toml";

/// Each file's usual path under a home folder, a variable that moves it, and how it is cleaned.
type Kind = (&'static str, Option<&'static str>, fn(&str) -> Option<String>);

const KINDS: &[Kind] = &[
    (CARGO, None, clean_toml),
    (".condarc", Some("CONDARC"), clean_lines),
    (".config/go/env", Some("GOENV"), clean_lines),
    (".config/pip/pip.conf", Some("PIP_CONFIG_FILE"), clean_lines),
    (".config/pnpm/rc", None, clean_lines),
    (".config/pypoetry/config.toml", None, clean_toml),
    (".config/uv/uv.toml", Some("UV_CONFIG_FILE"), clean_toml),
    (".gradle/init.gradle", None, unless_secret),
    (".gradle/init.gradle.kts", None, unless_secret),
    (".m2/settings.xml", None, clean_maven),
    (".npmrc", Some("NPM_CONFIG_USERCONFIG"), clean_lines),
    (".pip/pip.conf", None, clean_lines),
    (".yarnrc", None, clean_lines),
    (".yarnrc.yml", None, clean_lines),
];

/// Names of credentials, and of folders and helpers that lie outside the sandbox.
static LEFT_OUT: LazyLock<Regex> = LazyLock::new(|| {
    let secret = "auth|token|passw|secret|credential|username|email|key|header|otp";
    let outside = "target-dir|build-dir|rustc-wrapper|cache|store-dir|^prefix";
    Regex::new(&format!("(?i){secret}|{outside}")).expect("the pattern is valid")
});

#[derive(Debug)]
pub struct Settings {
    pub name: &'static str,
    /// The user's own file.
    pub path: PathBuf,
    cleaned: String,
    /// The user's own file has nothing that was left out.
    pub is_harmless: bool,
}

impl Settings {
    pub fn of_user(env: &Environment, home: &Path, cargo_home: &Path) -> Vec<Self> {
        let read = |&(name, variable, clean): &Kind| {
            let in_xdg = name
                .strip_prefix(".config/")
                .and_then(|rest| Some(env.folder("XDG_CONFIG_HOME", ".config")?.join(rest)));
            let path = match variable.and_then(|variable| env.get(variable)) {
                Some(moved) => moved.into(),
                None if name == CARGO => ["config.toml", "config"]
                    .map(|file| cargo_home.join(file))
                    .into_iter()
                    .find(|file| file.exists())?,
                None => in_xdg.unwrap_or_else(|| home.join(name)),
            };
            let original = decode_document(&std::fs::read(&path).ok()?)?;
            let cleaned = without_credentials(&clean(&original)?);
            Some(Self { name, path, is_harmless: cleaned == original, cleaned })
        };
        KINDS.iter().filter_map(read).collect()
    }

    /// Gives a private home its own copy: the whole file if the user has granted that.
    pub fn copy_into(&self, home: &Dir, is_granted: bool) -> io::Result<()> {
        let name = Path::new(self.name);
        name.parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .map_or(Ok(()), |folder| home.create_dir_all(folder))?;
        // What is there may be a pipe that a command left, and writing to it would never end.
        let _ = home.remove_file(name);
        if is_granted { home.write(name, std::fs::read(&self.path)?) } else { home.write(name, &self.cleaned) }
    }
}

/// For files with a setting on each line. What is indented under a setting that is left out goes with it.
fn clean_lines(text: &str) -> Option<String> {
    let mut left_out_at = None;
    let is_kept = |line: &&str| {
        let setting = line.trim_start();
        let depth = line.len() - setting.len();
        // npm puts a registry's address before the name of its token.
        let name = setting.split(['=', ' ', '\t']).next().unwrap_or_default();
        let is_registry = name.trim_end_matches(['"', ':']).ends_with("registry");
        left_out_at = left_out_at.filter(|outer| depth > *outer);
        left_out_at = left_out_at.or((LEFT_OUT.is_match(name) && !is_registry).then_some(depth));
        // People keep old tokens in comments.
        left_out_at.is_none()
            && !(setting.starts_with(['#', ';']) && (LEFT_OUT.is_match(setting) || setting.contains('=')))
    };
    Some(text.split_inclusive('\n').filter(is_kept).collect())
}

fn clean_toml(text: &str) -> Option<String> {
    fn clean(value: &mut toml::Value) {
        match value {
            toml::Value::Table(table) => {
                // A table's name is the user's own word, such as a registry's name.
                table.retain(|key, value| key != "http-basic" && (value.is_table() || !LEFT_OUT.is_match(key)));
                table.remove("pypi-token");
                table.iter_mut().for_each(|(_, value)| clean(value));
            }
            toml::Value::Array(values) => values.iter_mut().for_each(clean),
            _ => {}
        }
    }
    let original = toml::Value::Table(text.parse().ok()?);
    let mut cleaned = original.clone();
    clean(&mut cleaned);
    let has_comments = text.contains('#');
    if cleaned == original && !has_comments { Some(text.to_owned()) } else { toml::to_string(&cleaned).ok() }
}

/// For a script, from which no line can be taken.
fn unless_secret(text: &str) -> Option<String> {
    (!LEFT_OUT.is_match(text)).then(|| text.to_owned())
}

fn clean_maven(text: &str) -> Option<String> {
    let parts =
        ["servers", "proxies", "properties", "localRepository"].map(|name| format!(r"<{name}\s*>.*?</{name}\s*>"));
    Some(Regex::new(&format!("(?s)<!--.*?-->|{}", parts.join("|"))).ok()?.replace_all(text, "").into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_stay_and_credentials_go() {
        let cases = [
            (
                ".npmrc",
                "@auth0:registry=https://r/\n//r/:_authToken=S\n; _auth=S\n_password=S\n",
                "@auth0:registry=https://r/\n",
            ),
            (
                ".config/pip/pip.conf",
                "[global]\nindex-url = https://me:S@r/simple\n",
                "[global]\nindex-url = https://r/simple\n",
            ),
            (".yarnrc.yml", "npmAuthToken: >\n  S\nnpmRegistryServer: https://r\n", "npmRegistryServer: https://r\n"),
            (CARGO, "[registries.keystone]\nindex = 'r'\ntoken = 'S'\n", "[registries.keystone]\nindex = \"r\"\n"),
            (".config/uv/uv.toml", "[[index]]\nurl = 'https://S@r/'\n", "[[index]]\nurl = 'https://r/'\n"),
            (".m2/settings.xml", "<s><servers>\n<password>S</password></servers><mirrors/></s>", "<s><mirrors/></s>"),
        ];
        for (name, original, expected) in cases {
            let clean = KINDS.iter().find(|kind| kind.0 == name).unwrap().2;
            assert_eq!(without_credentials(&clean(original).unwrap()), expected);
        }
    }
}
