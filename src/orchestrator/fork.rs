//! A new task that goes on from one turn of another.

use super::correct::validated;
use super::handle::{Options, Orchestrator};
use crate::agent::tools::{Effect, effect_of};
use crate::agent::{conversation_id, messages};
use crate::git::{Repo, base_ref, task_ref};
use crate::job::{Job, describe_work};
use crate::model::{Checkpoint, Code, EventKind, Failure, Id, Notice, NoticeCode, Result, Task, ToolCall};
use crate::policy::forks::{self, Cut, Recipe};
use crate::policy::lifecycle::{Progress, TaskState};
use crate::protocols::text::{count, shell_quote, some_of};
use crate::store::{JobRecord, Request, Session};
use crate::telemetry::spans;

impl Orchestrator {
    /// Starts a new task with the conversation and the files that a task had after the calls of one turn, and returns its
    /// id. Turns count from 1. The worker is told `hint` before it goes on.
    ///
    /// The original task and its plan stay as they are, and may be running. The fork lands on a branch of its own, under the
    /// task's check and its plan's.
    pub async fn fork(&self, id: &str, turn: u32, hint: Option<&str>) -> Result<Id> {
        let hint = validated("hint", hint.map(str::to_owned))?;
        let source = Box::pin(self.task_with_turns(id)).await?;
        let record = self.job(source.id()).await?;
        self.require_same_terms(&record)?;
        let cut = forks::cut(&self.store().steps_of(source.id()).await?, turn)?;
        let history = self.store().conversation_until(&cut.conversation, cut.last_seq).await?;
        if matches!(history.first(), Some(EventKind::Instructions { text }) if text == messages::REVIEWER) {
            let failure = Failure::new(Code::InvalidInput, format!("turn {turn} is the reviewer's"));
            return Err(failure.hint("Fork one of the worker's turns."));
        }

        let git = self.git_of(&record).await?;
        let Recipe { checkpoint, calls } = usable_recipe(&git.repo, &cut).await?;
        let (replay, mut notices) = sort_calls(if source.task().read_only { Vec::new() } else { calls });
        let is_on_plans_work = record.id.is_plan() && cut.base != record.request.base;
        let mut progress = Progress {
            follows: source.progress().follows.clone(),
            forked_from: is_on_plans_work.then(|| source.id().clone()).or(source.progress().forked_from.clone()),
            base: Some(cut.base.clone()),
            head: Some(checkpoint.head),
            replay,
            replies: history.iter().filter(|event| matches!(event, EventKind::Reply { .. })).count() as u32,
            news: hint.as_deref().map(messages::steering),
            hints: self.said_in(&history, &source).await?.into_iter().chain(hint).collect(),
            conflicts: source.progress().conflicts.clone(),
            is_in_group: source.progress().is_in_group,
            ..Progress::default()
        };
        describe_work(&git.repo, &mut progress, checkpoint.files.clone()).await?;
        notices.extend(source.notices().iter().filter(|notice| is_about_the_base(notice.code)).cloned());
        notices.extend(is_on_plans_work.then(|| builds_on(&record.id)));

        let (id, task) = (Id::for_task(), alone(source.task(), &record));
        let span = self.span_of_task(&id, &task, None);
        record.request.first_span.iter().for_each(|first| spans::link(&span, first));
        let options = Options { base: Some(cut.base.to_string()), ..Options::new(&record.repo) };
        let (host, engines) = tokio::try_join!(self.host(), self.engine_for(std::slice::from_ref(&task)))?;
        let base = git.snapshot(options.base.clone()).await?;
        let Request { protect, guards, instructions, subfolder, .. } = record.request;
        let usual = self.request(format!("brant/{id}"), &git.repo, &base, &options, &span);
        let request = Request { protect, guards, instructions, subfolder, ..usual };
        let state = TaskState::new(id.clone(), task, None, host.level(), &spans::trace_id(&span));
        let job = Job::new(self.services.clone(), id.clone(), request, host, git, engines);

        let (store, key) = (self.store(), &job.git.repo.key);
        let lock = store.lock(&id).await?;
        job.git.keep([(base_ref(&id), cut.base), (task_ref(&id), checkpoint.files)]).await?;
        let session = state.session().unwrap_or_default().to_owned();
        store.save_session(key, &session, &Session { tasks: vec![id.clone()], ..Session::new(&session) }).await?;
        progress.conversation = Some(conversation_id(&job, &session));
        let note = EventKind::Note { text: format!("forked from {} after its turn {turn}", source.id()) };
        store.create_fork(key, &job.request, state.going_on_from(progress), note, history).await?;
        self.set_going(job, lock, &base, notices, span).await.map(|()| id)
    }

