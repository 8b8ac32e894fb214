//! Decides whether finished work may be handed in, and if not, whether the model gets to mend it.

use super::{Worker, messages};
use crate::actors::check::check_failure;
use crate::model::{Code, Failure, Oid, Result};
use crate::policy::test_removal;
use crate::protocols::text::some_of;
use crate::store::Progress;

pub enum Review {
    Accepted,
    /// With what to tell the model.
    Returned(String),
}

/// What is wrong with the work.
struct Objection {
    failure: Failure,
    advice: String,
    /// The count of such returns so far, and how many there may be.
    tally: fn(&mut Progress) -> &mut u32,
    allowed: u32,
}

impl Worker {
    pub async fn review(&mut self) -> Result<Review> {
        let Some(Objection { failure, advice, tally, allowed }) = self.find_objection().await? else {
            return Ok(Review::Accepted);
        };
        let needs_model = self.record.task.needs_model();
        let returns = tally(&mut self.record.progress);
        if !needs_model || *returns >= allowed {
            return Err(failure);
        }
        *returns += 1;
        Ok(Review::Returned(advice))
    }

    /// Holds a runner's work to the rules again. Its check runs here too, unless a plan's check is to follow.
    pub async fn verify(&mut self) -> Result<()> {
        let (Some(commit), scope) = (self.record.outcome.commit.clone(), self.scope()?) else { return Ok(()) };
        let outside: Vec<_> = self.record.outcome.files_changed.iter().filter(|path| !scope.allows(path)).collect();
        if !outside.is_empty() {
            return Err(Failure::new(
                Code::OutOfScope,
                format!("the runner sent changes that the task may not make: {}", some_of(&outside)),
            ));
        }
        let marked = self.files_with_markers(&commit).await?;
        if !marked.is_empty() {
            return Err(markers_failure(&marked));
        }
        let is_last_check = self.job().request.check.is_none();
        let Some(command) = self.record.task.check.clone().filter(|_| is_last_check) else { return Ok(()) };
        let check = self.record.outcome.check.insert(self.runner.check(&command, &commit).await?);
        if check.passed { Ok(()) } else { Err(check_failure(check)) }
    }

    async fn find_objection(&mut self) -> Result<Option<Objection>> {
        let repairs = self.job().config().budget.repairs;
        let repair = |failure, advice| {
            Some(Objection { failure, advice, tally: |progress| &mut progress.repairs, allowed: repairs })
        };
        let commit = match self.commit_work().await {
            Err(failure) if failure.code == Code::SetupFailed => {
                return Ok(repair(failure.clone(), messages::setup_failed(&failure)));
            }
            commit => commit?,
        };
        if let Some(objection) = self.check_scope().await? {
            return Ok(Some(objection));
        }
        let marked = self.files_with_markers(&commit).await?;
        if !marked.is_empty() {
            return Ok(repair(markers_failure(&marked), messages::markers_left(&marked)));
        }
        let (task, is_empty) = (&self.record.task, self.record.outcome.commit.is_none());
        // Work that came back after a merge may have been done by the task that it met.
        let must_change =
            self.assignment.is_in_plan() && !task.allow_empty && !task.read_only && self.record.progress.returns == 0;
        if is_empty && must_change && task.needs_model() {
            let failure = Failure::new(Code::NoChanges, "the worker changed nothing");
            return Ok(Some(Objection {
                failure,
                advice: messages::NOTHING_CHANGED.to_owned(),
                tally: |progress| &mut progress.nudges,
                allowed: 1,
            }));
        }
        let is_only_talk = is_empty && task.allow_empty && !self.assignment.is_in_plan();
        if let Some(command) = task.check.clone().filter(|_| !is_only_talk) {
            let check = match self.runner.check(&command, &commit).await {
                Err(failure) if failure.code == Code::SetupFailed => {
                    return Ok(repair(failure.clone(), messages::setup_failed(&failure)));
                }
                check => self.record.outcome.check.insert(check?),
            };
            if !check.passed {
                let objection = repair(check_failure(check), messages::check_failed(check));
                return Ok(objection.map(|objection| Objection {
                    allowed: if self.record.task.read_only { 0 } else { repairs },
                    ..objection
                }));
            }
        }
        if !is_empty {
            let diff = self.job().git.repo.diff(&self.base(), &commit).await?;
            test_removal::warnings(&String::from_utf8_lossy(&diff))
                .into_iter()
                .for_each(|warning| self.record.outcome.warn(warning));
        }
        Ok(None)
    }

    async fn commit_work(&mut self) -> Result<Oid> {
        let message = messages::commit_message(&self.record, &[]);
        let workspace = self.workspace()?;
        workspace.ready().await?;
        workspace.refresh_dependencies().await?;
        let commit = workspace.save(&message).await?;
        self.keep(commit.clone()).await.map(|()| commit)
    }

    async fn check_scope(&mut self) -> Result<Option<Objection>> {
        let (base, changed) = (self.base(), self.record.outcome.files_changed.clone());
        let workspace = self.workspace()?;
        let outside: Vec<_> = changed.into_iter().filter(|path| !workspace.scope.allows(path)).collect();
        let submodules = workspace.ready().await?.lock().await.changed_submodules().await?;
        let (failure, advice) = if !outside.is_empty() {
            let message = format!("the task changed what it may not: {}", some_of(&outside));
            (Failure::new(Code::OutOfScope, message), messages::out_of_scope(&outside, &base))
        } else if !submodules.is_empty() {
            let message =
                format!("the task changed a submodule, which no commit here can hold: {}", some_of(&submodules));
            (
                Failure::new(Code::OutOfScope, message).hint("Run brant inside the submodule to change it."),
                messages::submodule_changed(&submodules),
            )
        } else {
            return Ok(None);
        };
        Ok(Some(Objection { failure, advice, tally: |progress| &mut progress.scope_repairs, allowed: 1 }))
    }

    async fn files_with_markers(&self, commit: &Oid) -> Result<Vec<String>> {
        let repo = &self.job().git.repo;
        let markers = async |commit: &Oid, path: &str| {
            let text = repo.read_file(commit, path).await?.unwrap_or_default();
            let is_marker = |line: &&[u8]| {
                line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> ") || line.trim_ascii_end() == b"======="
            };
            Ok(text.split(|byte| *byte == b'\n').filter(is_marker).count())
        };
        let mut marked = Vec::new();
        // Every changed file is looked at, since one with markers may have been renamed.
        for path in self.record.outcome.files_changed.iter().filter(|_| !self.record.progress.conflicts.is_empty()) {
            if markers(commit, path).await? > markers(&self.base(), path).await? {
                marked.push(path.clone());
            }
        }
        Ok(marked)
    }
}

fn markers_failure(files: &[String]) -> Failure {
    Failure::new(Code::Conflict, format!("conflict markers are left in {}", some_of(files)))
}
