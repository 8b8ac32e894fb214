//! Signs commits as the user does. Only work that is about to land is signed, since a key may ask for a touch each time.

use std::collections::HashMap;
use std::time::Duration;

use super::repo::Repo;
use crate::model::{Code, Oid, OrFail, Result};

/// Nobody may be there to type a passphrase.
const PATIENCE: Duration = Duration::from_secs(30);

impl Repo {
    pub fn signs_commits(&self) -> bool {
        self.is_on("commit.gpgsign")
    }

    /// Remakes the commits after `base` up to `tip` with signatures. Returns the new commit for each old one.
    pub async fn sign(&self, base: &Oid, tip: &Oid) -> Result<HashMap<Oid, Oid>> {
        let format = "--format=%H%x00%T%x00%an%x00%ae%x00%aI%x00%B%x00";
        let listing =
            self.git().args(["rev-list", "--reverse", "--no-commit-header", format, &format!("{base}..{tip}")]);
        let listed = listing.text().await?;
        let fields: Vec<_> = listed.split('\0').collect();
        let (mut signed, mut parent) = (HashMap::new(), base.clone());
        for [commit, tree, name, email, date, message] in fields.as_chunks::<6>().0 {
            let git = self.git().author(name, email, date);
            let signing = git.args(["commit-tree", "-S", "-p", &parent, tree]).input(*message).oid();
            let answer = tokio::time::timeout(PATIENCE, signing).await;
            parent =
                answer.or_fail(Code::GitFailed, "the key gave no signature in 30 s, and may want a passphrase")??;
            signed.insert(Oid::new(commit.trim()), parent.clone());
        }
        Ok(signed)
    }
}
