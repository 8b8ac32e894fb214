//! Finds a checkout, and recognises it after it has been moved.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::command::Git;
use crate::config::Environment;
use crate::model::{Code, Failure, Id, OrFail, Result};
use crate::store::{Checkout, Store};

pub struct Location {
    /// The top of the checkout, or the folder itself outside any.
    pub root: PathBuf,
    /// The checkout's git directory, and the one that it shares with linked worktrees.
    pub(super) git_dirs: Option<(PathBuf, PathBuf)>,
}

/// The work that `given` stands for: an id, its start, or else a name in the checkout that holds `dir`.
pub async fn resolve(given: &str, dir: Option<&Path>, store: &Store, env: &Environment) -> Result<Id> {
    if let Some(id) = store.find_id(given).await? {
        return Ok(id);
    }
    let checkout = match dir {
        Some(dir) => Some(Box::pin(async { Location::of(dir, env).await?.key(store, env).await }).await?),
        None => None,
    };
    store.find_named(given, checkout).await
}

impl Location {
    pub async fn of(dir: &Path, env: &Environment) -> Result<Self> {
        let dir = dir.canonicalize().or_fail(Code::NotFound, dir.display())?;
        Ok(match locate(&dir, env).await? {
            Some([root, own, common]) => Self { root, git_dirs: Some((own, common)) },
            None => Self { root: dir, git_dirs: None },
        })
    }

    /// The name under which the journal has this checkout's work and sessions.
    pub async fn key(&self, store: &Store, env: &Environment) -> Result<String> {
        let path = self.root.to_string_lossy().into_owned();
        let identity = self.identity().unwrap_or_else(|| path.clone());
        let known = store.checkouts().await?;
        let key = match known.iter().find(|checkout| checkout.identity.as_ref() == Some(&identity)) {
            Some(checkout) if checkout.path == path => return Ok(checkout.key.clone()),
            Some(moved) => moved.key.clone(),
            None => match self.former_self(&known, store, env).await? {
                Some(former) => former.key.clone(),
                None if known.iter().any(|other| other.key == path) => format!("{path} {identity}"),
                None => path.clone(),
            },
        };
        // Work can be read from a journal that can't be written.
        let _ = store.save_checkout(Checkout { key: key.clone(), path, identity: Some(identity) }).await;
        Ok(key)
    }

    /// It survives a rename, and a copy has another.
    fn identity(&self) -> Option<String> {
        let about = self.git_dirs.as_ref().map_or(&self.root, |(own, _)| own).metadata().ok()?;
        let born = about.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
        Some(format!("{}-{}", about.ino(), born.as_nanos()))
    }

    /// One that was restored, or moved to another disk, is known by the refs of its work.
    async fn former_self<'a>(
        &self,
        known: &'a [Checkout],
        store: &Store,
        env: &Environment,
    ) -> Result<Option<&'a Checkout>> {
        let here = || known.iter().filter(|checkout| Path::new(&checkout.path) == self.root);
        let Some((own, common)) = &self.git_dirs else { return Ok(here().next()) };
        // Linked worktrees share their refs, so those say nothing about them.
        let gone = known.iter().filter(|checkout| own == common && !Path::new(&checkout.path).exists());
        let candidates: Vec<_> = here().chain(gone).collect();
        if candidates.is_empty() {
            return Ok(None);
        }
        let refs = Git::on(env, own, &self.root).args(["for-each-ref", "--format=%(refname:lstrip=3)", "refs/brant"]);
        let owners = store.checkouts_of(&refs.text().await?.lines().collect::<Vec<_>>()).await?;
        let owner = candidates.into_iter().find(|checkout| owners.contains(&checkout.key));
        Ok(owner.or_else(|| here().find(|checkout| checkout.identity.is_none())))
    }
}

/// The checkout, its git directory and the common one.
pub(super) async fn locate(dir: &Path, env: &Environment) -> Result<Option<[PathBuf; 3]>> {
    let arguments = ["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"];
    match Git::bare(env, dir).args(arguments).text().await {
        Ok(lines) => {
            let paths: Vec<_> = lines.lines().map(PathBuf::from).collect();
            let unusable = || {
                Failure::new(
                    Code::GitFailed,
                    "git did not name the checkout: it is too old, or the path holds a line break",
                )
            };
            paths.try_into().map(Some).map_err(|_| unusable())
        }
        Err(failure) if failure.message.contains("not a git repository (or any") => Ok(None),
        Err(failure) if failure.message.contains("must be run in a work tree") => {
            Err(Failure::new(Code::InvalidInput, format!("{} has no working files", dir.display()))
                .hint("Run brant in a checkout."))
        }
        Err(failure) => Err(failure),
    }
}
