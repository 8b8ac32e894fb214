//! The `evolve` toolset.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::call::Call;
use super::parameters::Cwd;
use super::reply::Reply;
use super::schemas::outcome;
use super::tool::{Hints, Tool};
use crate::model::{Evolve, Result};
use crate::server::Submission;

pub fn tools() -> Vec<Tool> {
    vec![Tool::new("evolve_metric", Hints::DISPATCHES, evolve_metric, outcome(json!({})))]
}

/// Improve one measured figure, such as speed or size, unattended. Local workers try changes in sandboxed copies,
/// generation by generation. brant measures each against the best so far, and keeps only gains beyond the noise. Use it
/// when a command already prints the figure. The result is a new git branch, with `baseline` and `best`. It writes
/// .evo/lineage.json in `cwd`; other files change only with `apply`. It takes long: run the returned wait_command in a
/// shell.
#[derive(Deserialize, JsonSchema)]
struct EvolveMetric {
    /// What to improve, and where.
    #[schemars(length(min = 1, max = 100_000))]
    goal: String,
    /// Prints the metric, at the repository's root. The files that it names can't be changed.
    #[schemars(length(min = 1, max = 10_000))]
    test_command: String,
    /// The figure's name in that output, as in `name: 12.5` or a JSON line.
    #[schemars(length(min = 1, max = 200))]
    metric: String,
    /// Finds the figure in place of its name: group 1 of the last match.
    #[schemars(length(min = 1, max = 1000))]
    metric_regex: Option<String>,
    /// For a time or a size.
    #[serde(default)]
    lower_is_better: bool,
    /// The tests, which every candidate must pass.
    #[schemars(length(min = 1, max = 10_000))]
    check: Option<String>,
    /// The most rounds. Default: 5.
    #[schemars(range(min = 1, max = 100))]
    generations: Option<u32>,
    /// Workers in each round. Default: 3.
    #[schemars(range(min = 1, max = 20))]
    population: Option<u32>,
    /// Stop once the figure is this good.
    #[schemars(range(min = -1e300, max = 1e300))]
    target: Option<f64>,
    /// Start no round after this long.
    #[schemars(range(min = 1, max = 604_800))]
    budget_secs: Option<u64>,
    /// More globs that no candidate may change, such as the benchmark's data.
    #[schemars(length(max = 100), inner(length(min = 1, max = 1000)))]
    protect: Option<Vec<String>>,
    /// Files that the commands name and that may be changed all the same.
    #[schemars(length(max = 100), inner(length(min = 1, max = 1000)))]
    unprotect: Option<Vec<String>>,
    cwd: Option<Cwd>,
    /// Also put the winner into the working files, uncommitted.
    #[serde(default)]
    apply: bool,
}

async fn evolve_metric(call: Call, given: EvolveMetric) -> Result<Reply> {
    let defaults = Evolve::new(given.goal, given.test_command, given.metric);
    let evolve = Evolve {
        metric_regex: given.metric_regex,
        lower_is_better: given.lower_is_better,
        check: given.check,
        generations: given.generations.unwrap_or(defaults.generations),
        population: given.population.unwrap_or(defaults.population),
        target: given.target,
        budget_secs: given.budget_secs,
        protect: given.protect.unwrap_or_default(),
        unprotect: given.unprotect.unwrap_or_default(),
        ..defaults
    };
    let cwd = Some(call.dir(given.cwd.as_ref())?);
    call.run(Submission { cwd, evolve: Some(evolve), apply: given.apply, ..Submission::default() }).await
}
