//! An optimisation's decisions: whom to start from, what to tell the workers, and when to stop.

pub mod protect;
pub mod trial;

use crate::model::{Candidate, Code, Evolution, Evolve, Failure, Globs, Result, Stop, Task, Verdict};
use crate::protocols::figure::Metric;
use crate::protocols::text::headline;

const PROMPT: &str = include_str!("../../../config/prompts/evolve.md");
const ACCOUNT_BYTES: usize = 4000;
const MAX_CANDIDATES: u32 = 2000;
const HYPOTHESIS: &str = "Hypothesis:";
/// Workers with one prompt tend to have one idea, so each is pointed another way.
const ANGLES: &[&str] = &[
    "find the one place that matters most for the metric, and improve only that",
    "use a better algorithm or data structure",
    "avoid work that is repeated or never needed",
    "change how data is laid out, copied or batched",
    "handle the most common case separately",
    "replace hand-written code with what the language or its libraries do better",
    "tune a constant, a threshold or an order of steps",
];

pub fn validate(request: &Evolve) -> Result<()> {
    let Evolve { generations, population, .. } = *request;
    let problems = [
        (
            [&request.goal, &request.test_command, &request.metric].iter().any(|text| text.trim().is_empty()),
            "the goal, the test command and the metric's name are all needed",
        ),
        ([generations, population, request.plateau].contains(&0), "generations, population and plateau can't be 0"),
        (
            population > 64 || generations.saturating_mul(population) > MAX_CANDIDATES,
            "the limits are 64 candidates in a generation, and 2,000 in all",
        ),
        (request.target.is_some_and(|target| !target.is_finite()), "the target is not a finite number"),
        (request.budget_secs == Some(0) || request.budget_tokens == Some(0), "a budget of 0 allows no work"),
    ];
    problems
        .into_iter()
        .find(|(applies, _)| *applies)
        .map_or(Ok(()), |(_, cause)| Err(Failure::new(Code::InvalidInput, cause)))?;
    Globs::new(&request.protect).and(Metric::new(&request.metric, request.metric_regex.as_deref()))?;
    super::graph::validate(&task(request, &Evolution::default(), None, 0))
}

pub fn reason_to_stop(request: &Evolve, evolution: &Evolution, tokens: u64) -> Option<Stop> {
    let last_gain = evolution.accepted().next_back().map_or(0, |best| best.generation).max(evolution.resumed_after);
    let is_spent = request.budget_tokens.is_some_and(|most| tokens >= most)
        || request.budget_secs.is_some_and(|most| evolution.elapsed_secs >= most as f64);
    let reasons = [
        (
            request.target.zip(evolution.best).is_some_and(|(target, best)| request.gain(best, target) >= 0.0),
            Stop::Target,
        ),
        (evolution.generation() - evolution.resumed_after >= request.generations, Stop::Generations),
        (evolution.generation() - last_gain >= request.plateau, Stop::Plateau),
        (is_spent && evolution.generation() > evolution.resumed_after, Stop::Budget),
    ];
    reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
}

/// The best so far, and for every third worker the one before it, which keeps a second line alive.
pub fn parent(evolution: &Evolution, slot: u32) -> Option<&Candidate> {
    evolution.accepted().rev().take(if slot % 3 == 2 { 2 } else { 1 }).last()
}

/// The task of one candidate of the next generation.
pub fn task(request: &Evolve, evolution: &Evolution, parent: Option<&Candidate>, slot: u32) -> Task {
    let number = evolution.generation() * request.population + slot;
    let idea = match &request.hypothesis {
        Some(hypothesis) => format!("Try this: {hypothesis}"),
        None => format!(
            "Other workers are trying other ideas. Your line: {}. If that can't help here, choose an idea that has not been tried.",
            ANGLES[number as usize % ANGLES.len()]
        ),
    };
    let shown = |value: Option<f64>| value.map(figure).unwrap_or_default();
    let fields = [
        ("goal", request.goal.trim().to_owned()),
        ("command", request.test_command.clone()),
        ("metric", request.metric.clone()),
        ("direction", if request.lower_is_better { "Lower" } else { "Higher" }.to_owned()),
        ("own", shown(parent.map_or(evolution.baseline, |parent| parent.fitness))),
        ("best", shown(evolution.best)),
        ("idea", idea),
        ("account", account(evolution, parent)),
    ];
    // In one pass, so that braces in the user's text stay text.
    let fill = |part: &str| {
        let field = part
            .split_once('}')
            .and_then(|(name, rest)| Some((fields.iter().find(|(known, _)| *known == name)?, rest)));
        field.map_or(part.to_owned(), |((_, value), rest)| format!("{value}{rest}"))
    };
    Task {
        check: request.check.clone(),
        session: request.session.clone(),
        effort: request.effort.clone(),
        extensions: request.extensions.clone(),
        budget: request.task_budget,
        ..Task::prompt(PROMPT.split('{').map(fill).collect::<String>()).named(format!(
            "g{}c{}",
            evolution.generation() + 1,
            slot + 1
        ))
    }
}

/// What has been tried: the gains first, then the latest.
fn account(evolution: &Evolution, parent: Option<&Candidate>) -> String {
    let inherited = evolution.ancestry(parent.map(|parent| &parent.id));
    let mut tried: Vec<_> = evolution.candidates.iter().rev().collect();
    tried.sort_by_key(|candidate| candidate.verdict != Verdict::Accepted);
    let line = |candidate: &&Candidate| {
        let result = match (candidate.verdict, candidate.fitness.map(figure)) {
            (Verdict::Accepted, Some(value)) if inherited.contains(candidate) => {
                format!("{value}, a gain that your code has")
            }
            (Verdict::Accepted, Some(value)) => format!("{value}, a gain that your code lacks"),
            (_, Some(value)) => format!("{value}, no better than the best"),
            (_, None) => format!("failed: {}", headline(candidate.reason.as_deref().unwrap_or_default(), 120)),
        };
        format!("\n- {} -> {result}", candidate.hypothesis)
    };
    let mut bytes = 0;
    let lines: String = tried
        .iter()
        .map(line)
        .take_while(|line| {
            bytes += line.len();
            bytes <= ACCOUNT_BYTES
        })
        .collect();
    if lines.is_empty() {
        lines
    } else {
        format!(
            "\n\nTried so far, from a start of {}. Don't repeat what did not help.{lines}",
            figure(evolution.baseline.unwrap_or_default())
        )
    }
}

/// The worker's own words for what it tried.
pub fn hypothesis(summary: &str) -> String {
    let stated = summary.split_once(HYPOTHESIS).map_or(summary, |(_, rest)| rest.trim_start_matches('*'));
    Some(headline(stated, 200)).filter(|line| !line.is_empty()).unwrap_or_else(|| "(none given)".to_owned())
}

/// Six significant digits. A whole number may be an exact count, and keeps all of its own.
pub fn figure(value: f64) -> String {
    if value.fract() == 0.0 {
        return value.to_string();
    }
    format!("{value:.5e}").parse::<f64>().unwrap_or(value).to_string()
}
