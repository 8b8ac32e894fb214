//! The branch that a plan started from.

use crate::git::Repo;
use crate::model::{Oid, Result};
use crate::store::Request;

pub struct Upstream {
    /// In full, as in `refs/heads/main`.
    pub name: String,
    pub tip: Oid,
}

impl Upstream {
    /// Plans of earlier versions, and those of a bare commit, name none. The user's present branch stands in for it.
    pub async fn of(repo: &Repo, request: &Request, own_branch: &str) -> Result<Option<Self>> {
        let name = match &request.upstream {
            Some(name) => Some(name.clone()),
            None => repo.branch_named("HEAD").await.filter(|name| *name != format!("refs/heads/{own_branch}")),
        };
        let Some(name) = name else { return Ok(None) };
        Ok(repo.find_commit(&name).await?.map(|tip| Self { name, tip }))
    }

    pub fn short_name(&self) -> &str {
        self.name.splitn(3, '/').last().unwrap_or(&self.name)
    }

    /// Its tip, and that of the remote branch which it tracks.
    pub async fn tips(&self, repo: &Repo) -> Result<Vec<Oid>> {
        let mut tips = vec![self.tip.clone()];
        if let Some(remote) = repo.branch_named(&format!("{}@{{upstream}}", self.short_name())).await {
            tips.extend(repo.find_commit(&remote).await?);
        }
        Ok(tips)
    }
}

/// The commits that hold whatever of the plan's work has been merged.
pub async fn upstream_tips(repo: &Repo, request: &Request, own_branch: &str) -> Result<Vec<Oid>> {
    match Upstream::of(repo, request, own_branch).await? {
        Some(upstream) => upstream.tips(repo).await,
        None => Ok(Vec::new()),
    }
}
