//! How a plan ends: its tip is confirmed and held to its goal, and then it completes, grows or fails.

use super::apply::apply_plan;
use super::confirm::{Doubt, confirm_own_checks, explain_red_tip};
use super::ledger::Ledger;
use crate::agent::messages::mend_clean_build;
use crate::job::fewer_tests;
use crate::model::{Added, Build, CheckResult, Code, Failure, Guards, Notice, NoticeCode, Result, Task};
use crate::policy::condense::cause_in;
use crate::policy::graph::Graph;
use crate::policy::lifecycle::{PlanTransition, Proof};
use crate::protocols::text::{headline, some_of};

pub enum Ending {
    Completed,
    /// It has a new task, and must be read again.
    Grown,
}

impl Ledger {
    /// For a plan whose tasks have all landed.
    pub async fn complete_plan(&mut self, graph: &Graph) -> Result<Ending> {
        loop {
            let doubt = match self.check_tip(Build::Clean).await? {
                Err(check) => explain_red_tip(&self.executor, check, graph).await?,
                Ok(_) => match confirm_own_checks(&self.executor, self.tip(), graph).await? {
                    None => break,
                    doubt => doubt,
                },
            };
            if let Some(doubt) = doubt {
                return self.hand_back(doubt).await;
            }
        }
        let proof = self.prove_goal().await?;
        self.count_tests().await?;
        self.step(PlanTransition::Confirm(proof)).await?;
        if self.job().request.apply {
            apply_plan(self.job().store(), &self.job().git, &self.job().id).await?;
        }
        self.step(PlanTransition::Complete).await.map(|()| Ending::Completed)
    }

    async fn prove_goal(&mut self) -> Result<Proof> {
        let request = &self.job().request;
        let commands: Vec<_> = request.check.iter().chain(&request.goal).collect();
        let proven = self.executor.prove(self.tip(), &commands, Build::Clean).await?;
        let result = proven.as_ref().map_or_else(Some, |proof| proof.result_of(request.goal.as_ref())).cloned();
        self.step(PlanTransition::Aimed(result)).await?;
        proven.map_err(|goal| {
            let cause = headline(cause_in(goal.digest.as_deref().unwrap_or_default()), 200);
            let failure = Failure::new(
                Code::GoalNotMet,
                format!("every task is done, and the goal `{}` fails: {cause}", goal.command),
            );
            let hint = format!("The log is {}. {}", goal.log.display(), failure.hint);
            failure.hint(hint)
        })
    }

    /// Runs the goal on the tip, if there is a goal, and records the result.
    pub(super) async fn try_goal(&mut self, build: Build) -> Result<Option<CheckResult>> {
        let Some(goal) = self.job().request.goal.clone() else { return Ok(None) };
        let tree = self.job().git.repo.tree_of(self.tip()).await?;
        if self.plan.goal().is_none_or(|last| last.tree != tree) {
            let proven = self.executor.prove(self.tip(), &[&goal], build).await?;
            self.step(PlanTransition::Aimed(proven.map_or_else(Some, |proof| proof.result_of(Some(&goal)).cloned())))
                .await?;
        }
        Ok(self.plan.goal().cloned())
    }

    /// No single task's diff need show that tests have stopped running.
    async fn count_tests(&self) -> Result<()> {
        let (job, Some(after)) = (self.job(), self.plan.check()) else { return Ok(()) };
        let base = job.git.repo.tree_of(&job.request.base).await?;
        let before = job.store().latest_verdict(&job.id, &base, &after.command).await?.filter(|before| before.passed);
        let is_allowed = self.entries.iter().any(|entry| entry.task.allow_weakening);
        match before.and_then(|before| fewer_tests(&before, after)).filter(|_| !is_allowed) {
            Some(loss) if job.request.guards == Some(Guards::Refuse) => {
                Err(Failure::new(Code::GuardRefused, loss.message))
            }
            Some(loss) => job.warn(loss).await,
            None => Ok(()),
        }
    }

    /// Adds a task in the culprit's session, since landed work can't be sent back. Without a model the plan fails.
    async fn hand_back(&mut self, Doubt { check, failure, culprit }: Doubt) -> Result<Ending> {
        self.step(PlanTransition::Checked(check.clone())).await?;
        if let Some(culprit) = &culprit {
            self.job().store().warn(culprit.id(), [Notice::new(NoticeCode::CheckBroken, &failure.message)]).await?;
        }
        let earlier = self.entries.iter().filter(|entry| entry.task.added == Some(Added::CleanBuild)).count();
        let has_try = earlier < self.job().config().budget.returns as usize;
        let Some(culprit) = culprit.filter(|culprit| culprit.task().needs_model() && has_try) else {
            return Err(failure);
        };
        let task = Task {
            name: self.free_name("clean-build"),
            check: Some(check.command.clone()),
            session: culprit.session().map(str::to_owned),
            scope: culprit.task().scope.clone(),
            ..culprit.task().follow_up(mend_clean_build(&culprit.task().name, &check), Added::CleanBuild)
        };
        self.grow(vec![task], false).await.map(|()| Ending::Grown)
    }

    /// What has landed of a plan that failed may be merged too, so it gets the same last checks.
    pub async fn confirm_part(&mut self) -> Result<()> {
        if self.plan.branch().is_some() && self.plan.check().is_some_and(CheckResult::is_warm) {
            self.check_tip(Build::Clean).await.map(drop)?;
        }
        self.try_goal(Build::Clean).await.map(drop)
    }

    pub async fn warn_of_left_out(&self) -> Result<()> {
        let left_out = self.entries.iter().filter(|entry| entry.is_left_out());
        let names: Vec<_> = left_out.map(|entry| &entry.task.name).collect();
        let message =
            format!("these were rejected or depend on a rejected task, and are left out: {}", some_of(&names));
        let notice = (!names.is_empty()).then(|| Notice::new(NoticeCode::TasksLeftOut, message));
        self.job().store().warn(&self.job().id, notice).await
    }

    pub async fn warn_if_unapplied(&self) -> Result<()> {
        let is_due = self.job().request.apply && self.plan.branch().is_some() && !self.plan.is_whole();
        let notice = Notice::new(NoticeCode::NotApplied, "nothing was applied, since the plan did not complete");
        self.job().store().warn(&self.job().id, is_due.then_some(notice)).await
    }
}
