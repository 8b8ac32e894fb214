//! Takes work in: refuses what can be known to fail, records the rest, and sets it going.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::FutureExt;
use tracing::{Instrument, Span};

use super::{Options, Orchestrator};
use crate::actors::{Engine, Git, JobContext};
use crate::ast::Compiled;
use crate::config::StoredEnvironment;
use crate::engine::Model;
use crate::git::{Base, Repo};
use crate::model::{Action, Code, Failure, Globs, Id, Outcome, Plan, PlanOutcome, Result, Task};
use crate::policy::graph::{self, Graph};
use crate::protocols::text::headline;
use crate::sandbox::{Command, Host};
use crate::store::{Job, Lock, NewWork, Request};
use crate::telemetry::spans;

impl Orchestrator {
    /// Starts one task, and returns as soon as it is recorded. Its result lands on `brant/<id>`.
    pub async fn dispatch(&self, mut task: Task, options: Options) -> Result<Id> {
        if !task.after.is_empty() || task.for_each.is_some() || task.staged {
            return Err(Failure::new(
                Code::InvalidInput,
                "`after`, `for_each` and `staged` mean nothing outside a plan",
            )
            .hint("Dispatch a plan."));
        }
        if !task.read_only {
            task.check = task.check.or_else(|| self.config().project.check.clone());
        }
        graph::validate(&task).and_then(|()| validate_action(&task))?;
        if task.name.is_empty() {
            task.name = headline(task.default_name(), 40);
        }
        let id = Id::for_task();
        let span = joined(spans::task(&id, task.traced_name(), task.action.kind()), options.traceparent.as_deref());
        let ready = async {
            tokio::try_join!(self.host(), self.survey(&options), self.engine_for(std::slice::from_ref(&task)))
        };
        let (host, (git, base), engine) = spans::within(span.clone(), ready).await?;

        let mut outcome = Outcome::queued(id.clone(), &task, host.level(), &spans::trace_id(&span));
        outcome.warnings = self.warnings(&git.repo, &base);
        let request = self.request(format!("brant/{id}"), &git.repo, base, &options, &span);
        let lock = self.record(&id, &git.repo, &request, vec![NewWork::task(&task, &outcome)]).await?;
        self.launch(
            JobContext::new(self.services.clone(), id.clone(), request, host, git, engine),
            outcome.session_id.as_deref(),
            lock,
            span,
        );
        Ok(id)
    }

    /// Starts a plan, and returns as soon as it is recorded.
    pub async fn dispatch_plan(&self, plan: Plan, options: Options) -> Result<Id> {
        let id = Id::for_plan();
        let span = joined(spans::plan(&id), options.traceparent.as_deref());
        let ready = async {
            let (git, base) = self.survey(&options).await?;
            let (tasks, _) = expand(&plan, &git.repo, &base).await?;
            let (host, engine) = tokio::try_join!(self.host(), self.engine_for(&tasks))?;
            Ok((git, base, tasks, host, engine))
        };
        let (git, base, tasks, host, engine) = spans::within(span.clone(), ready).await?;

        let mut outcome = PlanOutcome::queued(id.clone(), base.commit.clone(), host.level(), spans::trace_id(&span));
        outcome.warnings = self.warnings(&git.repo, &base);
        let new_task = |task| {
            NewWork::task(
                task,
                &Outcome {
                    plan_id: Some(id.clone()),
                    ..Outcome::queued(Id::for_task(), task, host.level(), &outcome.trace_id)
                },
            )
        };
        let work = std::iter::once(NewWork::plan(&outcome)).chain(tasks.iter().map(new_task)).collect();
        let mut request =
            self.request(plan.branch.unwrap_or_else(|| format!("brant/{id}")), &git.repo, base, &options, &span);
        request.protect.extend(plan.protect);
        (request.check, request.allow_red_base) =
            (plan.check.or_else(|| self.config().project.check.clone()), plan.allow_red_base);
        let lock = self.record(&id, &git.repo, &request, work).await?;
        self.launch(JobContext::new(self.services.clone(), id.clone(), request, host, git, engine), None, lock, span);
        Ok(id)
    }

    pub(super) async fn host(&self) -> Result<Arc<Host>> {
        self.host.get_or_try_init(async || Host::detect(self.config()).await.map(Arc::new)).await.cloned()
    }

    pub(super) async fn git(&self, dir: &std::path::Path) -> Result<Git> {
        self.shared.root.git(Arc::new(Repo::open(dir, self.config()).await?)).await
    }

    /// The repository, and the commit that work in it starts from.
    pub(super) async fn survey(&self, options: &Options) -> Result<(Git, Base)> {
        let (git, revision) = (self.git(&options.dir).await?, options.base.clone());
        let _whole = git.repo.hold_checkout(self.store()).await?;
        let base = git.run("snapshot", async move |repo| repo.base(revision.as_deref()).await).await?;
        Ok((git, base))
    }

    pub(super) async fn engine_for(&self, tasks: &[Task]) -> Result<Option<(Engine, Model)>> {
        if self.config().nats.url.is_some() {
            return self.join_fleet().await.map(|()| None);
        }
        for asked in tasks.iter().flat_map(|task| &task.extensions) {
            crate::extensions::find(asked, &self.config().extensions)?;
        }
        let declared: BTreeSet<_> = tasks.iter().flat_map(|task| task.tools.clone()).collect();
        self.declared_tools(&self.config().home).for_worker(&Vec::from_iter(declared))?;
        if tasks.iter().any(Task::needs_model) {
            self.shared.root.engine(&self.services).await.map(Some)
        } else {
            Ok(None)
        }
    }

