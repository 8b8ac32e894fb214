//! Finds the layers of configuration and merges them.
//!
//! The `config` crate rounds numbers and forgets line numbers, so each setting is first tried
//! alone, where an error can still say where it came from.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use config::{File, FileFormat};
use toml::de::DeTable;
use toml::{Table, Value};

use super::{Config, Environment};
use crate::model::{Code, Failure, OrFail, Result};
use crate::protocols::toml_file::{TomlFile, explain};

const DEFAULTS: &str = include_str!("../../config/default.toml");
pub(crate) const REPOSITORY_FILE: &str = ".brant.toml";

static DEFAULT_TABLE: LazyLock<Table> = LazyLock::new(|| DEFAULTS.parse().expect("the built-in defaults are TOML"));

#[derive(Clone, Copy, PartialEq)]
enum Author {
    User,
    /// Anyone who can commit, so it may not touch the engine or the sandbox.
    Repository,
}

impl Config {
    /// The built-in defaults alone, with state under `home`. No file or `BRANT_` variable is read.
    pub fn defaults(home: impl Into<PathBuf>) -> Self {
        let config: Self = DEFAULT_TABLE.clone().try_into().expect("the built-in defaults are complete");
        Self { home: home.into(), env: Environment::current(), ..config }
    }

    /// The settings for work in `dir`: the defaults, the user's file, the repository's file, then
    /// this process's `BRANT_<SECTION>__<KEY>` variables.
    pub fn load(dir: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(dir, Environment::current())
    }

    /// Like [`Config::load`], for another environment than this process's.
    pub fn load_with(dir: impl AsRef<Path>, env: Environment) -> Result<Self> {
        let [user_file, repository_file] = Self::files(&dir, &env);
        let mut layers = vec![DEFAULTS.to_owned()];
        layers.extend(anser_layers(&env)?);
        for (path, author) in [(user_file, Author::User), (repository_file, Author::Repository)] {
            layers.extend(path.map(|path| file_layer(&path, author)).transpose()?.flatten());
        }
        let mut warnings = Vec::new();
        layers.extend(variable_layers(&env, &mut warnings)?);

        let sources: Vec<_> = layers.iter().map(|text| File::from_str(text, FileFormat::Toml)).collect();
        let merged = config::Config::builder().add_source(sources).build().and_then(config::Config::try_deserialize);
        let config: Self = merged.or_fail(Code::InvalidConfig, "the settings don't merge")?;
        Ok(Self { home: env.state_folder()?, env, warnings, dir: Some(dir.as_ref().to_owned()), ..config })
    }

    /// Where the user's file and the repository's are looked for. They need not exist.
    pub fn files(dir: impl AsRef<Path>, env: &Environment) -> [Option<PathBuf>; 2] {
        [
            env.folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("brant/config.toml")),
            repository_file(dir.as_ref()),
        ]
    }
}

impl Environment {
    pub(crate) fn state_folder(&self) -> Result<PathBuf> {
        let default = || Some(self.folder("XDG_STATE_HOME", ".local/state")?.join("brant"));
        let home = self.get("BRANT_HOME").map(PathBuf::from).or_else(default).ok_or_else(|| {
            Failure::new(Code::InvalidConfig, "neither BRANT_HOME nor HOME is set")
                .hint("Set BRANT_HOME to a folder for brant's state.")
        })?;
        std::path::absolute(home).or_fail(Code::InvalidConfig, "BRANT_HOME")
    }
}

fn repository_file(dir: &Path) -> Option<PathBuf> {
    let dir = dir.canonicalize().ok()?;
    let root = dir.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&dir);
    Some(root.join(REPOSITORY_FILE))
}

