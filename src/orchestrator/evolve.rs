//! Starts an optimisation.

use super::dispatch::joined;
use super::{Options, Orchestrator};
use crate::actors::JobContext;
use crate::files::Files;
use crate::model::{Evolution, Evolve, Globs, Id, PlanOutcome, Result};
use crate::policy::evolve::{self as policy, protect};
use crate::sandbox::Command;
use crate::store::{NewWork, Request};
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
        let span = joined(spans::plan(&id), options.traceparent.as_deref());
        let ready = async { tokio::try_join!(self.host(), self.survey(&options), self.engine_for(&tasks)) };
        let (host, (git, base), engine) = spans::within(span.clone(), ready).await?;

        let files: Vec<_> = git.repo.entries(&base.commit).await?.into_iter().map(|entry| entry.path).collect();
        let named = protect::named_by(&commands, &files, &Globs::new(&evolve.unprotect)?);
        let protect = [named, evolve.protect.clone(), self.config().project.protect.clone()].concat();
        let mut outcome = PlanOutcome::queued(id.clone(), base.commit.clone(), host.level(), spans::trace_id(&span));
        outcome.warnings = self.warnings(&git.repo, &base);
        outcome.warnings.extend(
            protect
                .is_empty()
                .then(|| "no file is protected, so a candidate could change the benchmark itself".to_owned()),
        );
        outcome.warnings.extend(evolve.check.is_none().then(|| {
            "no check was given, so only the test command stands between a fast candidate and a wrong one".to_owned()
        }));
        outcome.evolution = Some(Evolution {
            metric: evolve.metric.clone(),
            lower_is_better: evolve.lower_is_better,
            protected: protect.clone(),
            ..Evolution::default()
        });
        let request =
            Request { protect, evolve: Some(evolve), ..self.request(format!("brant/{id}"), &git.repo, base, &options) };
        let lock = self.record(&id, &git.repo, &request, vec![NewWork::plan(&outcome)]).await?;
        self.launch(JobContext::new(self.services.clone(), id.clone(), request, host, git, engine), None, lock, span);
        Ok(id)
    }
}