    async fn task_with_turns(&self, id: &str) -> Result<TaskState> {
        let id = self.resolve(id).await?;
        if id.is_plan() {
            let failure = Failure::new(Code::InvalidInput, format!("{id} is a plan, and only a task has turns"));
            return Err(failure.hint(format!("`brant show {id} --all` lists its tasks.")));
        }
        let task = self.store().task(&id).await?;
        if !task.task().has_worker() {
            let failure = Failure::new(Code::InvalidInput, format!("no model works on {id}, so it has no turns"));
            return Err(failure.hint(format!("`brant retry {id}` runs it again.")));
        }
        Ok(task)
    }

    /// The user's hints and steering that the conversation has. They must outlive its compaction.
    async fn said_in(&self, history: &[EventKind], source: &TaskState) -> Result<Vec<String>> {
        let steering = self.store().steering(source.id(), 0).await?.into_iter().map(|(_, text)| text);
        let was_told = |said: &String| {
            let words = messages::steering(said);
            history.iter().any(
                |event| matches!(event, EventKind::Prompt { text } | EventKind::Compacted { text } if text.contains(&words)),
            )
        };
        Ok(source.progress().hints.iter().cloned().chain(steering).filter(was_told).collect())
    }
}

/// The task outside its plan and its session, with the plan's check as a part of its own.
fn alone(task: &Task, job: &JobRecord) -> Task {
    let plans_check = job.request.check.as_deref();
    let check = match (task.check.as_deref(), plans_check.filter(|_| !task.read_only)) {
        (Some(own), Some(plans)) if own != plans => {
            Some(format!("(eval {}) && (eval {})", shell_quote(own), shell_quote(plans)))
        }
        (own, plans) => own.or(plans).map(str::to_owned),
    };
    // A name of its own, since a name stands for the latest work that has it.
    let is_named = job.id.is_plan() || task.traced_name() != task.action.kind();
    Task {
        name: if is_named { format!("fork of {}", task.name) } else { task.name.clone() },
        check,
        after: Vec::new(),
        for_each: None,
        rounds: None,
        pilot: None,
        attempts: None,
        staged: false,
        squash: false,
        session: None,
        added: None,
        ..task.clone()
    }
}

fn is_about_the_base(code: NoticeCode) -> bool {
    matches!(code, NoticeCode::BuildsOnPlan | NoticeCode::BuildsOnSession | NoticeCode::IncludesUnfinished)
}

fn builds_on(plan: &Id) -> Notice {
    let message = format!(
        "the fork's branch also has other work of {plan}, of which `brant land` brings only what the task comes after"
    );
    Notice::new(NoticeCode::BuildsOnPlan, message)
}

async fn usable_recipe(repo: &Repo, cut: &Cut) -> Result<Recipe> {
    for recipe in &cut.recipes {
        let Checkpoint { head, files } = &recipe.checkpoint;
        // Git fails on a commit that it has dropped.
        if tokio::try_join!(repo.is_ancestor(&cut.base, head), repo.is_ancestor(head, files)) == Ok((true, true)) {
            return Ok(recipe.clone());
        }
    }
    Err(Failure::new(Code::NotFound, "the repository no longer has the files of that turn")
        .hint("Try a turn of the task's last run, or `brant retry` with a hint."))
}

/// The calls that must run again, and what the user should know of that.
fn sort_calls(calls: Vec<ToolCall>) -> (Vec<ToolCall>, Vec<Notice>) {
    let with = |effect| calls.iter().filter(move |call| effect_of(&call.name) == effect);
    let commands = with(Effect::Runs).count();
    let outside = Vec::from_iter(with(Effect::Unknown).map(|call| call.name.as_str()));
    let messages = [
        (commands > 0)
            .then(|| format!("the turn's files had not been saved, so {} ran again", count(commands, "command"))),
        (!outside.is_empty()).then(|| {
            format!("the turn's files had not been saved, and lack anything written by {}", some_of(&outside))
        }),
    ];
    let notices =
        messages.into_iter().flatten().map(|message| Notice::new(NoticeCode::FilesRebuilt, message)).collect();
    let is_repeated = |call: &ToolCall| matches!(effect_of(&call.name), Effect::Edits | Effect::Runs);
    (calls.into_iter().filter(is_repeated).collect(), notices)
}