    pub(super) fn request(&self, branch: String, repo: &Repo, base: Base, options: &Options, span: &Span) -> Request {
        let dir = options.dir.canonicalize().unwrap_or_default();
        Request {
            check: None,
            branch,
            protect: self.config().project.protect.clone(),
            allow_red_base: false,
            evolve: None,
            apply: options.apply,
            first_span: spans::traceparent(span),
            base: base.commit,
            has_fixed_base: options.base.is_some(),
            subfolder: dir
                .strip_prefix(&repo.root)
                .map(|inside| inside.to_string_lossy().into_owned())
                .unwrap_or_default(),
        }
    }

    pub(super) fn warnings(&self, repo: &Repo, base: &Base) -> Vec<String> {
        let note = match (repo.is_private, base.is_snapshot) {
            (true, _) => Some(
                "this folder is no git repository, so the branch is brant's own: see the work with `brant diff`, and take it with `brant land`",
            ),
            (_, true) => Some(
                "the work starts from a snapshot commit of your uncommitted files, so its branch is not for merging or pushing, and --apply or `brant land` takes it",
            ),
            _ => None,
        };
        self.config().warnings.iter().cloned().chain(note.map(str::to_owned)).collect()
    }

    /// The lock comes first, or another process could see the work as interrupted.
    pub(super) async fn record(&self, id: &Id, repo: &Repo, request: &Request, work: Vec<NewWork>) -> Result<Lock> {
        let lock = self.store().lock(id).await?;
        self.store().create(&Job { id: id.clone(), repo: repo.root.clone(), request: request.clone() }, work).await?;
        if self.shared.is_daemon {
            self.store().set_caller(id, Some(&StoredEnvironment::of(&self.config().env))).await?;
        }
        Ok(lock)
    }

    pub(super) fn launch(&self, job: JobContext, session: Option<&str>, lock: Lock, span: Span) {
        let (job, cancel) = (Arc::new(job), self.shared.cancel_all.child_token());
        self.services.running.insert(job.id.clone(), cancel.clone());
        let root = &self.shared.root;
        let run = match (&job.request.evolve, job.id.is_plan()) {
            (Some(evolve), _) => root.run_evolution(job.clone(), evolve.clone(), cancel).boxed(),
            (None, true) => root.run_plan(job.clone(), cancel, span.clone()).boxed(),
            (None, false) => root.run_task(job.clone(), session, cancel, span.clone()).boxed(),
        };
        let dropped = self.shared.dropped.clone();
        let finish = async move {
            let ended = tokio::select! {
                biased;
                () = dropped.cancelled() => Ok(()),
                result = run => result,
                never = relay_cancellations(&job) => match never {},
            };
            job.services.running.remove(&job.id);
            job.services.store.job_ended(&job.id, lock, ended.err());
        };
        self.shared.jobs.spawn(finish.instrument(span));
    }
}

/// Passes on the cancellations that other processes write to the journal.
async fn relay_cancellations(job: &JobContext) -> std::convert::Infallible {
    loop {
        tokio::time::sleep(super::POLL).await;
        for id in job.services.store.cancellations(&job.id).await.unwrap_or_default() {
            job.services.running.get(&id).inspect(|cancel| cancel.cancel());
        }
    }
}

/// A plan's tasks as they will run, once all that can be checked has been.
pub(super) async fn expand(plan: &Plan, repo: &Repo, base: &Base) -> Result<(Vec<Task>, Graph)> {
    let in_plan = |failure| Failure { code: Code::InvalidPlan, ..failure };
    let needs_files = plan.tasks.iter().any(|task| task.for_each.is_some());
    let files = if needs_files {
        repo.entries(&base.commit).await?.into_iter().map(|entry| entry.path).collect()
    } else {
        Vec::new()
    };
    let tasks = graph::expand(&plan.tasks, &files)?;
    let graph = Graph::new(&tasks)?;
    for task in &tasks {
        validate_action(task)
            .map_err(|failure| graph::locate(task, in_plan(failure).at(format!("task `{}`", task.name))))?;
    }
    Globs::new(&plan.protect).map_err(|failure| in_plan(failure).at("`protect`"))?;
    plan.check
        .as_deref()
        .map_or(Ok(()), Command::validate)
        .map_err(|failure| in_plan(failure).at("the plan's `check`"))?;
    if let Some(branch) = &plan.branch {
        repo.require_free_branch(branch).await?;
    }
    Ok((tasks, graph))
}

fn validate_action(task: &Task) -> Result<()> {
    match &task.action {
        Action::Prompt(_) => {}
        Action::Rewrite(rewrite) => drop(Compiled::rewrite(rewrite)?),
        Action::Run(command) => Command::validate(command)?,
    }
    task.check.as_deref().map_or(Ok(()), Command::validate)
}

pub(super) fn joined(span: Span, traceparent: Option<&str>) -> Span {
    traceparent.iter().for_each(|traceparent| spans::join(&span, traceparent));
    span
}
