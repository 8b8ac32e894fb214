//! Finds and reads the tools file, and adds the presets that are on.

use std::io::Read;
use std::path::PathBuf;

use super::{ToolCode, ToolError};
use crate::config::Config;
use crate::model::{Code, Failure, did_you_mean};
use crate::protocols::declared::{Tool, parse};
use crate::protocols::text::clip;
use crate::store::Store;

const PRESETS: &str = include_str!("../../config/gh-tools.toml");
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The user's declared tools. Their file is read again on each call.
#[derive(Clone, Debug)]
pub struct DeclaredTools {
    pub(super) config: Config,
    pub(super) store: Store,
    /// Where presets run, and where `./workspace` would be.
    pub(super) dir: PathBuf,
    /// Where a local tool without a `workdir` runs.
    pub(crate) workdir: PathBuf,
    /// A repository could bring a `./workspace` of its own, so it counts only where the user asks for it.
    pub(super) has_local_workspace: bool,
}

pub struct Catalog {
    pub file: PathBuf,
    pub tools: Vec<Tool>,
    pub presets: Vec<Tool>,
    pub warnings: Vec<String>,
}

impl DeclaredTools {
    /// A relative path counts only where `./workspace` does.
    fn path_in(&self, variable: &str) -> Option<PathBuf> {
        let path = self.config.env.expand(self.config.env.get(variable)?.as_ref());
        (path.is_absolute() || self.has_local_workspace).then(|| self.dir.join(path))
    }

    pub(super) fn workspace(&self) -> PathBuf {
        let local = || Some(self.dir.join("workspace")).filter(|local| self.has_local_workspace && local.is_dir());
        let in_home =
            || self.config.env.get("HOME").map_or(self.config.home.clone(), PathBuf::from).join(".wlb-workspace");
        self.path_in("WLB_WORKSPACE").or_else(local).unwrap_or_else(in_home)
    }

    /// The tools that a task names, if the user opens all of them to workers.
    pub(crate) fn for_worker(&self, names: &[String]) -> Result<Vec<Tool>, Failure> {
        if let Some(name) = names.iter().find(|name| !self.config.tools.workers.contains(name)) {
            let failure =
                Failure::new(Code::NotAllowed, format!("the tool `{}` is not open to workers", clip(name, 80)));
            return Err(failure.hint(
                "It runs outside the sandbox, so the user must add it to tools.workers in ~/.config/brant/config.toml.",
            ));
        }
        let found = || -> Result<_, ToolError> {
            let catalog = self.catalog()?;
            names.iter().map(|name| catalog.find(name).cloned()).collect()
        };
        let unusable = |error: ToolError| Failure::new(Code::InvalidConfig, error.message).hint(error.suggestion);
        if names.is_empty() { Ok(Vec::new()) } else { found().map_err(unusable) }
    }

    pub(crate) fn catalog(&self) -> Result<Catalog, ToolError> {
        let settings = &self.config.tools;
        let named =
            settings.file.as_ref().map(|file| self.config.env.expand(file)).or_else(|| self.path_in("WLB_TOOLS_FILE"));
        let (file, mut bytes) = (named.unwrap_or_else(|| self.workspace().join("wlb-tools.toml")), Vec::new());
        let unusable = |why: String| ToolError::new(ToolCode::ToolsConfigError, format!("{} {why}", file.display()));
        match std::fs::File::open(&file).and_then(|opened| opened.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                return Err(unusable(format!("can't be read: {error}")));
            }
            Ok(length) if length as u64 > MAX_FILE_BYTES => return Err(unusable("is over the limit of 1 MiB".into())),
            _ => {}
        }
        let read = |name: &str, bytes| {
            parse(name, bytes).map_err(|failure| ToolError::new(ToolCode::ToolsConfigError, failure.message))
        };
        let ((tools, mut warnings), (mut presets, _)) =
            (read(&file.to_string_lossy(), &bytes)?, read("the presets", PRESETS.as_bytes())?);
        let unknown = settings.presets.iter().filter(|name| presets.iter().all(|preset| preset.name != **name));
        warnings.extend(unknown.map(|name| format!("tools.presets names `{name}`, which is no preset")));
        presets.retain(|preset| {
            settings.presets.contains(&preset.name) && tools.iter().all(|own| own.name != preset.name)
        });
        Ok(Catalog { file, tools, presets, warnings })
    }
}

impl Catalog {
    pub fn find(&self, name: &str) -> Result<&Tool, ToolError> {
        let all = || self.tools.iter().chain(&self.presets);
        all().find(|tool| tool.name == name).ok_or_else(|| {
            let error = ToolError::new(
                ToolCode::ToolNotFound,
                format!("{} has no tool `{}`", self.file.display(), clip(name, 80)),
            );
            let is_preset = PRESETS.contains(&format!("[tool.{name}]\n"));
            let skipped =
                self.warnings.iter().find(|warning| warning.contains(&format!("tool `{name}` was skipped"))).cloned();
            let off = is_preset.then(|| "That preset is off. The user can add it to tools.presets.".to_owned());
            let suggestion = skipped.or(off).or_else(|| did_you_mean(name, all().map(|tool| tool.name.as_str())));
            suggestion.into_iter().fold(error, ToolError::suggest)
        })
    }
}
