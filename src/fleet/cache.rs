//! A runner's copy of a coordinator's repository, so that each commit crosses once.

use super::bus::Bus;
use super::offer::Offer;
use super::runner::Runner;
use super::transfer::{self, Sender};
use super::wire::Dossier;
use crate::actors::git::Git;
use crate::git::{self, Repo, refs_of, task_ref};
use crate::model::{Code, Id, Oid, OrFail, Result};

const KNOWN: &str = "refs/brant/known";
const MOST_KNOWN: usize = 32;

pub struct Cache {
    pub git: Git,
}

impl Cache {
    pub async fn open(runner: &Runner, offer: &Offer) -> Result<Self> {
        let (config, folder) =
            (&runner.services.config, runner.folder().join("repositories").join(offer.repository.as_str()));
        git::init(&folder, offer.uses_sha256, config).await?;
        Ok(Self { git: runner.root.git(Repo::open(&folder, config, &runner.services.store).await?).await? })
    }

    /// The latest bases that it has been sent. It forgets the older ones, which those mostly contain.
    pub async fn known(&self) -> Result<Vec<Oid>> {
        let listed = self
            .git
            .repo
            .git()
            .args(["for-each-ref", "--sort=-committerdate", "--format=%(objectname)", KNOWN])
            .text()
            .await?;
        if listed.lines().count() > 2 * MOST_KNOWN {
            let _ = self
                .git
                .forget(listed.lines().skip(MOST_KNOWN).map(|commit| format!("{KNOWN}/{commit}")).collect())
                .await;
        }
        Ok(listed.lines().take(MOST_KNOWN).map(Oid::new).collect())
    }

    /// Gets the dossier's commits, and puts the task's ref where the coordinator has it.
    pub async fn take(&self, bus: &Bus, id: &Id, dossier: &Dossier) -> Result<()> {
        let repo = &self.git.repo;
        if !dossier.shallow.is_empty() {
            let (ends, file) = (
                dossier.shallow.iter().map(|commit| format!("{commit}\n")).collect::<String>(),
                repo.common_dir.join("shallow"),
            );
            if std::fs::read_to_string(&file).ok().as_ref() != Some(&ends) {
                std::fs::write(&file, ends).or_fail(Code::Io, file.display())?;
            }
        }
        if let Some(bundle) = &dossier.bundle {
            transfer::unpack(bus, bundle, repo, Sender::Coordinator).await?;
            bus.discard(bundle).await;
        }
        // First, or what a killed attempt left here would be taken for the newer work.
        self.git.recover(id).await?;
        self.git.keep([(task_ref(id), dossier.files.clone())]).await?;
        for base in [&dossier.request.base, &dossier.start] {
            // Another task may be noting the same commit.
            let _ = self.git.keep([(format!("{KNOWN}/{base}"), base.clone())]).await;
        }
        Ok(())
    }

    pub async fn forget(&self, id: &Id) -> Result<()> {
        self.git.forget(refs_of(id).into()).await
    }
}
