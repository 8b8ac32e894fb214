//! An optimisation: what is asked of it, and its account of what was tried.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Budget, Id, Oid};

/// A request to improve a measured figure. docs/evolve.md has the method.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Evolve {
    /// What to improve, in words.
    pub goal: String,
    /// The command that prints the metric.
    pub test_command: String,
    /// The metric's name in that output.
    pub metric: String,
    /// Finds the metric in place of its name: group 1 of the last match.
    pub metric_regex: Option<String>,
    /// Whether the metric should fall.
    pub lower_is_better: bool,
    /// Must pass on every candidate. The default is `project.check`.
    pub check: Option<String>,
    /// The most rounds of candidates.
    pub generations: u32,
    /// The candidates in each round.
    pub population: u32,
    /// Stop when the metric is at least this good.
    pub target: Option<f64>,
    /// Stop after this many generations in a row without a gain.
    pub plateau: u32,
    /// Start no generation after this many tokens in all.
    pub budget_tokens: Option<u64>,
    /// Start no generation after this many seconds.
    pub budget_secs: Option<u64>,
    /// Globs that no candidate may change, beside the files that the commands name.
    pub protect: Vec<String>,
    /// Globs of files that the commands name, and that candidates may change all the same.
    pub unprotect: Vec<String>,
    /// What to try, in place of the workers' own ideas.
    pub hypothesis: Option<String>,
    /// The conversation that the candidates continue.
    pub session: Option<String>,
    /// The workers' reasoning effort.
    pub effort: Option<String>,
    /// Outside MCP servers for the workers.
    pub extensions: Vec<String>,
    /// Each worker's limits.
    pub task_budget: Budget,
}

impl Evolve {
    /// Raises `metric`, with up to 5 generations of 3 candidates.
    pub fn new(goal: impl Into<String>, test_command: impl Into<String>, metric: impl Into<String>) -> Self {
        Self { goal: goal.into(), test_command: test_command.into(), metric: metric.into(), ..Self::default() }
    }

    /// How much better `value` is than `other`. It is negative if it is worse.
    pub(crate) fn gain(&self, value: f64, other: f64) -> f64 {
        if self.lower_is_better { other - value } else { value - other }
    }
}

impl Default for Evolve {
    fn default() -> Self {
        Self {
            goal: String::new(),
            test_command: String::new(),
            metric: String::new(),
            metric_regex: None,
            lower_is_better: false,
            check: None,
            generations: 5,
            population: 3,
            target: None,
            plateau: 3,
            budget_tokens: None,
            budget_secs: None,
            protect: Vec::new(),
            unprotect: Vec::new(),
            hypothesis: None,
            session: None,
            effort: None,
            extensions: Vec::new(),
            task_budget: Budget::default(),
        }
    }
}

/// How an optimisation stands. In JSON these are fields of its plan's outcome.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Evolution {
    /// The metric's name.
    pub metric: String,
    /// Whether it should fall.
    pub lower_is_better: bool,
    /// Its value before any change. Absent until it has been measured.
    pub baseline: Option<f64>,
    /// Its best value so far, and at the end that of a fresh measurement.
    pub best: Option<f64>,
    /// The 95% confidence interval of that last measurement.
    pub interval: Option<[f64; 2]>,
    /// Whether the baseline's first runs differed.
    pub is_noisy: bool,
    /// What no candidate may change.
    pub protected: Vec<String>,
    /// In the order in which they were made.
    pub candidates: Vec<Candidate>,
    /// Why no more generations were started.
    pub stopped_by: Option<Stop>,
    /// The last generation before the limits were renewed by a resume.
    pub resumed_after: u32,
    /// The time that has counted against `budget_secs`.
    pub elapsed_secs: f64,
}

/// One worker's attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Candidate {
    /// Its task.
    pub id: Id,
    /// From 1.
    pub generation: u32,
    /// The candidate that it starts from, unless that is the baseline.
    pub parent: Option<Id>,
    /// What it tried.
    pub hypothesis: String,
    /// What became of it.
    pub verdict: Verdict,
    /// The mean of its measurements.
    pub fitness: Option<f64>,
    /// Why it was not accepted.
    pub reason: Option<String>,
    /// Its work, which a ref keeps.
    pub commit: Option<Oid>,
    /// The paths that differ from its parent.
    pub files_changed: Vec<String>,
}

/// What became of a [`Candidate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It has not been judged yet.
    Pending,
    /// It beat the best before it, beyond the noise.
    Accepted,
    /// It works, and is not better.
    Neutral,
    /// It failed, or could not be measured.
    Rejected,
}

/// Why an optimisation started no more generations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// It has had them all.
    Generations,
    /// The metric is as good as was asked.
    Target,
    /// Several in a row brought no gain.
    Plateau,
    /// Its tokens or its time are used up.
    Budget,
}

impl Evolution {
    /// Each beat the one before it, so the last is the best.
    pub(crate) fn accepted(&self) -> impl DoubleEndedIterator<Item = &Candidate> {
        self.candidates.iter().filter(|candidate| candidate.verdict == Verdict::Accepted)
    }

    pub(crate) fn generation(&self) -> u32 {
        self.candidates.last().map_or(0, |last| last.generation)
    }

    /// A candidate, its parent, and so on.
    pub(crate) fn ancestry(&self, id: Option<&Id>) -> Vec<&Candidate> {
        let find = |id: &Id| self.candidates.iter().find(|candidate| candidate.id == *id);
        std::iter::successors(id.and_then(find), |child| child.parent.as_ref().and_then(find)).collect()
    }
}
