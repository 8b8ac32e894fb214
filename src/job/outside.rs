//! What the project's commands need from outside its checkout.
//!
//! All of it is found from the user's own files. What a worker or setup wrote must never open the sandbox.

use std::path::{Path, PathBuf};

use crate::config::Environment;
use crate::sandbox::Host;
use crate::toolchain::python::{self, Redirect};
use crate::worktree::Layer;

#[derive(Debug, Default)]
pub struct Pythons {
    /// The interpreters that its environments were made from.
    pub interpreters: Vec<PathBuf>,
    /// The environment that Poetry or Pipenv keeps for it.
    pub managed: Option<PathBuf>,
    /// The user's shell has an environment activated that lies outside the checkout.
    pub has_active: bool,
    pub redirect: Redirect,
}

impl Pythons {
    pub fn find(checkout: &Path, seed: Option<&Layer>, env: &Environment, host: &Host) -> Self {
        let is_project = python::is_project(checkout);
        let managed = is_project.then(|| python::managed_environment(checkout, env)).flatten();
        // Only ignored folders, since anyone who can commit could name any folder as an interpreter's.
        let own = seed.into_iter().flat_map(Layer::dependencies).map(|path| checkout.join(path));
        let active = env.get("VIRTUAL_ENV").map(PathBuf::from);
        let bases = own.chain(managed.clone()).chain(active.clone()).filter_map(|venv| python::base_interpreter(&venv));
        let interpreters = bases.flat_map(|folder| host.installation(&folder)).collect();

        let mut redirect = Redirect::default();
        let outside = python::shell_environments(env).into_iter().chain(managed.clone());
        for environment in outside.filter(|folder| is_project && !folder.starts_with(checkout)) {
            redirect.add_copies(&environment, checkout);
            if !host.keeps_paths() {
                redirect.add_editables(&environment, checkout);
            }
        }
        Self { interpreters, managed, has_active: active.is_some_and(|venv| !venv.starts_with(checkout)), redirect }
    }
}
