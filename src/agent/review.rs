//! Decides whether finished work may be handed in, and if not, whether the model gets to mend it.

use super::messages;
use super::worker::Worker;
use crate::job::{check_failure, hook_failure};
use crate::model::{Build, CheckResult, Code, Diagnostic, Failure, NoticeCode, Oid, Result};
use crate::policy::answers::claims_a_change;
use crate::policy::commits::commit_message;
use crate::policy::lifecycle::Progress;
use crate::protocols::text::some_of;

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
        let objection = match self.find_objection().await? {
            None => Box::pin(self.ask_hooks()).await?,
            own => own,
        };
        self.record.report().await?;
        let Some(Objection { failure, advice, tally, allowed }) = objection else {
            return Box::pin(self.warn_of_ignored()).await.map(|()| Review::Accepted);
        };
        let can_repair = self.can_repair();
        let progress = &mut self.record.progress;
        progress.had_changes |=
            progress.commit.is_some() && !matches!(failure.code, Code::OutOfScope | Code::GuardRefused);
        let returns = tally(progress);
        if !can_repair || *returns >= allowed {
            return Box::pin(self.warn_of_ignored()).await.and(Err(failure));
        }
        *returns += 1;
        Ok(Review::Returned(advice))
    }

    /// Holds a runner's work to the rules again. Its check runs here when it lands, and a candidate's before it is measured.
    pub async fn verify(&mut self) -> Result<()> {
        if let Some(schema) = &self.task().output_schema {
            let output = self.record.progress.output.as_ref().ok_or_else(|| "is missing".to_owned());
            let fitted = output.and_then(|output| crate::protocols::output::fit(output, schema));
            fitted.map_err(|why| Failure::new(Code::BadOutput, format!("the runner's answer {why}")))?;
        }
        let (Some(commit), scope) = (self.record.progress.commit.clone(), self.scope()?) else { return Ok(()) };
        let outside: Vec<_> = self.record.progress.files_changed.iter().filter(|path| !scope.allows(path)).collect();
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
        self.require_filters(&commit).await?;
        self.refusal(&self.weakenings(&commit, None).await?).map_or(Ok(()), Err)?;
        let Some(command) = self.task().check.clone().filter(|_| self.job().request.evolve.is_some()) else {
            return Ok(());
        };
        let check = self.record.progress.check.insert(self.executor.check(&command, &commit, Build::Clean).await?);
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
        let (task, is_empty) = (self.task().clone(), self.record.progress.commit.is_none());
        let nudge = |failure, advice: &str| {
            Some(Objection { failure, advice: advice.to_owned(), tally: |progress| &mut progress.nudges, allowed: 1 })
        };
        let has_stash = !task.read_only && self.workspace()?.ready().await?.lock().await.has_stash();
        if has_stash && task.needs_model() {
            let failure = Failure::new(Code::NoChanges, "the worker left changes in a git stash");
            return Ok(repair(failure.hint("They are kept: `brant diff` shows them."), messages::STASH_LEFT.into()));
        }
        self.require_filters(&commit).await?;
        if is_empty && task.needs_model() && self.record.progress.had_changes {
            let failure = Failure::new(Code::NoChanges, "the worker undid its changes when it was asked to mend them");
            return Ok(nudge(failure.hint("`brant logs` shows what it tried."), messages::ALL_UNDONE));
        }
        if is_empty && self.record.progress.had_changes {
            let message = "it changed files at first, and none when it ran again on other tasks' work; see that its change is there";
            self.executor.warn(NoticeCode::NothingLeftToChange, message).await?;
        }
        // Work that came back after a merge may have been done by the task that it met.
        let must_change =
            self.is_in_plan() && !task.allow_empty && !task.read_only && self.record.state().returns() == 0;
        if is_empty && task.needs_model() && must_change {
            return Ok(nudge(Failure::new(Code::NoChanges, "the worker changed nothing"), messages::NOTHING_CHANGED));
        }
        let is_lone_change = !self.is_in_plan() && task.needs_model() && !task.allow_empty && !task.read_only;
        if is_empty && is_lone_change && claims_a_change(&self.record.progress.summary) {
            let failure = Failure::new(Code::NoChanges, "the worker says that it changed files, and it changed none");
            return Ok(nudge(failure, messages::FALSE_CLAIM));
        }
        let is_only_talk = is_empty && task.allow_empty && !self.is_in_plan();
        if let Some(command) = task.check.clone().filter(|_| !is_only_talk) {
            let check = match self.check_work(&command, &commit).await {
                Err(failure) if failure.code == Code::SetupFailed => {
                    return Ok(repair(failure.clone(), messages::setup_failed(&failure)));
                }
                check => self.record.progress.check.insert(check?),
            };
            let check = &check.clone();
            if !check.passed && self.is_others_fault(check).await? {
                // It runs again on the whole group's work.
                self.record.progress.check = None;
            } else if !check.passed {
                let objection = repair(check_failure(check), messages::check_failed(check));
                return Ok(objection.map(|objection| Objection {
                    allowed: if self.task().read_only { 0 } else { repairs },
                    ..objection
                }));
            }
        }
        if is_empty {
            return Ok(None);
        }
        let passed = self.record.progress.check.as_ref().filter(|check| check.passed);
        let weakenings = self.weakenings(&commit, passed).await?;
        let refusal = self.refusal(&weakenings);
        if !weakenings.is_empty() && (refusal.is_some() || (self.can_repair() && self.record.progress.cautions == 0)) {
            let advice = messages::weakened(&weakenings, refusal.is_some());
            let failure = refusal.unwrap_or_else(|| Failure::new(Code::GuardRefused, &weakenings[0].message));
            return Ok(Some(Objection { failure, advice, tally: |progress| &mut progress.cautions, allowed: 1 }));
        }
        if let Some(twins) = self.twin_paths(&commit).await? {
            let message = format!("the work adds a path that is nearly an existing one: {twins}");
            if self.can_repair() && self.record.progress.scope_repairs == 0 {
                let (failure, advice) = (Failure::new(Code::FileExists, message), messages::twins(&twins));
                return Ok(Some(Objection { failure, advice, tally: |it| &mut it.scope_repairs, allowed: 1 }));
            }
            self.executor.warn(NoticeCode::TwinPath, message).await?;
        }
        self.job().store().warn(self.id(), weakenings).await?;
        self.warn_about(&commit).await.map(|()| None)
    }

    /// A lone task lands as it is, so this is also the moment before its landing.
    async fn ask_hooks(&self) -> Result<Option<Objection>> {
        let (hooks, progress) = (&self.job().services.hooks, &self.record.progress);
        let will_land = !self.is_in_plan() && progress.commit.is_some();
        let change = progress.change().unwrap_or_else(|| (self.base(), self.base()));
        for hook in hooks.on_finish.iter().chain(hooks.before_landing.iter().filter(|_| will_land)) {
            if let Some(reason) = self.executor.objection_of(hook, (self.id(), progress), change.clone()).await? {
                return Ok(Some(Objection {
                    failure: hook_failure(&reason),
                    advice: messages::returned_by_hook(&reason),
                    tally: |progress| &mut progress.repairs,
                    allowed: self.job().config().budget.repairs,
                }));
            }
        }
        Ok(None)
    }

    /// Once its group has failed, what it is missing may be the work that failed.
    fn can_repair(&self) -> bool {
        let is_futile = self.record.state().notices().iter().any(|notice| notice.code == NoticeCode::KeptForRetry);
        self.task().needs_model() && !is_futile
    }

    /// Whether a check fails only in files that other tasks of its group have to mend.
    async fn is_others_fault(&self, check: &CheckResult) -> Result<bool> {
        if !self.record.progress.is_in_group || self.task().read_only {
            return Ok(false);
        }
        let (named, scope) = (self.executor.findings_of(check).await?, self.scope()?);
        let is_elsewhere = |finding: &Diagnostic| !scope.allows(&finding.path) && !finding.is_failed_test;
        Ok(!named.is_empty() && named.iter().all(is_elsewhere))
    }

    /// Work in a plan is checked again when it lands, so it may use cached builds here. It never fails for good on them.
    async fn check_work(&self, command: &str, commit: &Oid) -> Result<CheckResult> {
        let build = if self.lands_in_plan() { Build::Warm } else { Build::Clean };
        let check = self.executor.check(command, commit, build).await?;
        let may_repair = self.task().needs_model() && self.record.progress.repairs < self.job().config().budget.repairs;
        match !check.passed && check.is_warm() && !may_repair && self.job().config().project.clean_check {
            true => self.executor.check(command, commit, Build::Clean).await,
            false => Ok(check),
        }
    }

    async fn commit_work(&mut self) -> Result<Oid> {
        let message = commit_message(self.record.state(), &self.record.progress, &[]);
        let workspace = self.workspace()?;
        workspace.ready().await?;
        workspace.refresh_dependencies().await?;
        let mut commit = workspace.save(&message).await?;
        self.keep(commit.clone()).await?;
        let progress = &mut self.record.progress;
        if progress.commit.is_some() {
            progress.description.get_or_insert_with(|| progress.summary.clone());
        }
        // The subject may name the files, which are known only now. A plan writes its own commits.
        let informed = commit_message(self.record.state(), &self.record.progress, &[]);
        if informed != message && !self.lands_in_plan() {
            commit = self.workspace()?.reword(commit, &informed).await?;
            self.keep(commit.clone()).await?;
        }
        Ok(commit)
    }

    async fn check_scope(&mut self) -> Result<Option<Objection>> {
        if self.task().read_only {
            return Ok(None);
        }
        let (base, changed) = (self.base(), self.record.progress.files_changed.clone());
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
            // The attribute `conflict-marker-size` makes them longer.
            let is_marker = |line: &&[u8]| {
                let length = line.iter().take_while(|byte| Some(*byte) == line.first()).count();
                let has_label = length >= 7 && b"<>|".contains(&line[0]) && line.get(length) == Some(&b' ');
                has_label || line.trim_ascii_end() == b"======="
            };
            Ok(text.split(|byte| *byte == b'\n').filter(is_marker).count())
        };
        let mut marked = Vec::new();
        // Every changed file is looked at, since one with markers may have been renamed.
        for path in self.record.progress.files_changed.iter().filter(|_| !self.record.progress.conflicts.is_empty()) {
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
