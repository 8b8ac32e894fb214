//! Python's environments, and how the project is installed in them.
//!
//! An environment may hold a copy of the project, or point to the user's checkout. Either way a command must import
//! the worktree's sources. brant's own copy of an environment is changed to do so, and any other is redirected.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::reading::{inside, read};
use crate::config::Environment;

/// Where projects keep the packages that they install.
const SOURCE_FOLDERS: [&str; 4] = ["src", "", "lib", "python"];

/// Python runs this at its start if it is on `PYTHONPATH`. It reads a [`Redirect`] from `redirect.json` beside it.
pub const SITE_CUSTOMIZE: &str = include_str!("sitecustomize.py");

/// One top module of the project, installed as a copy.
pub struct InstalledCopy {
    pub path: PathBuf,
    /// The folder of the project that has its source.
    pub root: PathBuf,
    /// Its sources alone can't replace it.
    pub is_compiled: bool,
}

/// Has the environments that hold the project import it from the worktree.
#[derive(Debug, Default, Serialize)]
pub struct Redirect {
    /// Only an interpreter with one of these is redirected. Poetry itself may depend on a release of the project.
    sites: BTreeSet<PathBuf>,
    /// The folders to import from, by their paths in the project.
    roots: BTreeSet<PathBuf>,
    /// If one of these is gone from the roots, the installed one must not be found either.
    modules: BTreeSet<String>,
}

pub fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").exists()
}

pub fn is_project(checkout: &Path) -> bool {
    ["pyproject.toml", "setup.py", "setup.cfg", "Pipfile"].iter().any(|name| checkout.join(name).exists())
}

/// The folder of the interpreter that a virtual environment was made from.
pub fn base_interpreter(environment: &Path) -> Option<PathBuf> {
    let settings = read(&environment.join("pyvenv.cfg"))?;
    settings.lines().find_map(|line| Some(line.strip_prefix("home")?.trim_start().strip_prefix('=')?.trim().into()))
}

/// The environment that Poetry or Pipenv keeps for this checkout, outside it.
pub fn managed_environment(checkout: &Path, env: &Environment) -> Option<PathBuf> {
    let named = |variable| env.get(variable).map(PathBuf::from);
    let poetry_cache =
        named("POETRY_CACHE_DIR").or(env.folder("XDG_CACHE_HOME", ".cache").map(|all| all.join("pypoetry")));
    let poetrys = named("POETRY_VIRTUALENVS_PATH").or(poetry_cache.map(|cache| cache.join("virtualenvs")));
    let digest = URL_SAFE.encode(Sha256::digest(checkout.as_os_str().as_encoded_bytes()));
    let mark = format!("-{}-py", &digest[..8]);
    let is_poetrys = |folder: &PathBuf| folder.to_string_lossy().contains(&mark);
    let pipenvs =
        named("WORKON_HOME").or(env.folder("XDG_DATA_HOME", ".local/share").map(|all| all.join("virtualenvs")));
    let is_pipenvs = |folder: &PathBuf| read(&folder.join(".project")).is_some_and(|path| Path::new(&path) == checkout);
    let found =
        inside(&poetrys?).into_iter().filter(is_poetrys).chain(inside(&pipenvs?).into_iter().filter(is_pipenvs));
    // With several versions of Python, the one that was last installed into.
    found.max_by_key(|folder| folder.join("bin").metadata().and_then(|about| about.modified()).ok())
}

/// The environments outside the checkout that a plain `python` may use.
pub fn shell_environments(env: &Environment) -> Vec<PathBuf> {
    let named = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(|name| env.get(name)).map(PathBuf::from);
    let on_path = env.find_program("python3").and_then(|python| Some(python.parent()?.parent()?.to_owned()));
    let home = env.get("HOME").map(PathBuf::from);
    let pyenv = env.get("PYENV_ROOT").map(PathBuf::from).or(home.as_ref().map(|home| home.join(".pyenv")));
    let versions = pyenv.into_iter().flat_map(|pyenv| inside(&pyenv.join("versions")));
    named
        .chain(on_path)
        .chain(versions)
        .chain(home.map(|home| home.join(".local")))
        .chain(["/usr/local".into()])
        .collect()
}

/// Whether this folder, by its path from an environment, is one installed package.
pub fn is_package(path: &Path) -> bool {
    path.parent().is_some_and(is_site) && path.extension().is_none()
}

/// Whether this file, by its path from an environment, may hold the project's absolute path.
pub fn names_its_place(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.starts_with("bin") || points_to_sources(&name) || name.ends_with(".egg-link")
}

fn points_to_sources(name: &str) -> bool {
    let is_finder = name.ends_with(".py") && (name.starts_with("__editable__") || name.starts_with("_editable"));
    name.ends_with(".pth") || is_finder
}

/// The project's files, and the path at which they lay when they were installed.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub files: &'a Path,
    pub origin: &'a Path,
}