fn file_layer(path: &Path, author: Author) -> Result<Option<String>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        read => read.or_fail(Code::InvalidConfig, path.display())?,
    };
    let file = TomlFile::new(&path.display().to_string(), &bytes, Code::InvalidConfig)?;
    let values: Table = file.parse()?;
    let places = DeTable::parse(&file.text).map_err(|error| file.failure(&error))?;
    for (section, settings) in places.get_ref() {
        let (name, place) = (section.get_ref().as_ref(), file.place(section.span().start));
        let Some(settings) = settings.get_ref().as_table() else {
            let failure = Failure::new(Code::InvalidConfig, format!("`{name}` stands outside any section"));
            return Err(failure.hint("Put it under its section, such as [project] or [engine].").at(place));
        };
        if author == Author::Repository && name != "project" && DEFAULT_TABLE.contains_key(name) {
            let failure = Failure::new(Code::InvalidConfig, format!("a repository's file may not set [{name}]"));
            return Err(failure
                .hint("Only [project] belongs here. Move the rest to ~/.config/brant/config.toml.")
                .at(place));
        }
        for key in settings.keys() {
            let value = values[name][key.get_ref().as_ref()].clone();
            let place = if DEFAULT_TABLE.contains_key(name) { file.place(key.span().start) } else { place.clone() };
            try_setting(name, key.get_ref(), value).map_err(|failure| failure.at(place))?;
        }
    }
    Ok(Some(file.text))
}

fn variable_layers(env: &Environment, warnings: &mut Vec<String>) -> Result<Vec<String>> {
    let mut layers = Vec::new();
    for (variable, text) in env.iter().filter(|(_, text)| !text.is_empty()) {
        let Some(name) = variable.strip_prefix("BRANT_").map(str::to_lowercase) else { continue };
        let Some((section, key)) = name.split_once("__") else { continue };
        match try_variable(section, key, text) {
            Ok(layer) => layers.push(layer.to_string()),
            Err(failure) if failure.message.starts_with("unknown key") => {
                warnings.push(format!("{variable} is no setting, and was ignored. {}", failure.hint));
            }
            Err(failure) => return Err(failure.at(variable)),
        }
    }
    Ok(layers)
}

/// The variables that Anser's users have set. They rank below all of brant's own settings.
fn anser_layers(env: &Environment) -> Result<Vec<String>> {
    type Convert = fn(&str) -> String;
    const VARIABLES: &[(&str, &str, &str, Convert)] = &[
        ("VLLM_PORT", "engine", "url", |port| format!("http://127.0.0.1:{port}/v1")),
        ("QWEN_BASE_URL", "engine", "url", str::to_owned),
        ("QWEN_MODEL", "engine", "model", str::to_owned),
        ("QWEN_API_KEY", "engine", "api_key", str::to_owned),
        ("QWEN_MAX_CONCURRENT", "engine", "max_concurrent", str::to_owned),
        ("QWEN_REASONING_EFFORT", "engine", "reasoning_effort", str::to_owned),
        ("QWEN_RACE_MS", "server", "sync_window_secs", |milliseconds| format!("{milliseconds}e-3")),
        ("STATUS_PORT", "server", "port", str::to_owned),
    ];
    let layer = |&(variable, section, key, convert): &(&str, &str, &str, Convert)| {
        let layer = try_variable(section, key, &convert(env.get(variable)?));
        Some(layer.map(|layer| layer.to_string()).map_err(|failure| failure.at(variable)))
    };
    VARIABLES.iter().filter_map(layer).collect()
}

/// A variable has no type, so it is text where text fits, and else a TOML value.
fn try_variable(section: &str, key: &str, text: &str) -> Result<Table> {
    // BRANT_ENGINES__LARGE__URL is one field of a table.
    let attempt = |value: Value| match key.split_once("__").filter(|_| section == "engines") {
        Some((name, field)) => try_setting(section, name, Table::from_iter([(field.to_owned(), value)]).into()),
        None => try_setting(section, key, value),
    };
    attempt(text.into()).or_else(|failure| match text.parse::<Value>() {
        Ok(value) if failure.message.contains("invalid type") => attempt(value),
        _ => Err(failure),
    })
}

/// Tries one setting on top of the defaults, and returns it as a layer.
fn try_setting(section: &str, key: &str, value: Value) -> Result<Table> {
    let set = |mut table: Table| {
        if let Value::Table(settings) = table.entry(section).or_insert_with(|| Table::new().into()) {
            settings.insert(key.to_owned(), value.clone());
        }
        table
    };
    let config: Config = set(DEFAULT_TABLE.clone()).try_into().map_err(|error: toml::de::Error| {
        let failure = explain(Code::InvalidConfig, error.message());
        if failure.message.starts_with("unknown key") { failure } else { failure.at(format!("{section}.{key}")) }
    })?;
    config.validate()?;
    Ok(set(Table::new()))
}
