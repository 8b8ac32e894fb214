//! Takes work in: refuses what can be known to fail, records the rest, and sets it going.

use std::collections::BTreeSet;

use tracing::{Instrument, Span};

use super::handle::{Options, Orchestrator};
use crate::actors::git::Git;
use crate::ast::{Compiled, Query};
use crate::config::StoredEnvironment;
use crate::git::{Base, Repo, base_ref};
use crate::job::{Engines, Job};
use crate::model::{Action, Code, Failure, Globs, Id, Notice, NoticeCode, OrFail, Plan, Result, Source, Task};
use crate::policy::graph::{self, Graph};
use crate::policy::lifecycle::{PlanState, TaskState};
use crate::protocols::output;
use crate::protocols::text::{decode_document, headline};
use crate::sandbox::Command;
use crate::store::{Lock, Request};
use crate::telemetry::spans;

impl Orchestrator {
    /// Starts one task, and returns as soon as it is recorded. Its result lands on `brant/<id>`.
    pub async fn dispatch(&self, mut task: Task, options: Options) -> Result<Id> {
        if !task.after.is_empty()
            || task.for_each.is_some()
            || task.sweep.is_some()
            || task.pilot.is_some()
            || task.staged
            || task.squash
        {
            return Err(Failure::new(
                Code::InvalidInput,
                "`after`, `for_each`, `pilot`, `staged` and `squash` mean nothing outside a plan",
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
        let span = self.span_of_task(&id, &task, options.traceparent.as_deref());
        let ready = async {
            tokio::try_join!(self.host(), self.survey(&options), self.engine_for(std::slice::from_ref(&task)))
        };
        let (host, (git, base), engine) = spans::within(span.clone(), ready).await?;

        let state = TaskState::new(id.clone(), task, None, host.level(), &spans::trace_id(&span));
        let request = self.request(format!("brant/{id}"), &git.repo, &base, &options, &span);
        self.begin(
            Job::new(self.services.clone(), id, request, host, git, engine),
            None,
            vec![state],
            &base,
            Vec::new(),
            span,
        )
        .await
    }

    /// Starts a plan, and returns as soon as it is recorded.
    pub async fn dispatch_plan(&self, plan: Plan, options: Options) -> Result<Id> {
        let id = Id::for_plan();
        let span = spans::plan(self.parent_span(options.traceparent.as_deref()), &id);
        let ready = async {
            let (git, base) = self.survey(&options).await?;
            let (tasks, graph) = expand(&plan, &git.repo, &base).await?;
            let (host, engine) = tokio::try_join!(self.host(), self.engine_for(&tasks))?;
            Ok((git, base, tasks, graph, host, engine))
        };
        let (git, base, tasks, graph, host, engine) = spans::within(span.clone(), ready).await?;

        let trace_id = spans::trace_id(&span);
        let new_task = |(place, task)| {
            TaskState::new(Id::for_task(), task, Some(id.clone()), host.level(), &trace_id)
                .in_group(graph.group(place).len() > 1)
        };
        let tasks = tasks.into_iter().enumerate().map(new_task).collect();
        let state = PlanState::new(id.clone(), base.commit.clone(), host.level(), trace_id, None);
        let mut request = self.request(
            plan.branch.clone().unwrap_or_else(|| format!("brant/{id}")),
            &git.repo,
            &base,
            &options,
            &span,
        );
        request.upstream = git.repo.branch_named(options.base.as_deref().unwrap_or("HEAD")).await;
        self.take_terms(plan, &mut request);
        self.begin(
            Job::new(self.services.clone(), id, request, host, git, engine),
            Some(state),
            tasks,
            &base,
            Vec::new(),
            span,
        )
        .await
    }

    /// The repository, and the commit that work in it starts from.
    pub(super) async fn survey(&self, options: &Options) -> Result<(Git, Base)> {
        let git = self.git(&options.dir).await?;
        let base = git.snapshot(options.base.clone()).await?;
        git.repo.require_filters(&base.commit).await?;
        Ok((git, base))
    }

    pub(super) async fn engine_for(&self, tasks: &[Task]) -> Result<Engines> {
        if self.config().nats.url.is_some() {
            return self.join_fleet().await.map(|()| Engines::default());
        }
        for asked in tasks.iter().flat_map(|task| &task.extensions) {
            crate::extensions::find(asked, &self.config().extensions)?;
        }
        let declared: BTreeSet<_> = tasks.iter().flat_map(|task| task.tools.clone()).collect();
        self.declared_tools(&self.config().home).for_worker(&Vec::from_iter(declared))?;
        let names: BTreeSet<_> = tasks.iter().flat_map(|task| Engines::names_for(task, self.config())).collect();
        self.shared.root.engines(&self.services, names).await
    }

    pub(super) fn request(&self, branch: String, repo: &Repo, base: &Base, options: &Options, span: &Span) -> Request {
        let dir = options.dir.canonicalize().unwrap_or_default();
        Request {
            instructions: options.instructions.clone(),
            tenant: self.tenant_name(),
            hooks: self.services.hooks.names(),
            name: None,
            upstream: None,
            templates: Vec::new(),
            check: None,
            goal: None,
            guards: None,
            branch,
            protect: self.config().project.protect.clone(),
            allow_red_base: false,
            evolve: None,
            apply: options.apply,
            first_span: spans::traceparent(span),
            base: base.commit.clone(),
            has_fixed_base: options.base.is_some(),
            subfolder: dir
                .strip_prefix(&repo.root)
                .map(|inside| inside.to_string_lossy().into_owned())
                .unwrap_or_default(),
        }
    }

    /// What a plan asks for as a whole.
    pub(super) fn take_terms(&self, plan: Plan, request: &mut Request) {
        let project = &self.config().project;
        request.name = plan.name;
        request.check = plan.check.or_else(|| project.check.clone());
        request.protect = [&project.protect[..], &plan.protect].concat();
        request.goal = plan.goal;
        request.guards = plan.guards;
        request.allow_red_base = plan.allow_red_base;
        request.templates = plan.tasks.into_iter().filter(|task| task.for_each.is_some()).collect();
    }

    pub(super) fn notices(&self, repo: &Repo, base: &Base) -> Vec<Notice> {
        let note = match (repo.is_private, base.is_snapshot) {
            (true, _) => Some(Notice::new(
                NoticeCode::NoRepository,
                "this folder is no git repository, so the branch is brant's own: see the work with `brant diff`, and take it with `brant land`",
            )),
            (_, true) => Some(Notice::new(
                NoticeCode::SnapshotBase,
                "the work starts from a snapshot commit of your uncommitted files, so its branch is not for merging or pushing, and --apply or `brant land` takes it",
            )),
            _ => None,
        };
        self.config()
            .warnings
            .iter()
            .map(|warning| Notice::new(NoticeCode::UnknownSetting, warning))
            .chain(self.unusable_collector())
            .chain(note)
            .chain(Notice::unreadable(&base.unreadable))
            .chain(base.packages.iter().map(|folder| {
                let message = format!("git doesn't ignore {folder}, so its packages count as your uncommitted work, and may not run; add it to .gitignore");
                Notice::new(NoticeCode::SnapshotBase, message)
            }))
            .collect()
    }

    /// Records a new job, and launches it.
    pub(super) async fn begin(
        &self,
        job: Job,
        plan: Option<PlanState>,
        tasks: Vec<TaskState>,
        base: &Base,
        more_notices: Vec<Notice>,
        span: Span,
    ) -> Result<Id> {
        let (store, id) = (self.store(), job.id.clone());
        for session in tasks.iter().filter_map(|state| state.task().session.as_ref()) {
            self.require_own_session(&job.git.repo.key, session).await?;
        }
        // The lock comes first, or another process could see the work as interrupted.
        let lock = store.lock(&id).await?;
        let git = job.git.clone();
        let keep_base = async || git.keep([(base_ref(&id), base.commit.clone())]).await;
        // The user's HEAD is on a ref already, so the first request need not wait for ours.
        let is_head = !job.request.has_fixed_base && !base.is_snapshot;
        if !is_head {
            keep_base().instrument(span.clone()).await?;
        }
        store.create(&id, &job.git.repo.key, &job.request, plan, tasks).await?;
        self.set_going(job, lock, base, more_notices, span.clone()).await?;
        if is_head {
            let _ = keep_base().instrument(span).await;
        }
        Ok(id)
    }

    /// For a job that has just been recorded.
    pub(super) async fn set_going(
        &self,
        job: Job,
        lock: Lock,
        base: &Base,
        more: Vec<Notice>,
        span: Span,
    ) -> Result<()> {
        self.store().warn(&job.id, [self.notices(&job.git.repo, base), more].concat()).await?;
        if self.shared.is_daemon {
            self.store().set_caller(&job.id, Some(&StoredEnvironment::of(&self.config().env))).await?;
        }
        self.launch(job, lock, span).await
    }
}

/// A plan's tasks as they will run, once all that can be checked has been.
pub(super) async fn expand(plan: &Plan, repo: &Repo, base: &Base) -> Result<(Vec<Task>, Graph)> {
    let in_plan = |failure| Failure { code: Code::InvalidPlan, ..failure };
    let is_name = |name: &String| (1..=200).contains(&name.trim().len()) && !name.contains(char::is_control);
    if !plan.name.iter().all(is_name) {
        let failure = Failure::new(Code::InvalidPlan, "the plan's `name` is not one line of up to 200 bytes");
        return Err(failure.hint("Give a short name, or leave it out."));
    }
    let needs_files = plan.tasks.iter().any(|task| task.for_each.is_some());
    let files = if needs_files {
        repo.entries(&base.commit).await?.into_iter().map(|entry| entry.path).collect()
    } else {
        Vec::new()
    };
    let mut templates = plan.tasks.clone();
    for task in &mut templates {
        read_output_schema(task, repo, base).await.map_err(|failure| graph::locate(task, in_plan(failure)))?;
    }
    let tasks = graph::expand(&templates, &files)?;
    let graph = Graph::new(&tasks)?;
    for task in &tasks {
        validate_action(task)
            .map_err(|failure| graph::locate(task, in_plan(failure).at(format!("task `{}`", task.name))))?;
    }
    Globs::new(&plan.protect).map_err(|failure| in_plan(failure).at("`protect`"))?;
    for (name, command) in [("check", &plan.check), ("goal", &plan.goal)] {
        let validated = command.as_deref().map_or(Ok(()), Command::validate);
        validated.map_err(|failure| in_plan(failure).at(format!("the plan's `{name}`")))?;
    }
    if let Some(branch) = &plan.branch {
        repo.require_free_branch(branch).await?;
    }
    Ok((tasks, graph))
}

/// Puts the content in place of a schema file's name.
async fn read_output_schema(task: &mut Task, repo: &Repo, base: &Base) -> Result<()> {
    let Some(serde_json::Value::String(path)) = &task.output_schema else { return Ok(()) };
    let text =
        repo.read_file(&base.commit, path).await?.and_then(|bytes| decode_document(&bytes)).ok_or_else(|| {
            Failure::new(Code::NotFound, format!("the output schema {path} is no text file of the repository"))
                .hint("Give its path from the repository's root, or write the schema as a table.")
        })?;
    task.output_schema = Some(serde_json::from_str(&text).or_fail(Code::InvalidInput, path)?);
    Ok(())
}

fn validate_action(task: &Task) -> Result<()> {
    task.output_schema.as_ref().map_or(Ok(()), output::validate_schema)?;
    match &task.action {
        Action::Prompt(_) => {}
        Action::Rewrite(rewrite) => drop(Compiled::rewrite(rewrite)?),
        Action::Run(command) => Command::validate(command)?,
    }
    match task.sweep.as_ref().map(|sweep| sweep.source.clone()) {
        Some(Source::Command(command)) => Command::validate(&command)?,
        Some(Source::Pattern { pattern, lang }) => drop(Compiled::search(&Query::Pattern { pattern, lang })?),
        None => {}
    }
    task.check.as_deref().map_or(Ok(()), Command::validate)
}
