//! npm, pnpm and yarn.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::reading::read;

pub struct Package(Value);

impl Package {
    pub fn in_folder(folder: &Path) -> Option<Self> {
        serde_json::from_str(read(&folder.join("package.json"))?.trim_start_matches('\u{feff}')).ok().map(Self)
    }

    /// The top folders of the files that other packages import, such as `dist`.
    pub fn entry_folders(&self) -> Vec<String> {
        let mut pending: Vec<_> = ["main", "module", "types", "bin", "exports"].map(|key| &self.0[key]).into();
        let mut folders = Vec::new();
        while let Some(value) = pending.pop() {
            match value {
                Value::Object(conditions) => pending.extend(conditions.values()),
                Value::Array(choices) => pending.extend(choices),
                Value::String(path) => folders.extend(path.trim_start_matches("./").split('/').next()),
                _ => {}
            }
        }
        folders.into_iter().filter(|name| !name.starts_with('.') && !name.is_empty()).map(str::to_owned).collect()
    }

    /// The dependencies that come from a folder inside this package, each with that folder.
    pub fn local_dependencies(&self) -> Vec<(&str, &Path)> {
        let is_inside =
            |path: &Path| path.components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir));
        let all = ["dependencies", "devDependencies"].into_iter().filter_map(|key| self.0[key].as_object()).flatten();
        all.filter_map(|(name, source)| Some((name.as_str(), Path::new(source.as_str()?.strip_prefix("file:")?))))
            .filter(|(name, folder)| is_inside(Path::new(name)) && is_inside(folder))
            .collect()
    }
}

/// The command that runs the script which builds the project, unless it has none or `check` runs it.
pub fn build_command(checkout: &Path, check: &str) -> Option<String> {
    let package = Package::in_folder(checkout).filter(|_| !check.contains(" build"))?;
    let script =
        ["build", "postinstall", "prepare"].into_iter().find(|script| package.0["scripts"].get(script).is_some())?;
    let managers = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun")];
    let manager = managers.iter().find(|(lock, _)| checkout.join(lock).exists()).map_or("npm", |(_, manager)| manager);
    Some(format!("{manager} run {script}"))
}

/// Whether this folder, by its path from `node_modules`, is one package.
pub fn is_package(path: &Path) -> bool {
    let steps: Vec<_> = path.iter().map(|step| step.to_string_lossy()).collect();
    match &steps[..] {
        [name] => !name.starts_with(['.', '@']),
        [scope, name] => scope.starts_with('@') || (scope == ".pnpm" && name != "node_modules"),
        _ => false,
    }
}

/// Whether this path from `node_modules` is where tools keep what they made of the project's sources.
pub fn is_cache(path: &Path) -> bool {
    [".cache", ".tmp", ".vite", ".vite-temp", ".vitest"].iter().any(|name| path == Path::new(name))
}

/// The target for a link at `node_modules/<name>` that leads to `folder` beside `node_modules`.
pub fn link_target(name: &str, folder: &Path) -> PathBuf {
    Path::new(name).iter().map(|_| "..").collect::<PathBuf>().join(folder)
}
