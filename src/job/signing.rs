//! Signs work that is about to land, if the user signs their commits.

use std::collections::HashMap;

use super::context::Job;
use crate::model::{Notice, NoticeCode, Oid, Result};

impl Job {
    /// The signed commit for each one after `base` up to `tip`. Work lands without if the key fails, and a warning says why.
    pub async fn sign(&self, base: &Oid, tip: &Oid) -> Result<Signed> {
        if !self.git.repo.signs_commits() || self.is_on_runner() {
            return Ok(Signed::default());
        }
        let notice = match self.unsigned.get() {
            Some(notice) => notice,
            None => match self.git.repo.sign(base, tip).await {
                Ok(signed) => return Ok(Signed(signed)),
                Err(failure) => self.unsigned.get_or_init(|| {
                    let cause = failure.message.replace('\n', " ");
                    Notice::new(
                        NoticeCode::Unsigned,
                        format!("commit.gpgsign is set, and the commits are not signed: {cause}"),
                    )
                }),
            },
        };
        self.warn(notice.clone()).await.map(|()| Signed::default())
    }
}

#[derive(Default)]
pub struct Signed(HashMap<Oid, Oid>);

impl Signed {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The commit that stands for `commit` now.
    pub fn version_of(&self, commit: &Oid) -> Oid {
        self.0.get(commit).unwrap_or(commit).clone()
    }
}
