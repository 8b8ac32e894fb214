//! Starts an optimisation.

use std::collections::BTreeSet;

use super::handle::{Options, Orchestrator};
use crate::files::Files;
use crate::git::Repo;
use crate::job::Job;
use crate::model::{Evolution, Evolve, Globs, Id, Notice, NoticeCode, Oid, Result};
use crate::policy::evolve::{self as policy, protect};
use crate::policy::lifecycle::PlanState;
use crate::sandbox::Command;
use crate::store::Request;
use crate::telemetry::spans;

impl Orchestrator {
    /// Starts to optimise a metric, and returns as soon as that is recorded. The work is a plan whose
    /// outcome has an [`Evolution`]. It keeps `.evo/lineage.json` in `options.dir`.
    pub async fn evolve(&self, mut evolve: Evolve, options: Options) -> Result<Id> {
        evolve.check = evolve.check.or_else(|| self.config().project.check.clone());
        policy::validate(&evolve)?;
        let commands: Vec<_> = evolve.check.iter().chain([&evolve.test_command]).map(String::as_str).collect();
        commands.iter().try_for_each(|command| Command::validate(command))?;
        Files::open(&options.dir)?.require_sound_lineage()?;
        let (id, tasks) = (Id::for_plan(), [policy::task(&evolve, &Evolution::default(), None, 0)]);
        let span = spans::plan(self.parent_span(options.traceparent.as_deref()), &id);
        let ready = async { tokio::try_join!(self.host(), self.survey(&options), self.engine_for(&tasks)) };
        let (host, (git, base), engine) = spans::within(span.clone(), ready).await?;

        let named = benchmark_files(&git.repo, &base.commit, &commands, &Globs::new(&evolve.unprotect)?).await?;
        let protect = [named, evolve.protect.clone(), self.config().project.protect.clone()].concat();
        let mut notices = Vec::new();
        if protect.is_empty() {
            let message = "no file is protected, so a candidate could change the benchmark itself";
            notices.push(Notice::new(NoticeCode::NothingProtected, message));
        }
        if evolve.check.is_none() {
            let message =
                "no check was given, so only the test command stands between a fast candidate and a wrong one";
            notices.push(Notice::new(NoticeCode::NoCheck, message));
        }
        let evolution = Some(Evolution {
            metric: evolve.metric.clone(),
            lower_is_better: evolve.lower_is_better,
            protected: protect.clone(),
            ..Evolution::default()
        });
        let plan = PlanState::new(id.clone(), base.commit.clone(), host.level(), spans::trace_id(&span), evolution);
        let request = Request {
            protect,
            evolve: Some(evolve),
            ..self.request(format!("brant/{id}"), &git.repo, &base, &options, &span)
        };
        self.begin(
            Job::new(self.services.clone(), id, request, host, git, engine),
            Some(plan),
            Vec::new(),
            &base,
            notices,
            span,
        )
        .await
    }
}

/// Globs for the files that the commands name, and for the benchmarks that those call in turn.
async fn benchmark_files(repo: &Repo, base: &Oid, commands: &[&str], exempt: &Globs) -> Result<Vec<String>> {
    const MOST_SCRIPTS: usize = 32;
    let paths: Vec<_> = repo.entries(base).await?.into_iter().map(|entry| entry.path).collect();
    let files = protect::Files { root: &repo.root, paths: &paths, exempt };
    let mut globs: BTreeSet<_> = commands.iter().flat_map(|command| files.named_by(command)).collect();
    let scripts: Vec<_> = paths.iter().filter(|path| globs.contains(*path)).take(MOST_SCRIPTS).collect();
    for script in scripts {
        let text =
            repo.read_file(base, script).await?.and_then(|bytes| crate::protocols::text::decode_document(&bytes));
        globs.extend(files.called_by(&text.unwrap_or_default()));
    }
    Ok(globs.into_iter().collect())
}