pub fn copies(environment: &Path, sources: Sources<'_>) -> Vec<InstalledCopy> {
    let name = project_name(sources.files).map(|name| format!("{name}-"));
    let mut copies = Vec::new();
    for record in site_entries(environment).filter(|path| path.extension().is_some_and(|end| end == "dist-info")) {
        let file_name = record.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let has_its_name = name.as_ref().is_some_and(|name| file_name.starts_with(name));
        let Some(folder) = source_of(&record, sources.origin).or(has_its_name.then(PathBuf::new)) else { continue };
        let listed = read(&record.join("RECORD")).unwrap_or_default();
        let paths: Vec<_> = listed.lines().filter_map(|line| line.split(',').next()).collect();
        let is_compiled = paths.iter().any(|path| path.ends_with(".so"));
        let code = paths.iter().filter(|path| path.ends_with(".py") && !path.starts_with(['.', '/']));
        for module in code.map(|path| top_module(Path::new(path), &paths)).collect::<BTreeSet<_>>() {
            // A wheel may have been built into a folder of its own.
            let mut roots =
                [&folder, Path::new("")].into_iter().flat_map(|at| SOURCE_FOLDERS.map(|name| at.join(name)));
            let root = roots.find(|root| sources.files.join(root).join(module).exists());
            copies.extend(root.map(|root| InstalledCopy { path: record.with_file_name(module), root, is_compiled }));
        }
    }
    copies
}

/// The outermost package that holds `file`. A namespace is none, since other distributions share it.
fn top_module<'a>(file: &'a Path, all: &[&str]) -> &'a Path {
    let is_package = |folder: &&Path| all.iter().any(|path| Path::new(path) == folder.join("__init__.py"));
    file.ancestors().filter(|folder| !folder.as_os_str().is_empty()).filter(is_package).last().unwrap_or(file)
}

impl InstalledCopy {
    pub fn site(&self) -> &Path {
        self.path.ancestors().find(|folder| is_site(folder)).unwrap_or(&self.path)
    }
}

impl Redirect {
    pub fn is_empty(&self) -> bool {
        self.sites.is_empty()
    }

    pub fn add_copies(&mut self, environment: &Path, checkout: &Path) {
        for copy in copies(environment, Sources { files: checkout, origin: checkout }) {
            let module = copy.path.strip_prefix(copy.site()).unwrap_or(&copy.path).with_extension("");
            self.add(copy.site(), &copy.root, Some(&module));
        }
    }

    pub fn add_editables(&mut self, environment: &Path, checkout: &Path) {
        let is_pointer = |file: &PathBuf| points_to_sources(&file.file_name().unwrap_or_default().to_string_lossy());
        let in_project = |word: &str| Path::new(word.trim()).strip_prefix(checkout).ok().map(Path::to_owned);
        for file in site_entries(environment).filter(is_pointer) {
            let (site, text) = (file.parent().unwrap_or(&file), read(&file).unwrap_or_default());
            // A `.pth` file has a root on each line, and a finder has each package in quotes.
            text.lines().filter_map(in_project).for_each(|root| self.add(site, &root, None));
            for package in text.split(['\'', '"']).skip(1).filter_map(in_project) {
                let top = package.ancestors().find(|path| !checkout.join(path).with_file_name("__init__.py").exists());
                if let Some((root, name)) = top.and_then(|top| top.parent().zip(top.file_name())) {
                    self.add(site, root, Some(Path::new(name)));
                }
            }
        }
    }

    fn add(&mut self, site: &Path, root: &Path, module: Option<&Path>) {
        self.sites.insert(site.to_owned());
        self.roots.insert(root.to_owned());
        self.modules.extend(module.and_then(Path::to_str).filter(|name| !name.contains('/')).map(str::to_owned));
    }
}

fn is_site(folder: &Path) -> bool {
    folder.ends_with("site-packages") || folder.ends_with("dist-packages")
}

fn site_entries(environment: &Path) -> impl Iterator<Item = PathBuf> {
    // Conda links `python3.1` to `python3.12`.
    let is_python = |folder: &PathBuf| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"py")) && !folder.is_symlink()
    };
    let versions = inside(&environment.join("lib")).into_iter().filter(is_python);
    versions.flat_map(|version| ["site-packages", "dist-packages"].map(|name| inside(&version.join(name)))).flatten()
}

/// As a `.dist-info` folder spells it.
fn project_name(files: &Path) -> Option<String> {
    let manifest: toml::Table = read(&files.join("pyproject.toml"))?.parse().ok()?;
    let project = manifest.get("project").or_else(|| manifest.get("tool")?.get("poetry"))?;
    Some(project.get("name")?.as_str()?.to_lowercase().replace(['-', '.'], "_"))
}

/// The folder of the project that a distribution was installed from, if it was.
fn source_of(record: &Path, origin: &Path) -> Option<PathBuf> {
    let about: serde_json::Value = serde_json::from_str(&read(&record.join("direct_url.json"))?).ok()?;
    let path = reqwest::Url::parse(about["url"].as_str()?).ok()?.to_file_path().ok()?;
    path.strip_prefix(origin).ok().map(Path::to_owned)
}
